//! The types that can be reduced, and which kernel instance serves each.

use bytemuck::Pod;
use half::{bf16, f16};
use warpsmith_kernels::reduce::exact::{Bins, Plain, Tally, Window};
use warpsmith_kernels::reduce::{
    FloatSum, IntegerSum, Order, Ordered, Real, ScaledSquares, Squares, Wide,
};
use warpsmith_std::Global;
use warpsmith_std::reduce::Reduction;

/// `f16`, `bf16`, `f32`, `f64`, `i32`, `u32`, `i64` or `u64`.
pub trait Element: Routed + Send + Sync {
    /// The type of its sums: `f32` for floats up to `f32`, else `f64`, `i64` or `u64`.
    type Sum: Pod;
}

/// `f16`, `bf16`, `f32` or `f64`.
pub trait Float: Element<Sum: Wide> + Real<Wide = <Self as Element>::Sum> + RoutedFloat {}

/// How an [`Element`] reaches the kernels. It cannot be named outside, which seals that trait.
pub trait Routed: Pod {
    /// The type that the kernels take it for: a signed integer goes as an unsigned one.
    type Item: Ordered;
    /// The unsigned integer of its size.
    type Bits: Pod + Into<u64>;
    type Summing: Reduction<Self::Item>;

    const SUM: Self::Summing;
    const RISING: Order;
    const FALLING: Order;
    /// The bits that are all clear in a zero.
    const MAGNITUDE: u64;
}

/// The same for a [`Float`].
pub trait RoutedFloat: Real + Ordered {
    type Squaring: Reduction<Self>;
    type Tally: Tally<Source = Global<Self>, Output = Self::Wide>;

    const SUM_SQUARES: Self::Squaring;
    const NORM: Self::Squaring;
}

macro_rules! floats {
    ($($type:ident as $bits:ident: $sum:ident, $squaring:ident, $tally:ty;)*) => {$(
        impl Element for $type {
            type Sum = $sum;
        }

        impl Float for $type {}

        impl Routed for $type {
            type Item = Self;
            type Bits = $bits;
            type Summing = FloatSum;

            const SUM: FloatSum = FloatSum { mean: false };
            const RISING: Order = Order::NATURAL;
            const FALLING: Order = Order::NEGATED;
            const MAGNITUDE: u64 = $bits::MAX as u64 >> 1;
        }

        impl RoutedFloat for $type {
            type Squaring = $squaring;
            type Tally = $tally;

            const SUM_SQUARES: $squaring = $squaring { root: false };
            const NORM: $squaring = $squaring { root: true };
        }
    )*};
}

floats! {
    f16 as u16: f32, Squares, Plain;
    bf16 as u16: f32, Squares, Bins<bf16>;
    f32 as u32: f32, Squares, Bins<f32>;
    f64 as u64: f64, ScaledSquares, Window<f64>;
}

macro_rules! integers {
    ($($type:ident as $bits:ident: $sum:ident, $bias:expr, $rising:ident, $falling:ident;)*) => {$(
        impl Element for $type {
            type Sum = $sum;
        }

        impl Routed for $type {
            type Item = $bits;
            type Bits = $bits;
            type Summing = IntegerSum;

            const SUM: IntegerSum = IntegerSum { bias: $bias };
            const RISING: Order = Order::$rising;
            const FALLING: Order = Order::$falling;
            const MAGNITUDE: u64 = u64::MAX;
        }
    )*};
}

integers! {
    i32 as u32: i64, 1 << 31, SIGNED, SIGNED_INVERTED;
    u32 as u32: u64, 0, NATURAL, INVERTED;
    i64 as u64: i64, 0, SIGNED, SIGNED_INVERTED;
    u64 as u64: u64, 0, NATURAL, INVERTED;
}
