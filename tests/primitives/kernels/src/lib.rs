//! Kernels that write down what each primitive gave, for the suite beside them to judge.
//!
//! Their accesses are checked, unless the primitive has no such form.

#![no_std]

pub mod atomics;
pub mod blocks;
pub mod floats;
pub mod host;
pub mod matrices;
pub mod numbers;
pub mod views;
pub mod warps;

/// The map `x -> scale * x + shift` on wrapping integers, as `[scale, shift]`.
pub type Affine = [u32; 2];

/// First `left`, then `right`: associative, and far from commutative.
#[must_use]
pub fn compose([a, b]: Affine, [c, d]: Affine) -> Affine {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}
