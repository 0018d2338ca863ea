//! Inversion by the division steps of Bernstein and Yang, a binary GCD that needs only low bits.
//!
//! Thirty steps are taken on the lowest limbs alone, with no branch, and then applied to the whole
//! numbers as one matrix. A warp's lanes therefore stay together.

use super::Modulus;
use crate::arch::carry::{funnel_right, signed_wide_product};
use crate::bigint::U256;
use crate::unroll;

/// The steps in a round, and the bits in a limb of [`Signed`].
const STEPS: u32 = 30;
const LIMB: i32 = (1 << STEPS) - 1;
/// 590 steps finish any pair of 256-bit numbers.
const ROUNDS: u32 = 20;

impl Modulus {
    /// The inverse of a number in Montgomery form, in that form.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn invert(&self, raw: U256) -> Option<U256> {
        // Throughout, `f * R^2` is congruent to `d * raw`, and `g * R^2` to `e * raw`.
        let modulus = Signed::new(self.value);
        let (mut f, mut g) = (modulus, Signed::new(raw));
        let (mut d, mut e) = (Signed([0; 9]), Signed::new(self.r_squared));
        let mut steps = Steps { zeta: -1, f: 0, g: 0 };
        for _ in 0..ROUNDS {
            if g.is_zero() {
                break;
            }
            (steps.f, steps.g) = (f.0[0], g.0[0]);
            let [upper, lower] = steps.round();
            (f, g) = (Signed::next(upper, [f, g]), Signed::next(lower, [f, g]));
            (d, e) = (self.next(upper, d, e, modulus), self.next(lower, d, e, modulus));
        }
        // `f` is now the greatest common divisor or its negative.
        let sign = [f.sign() | 1];
        let lift = |x: Signed| Signed::sum([1, -x.sign()], [x, modulus]);
        let inverse = lift(Signed::sum(sign, [lift(d)]));
        (Signed::sum(sign, [f]).to_u256() == U256::ONE).then_some(inverse.to_u256())
    }

    /// `(u * d + v * e) / 2^30` modulo the modulus. Like `d` and `e`, it is within -2 to 1 moduli.
    #[inline(always)]
    fn next(&self, [u, v]: [i32; 2], d: Signed, e: Signed, modulus: Signed) -> Signed {
        let lift = (u & d.sign()) + (v & e.sign());
        let low = u.wrapping_mul(d.0[0]).wrapping_add(v.wrapping_mul(e.0[0]));
        let multiple = lift - (lift.wrapping_sub(low.wrapping_mul(self.inverse as i32)) & LIMB);
        Signed::next([u, v, multiple], [d, e, modulus])
    }
}

/// The low bits of the two numbers, and the balance between their sizes.
struct Steps {
    zeta: i32,
    f: i32,
    g: i32,
}

impl Steps {
    /// Takes 30 steps. The new numbers are this matrix times the old, over 2^30.
    #[inline(always)]
    fn round(&mut self) -> [[i32; 2]; 2] {
        let [[u, v], [q, r]] = self.half_round();
        self.half_round().map(|[left, right]| [left * u + right * q, left * v + right * r])
    }

    /// Takes 15 steps. Entries are then above -2^15 and at most 2^15, so a row fits one register.
    #[inline(always)]
    fn half_round(&mut self) -> [[i32; 2]; 2] {
        let (mut upper, mut lower) = (1_i32, 1_i32 << 16);
        unroll!(for _ in 0..15 => {
            let Self { zeta, f, g } = *self;
            let factor = if g & 1 == 0 { 0 } else { zeta >> 31 | 1 };
            let swaps = factor < 0;
            self.zeta = if swaps { -2 - zeta } else { zeta - 1 };
            (self.f, self.g) = (if swaps { g } else { f }, g.wrapping_add(f.wrapping_mul(factor)) >> 1);
            (upper, lower) = (if swaps { lower } else { upper } << 1, lower.wrapping_add(upper.wrapping_mul(factor)));
        });
        [upper, lower].map(|row| {
            let biased = row.wrapping_add(0x7FFF_7FFF) as u32;
            [(biased & 0xFFFF) as i32 - 0x7FFF, (biased >> 16) as i32 - 0x7FFF]
        })
    }
}

/// A signed number in limbs of 30 bits, which leave room for sums of products. The last has the sign.
#[derive(Clone, Copy)]
struct Signed([i32; 9]);

impl Signed {
    #[inline(always)]
    fn new(value: U256) -> Self {
        let (words, mut limbs) = (value.concat(U256::ZERO), [0; 9]);
        unroll!(for i in 0..9 => {
            let (word, bit) = (30 * i / 32, 30 * i % 32);
            limbs[i] = funnel_right(words[word], words[word + 1], bit as u32) as i32 & LIMB;
        });
        Self(limbs)
    }

    #[inline(always)]
    fn to_u256(self) -> U256 {
        let mut value = U256::ZERO;
        unroll!(for i in 0..8 => value.0[i] = (self.0[i] >> (2 * i) | self.0[i + 1] << (30 - 2 * i)) as u32);
        value
    }

    /// -1 if it is negative, else 0.
    #[inline(always)]
    fn sign(self) -> i32 {
        self.0[8] >> 31
    }

    #[inline(always)]
    fn is_zero(self) -> bool {
        let mut bits = 0;
        unroll!(for i in 0..9 => bits |= self.0[i]);
        bits == 0
    }

    /// The sum of the `terms` times their `factors`.
    #[inline(always)]
    fn sum<const N: usize>(factors: [i32; N], terms: [Self; N]) -> Self {
        let [limbs @ .., top, above] = Self::combine(factors, terms);
        let mut sum = [top | above << STEPS; 9];
        sum[..8].copy_from_slice(&limbs);
        Self(sum)
    }

    /// The same over 2^30, which divides it.
    #[inline(always)]
    fn next<const N: usize>(factors: [i32; N], terms: [Self; N]) -> Self {
        let [_, limbs @ ..] = Self::combine(factors, terms);
        Self(limbs)
    }

    #[inline(always)]
    fn combine<const N: usize>(factors: [i32; N], terms: [Self; N]) -> [i32; 10] {
        let (mut limbs, mut column) = ([0; 10], 0_i64);
        unroll!(for i in 0..9 => {
            unroll!(for k in 0..N => column += signed_wide_product(factors[k], terms[k].0[i]));
            (limbs[i], column) = (column as i32 & LIMB, column >> STEPS);
        });
        limbs[9] = column as i32;
        limbs
    }
}
