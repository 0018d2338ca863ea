//! Reductions.

#[path = "../common/mod.rs"]
mod common;
mod reference;

use approx::assert_relative_eq;
use common::{assert_refused, gpu, poisoned};
use warpsmith::{Emulation, Gpu, Result};

fn random(len: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| rng.f32() - 0.5).collect()
}

#[test]
fn sums_of_squares_are_right_at_any_length_and_offset() -> Result<()> {
    let values = random(70_000);
    let input = gpu().upload(&values)?;
    for len in [0, 1, 31, 511, 512, 513, 4097, 16_384, 16_385, 69_997] {
        for skip in 0..4 {
            let expected = reference::sum_squares(&values[skip..][..len]) as f32;
            assert_relative_eq!(gpu().sum_squares(input.slice(skip..skip + len)?)?, expected);
        }
    }
    Ok(())
}

#[test]
fn stale_partials_and_counts_of_an_earlier_call_are_not_used() -> Result<()> {
    let (stale, ones) = (gpu().upload(&vec![f32::NAN; 200_000])?, gpu().upload(&[1.0; 50_000])?);
    assert!(gpu().sum_squares(&stale)?.is_nan());
    for _ in 0..3 {
        let mut output = poisoned(1);
        gpu().sum_squares_into(&ones, &mut output)?;
        assert_eq!(gpu().download(&output)?, [50_000.0]);
    }
    Ok(())
}

#[test]
fn every_partial_is_seen_on_any_grid_and_schedule() -> Result<()> {
    let values = random(600_000);
    let expected = gpu().sum_squares(&gpu().upload(&values)?)?;
    assert_relative_eq!(expected, reference::sum_squares(&values) as f32);
    let emulator = |seed| Gpu::emulated_with(Emulation { seed, ..Emulation::default() });
    for gpu in [gpu().with_multiprocessors(1), emulator(1), emulator(2)] {
        assert_eq!(gpu.sum_squares(&gpu.upload(&values)?)?, expected);
    }
    Ok(())
}

#[test]
fn squares_are_taken_in_f64() -> Result<()> {
    // Each square is 2^-160, which is zero in `f32`.
    let tiny = gpu().upload(&[2_f32.powi(-80); 4096])?;
    assert_eq!(gpu().sum_squares(&tiny)?, f32::from_bits(2));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn elements_past_2_to_the_32_count() -> Result<()> {
    let mut input = gpu().zeros::<f32>((1 << 32) + 1000)?;
    gpu().upload_to(&[3.0], input.slice_mut(5..6)?)?;
    gpu().upload_to(&[4.0], input.slice_mut((1 << 32) + 999..)?)?;
    assert_eq!(gpu().sum_squares(&input)?, 25.0);
    Ok(())
}

#[test]
fn an_output_of_the_wrong_size_is_refused() -> Result<()> {
    assert_refused(gpu().sum_squares_into(&gpu().zeros(4)?, &mut poisoned(2)), "output");
    Ok(())
}
