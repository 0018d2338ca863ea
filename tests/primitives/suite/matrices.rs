//! Tensor cores, on small integers, whose sums are exact.

use bytemuck::pod_collect_to_vec;
use primitive_kernels::matrices as kernels;
use warpsmith::{Launch, Pod, bf16, f16};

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
    fn check<T: Pod + From<u8> + PartialEq + std::fmt::Debug>() {
        let values = upload(&(1..=40).map(T::from).collect::<Vec<_>>());
        let value = |lane: u8, i: u8| T::from(if i + 2 < lane { 1 + lane + 3 * i } else { 0 });
        let expected: Vec<[T; 8]> =
            (0..12).map(|lane| std::array::from_fn(|i| value(lane, i as u8))).collect();
        let run =
            |out: &mut _| launch(kernels::read_thirds::<T>(), Launch::new(1, 12), (&values, out));
        assert_eq!(output(12, run), expected);
    }
    check::<u16>();
    check::<u32>();
    check::<u64>();
}
