//! Long runs of items: a block reduces each part, and the last block to arrive combines the parts.

use bytemuck::{Pod, Zeroable};

use super::Reduction;
use super::source::{Source, for_each_item, gather};
use crate::{GlobalMut, block, grid, shared_array, thread, unroll, warp};

/// The most threads in a block of [`reduce_parts`].
pub const MAX_THREADS: u32 = 1024;

/// How a run is cut into parts.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cut {
    /// Items in the run.
    pub len: usize,
    /// Items in each part but the last.
    pub part_len: usize,
    /// The number of parts, which is one for an empty run.
    pub parts: usize,
}

/// Reduces `source` to `output[0]`. Any block may take any part.
///
/// # Safety
/// `cut` describes `source`. `partials` has room for each part, `counter[0]` is zero, and `output`
/// has an element. Blocks are one-dimensional and of whole warps.
#[inline(always)]
pub unsafe fn reduce_parts<S: Source, R: Reduction<Item = S::Item>>(
    source: S,
    reduction: R,
    cut: Cut,
    partials: GlobalMut<R::State>,
    counter: GlobalMut<u32>,
    output: GlobalMut<R::Output>,
) {
    let (rank, threads) = (thread::thread_idx_x() as usize, thread::block_dim_x() as usize);
    let blocks = thread::grid_dim_x() as usize;
    for part in thread::strided(thread::block_idx_x() as usize, cut.parts, blocks) {
        let start = part * cut.part_len;
        let len = cut.part_len.min(cut.len - start);
        let mut state = reduction.identity();
        // SAFETY: the part lies within the run.
        unsafe {
            for_each_item(source.part(start..start + len), len, |item, i| {
                state = reduction.absorb(state, item, start + i);
            });
        }
        state = block_total(reduction, state);
        if cut.parts > 1 {
            if rank == 0 {
                // SAFETY: each part has a place.
                unsafe { partials.write_unchecked(part, state) };
            }
            // SAFETY: there is a counter.
            if !grid::arrives_last(unsafe { counter.slice_unchecked(0..1) }, cut.parts as u32) {
                continue;
            }
            state = reduction.identity();
            // SAFETY: each part has a place.
            let read = |i| unsafe { partials.read_unchecked(i) };
            gather(rank, cut.parts, threads, read, |it, _| state = reduction.combine(state, it));
            state = block_total(reduction, state);
        }
        if rank == 0 {
            // SAFETY: there is an output.
            unsafe { output.write_unchecked(0, reduction.finish(state, cut.len)) };
        }
    }
}

/// Combines a block's states into its first thread. A barrier must come before the next call.
#[inline(always)]
fn block_total<R: Reduction>(reduction: R, mut state: R::State) -> R::State {
    let totals = shared_array![R::State; (MAX_THREADS / warp::SIZE) as usize];
    let (rank, warps) = (thread::thread_idx_x(), thread::block_dim_x() / warp::SIZE);
    unroll!(for i in 0..5 => state = reduction.combine(state, warp::shuffle_down(state, 16 >> i)));
    if rank % warp::SIZE == 0 {
        // SAFETY: each warp has a place.
        unsafe { totals.write_unchecked((rank / warp::SIZE) as usize, state) };
    }
    block::sync_threads();
    if rank == 0 {
        // SAFETY: as above.
        let read = |i| unsafe { totals.read_unchecked(i) };
        gather(1, warps as usize, 1, read, |it, _| state = reduction.combine(state, it));
    }
    state
}
