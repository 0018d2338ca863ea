//! Inputs that find faults in carries: limbs of 0, 1, all ones and single bits, among random ones.

use fastrand::Rng;
use proptest::prelude::*;
use warpsmith::U256;

use crate::reference::{big, wrap};

pub fn draw(rng: &mut Rng) -> U256 {
    let (limbs, plain) = (if rng.bool() { 8 } else { rng.usize(..=8) }, rng.u8(..4) == 0);
    U256::from_limbs(std::array::from_fn(|i| match rng.u8(..6) {
        _ if i >= limbs => 0,
        _ if plain => rng.u32(..),
        0 => 0,
        1 => 1,
        2 => u32::MAX,
        3 => 1 << rng.u32(..32),
        _ => rng.u32(..),
    }))
}

pub fn number() -> impl Strategy<Value = U256> {
    any::<u64>().prop_map(|seed| draw(&mut Rng::with_seed(seed)))
}

pub fn numbers(len: usize, seed: u64) -> Vec<U256> {
    let mut rng = Rng::with_seed(seed);
    (0..len).map(|_| draw(&mut rng)).collect()
}

/// Numbers below `modulus`, half of them counted down from it.
pub fn below(modulus: U256, len: usize, seed: u64) -> Vec<U256> {
    let (p, mut rng) = (big(modulus), Rng::with_seed(seed));
    let mut next = || {
        let low = big(draw(&mut rng)) % &p;
        wrap(&if rng.bool() { low } else { &p - 1_u8 - low })
    };
    (0..len).map(|_| next()).collect()
}
