//! The operations of a [`Field`], element by element.

use warpsmith_kernels::bigint::field::{self as kernels, MAX_TERMS, Operation};
use warpsmith_kernels::bigint::{MAX_THREADS, THREADS};

use super::operand::{Named, Operand, covering, lower, output_len};
use super::{Field, Fp, Modulus, RuntimeField};
use crate::{Buffer, Error, Gpu, Launch, Result, U256, ViewMut};

/// What [`Gpu::field_iterate`] does to `a`, again and again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// `a * b`.
    Mul,
    /// `a * a`. `b` is not read.
    Square,
    /// `1 / a + b`, where an `a` with no inverse gives `b`.
    InvertAdd,
}

/// Defines each call and its queued form. An entry ends with some inputs and their result, for the examples.
macro_rules! calls {
    ($($(#[$doc:meta])* $name:ident $into:ident: $operation:ident($($input:ident),*) $(from $zero:path)?
        = ($($value:literal),*) => $expected:expr;)*) => {$(
        $(#[$doc])*
        #[doc = example!(
            ["# use warpsmith::bigint::{Bn254Fr, Fp};"]
            $(["let ", stringify!($input), " = gpu.upload(&[Fp::from(", $value, ")])?;"])*
            ["let output = gpu.", stringify!($name(Bn254Fr, $(&$input),*)), "?;"]
            ["assert_eq!(gpu.download(&output)?, [", stringify!($expected), "]);"]
        )]
        pub fn $name<'a, F: Field>(
            &self,
            field: F,
            $($input: impl Into<Operand<'a, Fp<F>>>,)*
        ) -> Result<Buffer<Fp<F>>> {
            $(let $input = $input.into();)*
            let len = output_len(&[$((stringify!($input), $input.raw()?)),*])?;
            self.produce(len, |output| self.$into(field, $($input,)* output))
        }

        #[doc = concat!("Queues [`Self::", stringify!($name), "`].")]
        #[doc = example!(
            ["# use warpsmith::bigint::{Bn254Fr, Fp};\nlet mut output = gpu.zeros(1)?;"]
            ["gpu.", stringify!($into(Bn254Fr, $(Fp::from($value),)* &mut output)), "?;"]
            ["assert_eq!(gpu.download(&output)?, [", stringify!($expected), "]);"]
        )]
        pub fn $into<'a, F: Field>(
            &self,
            field: F,
            $($input: impl Into<Operand<'a, Fp<F>>>,)*
            output: impl Into<ViewMut<'a, Fp<F>>>,
        ) -> Result<()> {
            let operands = [$(("", $zero.into()),)? $((stringify!($input), $input.into().raw()?)),*];
            self.field_map::<kernels::$operation>(field.modulus(), &operands, output.into().cast()?)
        }
    )*};
}

/// Element-wise calls in a field. Each input is an [`Operand`]: a buffer, a scalar or the output.
///
/// They trust that elements are below the modulus. One that is not gives a wrong result, no more.
impl Gpu {
    calls! {
        /// `a + b`.
        field_add field_add_into: Add(a, b) = (2, 3) => Fp::from(5);
        /// `a - b`.
        field_sub field_sub_into: Sub(a, b) = (2, 3) => -Fp::ONE;
        /// `-a`.
        field_neg field_neg_into: Sub(a) from U256::ZERO = (2) => -Fp::from(2);
        /// `a * b`.
        field_mul field_mul_into: Mul(a, b) = (2, 3) => Fp::from(6);
        /// `a * a`.
        field_square field_square_into: Square(a) = (3) => Fp::from(9);
    }

    /// `a0 * b0 + a1 * b1 + ..` for one to eight pairs, with one reduction for each element.
    ///
    /// ```
    /// use warpsmith::bigint::{Bn254Fr, Fp};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let x = gpu.upload(&[1, 2].map(Fp::<Bn254Fr>::from))?;
    /// let terms = [((&x).into(), (&x).into()), (Fp::from(10).into(), (&x).into())];
    /// let sums = gpu.field_sum_of_products(Bn254Fr, &terms)?;
    /// assert_eq!(gpu.download(&sums)?, [11, 24].map(Fp::from));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn field_sum_of_products<F: Field>(
        &self,
        field: F,
        terms: &[Term<F>],
    ) -> Result<Buffer<Fp<F>>> {
        let len = output_len(&factors(terms)?[..2 * terms.len()])?;
        self.produce(len, |output| self.field_sum_of_products_into(field, terms, output))
    }

    /// Queues [`Self::field_sum_of_products`].
    ///
    /// ```
    /// # use warpsmith::bigint::{Bn254Fr, Fp, InPlace, Step};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut x = gpu.upload(&[Fp::from(3)])?;
    /// let terms = [(InPlace.into(), InPlace.into()), (Fp::from(10).into(), InPlace.into())];
    /// gpu.field_sum_of_products_into(Bn254Fr, &terms, &mut x)?;
    /// assert_eq!(gpu.download(&x)?, [Fp::from(39)]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn field_sum_of_products_into<'a, F: Field>(
        &self,
        field: F,
        terms: &[Term<F>],
        output: impl Into<ViewMut<'a, Fp<F>>>,
    ) -> Result<()> {
        let output = output.into().cast::<U256>()?;
        let operands = lower(self, &factors(terms)?, ("output", output.view()))?;
        let launch = Launch::covering(output.len(), THREADS);
        let arguments =
            (RuntimeField::untested(field.modulus()), operands, terms.len() as u32, output);
        // SAFETY: the kernel checks its indices, and a thread touches one element of each view.
        unsafe { self.run(kernels::field_sum_of_products(), launch, arguments) }
    }

    /// Takes `count` steps from each `a` without leaving the registers, as a kernel of your own would.
    ///
    /// That gives `a * b^count`, `a^(2^count)` or an inversive generator's state.
    ///
    /// ```
    /// # use warpsmith::bigint::{Bn254Fr, Fp, Step};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let a = gpu.upload(&[Fp::from(5)])?;
    /// let doubled = gpu.field_iterate(Bn254Fr, Step::Mul, 3, &a, Fp::from(2))?;
    /// assert_eq!(gpu.download(&doubled)?, [Fp::from(40)]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn field_iterate<'a, F: Field>(
        &self,
        field: F,
        step: Step,
        count: u32,
        a: impl Into<Operand<'a, Fp<F>>>,
        b: impl Into<Operand<'a, Fp<F>>>,
    ) -> Result<Buffer<Fp<F>>> {
        let (a, b) = (a.into(), b.into());
        let len = output_len(&[("a", a.raw()?), ("b", b.raw()?)])?;
        self.produce(len, |output| self.field_iterate_into(field, step, count, a, b, output))
    }

    /// Queues [`Self::field_iterate`].
    ///
    /// ```
    /// # use warpsmith::bigint::{Bn254Fr, Fp, InPlace, Step};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut x = gpu.upload(&[Fp::from(2)])?;
    /// gpu.field_iterate_into(Bn254Fr, Step::Square, 3, InPlace, Fp::ZERO, &mut x)?;
    /// assert_eq!(gpu.download(&x)?, [Fp::from(256)]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn field_iterate_into<'a, F: Field>(
        &self,
        field: F,
        step: Step,
        count: u32,
        a: impl Into<Operand<'a, Fp<F>>>,
        b: impl Into<Operand<'a, Fp<F>>>,
        output: impl Into<ViewMut<'a, Fp<F>>>,
    ) -> Result<()> {
        let output = output.into().cast::<U256>()?;
        let operands = [("a", a.into().raw()?), ("b", b.into().raw()?)];
        let operands = lower(self, &operands, ("output", output.view()))?;
        let launch = Launch::covering(output.len(), THREADS);
        macro_rules! iterate {
            ($operation:ty) => {
                run_in_field!(self, kernels::field_iterate<F, $operation>, launch, (field, operands, count, output))
            };
        }
        // SAFETY: the kernel checks its indices, and a thread touches one element of each view.
        unsafe {
            match step {
                Step::Mul => iterate!(kernels::Mul),
                Step::Square => iterate!(kernels::Square),
                Step::InvertAdd => iterate!(kernels::InvertAdd),
            }
        }
    }

    pub(super) fn field_map<O: Operation>(
        &self,
        modulus: Modulus,
        operands: &[Named],
        output: ViewMut<U256>,
    ) -> Result<()> {
        let operands = lower(self, operands, ("output", output.view()))?;
        let launch = covering(self, &operands, output.len(), MAX_THREADS);
        let arguments = (RuntimeField::untested(modulus), operands, output);
        // SAFETY: the kernel checks its indices, and a thread touches one element of each view.
        unsafe { self.run(kernels::field::<O>(), launch, arguments) }
    }
}

/// The two factors of one term of [`Gpu::field_sum_of_products`].
pub type Term<'a, F> = (Operand<'a, Fp<F>>, Operand<'a, Fp<F>>);

/// The terms' factors in order, and then zeros.
fn factors<'a, F: Field>(terms: &[Term<'a, F>]) -> Result<[Named<'a>; 2 * MAX_TERMS]> {
    if !(1..=MAX_TERMS).contains(&terms.len()) {
        let (len, rule) = (terms.len(), format_args!("a sum has 1 to {MAX_TERMS} terms"));
        return Err(Error::invalid("terms", format_args!("{len} pairs long"), rule));
    }
    let mut factors = [("terms", U256::ZERO.into()); 2 * MAX_TERMS];
    for (named, factor) in factors.iter_mut().zip(terms.iter().flat_map(|&(a, b)| [a, b])) {
        named.1 = factor.raw()?;
    }
    Ok(factors)
}
