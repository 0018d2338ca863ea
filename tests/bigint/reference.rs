//! What each operation means, in num-bigint's terms.

#![allow(dead_code, reason = "no binary uses all of it")]

use num_bigint::{BigInt, BigUint};
use warpsmith::U256;

pub fn big(value: U256) -> BigUint {
    BigUint::from_slice(&value.to_limbs())
}

/// The low 256 bits.
pub fn wrap(value: &BigUint) -> U256 {
    let mut digits = value.iter_u32_digits();
    U256::from_limbs(std::array::from_fn(|_| digits.next().unwrap_or(0)))
}

fn two_to_the_256() -> BigUint {
    BigUint::from(1_u8) << 256
}

fn signed(value: U256) -> BigInt {
    BigInt::from_signed_bytes_le(bytemuck::bytes_of(&value))
}

fn wrap_signed(value: BigInt) -> U256 {
    wrap((value + BigInt::from(two_to_the_256())).magnitude())
}

/// A shift by more than this changes nothing further.
fn count(value: U256) -> u32 {
    u32::try_from(big(value)).unwrap_or(u32::MAX).min(300)
}

pub fn add(a: U256, b: U256) -> U256 {
    wrap(&(big(a) + big(b)))
}

/// The result of the call `u256_<name>`, for those that give one `U256`.
pub fn integer(name: &str, [a, b, c]: [U256; 3]) -> U256 {
    let (x, y, modulus) = (big(a), big(b), big(c));
    let divisor = if name.ends_with("_mod") { &modulus } else { &y };
    if *divisor == BigUint::ZERO && ["div", "rem", "_mod"].iter().any(|end| name.ends_with(end)) {
        return U256::ZERO;
    }
    wrap(&match name {
        "add" => return add(a, b),
        "sub" => x + two_to_the_256() - y,
        "mul" => x * y,
        "square" => &x * &x,
        "div" => x / y,
        "rem" => x % y,
        "pow" => x.modpow(&y, &two_to_the_256()),
        "shl" => x << count(b),
        "shr" => x >> count(b),
        "and" => x & y,
        "or" => x | y,
        "xor" => x ^ y,
        "signed_div" => return wrap_signed(signed(a) / signed(b)),
        "signed_rem" => return wrap_signed(signed(a) % signed(b)),
        "signed_shr" => return wrap_signed(signed(a) >> count(b)),
        "add_mod" => (x + y) % modulus,
        "mul_mod" => x * y % modulus,
        "pow_mod" => x.modpow(&y, &modulus),
        _ => panic!("no operation `{name}`"),
    })
}

/// The integers modulo `p`, as plain numbers, and the way to and from their Montgomery forms.
pub struct Residues {
    pub p: BigUint,
    over_r: BigUint,
}

impl Residues {
    pub fn new(modulus: U256) -> Self {
        let p = big(modulus);
        Self { over_r: two_to_the_256().modinv(&p).unwrap(), p }
    }

    pub fn raw(&self, value: &BigUint) -> U256 {
        wrap(&((value << 256) % &self.p))
    }

    pub fn value(&self, raw: U256) -> BigUint {
        big(raw) * &self.over_r % &self.p
    }

    /// The Montgomery form of the result of `field_<name>`. An exponent is a plain number.
    pub fn apply(&self, name: &str, a: U256, b: U256) -> U256 {
        let (p, x, y) = (&self.p, self.value(a), || self.value(b));
        self.raw(&match name {
            "add" => x + y(),
            "sub" => x + p - y(),
            "neg" => p - x,
            "mul" => x * y(),
            "square" => &x * &x,
            "pow" => x.modpow(&big(b), p),
            "invert" => x.modinv(p).unwrap_or_default(),
            _ => panic!("no operation `{name}`"),
        })
    }

    /// The Montgomery form of the sum of the pairs' products.
    pub fn dot(&self, pairs: impl IntoIterator<Item = (U256, U256)>) -> U256 {
        let sum: BigUint = pairs.into_iter().map(|(a, b)| big(a) * big(b)).sum();
        wrap(&(sum * &self.over_r % &self.p))
    }
}
