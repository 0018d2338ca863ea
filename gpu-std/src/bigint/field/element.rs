//! An element of a field, and a sum of products that is not yet reduced.

use core::hash::{Hash, Hasher};
use core::marker::PhantomData;
use core::str::FromStr;
use core::{fmt, ops};

use bytemuck::{Pod, Zeroable};

use super::{ConstField, Field, reduce};
use crate::arch::carry;
use crate::bigint::operators::{folds, operators};
use crate::bigint::{NumberError, U256};
use crate::op::{self, Operator};

/// An element of the field `F`. Its bytes are its Montgomery form, as ark-ff's are.
///
/// The methods of [`Field`] work for every field. With a [`ConstField`], so do operators.
///
/// ```
/// # use warpsmith_std::bigint::{Bn254Fr, Fp};
/// let two = Fp::<Bn254Fr>::from(2);
/// assert_eq!((two * two + Fp::ONE).to_string(), "5");
/// assert_eq!((two.double(), two.square()), (Fp::from(4), Fp::from(4)));
/// ```
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Fp<F>(U256, PhantomData<fn() -> F>);

// SAFETY: it is a `U256`. One that is not below the modulus gives wrong results, and nothing worse.
unsafe impl<F> Zeroable for Fp<F> {}
// SAFETY: as above.
unsafe impl<F: Copy + 'static> Pod for Fp<F> {}

impl<F> Fp<F> {
    /// The element 0.
    pub const ZERO: Self = Self::from_raw(U256::ZERO);

    /// The element whose Montgomery form is `raw`, on trust. [`Field::element_from_raw`] checks it.
    #[inline(always)]
    #[must_use]
    pub const fn from_raw(raw: U256) -> Self {
        Self(raw, PhantomData)
    }

    /// The Montgomery form: the value times 2^256, modulo the modulus.
    #[inline(always)]
    #[must_use]
    pub const fn raw(self) -> U256 {
        self.0
    }

    /// Whether it is 0.
    #[inline(always)]
    #[must_use]
    pub const fn is_zero(self) -> bool {
        self.0.is_zero()
    }

    /// `if condition { yes } else { no }`, with no branch.
    #[inline(always)]
    #[must_use]
    pub const fn select(condition: bool, yes: Self, no: Self) -> Self {
        Self::from_raw(U256::select(condition, yes.0, no.0))
    }
}

impl<F: ConstField> Fp<F> {
    /// The element 1.
    pub const ONE: Self = Self::from_raw(F::MODULUS.one);

    /// The element `value`, which must be below the modulus.
    ///
    /// ```
    /// # use warpsmith_std::bigint::{Bn254Fr, Fp, U256};
    /// assert_eq!(Fp::<Bn254Fr>::new(U256::ONE).map(Fp::to_u256), Ok(U256::ONE));
    /// assert!(Fp::<Bn254Fr>::new(U256::MAX).is_err());
    /// ```
    #[inline(always)]
    pub const fn new(value: U256) -> Result<Self, NumberError> {
        match F::MODULUS.check(value) {
            Ok(value) => Ok(Self::from_raw(F::MODULUS.mul(value, F::MODULUS.r_squared))),
            Err(error) => Err(error),
        }
    }

    /// A constant, as for [`U256::literal`].
    ///
    /// # Panics
    /// If the text is no number below the modulus. In a constant, that is a compile error.
    #[must_use]
    #[track_caller]
    pub const fn literal(text: &str) -> Self {
        match Self::new(U256::literal(text)) {
            Ok(element) => element,
            Err(_) => panic!("a field element must be below the modulus"),
        }
    }

    /// The element as a plain number, out of Montgomery form.
    #[inline(always)]
    #[must_use]
    pub fn to_u256(self) -> U256 {
        F::default().to_u256(self)
    }

    /// `self + self`.
    #[inline(always)]
    #[must_use]
    pub fn double(self) -> Self {
        self + self
    }

    /// `self * self`, but faster.
    #[inline(always)]
    #[must_use]
    pub fn square(self) -> Self {
        F::default().square(self)
    }

    /// The sum of the pairs' products, with one reduction for them all.
    ///
    /// ```
    /// # use warpsmith_std::bigint::{Bn254Fr, Fp};
    /// let [a, b] = [3, 4].map(Fp::<Bn254Fr>::from);
    /// assert_eq!(Fp::sum_of_products([(a, a), (b, b)]), Fp::from(25));
    /// ```
    #[inline(always)]
    #[must_use]
    pub fn sum_of_products<const N: usize>(pairs: [(Self, Self); N]) -> Self {
        F::default().sum_of_products(pairs)
    }

    /// `self` to the power `exponent`. 0 to the power 0 is 1.
    ///
    /// ```
    /// # use warpsmith_std::bigint::{Bn254Fr, Fp, U256};
    /// assert_eq!(Fp::<Bn254Fr>::from(2).pow(U256::from_u64(10)), Fp::from(1024));
    /// ```
    #[inline(always)]
    #[must_use]
    pub fn pow(self, exponent: U256) -> Self {
        F::default().pow(self, exponent)
    }

    /// `1 / self`, if there is such an element.
    ///
    /// ```
    /// # use warpsmith_std::bigint::{Bn254Fr, Fp};
    /// assert_eq!(Fp::<Bn254Fr>::from(2).invert().map(Fp::double), Some(Fp::ONE));
    /// assert_eq!(Fp::<Bn254Fr>::ZERO.invert(), None);
    /// ```
    #[inline(always)]
    #[must_use]
    pub fn invert(self) -> Option<Self> {
        F::default().invert(self)
    }
}

operators! {
    impl[F: ConstField] Add::add AddAssign::add_assign for Fp<F>, |a, b: Fp<F>| F::default().add(a, b);
    impl[F: ConstField] Sub::sub SubAssign::sub_assign for Fp<F>, |a, b: Fp<F>| F::default().sub(a, b);
    impl[F: ConstField] Mul::mul MulAssign::mul_assign for Fp<F>, |a, b: Fp<F>| F::default().mul(a, b);
}

impl<F: ConstField> ops::Neg for Fp<F> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        F::default().neg(self)
    }
}

impl<F: ConstField> ops::Neg for &Fp<F> {
    type Output = Fp<F>;

    #[inline(always)]
    fn neg(self) -> Fp<F> {
        -*self
    }
}

folds!(impl[F: ConstField] for Fp<F>);

impl<F: ConstField> Operator<Fp<F>> for op::Sum {
    const COMMUTES: bool = true;

    #[inline(always)]
    fn combine(self, left: Fp<F>, right: Fp<F>) -> Fp<F> {
        left + right
    }
}

/// The element that the number is congruent to.
impl<F: ConstField> From<u64> for Fp<F> {
    #[inline(always)]
    fn from(value: u64) -> Self {
        F::default().reduce(value.into())
    }
}

/// Decimal, or hex after `0x`. The number must be below the modulus.
impl<F: ConstField> FromStr for Fp<F> {
    type Err = NumberError;

    fn from_str(text: &str) -> Result<Self, NumberError> {
        Self::new(text.parse()?)
    }
}

/// The value, in decimal.
impl<F: ConstField> fmt::Display for Fp<F> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.to_u256(), f)
    }
}

/// The Montgomery form, since the modulus may not be known.
impl<F> fmt::Debug for Fp<F> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Fp::from_raw({:?})", self.0)
    }
}

impl<F> Default for Fp<F> {
    #[inline(always)]
    fn default() -> Self {
        Self::ZERO
    }
}

impl<F> PartialEq for Fp<F> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<F> Eq for Fp<F> {}

impl<F> Hash for Fp<F> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

/// A sum of any number of products, to be reduced once: each term then costs half a [`Field::mul`].
///
/// ```
/// # use warpsmith_std::bigint::{Bn254Fr, Fp, Products};
/// let [a, b] = [3, 4].map(Fp::from);
/// let squares = Products::of(a, a).plus(Products::of(b, b), &Bn254Fr);
/// assert_eq!(squares.reduce(&Bn254Fr), Fp::from(25));
/// ```
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Products<F> {
    low: U256,
    /// It is kept below the modulus, as reduction asks.
    high: Fp<F>,
}

// SAFETY: it is two `U256`s, with nothing between them.
unsafe impl<F> Zeroable for Products<F> {}
// SAFETY: as above.
unsafe impl<F: Copy + 'static> Pod for Products<F> {}

impl<F: Field> Products<F> {
    /// The empty sum.
    pub const ZERO: Self = Self { low: U256::ZERO, high: Fp::ZERO };

    /// The one product `a * b`.
    #[inline(always)]
    #[must_use]
    pub fn of(a: Fp<F>, b: Fp<F>) -> Self {
        let (low, high) = a.0.widening_mul(b.0);
        Self { low, high: Fp::from_raw(high) }
    }

    /// The terms of both.
    #[inline(always)]
    #[must_use]
    pub fn plus(self, other: Self, field: &F) -> Self {
        let (sum, carry) =
            carry::add_wide(self.low.concat(self.high.0), other.low.concat(other.high.0));
        let (low, high) = U256::split(sum);
        Self { low, high: Fp::from_raw(field.modulus().fold((high, carry))) }
    }

    /// The sum as an element.
    #[inline(always)]
    #[must_use]
    pub fn reduce(self, field: &F) -> Fp<F> {
        reduce::reduce(field, (self.low, self.high.0))
    }
}
