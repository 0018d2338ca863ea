//! The values at which reductions tend to go wrong.

use std::cmp::Ordering;

use approx::assert_relative_eq;
use warpsmith::reduce::{Float, Matrix};
use warpsmith::{Buffer, Result, bf16, f16};

use crate::calls::{Calls, Shape};
use crate::common::gpu;
use crate::reference::{Number, Value};
use crate::{for_types, queued};

const INFINITY: f64 = f64::INFINITY;

fn of<T: Number>(reals: &[f64]) -> Buffer<T> {
    gpu().upload(&reals.iter().map(|&real| T::near(real)).collect::<Vec<_>>()).unwrap()
}

#[test]
fn halves_are_added_in_a_wider_type() -> Result<()> {
    for first in 0..4 {
        for second in (0..4).filter(|&place| place != first) {
            let mut reals = [1.0; 4];
            (reals[first], reals[second]) = (2048.0, -2048.0);
            assert_eq!(gpu().sum(&of::<f16>(&reals))?, 2.0_f32);
        }
    }
    assert_eq!(gpu().mean(&of::<f16>(&[60_000.0; 2]))?, 60_000.0);
    let large = 2_f64.powi(127);
    assert_eq!(f64::from(gpu().sum(&of::<bf16>(&[large, large, -large]))?), large);
    Ok(())
}

#[test]
fn floats_are_added_and_squared_in_f64() -> Result<()> {
    assert_eq!(gpu().sum(&of::<f32>(&[2_f64.powi(40), 1.0, -2_f64.powi(40)]))?, 1.0);
    // Each square is 2^-160, which is zero in `f32`.
    assert_eq!(gpu().sum_squares(&of::<f32>(&[2_f64.powi(-80); 4096]))?, f32::from_bits(2));
    Ok(())
}

#[test]
fn no_norm_overflows_or_underflows_on_the_way() -> Result<()> {
    assert_eq!(gpu().norm(&of::<f32>(&[1e20, 1.0, 1.0]))?, 1e20);
    assert_relative_eq!(gpu().norm(&of::<bf16>(&[1e20, 1.0, 1.0]))?, 1e20, max_relative = 0.004);
    assert_eq!(gpu().norm(&of::<f16>(&[30_000.0, 40_000.0]))?, 50_000.0);
    let least = f32::from_bits(1);
    assert_eq!(gpu().norm(&gpu().upload(&[3.0 * least, 4.0 * least])?)?, 5.0 * least);

    // Each doubling from the least subnormal up, so that the pair straddles every change of scale.
    let units: Vec<f64> = std::iter::successors(Some(f64::from_bits(1)), |unit| Some(2.0 * unit))
        .take(2095)
        .collect();
    let pairs: Vec<f64> = units.iter().flat_map(|unit| [5.0 * unit, -12.0 * unit]).collect();
    let pairs = gpu().upload(&pairs)?;
    let matrix = Matrix::new(&pairs, units.len(), 2)?;
    let norms: Vec<_> = units.iter().map(|unit| 13.0 * unit).collect();
    assert_eq!(gpu().download(&gpu().row_norm(matrix)?)?, norms);
    let squares: Vec<_> = norms.iter().map(|norm| norm * norm).collect();
    assert_eq!(gpu().download(&gpu().row_sum_squares(matrix)?)?, squares);
    Ok(())
}

#[test]
fn means_and_roots_round_as_division_and_sqrt_do() -> Result<()> {
    let count = 600;
    let lens = (1..=count).map(|i| i % 97 + 1);
    let offsets = crate::offsets_of(0, lens.clone());
    let (mut rng, mut values) = (fastrand::Rng::with_seed(1), vec![0.0; offsets[count]]);
    // Whole numbers, so that the sums and the sums of squares are exact.
    values.fill_with(|| f64::from(rng.i32(-1 << 20..1 << 20)));
    let (input, segments) = (gpu().upload(&values)?, gpu().segments(&offsets, values.len())?);
    let runs = || offsets.windows(2).map(|ends| &values[ends[0]..ends[1]]);
    let means: Vec<_> = runs().map(|run| run.iter().sum::<f64>() / run.len() as f64).collect();
    assert_eq!(gpu().download(&gpu().segment_mean(&input, &segments)?)?, means);
    let norms: Vec<_> = runs().map(|run| run.iter().map(|x| x * x).sum::<f64>().sqrt()).collect();
    assert_eq!(gpu().download(&gpu().segment_norm(&input, &segments)?)?, norms);
    assert_eq!(gpu().mean(&gpu().upload(&[f64::MAX])?)?, f64::MAX);
    Ok(())
}

fn the_first_nan_wins_wherever_it_stands<T: Calls>() -> Result<()> {
    let len = 2100;
    let segments = gpu().segments(&[0, 600], len)?;
    for place in [0, 33, 599] {
        let mut reals = vec![INFINITY; len];
        (reals[1], reals[place], reals[place + 1]) = (-INFINITY, -f64::NAN, f64::NAN);
        let input = of::<T>(&reals);
        for shape in
            [Shape::Whole(len), Shape::Cols([len, 1, 1]), Shape::Segments(&[0, 600], &segments)]
        {
            let result = |operation| {
                queued(gpu(), operation, input.view(), shape).map(|it| T::result(operation, &it))
            };
            for operation in ["min", "max", "norm"] {
                assert!(
                    matches!(result(operation)?, Value::Real(real) if real.is_nan()),
                    "{operation}"
                );
            }
            assert_eq!([result("argmin")?, result("argmax")?], [Value::Whole(place as i128); 2]);
        }
    }
    Ok(())
}
for_types!(the_first_nan_wins_wherever_it_stands: f16 bf16 f32 f64);

#[test]
fn a_tie_between_blocks_goes_to_the_lowest_index() -> Result<()> {
    let len = 70_000;
    let segments = gpu().segments(&[0, len], len)?;
    let shapes = [
        Shape::Whole(len),
        Shape::Rows([1, len, len]),
        Shape::Cols([len, 1, 1]),
        Shape::Segments(&[0, len], &segments),
    ];
    for (first, peak) in [(20_479, 1.0), (40_959, f64::NAN), (len - 2, -0.0)] {
        let real = |i: usize| match i.cmp(&first) {
            Ordering::Less => -1.0,
            Ordering::Equal => peak,
            Ordering::Greater => peak.abs(),
        };
        let input = of::<f32>(&(0..len).map(real).collect::<Vec<_>>());
        for shape in shapes {
            let found = f32::result("argmax", &queued(gpu(), "argmax", input.view(), shape)?);
            assert_eq!(found, Value::Whole(first as i128), "{shape:?}");
        }
    }
    Ok(())
}

fn infinities_zeros_and_ties<T: Calls + Float>() -> Result<()> {
    let gpu = gpu();
    assert_eq!(gpu.min(&of::<T>(&[INFINITY; 10]))?.real(), INFINITY);
    assert_eq!(gpu.max(&of::<T>(&[-INFINITY; 10]))?.real(), -INFINITY);
    assert_eq!(gpu.argmax(&of::<T>(&[-INFINITY]))?, 0);
    assert_eq!(gpu.argmax(&of::<T>(&[-INFINITY; 3000]))?, 0);
    assert_eq!(gpu.argmax(&of::<T>(&[0.0, 1.0, 1.0, 1.0]))?, 1);
    assert_eq!(gpu.mean(&of::<T>(&[1.0, -INFINITY]))?.real(), -INFINITY);
    assert_eq!(gpu.norm(&of::<T>(&[1.0, -INFINITY]))?.real(), INFINITY);

    let zeros = of::<T>(&[0.0, -0.0, 0.0]);
    assert!(
        gpu.min(&zeros)?.real().is_sign_negative() && gpu.max(&zeros)?.real().is_sign_positive()
    );
    assert_eq!((gpu.count_nonzero(&zeros)?, gpu.any(&zeros)?, gpu.argmin(&zeros)?), (0, false, 0));
    assert_eq!(gpu.norm(&zeros)?.real().to_bits(), 0);
    assert!(gpu.all(&of::<T>(&[f64::NAN, 1.0]))?);
    Ok(())
}
for_types!(infinities_zeros_and_ties: f16 bf16 f32 f64);

#[test]
fn integer_sums_widen_to_64_bits_and_wrap_there() -> Result<()> {
    let gpu = gpu();
    assert_eq!(gpu.sum(&gpu.upload(&[i32::MIN; 3])?)?, -3 << 31);
    assert_eq!(gpu.sum(&gpu.upload(&[u32::MAX; 3])?)?, 3 * u64::from(u32::MAX));
    assert_eq!(gpu.sum(&gpu.upload(&[i64::MAX, 1])?)?, i64::MIN);
    assert_eq!(gpu.sum(&gpu.upload(&[u64::MAX, 2])?)?, 1);
    Ok(())
}

#[test]
fn the_ends_of_an_integer_type_are_values_like_any_other() -> Result<()> {
    let (gpu, ends) = (gpu(), gpu().upload(&[i64::MAX, i64::MAX, i64::MIN, i64::MIN])?);
    assert_eq!((gpu.min(&ends)?, gpu.argmin(&ends)?, gpu.count_nonzero(&ends)?), (i64::MIN, 2, 4));
    assert_eq!((gpu.max(ends.slice(2..)?)?, gpu.argmax(ends.slice(2..)?)?), (i64::MIN, 0));
    assert_eq!((gpu.min(ends.slice(..2)?)?, gpu.argmin(ends.slice(..2)?)?), (i64::MAX, 0));
    Ok(())
}

#[test]
fn nothing_of_an_earlier_call_is_left_for_the_next() -> Result<()> {
    let (stale, ones) = (of::<f32>(&[f64::NAN; 200_000]), of::<f32>(&[1.0; 50_000]));
    assert!(gpu().sum_squares(&stale)?.is_nan() && gpu().exact_sum(&stale)?.is_nan());
    for _ in 0..2 {
        assert_eq!((gpu().sum_squares(&ones)?, gpu().exact_sum(&ones)?), (50_000.0, 50_000.0));
        assert_eq!(gpu().download(&gpu().col_sum(Matrix::new(&ones, 25_000, 2)?)?)?, [25_000.0; 2]);
    }
    Ok(())
}
