//! Products and squares.

use super::U256;
use super::add::unless_overflowed;
use super::uint::join;
use crate::arch::carry;

/// A sum of limb products, kept as two numbers: those at even places, and those at odd ones.
///
/// A product is two limbs wide. Within each number the products of a row then lie end to end, so
/// one carry chain adds them, with one instruction each.
pub(super) struct Columns([[u32; 16]; 2]);

impl Columns {
    #[inline(always)]
    pub const fn new(start: U256) -> Self {
        Self([start.concat(U256::ZERO), [0; 16]])
    }

    /// `a * b` from limb `at` on.
    #[inline(always)]
    pub const fn first_row(at: usize, a: &[u32], b: u32) -> Self {
        let mut columns = Self::new(U256::ZERO);
        each!(for i in 0..8 => if i < a.len() {
            columns.add_one(at + i, a[i], b);
        });
        columns
    }

    /// Adds `a * b` from limb `at` on. A carry past limb `at + a.len()` is lost.
    #[inline(always)]
    pub const fn add_row(&mut self, at: usize, a: &[u32], b: u32) {
        // The chain that has the last limb of `a` ends a limb higher, and takes the other's carry.
        let (upper, lower, top) = ((a.len() + 1) % 2, a.len() % 2, at + a.len());
        if a.len() <= 2 {
            self.add_one(at + upper, a[upper], b);
        } else {
            let sum = &mut self.0[(at + upper) % 2];
            carry::multiply_add(sum, at + upper, a.split_at(upper).1, b, 0);
        }
        self.finish_row(at + lower, a.split_at(lower).1, b, top);
    }

    /// Adds the multiple of `modulus` that clears limb `at`. `inverse` is `-1 / modulus` in 32 bits.
    #[inline(always)]
    pub const fn clear_limb(&mut self, at: usize, modulus: &U256, inverse: u32) {
        let (here, other) = (self.0[at % 2][at], self.0[(at + 1) % 2][at]);
        let limb = here.wrapping_add(other);
        let (multiple, odd_limbs) = (limb.wrapping_mul(inverse), modulus.0.split_at(1).1);
        if at == 0 {
            self.0[1] = Self::first_row(0, &modulus.0, multiple).0[1];
        } else {
            let upper = &mut self.0[(at + 1) % 2];
            carry::carrying_multiply_add(upper, at + 1, odd_limbs, multiple, 0, [here, other]);
        }
        self.0[at % 2][at] = limb;
        self.finish_row(at, &modulus.0, multiple, at + 8);
    }

    /// Takes limb `at` out, and adds it times `factor` from the next limb on.
    #[inline(always)]
    pub const fn fold_limb(&mut self, at: usize, factor: &U256) {
        let (parts, [even, odd]) = ([self.0[0][at], self.0[1][at]], &mut self.0);
        let (upper, lower) = if at.is_multiple_of(2) { (even, odd) } else { (odd, even) };
        let limb = parts[0].wrapping_add(parts[1]);
        carry::multiply_add(upper, at + 2, factor.0.split_at(1).1, limb, 0);
        upper[at + 9] =
            carry::carrying_multiply_add(lower, at + 1, &factor.0, limb, upper[at + 9], parts);
    }

    /// Adds a product that sends no carry on. In a chain, ptxas would make two multiplications of it.
    #[inline(always)]
    const fn add_one(&mut self, at: usize, a: u32, b: u32) {
        let sum = &mut self.0[at % 2];
        let pair = carry::wide_product(a, b).wrapping_add(join(sum[at], sum[at + 1]));
        (sum[at], sum[at + 1]) = (pair as u32, (pair >> 32) as u32);
    }

    #[inline(always)]
    const fn finish_row(&mut self, at: usize, a: &[u32], b: u32, top: usize) {
        let limb = self.0[(at + 1) % 2][top];
        self.0[(at + 1) % 2][top] = carry::multiply_add(&mut self.0[at % 2], at, a, b, limb);
    }

    #[inline(always)]
    const fn total(&self) -> [u32; 16] {
        carry::add_wide(self.0[0], self.0[1]).0
    }

    /// The total from limb 8 on, once the limbs below are cleared.
    #[inline(always)]
    pub const fn high_half(&self) -> U256 {
        U256::window(&self.0[0], 8).wrapping_add(U256::window(&self.0[1], 8))
    }
}

impl U256 {
    /// The low and high halves of the full product.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.widening_mul(U256::MAX), (U256::ONE, U256::MAX - U256::ONE));
    /// ```
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[must_use]
    pub const fn widening_mul(self, other: Self) -> (Self, Self) {
        let mut columns = Columns::first_row(0, &self.0, other.0[0]);
        each!(for i in 0..7 => columns.add_row(i + 1, &self.0, other.0[i + 1]));
        Self::split(columns.total())
    }

    /// The low and high halves of the full square, from 36 limb products where a product takes 64.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!((U256::ONE << 128).widening_square(), (U256::ZERO, U256::ONE));
    /// ```
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[must_use]
    pub const fn widening_square(self) -> (Self, Self) {
        let mut columns = Columns::first_row(1, self.0.split_at(1).1, self.0[0]);
        each!(for i in 0..7 => if i > 0 {
            columns.add_row(2 * i + 1, self.0.split_at(i + 1).1, self.0[i]);
        });
        let (once, mut sum) = (columns.total(), [0; 16]);
        each!(for i in 0..15 => sum[i + 1] = carry::funnel_left(once[i], once[i + 1], 1));
        carry::add_squares(&mut sum, self.0);
        Self::split(sum)
    }

    /// The product modulo 2^256.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.wrapping_mul(U256::MAX), U256::ONE);
    /// ```
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[must_use]
    pub const fn wrapping_mul(self, other: Self) -> Self {
        let mut columns = Columns::first_row(0, &self.0, other.0[0]);
        each!(for i in 0..7 => columns.add_row(i + 1, self.0.split_at(7 - i).0, other.0[i + 1]));
        Self::split(columns.total()).0
    }

    /// The square modulo 2^256.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.wrapping_square(), U256::ONE);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn wrapping_square(self) -> Self {
        self.widening_square().0
    }

    /// The product modulo 2^256, and whether it wrapped.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.overflowing_mul(U256::MAX), (U256::ONE, true));
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn overflowing_mul(self, other: Self) -> (Self, bool) {
        let (low, high) = self.widening_mul(other);
        (low, !high.is_zero())
    }

    /// The product, unless it overflows.
    ///
    /// ```
    /// # use warpsmith_std::U256;
    /// assert_eq!(U256::MAX.checked_mul(U256::from_u64(2)), None);
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn checked_mul(self, other: Self) -> Option<Self> {
        unless_overflowed(self.overflowing_mul(other))
    }

    /// `1 / self` modulo 2^256, for an odd number.
    #[inline(always)]
    pub(super) const fn wrapping_inverse(self) -> Self {
        let (mut inverse, mut bits) = (Self::from_u64(limb_inverse(self.0[0]) as u64), 32);
        while bits < Self::BITS {
            let step = Self::from_u64(2).wrapping_sub(self.wrapping_mul(inverse));
            (inverse, bits) = (inverse.wrapping_mul(step), 2 * bits);
        }
        inverse
    }

    /// `self * limb + addend`: its low 256 bits, and the limb above.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) const fn mul_limb_add(self, limb: u32, addend: Self) -> (Self, u32) {
        let product = Columns::first_row(0, &self.0, limb).total();
        let (low, high) = Self::split(carry::add_wide(product, addend.concat(Self::ZERO)).0);
        (low, high.0[0])
    }
}

/// `1 / odd` modulo 2^32. An odd number is its own inverse in three bits, and Newton's step doubles them.
#[inline(always)]
pub(super) const fn limb_inverse(odd: u32) -> u32 {
    let mut inverse = odd;
    while odd.wrapping_mul(inverse) != 1 {
        inverse = inverse.wrapping_mul(2_u32.wrapping_sub(odd.wrapping_mul(inverse)));
    }
    inverse
}
