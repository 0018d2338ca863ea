//! Collectives of a block, right for every size and shape of block.
//!
//! **Every thread of the block must make the same call**, from the same place. Calls may follow one
//! another with no barrier between them. Threads are in the order of their [`rank`].

use bytemuck::Pod;

use crate::arch::barrier;
use crate::kernel::MAX_THREADS;
use crate::op::Operator;
use crate::warp::{self, Lanes};
use crate::{shared_array, thread};

const MAX_WARPS: usize = (MAX_THREADS / warp::SIZE) as usize;

/// The thread's place in its block, with x varying fastest.
#[inline(always)]
#[must_use]
pub fn rank() -> u32 {
    let ([x, y, z], [width, height, _]) = (thread::thread_idx(), thread::block_dim());
    (z * height + y) * width + x
}

/// Threads in the block.
#[inline(always)]
#[must_use]
pub fn threads() -> u32 {
    let [width, height, depth] = thread::block_dim();
    width * height * depth
}

/// Warps in the block.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(100, || {
/// assert_eq!((block::threads(), block::warps()), (100, 4));
/// # });
/// ```
#[inline(always)]
#[must_use]
pub fn warps() -> u32 {
    threads().div_ceil(warp::SIZE)
}

/// Waits for the block. Each thread then sees what the others wrote before the call.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(100, || {
/// let (slots, rank) = (shared_array![u32; 100], block::rank());
/// slots.write(rank as usize, rank);
/// block::sync_threads();
/// assert_eq!(slots.read(99 - rank as usize), 99 - rank);
/// # });
/// ```
#[inline(always)]
#[track_caller]
pub fn sync_threads() {
    barrier::sync();
}

/// [`sync_threads`], and the number of threads in which the predicate holds.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(100, || {
/// assert_eq!(block::sync_threads_count(block::rank() < 40), 40);
/// # });
/// ```
#[inline(always)]
#[track_caller]
#[must_use]
pub fn sync_threads_count(predicate: bool) -> u32 {
    barrier::count(predicate)
}

/// [`sync_threads`], and whether the predicate holds in all threads.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(100, || {
/// assert!(!block::sync_threads_and(block::rank() < 99));
/// # });
/// ```
#[inline(always)]
#[track_caller]
#[must_use]
pub fn sync_threads_and(predicate: bool) -> bool {
    barrier::and(predicate)
}

/// [`sync_threads`], and whether the predicate holds in any thread.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(100, || {
/// assert!(block::sync_threads_or(block::rank() == 99));
/// # });
/// ```
#[inline(always)]
#[track_caller]
#[must_use]
pub fn sync_threads_or(predicate: bool) -> bool {
    barrier::or(predicate)
}

/// Gives every thread the value of the thread of rank `source % threads()`.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(100, || {
/// assert_eq!(block::broadcast(10 * block::rank(), 7), 70);
/// # });
/// ```
#[inline(always)]
#[track_caller]
pub fn broadcast<T: Pod>(value: T, source: u32) -> T {
    let slot = shared_array![T; 1];
    if rank() == source % threads() {
        slot.write(0, value);
    }
    sync_threads();
    let value = slot.read(0);
    // The next call must not write before all have read.
    sync_threads();
    value
}

/// Combines the block's values in rank order, as a balanced tree. Every thread gets the result.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(100, || {
/// assert_eq!(block::reduce(block::rank(), Max), block::threads() - 1);
/// # });
/// ```
#[inline(always)]
#[track_caller]
pub fn reduce<T: Pod>(value: T, operator: impl Operator<T>) -> T {
    let result = shared_array![T; 1];
    let (totals, count) = totals_of_warps(warp::reduce(value, operator));
    // Every warp does the first one's work, since a shuffle under a branch is slower.
    let total = Lanes::<{ warp::SIZE }>::reduce_to_first(totals, count, warps(), operator);
    if rank() == 0 {
        result.write(0, total);
    }
    sync_threads();
    result.read(0)
}

/// Each thread gets the combination of the values up to and including its own.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(100, || {
/// assert_eq!(block::inclusive_scan(1_u32, Sum), block::rank() + 1);
/// # });
/// ```
#[inline(always)]
#[track_caller]
pub fn inclusive_scan<T: Pod>(value: T, operator: impl Operator<T>) -> T {
    let in_warp = warp::inclusive_scan(value, operator);
    earlier_warps(in_warp, operator).map_or(in_warp, |before| operator.combine(before, in_warp))
}

/// Each thread gets the combination of `first` and the values before its own.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(100, || {
/// // Where each thread's three items start, after a header of ten.
/// assert_eq!(block::exclusive_scan(3_u32, 10, Sum), 10 + 3 * block::rank());
/// # });
/// ```
#[inline(always)]
#[track_caller]
pub fn exclusive_scan<T: Pod>(value: T, first: T, operator: impl Operator<T>) -> T {
    let in_warp = warp::inclusive_scan(value, operator);
    let earlier_lanes = Some(warp::shuffle_up(in_warp, 1)).filter(|_| warp::lane_id() > 0);
    let join = |left, right: Option<T>| right.map_or(left, |right| operator.combine(left, right));
    join(join(first, earlier_warps(in_warp, operator)), earlier_lanes)
}

/// The combination of all warps before this one, given each warp's inclusive scan.
#[inline(always)]
#[track_caller]
fn earlier_warps<T: Pod>(in_warp: T, operator: impl Operator<T>) -> Option<T> {
    let prefixes = shared_array![T; MAX_WARPS];
    let (totals, count) = totals_of_warps(in_warp);
    let prefix = Lanes::<{ warp::SIZE }>::scan_first(totals, count, warps(), operator);
    if rank() < warps() {
        // SAFETY: a block has at most `MAX_WARPS` warps.
        unsafe { prefixes.write_unchecked(rank() as usize, prefix) };
    }
    sync_threads();
    let previous = warp::warp_id().checked_sub(1)?;
    // SAFETY: as above.
    Some(unsafe { prefixes.read_unchecked(previous as usize) })
}

/// Gives lane `i` of every warp the value of warp `i`'s last lane, and says how many lanes got one.
///
/// The caller must pass a barrier before it calls again.
#[inline(always)]
#[track_caller]
fn totals_of_warps<T: Pod>(value: T) -> (T, u32) {
    let totals = shared_array![T; MAX_WARPS];
    if warp::lane_id() == warp::lanes() - 1 {
        // SAFETY: a block has at most `MAX_WARPS` warps.
        unsafe { totals.write_unchecked(warp::warp_id() as usize, value) };
    }
    sync_threads();
    // SAFETY: as above.
    let total = unsafe { totals.read_unchecked(warp::lane_id().min(warps() - 1) as usize) };
    (total, warps().min(warp::lanes()))
}
