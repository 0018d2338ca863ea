//! `sum_squares/f32/n=N`.

#[path = "../../../tests/reduce/reference.rs"]
mod reference;

use anyhow::{Result, ensure};
use fastrand::Rng;

use crate::{Bench, Case, Timing};

pub const DEFAULTS: &[&str] = &["sum_squares/f32/n=2^24", "sum_squares/f32/n=2^28"];

pub fn run(bench: &Bench, case: &Case) -> Result<Option<Timing>> {
    if case.operation() != "sum_squares" {
        return Ok(None);
    }
    ensure!(case.word(1, "a type")? == "f32", "the type must be f32");
    let (gpu, n, mut rng) = (&bench.gpu, case.number("n")?, Rng::with_seed(1));
    let values: Vec<_> = (0..n).map(|_| rng.f32() - 0.5).collect();
    // Calls rotate over 512 MB of copies, so that they miss the L2 cache.
    let copies = if bench.timed && n >= 1 << 18 { (1_usize << 27).div_ceil(n) } else { 1 };
    let inputs: Vec<_> = (0..copies).map(|_| gpu.upload(&values)).collect::<Result<_, _>>()?;
    let mut output = bench.poisoned(1)?;
    let timing =
        bench.time(case, |call| gpu.sum_squares_into(&inputs[call % copies], &mut output))?;
    let (found, expected) = (f64::from(gpu.download(&output)?[0]), reference::sum_squares(&values));
    ensure!((found - expected).abs() <= 1e-7 * expected, "{found} should be {expected}");
    Ok(Some(timing.moving(4 * n)))
}
