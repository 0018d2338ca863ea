//! The steps between a convolution's sum and its output: bias, residual and ReLU.

use warpsmith_std::Parameter;
use warpsmith_std::math::Float;
use warpsmith_std::prelude::*;

use super::{Element, WideDivisor};

/// Threads in a block of [`finish_outputs`].
pub const THREADS: u32 = 256;

/// What every method does to a sum before it rounds it: `relu(sum + bias + residual)`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Fused<T> {
    /// One value for each filter, or empty.
    pub bias: Global<T>,
    /// One value for each output, or empty.
    pub residual: Global<T>,
    /// Whether negative results become zero. A NaN stays.
    pub relu: u32,
}

// SAFETY: it is a `#[repr(C)]` struct of parameters.
unsafe impl<T: Element> Parameter for Fused<T> {}

impl<T: Element> Fused<T> {
    /// The bias of `filter`, or zero if there is none.
    #[inline(always)]
    #[must_use]
    pub fn bias(&self, filter: u32) -> T::Accumulator {
        self.bias.get(filter as usize).map_or(Zeroable::zeroed(), T::widen)
    }

    /// The `V` outputs from `index` on, given their `sums` with the [bias](Self::bias) in them.
    ///
    /// # Safety
    /// The output has those elements, and the residual is aligned for such a vector.
    #[inline(always)]
    #[must_use]
    pub unsafe fn finish<const V: usize>(
        &self,
        index: usize,
        mut sums: [T::Accumulator; V],
    ) -> [T; V] {
        if !self.residual.is_empty() {
            // SAFETY: the residual is as long as the output, and the caller vouches for the rest.
            let residual = unsafe { self.residual.read_vector_unchecked::<V>(index) };
            unroll!(for i in 0..V => sums[i] = sums[i] + residual[i].widen());
        }
        sums.map(|sum| self.activate(sum))
    }

    /// The output, given a `sum` with both the bias and the residual in it.
    #[inline(always)]
    #[must_use]
    pub fn activate(&self, sum: T::Accumulator) -> T {
        T::narrow(if self.relu == 0 { sum } else { sum.max_or_nan(Zeroable::zeroed()) })
    }
}

/// Turns `sums`, `[K, N * P * Q]`, into `features`, `[N, K, P * Q]`. Empty `sums` stand for zeros.
///
/// # Safety
/// `features` holds `batch * filters` planes, and so do `sums` and the residual unless they are empty.
#[kernel(threads = THREADS, for T in [f32, f64, f16, bf16])]
pub unsafe fn finish_outputs<T: Element>(
    batch: usize,
    filters: WideDivisor,
    plane: WideDivisor,
    sums: Global<T>,
    fused: Fused<T>,
    features: GlobalMut<T>,
) {
    for index in thread::grid_stride(features.len()) {
        let (outer, pixel) = plane.div_rem(index);
        let (image, filter) = filters.div_rem(outer);
        let sum = sums.get((filter * batch + image) * plane.get() + pixel).unwrap_or(T::zeroed());
        // SAFETY: `index` is in bounds, and a lone element is aligned.
        unsafe {
            let [output] = fused.finish(index, [sum.widen() + fused.bias(filter as u32)]);
            features.write_unchecked(index, output);
        }
    }
}
