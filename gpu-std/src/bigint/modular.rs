//! Arithmetic modulo any number, by division. A [`Field`](super::Field) is faster for an odd one.

use super::U256;
use super::div::Divisor;
use super::pow::{InRegisters, windowed};

impl U256 {
    /// `(self + other) % modulus`, with no wrapping on the way. It is 0 if `modulus` is.
    #[inline(always)]
    #[must_use]
    pub const fn add_mod(self, other: Self, modulus: Self) -> Self {
        if !Self::ONE.is_below(modulus) {
            return Self::ZERO;
        }
        // The sum has 257 bits. Modulo 2 its top bit counts for nothing, and any larger modulus is
        // above the high half, as division asks.
        let (sum, carry) = self.overflowing_add(other);
        let top = Self::ONE.masked(carry && !modulus.equals(Self::from_u64(2)));
        let divisor = Divisor::new(modulus);
        let (low, high) = sum.widening_shl(divisor.shift);
        let high = high.wrapping_add(top.unbounded_shl(divisor.shift));
        divisor.divide_shifted((low, high)).1.unbounded_shr(divisor.shift)
    }

    /// `(self * other) % modulus`, with no wrapping on the way. It is 0 if `modulus` is.
    #[inline(always)]
    #[must_use]
    pub const fn mul_mod(self, other: Self, modulus: Self) -> Self {
        if modulus.is_zero() {
            return Self::ZERO;
        }
        let divisor = Divisor::new(modulus);
        divisor.times(divisor.divide(self).1, other).unbounded_shr(divisor.shift)
    }

    /// `self` to the power `exponent`, modulo `modulus`. It is 0 if `modulus` is 0 or 1.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// let [base, exponent, modulus] = [2, 10, 1000].map(U256::from_u64);
    /// assert_eq!(base.pow_mod(exponent, modulus), U256::from_u64(24));
    /// ```
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[must_use]
    pub fn pow_mod(self, exponent: Self, modulus: Self) -> Self {
        if modulus <= Self::ONE {
            return Self::ZERO;
        }
        let divisor = Divisor::new(modulus);
        // The steps work modulo the shifted divisor, a multiple of the modulus, so none of them shifts.
        let shifted = modulus << divisor.shift;
        let base = if self < shifted { self } else { self - shifted };
        let power = windowed(
            (base, exponent, Self::ONE),
            &mut InRegisters::default(),
            #[inline(always)]
            |a| divisor.divide_shifted(a.widening_square()).1,
            #[inline(always)]
            |a, b| divisor.times(a, b),
        );
        divisor.divide(power).1 >> divisor.shift
    }
}

impl Divisor {
    /// The product modulo the shifted divisor, which must be above `remainder`.
    #[inline(always)]
    const fn times(&self, remainder: U256, factor: U256) -> U256 {
        self.divide_shifted(remainder.widening_mul(factor)).1
    }
}
