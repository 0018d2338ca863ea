//! Columns: a thread takes a vector's worth of them, and every few rows.
//!
//! The grid has a block along x for each *strip* of columns, and along y for each share of the rows.
//! The last block of a strip to arrive combines the shares.

use bytemuck::Pod;

use super::Reduction;
use super::source::{DEPTH, Source, each_place, is_aligned};
use super::visit::{for_each_scattered, gather};
use crate::{Global, GlobalMut, Parameter, Shared, block, grid, memory, thread, unroll};

/// Threads in a block.
pub const THREADS: u32 = 256;

/// The states that a block keeps in dynamic shared memory.
#[inline(always)]
#[must_use]
pub const fn states<T: Pod>() -> u32 {
    THREADS * Global::<T>::ITEMS as u32
}

/// The blocks that fit on a multiprocessor without spilling a register.
#[must_use]
pub const fn min_blocks<T: Pod, R: Reduction<T>>() -> u32 {
    match (size_of::<T>(), size_of::<R::State>()) {
        (4.., ..=8) | (2, ..=4) => 3,
        _ => 2,
    }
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
    /// The threads side by side in a strip, a power of two. The rest are stacked below them.
    pub across: u32,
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
/// The matrix lies in `input`, `output` has a place for each column, and the launch has room for
/// [`states`]. Where blocks share a strip, it has at most [`THREADS`] columns.
#[inline(always)]
pub unsafe fn reduce<T: Pod, R: Reduction<T>>(
    input: Global<T>,
    reduction: R,
    job: Job,
    output: GlobalMut<R::Output>,
) {
    let (rank, strip) = (thread::thread_idx_x(), thread::block_idx_x() as usize);
    let (share, shares) = (thread::block_idx_y(), thread::grid_dim_y());
    let width = job.across * Global::<T>::ITEMS as u32;
    let table = memory::dynamic_shared();
    // SAFETY: as the caller promises.
    unsafe {
        fill(input, reduction, job, table);
        fold(reduction, table, states::<T>(), width);
    }

    if shares > 1 {
        let (count, start) = (shares * width, strip * (shares * width) as usize);
        // SAFETY: the strip has a counter, and `count` places that hold states and nothing else.
        unsafe {
            let address = job.partials.address() + (start * size_of::<R::State>()) as u64;
            let partials = GlobalMut::<R::State>::from_raw_parts(address, count as usize);
            if rank < width {
                let state = table.read_unchecked(rank as usize);
                partials.write_unchecked((share * width + rank) as usize, state);
            }
            if !grid::arrives_last(job.counters.slice_unchecked(strip..strip + 1), shares) {
                return;
            }
            // `width` divides `THREADS`, so a thread stays in its column.
            let mut state = reduction.identity();
            let read = |i| partials.read_unchecked(i as usize);
            gather::<16, _>(rank..count, THREADS, read, |it, _| {
                state = reduction.combine(state, it)
            });
            table.write_unchecked(rank as usize, state);
            fold(reduction, table, THREADS, width);
        }
    }

    let left = strip * width as usize;
    for i in thread::strided(rank, (job.cols - left).min(width as usize) as u32, THREADS) {
        // SAFETY: the column is in the strip and in the matrix.
        unsafe {
            let result = reduction.finish(table.read_unchecked(i as usize), job.rows);
            output.write_unchecked(left + i as usize, result);
        }
    }
}

/// Reduces each thread's rows, and leaves the states in `table`: a matrix as wide as the strip.
#[inline(always)]
unsafe fn fill<T: Pod, R: Reduction<T>>(
    input: Global<T>,
    reduction: R,
    job: Job,
    table: Shared<R::State>,
) {
    let (rank, items, shift) =
        (thread::thread_idx_x(), Global::<T>::ITEMS, job.across.trailing_zeros());
    let vector = ((thread::block_idx_x() as usize) << shift) + (rank & (job.across - 1)) as usize;
    let (column, down) = (vector * items, (THREADS >> shift) as usize);
    let count = job.cols.saturating_sub(column).min(items) as u32;
    let first = thread::block_idx_y() as usize * DEPTH * down + (rank >> shift) as usize;
    let (end, step) =
        (if count == 0 { 0 } else { job.rows }, thread::grid_dim_y() as usize * DEPTH * down);

    let mut states = [reduction.identity(); memory::VECTOR_BYTES];
    for row in thread::strided(first, end, step) {
        let (mut starts, mut counts) = ([0; DEPTH], [0; DEPTH]);
        unroll!(for k in 0..DEPTH => {
            starts[k] = (row + k * down).wrapping_mul(job.stride).wrapping_add(column);
            counts[k] = if row + k * down < end { count } else { 0 };
        });
        // SAFETY: only items of the matrix are counted, and each vector is a multiple of the stride
        // and of a vector from the start.
        unsafe {
            for_each_scattered(
                input,
                starts,
                counts,
                is_aligned(input, job.stride),
                #[inline(always)]
                |item, k, i| states[i] = reduction.absorb(states[i], item, row + k * down),
            );
        }
    }
    // SAFETY: the table has a place for each state of each thread.
    each_place::<Global<T>>(|i| unsafe {
        table.write_unchecked(rank as usize * items + i, states[i])
    });
}

/// Folds the first `len` states of `table` in half until `width` are left, between barriers.
#[inline(always)]
unsafe fn fold<T, R: Reduction<T>>(
    reduction: R,
    table: Shared<R::State>,
    mut len: u32,
    width: u32,
) {
    block::sync_threads();
    while len > width {
        len /= 2;
        for i in thread::strided(thread::thread_idx_x(), len, THREADS) {
            // SAFETY: both places are among the first `2 * len`.
            unsafe {
                let (left, right) =
                    (table.read_unchecked(i as usize), table.read_unchecked((i + len) as usize));
                table.write_unchecked(i as usize, reduction.combine(left, right));
            }
        }
        block::sync_threads();
    }
}
