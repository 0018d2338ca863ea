//! What a running thread can ask: where it is, and to meet other threads.
//!
//! Everything here panics outside a kernel.

use std::panic::Location;
use std::time::{Duration, Instant};

use bytemuck::Pod;

use crate::block::{Block, MAX_LANE_BYTES, Meeting, MeetingKind, Pause, Poll};
use crate::{FaultKind, WARP_SIZE, report};

/// How long a thread may find the same value in an atomic before it counts as stuck.
const PATIENCE: Duration = Duration::from_secs(5);

/// The most atomics that one endless wait can poll, and still be noticed.
const MAX_POLLS: usize = 64;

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

/// Tells the emulator that an atomic operation found `value` at `address`, and left it there.
///
/// The thread may be waiting for another, so the others get a turn.
#[track_caller]
pub fn polled(address: u64, value: u64) {
    let since = Block::with(|block| {
        let polls = &mut block.threads[block.running].polls;
        if let Some(poll) = polls.iter().find(|poll| (poll.address, poll.value) == (address, value))
        {
            return poll.since;
        }
        if polls.len() == MAX_POLLS || polls.iter().any(|poll| poll.address == address) {
            polls.clear();
        }
        let since = Instant::now();
        polls.push(Poll { address, value, since });
        since
    });
    if since.elapsed() > PATIENCE {
        let detail =
            format!("the atomic has held {value} for {PATIENCE:?}; blocks need not run together");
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
