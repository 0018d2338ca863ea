//! A tile's product from operands that pass no register: they are copied 16 bytes at a time.
//!
//! That takes 2-byte elements, which warpgroups read in either order, and a window of one tap, under
//! which a unit is 8 neighbouring *pixels* of NCHW images.

use core::ops::Range;

use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup::{self, Lines, STRIP, swizzle};

use super::precision::{Precision, UNIT};
use super::sweep::Sweep;
use super::tile::{Stage, Sums, first_row, skip};
use super::tiling::Tiling;

/// The stages in shared memory, of which all but one are on their way.
pub const BUFFERS: usize = 3;
/// The buffers start at a multiple of so many bytes, as swizzled operands must.
pub const ALIGNMENT: usize = 1024;
/// The depth of a stage, which is a strip of each line.
const DEPTH: usize = STRIP * UNIT;

/// The products over `stages`. `copy` begins to fill the two operands with one, and `lines` names
/// a step of each, given the warpgroup's first row.
///
/// # Safety
/// The block has room for the aligned buffers, and both closures keep to their operands.
#[inline(always)]
unsafe fn product<P: Precision, S: Tiling, const ROWS_ACROSS: bool, const COLUMNS_ACROSS: bool>(
    stages: Range<u32>,
    copy: impl Fn(u32, [Shared<Row>; 2]),
    lines: impl Fn([Shared<Row>; 2], usize, usize) -> [Lines; 2],
) -> Sums<P> {
    let (all, top, mut sums) = (memory::dynamic_shared::<Row>(), first_row::<S>(), [0.0; 64]);
    let format = P::FORMAT.expect("the precision has such tilings");
    let start = all.address().wrapping_neg() as usize % ALIGNMENT / size_of::<Row>();
    // SAFETY: a barrier lies between the reads of each buffer and the writes to it, both ways.
    unsafe {
        let buffer = |stage: u32| {
            let first = start
                + ((stage - stages.start) % BUFFERS as u32) as usize
                    * STRIP
                    * (S::ROWS + S::COLUMNS);
            [skip(all, first), skip(all, first + STRIP * S::ROWS)]
        };
        let ahead = BUFFERS as u32 - 1;
        for next in stages.start..stages.end + ahead {
            if next >= stages.start + ahead {
                memory::wait_for_copies::<{ BUFFERS as u32 - 2 }>();
                warpgroup::fence_operands();
                block::sync_threads();
                let step = |step| lines(buffer(next - ahead), top, step);
                warpgroup::begin_across::<ROWS_ACROSS, COLUMNS_ACROSS>(
                    format,
                    STRIP / 2,
                    step,
                    true,
                    &mut sums,
                );
            }
            if next < stages.end {
                copy(next, buffer(next));
            }
            memory::commit_copies();
            warpgroup::wait(&mut sums);
        }
    }
    block::sync_threads();
    bytemuck::cast(sums)
}

/// Begins to copy 8 elements of `source` to row `to`, or zeros unless they are `wanted`.
///
/// # Safety
/// The row exists. Elements that are `wanted` do too, and are aligned.
#[inline(always)]
unsafe fn copy_unit<T: Pod>(
    operand: Shared<Row>,
    to: usize,
    source: Global<T>,
    from: usize,
    wanted: bool,
) {
    // SAFETY: as the caller promises.
    unsafe {
        operand.cast().copy_async_unchecked::<UNIT>(to * UNIT, source.cast::<u16>(), from, wanted)
    }
}

/// A sweep's product of the `packed` weights, and the pixels from position `first` on.
///
/// # Safety
/// As for [`product`]. `packed` has those stages. `source` fits `sweep`, whose positions are its
/// pixels, and each plane is aligned for vectors.
#[inline(always)]
pub(super) unsafe fn sweep_of_pixels<P: Precision, S: Tiling>(
    sweep: &Sweep,
    packed: Global<Row>,
    source: Global<P::Element>,
    (group, first): (u32, usize),
    stages: Range<u32>,
) -> Sums<P> {
    let (rank, lanes) = (block::rank() as usize, S::COLUMNS / UNIT);
    let (unit, depth, position) = (rank % lanes, rank / lanes, first + rank % lanes * UNIT);
    let (pixel, _) = sweep.pixel(sweep.window(group, position), (0, 0));
    let channels = if position < sweep.positions { sweep.channels.get() } else { 0 };
    let to = unit / STRIP * STRIP * DEPTH + swizzle(depth, unit % STRIP);
    // SAFETY: as the caller promises. It copies channels of the group, at positions in the batch.
    unsafe {
        product::<P, S, false, true>(
            stages,
            #[inline(always)]
            |stage, [rows, columns]| {
                Stage::<P, S>::new(rows, S::ROWS).copy_weights(packed, stage);
                let channel = stage * DEPTH as u32 + depth as u32;
                let from = pixel + channel as usize * sweep.source_plane();
                each!(for i in 0..DEPTH * S::COLUMNS / UNIT / S::THREADS => {
                    let later = i * S::THREADS / lanes;
                    let wanted = channel + (later as u32) < channels;
                    copy_unit(columns, to + later * STRIP, source, from + later * sweep.source_plane(), wanted);
                });
            },
            #[inline(always)]
            |[rows, columns], top, step| {
                [
                    Lines::new(rows, 2 * step * S::ROWS + top, S::ROWS),
                    Lines::swizzled(columns, 2 * UNIT * step * STRIP, STRIP * DEPTH),
                ]
            },
        )
    }
}
