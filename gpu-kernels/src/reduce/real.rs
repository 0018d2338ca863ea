//! The four float types, and the two that arithmetic is done in.

use warpsmith_std::math::Float;
use warpsmith_std::prelude::*;

/// `f32` or `f64`.
pub trait Wide: Real + Float + Into<f64> {
    /// The exponent of the smallest subnormal number.
    const LEAST: i32;
    /// The exponent of the first power of two that overflows.
    const LIMIT: i32;

    /// The nearest value.
    fn nearest(value: f64) -> Self;
    /// The value with these bits.
    fn with_bits(bits: u64) -> Self;
    /// The value's bits.
    fn bits(self) -> u64;
}

macro_rules! wide {
    ($($type:ident)*) => {$(
        impl Wide for $type {
            const LEAST: i32 = $type::MIN_EXP - $type::MANTISSA_DIGITS as i32;
            const LIMIT: i32 = $type::MAX_EXP;

            #[inline(always)]
            fn nearest(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits() as _
            }
        }
    )*};
}

wide!(f32 f64);

/// `f16`, `bf16`, `f32` or `f64`.
pub trait Real: Pod + Send + Sync {
    /// The type of its sums and norms.
    type Wide: Wide;
    /// The bits of a significand, the leading one included.
    const PRECISION: u32;

    /// The same value.
    fn widen(self) -> Self::Wide;
    /// The nearest value.
    fn narrow(value: Self::Wide) -> Self;

    /// The same value.
    #[inline(always)]
    fn double(self) -> f64 {
        self.widen().into()
    }
}

macro_rules! reals {
    ($($type:ident in $wide:ident: $widen:path, $narrow:path;)*) => {$(
        impl Real for $type {
            type Wide = $wide;
            const PRECISION: u32 = $type::MANTISSA_DIGITS;

            #[inline(always)]
            fn widen(self) -> $wide {
                $widen(self)
            }

            #[inline(always)]
            fn narrow(value: $wide) -> Self {
                $narrow(value)
            }
        }
    )*};
}

reals! {
    f16 in f32: math::widen, math::narrow;
    bf16 in f32: upper_half, math::narrow;
    f32 in f32: f32::from, f32::from;
    f64 in f64: f64::from, f64::from;
}

/// `math::widen` as a shift, which the compiler merges with taking the item out of its word.
#[inline(always)]
fn upper_half(value: bf16) -> f32 {
    f32::from_bits(u32::from(value.to_bits()) << 16)
}

/// 2 to the power of `exponent`, which lies in the normal range.
#[inline(always)]
pub(super) const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

// The hardware has no `f64` division or square root. The assembler's are subroutines that cover every
// range, and it runs them even where a setting says not to. These two are short and stay inline.

/// `sum / count`, correctly rounded while the result is normal and `count` is below 2^48.
#[inline(always)]
pub(super) fn quotient(sum: f64, count: usize) -> f64 {
    let divisor = count as f64;
    // Negating the exponent gives 3 right bits, and each of Newton's steps doubles them.
    let mut inverse = f64::from_bits((0x7FDE_6238 << 32) - divisor.to_bits());
    unroll!(for _ in 0..5 => inverse = math::fma(inverse, math::fma(-divisor, inverse, 1.0), inverse));
    let rough = sum * inverse;
    match count {
        0 => f64::NAN,
        _ if sum.is_infinite() => sum,
        _ => math::fma(math::fma(-divisor, rough, sum), inverse, rough),
    }
}

/// The square root, within 0.501 of a last place. `square` is not negative, and not within 0..2^-960.
#[inline(always)]
pub(super) fn root(square: f64) -> f64 {
    // Halving and negating the exponent gives 4 right bits of the inverse root.
    let mut inverse = f64::from_bits((0x5FE6_EB50_u64 << 32).wrapping_sub(square.to_bits() >> 1));
    unroll!(for _ in 0..4 => inverse *= math::fma(-0.5 * square * inverse, inverse, 1.5));
    let rough = square * inverse;
    if square.is_infinite() {
        square
    } else {
        math::fma(math::fma(-rough, rough, square), 0.5 * inverse, rough)
    }
}
