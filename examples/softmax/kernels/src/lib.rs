//! The code that runs on the GPU.

#![no_std]

use warpsmith_std::prelude::*;

/// Threads that share a row.
pub const THREADS: u32 = 256;

/// Block `b` writes the softmax of row `b`.
#[kernel(threads = THREADS)]
pub fn softmax(input: Global<f32>, columns: usize, output: GlobalMut<f32>) {
    let row = grid::rank() * columns..(grid::rank() + 1) * columns;
    let (input, output) = (input.slice(row.clone()), output.slice(row));
    let mine = || thread::strided(block::rank() as usize, columns, THREADS as usize);

    // Taking the row's maximum off first keeps the exponentials from overflowing.
    let peak = block::reduce(mine().map(|i| input.read(i)).fold(f32::NEG_INFINITY, math::max), Max);
    let weight = |i| libm::expf(input.read(i) - peak);
    let total: f32 = block::reduce(mine().map(weight).sum(), Sum);
    for i in mine() {
        output.write(i, weight(i) / total);
    }
}
