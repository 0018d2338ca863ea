//! A warpgroup's product of one stage after another.

use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup::{self, Lines};

use super::precision::{Precision, Split};
use super::tile::{Stage, Sums};
use super::tiling::Tiling;

/// A thread's share of 64 rows by 128 columns.
pub(super) struct Totals {
    sums: warpgroup::Sums,
    /// Where [`Split`] sums each of its short chains.
    chain: warpgroup::Sums,
}

impl Totals {
    #[inline(always)]
    pub fn new() -> Self {
        Self { sums: [0.0; 64], chain: [0.0; 64] }
    }

    /// Adds the products of two `operands`, each seen from its first line, if they are `ready`.
    /// The thread runs `meanwhile` in either case.
    ///
    /// # Safety
    /// Operands that are ready have all of their planes, as [`warpgroup::begin`] needs them.
    #[inline(always)]
    pub unsafe fn multiply<P: Precision, S: Tiling>(
        &mut self,
        [rows, columns]: [Stage<P, S>; 2],
        ready: bool,
        meanwhile: impl FnOnce(),
    ) {
        let (Self { sums, chain }, half) = (self, Stage::<P, S>::PLANES / 2);
        let format = P::FORMAT.expect("the precision has such tilings");
        let lines = |stage: Stage<P, S>, plane| {
            Lines::new(stage.rows, stage.index(0, plane, 0), stage.pitch)
        };
        // A product takes two planes. Flipping `half` in a plane's number swaps leading parts and remainders.
        let alike = |i: usize| [lines(rows, 2 * i), lines(columns, 2 * i)];
        let crossed = |i: usize| [lines(rows, 2 * i), lines(columns, (2 * i) ^ half)];
        // SAFETY: the caller vouches for the operands, and a wait follows each beginning.
        unsafe {
            if const { !P::SPLIT } {
                if ready {
                    warpgroup::begin(format, half, alike, true, sums);
                }
                meanwhile();
                return warpgroup::wait(sums);
            }
            if ready {
                warpgroup::begin(format, half, crossed, false, chain);
            }
            meanwhile();
            warpgroup::wait(chain);
            if ready {
                unroll!(for i in 0..64 => sums[i] = math::fma(chain[i], Split::SCALE.recip(), sums[i]));
                warpgroup::begin(format, half / 2, alike, false, chain);
                warpgroup::wait(chain);
                unroll!(for i in 0..64 => sums[i] += chain[i]);
            }
        }
    }

    #[inline(always)]
    pub fn finish<P: Precision>(self) -> Sums<P> {
        bytemuck::cast(self.sums)
    }
}
