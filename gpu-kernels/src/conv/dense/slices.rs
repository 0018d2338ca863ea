//! A product under a window of 3 by 3, from thin *slices* of a [patch](super::patch).
//!
//! A stage is a slice: one step's run of channels, of all lines of the patch, under all nine taps. So a
//! thread gathers the same few cells in every stage, and works out their places once. It gathers
//! while earlier slices are multiplied, and the copy engine brings the weights.

use core::ops::Range;

use warpsmith_std::memory::BulkCopies;
use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup::{self, Lines, NARROW};

use super::precision::{Precision, Split, UNIT};
use super::sweep::Sweep;
use super::tile::{Held, Stage, Sums, skip};
use super::tiling::{Gather, Tiling};

/// The window's side.
pub const SIDE: u32 = 3;
/// Its taps.
pub const TAPS: usize = 9;

/// The stages of weights and the slices in shared memory, for a precision that is `split` or not.
#[must_use]
pub const fn buffers(split: bool) -> [u32; 2] {
    // Products that run on into the next round need one more of each.
    if split { [2, 2] } else { [4, 3] }
}

/// The units in each line of a slice.
pub(super) const fn units<P: Precision>() -> usize {
    if P::PARTS == 1 { 2 } else { 1 }
}

/// The most units that a thread holds.
const fn held<S: Tiling>() -> usize {
    if let Gather::Slices(units) = S::GATHER { units } else { 0 }
}

/// The thread's units of each slice.
struct Share<P: Precision> {
    /// How many there are, which is the same for a whole warp.
    count: u32,
    /// Where each lies in the source, for slice 0.
    first: [usize; 8],
    /// The channels from there on. Padding has none, and stays zero.
    channels: [i32; 8],
    held: Held<P>,
}

impl<P: Precision> Share<P> {
    #[inline(always)]
    fn new<S: Tiling>(sweep: &Sweep, lines: u32, (group, cell): (u32, usize)) -> Self {
        let (all, warp) = (units::<P>() as u32 * lines, warp::shuffle(block::rank() & !31, 0));
        let count = (all + S::THREADS as u32 - 1 - warp) / S::THREADS as u32;
        let mut share = Self { count, first: [0; 8], channels: [0; 8], held: Zeroable::zeroed() };
        let (start, left) =
            (sweep.start(group, cell), (sweep.positions - cell).min(1 << 31) as u32);
        each!(for i in 0..held::<S>() => if (i as u32) < count {
            let item = block::rank() + (i * S::THREADS) as u32;
            let (channel, line) = if units::<P>() > 1 && item >= lines { (UNIT, item - lines) } else { (0, item) };
            let window = sweep.window_from(start, line);
            let (pixel, inside) = sweep.pixel(window, (0, 0));
            share.first[i] = pixel + channel * sweep.source_plane();
            share.channels[i] = if inside & (line < left) { window.channels as i32 - channel as i32 } else { 0 };
        });
        share
    }

    /// Reads the units of `stage`.
    ///
    /// # Safety
    /// The tile has that stage, and `source` fits `sweep`.
    #[inline(always)]
    unsafe fn fetch<S: Tiling>(&mut self, sweep: &Sweep, source: Global<P::Element>, stage: u32) {
        let (run, plane) = (Stage::<P, S>::RUN as u32, sweep.source_plane());
        // SAFETY: what it reads are pixels of an image, in the group's channels.
        unsafe {
            let source = skip(source, (stage * run) as usize * plane);
            // One test for each unit is quicker than eight, which wait for one another.
            if (stage + 1) * run <= sweep.channels.get() {
                each!(for i in 0..held::<S>() => if self.channels[i] > 0 {
                    self.held[i] = source.read_strided_or_zeros(self.first[i], plane as u32, true);
                });
            } else {
                each!(for i in 0..held::<S>() => if self.channels[i] > 0 {
                    self.held[i] = source.read_strided(self.first[i], plane as u32, self.channels[i] - (stage * run) as i32);
                });
            }
        }
    }

    /// Writes them to `slice`, where each part of each unit is a plane of so many `lines`.
    ///
    /// # Safety
    /// It has room for them, and no thread is reading it.
    #[inline(always)]
    unsafe fn deposit<S: Tiling>(&self, slice: Shared<Row>, lines: u32) {
        // SAFETY: as the caller promises, and a row is a vector of its own.
        each!(for i in 0..held::<S>() => if (i as u32) < self.count { unsafe {
            let parts = P::encode(self.held[i]);
            each!(for part in 0..P::PARTS => {
                let mine = skip(slice, (block::rank() + part as u32 * lines) as usize);
                mine.write_vector_unchecked(i * S::THREADS, [parts[part]]);
            });
        } });
        warpgroup::fence_operands();
    }
}

/// The products over `stages` of the `packed` weights, and the columns from a group's cell on.
///
/// Each warpgroup takes a `width` of 128 of them or, unless the precision is split, of [`NARROW`].
///
/// # Safety
/// The block has room for the [`buffers`], and its threads can hold a slice. `packed` has those
/// stages, and `source` fits `sweep`. None of the `copies` is on its way.
#[inline(always)]
pub(super) unsafe fn product<P: Precision, S: Tiling>(
    sweep: &Sweep,
    (packed, copies): (Global<Row>, &mut BulkCopies),
    source: Global<P::Element>,
    (place, width): ((u32, usize), usize),
    Range { start, end }: Range<u32>,
) -> Sums<P> {
    let (count, lines) = (end - start, sweep.patch_lines(S::COLUMNS / 128 * width) as u32);
    let (weight_rows, [stages, slices]) = (Stage::<P, S>::PLANES * S::ROWS, buffers(P::SPLIT));
    let weights_at = |i: u32| i % stages * weight_rows as u32;
    let slice_at = |i: u32| {
        stages * weight_rows as u32 + i % slices * (P::PARTS * units::<P>()) as u32 * lines
    };
    let (all, format) =
        (memory::dynamic_shared::<Row>(), P::FORMAT.expect("the precision has such tilings"));
    let (warpgroup, across) = (warp::shuffle(block::rank() / 128, 0), S::COLUMNS as u32 / 128);
    // A step takes two planes: of two units, or of two parts of one.
    let pitch = if P::PARTS == 1 { S::ROWS } else { TAPS * S::ROWS };
    let rows = Lines::new(all, (warpgroup / across * 64) as usize, pitch);
    let columns = Lines::new(all, (warpgroup % across) as usize * width, lines as usize);
    let (mut share, mut sums, mut chain) =
        (Share::<P>::new::<S>(sweep, lines, place), [0.0; 64], [0.0; 64]);
    // SAFETY: a barrier lies between the reads of each buffer and the writes to it, both ways.
    unsafe {
        // A round reads one slice, writes the one before it, and multiplies the one before that.
        for round in 0..count + 2 {
            warpsmith_std::keep_rolled();
            let (ready, due) = (round >= 2, round.wrapping_sub(2));
            if ready {
                copies.wait();
                block::sync_threads();
            }
            let (rows, columns) = (rows.skip(weights_at(due)), columns.skip(slice_at(due)));
            let step = |tap: usize, [of_rows, of_columns]: [u32; 2]| {
                let shift = sweep.shift((tap as u32 / SIDE, tap as u32 % SIDE));
                let first = (tap * units::<P>() * S::ROWS) as u32 + of_rows * 2 * pitch as u32;
                [rows.skip(first), columns.skip(shift + of_columns * 2 * lines)]
            };
            let mut move_data = inlined(
                #[inline(always)]
                || {
                    let asked = round.wrapping_sub(P::SPLIT as u32);
                    if asked < count {
                        let (first, buffer) =
                            ((start + asked) as usize * weight_rows, weights_at(asked) as usize);
                        copies.begin(
                            skip(all, buffer),
                            packed.slice_unchecked(first..first + weight_rows),
                        );
                    }
                    if (1..=count).contains(&round) {
                        share.deposit::<S>(skip(all, slice_at(round - 1) as usize), lines);
                    }
                    if round < count {
                        share.fetch::<S>(sweep, source, start + round);
                    }
                },
            );
            if const { P::SPLIT } {
                if ready {
                    warpgroup::begin(format, TAPS, |tap| step(tap, [0, 1]), false, &mut chain);
                    warpgroup::begin(format, TAPS, |tap| step(tap, [1, 0]), true, &mut chain);
                }
                move_data();
                warpgroup::wait(&mut chain);
                if ready {
                    unroll!(for i in 0..64 => sums[i] = math::fma(chain[i], Split::SCALE.recip(), sums[i]));
                    unroll!(for r in 0..3 => {
                        warpgroup::begin(format, 3, |s| step(3 * r + s, [0, 0]), false, &mut chain);
                        warpgroup::wait(&mut chain);
                        unroll!(for i in 0..64 => sums[i] += chain[i]);
                    });
                }
            } else {
                // Every other warpgroup moves its data first, while the rest keep the tensor cores busy, and
                // none waits before the barrier. A dilation of 4 in `f16` takes 99 us, and 117 without both.
                warpgroup::wait(&mut sums);
                unroll!(for turn in 0..2 => {
                    if ready && warpgroup % 2 == turn as u32 {
                        let step = |tap| step(tap, [0, 0]);
                        match width {
                            NARROW => warpgroup::begin_narrow(format, TAPS, step, true, &mut sums),
                            _ => warpgroup::begin(format, TAPS, step, true, &mut sums),
                        }
                    }
                    if turn == 0 {
                        move_data();
                    }
                });
            }
        }
    }
    warpgroup::wait(&mut sums);
    block::sync_threads();
    bytemuck::cast(sums)
}

/// Lets a closure carry an attribute, as only an argument may.
#[inline(always)]
fn inlined(closure: impl FnMut()) -> impl FnMut() {
    closure
}
