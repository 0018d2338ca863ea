//! What the blocks of a grid can do together, though they need not run at the same time.

use crate::atomic::{AcqRel, Scope};
use crate::{GlobalMut, block, thread};

/// The block's place in the grid, with x varying fastest.
#[inline(always)]
#[must_use]
pub fn rank() -> usize {
    let [x, y, z] = thread::block_idx().map(|index| index as usize);
    (z * thread::grid_dim_y() as usize + y) * thread::grid_dim_x() as usize + x
}

/// Blocks in the grid.
#[inline(always)]
#[must_use]
pub fn blocks() -> usize {
    thread::grid_dim_x() as usize * thread::grid_dim_y() as usize * thread::grid_dim_z() as usize
}

/// Whether this block is the last of `arrivals` to get here. Every thread of the block must call it.
///
/// The last block sees all that the others wrote before they called, so it can finish their work in
/// the same launch. `counter[0]` must be zero at first, and is zero again after the last arrival.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// #[kernel(threads = 256)]
/// pub fn total(x: Global<u32>, partials: GlobalMut<u32>, counter: GlobalMut<u32>, sum: GlobalMut<u32>) {
///     let mine = thread::grid_stride(x.len()).map(|i| x.read(i)).sum();
///     let partial = block::reduce::<u32>(mine, Sum);
///     if block::rank() == 0 {
///         partials.write(grid::rank(), partial);
///     }
///     if grid::arrives_last(counter, grid::blocks() as u32) && block::rank() == 0 {
///         sum.write(0, (0..grid::blocks()).map(|i| partials.read(i)).sum());
///     }
/// }
/// ```
#[inline(always)]
#[track_caller]
#[must_use]
pub fn arrives_last(counter: GlobalMut<u32>, arrivals: u32) -> bool {
    let counter = counter.atomic(0, Scope::Device);
    // The barrier puts the whole block's writes before the release. The one that follows puts the
    // whole block's reads after the acquire.
    block::sync_threads();
    let last = arrivals - 1;
    block::sync_threads_or(block::rank() == 0 && counter.fetch_increment(last, AcqRel) == last)
}
