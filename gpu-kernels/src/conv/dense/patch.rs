//! A sweep's product from *patches*, which gathers each pixel once and not once for each tap.
//!
//! It takes a sweep without strides whose positions are *cells*: the pixels of the padded images, in one
//! long row. A tap then reads the cell a fixed distance on, for every position alike. So a block stages
//! its columns' cells and those that follow, and each tap's operand is that patch, from another line on.
//! The products of cells that are no outputs are thrown away.

use core::ops::Range;

use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup;

use super::precision::{Precision, UNIT};
use super::sweep::{Sweep, read_unit};
use super::tile::{Held, Stage, Sums};
use super::tiling::{Gather, Tiling};
use super::totals::Totals;

/// The stages of weights in shared memory, of which all but one are on their way.
pub const BUFFERS: usize = 3;

impl Sweep {
    /// How many cells on from a position tap `(r, s)` reads.
    #[inline(always)]
    pub(super) fn shift(&self, (r, s): (u32, u32)) -> u32 {
        r * self.y.reach * self.x.positions.get() + s * self.x.reach
    }

    /// The lines of a patch for so many `columns`, in whole warps.
    #[inline(always)]
    #[must_use]
    pub fn patch_lines(&self, columns: usize) -> usize {
        (columns + self.shift((self.y.taps.get() - 1, self.x.taps.get() - 1)) as usize)
            .next_multiple_of(32)
    }
}

/// The products over `stages` of the `packed` weights, and the columns from cell `first` on.
///
/// There is one patch. While a block refills it, the others on its multiprocessor multiply.
///
/// # Safety
/// The block has room for the weights' buffers and the patch. `packed` has those stages, and `source` fits `sweep`.
#[inline(always)]
pub(super) unsafe fn product<P: Precision, S: Tiling>(
    sweep: &Sweep,
    packed: Global<Row>,
    source: Global<P::Element>,
    (group, first): (u32, usize),
    stages: Range<u32>,
) -> Sums<P> {
    let (rows, mut totals) = (Stage::<P, S>::PLANES * S::ROWS, Totals::new());
    // SAFETY: a barrier lies between the reads of each buffer and the writes to it, both ways.
    unsafe {
        let weights = |stage: u32| Stage::<P, S>::at(stage as usize % BUFFERS * rows, S::ROWS);
        let patch = Stage::<P, S>::at(BUFFERS * rows, sweep.patch_lines(S::COLUMNS));
        let request = |stage: u32| {
            if stage < stages.end {
                weights(stage).copy_weights(packed, stage);
            }
            memory::commit_copies();
        };
        (stages.start..stages.start + BUFFERS as u32 - 1).for_each(request);
        for stage in stages.clone() {
            let (channel, tap) = sweep.run(stage, Stage::<P, S>::RUN as u32);
            if tap == (0, 0) || stage == stages.start {
                block::sync_threads();
                fill(patch, sweep, source, (group, first), channel);
            }
            memory::wait_for_copies::<{ BUFFERS as u32 - 2 }>();
            warpgroup::fence_operands();
            block::sync_threads();
            let operands = [weights(stage), patch.from(0, sweep.shift(tap) as usize)];
            totals.multiply(
                operands,
                true,
                #[inline(always)]
                || request(stage + BUFFERS as u32 - 1),
            );
        }
    }
    block::sync_threads();
    totals.finish::<P>()
}

/// The units that a thread reads before it writes any.
const fn in_flight<S: Tiling>() -> usize {
    if let Gather::Patches(units) = S::GATHER { units } else { 0 }
}

/// Gathers a stage's depth of channels, from `channel` on. Each warp takes some units of every line.
///
/// # Safety
/// As for [`product`], and no thread is reading the patch.
#[inline(always)]
unsafe fn fill<P: Precision, S: Tiling>(
    patch: Stage<P, S>,
    sweep: &Sweep,
    source: Global<P::Element>,
    (group, first): (u32, usize),
    channel: u32,
) {
    let (rank, units) = (block::rank() as usize, Stage::<P, S>::UNITS * 32 / S::THREADS);
    let (unit, plane) = (rank / 32 * units, sweep.source_plane());
    let mut held: Held<P> = Zeroable::zeroed();
    for start in thread::strided(0, patch.pitch as u32, (32 * in_flight::<S>() / units) as u32) {
        let (lines, place) =
            (|i: usize| start as usize + 32 * (i / units), |i: usize| unit + i % units);
        each!(for i in 0..in_flight::<S>() => {
            let (cell, channel) = (first + lines(i) + rank % 32, channel as usize + place(i) * UNIT);
            let window = sweep.window(group, cell);
            let (pixel, inside) = sweep.pixel(window, (0, 0));
            let wanted = inside & (cell < sweep.positions) & (lines(i) < patch.pitch);
            let count = if wanted { window.channels as i32 - channel as i32 } else { 0 };
            // SAFETY: what it reads are pixels of an image, in the group's channels.
            held[i] = unsafe { read_unit::<P, S>(source, pixel + channel * plane, plane, count) };
        });
        each!(for i in 0..in_flight::<S>() => if lines(i) < patch.pitch {
            // SAFETY: the patch has that unit and line.
            unsafe { patch.from(place(i), lines(i) + rank % 32).write_unit(0, held[i]) };
        });
    }
}
