//! A thread's sums, and the two turns in which each precision adds a stage to them.

use core::marker::PhantomData;

use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup::{self, Format};

use super::strips::Buffer;
use super::{Rows, STEPS};
use crate::conv::dense::precision::{Precision, Split};

/// A thread's share of 64 rows by 64 columns: eight of `mma`'s `c` side by side.
pub(super) type Band = [[f32; 4]; 8];

pub(super) struct Totals<P: Precision, const BANDS: usize> {
    sums: [Band; BANDS],
    /// [`Split`]'s products with a remainder. They are so small that one long chain does no harm.
    crossed: [[f32; 32]; BANDS],
    /// Its short chain of leading parts, for one band in each turn.
    chain: [f32; 32],
    is_bf16: bool,
    precision: PhantomData<P>,
}

impl<P: Precision, const BANDS: usize> Totals<P, BANDS> {
    #[inline(always)]
    pub fn new(is_bf16: bool) -> Self {
        const { assert!(!P::SPLIT || BANDS == 2) };
        Self {
            sums: [Zeroable::zeroed(); BANDS],
            crossed: [[0.0; 32]; BANDS],
            chain: [0.0; 32],
            is_bf16,
            precision: PhantomData,
        }
    }

    /// The sums of one instruction, which takes up to two bands from `2 * pair` on.
    #[inline(always)]
    fn pair(&mut self, pair: usize) -> &mut [f32] {
        self.sums[2 * pair..BANDS.min(2 * pair + 2)].as_flattened_mut().as_flattened_mut()
    }

    /// Begins half of a stage's products.
    ///
    /// # Safety
    /// As for [`warpgroup::begin_held`]. The turn's [end](Self::end) follows.
    #[inline(always)]
    pub unsafe fn begin(&mut self, turn: usize, rows: &Rows, buffer: Buffer) {
        // SAFETY: as the caller promises.
        unsafe {
            if const { P::SPLIT } {
                let leading = |step: usize| (rows[step][0], buffer.columns(64 * turn, step));
                warpgroup::begin_held(Format::Tf32, STEPS, leading, false, &mut self.chain);
                // The first turn takes the rows' remainders, and the second those of the columns.
                let crossed =
                    |step: usize| (rows[step][1 - turn], buffer.columns(64 * BANDS * turn, step));
                return warpgroup::begin_held(
                    Format::Tf32,
                    STEPS,
                    crossed,
                    true,
                    self.crossed.as_flattened_mut(),
                );
            }
            match P::FORMAT.expect("warpgroups multiply the precision") {
                Format::F16 if self.is_bf16 => self.begin_plainly(Format::Bf16, turn, rows, buffer),
                format => self.begin_plainly(format, turn, rows, buffer),
            }
        }
    }

    /// # Safety
    /// As for [`Self::begin`].
    #[inline(always)]
    unsafe fn begin_plainly(&mut self, format: Format, turn: usize, rows: &Rows, buffer: Buffer) {
        each!(for pair in 0..BANDS.div_ceil(2) => {
            let step = |i: usize| (rows[2 * turn + i][0], buffer.columns(128 * pair, 2 * turn + i));
            // SAFETY: as the caller promises.
            unsafe { warpgroup::begin_held(format, 2, step, true, self.pair(pair)) };
        });
    }

    /// Ends a turn, whether or not it began. After the second, no product is under way.
    #[inline(always)]
    pub fn end(&mut self, turn: usize) {
        if const { P::SPLIT } {
            warpgroup::wait(&mut self.chain);
            warpgroup::wait(self.crossed.as_flattened_mut());
            unroll!(for i in 0..8 => {
                let sums = &mut self.sums[turn][i];
                unroll!(for j in 0..4 => sums[j] += self.chain[4 * i + j]);
                // Left to itself, the compiler copies the chain, and adds it later.
                warpgroup::settle(bytemuck::cast(*sums));
            });
        } else if turn == 1 {
            each!(for pair in 0..BANDS.div_ceil(2) => warpgroup::wait(self.pair(pair)));
        }
    }

    #[inline(always)]
    pub fn finish(mut self) -> [Band; BANDS] {
        if const { P::SPLIT } {
            let crossed = self.crossed;
            let sums = self.pair(0);
            unroll!(for i in 0..64 => sums[i] = math::fma(crossed[i / 32][i % 32], Split::SCALE.recip(), sums[i]));
        }
        self.sums
    }
}
