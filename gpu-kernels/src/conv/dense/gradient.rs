//! The filter gradient on tensor cores: the output's gradient times the windows, summed over positions.
//!
//! Both operands pass through shared memory. [`held`](super::held) is quicker for most large layers.

use warpsmith_std::prelude::*;

use super::join::Cut;
use super::pipeline::{self, Feed};
use super::precision::{F64Sm90, Precision, Split, Sum, Tf32, UNIT};
use super::schedule::{Place, Schedule, slot};
use super::sweep::{Sweep, read_unit};
use super::tile::{Finished, Held, Stage, skip};
use super::tiling::{Flat, Roomy, Small, Square, Stem, Tiling, Vast};
use crate::conv::{Divisor, Element};

/// Writes to `weights` the gradient of the filter that takes `source` to a target with that `gradient`.
///
/// Tiles that blocks share go to `partials` instead, for [`join_tiles`](super::join::join_tiles).
///
/// # Safety
/// The arrays fit `sweep`, which is a forward pass. `schedule` covers the product. Each block has the
/// tiling's shared memory and, if any tile is shared, room for two tiles in `partials`. A tiling of whole units gets rows and channels that fill them.
#[kernel(
    threads = S::THREADS, min_blocks = S::RESIDENT,
    for (P, S) in [
        (Split, Small), (Split, Square), (Split, Flat), (Split, Stem),
        (Tf32, Small), (f16, Small), (bf16, Small),
        (f64, Roomy), (F64Sm90, Roomy), (F64Sm90, Vast),
    ]
)]
pub unsafe fn dense_gradient<P: Precision, S: Tiling>(
    sweep: Sweep,
    schedule: Schedule,
    source: Global<P::Element>,
    gradient: Global<P::Element>,
    weights: GlobalMut<P::Element>,
    partials: GlobalMut<Sum<P>>,
) {
    // SAFETY: as the caller promises.
    unsafe {
        schedule.work::<P>(
            #[inline(always)]
            |place, stages| {
                let (rows, columns) = (Zeroable::zeroed(), Zeroable::zeroed());
                let mut feed =
                    Positions::<P> { sweep: &sweep, place, source, gradient, rows, columns };
                pipeline::product::<P, S>(&mut feed, stages)
            },
            #[inline(always)]
            |tile, sums| {
                let ([first, last], finished) =
                    (schedule.sharers(tile), Finished::<P, S>::new(&sums));
                if first == last {
                    return write(&sweep, schedule.place(tile), finished, weights);
                }
                let slot = slot(first, thread::block_idx_x() - first);
                hand_in(
                    &sweep,
                    schedule.place(tile),
                    finished,
                    skip(partials, slot * S::ROWS * S::COLUMNS),
                );
            },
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
    place: Place,
    tile: Finished<P, S>,
    weights: GlobalMut<P::Element>,
) {
    let rank = block::rank();
    let (line, column) = (rank / S::COLUMNS as u32, rank % S::COLUMNS as u32);
    let (channel, tap, lines) = cut::<P, S>().column(sweep, place, column);
    for line in thread::strided(line, lines, (S::THREADS / S::COLUMNS) as u32) {
        let index = sweep.weight(place.group, place.down * S::ROWS as u32 + line, channel, tap);
        // SAFETY: the row and the channel are the group's.
        unsafe {
            weights.write_vector_unchecked(
                index,
                tile.read::<1>(line as usize, column as usize).map(Element::narrow),
            )
        };
    }
}

/// Copies what the filter has of a tile to `slot`, row by row.
///
/// # Safety
/// `slot` has room for a tile, and is aligned.
#[inline(always)]
unsafe fn hand_in<P: Precision, S: Tiling>(
    sweep: &Sweep,
    place: Place,
    tile: Finished<P, S>,
    slot: GlobalMut<Sum<P>>,
) {
    let (rank, lanes) = (block::rank(), S::COLUMNS as u32 / 4);
    let column = rank % lanes * 4;
    let (.., lines) = cut::<P, S>().column(sweep, place, column);
    for line in thread::strided(rank / lanes, lines, S::THREADS as u32 / lanes) {
        let (line, column) = (line as usize, column as usize);
        // SAFETY: the vector lies in the tile.
        unsafe {
            slot.write_vector_unchecked(line * S::COLUMNS + column, tile.read::<4>(line, column))
        };
    }
}

/// How the tiling's tiles lie in the partial sums.
#[inline(always)]
fn cut<P: Precision, S: Tiling>() -> Cut {
    const {
        let (rows, vectors) = (Divisor::new(S::ROWS as u32), Divisor::new(S::COLUMNS as u32 / 4));
        Cut { rows, vectors, run: Stage::<P, S>::RUN as u32 }
    }
}
