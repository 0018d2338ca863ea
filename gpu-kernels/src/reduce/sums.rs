//! The reductions that add: sums, means, norms, dot products and counts.

use warpsmith_std::prelude::*;
use warpsmith_std::reduce::Reduction;

use super::real::{Real, Wide, power_of_two, quotient, root};

/// The part of a [`Reduction`] that says its state is a sum.
macro_rules! adds {
    ($item:ty => $state:ty) => {
        type State = $state;

        #[inline(always)]
        fn identity(self) -> $state {
            Zeroable::zeroed()
        }

        #[inline(always)]
        fn combine(self, left: $state, right: $state) -> $state {
            Sum.combine(left, right)
        }

        #[inline(always)]
        fn absorb_if(self, wanted: bool, sum: $state, item: $item, index: usize) -> $state {
            core::hint::select_unpredictable(wanted, self.absorb(sum, item, index), sum)
        }
    };
}

macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        #[repr(C)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        // SAFETY: a `#[repr(C)]` struct of plain values.
        unsafe impl warpsmith_std::Parameter for $name {}
    )*};
}

settings! {
    /// The sum of floats, in `f64`.
    FloatSum {
        /// Whether to divide by the number of items.
        mean: bool,
    }
    /// The sum of integers, modulo 2^64.
    IntegerSum {
        /// The sign bit of `i32` items, else zero. Flipping it adds 2^31 to each item.
        bias: u32,
    }
    /// The sum of squares, in `f64`: the square of a narrower float is exact there, and in range.
    Squares {
        /// Whether to take the square root.
        root: bool,
    }
    /// The sum of squares of `f64`, with tiny and huge items scaled and summed apart.
    ScaledSquares {
        /// Whether to take the square root.
        root: bool,
    }
    /// The sum of products, in `f64`.
    Products {}
    /// Counts the items that are not zero.
    Nonzeros {
        /// The bits that count: all but the sign of a float.
        mask: u64,
        /// What to make of the count.
        answer: Answer,
    }
}

impl<T: Real> Reduction<T> for FloatSum {
    adds!(T => f64);
    type Output = T::Wide;

    #[inline(always)]
    fn load(self, item: T, _: usize) -> f64 {
        item.double()
    }

    #[inline(always)]
    fn finish(self, sum: f64, count: usize) -> T::Wide {
        Wide::nearest(if self.mean { quotient(sum, count) } else { sum })
    }
}

impl<T: Into<u64>> Reduction<T> for IntegerSum {
    adds!(T => u64);
    type Output = u64;

    #[inline(always)]
    fn load(self, item: T, _: usize) -> u64 {
        item.into() ^ u64::from(self.bias)
    }

    #[inline(always)]
    fn finish(self, sum: u64, count: usize) -> u64 {
        sum.wrapping_sub((count as u64).wrapping_mul(self.bias.into()))
    }
}

impl<T: Real<Wide = f32>> Reduction<T> for Squares {
    adds!(T => f64);
    type Output = f32;

    #[inline(always)]
    fn load(self, item: T, _: usize) -> f64 {
        item.double() * item.double()
    }

    #[inline(always)]
    fn absorb(self, sum: f64, item: T, _: usize) -> f64 {
        math::fma(item.double(), item.double(), sum)
    }

    #[inline(always)]
    fn finish(self, sum: f64, _: usize) -> f32 {
        (if self.root { root(sum) } else { sum }) as f32
    }
}

/// Items beyond 2^±450 are scaled by 2^∓600. Every square then lies between 2^-948 and 2^900.
const SMALL: f64 = power_of_two(-450);
const LARGE: f64 = power_of_two(450);
const UP: f64 = power_of_two(600);
const DOWN: f64 = power_of_two(-600);

impl Reduction<f64> for ScaledSquares {
    /// The sums for small, middling and large items. A NaN is middling.
    type State = [f64; 3];
    type Output = f64;

    #[inline(always)]
    fn identity(self) -> [f64; 3] {
        [0.0; 3]
    }

    #[inline(always)]
    fn load(self, item: f64, _: usize) -> [f64; 3] {
        let (small, large) = (item.abs() < SMALL, item.abs() > LARGE);
        let scaled = item
            * if small {
                UP
            } else if large {
                DOWN
            } else {
                1.0
            };
        let square_if = |chosen| if chosen { scaled * scaled } else { 0.0 };
        [square_if(small), square_if(!small && !large), square_if(large)]
    }

    #[inline(always)]
    fn combine(self, left: [f64; 3], right: [f64; 3]) -> [f64; 3] {
        [left[0] + right[0], left[1] + right[1], left[2] + right[2]]
    }

    #[inline(always)]
    fn finish(self, [small, middling, large]: [f64; 3], _: usize) -> f64 {
        // What underflows here is below the last bit of the sum that it joins.
        let (sum, unit) = if large > 0.0 {
            (large + middling * DOWN * DOWN, UP)
        } else if middling != 0.0 {
            (middling + small * DOWN * DOWN, 1.0)
        } else {
            (small, DOWN)
        };
        unit * if self.root { root(sum) } else { unit * sum }
    }
}

impl<T: Real> Reduction<[T; 2]> for Products {
    adds!([T; 2] => f64);
    type Output = T::Wide;

    #[inline(always)]
    fn load(self, [left, right]: [T; 2], _: usize) -> f64 {
        left.double() * right.double()
    }

    #[inline(always)]
    fn absorb(self, sum: f64, [left, right]: [T; 2], _: usize) -> f64 {
        math::fma(left.double(), right.double(), sum)
    }

    #[inline(always)]
    fn finish(self, sum: f64, _: usize) -> T::Wide {
        Wide::nearest(sum)
    }
}

/// What [`Nonzeros`] gives.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Answer {
    /// How many items are not zero.
    Count,
    /// 1 if any item is not zero, else 0.
    Any,
    /// 1 if no item is zero, else 0.
    All,
}

impl<T: Into<u64>> Reduction<T> for Nonzeros {
    adds!(T => u64);
    type Output = u64;

    #[inline(always)]
    fn load(self, item: T, _: usize) -> u64 {
        (item.into() & self.mask != 0).into()
    }

    #[inline(always)]
    fn finish(self, nonzeros: u64, count: usize) -> u64 {
        match self.answer {
            Answer::Count => nonzeros,
            Answer::Any => (nonzeros > 0).into(),
            Answer::All => (nonzeros == count as u64).into(),
        }
    }
}
