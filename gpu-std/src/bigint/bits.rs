//! Shifts, bit counts and comparison.

use super::U256;
use crate::arch::carry::{funnel_left, funnel_right};

impl U256 {
    /// Whether it is 0.
    #[inline(always)]
    #[must_use]
    pub const fn is_zero(self) -> bool {
        self.equals(Self::ZERO)
    }

    /// Bit `index`, where 0 is the least significant. It is `false` from 256 on.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!([0, 1, 300].map(|index| U256::from_u64(2).bit(index)), [false, true, false]);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn bit(self, index: u32) -> bool {
        let mut limb = 0;
        each!(for i in 0..8 => limb |= self.0[i] & mask(index / 32 == i as u32));
        limb >> (index % 32) & 1 == 1
    }

    /// The zeros above the highest one. It is 256 for 0.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::ONE.leading_zeros(), 255);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn leading_zeros(self) -> u32 {
        let (mut top, mut above) = (self.0[0], 224);
        each!(for i in 0..7 => if self.0[i + 1] != 0 {
            (top, above) = (self.0[i + 1], 192 - 32 * i as u32);
        });
        above + top.leading_zeros()
    }

    /// The zeros below the lowest one. It is 256 for 0.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::from_u64(8).trailing_zeros(), 3);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn trailing_zeros(self) -> u32 {
        let mut reversed = self;
        each!(for i in 0..8 => reversed.0[i] = self.0[7 - i].reverse_bits());
        reversed.leading_zeros()
    }

    /// The bits that it takes to write the number: 0 for 0.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::from_u64(8).bit_width(), 4);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn bit_width(self) -> u32 {
        Self::BITS - self.leading_zeros()
    }

    /// The number of ones.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.count_ones(), 256);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn count_ones(self) -> u32 {
        let mut ones = 0;
        each!(for i in 0..8 => ones += self.0[i].count_ones());
        ones
    }

    /// `self << count`, which is 0 from 256 on.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!([3, 256].map(|count| U256::ONE.unbounded_shl(count)), [8, 0].map(U256::from_u64));
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn unbounded_shl(self, count: u32) -> Self {
        self.widening_shl(count % 256).0.masked(count < 256)
    }

    /// `self >> count`, which is 0 from 256 on.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!([255, 256].map(|count| U256::MAX.unbounded_shr(count)), [U256::ONE, U256::ZERO]);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn unbounded_shr(self, count: u32) -> Self {
        let mut limbs = self.concat(Self::ZERO);
        each!(for stage in 0..3 => {
            let (distance, moves) = (4 >> stage, count & 128 >> stage != 0);
            each!(for i in 0..8 => limbs[i] = choose(moves, limbs[i + distance], limbs[i]));
        });
        let mut shifted = self;
        each!(for i in 0..8 => shifted.0[i] = funnel_right(limbs[i], limbs[i + 1], count));
        shifted.masked(count < 256)
    }

    /// `self << count`, unless `count` is 256 or more.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::ONE.checked_shl(256), None);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn checked_shl(self, count: u32) -> Option<Self> {
        if count < 256 { Some(self.unbounded_shl(count)) } else { None }
    }

    /// `self >> count`, unless `count` is 256 or more.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.checked_shr(255), Some(U256::ONE));
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn checked_shr(self, count: u32) -> Option<Self> {
        if count < 256 { Some(self.unbounded_shr(count)) } else { None }
    }

    /// The low and high halves of `self << count`, for a `count` below 256.
    ///
    /// Limbs move in three stages of selects, since an index that varies would leave the registers.
    #[inline(always)]
    pub(super) const fn widening_shl(self, count: u32) -> (Self, Self) {
        let (whole, mut limbs) = (self.concat(Self::ZERO), [0; 16]);
        limbs[0] = self.0[0] << (count % 32);
        each!(for i in 0..8 => limbs[i + 1] = funnel_left(whole[i], whole[i + 1], count));
        each!(for stage in 0..3 => {
            let (distance, moves, before) = (1 << stage, count & 32 << stage != 0, limbs);
            limbs[0] = choose(moves, 0, before[0]);
            each!(for i in 0..15 => {
                let below = if i + 1 < distance { 0 } else { before[(i + 17 - distance) % 16] };
                limbs[i + 1] = choose(moves, below, before[i + 1]);
            });
        });
        Self::split(limbs)
    }

    /// The 16 limbs of which `self` is the low half.
    #[inline(always)]
    pub(super) const fn concat(self, high: Self) -> [u32; 16] {
        let mut limbs = [0; 16];
        each!(for i in 0..8 => (limbs[i], limbs[i + 8]) = (self.0[i], high.0[i]));
        limbs
    }

    /// The low and high halves of 16 limbs.
    #[inline(always)]
    pub(super) const fn split(limbs: [u32; 16]) -> (Self, Self) {
        (Self::window(&limbs, 0), Self::window(&limbs, 8))
    }

    /// The eight limbs from `first` on.
    #[inline(always)]
    pub(super) const fn window(limbs: &[u32; 16], first: usize) -> Self {
        let mut value = Self::ZERO;
        each!(for i in 0..8 => value.0[i] = limbs[first + i]);
        value
    }

    /// `if condition { yes } else { no }`, limb by limb and with no branch.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::select(false, U256::MAX, U256::ONE), U256::ONE);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn select(condition: bool, yes: Self, no: Self) -> Self {
        let mut chosen = no;
        each!(for i in 0..8 => chosen.0[i] = choose(condition, yes.0[i], no.0[i]));
        chosen
    }

    /// `self` if `keep`, else 0.
    #[inline(always)]
    pub(super) const fn masked(self, keep: bool) -> Self {
        Self::select(keep, self, Self::ZERO)
    }

    #[inline(always)]
    pub(super) const fn equals(self, other: Self) -> bool {
        let mut differences = 0;
        each!(for i in 0..8 => differences |= self.0[i] ^ other.0[i]);
        differences == 0
    }

    #[inline(always)]
    pub(super) const fn is_below(self, other: Self) -> bool {
        self.overflowing_sub(other).1
    }
}

#[inline(always)]
const fn choose(condition: bool, yes: u32, no: u32) -> u32 {
    if condition { yes } else { no }
}

/// All ones if `condition`, else 0.
#[inline(always)]
pub(super) const fn mask(condition: bool) -> u32 {
    (condition as u32).wrapping_neg()
}
