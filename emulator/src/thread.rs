//! What a running thread can ask: where it is, and to meet other threads.
//!
//! Everything here panics outside a kernel.

use std::panic::Location;

use bytemuck::Pod;

use crate::block::{Block, MAX_LANE_BYTES, Meeting, MeetingKind, Pause};
use crate::patience::{self, PATIENCE};
use crate::{FaultKind, WARP_SIZE, report};

/// The most atomic operations in one turn of an endless wait that is still noticed.
const REMEMBERED: usize = 32;

/// The thread's index in its block.
#[inline]
pub fn thread_idx() -> [u32; 3] {
    Block::with(|block| block.threads[block.running].index)
}

/// The block's index in the grid.
#[inline]
pub fn block_idx() -> [u32; 3] {
    Block::with(|block| block.index)
}

/// Threads in a block.
#[inline]
pub fn block_dim() -> [u32; 3] {
    Block::with(|block| block.launch.block)
}

/// Blocks in the grid.
#[inline]
pub fn grid_dim() -> [u32; 3] {
    Block::with(|block| block.launch.grid)
}

/// Waits for the whole block, and returns how many threads brought a true `vote`.
#[track_caller]
pub fn barrier(name: &'static str, vote: bool) -> u32 {
    Block::with(|block| block.votes += u32::from(vote));
    meet(name, MeetingKind::BlockBarrier);
    Block::with(|block| block.last_votes)
}

/// Waits for the whole warp, and orders its accesses to shared memory.
#[track_caller]
pub fn warp_barrier(name: &'static str) {
    meet(name, MeetingKind::WarpBarrier);
}

/// Waits for the whole warp, then shows `look` the value of every lane and the caller's own lane.
///
/// As on a GPU, this orders no memory. `look` must not call the emulator.
#[inline]
#[track_caller]
pub fn exchange<T: Pod, R>(name: &'static str, value: T, look: impl FnOnce(&[T], usize) -> R) -> R {
    const { assert!(size_of::<T>() <= MAX_LANE_BYTES && align_of::<T>() <= 16) };
    let size = size_of::<T>();
    let (warp, lane, table) = Block::with(|block| {
        let (warp, lane) = (block.running / WARP_SIZE, block.running % WARP_SIZE);
        let table = &mut block.threads[block.running].table;
        *table ^= 1;
        block.tables[warp][*table].0[lane * size..][..size]
            .copy_from_slice(bytemuck::bytes_of(&value));
        (warp, lane, *table)
    });
    meet(name, MeetingKind::Exchange);
    Block::with(|block| {
        let lanes = WARP_SIZE.min(block.threads.len() - warp * WARP_SIZE);
        look(bytemuck::cast_slice(&block.tables[warp][table].0[..lanes * size]), lane)
    })
}

/// Hides an asynchronous instruction's `result` until [`deliver`]. Meanwhile its floats are NaN.
pub fn withhold<T: Pod>(result: &mut [T]) {
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(result);
    let hidden = (bytes.as_ptr().addr(), bytes.to_vec());
    Block::with(|block| block.threads[block.running].withheld.push(hidden));
    bytes.fill(0xFF);
}

/// Gives `result` what was last withheld from it, if anything.
pub fn deliver<T: Pod>(result: &mut [T]) {
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(result);
    let place = (bytes.as_ptr().addr(), bytes.len());
    Block::with(|block| {
        let withheld = &mut block.threads[block.running].withheld;
        for (_, hidden) in withheld.extract_if(.., |it| (it.0, it.1.len()) == place) {
            bytes.copy_from_slice(&hidden);
        }
    });
}

/// Tells the emulator that an atomic operation with `operand` found `value` at `address`.
///
/// The thread may be waiting for another, so the others get a turn.
#[track_caller]
pub fn after_atomic(address: u64, operand: u64, value: u64) {
    let is_news = Block::with(|block| {
        let (recent, poll) =
            (&mut block.threads[block.running].recent_atomics, [address, operand, value]);
        let is_news = !recent.contains(&poll);
        if is_news {
            recent.truncate(recent.len() % REMEMBERED);
            recent.push(poll);
        }
        is_news
    });
    if is_news {
        patience::progress();
    } else if patience::runs_out() {
        let detail = format!(
            "this block's atomics have found nothing new {PATIENCE} times; this one holds {value}"
        );
        report(FaultKind::Stall, detail);
    }
    pause(Pause::Poll);
}

#[inline]
#[track_caller]
fn meet(name: &'static str, kind: MeetingKind) {
    pause(Pause::Meet(Meeting { name, site: Location::caller(), kind }));
}

#[inline]
fn pause(why: Pause) {
    let yielder = Block::with(|block| block.threads[block.running].yielder);
    // SAFETY: the running thread's coroutine stored its yielder, which lives as long as it runs.
    unsafe { &*yielder }.suspend(why);
}
