//! Powers.

use super::U256;
use super::add::unless_overflowed;
use crate::unroll;

/// The longest exponent that is taken bit by bit. On an H100 the series costs as much as 10 bits.
const MAX_PLAIN_BITS: u32 = 26;
/// The bits of a longer one that are.
const HEAD_BITS: u32 = 16;
/// After that many squarings an odd number is 1 + t, where 2^18 divides t. So t^15 is 0.
const LAST_TERM: u64 = 14;

impl U256 {
    /// `self` to the power `exponent`, modulo 2^256: the EVM's `EXP`. 0 to the power 0 is 1.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.wrapping_pow(U256::MAX), U256::MAX);
    /// ```
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[must_use]
    pub const fn wrapping_pow(self, exponent: Self) -> Self {
        let (mut power, mut square) = (Self::ONE, self);
        let (is_long, mut head) = (exponent.bit_width() > MAX_PLAIN_BITS, exponent.0[0]);
        if is_long {
            // The next bit stands for all that are above it.
            head = head % (1 << HEAD_BITS) + (1 << HEAD_BITS);
        }
        while head > 1 {
            if head & 1 == 1 {
                power = power.wrapping_mul(square);
            }
            (square, head) = (square.wrapping_square(), head >> 1);
        }
        if is_long {
            square = square.binomial_series(exponent.unbounded_shr(HEAD_BITS)).masked(self.bit(0));
        }
        Self::select(head == 0, power, power.wrapping_mul(square))
    }

    /// `self` to the power `exponent`, if it is 1 modulo 2^18: the series of (1 + t)^exponent.
    #[inline(always)]
    const fn binomial_series(self, exponent: Self) -> Self {
        /// 14! is 2^11 times this number.
        const OVER_ODD_PART: U256 = U256::from_u64(42_567_525).wrapping_inverse();

        let t = self.wrapping_sub(Self::ONE);
        // Horner's rule, times 14! so that nothing is divided. `factor` is `(exponent - j) * t`.
        let mut factor = exponent.wrapping_sub(Self::from_u64(LAST_TERM - 1)).wrapping_mul(t);
        let (mut sum, mut coefficient, mut j) = (Self::ONE, 1, LAST_TERM - 1);
        while j > 0 {
            coefficient *= j + 1;
            sum = sum.wrapping_mul(factor).wrapping_add(Self::from_u64(coefficient));
            (factor, j) = (factor.wrapping_add(t), j - 1);
        }
        // The top bits that the shift leaves unknown vanish in the product with t.
        let rest = sum.unbounded_shr(11).wrapping_mul(OVER_ODD_PART);
        rest.wrapping_mul(factor).wrapping_add(Self::ONE)
    }

    /// `self` to the power `exponent`, modulo 2^256.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::from_u64(10).pow(30), U256::from_u128(10_u128.pow(30)));
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn pow(self, exponent: u32) -> Self {
        self.wrapping_pow(Self::from_u64(exponent as u64))
    }

    /// [`Self::pow`], and whether it wrapped.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::from_u64(2).overflowing_pow(256), (U256::ZERO, true));
    /// ```
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[must_use]
    pub const fn overflowing_pow(self, exponent: u32) -> (Self, bool) {
        let (mut power, mut wrapped) = (Self::ONE, false);
        let mut bit = u32::BITS - exponent.leading_zeros();
        while bit > 0 {
            bit -= 1;
            let (square, high) = power.widening_square();
            let factor = Self::select(exponent >> bit & 1 == 1, self, Self::ONE);
            let (product, overflowed) = square.overflowing_mul(factor);
            (power, wrapped) = (product, wrapped | overflowed | !high.is_zero());
        }
        (power, wrapped)
    }

    /// [`Self::pow`], unless it overflows.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::from_u64(10).checked_pow(78), None);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn checked_pow(self, exponent: u32) -> Option<Self> {
        unless_overflowed(self.overflowing_pow(exponent))
    }
}

/// Where one thread keeps the small powers of its base, for [`Field::pow_with`](super::Field::pow_with).
pub trait Powers {
    /// The bits of the exponent that are taken at once: 1 to 4. The digits are 2 to `2^WIDTH - 1`.
    const WIDTH: u32;

    /// Keeps the power for `digit`.
    fn store(&mut self, digit: u32, power: U256);

    /// What was kept for `digit`.
    fn load(&self, digit: u32) -> U256;
}

/// A table that selects search. With four bits it would take 190 registers in all.
#[derive(Default)]
pub(super) struct InRegisters([U256; 6]);

impl Powers for InRegisters {
    const WIDTH: u32 = 3;

    #[inline(always)]
    fn store(&mut self, digit: u32, power: U256) {
        unroll!(for i in 0..6 => self.0[i] = U256::select(digit == i as u32 + 2, power, self.0[i]));
    }

    #[inline(always)]
    fn load(&self, digit: u32) -> U256 {
        let mut found = self.0[0];
        unroll!(for i in 0..6 => found = U256::select(digit == i as u32 + 2, self.0[i], found));
        found
    }
}

/// A power, by fixed windows: lanes with different exponents then square and multiply in step.
#[inline(always)]
pub(super) fn windowed<T: Powers>(
    (base, exponent, one): (U256, U256, U256),
    table: &mut T,
    square: impl Fn(U256) -> U256,
    mul: impl Fn(U256, U256) -> U256,
) -> U256 {
    const { assert!(matches!(T::WIDTH, 1..=4), "a window has 1 to 4 bits") };
    let bits = exponent.bit_width();
    // The width that makes `2^width + bits / width` products fewest.
    let width = T::WIDTH.min(match bits {
        0 => return one,
        1..=4 => 1,
        5..=24 => 2,
        25..=96 => 3,
        _ => 4,
    });

    let entry = |table: &T, digit: u32| if digit == 1 { base } else { table.load(digit) };
    for half in 1..1 << (width - 1) {
        let even = square(entry(table, half));
        table.store(2 * half, even);
        table.store(2 * half + 1, mul(even, base));
    }

    // The first window takes the bits that are left over.
    let (later, first) = ((bits - 1) / width, (bits - 1) % width + 1);
    let mut rest = exponent << (U256::BITS - bits);
    let mut take = |count: u32| {
        let digit = rest.0[7] >> (32 - count);
        rest <<= count % 32;
        digit
    };
    let mut power = entry(table, take(first));
    for _ in 0..later {
        for _ in 0..width {
            power = square(power);
        }
        let digit = take(width);
        if digit != 0 {
            power = mul(power, entry(table, digit));
        }
    }
    power
}
