//! The operations of [`U256`], element by element.

use warpsmith_kernels::bigint::THREADS;
use warpsmith_kernels::bigint::integer::{self as kernels, Operation};
use warpsmith_std::GlobalMut;

use super::operand::{Named, Operand, lower, output_len};
use crate::error::check_len;
use crate::{Buffer, Gpu, Launch, Result, U256, ViewMut};

/// Defines each call and its queued form, for operations with one result.
macro_rules! calls {
    ($($(#[$doc:meta])* $name:ident $into:ident: $operation:ident($($input:ident),*) -> $type:ty;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name<'a>(&self, $($input: impl Into<Operand<'a, U256>>),*) -> Result<Buffer<$type>> {
            $(let $input = $input.into();)*
            let len = output_len(&[$((stringify!($input), $input)),*])?;
            self.produce(len, |output| self.$into($($input,)* output))
        }

        #[doc = concat!("Queues [`Self::", stringify!($name), "`].")]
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
    ($($(#[$doc:meta])* $name:ident $into:ident: $operation:ident -> ($first:ident, $second:ident: $type:ty);)*) => {$(
        $(#[$doc])*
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
        u256_add u256_add_into: Add(a, b) -> U256;
        /// `a - b` modulo 2^256.
        u256_sub u256_sub_into: Sub(a, b) -> U256;
    }

    pair_calls! {
        /// `a + b` modulo 2^256, and each carry out as 0 or 1.
        u256_overflowing_add u256_overflowing_add_into: OverflowingAdd -> (sums, carries: u8);
        /// `a - b` modulo 2^256, and each borrow out as 0 or 1.
        u256_overflowing_sub u256_overflowing_sub_into: OverflowingSub -> (differences, borrows: u8);
    }

    fn u256_single<O: Operation<Second = ()>>(
        &self,
        operands: &[Named],
        output: ViewMut<O::First>,
    ) -> Result<()> {
        let operands = lower(self, operands, ("output", output.view()))?;
        let launch = Launch::covering(output.len(), THREADS);
        // SAFETY: the kernel checks its indices, and a thread touches one element of each view.
        unsafe {
            let nothing = GlobalMut::from_raw_parts(0, 0);
            self.run(kernels::u256::<O>(), launch, (operands, output, nothing))
        }
    }

    fn u256_pair<O: Operation>(
        &self,
        operands: &[Named],
        (first_name, first): (&'static str, ViewMut<O::First>),
        (second_name, second): (&'static str, ViewMut<O::Second>),
    ) -> Result<()> {
        let operands = lower(self, operands, (first_name, first.view()))?;
        second.view().check_owner(second_name, self)?;
        check_len(second_name, second.len(), first.len())?;
        let launch = Launch::covering(first.len(), THREADS);
        // SAFETY: the kernel checks its indices, and a thread touches one element of each view.
        unsafe { self.run(kernels::u256::<O>(), launch, (operands, first, second)) }
    }
}
