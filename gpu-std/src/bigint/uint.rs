//! The type `U256`, and its conversions.

use bytemuck::{Pod, Zeroable};

use super::NumberError;

/// An unsigned integer of 256 bits: eight 32-bit limbs, least significant first.
///
/// No operation panics. The operators wrap, a shift by 256 or more leaves no bits, and division by
/// zero gives a quotient and a remainder of zero, as on the EVM. None is constant-time.
///
/// ```
/// # use warpsmith_std::U256;
/// let big: U256 = "340282366920938463463374607431768211456".parse().unwrap();
/// assert_eq!(big, U256::ONE << 128);
/// assert_eq!((big * big, big / U256::ZERO), (U256::ZERO, U256::ZERO));
/// ```
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct U256(pub(super) [u32; 8]);

impl U256 {
    /// 0.
    pub const ZERO: Self = Self([0; 8]);
    /// 1.
    pub const ONE: Self = Self::from_u64(1);
    /// 2^256 - 1.
    pub const MAX: Self = Self([u32::MAX; 8]);
    /// 256.
    pub const BITS: u32 = 256;

    /// The number with these limbs, least significant first.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::from_limbs([0, 1, 0, 0, 0, 0, 0, 0]), U256::from_u64(1 << 32));
    /// ```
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

    /// The number with these 64-bit limbs, least significant first, as ark-ff and ruint keep them.
    #[inline(always)]
    #[must_use]
    pub const fn from_u64_limbs(limbs: [u64; 4]) -> Self {
        let mut value = Self::ZERO;
        each!(for i in 0..8 => value.0[i] = (limbs[i / 2] >> (32 * (i % 2))) as u32);
        value
    }

    /// The 64-bit limbs, least significant first.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::from_u128(7 << 64).to_u64_limbs(), [0, 7, 0, 0]);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn to_u64_limbs(self) -> [u64; 4] {
        let [a, b, c, d, e, f, g, h] = self.0;
        [join(a, b), join(c, d), join(e, f), join(g, h)]
    }

    /// The same number.
    #[inline(always)]
    #[must_use]
    pub const fn from_u64(value: u64) -> Self {
        Self::from_u64_limbs([value, 0, 0, 0])
    }

    /// The same number.
    #[inline(always)]
    #[must_use]
    pub const fn from_u128(value: u128) -> Self {
        Self::from_u64_limbs([value as u64, (value >> 64) as u64, 0, 0])
    }

    /// The same number, or `u32::MAX` if it is larger: a count to shift by.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::from_u64(1 << 40).saturating_to_u32(), u32::MAX);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn saturating_to_u32(self) -> u32 {
        if self.unbounded_shr(32).is_zero() { self.0[0] } else { u32::MAX }
    }

    /// The number with these bytes, least significant first.
    #[inline(always)]
    #[must_use]
    pub const fn from_le_bytes(bytes: [u8; 32]) -> Self {
        let (mut value, (words, _)) = (Self::ZERO, bytes.as_chunks());
        each!(for i in 0..8 => value.0[i] = u32::from_le_bytes(words[i]));
        value
    }

    /// The number with these bytes, most significant first.
    #[inline(always)]
    #[must_use]
    pub const fn from_be_bytes(bytes: [u8; 32]) -> Self {
        Self::from_le_bytes(bytes).swap_bytes()
    }

    /// The bytes, least significant first.
    #[inline(always)]
    #[must_use]
    pub const fn to_le_bytes(self) -> [u8; 32] {
        let mut bytes = [0; 32];
        let (words, _) = bytes.as_chunks_mut();
        each!(for i in 0..8 => words[i] = self.0[i].to_le_bytes());
        bytes
    }

    /// The bytes, most significant first.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// let bytes = U256::from_u64(0x0102).to_be_bytes();
    /// assert_eq!(bytes[30..], [1, 2]);
    /// assert_eq!(U256::from_be_bytes(bytes), U256::from_le_bytes(bytes).swap_bytes());
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn to_be_bytes(self) -> [u8; 32] {
        self.swap_bytes().to_le_bytes()
    }

    /// The number whose bytes are these in reverse.
    #[inline(always)]
    #[must_use]
    pub const fn swap_bytes(self) -> Self {
        let mut swapped = self;
        each!(for i in 0..8 => swapped.0[i] = self.0[7 - i].swap_bytes());
        swapped
    }
}

/// Two limbs as one number.
#[inline(always)]
pub(super) const fn join(low: u32, high: u32) -> u64 {
    (high as u64) << 32 | low as u64
}

macro_rules! primitives {
    ($($type:ty),*) => {$(
        impl From<$type> for U256 {
            #[inline(always)]
            fn from(value: $type) -> Self {
                Self::from_u128(value.into())
            }
        }

        impl TryFrom<U256> for $type {
            type Error = NumberError;

            #[inline(always)]
            fn try_from(value: U256) -> Result<Self, NumberError> {
                let ([low, high, ..], bits) = (value.to_u64_limbs(), Self::BITS);
                let fits = value.bit_width() <= bits;
                let narrow = (u128::from(high) << 64 | u128::from(low)) as Self;
                if fits { Ok(narrow) } else { Err(NumberError::TooLarge { bits }) }
            }
        }
    )*};
}

primitives!(u8, u16, u32, u64, u128);

#[cfg(feature = "ruint")]
impl From<ruint::aliases::U256> for U256 {
    #[inline]
    fn from(value: ruint::aliases::U256) -> Self {
        Self::from_u64_limbs(value.into_limbs())
    }
}

#[cfg(feature = "ruint")]
impl From<U256> for ruint::aliases::U256 {
    #[inline]
    fn from(value: U256) -> Self {
        Self::from_limbs(value.to_u64_limbs())
    }
}

#[cfg(all(test, feature = "ruint"))]
#[test]
fn ruint_converts_both_ways() {
    let text = "12345678901234567890123456789012345678901234567890123456789012345678901234567";
    let (ours, theirs) = (U256::literal(text), text.parse::<ruint::aliases::U256>().unwrap());
    assert_eq!((U256::from(theirs), ours.into()), (ours, theirs));
}
