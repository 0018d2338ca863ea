//! The library's reductions, as instances of the engine in `warpsmith_std::reduce`.
//!
//! Operations share an instance wherever a setting can tell them apart at no cost. Signed integers go
//! through the instances for unsigned ones.

pub mod exact;
mod extremes;
mod real;
mod scale;
mod sums;

pub use extremes::{Extreme, Order, Ordered, Position};
pub use real::{Real, Wide};
pub use scale::{SCALE_THREADS, Scaling, scale};
pub use sums::{Answer, FloatSum, IntegerSum, Nonzeros, Products, ScaledSquares, Squares};
use warpsmith_std::prelude::*;
use warpsmith_std::reduce::{Pair, long};

use crate::collective::Ballots;

warpsmith_std::reduction_kernels!(pub struct Library for [
    (FloatSum, f16), (FloatSum, bf16), (FloatSum, f32), (FloatSum, f64),
    (IntegerSum, u32), (IntegerSum, u64),
    (Squares, f16), (Squares, bf16), (Squares, f32), (ScaledSquares, f64),
    (Extreme, f16), (Extreme, bf16), (Extreme, f32), (Extreme, f64), (Extreme, u32), (Extreme, u64),
    (Position, f16), (Position, bf16), (Position, f32), (Position, f64), (Position, u32), (Position, u64),
    (Nonzeros, u16), (Nonzeros, u32), (Nonzeros, u64), (Ballots, u8),
]);

/// The dot product.
///
/// # Safety
/// As for [`long::reduce`].
#[kernel(max_threads = long::MAX_THREADS, min_blocks = if size_of::<T>() == 2 { 1 } else { 2 }, for T in [f16, bf16, f32, f64])]
pub unsafe fn dot<T: Real>(
    input: Pair<T>,
    reduction: Products,
    job: long::Job,
    output: GlobalMut<T::Wide>,
) {
    // SAFETY: as the caller promises.
    unsafe { long::reduce(input, reduction, job, output) }
}
