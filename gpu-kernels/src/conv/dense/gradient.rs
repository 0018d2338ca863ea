//! The filter gradient on tensor cores: the output's gradient times the windows, summed over positions.

use warpsmith_std::prelude::*;

use super::copied;
use super::pipeline::{self, Feed};
use super::precision::{F64Sm90, Precision, Split, Sum, Tf32, UNIT};
use super::schedule::{Place, Schedule, slot};
use super::sweep::{Sweep, read_unit};
use super::tile::{Finished, Held, Stage, skip};
use super::tiling::{Flat, Gather, Roomy, Small, Square, SquareBlocks, SquarePixels, Stem, Tiling};
use crate::conv::{Divisor, Element};

/// Writes to `weights` the gradient of the filter that takes `source` to a target with that `gradient`.
///
/// Tiles that blocks share go to `partials` instead, for [`join_tiles`].
///
/// # Safety
/// The arrays fit `sweep`, which is a forward pass. `schedule` covers the product. Each block has the
/// tiling's shared memory and, if any tile is shared, room for two tiles in `partials`. A tiling of whole units gets rows and channels that fill them.
/// One that [copies](copied) gets both arrays as blocks, or as pixels in planes that are aligned for vectors.
#[kernel(
    threads = S::THREADS, min_blocks = S::RESIDENT,
    for (P, S) in [
        (Split, Small), (Split, Square), (Split, Flat), (Split, Stem),
        (Tf32, Small), (Tf32, Square),
        (f16, Small), (f16, Square), (f16, SquarePixels), (f16, SquareBlocks),
        (bf16, Small), (bf16, Square), (bf16, SquarePixels), (bf16, SquareBlocks),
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
) {
    // SAFETY: as the caller promises.
    unsafe {
        schedule.work::<P>(
            #[inline(always)]
            |place, stages| {
                if const { matches!(S::GATHER, Gather::Pixels) } {
                    return copied::gradient_of_pixels::<P, S>(
                        &sweep,
                        place,
                        [gradient, source],
                        stages,
                    );
                }
                if const { matches!(S::GATHER, Gather::Blocks) } {
                    return copied::gradient_of_blocks::<P, S>(
                        &sweep,
                        place,
                        [gradient, source],
                        stages,
                    );
                }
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
    let (channel, tap, lines) = Cut::of::<P, S>().column(sweep, place, column);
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
    let (.., lines) = Cut::of::<P, S>().column(sweep, place, column);
    for line in thread::strided(rank / lanes, lines, S::THREADS as u32 / lanes) {
        let (line, column) = (line as usize, column as usize);
        // SAFETY: the vector lies in the tile.
        unsafe {
            slot.write_vector_unchecked(line * S::COLUMNS + column, tile.read::<4>(line, column))
        };
    }
}

/// The sizes of a tiling that say which weights its tiles hold.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cut {
    /// As in [`Tiling`].
    pub rows: Divisor,
    /// A quarter of its columns.
    pub vectors: Divisor,
    /// As in [`Stage`].
    pub run: u32,
}

impl Cut {
    #[inline(always)]
    fn of<P: Precision, S: Tiling>() -> Self {
        const {
            let (rows, vectors) =
                (Divisor::new(S::ROWS as u32), Divisor::new(S::COLUMNS as u32 / 4));
            Self { rows, vectors, run: Stage::<P, S>::RUN as u32 }
        }
    }

    /// The channel and the tap of a tile's `column`, and how many lines the filter has of it.
    #[inline(always)]
    fn column(self, sweep: &Sweep, place: Place, column: u32) -> (u32, (u32, u32), u32) {
        let unit = place.across * (self.vectors.get() / 2) + column / UNIT as u32;
        let (channel, tap) = sweep.element(unit, column % UNIT as u32, self.run);
        let lines = (sweep.rows.get() - place.down * self.rows.get()).min(self.rows.get());
        (channel, tap, if channel < sweep.channels.get() { lines } else { 0 })
    }
}

/// Threads in a block of [`join_tiles`].
pub const JOIN_THREADS: u32 = 256;
/// The blocks' sums that one of them has in flight.
pub const JOINED: usize = 4;

/// Writes the `weights` of the tiles that [`dense_gradient`] left in `partials`.
///
/// `2^shift` lanes, at most 16, take turns at the blocks' sums of each four weights.
///
/// # Safety
/// The other arguments are that launch's, and the grid has exactly those lanes for all of its tiles.
#[kernel(threads = JOIN_THREADS, min_blocks = 4, for T in [f32, f64, f16, bf16])]
pub unsafe fn join_tiles<T: Element>(
    sweep: Sweep,
    schedule: Schedule,
    cut: Cut,
    shift: u32,
    partials: Global<T::Accumulator>,
    weights: GlobalMut<T>,
) {
    let (thread, lane) = (thread::index_1d() as u32, block::rank() % warp::SIZE);
    let (abreast, parts) = (warp::SIZE >> shift, 1 << shift);
    let part = lane >> (5 - shift);
    let (line, vector) =
        cut.vectors.div_rem(thread / warp::SIZE * abreast + (lane & (abreast - 1)));
    let (tile, line) = cut.rows.div_rem(line);
    let (place, [first, last]) = (schedule.place(tile), schedule.sharers(tile));
    let (channel, tap, lines) = cut.column(&sweep, place, 4 * vector);
    let members = if first < last && line < lines { last - first + 1 } else { 0 };
    let (own, len) = (line * cut.vectors.get() + vector, cut.rows.get() * cut.vectors.get());
    let mut sums = [T::Accumulator::zeroed(); 4];
    for start in thread::strided(part, members, JOINED as u32 * parts) {
        let (member, mut terms) = (|i: usize| start + i as u32 * parts, [sums; JOINED]);
        unroll!(for i in 0..JOINED => {
            let index = slot(first, member(i).min(members - 1)) as u32 * len + own;
            // SAFETY: each block that shares the tile has written this vector of its slot.
            terms[i] = unsafe { partials.read_vector_unchecked(4 * index as usize) };
        });
        unroll!(for i in 0..JOINED => if member(i) < members {
            unroll!(for j in 0..4 => sums[j] = sums[j] + terms[i][j]);
        });
    }
    for step in 0..shift {
        sums = sums.map(|sum| sum + warp::shuffle_xor(sum, abreast << step));
    }
    let row = place.down * cut.rows.get() + line;
    unroll!(for j in 0..4 => if part == 0 && members > 0 && channel + (j as u32) < sweep.channels.get() {
        // SAFETY: the row and the channel are the group's. A run has four channels or more.
        unsafe { weights.write_unchecked(sweep.weight(place.group, row, channel + j as u32, tap), T::narrow(sums[j])) };
    });
}
