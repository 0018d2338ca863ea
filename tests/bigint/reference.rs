//! What each operation means, in num-bigint's terms.

#![allow(dead_code, reason = "no binary uses all of it")]

use num_bigint::BigUint;
use warpsmith::U256;

pub fn big(value: U256) -> BigUint {
    BigUint::from_slice(&value.to_limbs())
}

/// The low 256 bits.
pub fn wrap(value: &BigUint) -> U256 {
    let mut digits = value.iter_u32_digits();
    U256::from_limbs(std::array::from_fn(|_| digits.next().unwrap_or(0)))
}

pub fn add(a: U256, b: U256) -> U256 {
    wrap(&(big(a) + big(b)))
}

pub fn sub(a: U256, b: U256) -> U256 {
    wrap(&(big(a) + (BigUint::from(1_u8) << 256) - big(b)))
}
