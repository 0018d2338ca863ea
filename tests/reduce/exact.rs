//! Exact sums against big integers.

use std::fmt::Debug;
use std::str::FromStr;

use fastrand::Rng;
use num_bigint::BigInt;
use proptest::prelude::*;
use warpsmith::reduce::{ExactSum, Float};
use warpsmith::{Result, f16};

use crate::common::{gpu, poisoned, seeded};
use crate::reference::{Number, exact_sum, nearest};
use crate::{for_types, random};

trait Summed: Float<Sum: Number + FromStr<Err: Debug>> + Number {}
impl<T: Float<Sum: Number + FromStr<Err: Debug>> + Number> Summed for T {}

/// Finite values with random bits, so of every exponent, subnormals included.
fn any_finite<T: Number>(len: usize, seed: u64) -> Vec<T> {
    let mut rng = Rng::with_seed(seed);
    let next = || bytemuck::pod_read_unaligned::<T>(&rng.u64(..).to_le_bytes()[..size_of::<T>()]);
    std::iter::repeat_with(next).filter(|value| value.real().is_finite()).take(len).collect()
}

/// The number that a state stands for, in units of 2^-1074.
fn integer(state: &ExactSum) -> BigInt {
    state.words()[3..].iter().rfold(BigInt::ZERO, |sum, &digit| (sum << 32) + digit) >> 14
}

/// Checks the rounded sum, and every bit of the state.
#[track_caller]
fn check<T: Summed>(values: &[T], skip: usize) -> Result<()> {
    let (gpu, buffer) = (gpu().with_multiprocessors(1), gpu().upload(values)?);
    let (input, expected) =
        (buffer.slice(skip..)?, exact_sum(values[skip..].iter().map(|it| it.real())));
    let (mut sum, mut state) = (poisoned(1), gpu.zeros(1)?);
    gpu.exact_sum_into(input, &mut sum)?;
    gpu.exact_add_into(input, &mut state)?;
    assert_eq!(integer(&gpu.download(&state)?[0]), expected);
    assert_eq!(
        gpu.download(&sum)?[0].real().to_bits(),
        nearest::<T::Sum>(&expected).real().to_bits()
    );
    Ok(())
}

fn sum_of<T: Summed>(values: &[T]) -> f64 {
    gpu().exact_sum(&gpu().upload(values).unwrap()).unwrap().real()
}

fn sums_equal_those_of_big_integers<T: Summed>() -> Result<()> {
    check::<T>(&[], 0)?;
    check(&random::<T>(700, 0), 0)?;
    check(&random::<T>(50_000, 5), 1)?;
    let mut values = any_finite::<T>(20_000, 1);
    check(&values, 3)?;
    // Now all but a few cancel.
    values.extend(values.clone()[3..].iter().map(|value| T::near(-value.real())));
    Rng::with_seed(2).shuffle(&mut values);
    check(&values, 0)
}
for_types!(sums_equal_those_of_big_integers: f16 bf16 f32 f64);

fn infinities_and_nan_follow_ieee<T: Summed>() -> Result<()> {
    let (infinity, nan) = (f64::INFINITY, f64::NAN);
    for (first, last, expected) in [
        (1.0, infinity, infinity),
        (-infinity, -infinity, -infinity),
        (infinity, -infinity, nan),
        (nan, infinity, nan),
    ] {
        for len in [2, 20_000] {
            let mut values = random::<T>(len, 0);
            (values[0], values[len - 1]) = (T::near(first), T::near(last));
            let found = sum_of(&values);
            assert!(
                found == expected || found.is_nan() && expected.is_nan(),
                "{first} and {last} gave {found}"
            );
        }
    }
    Ok(())
}
for_types!(infinities_and_nan_follow_ieee: f16 bf16 f32 f64);

#[test]
fn the_one_rounding_sees_every_bit() {
    let two = |exponent| 2_f32.powi(exponent);
    assert_eq!(sum_of(&[two(60), 1.0, -two(60)]), 1.0);
    assert_eq!(sum_of(&[1.0, two(-24), two(-60)]), f64::from(1.0 + two(-23)));
    assert_eq!(sum_of(&[1.0, two(-24)]), 1.0);
    assert_eq!(sum_of(&[1.0 + two(-23), two(-24)]), f64::from(1.0 + two(-22)));
    assert_eq!(sum_of(&[3e38_f32, 3e38, -3e38]), f64::from(3e38_f32));
    assert_eq!(sum_of(&[f32::MAX, two(103)]), f64::INFINITY);
    assert_eq!(sum_of(&[-f32::MAX, -two(103), f32::from_bits(1)]), f64::from(-f32::MAX));
    assert_eq!(sum_of(&[f32::from_bits(1); 3]), f64::from(f32::from_bits(3)));

    let (least, half_place) = (f64::from_bits(1), f64::EPSILON / 2.0);
    assert_eq!(sum_of(&[1.0, half_place, least]), 1.0 + f64::EPSILON);
    assert_eq!(sum_of(&[1.0 + f64::EPSILON, half_place, -least]), 1.0 + f64::EPSILON);
    assert_eq!(sum_of(&[f64::MAX, f64::MAX, least, -f64::MAX, -f64::MAX]), least);
    assert_eq!(sum_of(&[-f64::MAX; 2]), f64::NEG_INFINITY);
}

#[test]
fn a_thread_s_longest_share_of_the_worst_values_does_not_overflow() -> Result<()> {
    // Four blocks take these. The first values place the window, and the rest are at its top or above it.
    for later in
        [-2_f64.powi(38).next_down(), 2_f64.powi(50).next_down(), -2_f64.powi(51).next_down()]
    {
        let value = |i| if i < 8192 { 1.0 + f64::EPSILON } else { later };
        check(&(0..4 * 256 * 240).map(value).collect::<Vec<_>>(), 0)?;
    }
    // The least and the largest value of one bin, and of the register.
    for (least, largest) in [(2_f32.powi(17), 2_f32.powi(33)), (2_f32.powi(-14), 2_f32.powi(6))] {
        let value = |i| if i % 1009 == 0 { least.next_up() } else { largest.next_down() };
        check(&(0..4 * 256 * 2000).map(value).collect::<Vec<_>>(), 0)?;
    }
    let value = |i| if i % 1009 == 0 { f16::from_bits(1) } else { f16::MAX };
    check(&(0..4 * 256 * 8200).map(value).collect::<Vec<_>>(), 0)
}

#[test]
fn dot_products_and_squares_are_exact() -> Result<()> {
    let tiny: Vec<f32> =
        random::<f32>(3000, 2).iter().map(|value| value * 2_f32.powi(-72)).collect();
    for values in [random(30_001, 0), random(9000, 60), any_finite(9000, 3), tiny] {
        let (buffer, len) = (gpu().upload(&values)?, values.len());
        let (left, right) = (buffer.slice(1..)?, buffer.slice(..len - 1)?);
        let products = exact_sum(values.windows(2).map(|pair| pair[0].real() * pair[1].real()));
        assert_eq!(gpu().exact_dot(left, right)?, nearest::<f32>(&products));
        let mut state = gpu().zeros(1)?;
        gpu().exact_add_products_into(left, right, &mut state)?;
        assert_eq!(integer(&gpu().download(&state)?[0]), products);
        let squares = exact_sum(values.iter().map(|value| value.real() * value.real()));
        assert_eq!(gpu().exact_sum_squares(&buffer)?, nearest::<f32>(&squares));
    }
    let (left, right) =
        (gpu().upload(&[3e38, 1.0, 3e38, 0.0])?, gpu().upload(&[3e38, 0.5, -3e38, f32::INFINITY])?);
    assert_eq!(gpu().exact_dot(left.slice(..3)?, right.slice(..3)?)?, 0.5);
    assert!(gpu().exact_dot(&left, &right)?.is_nan());
    Ok(())
}

#[test]
fn a_state_is_the_same_however_the_input_is_cut_and_whatever_its_type() -> Result<()> {
    let values = any_finite::<f32>(30_000, 4);
    let input = gpu().upload(&values)?;
    let fed = |gpu: &warpsmith::Gpu, cuts: &[usize]| {
        let mut state = gpu.zeros::<ExactSum>(1)?;
        cuts.windows(2)
            .try_for_each(|ends| gpu.exact_add_into(input.slice(ends[0]..ends[1])?, &mut state))?;
        gpu.download(&state).map(|states| states[0])
    };
    let whole = fed(gpu(), &[0, 30_000])?;
    assert_eq!(fed(&gpu().with_multiprocessors(1), &[0, 1, 1, 777, 30_000])?, whole);

    let (front, back) = (fed(gpu(), &[0, 10_001])?, fed(gpu(), &[10_001, 30_000])?);
    assert_eq!(front.merge(&back), whole);
    assert_eq!(
        ExactSum::from_words(std::array::from_fn(|i| front.words()[i] + back.words()[i])),
        whole
    );

    let (doubles, mut state) =
        (values.iter().map(|it| it.real()).collect::<Vec<_>>(), gpu().zeros(1)?);
    gpu().exact_add_into(&gpu().upload(&doubles)?, &mut state)?;
    assert_eq!(gpu().download(&state)?, [whole]);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(2000))]

    /// Digits at their limits make the ties and the long carries that random ones would not.
    #[test]
    fn any_words_round_as_their_integer_does(
        first in 1..60_usize,
        digits in prop::collection::vec(
            prop_oneof![-2..3_i64, (0..63_u32, -1..2_i64, -1..2_i64).prop_map(|(power, sign, off)| (sign << power) + off), any::<i64>()],
            0..7,
        ),
    ) {
        let mut words = [0; ExactSum::WORDS];
        words[3 + first..][..digits.len()].copy_from_slice(&digits);
        let (state, expected) = (ExactSum::from_words(words), integer(&bytemuck::cast(words)));
        prop_assert_eq!(integer(&state), expected.clone());
        prop_assert_eq!(state.to_f64().to_bits(), nearest::<f64>(&expected).to_bits());
        prop_assert_eq!(state.to_f32().to_bits(), nearest::<f32>(&expected).to_bits());
    }
}
