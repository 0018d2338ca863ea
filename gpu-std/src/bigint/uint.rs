//! The type `U256`, and its conversions to and from limbs and primitive integers.

use bytemuck::{Pod, Zeroable};

/// An unsigned integer of 256 bits: eight 32-bit limbs, least significant first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct U256(pub(super) [u32; 8]);

impl U256 {
    /// 0.
    pub const ZERO: Self = Self([0; 8]);
    /// 1.
    pub const ONE: Self = Self::from_u64(1);
    /// 2^256 - 1.
    pub const MAX: Self = Self([u32::MAX; 8]);

    /// The number with these limbs, least significant first.
    #[inline(always)]
    #[must_use]
    pub const fn from_limbs(limbs: [u32; 8]) -> Self {
        Self(limbs)
    }

    /// The limbs, least significant first.
    #[inline(always)]
    #[must_use]
    pub const fn to_limbs(self) -> [u32; 8] {
        self.0
    }

    /// The same number.
    #[inline(always)]
    #[must_use]
    pub const fn from_u64(value: u64) -> Self {
        Self([value as u32, (value >> 32) as u32, 0, 0, 0, 0, 0, 0])
    }
}

impl From<u64> for U256 {
    #[inline(always)]
    fn from(value: u64) -> Self {
        Self::from_u64(value)
    }
}
