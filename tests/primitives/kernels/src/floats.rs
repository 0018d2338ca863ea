//! Floating-point instructions.

use warpsmith_std::math::{Float, Half};
use warpsmith_std::prelude::*;

/// For each `[a, b, c]`: `fma(a, b, c)`, `a * b + c`, `sqrt(a)`, then four ways to pick `a` or `b`.
#[kernel(for T in [f32, f64])]
pub fn calculate<T: Float>(operands: Global<[T; 3]>, seen: GlobalMut<[T; 7]>) {
    for i in thread::grid_stride(operands.len()) {
        let [a, b, c] = operands.read(i);
        let (least, most) = (math::min(a, b), math::max(a, b));
        seen.write(
            i,
            [
                math::fma(a, b, c),
                a * b + c,
                math::sqrt(a),
                least,
                most,
                a.min_or_nan(b),
                a.max_or_nan(b),
            ],
        );
    }
}

/// Converts to `f32`.
#[kernel(for H in [f16, bf16])]
pub fn widen<H: Half>(input: Global<H>, output: GlobalMut<f32>) {
    thread::grid_stride(input.len()).for_each(|i| output.write(i, math::widen(input.read(i))));
}

/// Converts from `f32`.
#[kernel(for H in [f16, bf16])]
pub fn narrow<H: Half>(input: Global<f32>, output: GlobalMut<H>) {
    thread::grid_stride(input.len()).for_each(|i| output.write(i, math::narrow(input.read(i))));
}
