//! One block's product of a tile, whose operands are multiplied as more of them arrive.
//!
//! In each *round* one stage is read into registers, the one before it moves from there to a buffer,
//! and the one before that is multiplied from the other buffer. A barrier ends the round.

use core::ops::Range;

use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup;

use super::precision::{Fragment, Precision};
use super::tile::{Stage, Sums, corner, first_row, skip};
use super::tiling::Tiling;
use super::totals::Totals;

/// Where a tile's operands come from.
pub(super) trait Feed<P: Precision, S: Tiling> {
    /// The rows to leave empty after each plane of a [`Stage`]: 0 or 1.
    const PADDING: usize;
    /// Whether warps have registers left to overlap the steps of a stage, which gains 5% on 64 by 64.
    const OVERLAP: bool;

    /// Reads the thread's share of a stage into registers.
    ///
    /// # Safety
    /// The tile has that stage.
    unsafe fn fetch(&mut self, stage: u32);

    /// Writes that share to `buffer`.
    ///
    /// # Safety
    /// No thread is reading `buffer`.
    unsafe fn deposit(&self, buffer: Stage<P, S>);

    /// Begins to copy to `buffer` whatever of a stage passes no register.
    ///
    /// # Safety
    /// The tile has that stage, and no thread is reading `buffer`.
    #[inline(always)]
    unsafe fn copy(&self, _stage: u32, _buffer: Stage<P, S>) {}
}

/// The products over `stages`.
///
/// # Safety
/// The block has [`Stage::SHARED_BYTES`], and `feed` has those stages.
#[inline(always)]
pub(super) unsafe fn product<P: Precision, S: Tiling>(
    feed: &mut impl Feed<P, S>,
    stages: Range<u32>,
) -> Sums<P> {
    // SAFETY: as the caller promises.
    unsafe {
        if const { S::WARPGROUPS } { by_warpgroups(feed, stages) } else { by_warps(feed, stages) }
    }
}

/// While a block moves data, the others on its multiprocessor keep the tensor cores busy.
///
/// # Safety
/// As for [`product`].
#[inline(always)]
unsafe fn by_warps<P: Precision, S: Tiling, F: Feed<P, S>>(
    feed: &mut F,
    stages: Range<u32>,
) -> Sums<P> {
    let (count, mut sums) = (stages.end - stages.start, Zeroable::zeroed());
    let steps = Stage::<P, S>::UNITS as u32 / 2;
    for round in 0..count + 2 {
        memory::commit_copies();
        memory::wait_for_copies::<0>();
        block::sync_threads();
        // SAFETY: the barrier lies between the reads of a buffer and the writes to it, both ways.
        unsafe {
            advance(feed, &stages, round);
            let full = Stage::<P, S>::of_round(round, F::PADDING);
            if const { F::OVERLAP } {
                if round >= 2 {
                    each!(for step in 0..Stage::<P, S>::UNITS / 2 => full.from(2 * step, 0).multiply(&mut sums));
                }
            } else {
                // The compiler cannot tell that this is all steps or none, and so keeps the loop.
                for step in 0..round.saturating_sub(1).saturating_mul(steps).min(steps) {
                    full.from(2 * step as usize, 0).multiply(&mut sums);
                }
            }
        }
    }
    block::sync_threads();
    sums
}

/// Each warpgroup moves data while its own products are under way.
///
/// # Safety
/// As for [`product`].
#[inline(always)]
unsafe fn by_warpgroups<P: Precision, S: Tiling, F: Feed<P, S>>(
    feed: &mut F,
    stages: Range<u32>,
) -> Sums<P> {
    let top = first_row::<S>();
    let (count, mut totals) = (stages.end - stages.start, Totals::new());
    for round in 0..count + 2 {
        memory::commit_copies();
        memory::wait_for_copies::<0>();
        warpgroup::fence_operands();
        block::sync_threads();
        // SAFETY: the barrier lies between the reads of a buffer and the writes to it, both ways.
        unsafe {
            let full = Stage::<P, S>::of_round(round, F::PADDING);
            let operands = [full.from(0, top), full.from(0, S::ROWS)];
            totals.multiply(
                operands,
                round >= 2,
                #[inline(always)]
                || advance(feed, &stages, round),
            );
        }
    }
    block::sync_threads();
    totals.finish::<P>()
}

/// Moves the data of one round.
///
/// # Safety
/// As for [`product`], and no thread is reading the round's other buffer.
#[inline(always)]
unsafe fn advance<P: Precision, S: Tiling, F: Feed<P, S>>(
    feed: &mut F,
    stages: &Range<u32>,
    round: u32,
) {
    let count = stages.end - stages.start;
    // SAFETY: as the caller promises.
    unsafe {
        if (1..=count).contains(&round) {
            let empty = Stage::of_round(round + 1, F::PADDING);
            feed.copy(stages.start + round - 1, empty);
            feed.deposit(empty);
        }
        if round < count {
            feed.fetch(stages.start + round);
        }
    }
}

impl<P: Precision, S: Tiling> Stage<P, S> {
    /// The first two units of the 16 lines that start `offset` past the warp's `first`.
    ///
    /// # Safety
    /// The stage has those.
    #[inline(always)]
    pub(super) unsafe fn fragment(self, left: bool, first: usize, offset: usize) -> Fragment {
        let (lane, mut fragment) = (block::rank() as usize % 32, [[0; 4]; 4]);
        let [part, unit, line] = P::matrix(left, 0, lane / 8);
        // SAFETY: as the caller promises.
        unsafe {
            let mine = skip(self.rows, self.index(part, unit, first + line + lane % 8));
            each!(for load in 0..P::PARTS => {
                let [part, unit, line] = P::matrix(left, load, 0);
                fragment[load] = mma::load_matrices_unchecked(mine, self.index(part, unit, offset + line));
            });
        }
        fragment
    }

    /// Adds the products of the first two units to `sums`.
    ///
    /// # Safety
    /// The stage has them.
    #[inline(always)]
    unsafe fn multiply(self, sums: &mut Sums<P>) {
        let (row, column) = corner::<S>();
        // SAFETY: the warp's rows and columns lie in the tile.
        unsafe {
            let b = [
                self.fragment(false, S::ROWS + column, 0),
                self.fragment(false, S::ROWS + column, 16),
            ];
            each!(for band in 0..S::BANDS => P::multiply(&self.fragment(true, row, 16 * band), &b, &mut sums[band]));
        }
    }
}
