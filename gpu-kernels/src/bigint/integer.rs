//! The operations of [`U256`], element by element.

use warpsmith_std::prelude::*;

use super::{Operands, THREADS};

/// What [`u256`] does to each element.
pub trait Operation: 'static {
    /// The result.
    type First: Pod;
    /// A second result, or `()`.
    type Second: Pod;

    /// The results for element `index`.
    fn apply(operands: &Operands, index: usize) -> (Self::First, Self::Second);
}

/// Applies an operation to each element.
#[kernel(threads = THREADS, for O in [Add, Sub, OverflowingAdd, OverflowingSub])]
pub fn u256<O: Operation>(
    operands: Operands,
    first: GlobalMut<O::First>,
    second: GlobalMut<O::Second>,
) {
    let i = thread::index_1d();
    if i < first.len() {
        let results = O::apply(&operands, i);
        first.write(i, results.0);
        if size_of::<O::Second>() > 0 && i < second.len() {
            second.write(i, results.1);
        }
    }
}

macro_rules! operations {
    ($($name:ident($($input:ident),*) -> ($first:ty, $second:ty) = $results:expr;)*) => {$(
        #[doc = concat!("`", stringify!($results), "`")]
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl Operation for $name {
            type First = $first;
            type Second = $second;

            #[inline(always)]
            fn apply(operands: &Operands, index: usize) -> ($first, $second) {
                let [$($input),*] = operands.at(index);
                $results
            }
        }
    )*};
}

operations! {
    Add(a, b) -> (U256, ()) = (a.wrapping_add(b), ());
    Sub(a, b) -> (U256, ()) = (a.wrapping_sub(b), ());
    OverflowingAdd(a, b) -> (U256, u8) = flagged(a.overflowing_add(b));
    OverflowingSub(a, b) -> (U256, u8) = flagged(a.overflowing_sub(b));
}

#[inline(always)]
fn flagged((value, flag): (U256, bool)) -> (U256, u8) {
    (value, flag.into())
}
