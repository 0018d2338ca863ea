//! The types that images, filters and matrices hold.

use core::fmt::Debug;

use warpsmith_std::math::{self, Float};
use warpsmith_std::{Pod, bf16, f16};

use super::dense::precision::{F64Sm90, Precision, Split, Tf32};

/// `f32`, `f64`, `f16` or `bf16`.
pub trait Element: Pod + Send + Sync + PartialEq + Debug + sealed::Sealed {
    /// What sums are kept in: `f64` for `f64`, and otherwise `f32`.
    type Accumulator: Float + Element<Accumulator = Self::Accumulator>;
    /// The integer of the same size. Kernels that only move elements are compiled for these.
    type Bits: Pod + Send + Sync;

    /// How tensor cores multiply it, at its full accuracy and on any GPU.
    #[doc(hidden)]
    type Baseline: Precision<Element = Self>;
    /// A faster way that is not always allowed: TF32 for `f32`, and a newer instruction for `f64`.
    #[doc(hidden)]
    type Faster: Precision<Element = Self>;

    /// The same value as an accumulator.
    fn widen(self) -> Self::Accumulator;
    /// The nearest value, with ties to even.
    fn narrow(sum: Self::Accumulator) -> Self;
    /// Whether it is neither +0 nor -0. A NaN is nonzero.
    fn is_nonzero(self) -> bool;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($type:ident as $bits:ident in $accumulator:ident: $widen:path, $narrow:path, $baseline:ty, $faster:ty;)*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            type Accumulator = $accumulator;
            type Bits = $bits;
            type Baseline = $baseline;
            type Faster = $faster;

            #[inline(always)]
            fn widen(self) -> $accumulator {
                $widen(self)
            }

            #[inline(always)]
            fn narrow(sum: $accumulator) -> Self {
                $narrow(sum)
            }

            #[inline(always)]
            fn is_nonzero(self) -> bool {
                self.to_bits() << 1 != 0
            }
        }
    )*};
}

elements! {
    f32 as u32 in f32: core::convert::identity, core::convert::identity, Split, Tf32;
    f64 as u64 in f64: core::convert::identity, core::convert::identity, f64, F64Sm90;
    f16 as u16 in f32: math::widen, math::narrow, f16, f16;
    bf16 as u16 in f32: math::widen, math::narrow, bf16, bf16;
}
