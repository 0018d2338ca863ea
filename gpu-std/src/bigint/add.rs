//! Addition and subtraction.

use super::U256;
use crate::arch::carry;

impl U256 {
    /// The sum modulo 2^256, and whether it wrapped.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.overflowing_add(U256::ONE), (U256::ZERO, true));
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn overflowing_add(self, other: Self) -> (Self, bool) {
        let (limbs, carry) = carry::add(self.0, other.0);
        (Self(limbs), carry)
    }

    /// The difference modulo 2^256, and whether it wrapped.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::ZERO.overflowing_sub(U256::ONE), (U256::MAX, true));
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn overflowing_sub(self, other: Self) -> (Self, bool) {
        let (limbs, borrow) = carry::sub(self.0, other.0);
        (Self(limbs), borrow)
    }

    /// `self + other + carry`, and the carry out.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.carrying_add(U256::ONE, true), (U256::ONE, true));
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn carrying_add(self, other: Self, carry: bool) -> (Self, bool) {
        let (limbs, carry) = carry::carrying_add(self.0, other.0, carry);
        (Self(limbs), carry)
    }

    /// `self - other - borrow`, and the borrow out.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::ONE.borrowing_sub(U256::ONE, true), (U256::MAX, true));
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn borrowing_sub(self, other: Self, borrow: bool) -> (Self, bool) {
        let (limbs, borrow) = carry::borrowing_sub(self.0, other.0, borrow);
        (Self(limbs), borrow)
    }

    /// The sum modulo 2^256.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.wrapping_add(U256::ONE), U256::ZERO);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn wrapping_add(self, other: Self) -> Self {
        self.overflowing_add(other).0
    }

    /// The difference modulo 2^256.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::ZERO.wrapping_sub(U256::ONE), U256::MAX);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn wrapping_sub(self, other: Self) -> Self {
        self.overflowing_sub(other).0
    }

    /// The negative modulo 2^256.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::ONE.wrapping_neg(), U256::MAX);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn wrapping_neg(self) -> Self {
        Self::ZERO.wrapping_sub(self)
    }

    /// The sum, unless it overflows.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.checked_add(U256::ONE), None);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn checked_add(self, other: Self) -> Option<Self> {
        unless_overflowed(self.overflowing_add(other))
    }

    /// The difference, unless it is negative.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::ZERO.checked_sub(U256::ONE), None);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn checked_sub(self, other: Self) -> Option<Self> {
        unless_overflowed(self.overflowing_sub(other))
    }
}

#[inline(always)]
pub(super) const fn unless_overflowed((value, overflowed): (U256, bool)) -> Option<U256> {
    if overflowed { None } else { Some(value) }
}
