//! Sums and dot products, on the reduction engine.

use warpsmith_kernels::bigint::total::{Ring, Terms, Total, Wrapping, u256_total};

use super::{Field, Fp, RuntimeField};
use crate::error::check_len;
use crate::reduce::Runs;
use crate::{Argument, Gpu, PTX, Result, U256, View, ViewMut};

/// Defines each call and its queued form. An entry ends with its result for `[2, 3]`, for the examples.
macro_rules! totals {
    ($($(#[$doc:meta])* $name:ident $into:ident $(<$F:ident>($field:ident))?:
       $ring:expr, $products:literal, ($($input:ident),*) -> $type:ty = $expected:literal;)*) => {$(
        $(#[$doc])*
        #[doc = example!(
            ["# use warpsmith::bigint::*;"]
            $(["let ", stringify!($field), " = Bn254Fr;"])?
            $(["let ", stringify!($input), " = gpu.upload(&[2_u64, 3].map(From::from))?;"])*
            ["assert_eq!(gpu.", stringify!($name($($field,)? $(&$input),*)), "?, ", $expected, "_u64.into());"]
        )]
        #[inline]
        pub fn $name<'a $(, $F: Field)?>(
            &self,
            $($field: $F,)?
            $($input: impl Into<View<'a, $type>>,)*
        ) -> Result<$type> {
            $(let $input = $input.into();)*
            self.wait_for(|output| self.$into($($field,)? $($input,)* output))
        }

        #[doc = concat!("Queues [`Self::", stringify!($name), "`], as one launch.")]
        #[doc = example!(
            ["# use warpsmith::bigint::*;\nlet mut total = gpu.zeros(1)?;"]
            $(["let ", stringify!($field), " = Bn254Fr;"])?
            $(["let ", stringify!($input), " = gpu.upload(&[2_u64, 3].map(From::from))?;"])*
            ["gpu.", stringify!($into($($field,)? $(&$input,)* &mut total)), "?;"]
            ["assert_eq!(gpu.download(&total)?[0], ", $expected, "_u64.into());"]
        )]
        #[inline]
        pub fn $into<'a $(, $F: Field)?>(
            &self,
            $($field: $F,)?
            $($input: impl Into<View<'a, $type>>,)*
            output: impl Into<ViewMut<'a, $type>>,
        ) -> Result<()> {
            self.total::<_, $products>($ring, &[$($input.into().cast()?),*], output.into().cast()?)
        }
    )*};
}

impl Gpu {
    totals! {
        /// The sum of the elements modulo 2^256, which is 0 for none.
        u256_sum u256_sum_into: Wrapping, false, (a) -> U256 = 5;
        /// The sum of the products `a * b` modulo 2^256.
        u256_dot u256_dot_into: Wrapping, true, (a, b) -> U256 = 13;
        /// The sum of the elements, which is 0 for none.
        field_sum field_sum_into<F>(field): RuntimeField::untested(field.modulus()), false, (a) -> Fp<F> = 5;
        /// The sum of the products `a * b`.
        field_dot field_dot_into<F>(field): RuntimeField::untested(field.modulus()), true, (a, b) -> Fp<F> = 13;
    }

    fn total<R: Ring, const PRODUCTS: bool>(
        &self,
        ring: R,
        inputs: &[View<U256>],
        output: ViewMut<U256>,
    ) -> Result<()> {
        let (a, b) = (inputs[0], inputs[usize::from(PRODUCTS)]);
        check_len("b", b.len(), a.len())?;
        // SAFETY: the kernel is the engine's, and the run is both views, which are still borrowed.
        unsafe {
            let terms = Terms::<R, PRODUCTS>([a.lower(self, "a")?, b.lower(self, "b")?], ring);
            self.reduce_long(
                &PTX,
                u256_total::<R, PRODUCTS>(),
                terms,
                Total(ring),
                Runs::Whole(a.len()),
                output,
            )
        }
    }
}
