//! The two kinds of pooling in a ResNet.

#![no_std]

use warpsmith_std::prelude::*;

/// Threads in a block.
pub const THREADS: u32 = 256;

/// The largest of each 3 by 3 window, at a stride of 2, in square planes of `side`. A block takes a plane.
#[kernel(threads = THREADS)]
pub fn max_pool(input: Global<f32>, side: u32, output: GlobalMut<f32>) {
    let half = side.div_ceil(2);
    let (from, to) = (grid::rank() * (side * side) as usize, grid::rank() * (half * half) as usize);
    for i in thread::strided(block::rank(), half * half, THREADS) {
        // A pixel past the edge is replaced by the edge, which the window holds anyway.
        let near = |centre: u32, tap: usize| (2 * centre + tap as u32).clamp(1, side) - 1;
        let mut peak = f32::NEG_INFINITY;
        unroll!(for tap in 0..9 => {
            let pixel = near(i / half, tap / 3) * side + near(i % half, tap % 3);
            peak = math::max(peak, input.get(from + pixel as usize).unwrap_or(f32::NEG_INFINITY));
        });
        output.write(to + i as usize, peak);
    }
}

/// The mean of each `plane` values. A warp takes a plane.
#[kernel(threads = THREADS)]
pub fn mean_pool(input: Global<f32>, plane: usize, output: GlobalMut<f32>) {
    let (i, lane) = (thread::index_1d() / 32, warp::lane_id() as usize);
    let mine = thread::strided(lane, plane, 32).filter_map(|pixel| input.get(i * plane + pixel));
    let sum: f32 = warp::reduce(mine.sum(), Sum);
    if lane == 0 && i < output.len() {
        output.write(i, sum / plane as f32);
    }
}
