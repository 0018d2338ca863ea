//! An odd modulus, its constants, and sums of numbers below it.

use crate::bigint::mul::limb_inverse;
use crate::bigint::{NumberError, U256};

/// An odd number, with the constants that Montgomery arithmetic needs for it.
///
/// ```
/// # use warpsmith_std::bigint::{Modulus, U256};
/// assert_eq!(Modulus::literal("101").get(), U256::from_u64(101));
/// assert!(Modulus::new(U256::from_u64(100)).is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Modulus {
    pub(super) value: U256,
    /// R modulo the value: 1 in Montgomery form.
    pub(super) one: U256,
    pub(super) r_squared: U256,
    /// 2^-32 modulo the value.
    pub(super) over_limb: U256,
    /// `-1 / value` modulo 2^32.
    pub(super) inverse: u32,
}

impl Modulus {
    /// Works out the constants. An even `value` is refused.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub const fn new(value: U256) -> Result<Self, NumberError> {
        if !value.bit(0) {
            return Err(NumberError::EvenModulus { modulus: value });
        }
        let one = value.wrapping_neg().div_rem(value).1;
        let r_squared = one.mul_mod(one, value);
        let inverse = limb_inverse(value.0[0]).wrapping_neg();
        let (low, top) = value.mul_limb_add(inverse, U256::ONE);
        let over_limb = U256::window(&low.concat(U256::from_u64(top as u64)), 1);
        Ok(Self { value, one, r_squared, over_limb, inverse })
    }

    /// A constant, as for [`U256::literal`].
    ///
    /// # Panics
    /// If the text is no odd number. In a constant, that is a compile error.
    #[must_use]
    #[track_caller]
    pub const fn literal(text: &str) -> Self {
        match Self::new(U256::literal(text)) {
            Ok(modulus) => modulus,
            Err(_) => panic!("Montgomery form needs an odd modulus"),
        }
    }

    /// The number itself.
    #[inline(always)]
    #[must_use]
    pub const fn get(&self) -> U256 {
        self.value
    }

    #[inline(always)]
    pub(super) const fn check(&self, value: U256) -> Result<U256, NumberError> {
        match value.is_below(self.value) {
            true => Ok(value),
            false => Err(NumberError::NotBelowModulus { value, modulus: self.value }),
        }
    }

    #[inline(always)]
    pub(super) const fn add(&self, a: U256, b: U256) -> U256 {
        self.fold(a.overflowing_add(b))
    }

    #[inline(always)]
    pub(super) const fn sub(&self, a: U256, b: U256) -> U256 {
        let (difference, borrow) = a.overflowing_sub(b);
        difference.wrapping_add(self.value.masked(borrow))
    }

    /// Reduces a number of 257 bits that is below twice the modulus.
    #[inline(always)]
    pub(super) const fn fold(&self, (sum, carry): (U256, bool)) -> U256 {
        let (less, borrow) = sum.overflowing_sub(self.value);
        U256::select(borrow & !carry, sum, less)
    }
}
