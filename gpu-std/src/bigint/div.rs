//! Long division, a limb at a time, with each digit estimated through a reciprocal.

use super::U256;
use super::uint::join;

/// A divisor other than zero, shifted until its top bit is set.
#[derive(Clone, Copy)]
pub(super) struct Divisor {
    pub shift: u32,
    /// 2^256 less the shifted divisor: adding a multiple of this subtracts in one multiply-add.
    negated: U256,
    top_limb: u32,
    /// 2^32 over the top 64 bits.
    reciprocal: f64,
}

impl Divisor {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub const fn new(divisor: U256) -> Self {
        let shift = divisor.leading_zeros() % 256;
        let shifted = divisor.unbounded_shl(shift);
        let reciprocal = (1_u64 << 32) as f64 / join(shifted.0[6], shifted.0[7]) as f64;
        Self { shift, negated: shifted.wrapping_neg(), top_limb: shifted.0[7], reciprocal }
    }

    /// The quotient of `value`, and its remainder shifted as the divisor is.
    #[inline(always)]
    pub const fn divide(&self, value: U256) -> (U256, U256) {
        self.divide_shifted(value.widening_shl(self.shift))
    }

    /// Divides 512 bits by the shifted divisor, which must be above their high half.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub const fn divide_shifted(&self, (low, high): (U256, U256)) -> (U256, U256) {
        let (mut rest, mut quotient) = (low.concat(high), U256::ZERO);
        each!(for step in 0..8 => {
            let place = 7 - step;
            let (window, above) = (U256::window(&rest, place), rest[place + 8]);
            if above != 0 || window.0[7] >= self.top_limb {
                let (digit, left) = self.digit(window, above);
                quotient.0[place] = digit;
                each!(for i in 0..8 => rest[place + i] = left.0[i]);
            }
        });
        (quotient, U256::window(&rest, 0))
    }

    /// Divides nine limbs whose quotient fits in one.
    #[inline(always)]
    const fn digit(&self, low: U256, above: u32) -> (u32, U256) {
        let digit = self.estimate(low.0[7], above);
        let (left, carried) = self.negated.mul_limb_add(digit, low);
        if above.wrapping_add(carried) == digit {
            (digit, left)
        } else {
            (digit.wrapping_sub(1), left.wrapping_sub(self.negated))
        }
    }

    /// The digit or, about once in 2^16 times, one more.
    ///
    /// Four roundings lose at most 2^-19 and the limbs left out 2^-31, which the margin makes up for.
    #[inline(always)]
    const fn estimate(&self, below: u32, above: u32) -> u32 {
        const MARGIN: f64 = 1.0 / 65536.0;
        // Adding this rounds to a whole number and leaves it in the low bits. `as` takes 15 instructions.
        const ROUNDER: f64 = (3_u64 << 51) as f64;
        let quotient = join(below, above) as f64 * self.reciprocal + (MARGIN - 0.5);
        let bits = (quotient + ROUNDER).to_bits();
        if bits >> 32 & 1 == 0 { bits as u32 } else { u32::MAX }
    }
}

impl U256 {
    /// The quotient and the remainder. Both are 0 if `divisor` is.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// let [a, b, quotient, remainder] = [17, 5, 3, 2].map(U256::from_u64);
    /// assert_eq!(a.div_rem(b), (quotient, remainder));
    /// assert_eq!(a.div_rem(U256::ZERO), (U256::ZERO, U256::ZERO));
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn div_rem(self, divisor: Self) -> (Self, Self) {
        if divisor.is_zero() {
            return (Self::ZERO, Self::ZERO);
        }
        let divisor = Divisor::new(divisor);
        let (quotient, remainder) = divisor.divide(self);
        (quotient, remainder.unbounded_shr(divisor.shift))
    }

    /// The quotient, unless `divisor` is 0.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::ONE.checked_div(U256::ZERO), None);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn checked_div(self, divisor: Self) -> Option<Self> {
        if divisor.is_zero() { None } else { Some(self.div_rem(divisor).0) }
    }

    /// The remainder, unless `divisor` is 0.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.checked_rem(U256::from_u64(2)), Some(U256::ONE));
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn checked_rem(self, divisor: Self) -> Option<Self> {
        if divisor.is_zero() { None } else { Some(self.div_rem(divisor).1) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the last digit of `value / divisor`, a quotient of one limb, is first overestimated.
    fn is_corrected(value: U256, divisor: U256) -> bool {
        let prepared = Divisor::new(divisor);
        let (low, high) = value.widening_shl(prepared.shift);
        let (estimate, digit) = (prepared.estimate(low.0[7], high.0[0]), value / divisor);
        assert!(matches!(estimate.wrapping_sub(digit.0[0]), 0 | 1));
        estimate != digit.0[0]
    }

    #[test]
    fn a_dividend_just_below_a_multiple_takes_the_correction() {
        for bits in 18..224 {
            let divisor = U256::MAX >> (256 - bits) ^ U256::from(bits);
            for digit in [2, 0x8000_0000, u32::MAX] {
                let multiple = divisor * U256::from(digit);
                assert!(is_corrected(multiple - U256::ONE, divisor), "{bits} bits, {digit}");
                assert!(!is_corrected(multiple, divisor), "{bits} bits, {digit}");
            }
        }
    }

    #[test]
    fn an_estimate_of_two_to_the_32_saturates() {
        let divisor = U256::MAX >> 100;
        let value = (divisor << 32) - U256::ONE;
        assert_eq!(value.div_rem(divisor), (U256::from(u32::MAX), divisor - U256::ONE));
    }
}
