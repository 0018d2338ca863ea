//! Arithmetic modulo any number. A [`Field`](super::Field) is faster for an odd one.

use super::div::Divisor;
use super::pow::{InRegisters, windowed};
use super::{Modulus, U256};

impl U256 {
    /// `(self + other) % modulus`, with no wrapping on the way. It is 0 if `modulus` is.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.add_mod(U256::ONE, U256::from_u64(10)), U256::from_u64(6));
    /// ```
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
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.mul_mod(U256::MAX, U256::MAX - U256::ONE), U256::ONE);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn mul_mod(self, other: Self, modulus: Self) -> Self {
        if modulus.is_zero() {
            return Self::ZERO;
        }
        let divisor = Divisor::new(modulus);
        let product = divisor.divide(self).1.widening_mul(other);
        divisor.divide_shifted(product).1.unbounded_shr(divisor.shift)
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
        if exponent.is_zero() {
            return Self::ONE;
        }
        // The modulus is an odd number times a power of two, and a power modulo either needs no division.
        let twos = modulus.trailing_zeros();
        let odd = modulus >> twos;
        let power = self.pow_modulo_odd(exponent, odd);
        if twos == 0 {
            return power;
        }
        // Add the multiple of the odd number that puts the low bits right.
        let multiple = (self.wrapping_pow(exponent) - power) * odd.wrapping_inverse();
        power + odd * (multiple & !(Self::MAX << twos))
    }

    /// A power in Montgomery form, for an `exponent` above 0.
    #[inline(always)]
    fn pow_modulo_odd(self, exponent: Self, odd: Self) -> Self {
        let Ok(modulus) = Modulus::new(odd) else { return Self::ZERO };
        // One division reduces the base, and a second multiplies it by R.
        let divisor = Divisor::new(odd);
        let mut wide = self.widening_shl(divisor.shift);
        for _ in 0..2 {
            wide = (Self::ZERO, divisor.divide_shifted(wide).1);
        }
        let power = windowed(
            (wide.1 >> divisor.shift, exponent, Self::ZERO),
            &mut InRegisters::default(),
            #[inline(always)]
            |a| modulus.reduce(a.widening_square()),
            #[inline(always)]
            |a, b| modulus.mul(a, b),
        );
        modulus.reduce((power, Self::ZERO))
    }
}
