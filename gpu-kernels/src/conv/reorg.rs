//! Swaps the two outer axes of an array: `[A, B, run]` becomes `[B, A, run]`.

use warpsmith_std::prelude::*;

use super::WideDivisor;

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
