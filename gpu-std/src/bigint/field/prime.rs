//! The Baillie-PSW test: a strong test to base 2, and an extra strong Lucas test.

use super::Modulus;
use crate::bigint::U256;

/// A square has no Lucas parameter, so the search must end. Primes need a few dozen at most.
const LAST_PARAMETER: u64 = 10_000;

impl Modulus {
    pub(super) const fn is_prime(&self) -> bool {
        !self.value.equals(U256::ONE) && self.passes_base_two() && self.passes_lucas()
    }

    const fn passes_base_two(&self) -> bool {
        let (even, minus_one) =
            (self.value.wrapping_sub(U256::ONE), self.sub(U256::ZERO, self.one));
        let (twos, mut bit, mut power) = (even.trailing_zeros(), even.bit_width(), self.one);
        while bit > 1 {
            bit -= 1;
            power = self.reduce(power.widening_square());
            if even.bit(bit) {
                power = self.add(power, power);
            }
            if bit <= twos && power.equals(minus_one) || bit == twos && power.equals(self.one) {
                return true;
            }
        }
        false
    }

    const fn passes_lucas(&self) -> bool {
        let mut parameter = 3;
        loop {
            match jacobi(parameter * parameter - 4, self.value) {
                -1 => break,
                0 => return self.value.equals(U256::from_u64(parameter + 2)),
                _ if parameter == LAST_PARAMETER => return false,
                _ => parameter += 1,
            }
        }
        let (p, two) =
            (self.mul(U256::from_u64(parameter), self.r_squared), self.add(self.one, self.one));
        // This cannot wrap: 2^256 - 1 fails the test to base 2.
        let even = self.value.wrapping_add(U256::ONE);
        let (twos, mut bit) = (even.trailing_zeros(), even.bit_width());
        // V(k) and V(k + 1), where k is the bits of `even` from `bit` up.
        let (mut v, mut next) = (two, p);
        while bit > 1 {
            bit -= 1;
            let between = self.sub(self.mul(v, next), p);
            let doubled = if even.bit(bit) { next } else { v };
            let doubled = self.sub(self.reduce(doubled.widening_square()), two);
            (v, next) = if even.bit(bit) { (between, doubled) } else { (doubled, between) };
            let is_two = v.equals(two) || self.add(v, two).is_zero();
            if bit == twos && is_two && self.mul(p, v).equals(self.add(next, next))
                || 1 < bit && bit <= twos && v.is_zero()
            {
                return true;
            }
        }
        false
    }
}

/// The Jacobi symbol of a positive `a` over an odd `n`.
const fn jacobi(mut a: u64, mut n: U256) -> i32 {
    let mut sign = 1;
    while a != 0 {
        let (twos, low) = (a.trailing_zeros(), n.0[0]);
        a >>= twos;
        if (twos % 2 == 1 && matches!(low % 8, 3 | 5)) != (a % 4 == 3 && low % 4 == 3) {
            sign = -sign;
        }
        (a, n) = (n.div_rem(U256::from_u64(a)).1.to_u64_limbs()[0], U256::from_u64(a));
    }
    if n.equals(U256::ONE) { sign } else { 0 }
}
