//! Swaps the two outer axes of an array: `[A, B, run]` becomes `[B, A, run]`.

use warpsmith_std::prelude::*;

use super::WideDivisor;

/// Threads in a block.
pub const THREADS: u32 = 256;
/// Vectors that a thread moves.
pub const VECTORS: usize = 4;

/// Gathers `target` from `source`, in vectors of `V` elements.
///
/// # Safety
/// Both have `a * b * run` vectors, aligned.
#[kernel(threads = THREADS, for (T, V) in [(u16, 1), (u32, 1), (u32, 2), (u32, 4)])]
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
