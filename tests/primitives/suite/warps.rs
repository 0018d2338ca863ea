//! Warp collectives, for every lane and width.

use bytemuck::bytes_of;
use primitive_kernels::compose;
use primitive_kernels::warps::*;
use warpsmith::{Kernel, Launch, Pod, U256, f16};
use warpsmith_std::{Global, GlobalMut};

use crate::{gpu, launch, maps, noise, output, upload};

const WIDTHS: [usize; 6] = [1, 2, 4, 8, 16, 32];

/// Two warps shuffle with every operand up to 39: first the same in all lanes, then each its own.
fn check_shuffles<T: Pod>() {
    let values = noise::<T>(64);
    let own_offsets: Vec<u32> = noise::<u8>(64).into_iter().map(u32::from).collect();
    for (width, offsets) in
        WIDTHS.iter().flat_map(|&width| [(width, vec![0; 64]), (width, own_offsets.clone())])
    {
        let (input, shifts) = (upload(&values), upload(&offsets));
        let seen = output(40 * 64, |seen| {
            launch(shuffles::<T>(), Launch::new(40, 64), (&input, &shifts, width as u32, seen))
        });
        for (i, seen) in seen.iter().enumerate() {
            let (thread, place) = (i % 64, i % width);
            let (group, operand) =
                (&values[thread - place..][..width], i / 64 + offsets[thread] as usize);
            let expected = [
                group[operand % width],
                group[place.checked_sub(operand % 32).unwrap_or(place)],
                *group.get(place + operand % 32).unwrap_or(&group[place]),
                group[(place ^ operand) % width],
            ];
            assert_eq!(
                bytes_of(seen),
                bytes_of(&expected),
                "width {width}, thread {thread}, operand {operand}"
            );
        }
    }
}

#[test]
fn words_shuffle_by_index_up_down_and_xor() {
    check_shuffles::<u32>();
}

#[test]
fn values_of_any_size_shuffle_whole() {
    check_shuffles::<u8>();
    check_shuffles::<f16>();
    check_shuffles::<Pixel>();
    check_shuffles::<u64>();
    check_shuffles::<U256>();
}

#[test]
fn votes_count_the_lanes_that_exist_and_no_others() {
    let single_lanes = (0..32).flat_map(|lane| [1 << lane, !(1 << lane)]);
    let masks: Vec<u32> = single_lanes.chain([0, u32::MAX, 0x1234_5678]).collect();
    let input = upload(&masks);
    for threads in 1..=40 {
        let seen = output(masks.len() * threads, |seen| {
            launch(votes(), Launch::new(masks.len(), threads), (&input, seen))
        });
        for (mask, block) in masks.iter().zip(seen.chunks(threads)) {
            for warp in block.chunks(32) {
                let lanes = u32::MAX >> (32 - warp.len());
                let expected =
                    [mask & lanes, (mask & lanes != 0).into(), (mask & lanes == lanes).into()];
                assert_eq!(warp, vec![expected; warp.len()], "mask {mask:#x}, {threads} threads");
            }
        }
    }
}

#[test]
fn reduce_and_scans_keep_lane_order_in_whole_and_partial_warps() {
    let first = [5, 9];
    for threads in 1..=64 {
        let values = maps(threads);
        let input = upload(&values);
        for width in WIDTHS {
            let seen = output(threads, |seen| {
                launch(warp_folds(), Launch::new(1, threads), (&input, first, width as u32, seen))
            });
            let expected = values.chunks(width).flat_map(|group| {
                let fold = |from, count| group[..count].iter().copied().fold(from, compose);
                (0..group.len()).map(move |lane| {
                    [fold([1, 0], group.len()), fold([1, 0], lane + 1), fold(first, lane)]
                })
            });
            assert_eq!(seen, expected.collect::<Vec<_>>(), "width {width}, {threads} threads");
        }
    }
}

/// Holds the three reductions of `kernel` against three plain folds, in warps of every length.
fn check_operators<T: Pod>(
    kernel: Kernel<(Global<T>, GlobalMut<[T; 3]>)>,
    values: &[T],
    folds: [fn(T, T) -> T; 3],
) {
    for threads in 33..=64 {
        let input = upload(&values[..threads]);
        let seen = output(threads, |seen| launch(kernel, Launch::new(1, threads), (&input, seen)));
        for (warp, seen) in values[..threads].chunks(32).zip(seen.chunks(32)) {
            let expected = folds.map(|fold| warp.iter().copied().reduce(fold).unwrap());
            assert!(
                seen.iter().all(|seen| bytes_of(seen) == bytes_of(&expected)),
                "{threads} threads"
            );
        }
    }
}

#[test]
fn integer_operators_reduce_with_the_right_sign() {
    macro_rules! check {
        ($($type:ty),*) => {$(
            let values = noise::<$type>(64);
            check_operators(arithmetic::<$type>(), &values, [<$type>::wrapping_add, Ord::min, Ord::max]);
            // With few bits set, or few clear, the results are not all zeros or all ones.
            for flip in [0, !0] {
                let values: Vec<$type> = (0..64).map(|i| 1 << (i * 7 % 20) ^ flip).collect();
                check_operators(bitwise::<$type>(), &values, [|a, b| a & b, |a, b| a | b, |a, b| a ^ b]);
            }
        )*};
    }
    check!(u32, i32, u64, i64);
}

#[test]
fn float_operators_reduce() {
    let values = noise::<i16>(64);
    let singles: Vec<f32> = values.iter().map(|&value| value.into()).collect();
    let doubles: Vec<f64> = values.iter().map(|&value| value.into()).collect();
    check_operators(arithmetic::<f32>(), &singles, [|a, b| a + b, f32::min, f32::max]);
    check_operators(arithmetic::<f64>(), &doubles, [|a, b| a + b, f64::min, f64::max]);
}

#[test]
fn a_warp_barrier_orders_shared_memory() {
    let mut values = upload(&(0..64).collect::<Vec<u32>>());
    launch(pass_twice(), Launch::new(1, 64), (&mut values,));
    let expected: Vec<u32> = (0..64).map(|i| i / 32 * 32 + (i + 30) % 32).collect();
    assert_eq!(gpu().download(&values).unwrap(), expected);
}
