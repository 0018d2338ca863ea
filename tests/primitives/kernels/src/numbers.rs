//! The arithmetic of 256-bit numbers that no shipped kernel holds.

use warpsmith_std::bigint::{Bls12381Fr, ConstField, Field};
use warpsmith_std::op::{Max, Min, Sum};
use warpsmith_std::prelude::*;

warpsmith_std::field!(
    /// A short modulus, most of whose limbs the compiler knows to be 0.
    pub Goldilocks = "0xffff_ffff_0000_0001"
);

/// For each `[a, b, c]`: `a + b` and `a - b` with the low bit of `c` coming in, each followed by
/// the bit that goes out.
#[kernel]
pub fn chain_carries(operands: Global<[U256; 3]>, seen: GlobalMut<[U256; 4]>) {
    for i in thread::grid_stride(operands.len()) {
        let [a, b, c] = operands.read(i);
        let (sum, carry) = a.carrying_add(b, c.bit(0));
        let (difference, borrow) = a.borrowing_sub(b, c.bit(0));
        seen.write(i, [sum, u8::from(carry).into(), difference, u8::from(borrow).into()]);
    }
}

/// The sum, the least and the greatest of a warp's numbers.
#[kernel(threads = 32)]
pub fn fold_numbers(numbers: Global<U256>, seen: GlobalMut<[U256; 3]>) {
    let i = thread::index_1d();
    let a = numbers.get(i).unwrap_or_default();
    seen.write(i, [warp::reduce(a, Sum), warp::reduce(a, Min), warp::reduce(a, Max)]);
}

/// `a * b - a * a` for each pair, as plain numbers, with the modulus fixed at compile time.
#[kernel(threads = 64, for F in [Bls12381Fr, Goldilocks])]
pub fn in_field<F: ConstField>(field: F, operands: Global<[U256; 2]>, seen: GlobalMut<U256>) {
    for i in thread::grid_stride(operands.len()) {
        let [a, b] = operands.read(i);
        let (a, b) = (field.reduce(a), field.reduce(b));
        seen.write(i, (a * b - a.square()).to_u256());
    }
}
