//! The cases `u256_*` and `field_*`. docs/bigint.md has their grammar.

#[path = "../../../tests/bigint/calls.rs"]
mod calls;
mod field;
mod integer;
#[path = "../../../tests/bigint/reference.rs"]
mod reference;

use anyhow::Result;
use rayon::prelude::*;
use warpsmith::bigint::Operand;
use warpsmith::{Buffer, Pod, U256};

use crate::{Bench, Case, Timing};

pub const DEFAULTS: &[&str] = &[
    "u256_add/n=2^24",
    "u256_mul/n=2^24",
    "u256_div_rem/n=2^24/divisor_bits=128",
    "u256_div_rem/n=2^24/divisor_bits=224",
    "u256_mul_mod/n=2^22",
    "u256_pow_mod/n=2^18",
    "field_add/bn254_fr/n=2^24",
    "field_mul/bn254_fr/n=2^24",
    "field_mul/bn254_fr/chain",
    "field_mul/bn254_fr/chain/runtime",
    "field_square/bn254_fr/chain",
    "field_mul/secp256k1_fp/chain",
    "field_mul/p256_fp/chain",
    "field_pow/bn254_fr/n=2^24",
    "field_invert/bn254_fr/n=2^24",
    "field_invert/bn254_fr/n=2^24/in_place",
    "field_invert/bn254_fr/chain",
    "field_sum/bn254_fr/n=2^24",
    "field_dot/bn254_fr/n=2^24",
];

pub fn run(bench: &Bench, case: &Case) -> Result<Option<Timing>> {
    match case.operation().split_once('_') {
        Some((direction @ ("to" | "from"), "montgomery")) => field::run(bench, case, direction),
        Some(("u256", name)) => integer::run(bench, case, name),
        Some(("field", name)) => field::run(bench, case, name),
        _ => Ok(None),
    }
}

/// Random numbers. Any one can be made again from its index, so the host keeps no copy of them.
#[derive(Clone, Copy)]
struct Input {
    seed: u64,
    /// Every number has these bits set.
    least: U256,
    /// No number is larger.
    most: U256,
    /// All are the same.
    scalar: bool,
}

impl Input {
    fn new(seed: u64, most: U256) -> Self {
        Self { seed, least: U256::ZERO, most, scalar: false }
    }

    fn at(&self, index: usize) -> U256 {
        let index = if self.scalar { 0 } else { index };
        let mut rng = crate::rng(self.seed, index);
        let mut draw = || U256::from_u64_limbs([(); 4].map(|()| rng.u64(..)));
        loop {
            let value = draw() >> self.most.leading_zeros() | self.least;
            if value <= self.most {
                return value;
            }
        }
    }

    fn upload(&self, bench: &Bench, n: usize) -> Result<Buffer<U256>> {
        bench.input(if self.scalar { 0 } else { n }, |i| self.at(i))
    }

    fn operand<'a>(&self, uploaded: &'a Buffer<U256>) -> Operand<'a, U256> {
        if self.scalar { self.at(0).into() } else { uploaded.into() }
    }
}

/// Checks runs of elements at both ends and at 15 places between: big integers are too slow for all.
fn check<T: Pod + PartialEq + Sync>(
    bench: &Bench,
    output: &Buffer<T>,
    expected: impl Fn(usize) -> T + Sync,
) -> Result<()> {
    const RUN: usize = 256;
    let n = output.len();
    for start in (0..n).step_by(RUN.max(n / 16 + 1)).chain([n.saturating_sub(RUN)]) {
        bench.check(|| {
            let run = bench.gpu.download(output.slice(start..n.min(start + RUN))?)?;
            Ok(run.par_iter().enumerate().all(|(i, &result)| result == expected(start + i)))
        })?;
    }
    Ok(())
}
