//! Tensor cores, on small integers, whose sums are exact.

use bytemuck::pod_collect_to_vec;
use primitive_kernels::matrices as kernels;
use warpsmith::{Launch, Pod, bf16, f16};

use crate::common::{gpu, hopper, on, poisoned};
use crate::{launch, output, upload};

/// Two matrices of 16 lines of `depth`, and one more than the product of the first and half the second.
fn factors<T>(depth: usize, convert: fn(f32) -> T) -> ([Vec<T>; 2], Vec<f32>) {
    let mut rng = fastrand::Rng::with_seed(1);
    let [a, b]: [Vec<f32>; 2] =
        [(); 2].map(|()| (0..16 * depth).map(|_| rng.i8(..).into()).collect());
    let dot =
        |i: usize| (0..depth).map(|k| a[i / 8 * depth + k] * b[i % 8 * depth + k]).sum::<f32>();
    let product = (0..128).map(|i| dot(i) + 1.0).collect();
    ([a, b].map(|matrix| matrix.into_iter().map(convert).collect()), product)
}

fn check_words<T: Pod>(format: u32, convert: fn(f32) -> T) {
    let (factors, expected) = factors(32 / size_of::<T>(), convert);
    let [a, b] = factors.map(|matrix| upload(&pod_collect_to_vec::<T, [u32; 4]>(&matrix)));
    let run =
        |out: &mut _| launch(kernels::multiply_words(), Launch::new(1, 32), (format, &a, &b, out));
    assert_eq!(output(128, run), expected);
}

#[test]
fn tf32_products_ignore_the_low_bits() {
    check_words(0, |value| value.to_bits() | if value == 0.0 { 0 } else { 0x1FFF });
}

#[test]
fn half_products_match_nested_loops() {
    check_words(1, f16::from_f32);
    check_words(2, bf16::from_f32);
}

#[test]
fn f64_products_match_nested_loops() {
    let ([a, b], expected) = factors(8, f64::from);
    let (a, b) = (upload(&a), upload(&b));
    let run = |out: &mut _| launch(kernels::multiply_doubles(), Launch::new(1, 32), (&a, &b, out));
    assert_eq!(output(128, run), expected.into_iter().map(f64::from).collect::<Vec<_>>());
}

/// Two matrices of 128 lines of `depth`, and each thread's sums of half the first times the second.
fn lines(depth: usize) -> ([Vec<f32>; 2], Vec<[f32; 64]>) {
    let mut rng = fastrand::Rng::with_seed(2);
    let [a, b]: [Vec<f32>; 2] =
        [(); 2].map(|()| (0..128 * depth).map(|_| rng.i8(..).into()).collect());
    let product = |rank: usize, i: usize| -> f32 {
        let (row, column) =
            (rank / 32 * 16 + rank % 32 / 4 + i / 2 % 2 * 8, i / 4 * 8 + rank % 4 * 2 + i % 2);
        (0..depth).map(|k| a[row * depth + k] * b[column * depth + k]).sum()
    };
    let products = (0..128).map(|rank| std::array::from_fn(|i| product(rank, i))).collect();
    ([a, b], products)
}

#[test]
fn a_warpgroups_products_match_nested_loops() {
    fn check<T: Pod>(format: u32, convert: fn(f32) -> T) {
        let ([a, b], products) = lines(32 / size_of::<T>());
        let [a, b] = [a, b].map(|matrix| {
            upload(&pod_collect_to_vec::<T, [u32; 4]>(
                &matrix.into_iter().map(convert).collect::<Vec<_>>(),
            ))
        });
        let mut kept = poisoned(128);
        let run = |fresh: &mut _| {
            launch(
                kernels::multiply_lines(),
                Launch::new(1, 128),
                (format, &a, &b, &mut kept, fresh),
            )
        };
        assert_eq!(output(128, run), products);
        let twice: Vec<_> = products.iter().map(|sums| sums.map(|sum| 2.0 * sum + 1.0)).collect();
        assert_eq!(gpu().download(&kept).unwrap(), twice);
    }
    on(hopper(), || {
        check(0, |value| value);
        check(1, f16::from_f32);
        check(2, bf16::from_f32);
    });
}

/// The place of `matrix`, as `multiply_layouts` takes it, and its rows. All others are NaN.
fn lay_out(matrix: &[f32], across: bool, swizzled: bool) -> ([u32; 3], Vec<f16>) {
    let (first, pitch) = match (across, swizzled) {
        (_, false) => (8, 136),
        (false, true) => (4, 1),
        (true, true) => (64, 256),
    };
    let mut rows = vec![f16::NAN; 8 * 1024];
    for (i, &value) in matrix.iter().enumerate() {
        let (line, depth) = (i / 16, i % 16);
        let row = match (across, swizzled) {
            (false, false) => first + depth / 8 * pitch + line,
            (false, true) => 8 * line + ((first + depth / 8) ^ (line % 8)),
            (true, false) => first + depth / 8 * pitch + line / 8 * 8 + depth % 8,
            (true, true) => first + line / 64 * pitch + 8 * depth + ((line / 8 % 8) ^ (depth % 8)),
        };
        rows[8 * row + if across { line % 8 } else { depth % 8 }] = f16::from_f32(value);
    }
    ([first as u32, pitch as u32, swizzled.into()], rows)
}

#[test]
fn a_warpgroup_reads_operands_that_lie_across_or_are_swizzled() {
    fn check<const ROWS: bool, const COLUMNS: bool>() {
        let ([a, b], products) = lines(16);
        for swizzled in [[false, false], [false, true], [true, false], [true, true]] {
            let (a, b) = (lay_out(&a, ROWS, swizzled[0]), lay_out(&b, COLUMNS, swizzled[1]));
            let operands = upload(&pod_collect_to_vec::<_, [u32; 4]>(&[a.1, b.1].concat()));
            let kernel = kernels::multiply_layouts::<ROWS, COLUMNS>();
            let run =
                |out: &mut _| launch(kernel, Launch::new(1, 128), ([a.0, b.0], &operands, out));
            assert_eq!(
                output(128, run),
                products,
                "across: {ROWS}, {COLUMNS}; swizzled: {swizzled:?}"
            );
        }
    }
    on(hopper(), || {
        check::<false, false>();
        check::<false, true>();
        check::<true, false>();
        check::<true, true>();
    });
}

#[test]
fn pairs_round_to_bf16_and_unwanted_reads_give_zero() {
    let values: Vec<f32> = (0..41_u8).map(|i| 250.5 + f32::from(i) / 2.0).collect();
    let mut expected: Vec<_> = values.iter().copied().map(bf16::from_f32).collect();
    expected.resize(64, bf16::ZERO);
    let values = upload(&values);
    let run = |out: &mut _| launch(kernels::pack_pairs(), Launch::new(1, 32), (&values, out));
    assert_eq!(output(32, run), pod_collect_to_vec::<_, u32>(&expected));
}

#[test]
fn strided_reads_stop_at_their_count() {
    fn check<T: Pod + From<u8>, W: Pod + From<u8> + PartialEq + std::fmt::Debug>() {
        let values = upload(&(1..=40).map(T::from).collect::<Vec<_>>());
        let read = |lane: u8, count: u8| -> [W; 8] {
            std::array::from_fn(|i| {
                W::from(if (i as u8) < count { 1 + lane + 3 * i as u8 } else { 0 })
            })
        };
        let some = (0..12).map(|lane| read(lane, lane.saturating_sub(2)));
        let expected: Vec<_> =
            some.chain((0..12).map(|lane| read(lane, if lane > 4 { 8 } else { 0 }))).collect();
        let run = |out: &mut _| {
            launch(kernels::read_thirds::<T, W>(), Launch::new(1, 12), (&values, out))
        };
        assert_eq!(output(24, run), expected);
    }
    check::<u16, u32>();
    check::<u32, u32>();
    check::<u64, u64>();
}
