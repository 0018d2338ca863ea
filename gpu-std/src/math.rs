//! Floating-point instructions. Each gives the same bits on both devices, where a NaN is any NaN.
//!
//! Rust never fuses `a * b + c`: ask for [`fma`] by name.
//!
//! ```
//! # use warpsmith_std::prelude::*;
//! assert_eq!(math::fma(0.1_f32, 10.0, -1.0), 1.4901161e-8);
//! assert_eq!(math::max(f32::NAN, 2.0), 2.0);
//! assert_eq!(math::widen(math::narrow::<bf16>(257.0)), 256.0);
//! ```

pub use crate::arch::float::{Float, Half};

/// `a * b + c`, rounded once.
#[inline(always)]
pub fn fma<T: Float>(a: T, b: T, c: T) -> T {
    a.fma(b, c)
}

/// The square root, correctly rounded.
#[inline(always)]
pub fn sqrt<T: Float>(value: T) -> T {
    value.square_root()
}

/// The smaller value, ignoring a NaN. -0 is below +0.
#[inline(always)]
pub fn min<T: Float>(a: T, b: T) -> T {
    a.min_number(b)
}

/// The larger value, ignoring a NaN. +0 is above -0.
#[inline(always)]
pub fn max<T: Float>(a: T, b: T) -> T {
    a.max_number(b)
}

/// An `f16` or `bf16` as an `f32`, in one instruction. The types' own `to_f32` takes twenty.
#[inline(always)]
pub fn widen<H: Half>(value: H) -> f32 {
    value.widen()
}

/// The nearest `f16` or `bf16`, with ties to even, in one instruction.
#[inline(always)]
pub fn narrow<H: Half>(value: f32) -> H {
    H::narrow(value)
}
