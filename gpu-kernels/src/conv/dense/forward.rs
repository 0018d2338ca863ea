//! A sweep on tensor cores: packed weights times windows. It is the forward pass, and the data gradient.

use warpsmith_std::math::Float;
use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;

use super::pipeline::{self, Feed};
use super::precision::{F64Sm90, Precision, Split, Sum, Tf32, UNIT};
use super::schedule::{Place, Schedule};
use super::sweep::{Sweep, Window};
use super::tile::{Finished, Held, Stage, skip};
use super::tiling::{
    DeepPatch, Flat, FlatPixels, LightPatch, Paired, Patch, Small, Square, Stem, Tall, Tiling, Wide,
};
use super::{copied, patch};
use crate::conv::fused::Fused;
use crate::conv::{Divisor, Element, WideDivisor};

/// Threads in a block of [`pack_filter`].
pub const PACK_THREADS: u32 = 256;
/// The lines that its lanes take together. An H100 updates 512 by 512 by 9 `f32` in 19 us, 32 with 4, and 21 with 16.
const ABREAST: u32 = 8;

/// Encodes `filter` as the stages that [`dense_sweep`] copies, for a tiling with these `rows`, `units` and `run`.
///
/// A thread takes a unit. Lanes take a few lines of one run after another, of which a tile has so many
/// `runs` of a unit or more. So they read all taps of a channel together, and write whole lines of the cache.
///
/// # Safety
/// `filter` fits `sweep`, and `packed` holds each stage of each tile down each group of `schedule`.
#[kernel(threads = PACK_THREADS, for P in [Split, Tf32, f64, F64Sm90, f16, bf16])]
#[allow(clippy::too_many_arguments, reason = "most are sizes of the tiling")]
pub unsafe fn pack_filter<P: Precision>(
    sweep: Sweep,
    schedule: Schedule,
    rows: Divisor,
    units: u32,
    run: u32,
    runs: WideDivisor,
    filter: Global<P::Element>,
    packed: GlobalMut<Row>,
) {
    let (index, in_run) = (thread::index_1d(), (run / UNIT as u32).max(1).ilog2());
    if index >= packed.len() / P::PARTS {
        return;
    }
    let (rest, number) = runs.div_rem(index / ABREAST as usize);
    let (tile, line) = rows.div_rem(ABREAST * (rest >> in_run) as u32 + index as u32 % ABREAST);
    let unit = (number as u32) << in_run | rest as u32 & ((1 << in_run) - 1);
    let (group, down) = schedule.down.div_rem(tile);
    let (row, mut weights) = (down * rows.get() + line, [P::Word::zeroed(); UNIT]);
    unroll!(for half in 0..2 => {
        let (channel, tap) = sweep.element(unit, 4 * half as u32, run);
        let count = if row < sweep.rows.get() { sweep.channels.get() as i32 - channel as i32 } else { 0 };
        let first = sweep.weight(group, row, channel, tap);
        // SAFETY: it reads weights of the group's rows and channels.
        let four: [_; 4] = unsafe { filter.read_strided(first, sweep.channel_pitch as u32, count) };
        unroll!(for i in 0..4 => weights[4 * half + i] = four[i]);
    });
    let (stage, parts) =
        (tile * schedule.stages.get() + (unit >> units.trailing_zeros()), P::encode(weights));
    each!(for part in 0..P::PARTS => {
        let plane = (stage as usize * P::PARTS + part) * units as usize + (unit & (units - 1)) as usize;
        // SAFETY: the stage has that plane and line.
        unsafe { packed.write_unchecked(plane * rows.get() as usize + line as usize, parts[part]) };
    });
}

/// Writes the pixels of `target` that `sweep` reaches, after the `fused` steps.
///
/// # Safety
/// The arrays fit `sweep`, and [`pack_filter`] made `packed` for this precision and tiling. `schedule`
/// covers the product, and the block has the tiling's shared memory. The scratch is what
/// `Schedule::merge` asks. `vectors` is nonzero only if each four
/// positions write one aligned vector, in the residual as in the target. A tiling of whole units gets
/// channels that fill them. One of [patches](patch) gets a sweep over cells, and room for its patch.
/// One of [pixels](copied) gets a sweep whose positions are the pixels, in planes that are aligned for vectors.
#[kernel(
    threads = S::THREADS, min_blocks = S::RESIDENT,
    for (P, S) in [
        (Split, Small), (Split, Wide), (Split, Square), (Split, Flat), (Split, Stem), (Split, Patch),
        (Tf32, Small), (Tf32, Tall), (Tf32, Paired), (Tf32, Stem), (Tf32, LightPatch),
        (f16, Small), (f16, Tall), (f16, Paired), (f16, Stem), (f16, LightPatch), (f16, DeepPatch), (f16, FlatPixels),
        (bf16, Small), (bf16, Tall), (bf16, Paired), (bf16, Stem), (bf16, LightPatch), (bf16, DeepPatch), (bf16, FlatPixels),
        (f64, Small), (F64Sm90, Small),
    ]
)]
#[allow(clippy::too_many_arguments, reason = "most are arrays")]
pub unsafe fn dense_sweep<P: Precision, S: Tiling>(
    sweep: Sweep,
    schedule: Schedule,
    packed: Global<Row>,
    source: Global<P::Element>,
    fused: Fused<P::Element>,
    target: GlobalMut<P::Element>,
    vectors: u32,
    partials: GlobalMut<Sum<P>>,
    counters: GlobalMut<u32>,
) {
    // SAFETY: as the caller promises.
    unsafe {
        schedule.work::<P>(
            #[inline(always)]
            |Place { group, down, across }, stages| {
                let (band, first) =
                    (group * schedule.down.get() + down, across as usize * S::COLUMNS);
                let packed = skip(
                    packed,
                    (band * schedule.stages.get()) as usize * Stage::<P, S>::PLANES * S::ROWS,
                );
                if const { S::PATCHES } {
                    return patch::product::<P, S>(&sweep, packed, source, (group, first), stages);
                }
                if const { S::COPIES } {
                    return copied::sweep_of_pixels::<P, S>(
                        &sweep,
                        packed,
                        source,
                        (group, first),
                        stages,
                    );
                }
                // Columns past the end repeat the last, and are not written.
                let position =
                    (first + block::rank() as usize % S::COLUMNS).min(sweep.positions - 1);
                let window = sweep.window(group, position);
                let mut feed = Windows::<P> {
                    sweep: &sweep,
                    packed,
                    source,
                    window,
                    held: Zeroable::zeroed(),
                };
                pipeline::product::<P, S>(&mut feed, stages)
            },
            #[inline(always)]
            |tile, mut sums| {
                if schedule.merge::<P, S>(tile, &mut sums, partials, counters) {
                    let (place, tile) = (schedule.place(tile), Finished::new(&sums));
                    match S::PATCHES || vectors == 0 {
                        true => write::<P, S, 1>(&sweep, place, tile, fused, target),
                        false => write::<P, S, 4>(&sweep, place, tile, fused, target),
                    }
                }
            },
        );
    }
}

/// Copies the weights, and gathers the window of the thread's column.
struct Windows<'a, P: Precision> {
    sweep: &'a Sweep,
    /// The stages of the tile's rows.
    packed: Global<Row>,
    source: Global<P::Element>,
    window: Window,
    held: Held<P>,
}

/// The first of the units that the thread gathers of each stage.
#[inline(always)]
fn first_unit<P: Precision, S: Tiling>() -> usize {
    block::rank() as usize / S::COLUMNS * (Stage::<P, S>::UNITS * S::COLUMNS / S::THREADS)
}

impl<P: Precision, S: Tiling> Feed<P, S> for Windows<'_, P> {
    // Copies to planes that start on 128 bytes take 4 passes through the banks, and others 10.
    const PADDING: usize = 0;
    const OVERLAP: bool = P::PARTS * S::BANDS <= 8;

    #[inline(always)]
    unsafe fn fetch(&mut self, stage: u32) {
        let first = stage * Stage::<P, S>::UNITS as u32 + first_unit::<P, S>() as u32;
        each!(for i in 0..Stage::<P, S>::UNITS * S::COLUMNS / S::THREADS => {
            // SAFETY: the source fits the sweep.
            self.held[i] = unsafe { self.sweep.gather::<P, S>(self.source, self.window, first, i) };
        });
    }

    #[inline(always)]
    unsafe fn copy(&self, stage: u32, buffer: Stage<P, S>) {
        // SAFETY: as the caller promises.
        unsafe { buffer.copy_weights(self.packed, stage) }
    }

    #[inline(always)]
    unsafe fn deposit(&self, buffer: Stage<P, S>) {
        let rank = block::rank() as usize;
        // SAFETY: the thread's column is the tile's, and a row is a vector of its own.
        unsafe {
            let to = buffer.from(first_unit::<P, S>(), S::ROWS + rank % S::COLUMNS);
            each!(for i in 0..Stage::<P, S>::UNITS * S::COLUMNS / S::THREADS => to.write_unit(i, self.held[i]));
        }
    }
}

/// The rows that a thread finishes together, so that their residuals are in flight at once.
const BATCH: usize = 8;

/// Writes a tile in vectors of `V` positions.
///
/// # Safety
/// As for [`dense_sweep`].
#[inline(always)]
unsafe fn write<P: Precision, S: Tiling, const V: usize>(
    sweep: &Sweep,
    Place { group, down, across }: Place,
    tile: Finished<P, S>,
    fused: Fused<P::Element>,
    target: GlobalMut<P::Element>,
) {
    let (lanes, rank) = (S::COLUMNS / V, block::rank() as usize);
    let (column, apart) = (rank % lanes * V, (S::THREADS / lanes) as u32);
    const { assert!((S::ROWS * S::COLUMNS).is_multiple_of(S::THREADS * V * BATCH)) };
    let (position, top) = (across as usize * S::COLUMNS + column, down * S::ROWS as u32);
    let is_output = position < sweep.positions && (!S::PATCHES || sweep.writes(position));
    let lines = if is_output { (sweep.rows.get() - top).min(S::ROWS as u32) } else { 0 };
    let first = sweep.target(group, position) + top as usize * sweep.target_plane();
    for start in thread::strided((rank / lanes) as u32, lines, apart * BATCH as u32) {
        let exists = |i: usize| i == 0 || i as u32 * apart < lines - start;
        // Lines that do not exist repeat the last index. Multiples of the step would stay in registers.
        let (mut indices, mut next) = ([0; BATCH], first + start as usize * sweep.target_plane());
        unroll!(for i in 0..BATCH => {
            indices[i] = next;
            next += if exists(i + 1) { apart as usize * sweep.target_plane() } else { 0 };
        });
        let mut sums = [[Sum::<P>::zeroed(); V]; BATCH];
        // SAFETY: the tile has whole batches. Lines that exist are the group's, and the position is in the batch.
        unsafe {
            unroll!(for i in 0..BATCH => sums[i] = tile.read(start as usize + i * apart as usize, column));
            if !fused.bias.is_empty() {
                let filter = (group * sweep.rows.get() + top + start) as usize;
                unroll!(for i in 0..BATCH => {
                    let bias = fused.bias.read_or_zero(filter + i * apart as usize, exists(i)).widen();
                    sums[i] = sums[i].map(|sum| sum + bias);
                });
            }
            if !fused.residual.is_empty() {
                unroll!(for i in 0..BATCH => {
                    let residual = fused.residual.read_vector_unchecked::<V>(indices[i]);
                    unroll!(for j in 0..V => sums[i][j] = sums[i][j] + residual[j].widen());
                });
            }
            if fused.relu != 0 {
                unroll!(for i in 0..BATCH => sums[i] = sums[i].map(|sum| sum.max_or_nan(Zeroable::zeroed())));
            }
            unroll!(for i in 0..BATCH => if exists(i) {
                target.write_vector_unchecked(indices[i], sums[i].map(P::Element::narrow));
            });
        }
    }
}
