//! Swaps the two outer axes of an array: `[A, B, run]` becomes `[B, A, run]`.

use warpsmith_std::prelude::*;

use super::access::skip;
use super::{Divisor, WideDivisor};

/// Threads in a block.
pub const THREADS: u32 = 256;
/// Vectors that a thread moves.
pub const VECTORS: usize = 4;
/// Runs of which a thread of [`swap_elements`] moves the same element. On an H100, planes of 49 `f16`
/// take 4.5 us so, and 10 by [`swap_axes`].
pub const RUNS: usize = 8;

/// Gathers `target` from `source`, in vectors of `V` elements.
///
/// # Safety
/// Both have `a * b * run` vectors, aligned.
#[kernel(threads = THREADS, for (T, V) in [(u32, 2), (u32, 4)])]
pub unsafe fn swap_axes<T: Pod + Send + Sync, const V: usize>(
    a: WideDivisor,
    b: usize,
    run: WideDivisor,
    source: Global<T>,
    target: GlobalMut<T>,
) {
    let first =
        thread::block_idx_x() as usize * VECTORS * THREADS as usize + block::rank() as usize;
    let place = |i: usize| Some(first + i * THREADS as usize).filter(|to| to * V < target.len());
    let mut vectors = [[T::zeroed(); V]; VECTORS];
    unroll!(for i in 0..VECTORS => if let Some(to) = place(i) {
        let (outer, within) = run.div_rem(to);
        let (in_b, in_a) = a.div_rem(outer);
        let from = (in_a * b + in_b) * run.get() + within;
        // SAFETY: swapping axes permutes the vectors.
        vectors[i] = unsafe { source.read_vector_unchecked(from * V) };
    });
    unroll!(for i in 0..VECTORS => if let Some(to) = place(i) {
        // SAFETY: `place` is in bounds.
        unsafe { target.write_vector_unchecked(to * V, vectors[i]) };
    });
}

/// [`swap_axes`] for runs that hold no vectors. A thread's [`RUNS`] follow one another in the source, so
/// they share its divisions and, if they are short, its sectors.
///
/// # Safety
/// Both have `b * row` elements, and a `row` of the target is some runs.
#[kernel(threads = THREADS, for T in [u16, u32])]
pub unsafe fn swap_elements<T: Pod + Send + Sync>(
    b: usize,
    row: WideDivisor,
    run: WideDivisor,
    source: Global<T>,
    target: GlobalMut<T>,
) {
    let (stack, column) = row.div_rem(thread::index_1d());
    let ((in_a, within), in_b) = (run.div_rem(column), stack * RUNS);
    let (from, count) = ((in_a * b + in_b) * run.get() + within, b.saturating_sub(in_b).min(RUNS));
    // SAFETY: swapping axes permutes the elements, and `count` keeps to those that exist.
    unsafe {
        let words: [u32; RUNS] = source.read_strided(from, run.get() as u32, count as i32);
        unroll!(for i in 0..RUNS => if i < count {
            let element = bytemuck::pod_read_unaligned(&words[i].to_le_bytes()[..size_of::<T>()]);
            target.write_unchecked((in_b + i) * row.get() + column, element);
        });
    }
}

/// The elements along each side of a tile of [`transpose`].
pub const SIDE: usize = 64;

/// [`swap_axes`] for runs of one element. A block moves a square of them through shared memory, so that it
/// reads and writes whole sectors.
///
/// # Safety
/// Both have `a * b` elements. The grid has a block for each tile, and `tiles` lie along `b`.
#[kernel(threads = THREADS, for T in [u16, u32, u64])]
pub unsafe fn transpose<T: Pod + Send + Sync>(
    a: usize,
    b: usize,
    tiles: Divisor,
    source: Global<T>,
    target: GlobalMut<T>,
) {
    /// The distance between a thread's rows, and their number.
    const STEP: usize = THREADS as usize / SIDE;
    const ROWS: usize = SIDE / STEP;
    let cells = shared_array![T; SIDE * (SIDE + 2)];
    // A column of cells then has no two in one bank.
    let pitch = SIDE + 4_usize.div_ceil(size_of::<T>());
    let (down, across) = tiles.div_rem(thread::block_idx_x());
    let (first_a, first_b) = (down as usize * SIDE, across as usize * SIDE);
    let (row, column) = (block::rank() as usize / SIDE, block::rank() as usize % SIDE);
    // How many of the thread's elements exist, if so many rows and columns are left.
    let count = |rows: usize, columns: usize| match column < columns {
        true => rows.saturating_sub(row).div_ceil(STEP).min(ROWS) as u32,
        false => 0,
    };
    let (reads, writes) = (count(a - first_a, b - first_b), count(b - first_b, a - first_a));
    let mut source = skip(source, (first_a + row) * b + first_b + column);
    let mut target = skip(target, (first_b + row) * a + first_a + column);
    let mut values = [T::zeroed(); ROWS];
    // SAFETY: the counts keep to the arrays, and a tile fits the cells.
    unsafe {
        unroll!(for i in 0..ROWS => {
            values[i] = source.read_or_zero(0, (i as u32) < reads);
            source = skip(source, STEP * b);
        });
        unroll!(for i in 0..ROWS => cells.write_unchecked((row + i * STEP) * pitch + column, values[i]));
        block::sync_threads();
        unroll!(for i in 0..ROWS => values[i] = cells.read_unchecked(column * pitch + row + i * STEP));
        unroll!(for i in 0..ROWS => {
            if (i as u32) < writes {
                target.write_unchecked(0, values[i]);
            }
            target = skip(target, STEP * a);
        });
    }
}
