//! The operations of [`U256`], element by element.

use warpsmith_kernels::bigint::integer::{self as kernels, Operation};
use warpsmith_std::GlobalMut;

use super::operand::{Named, Operand, covering, lower, output_len};
use crate::error::check_len;
use crate::{Buffer, Gpu, Result, U256, ViewMut};

/// Defines each call and its queued form, for operations with one result.
///
/// Each entry ends with some inputs and their result, from which the examples are made.
macro_rules! calls {
    ($($(#[$doc:meta])* $name:ident $into:ident: $operation:ident($($input:ident),*) -> $type:ty
        = ($($value:expr),*) => $expected:expr;)*) => {$(
        $(#[$doc])*
        #[doc = example!(
            ["# use warpsmith::U256;\nlet n = U256::from_u64;"]
            $(["let ", stringify!($input), " = gpu.upload(&[", stringify!($value), "])?;"])*
            ["let output = gpu.", stringify!($name($(&$input),*)), "?;"]
            ["assert_eq!(gpu.download(&output)?, [", stringify!($expected), "]);"]
        )]
        #[inline]
        pub fn $name<'a>(&self, $($input: impl Into<Operand<'a, U256>>),*) -> Result<Buffer<$type>> {
            $(let $input = $input.into();)*
            let len = output_len(&[$((stringify!($input), $input)),*])?;
            self.produce(len, |output| self.$into($($input,)* output))
        }

        #[doc = concat!("Queues [`Self::", stringify!($name), "`].")]
        #[doc = example!(
            ["# use warpsmith::U256;\nlet (n, mut output) = (U256::from_u64, gpu.zeros(1)?);"]
            ["gpu.", stringify!($into($($value,)* &mut output)), "?;"]
            ["assert_eq!(gpu.download(&output)?, [", stringify!($expected), "]);"]
        )]
        #[inline]
        pub fn $into<'a>(
            &self,
            $($input: impl Into<Operand<'a, U256>>,)*
            output: impl Into<ViewMut<'a, $type>>,
        ) -> Result<()> {
            let operands = [$((stringify!($input), $input.into())),*];
            self.u256_single::<kernels::$operation>(&operands, output.into())
        }
    )*};
}

/// The same, for operations with two results.
macro_rules! pair_calls {
    ($($(#[$doc:meta])* $name:ident $into:ident: $operation:ident -> ($first:ident, $second:ident: $type:ty)
        = ($a:expr, $b:expr) => $expected:expr;)*) => {$(
        $(#[$doc])*
        #[doc = example!(
            ["# use warpsmith::U256;\nlet n = U256::from_u64;"]
            ["let ", stringify!(($first, $second) = gpu.$name(&gpu.upload(&[$a])?, $b)), "?;"]
            ["assert_eq!", stringify!(((gpu.download(&$first)?[0], gpu.download(&$second)?[0]), $expected)), ";"]
        )]
        #[inline]
        pub fn $name<'a>(
            &self,
            a: impl Into<Operand<'a, U256>>,
            b: impl Into<Operand<'a, U256>>,
        ) -> Result<(Buffer<U256>, Buffer<$type>)> {
            let (a, b) = (a.into(), b.into());
            let len = output_len(&[("a", a), ("b", b)])?;
            let mut first = self.zeros(0)?;
            let second = self.produce(len, |second| {
                first = self.produce(len, |first| self.$into(a, b, first, second))?;
                Ok(())
            })?;
            Ok((first, second))
        }

        #[doc = concat!("Queues [`Self::", stringify!($name), "`].")]
        #[doc = example!(
            ["# use warpsmith::U256;\nlet n = U256::from_u64;"]
            ["let ", stringify!((mut $first, mut $second)), " = (gpu.zeros(1)?, gpu.zeros(1)?);"]
            ["gpu.", stringify!($into($a, $b, &mut $first, &mut $second)), "?;"]
            ["assert_eq!", stringify!(((gpu.download(&$first)?[0], gpu.download(&$second)?[0]), $expected)), ";"]
        )]
        #[inline]
        pub fn $into<'a>(
            &self,
            a: impl Into<Operand<'a, U256>>,
            b: impl Into<Operand<'a, U256>>,
            $first: impl Into<ViewMut<'a, U256>>,
            $second: impl Into<ViewMut<'a, $type>>,
        ) -> Result<()> {
            self.u256_pair::<kernels::$operation>(
                &[("a", a.into()), ("b", b.into())],
                (stringify!($first), $first.into()),
                (stringify!($second), $second.into()),
            )
        }
    )*};
}

/// Element-wise calls on [`U256`]. Each input is an [`Operand`]: a buffer, a scalar or the output.
impl Gpu {
    calls! {
        /// `a + b` modulo 2^256.
        u256_add u256_add_into: Add(a, b) -> U256 = (U256::MAX, n(3)) => n(2);
        /// `a - b` modulo 2^256.
        u256_sub u256_sub_into: Sub(a, b) -> U256 = (n(2), n(3)) => U256::MAX;
        /// `a * b` modulo 2^256.
        u256_mul u256_mul_into: Mul(a, b) -> U256 = (n(6), n(7)) => n(42);
        /// `a * a` modulo 2^256.
        u256_square u256_square_into: Square(a) -> U256 = (U256::MAX) => n(1);
        /// `a / b`, or 0 where `b` is 0.
        u256_div u256_div_into: Div(a, b) -> U256 = (n(17), n(5)) => n(3);
        /// `a % b`, or 0 where `b` is 0.
        u256_rem u256_rem_into: Rem(a, b) -> U256 = (n(17), n(5)) => n(2);
        /// `a` to the power `exponent`, modulo 2^256.
        u256_pow u256_pow_into: Pow(a, exponent) -> U256 = (n(2), n(10)) => n(1024);
        /// `a << count`, which is 0 from 256 on.
        u256_shl u256_shl_into: Shl(a, count) -> U256 = (n(3), n(2)) => n(12);
        /// `a >> count`, which is 0 from 256 on.
        u256_shr u256_shr_into: Shr(a, count) -> U256 = (U256::MAX, n(254)) => n(3);
        /// `a & b`.
        u256_and u256_and_into: And(a, b) -> U256 = (n(6), n(3)) => n(2);
        /// `a | b`.
        u256_or u256_or_into: Or(a, b) -> U256 = (n(6), n(3)) => n(7);
        /// `a ^ b`. With [`U256::MAX`] for one of them, it is the complement.
        u256_xor u256_xor_into: Xor(a, b) -> U256 = (n(6), n(3)) => n(5);
        /// -1, 0 or 1, where `a` is below, equal to or above `b`.
        u256_compare u256_compare_into: Compare(a, b) -> i8 = (n(2), n(3)) => -1;
        /// [`U256::leading_zeros`] of each element.
        u256_leading_zeros u256_leading_zeros_into: LeadingZeros(a) -> u32 = (n(1)) => 255;
        /// The quotient of [`U256::signed_div_rem`]: the EVM's `SDIV`.
        u256_signed_div u256_signed_div_into: SignedDiv(a, b) -> U256 = (n(7), U256::MAX) => n(0) - n(7);
        /// The remainder of [`U256::signed_div_rem`]: the EVM's `SMOD`.
        u256_signed_rem u256_signed_rem_into: SignedRem(a, b) -> U256 = (n(0) - n(7), n(2)) => U256::MAX;
        /// [`U256::signed_shr`]: the EVM's `SAR`.
        u256_signed_shr u256_signed_shr_into: SignedShr(a, count) -> U256 = (n(1) << 255, n(255)) => U256::MAX;
        /// `(a + b) % modulus`, or 0 where `modulus` is 0.
        u256_add_mod u256_add_mod_into: AddMod(a, b, modulus) -> U256 = (U256::MAX, n(1), n(10)) => n(6);
        /// `(a * b) % modulus`, or 0 where `modulus` is 0.
        u256_mul_mod u256_mul_mod_into: MulMod(a, b, modulus) -> U256 = (n(6), n(7), n(10)) => n(2);
        /// `a` to the power `exponent`, modulo `modulus`, or 0 where `modulus` is 0.
        u256_pow_mod u256_pow_mod_into: PowMod(a, exponent, modulus) -> U256 = (n(2), n(10), n(1000)) => n(24);
    }

    pair_calls! {
        /// `a + b` modulo 2^256, and each carry out as 0 or 1.
        u256_overflowing_add u256_overflowing_add_into: OverflowingAdd -> (sums, carries: u8) = (U256::MAX, n(3)) => (n(2), 1);
        /// `a - b` modulo 2^256, and each borrow out as 0 or 1.
        u256_overflowing_sub u256_overflowing_sub_into: OverflowingSub -> (differences, borrows: u8) = (n(2), n(3)) => (U256::MAX, 1);
        /// The low and high halves of the full product `a * b`.
        u256_widening_mul u256_widening_mul_into: WideningMul -> (low, high: U256) = (n(1) << 255, n(6)) => (n(0), n(3));
        /// `a / b` and `a % b`. Both are 0 where `b` is 0.
        u256_div_rem u256_div_rem_into: DivRem -> (quotients, remainders: U256) = (n(17), n(5)) => (n(3), n(2));
    }

    #[inline]
    fn u256_single<O: Operation<Second = ()>>(
        &self,
        operands: &[Named],
        output: ViewMut<O::First>,
    ) -> Result<()> {
        let operands = lower(self, operands, ("output", output.view()))?;
        let launch = covering(self, &operands, output.len(), O::MAX_THREADS);
        // SAFETY: the kernel checks its indices, and a thread touches one element of each view.
        unsafe { self.run(kernels::u256::<O>(), launch, (operands, output, GlobalMut::empty())) }
    }

    #[inline]
    fn u256_pair<O: Operation>(
        &self,
        operands: &[Named],
        (first_name, first): (&'static str, ViewMut<O::First>),
        (second_name, second): (&'static str, ViewMut<O::Second>),
    ) -> Result<()> {
        let operands = lower(self, operands, (first_name, first.view()))?;
        second.view().check_owner(second_name, self)?;
        check_len(second_name, second.len(), first.len())?;
        let launch = covering(self, &operands, first.len(), O::MAX_THREADS);
        // SAFETY: the kernel checks its indices, and a thread touches one element of each view.
        unsafe { self.run(kernels::u256::<O>(), launch, (operands, first, second)) }
    }
}
