//! Long columns: tiles stream through shared memory, where a thread takes every few rows of one column.
//!
//! The grid has a block along x for each *strip* of columns, and along y for each share of the rows.
//! The shares take *bands* of rows in turn, and the last block of a strip to arrive combines them.

use bytemuck::Pod;

use super::Reduction;
use super::tile::{self, Layout, Line, Tile};
use super::visit::gather;
use crate::{Global, GlobalMut, Parameter, block, grid, memory, shared_array, thread};

/// Threads in a block.
pub const THREADS: u32 = 256;
/// The tiles in shared memory: one is read while the others arrive.
pub const STAGES: u32 = 3;

/// The blocks that fit on a multiprocessor without spilling a register.
#[must_use]
pub const fn min_blocks<T: Pod, R: Reduction<T>>() -> u32 {
    if size_of::<R::State>() <= 12 { 4 } else { 3 }
}

/// What a launch is to do.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Job {
    /// Rows in the matrix.
    pub rows: usize,
    /// Columns in the matrix.
    pub cols: usize,
    /// Of a tile.
    pub layout: Layout,
    /// Columns in a strip, and so the threads side by side.
    pub width: u32,
    /// The threads one below the other. Any that are left over only copy.
    pub down: u32,
    /// Rows in a tile, in units of `down`.
    pub turns: u32,
    /// A band has 2 to this power of tiles.
    pub halvings: u32,
    /// The bytes of one stage.
    pub stage: u32,
    /// One for each strip, if blocks share its rows. Zero before and after.
    pub counters: GlobalMut<u32>,
    /// Room for a state for each column of each block, if blocks share rows.
    pub partials: GlobalMut<u8>,
}

// SAFETY: a `#[repr(C)]` struct of parameters.
unsafe impl Parameter for Job {}

/// Writes each column's result to `output`.
///
/// # Safety
/// The matrix lies in `input`, and `output` has a place for each column. Each block has at least one row
/// and one column, and dynamic shared memory for [`STAGES`] tiles, or for all of its tiles.
#[inline(always)]
pub unsafe fn reduce<T: Pod, R: Reduction<T>>(
    input: Global<T>,
    reduction: R,
    job: Job,
    output: GlobalMut<R::Output>,
) {
    let (rank, strip) = (thread::thread_idx_x(), thread::block_idx_x() as usize);
    let (share, shares, width) = (thread::block_idx_y(), thread::grid_dim_y(), job.width);
    let left = strip * width as usize;
    let cols = (job.cols - left).min(width as usize) as u32;
    // SAFETY: as the caller promises.
    let mut state = fold(reduction, job, unsafe { stream(input, reduction, job, left, cols) });

    if shares > 1 {
        let (count, start) = (shares * width, strip * (shares * width) as usize);
        // SAFETY: the strip has a counter, and `count` places that hold states and nothing else.
        unsafe {
            let address = job.partials.address() + (start * size_of::<R::State>()) as u64;
            let partials = GlobalMut::<R::State>::from_raw_parts(address, count as usize);
            if rank < width {
                partials.write_unchecked((share * width + rank) as usize, state);
            }
            if !grid::arrives_last(job.counters.slice_unchecked(strip..strip + 1), shares) {
                return;
            }
            // The step is a multiple of `width`, so a thread stays in its column.
            let step = job.down * width;
            let mine = rank..if rank < step { count } else { 0 };
            state = reduction.identity();
            let read = |i| partials.read_unchecked(i as usize);
            let visit = |it, _| state = reduction.combine(state, it);
            match const { size_of::<R::State>() <= 8 } {
                true => gather::<16, _>(mine, step, read, visit),
                false => gather::<8, _>(mine, step, read, visit),
            }
        }
        state = fold(reduction, job, state);
    }
    if rank < cols {
        // SAFETY: the column is in the matrix.
        unsafe { output.write_unchecked(left + rank as usize, reduction.finish(state, job.rows)) };
    }
}

/// The state of this thread's rows, in the strip of `cols` columns that starts at `left`.
///
/// # Safety
/// As for [`reduce`], and the strip lies in the matrix.
#[inline(always)]
unsafe fn stream<T: Pod, R: Reduction<T>>(
    input: Global<T>,
    reduction: R,
    job: Job,
    left: usize,
    cols: u32,
) -> R::State {
    let Job { layout, width, down, turns, halvings, stage, .. } = job;
    let (row, column) = (thread::thread_idx_x() / width, thread::thread_idx_x() % width);
    let height = (turns * down) as usize;
    // The first row of this block's tile `i`.
    let top = |i: usize| {
        let band = (i >> halvings) * thread::grid_dim_y() as usize + thread::block_idx_y() as usize;
        (band << halvings | i & ((1 << halvings) - 1)) * height
    };
    let tile = |top: usize| Tile {
        start: top * layout.stride + left,
        rows: (job.rows - top).min(height) as u32,
        cols,
    };
    // SAFETY: a stage that holds a tile is in the block's memory.
    let room = |slot: u32| unsafe {
        let start = (slot * stage) as usize;
        memory::dynamic_shared::<u8>().slice_unchecked(start..start + stage as usize)
    };

    let (mut state, mut slot) = (reduction.identity(), 0);
    // The tops of the two tiles that are on their way. At first there are none.
    let (mut arriving, mut i) = ([job.rows; STAGES as usize - 1], 0);
    while i < STAGES as usize - 1 || arriving[0] < job.rows {
        // The older of them has then arrived, and all have read the tile that the next replaces.
        memory::wait_for_copies::<{ STAGES - 2 }>();
        block::sync_threads();
        let (now, next) = (arriving[0], top(i));
        if next < job.rows {
            // SAFETY: the tile lies in the matrix.
            unsafe { layout.begin_copy::<T, THREADS>(input, tile(next), room(slot)) };
        }
        memory::commit_copies();
        (arriving, i, slot) =
            ([arriving[1], next], i + 1, if slot + 1 == STAGES { 0 } else { slot + 1 });
        if now < job.rows && row < down && column < cols {
            let Tile { start, rows, .. } = tile(now);
            let line = Line {
                place: (row * layout.pitch + column, down * layout.pitch),
                index: (now + row as usize, down),
                count: if rows as usize == height { turns } else { (rows + down - 1 - row) / down },
            };
            // SAFETY: the items are in the tile.
            state = unsafe { line.absorb(tile::items(input, start, room(slot)), reduction, state) };
        }
    }
    state
}

/// Combines the states of the threads in each column into the top one.
#[inline(always)]
fn fold<T, R: Reduction<T>>(reduction: R, job: Job, mut state: R::State) -> R::State {
    let (table, rank) = (shared_array![R::State; THREADS as usize], thread::thread_idx_x());
    let mut rows = job.down;
    while rows > 1 {
        // The lower rows hand their states up, and take no further part.
        let (kept, all) = (rows.div_ceil(2) * job.width, rows * job.width);
        if (kept..all).contains(&rank) {
            // SAFETY: each thread has a place.
            unsafe { table.write_unchecked(rank as usize, state) };
        }
        block::sync_threads();
        if rank + kept < all {
            // SAFETY: as above.
            let other = unsafe { table.read_unchecked((rank + kept) as usize) };
            state = reduction.combine(state, other);
        }
        rows = rows.div_ceil(2);
    }
    state
}
