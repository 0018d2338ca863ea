//! The library's reductions, as instances of the engine in `warpsmith_std::reduce`.

use warpsmith_std::prelude::*;
use warpsmith_std::reduce::{self, Cut, Reduction};

/// The sum of squares, in `f64`: the square of an `f32` is exact there, and cannot overflow.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Squares;

impl Reduction for Squares {
    type Item = f32;
    type State = f64;
    type Output = f32;

    #[inline(always)]
    fn identity(self) -> f64 {
        0.0
    }

    #[inline(always)]
    fn load(self, item: f32, _: usize) -> f64 {
        f64::from(item) * f64::from(item)
    }

    #[inline(always)]
    fn combine(self, left: f64, right: f64) -> f64 {
        left + right
    }

    #[inline(always)]
    fn finish(self, sum: f64, _: usize) -> f32 {
        sum as f32
    }

    #[inline(always)]
    fn absorb(self, sum: f64, item: f32, _: usize) -> f64 {
        math::fma(item.into(), item.into(), sum)
    }
}

/// [`reduce::reduce_parts`] as a kernel.
///
/// # Safety
/// As for that function.
#[kernel(max_threads = reduce::MAX_THREADS, min_blocks = 1, for R in [Squares])]
pub unsafe fn reduce_parts<R: Reduction>(
    input: Global<R::Item>,
    reduction: R,
    cut: Cut,
    partials: GlobalMut<R::State>,
    counter: GlobalMut<u32>,
    output: GlobalMut<R::Output>,
) {
    // SAFETY: as the caller promises.
    unsafe { reduce::reduce_parts(input, reduction, cut, partials, counter, output) }
}
