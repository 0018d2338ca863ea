//! Products modulo a *short* number: one below R / 5, as BN254's are.
//!
//! The room above it lets each row of the product be reduced at once in the same columns, and
//! lets a power go without its subtractions. Operands and results are below 1.5 moduli: the columns
//! then never hold more than 5, and a result is at most `1.5^2 / 5 + 1 + 2^-31` of one.

use super::Modulus;
use crate::bigint::U256;
use crate::bigint::mul::Columns;
use crate::unroll;

impl Modulus {
    #[inline(always)]
    pub(super) const fn is_short(&self) -> bool {
        self.value.0[7] < u32::MAX / 5 - 0xFF
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn short_mul(&self, a: U256, b: U256) -> U256 {
        self.interleave(
            Columns::first_row(0, &a.0, b.0[0]),
            #[inline(always)]
            |columns, i| columns.add_row(i, &a.0, b.0[i]),
        )
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn short_square(&self, a: U256) -> U256 {
        let doubled = a << 1;
        // Limb `i`, and then twice the limbs above it.
        let row = |i: usize| {
            let mut row = doubled.0;
            row[i] = a.0[i];
            if i < 7 {
                row[i + 1] = a.0[i + 1] << 1;
            }
            row
        };
        self.interleave(
            Columns::first_row(0, &row(0), a.0[0]),
            #[inline(always)]
            |columns, i| columns.add_row(2 * i, &row(i)[i..], a.0[i]),
        )
    }

    /// Removes a limb after each row. Six go by a product with 2^-32, which needs no multiple to be
    /// worked out first. The last two would add too much that way.
    #[inline(always)]
    fn interleave(&self, mut columns: Columns, add_row: impl Fn(&mut Columns, usize)) -> U256 {
        unroll!(for i in 0..8 => {
            if i > 0 {
                add_row(&mut columns, i);
            }
            if i < 6 {
                columns.fold_limb(i, &self.over_limb);
            } else {
                columns.clear_limb(i, &self.value, self.inverse);
            }
        });
        columns.high_half()
    }

    /// Reduces a result fully.
    #[inline(always)]
    pub(super) fn settle(&self, result: U256) -> U256 {
        self.fold((result, false))
    }
}
