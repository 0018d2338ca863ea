//! `u256_add/n=N` and `u256_sub/n=N`.

#[path = "../../../tests/bigint/reference.rs"]
mod reference;

use anyhow::{Result, ensure};
use fastrand::Rng;
use rayon::prelude::*;
use warpsmith::U256;

use crate::{Bench, Case, Timing};

pub const DEFAULTS: &[&str] = &["u256_add/n=2^24"];

pub fn run(bench: &Bench, case: &Case) -> Result<Option<Timing>> {
    let gpu = &bench.gpu;
    let adding = match case.operation() {
        "u256_add" => true,
        "u256_sub" => false,
        _ => return Ok(None),
    };
    let n = case.number("n")?;
    let (a, b) = (random(n, 1), random(n, 2));
    let (x, y, mut output) = (gpu.upload(&a)?, gpu.upload(&b)?, bench.poisoned(n)?);
    let timing = bench.time(case, |_| match adding {
        true => gpu.u256_add_into(&x, &y, &mut output),
        false => gpu.u256_sub_into(&x, &y, &mut output),
    })?;
    let (output, expected) =
        (gpu.download(&output)?, if adding { reference::add } else { reference::sub });
    let right = (0..n).into_par_iter().all(|i| output[i] == expected(a[i], b[i]));
    ensure!(right, "the output differs from the CPU's");
    Ok(Some(timing.moving(96 * n)))
}

fn random(n: usize, seed: u64) -> Vec<U256> {
    let number = |i| {
        let mut rng = Rng::with_seed(seed << 48 | i as u64);
        U256::from_limbs(std::array::from_fn(|_| rng.u32(..)))
    };
    (0..n).into_par_iter().map(number).collect()
}
