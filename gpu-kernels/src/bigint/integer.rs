//! The operations of [`U256`], element by element.

use warpsmith_std::prelude::*;

use super::{MAX_THREADS, Operands, THREADS};

/// What [`u256`] does to each element.
pub trait Operation: 'static {
    /// The result.
    type First: Pod;
    /// A second result, or `()`.
    type Second: Pod;

    /// The most threads in a block.
    const MAX_THREADS: u32 = MAX_THREADS;

    /// The results for element `index`.
    fn apply(operands: &Operands, index: usize) -> (Self::First, Self::Second);
}

/// Applies an operation to each element.
#[kernel(max_threads = O::MAX_THREADS, for O in [
    Add, Sub, Mul, Square, Div, Rem, Pow, Shl, Shr, And, Or, Xor, Compare, LeadingZeros,
    SignedDiv, SignedRem, SignedShr, AddMod, MulMod, PowMod,
    OverflowingAdd, OverflowingSub, WideningMul, DivRem,
])]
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
    ($($name:ident($($input:ident),*) -> ($first:ty, $second:ty) = $results:expr $(, in $threads:expr)?;)*) => {$(
        #[doc = concat!("`", stringify!($results), "`")]
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl Operation for $name {
            type First = $first;
            type Second = $second;
            $(const MAX_THREADS: u32 = $threads;)?

            #[inline(always)]
            fn apply(operands: &Operands, index: usize) -> ($first, $second) {
                let [$($input),*] = operands.at(index);
                $results
            }
        }
    )*};
}

operations! {
    Add(a, b) -> (U256, ()) = (a + b, ());
    Sub(a, b) -> (U256, ()) = (a - b, ());
    Mul(a, b) -> (U256, ()) = (a * b, ());
    Square(a) -> (U256, ()) = (a.wrapping_square(), ());
    Div(a, b) -> (U256, ()) = (a / b, ());
    Rem(a, b) -> (U256, ()) = (a % b, ());
    Pow(a, exponent) -> (U256, ()) = (a.wrapping_pow(exponent), ()), in THREADS;
    Shl(a, count) -> (U256, ()) = (a << count, ());
    Shr(a, count) -> (U256, ()) = (a >> count, ());
    And(a, b) -> (U256, ()) = (a & b, ());
    Or(a, b) -> (U256, ()) = (a | b, ());
    Xor(a, b) -> (U256, ()) = (a ^ b, ());
    Compare(a, b) -> (i8, ()) = (a.cmp(&b) as i8, ());
    LeadingZeros(a) -> (u32, ()) = (a.leading_zeros(), ());
    SignedDiv(a, b) -> (U256, ()) = (a.signed_div_rem(b).0, ());
    SignedRem(a, b) -> (U256, ()) = (a.signed_div_rem(b).1, ());
    SignedShr(a, count) -> (U256, ()) = (a.signed_shr(count.saturating_to_u32()), ());
    AddMod(a, b, modulus) -> (U256, ()) = (a.add_mod(b, modulus), ());
    MulMod(a, b, modulus) -> (U256, ()) = (a.mul_mod(b, modulus), ()), in THREADS;
    PowMod(a, exponent, modulus) -> (U256, ()) = (a.pow_mod(exponent, modulus), ()), in THREADS;
    OverflowingAdd(a, b) -> (U256, u8) = flagged(a.overflowing_add(b));
    OverflowingSub(a, b) -> (U256, u8) = flagged(a.overflowing_sub(b));
    WideningMul(a, b) -> (U256, U256) = a.widening_mul(b);
    DivRem(a, b) -> (U256, U256) = a.div_rem(b);
}

#[inline(always)]
fn flagged((value, flag): (U256, bool)) -> (U256, u8) {
    (value, flag.into())
}
