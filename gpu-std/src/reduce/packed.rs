//! Short rows of awkward lengths, and short columns: a block copies a tile of them to shared memory.
//!
//! There 1 to 32 lanes take a piece of each run, and then combine at halving distances.

use bytemuck::Pod;

use super::tile::{self, Layout, Line, Tile};
use super::{Reduction, fold_lanes};
use crate::{Global, GlobalMut, Parameter, block, memory, thread, warp};

/// Threads in a block.
pub const THREADS: u32 = 128;

/// The blocks that fit on a multiprocessor without spilling a register.
#[must_use]
pub const fn min_blocks<T: Pod, R: Reduction<T>>() -> u32 {
    if size_of::<R::State>() <= 12 { 12 } else { 8 }
}

/// What a launch is to do.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Job {
    /// Of a block's tile.
    pub layout: Layout,
    /// The runs in all.
    pub count: usize,
    /// The runs of a block.
    pub at_once: u32,
    /// Items in a run.
    pub len: u32,
    /// The lanes that share a run, a power of two.
    pub lanes: u32,
    /// The items that each of them takes, as far as the run goes.
    pub piece: u32,
    /// Whether the runs are the matrix's columns, and not its rows.
    pub columns: bool,
}

// SAFETY: a `#[repr(C)]` struct of plain values.
unsafe impl Parameter for Job {}

/// Writes each run's result to `output`.
///
/// # Safety
/// The matrix lies in `input`, and `output` has a place for each run. Each block has at least one run,
/// and dynamic shared memory for its tile.
#[inline(always)]
pub unsafe fn reduce<T: Pod, R: Reduction<T>>(
    input: Global<T>,
    reduction: R,
    job: Job,
    output: GlobalMut<R::Output>,
) {
    let Job { layout, len, lanes, piece, .. } = job;
    let first = thread::block_idx_x() as usize * job.at_once as usize;
    let runs = (job.count - first).min(job.at_once as usize) as u32;
    let (tile, run_step, item_step) = match job.columns {
        true => (Tile { start: first, rows: len, cols: runs }, 1, layout.pitch),
        false => (Tile { start: first * layout.stride, rows: runs, cols: len }, layout.pitch, 1),
    };
    let room = memory::dynamic_shared();
    // SAFETY: as the caller promises.
    let items = unsafe {
        layout.begin_copy::<T, THREADS>(input, tile, room);
        tile::items(input, tile.start, room)
    };
    memory::commit_copies();
    memory::wait_for_copies::<0>();
    block::sync_threads();

    let (rank, shift) = (thread::thread_idx_x(), lanes.trailing_zeros());
    let from = (rank & (lanes - 1)) * piece;
    for turn in thread::strided(0, runs, THREADS >> shift) {
        let run = turn + (rank >> shift);
        let line = Line {
            place: (run * run_step + from * item_step, item_step),
            index: from,
            count: if run < runs { len.saturating_sub(from).min(piece) } else { 0 },
        };
        // SAFETY: the items are the run's own.
        let mut state = unsafe { line.reduce(items, reduction) };
        warp::sync_warp();
        state = fold_lanes(reduction, state, lanes / 2);
        if from == 0 && run < runs {
            let result = reduction.finish(state, len as usize);
            // SAFETY: the run has a place.
            unsafe { output.write_unchecked(first + run as usize, result) };
        }
    }
}
