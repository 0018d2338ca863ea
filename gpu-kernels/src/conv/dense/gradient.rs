//! The filter gradient on tensor cores: the output's gradient times the windows, summed over positions.

use warpsmith_std::prelude::*;

use super::pipeline::{self, Feed};
use super::precision::{F64Sm90, Precision, Split, Sum, Tf32, UNIT};
use super::schedule::{Place, Schedule};
use super::sweep::{Sweep, read_unit};
use super::tile::{Finished, Held, Stage, skip};
use super::tiling::{Flat, Roomy, Small, Square, Stem, Tiling};
use crate::conv::Element;

/// Writes to `weights` the gradient of the filter that takes `source` to a target with that `gradient`.
///
/// # Safety
/// The arrays fit `sweep`, which is a forward pass. `schedule` covers the product, with what
/// `Schedule::work` asks. A tiling of whole units gets rows and channels that fill them.
#[kernel(
    threads = S::THREADS, min_blocks = S::RESIDENT,
    for (P, S) in [
        (Split, Small), (Split, Square), (Split, Flat), (Split, Stem),
        (Tf32, Small), (Tf32, Square), (f16, Small), (f16, Square), (bf16, Small), (bf16, Square),
        (f64, Roomy), (F64Sm90, Roomy),
    ]
)]
pub unsafe fn dense_gradient<P: Precision, S: Tiling>(
    sweep: Sweep,
    schedule: Schedule,
    source: Global<P::Element>,
    gradient: Global<P::Element>,
    weights: GlobalMut<P::Element>,
    partials: GlobalMut<Sum<P>>,
    counters: GlobalMut<u32>,
) {
    // SAFETY: as the caller promises.
    unsafe {
        schedule.work::<P, S>(
            partials,
            counters,
            #[inline(always)]
            |place, stages| {
                let (rows, columns) = (Zeroable::zeroed(), Zeroable::zeroed());
                let mut feed =
                    Positions::<P> { sweep: &sweep, place, source, gradient, rows, columns };
                pipeline::product::<P, S>(&mut feed, stages)
            },
            #[inline(always)]
            |place, tile| write(&sweep, place, tile, weights),
        );
    }
}

/// Gives each thread one position of a stage, and some lines of both operands there, eight at a time.
struct Positions<'a, P: Precision> {
    sweep: &'a Sweep,
    place: Place,
    source: Global<P::Element>,
    gradient: Global<P::Element>,
    rows: Held<P>,
    columns: Held<P>,
}

/// The first line that the thread takes, of an operand that has so many `lines`.
#[inline(always)]
fn first_line<P: Precision, S: Tiling>(lines: usize) -> usize {
    let depth = Stage::<P, S>::DEPTH;
    block::rank() as usize / depth * (lines * depth / S::THREADS)
}

impl<P: Precision, S: Tiling> Feed<P, S> for Positions<'_, P> {
    // Lanes write the same line of several planes, which this puts in different banks.
    const PADDING: usize = 1;
    const OVERLAP: bool = false;

    #[inline(always)]
    unsafe fn fetch(&mut self, stage: u32) {
        let (sweep, Place { group, down, across }) = (self.sweep, self.place);
        let position =
            stage as usize * Stage::<P, S>::DEPTH + block::rank() as usize % Stage::<P, S>::DEPTH;
        let (first, plane) = (sweep.target(group, position), sweep.target_plane());
        each!(for i in 0..Stage::<P, S>::UNITS * S::ROWS / S::THREADS => {
            let row = down * S::ROWS as u32 + (first_line::<P, S>(S::ROWS) + i * UNIT) as u32;
            let count = if position < sweep.positions { sweep.rows.get() as i32 - row as i32 } else { 0 };
            // SAFETY: what it reads are of a position in the batch, and rows of the group.
            self.rows[i] = unsafe { read_unit::<P, S>(self.gradient, first + row as usize * plane, plane, count) };
        });
        let mut window = sweep.window(group, position);
        window.channels = if position < sweep.positions { window.channels } else { 0 };
        each!(for i in 0..Stage::<P, S>::UNITS * S::COLUMNS / S::THREADS => {
            let unit = (across as usize * S::COLUMNS + first_line::<P, S>(S::COLUMNS)) / UNIT;
            // SAFETY: the source fits the sweep.
            self.columns[i] = unsafe { sweep.gather::<P, S>(self.source, window, unit as u32, i) };
        });
    }

    #[inline(always)]
    unsafe fn deposit(&self, buffer: Stage<P, S>) {
        // SAFETY: the thread's lines lie in the tile.
        unsafe {
            each!(for i in 0..Stage::<P, S>::UNITS * S::ROWS / S::THREADS => {
                scatter(&self.rows, i, first_line::<P, S>(S::ROWS), buffer);
            });
            each!(for i in 0..Stage::<P, S>::UNITS * S::COLUMNS / S::THREADS => {
                scatter(&self.columns, i, S::ROWS + first_line::<P, S>(S::COLUMNS), buffer);
            });
        }
    }
}

/// Writes `held[i]` to the thread's depth of its eight lines, number `i` from `start`.
///
/// # Safety
/// The stage has those lines.
#[inline(always)]
unsafe fn scatter<P: Precision, S: Tiling>(
    held: &Held<P>,
    i: usize,
    start: usize,
    buffer: Stage<P, S>,
) {
    let (rank, depth) = (block::rank() as usize, Stage::<P, S>::DEPTH);
    // SAFETY: as the caller promises.
    unsafe {
        let mine = buffer.from(rank % depth / UNIT, start);
        let pieces = P::pieces(rank % UNIT)
            .map(|(part, byte)| skip(skip(mine.rows, buffer.index(part, 0, 0)).cast(), byte / 2));
        unroll!(for j in 0..UNIT => P::scatter(held[i][j], pieces, i * UNIT + j));
    }
}

/// # Safety
/// As for [`dense_gradient`].
#[inline(always)]
unsafe fn write<P: Precision, S: Tiling>(
    sweep: &Sweep,
    Place { group, down, across }: Place,
    tile: Finished<P, S>,
    weights: GlobalMut<P::Element>,
) {
    let (rank, top) = (block::rank() as usize, down * S::ROWS as u32);
    let column = rank % S::COLUMNS;
    let unit = (across as usize * S::COLUMNS + column) / UNIT;
    let (channel, tap) =
        sweep.element(unit as u32, (column % UNIT) as u32, Stage::<P, S>::RUN as u32);
    let lines = if channel < sweep.channels.get() {
        (sweep.rows.get() - top).min(S::ROWS as u32)
    } else {
        0
    };
    for line in thread::strided((rank / S::COLUMNS) as u32, lines, (S::THREADS / S::COLUMNS) as u32)
    {
        // SAFETY: the row and the channel are the group's.
        unsafe {
            let [sum] = tile.read(line as usize, column);
            weights.write_unchecked(
                sweep.weight(group, top + line, channel, tap),
                Element::narrow(sum),
            );
        }
    }
}
