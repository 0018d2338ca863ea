//! Arithmetic modulo an odd number, in Montgomery form with R = 2^256.

mod element;
mod invert;
mod modulus;
mod named;
mod prime;
mod reduce;
mod short;

use core::fmt::Debug;

use bytemuck::Pod;
pub use element::{Fp, Products};
pub use modulus::Modulus;
pub use named::*;
#[doc(hidden)]
pub use reduce::Form;

use super::pow::{InRegisters, Powers, windowed};
use super::{NumberError, U256};
use crate::Parameter;

/// The integers modulo an odd number: a [`ConstField`] or a [`RuntimeField`].
///
/// A field is a small value that can be passed to a kernel. Results are always fully reduced.
/// Nothing is constant-time.
pub trait Field: Parameter + Debug {
    #[doc(hidden)]
    const FORM: Form;

    /// The modulus, with its constants.
    fn modulus(&self) -> Modulus;

    /// Whether the modulus passed the Baillie-PSW test, which no known composite does.
    fn is_prime(&self) -> bool;

    /// The element 1.
    #[inline(always)]
    fn one(&self) -> Fp<Self> {
        Fp::from_raw(self.modulus().one)
    }

    /// The element `value`, which must be below the modulus.
    #[inline(always)]
    fn element(&self, value: U256) -> Result<Fp<Self>, NumberError> {
        Ok(self.reduce(self.modulus().check(value)?))
    }

    /// The element whose Montgomery form is `raw`, which must be below the modulus.
    #[inline(always)]
    fn element_from_raw(&self, raw: U256) -> Result<Fp<Self>, NumberError> {
        self.modulus().check(raw).map(Fp::from_raw)
    }

    /// The element that any `value` is congruent to.
    #[inline(always)]
    fn reduce(&self, value: U256) -> Fp<Self> {
        reduce::reduce(self, value.widening_mul(self.modulus().r_squared))
    }

    /// The element as a plain number, out of Montgomery form.
    #[inline(always)]
    fn to_u256(&self, a: Fp<Self>) -> U256 {
        reduce::reduce(self, (a.raw(), U256::ZERO)).raw()
    }

    /// `a + b`.
    #[inline(always)]
    fn add(&self, a: Fp<Self>, b: Fp<Self>) -> Fp<Self> {
        Fp::from_raw(self.modulus().add(a.raw(), b.raw()))
    }

    /// `a - b`.
    #[inline(always)]
    fn sub(&self, a: Fp<Self>, b: Fp<Self>) -> Fp<Self> {
        Fp::from_raw(self.modulus().sub(a.raw(), b.raw()))
    }

    /// `-a`.
    #[inline(always)]
    fn neg(&self, a: Fp<Self>) -> Fp<Self> {
        self.sub(Fp::ZERO, a)
    }

    /// `a * b`.
    #[inline(always)]
    fn mul(&self, a: Fp<Self>, b: Fp<Self>) -> Fp<Self> {
        let (modulus, a, b) = (self.modulus(), a.raw(), b.raw());
        match Self::FORM {
            Form::Short => Fp::from_raw(modulus.settle(modulus.short_mul(a, b))),
            _ => reduce::reduce(self, a.widening_mul(b)),
        }
    }

    /// `a * a`, faster than [`Self::mul`].
    #[inline(always)]
    fn square(&self, a: Fp<Self>) -> Fp<Self> {
        let (modulus, a) = (self.modulus(), a.raw());
        match Self::FORM {
            Form::Short => Fp::from_raw(modulus.settle(modulus.short_square(a))),
            _ => reduce::reduce(self, a.widening_square()),
        }
    }

    /// The sum of the pairs' products, with one reduction for them all.
    #[inline(always)]
    fn sum_of_products<const N: usize>(&self, pairs: [(Fp<Self>, Fp<Self>); N]) -> Fp<Self> {
        let mut sum = Products::ZERO;
        crate::unroll!(for i in 0..N => {
            let product = Products::of(pairs[i].0, pairs[i].1);
            sum = if i == 0 { product } else { sum.plus(product, self) };
        });
        sum.reduce(self)
    }

    /// `a` to the power `exponent`. 0 to the power 0 is 1.
    #[inline(always)]
    fn pow(&self, a: Fp<Self>, exponent: U256) -> Fp<Self> {
        self.pow_with(a, exponent, &mut InRegisters::default())
    }

    /// [`Self::pow`], with its table of small powers kept where the caller likes.
    #[inline(always)]
    fn pow_with(&self, a: Fp<Self>, exponent: U256, table: &mut impl Powers) -> Fp<Self> {
        let modulus = self.modulus();
        if modulus.is_short() {
            let power = windowed(
                (a.raw(), exponent, modulus.one),
                table,
                #[inline(always)]
                |a| modulus.short_square(a),
                #[inline(always)]
                |a, b| modulus.short_mul(a, b),
            );
            return Fp::from_raw(modulus.settle(power));
        }
        Fp::from_raw(windowed(
            (a.raw(), exponent, modulus.one),
            table,
            #[inline(always)]
            |a| self.square(Fp::from_raw(a)).raw(),
            #[inline(always)]
            |a, b| self.mul(Fp::from_raw(a), Fp::from_raw(b)).raw(),
        ))
    }

    /// `1 / a`, by a binary GCD. It is `None` for 0, and for a factor's multiples if there are factors.
    #[inline(always)]
    fn invert(&self, a: Fp<Self>) -> Option<Fp<Self>> {
        self.modulus().invert(a.raw()).map(Fp::from_raw)
    }
}

/// A field whose modulus is fixed at compile time, as [`field!`](crate::field) declares one.
///
/// Its elements have operators and constants: see [`Fp`].
pub trait ConstField: Pod + Default + Debug + Send + Sync {
    /// The modulus, with its constants.
    const MODULUS: Modulus;

    /// The compiler runs the test only for a program that asks, as batch inversion does.
    #[doc(hidden)]
    const IS_PRIME: bool = Self::MODULUS.is_prime();
}

impl<F: ConstField> Field for F {
    const FORM: Form = Form::of(&F::MODULUS);

    #[inline(always)]
    fn modulus(&self) -> Modulus {
        F::MODULUS
    }

    #[inline(always)]
    fn is_prime(&self) -> bool {
        F::IS_PRIME
    }
}

/// A field whose modulus is given at run time.
///
/// All such fields share the element type `Fp<RuntimeField>`. With another field's elements a
/// result means nothing, though nothing traps.
///
/// ```
/// use warpsmith_std::bigint::{Field, RuntimeField, U256};
///
/// let field = RuntimeField::new(U256::from_u64(7))?;
/// let three = field.element(U256::from_u64(3))?;
/// assert_eq!(field.to_u256(field.square(three)), U256::from_u64(2));
/// # Ok::<(), warpsmith_std::bigint::NumberError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct RuntimeField {
    modulus: Modulus,
    prime: bool,
}

// SAFETY: it is `#[repr(C)]`, and made of integers.
unsafe impl Parameter for RuntimeField {}

impl RuntimeField {
    /// The integers modulo any odd `modulus`. It is tested for being prime.
    pub fn new(modulus: U256) -> Result<Self, NumberError> {
        Modulus::new(modulus).map(|modulus| Self { modulus, prime: modulus.is_prime() })
    }

    /// The same modulus, not known to be prime: what the shipped kernels take for any field.
    #[doc(hidden)]
    #[must_use]
    pub const fn untested(modulus: Modulus) -> Self {
        Self { modulus, prime: false }
    }
}

impl Field for RuntimeField {
    const FORM: Form = Form::General;

    #[inline(always)]
    fn modulus(&self) -> Modulus {
        self.modulus
    }

    #[inline(always)]
    fn is_prime(&self) -> bool {
        self.prime
    }
}
