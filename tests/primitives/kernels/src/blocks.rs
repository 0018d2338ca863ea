//! Indices, and the collectives of blocks and grids.

use warpsmith_std::prelude::*;

use crate::{Affine, compose};

/// Where a thread finds itself.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Whereabouts {
    pub thread: [u32; 3],
    pub block: [u32; 3],
    pub block_dim: [u32; 3],
    pub grid_dim: [u32; 3],
    pub index: [u32; 3],
    pub lane_warp_lanes: [u32; 3],
}

/// Every thread writes its whereabouts at its rank in the grid.
#[kernel]
pub fn locate(seen: GlobalMut<Whereabouts>) {
    let ([x, y], [_, _, z]) = (thread::index_2d(), thread::index_3d());
    let found = Whereabouts {
        thread: [thread::thread_idx_x(), thread::thread_idx_y(), thread::thread_idx_z()],
        block: [thread::block_idx_x(), thread::block_idx_y(), thread::block_idx_z()],
        block_dim: [thread::block_dim_x(), thread::block_dim_y(), thread::block_dim_z()],
        grid_dim: [thread::grid_dim_x(), thread::grid_dim_y(), thread::grid_dim_z()],
        index: [x as u32, y as u32, z as u32],
        lane_warp_lanes: [warp::lane_id(), warp::warp_id(), warp::lanes()],
    };
    seen.write(grid::rank() * block::threads() as usize + block::rank() as usize, found);
}

/// What a thread gets from each collective of its block.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Collected {
    pub ones: u32,
    pub reduced: Affine,
    pub inclusive: Affine,
    pub exclusive: Affine,
    pub broadcast: Affine,
    pub count_and_or: [u32; 3],
}

/// Calls each collective twice in a row, on the thread's two values.
#[inline(always)]
fn collect_twice(
    values: Global<[Affine; 2]>,
    first: Affine,
    source: u32,
    seen: GlobalMut<[Collected; 2]>,
) {
    let both = values.read(block::rank() as usize);
    let ones = [block::reduce(1, Sum), block::reduce(1, Sum)];
    let reduced = both.map(|value| block::reduce(value, compose));
    let inclusive = both.map(|value| block::inclusive_scan(value, compose));
    let exclusive = both.map(|value| block::exclusive_scan(value, first, compose));
    let broadcast = both.map(|value| block::broadcast(value, source));
    let votes = both.map(|[_, shift]| {
        let vote = shift % 2 == 1;
        [
            block::sync_threads_count(vote),
            block::sync_threads_and(vote).into(),
            block::sync_threads_or(vote).into(),
        ]
    });
    let collected = |i: usize| Collected {
        ones: ones[i],
        reduced: reduced[i],
        inclusive: inclusive[i],
        exclusive: exclusive[i],
        broadcast: broadcast[i],
        count_and_or: votes[i],
    };
    seen.write(block::rank() as usize, [collected(0), collected(1)]);
}

/// The block's collectives, in a block of any shape.
#[kernel]
pub fn collect(
    values: Global<[Affine; 2]>,
    first: Affine,
    source: u32,
    seen: GlobalMut<[Collected; 2]>,
) {
    collect_twice(values, first, source, seen);
}

/// The same, compiled for one size.
#[kernel(threads = THREADS, for THREADS in [1, 180, 256])]
pub fn collect_exactly<const THREADS: u32>(
    values: Global<[Affine; 2]>,
    first: Affine,
    source: u32,
    seen: GlobalMut<[Collected; 2]>,
) {
    collect_twice(values, first, source, seen);
}

/// Every thread leaves a value. The last block adds them all to `total[0]`, and one to `total[1]`.
#[kernel]
pub fn last_block_sums(
    salt: u64,
    left: GlobalMut<u64>,
    counter: GlobalMut<u32>,
    total: GlobalMut<u64>,
) {
    let (rank, threads) = (block::rank() as usize, block::threads() as usize);
    let mine = grid::rank() * threads + rank;
    left.write(mine, salt + mine as u64);
    if grid::arrives_last(counter, grid::blocks() as u32) {
        let sum = block::reduce::<u64>(
            thread::strided(rank, left.len(), threads).map(|i| left.read(i)).sum(),
            Sum,
        );
        if rank == 0 {
            total.write(0, total.read(0) + sum);
            total.write(1, total.read(1) + 1);
        }
    }
}
