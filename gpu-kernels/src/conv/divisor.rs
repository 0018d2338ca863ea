//! Division by a number that the host knows, as a multiplication and a shift.

use warpsmith_std::{Pod, Zeroable};

macro_rules! divisors {
    ($($(#[$doc:meta])* $name:ident: $word:ident as $stored:ident in $double:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name {
            divisor: $stored,
            /// `2^(BITS - 1 + shift) / divisor`, rounded up. The excess is below `2^shift`, too
            /// little to change the quotient of any dividend below `2^(BITS - 1)`.
            multiplier: $stored,
            shift: $stored,
        }

        impl $name {
            /// Divisors and dividends are below this.
            pub const LIMIT: $word = 1 << ($stored::BITS - 1);

            /// Prepares to divide by `divisor`, which is below [`Self::LIMIT`].
            ///
            /// Zero is taken, since an empty job divides nothing. Its quotients mean nothing.
            #[must_use]
            pub const fn new(divisor: $word) -> Self {
                debug_assert!(divisor < Self::LIMIT);
                let nonzero = if divisor == 0 { 1 } else { divisor as $double };
                let shift = nonzero.next_power_of_two().ilog2();
                let multiplier = ((Self::LIMIT as $double) << shift).div_ceil(nonzero);
                Self { divisor: divisor as _, multiplier: multiplier as _, shift: shift as _ }
            }

            /// The number that it divides by.
            #[inline(always)]
            #[must_use]
            pub const fn get(self) -> $word {
                self.divisor as _
            }

            /// The quotient, rounded down. `dividend` is below [`Self::LIMIT`].
            #[inline(always)]
            #[must_use]
            pub const fn quotient(self, dividend: $word) -> $word {
                debug_assert!(dividend < Self::LIMIT);
                let product = (2 * dividend) as $double * self.multiplier as $double;
                (product >> $stored::BITS) as $word >> self.shift
            }

            /// The quotient and the remainder.
            #[inline(always)]
            #[must_use]
            pub const fn div_rem(self, dividend: $word) -> ($word, $word) {
                let quotient = self.quotient(dividend);
                (quotient, dividend - quotient * self.get())
            }

            /// The quotient, rounded up.
            #[inline(always)]
            #[must_use]
            pub const fn quotient_up(self, dividend: $word) -> $word {
                let (quotient, remainder) = self.div_rem(dividend);
                quotient + (remainder > 0) as $word
            }
        }
    )*};
}

divisors! {
    /// Divides numbers below 2^31 in three instructions, where `/` takes about twenty.
    Divisor: u32 as u32 in u64;
    /// Divides numbers below 2^63 in about ten instructions, where `/` calls a subroutine.
    WideDivisor: usize as u64 in u128;
}
