//! The EVM's signed operations, which read a `U256` as two's complement.

use super::U256;
use super::bits::mask;

impl U256 {
    /// Whether the top bit is set.
    #[inline(always)]
    #[must_use]
    pub const fn is_negative(self) -> bool {
        self.bit(255)
    }

    /// The EVM's `SDIV` and `SMOD`: the quotient rounds toward zero, and the remainder has the sign
    /// of `self`. Both are 0 if `divisor` is, and -2^255 over -1 wraps to -2^255.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// let minus = |value| U256::ZERO - U256::from_u64(value);
    /// assert_eq!(minus(7).signed_div_rem(U256::from_u64(2)), (minus(3), minus(1)));
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn signed_div_rem(self, divisor: Self) -> (Self, Self) {
        let (above, below) = (self.is_negative(), divisor.is_negative());
        let (quotient, remainder) = self.negated_if(above).div_rem(divisor.negated_if(below));
        (quotient.negated_if(above != below), remainder.negated_if(above))
    }

    /// The EVM's `SAR`: a shift right that copies the sign bit. From 256 on, it gives 0 or -1.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!((U256::ONE << 255).signed_shr(255), U256::MAX);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn signed_shr(self, count: u32) -> Self {
        let negative = self.is_negative();
        self.flipped_if(negative).unbounded_shr(count).flipped_if(negative)
    }

    #[inline(always)]
    const fn negated_if(self, condition: bool) -> Self {
        Self::select(condition, self.wrapping_neg(), self)
    }

    #[inline(always)]
    const fn flipped_if(mut self, condition: bool) -> Self {
        each!(for i in 0..8 => self.0[i] ^= mask(condition));
        self
    }
}
