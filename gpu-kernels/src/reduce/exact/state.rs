//! A sum as one long integer, and its rounding. The host and the kernel both run this code.

use core::cell::Cell;
use core::ops::Range;

use warpsmith_std::prelude::*;

use crate::reduce::Wide;

/// The words that count NaNs, positive infinities and negative infinities. The digits follow.
pub(super) const SPECIALS: usize = 3;
/// Bit 0 of the first digit weighs 2^-BIAS, which is below the least `f64`.
pub(super) const BIAS: i32 = 1088;
const WORDS: usize = ExactSum::WORDS;

/// A sum of floats with no rounding at all, as plain integers that add word by word.
///
/// Words 0, 1 and 2 are nonzero if a NaN, a positive infinity or a negative infinity was added. Word
/// `3 + k` weighs 2^(32k - 1088). The library leaves every word within ±2^31, in a form that depends
/// on the sum alone. So up to 2^31 states can be added as `i64`, by MPI's or NCCL's all-reduce.
/// All zeros are the empty sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct ExactSum([i64; WORDS]);

impl Default for ExactSum {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl ExactSum {
    /// The number of words: room for the sum of 2^63 of the largest `f64`.
    pub const WORDS: usize = SPECIALS + 68;

    /// The state with these words, which may be the sums of other states' words.
    #[inline]
    #[must_use]
    pub fn from_words(mut words: [i64; WORDS]) -> Self {
        settle(cells(&mut words), SPECIALS..WORDS);
        Self(words)
    }

    /// The words.
    #[inline]
    #[must_use]
    pub fn words(&self) -> [i64; WORDS] {
        self.0
    }

    /// The sum of both.
    #[inline]
    #[must_use]
    pub fn merge(&self, other: &Self) -> Self {
        Self::from_words(core::array::from_fn(|i| self.0[i].wrapping_add(other.0[i])))
    }

    /// The nearest `f32`, with ties to even.
    #[inline]
    #[must_use]
    pub fn to_f32(&self) -> f32 {
        self.rounded()
    }

    /// The nearest `f64`, with ties to even.
    #[inline]
    #[must_use]
    pub fn to_f64(&self) -> f64 {
        self.rounded()
    }

    fn rounded<F: Wide>(&self) -> F {
        round(cells(&mut Self::from_words(self.0).0), SPECIALS..WORDS)
    }
}

/// Where a state's words are kept. An index is below [`ExactSum::WORDS`].
pub(super) trait Words: Copy {
    fn load(self, index: usize) -> i64;
    fn store(self, index: usize, word: i64);
}

#[inline]
fn cells(words: &mut [i64]) -> &[Cell<i64>] {
    Cell::from_mut(words).as_slice_of_cells()
}

impl Words for &[Cell<i64>] {
    #[inline]
    fn load(self, index: usize) -> i64 {
        self[index].get()
    }

    #[inline]
    fn store(self, index: usize, word: i64) {
        self[index].set(word);
    }
}

/// Carries until every digit is in `-2^31..2^31`, and returns a range that holds all nonzero digits.
///
/// `used` is such a range beforehand. With signed digits a negative sum has leading zeros too.
#[inline(always)]
pub(super) fn settle(words: impl Words, used: Range<usize>) -> Range<usize> {
    unroll!(for i in 0..SPECIALS => words.store(i, (words.load(i) != 0).into()));
    let (mut index, mut carry) = (used.start, 0);
    while index < used.end || carry != 0 && index < WORDS {
        let word = words.load(index);
        let low = (word & 0xFFFF_FFFF) + carry;
        let digit = i64::from(low as i32);
        carry = (word >> 32) + ((low - digit) >> 32);
        words.store(index, digit);
        index += 1;
    }
    used.start..index
}

/// The float nearest to settled `words`, whose nonzero digits are in `used`.
#[inline(always)]
pub(super) fn round<F: Wide>(words: impl Words, used: Range<usize>) -> F {
    let (nan, above, below) = (words.load(0) != 0, words.load(1) != 0, words.load(2) != 0);
    if nan || above || below {
        let infinity = if above { f64::INFINITY } else { f64::NEG_INFINITY };
        return F::nearest(if nan || above && below { f64::NAN } else { infinity });
    }
    let highest_below = |end: usize| (used.start..end).rfind(|&index| words.load(index) != 0);
    let Some(top) = highest_below(used.end) else { return F::zeroed() };

    // Three digits hold over 62 bits. Those below only matter by their sign, which is their leader's.
    let digit = |down: usize| if top >= used.start + down { words.load(top - down) } else { 0 };
    let tail = highest_below(top - 2).map_or(0, |index| words.load(index).signum());
    let leading =
        (i128::from(digit(0)) << 64) + (i128::from(digit(1)) << 32) + i128::from(digit(2));
    let exponent = 32 * (top as i32 - 2 - SPECIALS as i32) - BIAS - 1;
    let magnitude: F = nearest((2 * leading + i128::from(tail)).unsigned_abs(), exponent);
    if leading < 0 { -magnitude } else { magnitude }
}

/// The float nearest to `value * 2^exponent`, where `value` has 60 to 100 bits.
#[inline(always)]
fn nearest<F: Wide>(value: u128, exponent: i32) -> F {
    let length = (u128::BITS - value.leading_zeros()) as i32;
    let last_place = (exponent + length - F::PRECISION as i32).max(F::LEAST);
    let dropped = (last_place - exponent).min(120);
    let to_even = (1 << (dropped - 1)) - 1 + (value >> dropped & 1);
    let significand = ((value + to_even) >> dropped) as u64;
    // The significand's leading one, or its overflow, counts up the exponent's field.
    let field = |last_place: i32| ((last_place - F::LEAST) as u64) << (F::PRECISION - 1);
    let infinity = field(F::LIMIT - F::PRECISION as i32 + 2);
    F::with_bits((field(last_place) + significand).min(infinity))
}
