//! Long columns: a thread takes every few rows of one column, so a warp reads neighbouring items.
//!
//! The grid has a block along x for each *strip* of columns, and along y for each share of the rows.
//! The shares take *bands* of rows in turn, and the last block of a strip to arrive combines them.

use bytemuck::Pod;

use super::Reduction;
use super::visit::gather;
use crate::{Global, GlobalMut, Parameter, block, grid, opaque, shared_array, thread, unroll};

/// Threads in a block.
pub const THREADS: u32 = 256;
/// On an H100, 256 MB in 1001 columns of `f16` took 100 us, against 105 with 32.
const MAX_DEPTH: usize = 16;

/// The items that a thread takes of each band, and has in flight.
#[inline(always)]
#[must_use]
pub const fn depth<T>() -> usize {
    if size_of::<T>() <= 4 { MAX_DEPTH } else { 4 * MAX_DEPTH / size_of::<T>() }
}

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
    /// From the start of one row to the next.
    pub stride: usize,
    /// Columns in a strip, and so the threads side by side.
    pub width: u32,
    /// The threads one below the other. Any that are left over idle.
    pub down: u32,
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
/// The matrix lies in `input`, and `output` has a place for each column. Each block has a column.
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
    let (Job { rows, stride, width, .. }, down) = (job, job.down as usize);
    let (row, column) = (thread::thread_idx_x() / width, thread::thread_idx_x() % width);
    let (band, mut state) = (depth::<T>() * down, reduction.identity());
    let mut top = thread::block_idx_y() as usize * band;
    // Threads that are left over repeat the work of others.
    let (row, column) = (row.min(job.down - 1) as usize, column.min(cols - 1));
    let (first, step) = (row * stride + left + column as usize, down * stride);
    while top + band <= rows {
        // Warps share sectors of memory. On an H100, 2.5 GB in 1001 columns of `f32` took 913 us with
        // this barrier, and 1,017 when they drifted apart.
        block::sync_threads();
        let (mut items, start) = ([T::zeroed(); MAX_DEPTH], top * stride + first);
        // SAFETY: the band is whole, so it has all of these items.
        unsafe {
            let span = input.slice_unchecked(start..start + (depth::<T>() - 1) * step + 1);
            // Otherwise each item's offset would take two registers throughout.
            let (mut address, bytes) = (span.address(), opaque((step * size_of::<T>()) as u64));
            unroll!(for k in 0..MAX_DEPTH => if k < depth::<T>() {
                items[k] = Global::from_raw_parts(address, 1).read_unchecked(0);
                address += bytes;
            });
        }
        let (mut index, down) = (top + row, opaque(job.down) as usize);
        unroll!(for k in 0..MAX_DEPTH => if k < depth::<T>() {
            (state, index) = (reduction.absorb(state, items[k], index), index + down);
        });
        top += band * thread::grid_dim_y() as usize;
    }
    gather::<8, _>(
        0..(rows.saturating_sub(top + row) as u32).div_ceil(job.down),
        1,
        // SAFETY: the row is in the matrix.
        #[inline(always)]
        |k| unsafe { input.read_unchecked(top * stride + first + k as usize * step) },
        #[inline(always)]
        |item, k| state = reduction.absorb(state, item, top + row + k as usize * down),
    );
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
