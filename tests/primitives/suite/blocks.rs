//! Indices, and the collectives of blocks and grids.

use primitive_kernels::blocks::*;
use primitive_kernels::{Affine, compose};
use warpsmith::{Kernel, Launch};
use warpsmith_std::{Global, GlobalMut};

use crate::{gpu, launch, maps, output, upload};

/// The points of a box, with x varying fastest.
fn points([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

#[test]
fn every_thread_knows_where_it_is() {
    let (grid_dim, block_dim) = ([4, 2, 3], [7, 5, 2]);
    let expected: Vec<_> = points(grid_dim)
        .flat_map(|block| {
            points(block_dim).zip(0..).map(move |(thread, rank)| Whereabouts {
                thread,
                block,
                block_dim,
                grid_dim,
                index: [0, 1, 2].map(|axis| block[axis] * block_dim[axis] + thread[axis]),
                lane_warp_lanes: [rank % 32, rank / 32, if rank < 64 { 32 } else { 6 }],
            })
        })
        .collect();
    assert_eq!(
        output(expected.len(), |seen| launch(locate(), Launch::new(grid_dim, block_dim), (seen,))),
        expected
    );
}

type Collect = Kernel<(Global<[Affine; 2]>, Affine, u32, GlobalMut<[Collected; 2]>)>;

fn check_collectives(kernel: Collect, shape: [usize; 3]) {
    let threads: usize = shape.iter().product();
    let (first, source) = ([3, 8], threads * 5 / 7);
    // The second call's votes are unanimous: for in odd blocks, against in even ones.
    let unanimous = |[scale, shift]: Affine| [scale, shift & !1 | threads as u32 & 1];
    let values: Vec<_> =
        maps(2 * threads).chunks(2).map(|pair| [pair[0], unanimous(pair[1])]).collect();
    let seen = output(threads, |seen| {
        launch(kernel, Launch::new(1, shape), (&upload(&values), first, source as u32, seen))
    });

    for call in 0..2 {
        let values: Vec<_> = values.iter().map(|both| both[call]).collect();
        let reduced = values.iter().copied().fold([1, 0], compose);
        let count = values.iter().filter(|[_, shift]| shift % 2 == 1).count();
        let mut before = [1, 0];
        for (rank, &value) in values.iter().enumerate() {
            let expected = Collected {
                ones: threads as u32,
                reduced,
                inclusive: compose(before, value),
                exclusive: compose(first, before),
                broadcast: values[source],
                count_and_or: [count as u32, (count == threads).into(), (count > 0).into()],
            };
            assert_eq!(seen[rank][call], expected, "block {shape:?}, thread {rank}, call {call}");
            before = expected.inclusive;
        }
    }
}

#[test]
fn collectives_are_right_for_every_block_size() {
    (1..=1024).for_each(|threads| check_collectives(collect(), [threads, 1, 1]));
}

#[test]
fn collectives_are_right_in_two_and_three_dimensions() {
    for shape in
        [[1, 180, 1], [18, 10, 1], [3, 5, 7], [1, 1, 64], [32, 32, 1], [4, 4, 64], [31, 11, 3]]
    {
        check_collectives(collect(), shape);
    }
}

#[test]
fn collectives_are_right_when_compiled_for_one_size() {
    check_collectives(collect_exactly::<1>(), [1, 1, 1]);
    check_collectives(collect_exactly::<180>(), [180, 1, 1]);
    check_collectives(collect_exactly::<256>(), [256, 1, 1]);
}

#[test]
fn one_block_arrives_last_and_sees_all_writes_launch_after_launch() {
    let mut counter = upload(&[0]);
    for (grid, block) in [([1, 1, 1], 1), ([2, 1, 1], 33), ([5, 4, 3], 100), ([300, 1, 1], 64)] {
        let len: usize = grid.iter().product::<usize>() * block;
        let mut left = gpu().zeros(len).unwrap();
        for salt in [1000, 77, 123_456] {
            let mut total = upload(&[0, 0]);
            launch(
                last_block_sums(),
                Launch::new(grid, block),
                (salt, &mut left, &mut counter, &mut total),
            );
            assert_eq!(gpu().download(&total).unwrap(), [(salt..salt + len as u64).sum(), 1]);
            assert_eq!(gpu().download(&counter).unwrap(), [0]);
        }
    }
}
