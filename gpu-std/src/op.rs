//! The operators that collectives reduce and scan with.

use crate::arch::warp::{Redux, redux};
use crate::math::Float;

/// An associative way to combine two values. A closure `|a: T, b: T| ..` is one.
///
/// It need not commute: collectives keep the value of the lower thread on the left.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(32, || {
/// let first_nonzero = |left: u32, right: u32| if left != 0 { left } else { right };
/// assert_eq!(warp::reduce(warp::lane_id() / 5, first_nonzero), 1);
/// # });
/// ```
pub trait Operator<T>: Copy {
    /// Whether the operands may be swapped without changing a bit, which saves a few instructions.
    const COMMUTES: bool = false;

    /// Combines two values.
    fn combine(self, left: T, right: T) -> T;

    /// Reduces a warp in one instruction, where the hardware has one.
    #[doc(hidden)]
    #[inline(always)]
    fn redux(self, _value: T) -> Option<T> {
        None
    }
}

impl<T, F: Fn(T, T) -> T + Copy> Operator<T> for F {
    #[inline(always)]
    fn combine(self, left: T, right: T) -> T {
        self(left, right)
    }
}

macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident {
        $($($types:ty $(: $redux:ident)?),* => $combine:expr;)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        $($(impl Operator<$types> for $name {
            const COMMUTES: bool = true;

            #[inline(always)]
            fn combine(self, left: $types, right: $types) -> $types {
                $combine(left, right)
            }

            $(
                #[inline(always)]
                #[track_caller]
                fn redux(self, value: $types) -> Option<$types> {
                    Some(redux(Redux::$redux, value as u32) as $types)
                }
            )?
        })*)*
    )*};
}

operators! {
    /// Addition. Integers wrap.
    Sum {
        u32: Add => u32::wrapping_add;
        i32: Add => i32::wrapping_add;
        u64 => u64::wrapping_add;
        i64 => i64::wrapping_add;
        usize => usize::wrapping_add;
        f32, f64 => core::ops::Add::add;
    }
    /// The smaller value. A NaN wins, and -0 is below +0.
    Min {
        u32: MinUnsigned, i32: MinSigned, u64, i64, usize => Ord::min;
        f32, f64 => Float::min_or_nan;
    }
    /// The larger value. A NaN wins, and +0 is above -0.
    Max {
        u32: MaxUnsigned, i32: MaxSigned, u64, i64, usize => Ord::max;
        f32, f64 => Float::max_or_nan;
    }
    /// Bitwise and.
    And {
        u32: And, i32: And, u64, i64, usize => core::ops::BitAnd::bitand;
    }
    /// Bitwise or.
    Or {
        u32: Or, i32: Or, u64, i64, usize => core::ops::BitOr::bitor;
    }
    /// Bitwise exclusive or.
    Xor {
        u32: Xor, i32: Xor, u64, i64, usize => core::ops::BitXor::bitxor;
    }
}
