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
        let base = divisor.divide(self).1 >> divisor.shift;
        windowed(
            (base, exponent, Self::ONE),
            &mut InRegisters::default(),
            #[inline(always)]
            |a| divisor.times(a << divisor.shift, a) >> divisor.shift,
            #[inline(always)]
            |a, b| divisor.times(a << divisor.shift, b) >> divisor.shift,
        )
    }
}

impl Divisor {
    /// A shifted remainder times any number, as a shifted remainder.
    #[inline(always)]
    const fn times(&self, remainder: U256, factor: U256) -> U256 {
        self.divide_shifted(remainder.widening_mul(factor)).1
    }
}
