//! How blocks share a product, so that none idles while others finish a last wave of tiles.
//!
//! The stages of all tiles form one sequence, and each block takes an equal stretch of it. Where
//! several blocks share a tile, their sums are added in their order. A sweep does that up a tree of
//! teams, each by the last of its blocks to finish. A filter gradient leaves it to a second launch.

use core::ops::Range;

use warpsmith_std::prelude::*;

use super::precision::{Precision, Sum};
use super::tile::{Sums, skip};
use super::tiling::Tiling;
use crate::conv::Divisor;

/// The most sums that one block adds at a time. It is a power of two.
pub const TEAM: u32 = 8;

/// The tiles of a product, and each block's share of their stages.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Schedule {
    /// The tiles down one group's product.
    pub down: Divisor,
    /// The tiles across it.
    pub across: Divisor,
    /// The stages of a tile.
    pub stages: Divisor,
    /// The stages that a block takes.
    pub share: Divisor,
    /// The stages of all tiles, fewer than 2^31.
    pub total: u32,
    /// The grid's blocks take turns among `1 << turns` schedules.
    pub turns: u32,
}

/// Which tile of which group.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub group: u32,
    pub down: u32,
    pub across: u32,
}

/// Where a tile's sums go, of the block that is so many on from the `first` that shares it.
#[inline(always)]
pub(super) fn slot(first: u32, member: u32) -> usize {
    // A block begins at most one shared tile, and goes on with at most one.
    (2 * (first + member) + u32::from(member == 0)) as usize
}

impl Schedule {
    /// The block's number among those of this schedule.
    #[inline(always)]
    pub(super) fn block(&self) -> u32 {
        thread::block_idx_x() >> self.turns
    }

    /// The stages that `block` takes. A launch has blocks for its longest schedule, so there may be none.
    #[inline(always)]
    #[must_use]
    pub fn stretch(&self, block: u32) -> Range<u32> {
        let begin = block.saturating_mul(self.share.get()).min(self.total);
        begin..self.total.min(begin + self.share.get())
    }

    /// Does the block's share. `multiply` sums some stages of a tile, and `finish` takes the tile's number and those sums.
    #[inline(always)]
    pub(super) fn work<P: Precision>(
        &self,
        multiply: impl FnMut(Place, Range<u32>) -> Sums<P>,
        finish: impl Fn(u32, Sums<P>),
    ) {
        self.each_tile(multiply, finish);
    }

    /// [`Self::work`], for sums of any type.
    #[inline(always)]
    pub(super) fn each_tile<S>(
        &self,
        mut multiply: impl FnMut(Place, Range<u32>) -> S,
        finish: impl Fn(u32, S),
    ) {
        let Range { start: mut next, end } = self.stretch(self.block());
        while next < end {
            let (tile, first) = self.stages.div_rem(next);
            let count = (end - next).min(self.stages.get() - first);
            next += count;
            let sums = multiply(self.place(tile), first..first + count);
            // Working the tile out again keeps it out of the registers that the product needs.
            finish(self.stages.quotient(next - 1), sums);
            // The threads meet again, which shows the assembler that its counters are the whole warp's.
            block::sync_threads();
        }
    }

    #[inline(always)]
    pub(super) fn place(&self, tile: u32) -> Place {
        let (rest, down) = self.down.div_rem(tile);
        let (group, across) = self.across.div_rem(rest);
        Place { group, down, across }
    }

    /// The first and the last of the blocks that share `tile`.
    #[inline(always)]
    pub(super) fn sharers(&self, tile: u32) -> [u32; 2] {
        let start = tile * self.stages.get();
        [start, start + self.stages.get() - 1].map(|stage| self.share.quotient(stage))
    }

    /// Hands in the block's `sums` of `tile`. One of the blocks that share it gets the total, and true.
    ///
    /// # Safety
    /// If any tile is shared, each block has a counter, which is zero, and room for two tiles in `partials`.
    #[inline(always)]
    pub(super) unsafe fn merge<P: Precision, S: Tiling>(
        &self,
        tile: u32,
        sums: &mut Sums<P>,
        partials: GlobalMut<Sum<P>>,
        counters: GlobalMut<u32>,
    ) -> bool {
        let [first, last] = self.sharers(tile);
        let slot = |member| slot(first, member) * S::ROWS * S::COLUMNS + 4 * block::rank() as usize;
        // The members of a team lie `apart`, and each team is one member of the next level's.
        let (blocks, mut member, mut apart) = (last - first + 1, self.block() - first, 1_u32);
        while apart < blocks {
            let leader = member & !(TEAM * apart - 1);
            let members = ((blocks - leader - 1) >> apart.trailing_zeros()).min(TEAM - 1) + 1;
            // SAFETY: each thread has its own vectors of a slot, and `arrives_last` orders writes and
            // reads. No block is the second member of two teams, so each team has its own counter.
            unsafe {
                if members > 1 {
                    let mine = skip(partials, slot(member));
                    each!(for i in 0..4 * S::BANDS * S::STRIPS => mine.write_vector_unchecked(4 * i * S::THREADS, sums[i / 4][i % 4]));
                    let counter = (first + leader + apart) as usize;
                    if !grid::arrives_last(counters.slice_unchecked(counter..counter + 1), members)
                    {
                        return false;
                    }
                    // The first two add up alike in either order, so they need not read their own.
                    let own = (member - leader) >> apart.trailing_zeros();
                    if own > 1 {
                        *sums = Zeroable::zeroed();
                    }
                    for i in u32::from(own <= 1)..members {
                        let i = if own == 1 && i == 1 { 0 } else { i };
                        let theirs = skip(partials, slot(leader + i * apart));
                        each!(for i in 0..4 * S::BANDS * S::STRIPS => {
                            let (partial, sum) = (theirs.read_vector_unchecked::<4>(4 * i * S::THREADS), &mut sums[i / 4][i % 4]);
                            unroll!(for j in 0..4 => sum[j] = sum[j] + partial[j]);
                        });
                    }
                }
            }
            (member, apart) = (leader, TEAM * apart);
        }
        true
    }
}
