//! A sweep on tensor cores: packed weights times windows. It is the forward pass, and the data gradient.

use warpsmith_std::memory::BulkCopies;
use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;

use super::output::Output;
use super::pipeline::{self, Feed};
use super::precision::{F64Sm90, Precision, Split, Sum, Tf32, UNIT};
use super::schedule::{Place, Schedule};
use super::sweep::{Sweep, Window};
use super::tile::{Finished, Held, Stage, skip};
use super::tiling::{
    BroadSlices, DeepPatch, Dots, Flat, FlatPixels, FlatSlices, FlatStream, Gather, LightPatch,
    LightStem, Paired, Patch, Small, SmallSlices, Square, SquareSlices, SquareStream, Stem, Tiling,
    Wide,
};
use super::{copied, dots, patch, slices, streamed};
use crate::conv::fused::Fused;
use crate::conv::{Divisor, WideDivisor};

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
    units: Divisor,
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
    let ((depth, unit), parts) = (units.div_rem(unit), P::encode(weights));
    let stage = tile * schedule.stages.get() + depth;
    each!(for part in 0..P::PARTS => {
        let plane = (stage as usize * P::PARTS + part) * units.get() as usize + unit as usize;
        // SAFETY: the stage has that plane and line.
        unsafe { packed.write_unchecked(plane * rows.get() as usize + line as usize, parts[part]) };
    });
}

/// The most sweeps that one launch takes: the phases of a stride of 2.
pub const PHASES: usize = 4;

/// One of a launch's sweeps.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Phase {
    /// Its geometry.
    pub sweep: Sweep,
    /// Its blocks' shares.
    pub schedule: Schedule,
    /// Where its weights start among those of all.
    pub first_weight: usize,
    /// Where its part of the scratch starts, in blocks.
    pub first_block: usize,
}

/// The sweeps of a launch, and how their arrays are aligned.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Phases {
    /// The blocks take turns among the first 1, 2 or 4.
    pub all: [Phase; PHASES],
    /// Nonzero if the positions are the source's pixels, in planes that are aligned for vectors.
    pub reads_vectors: u32,
    /// One of [`SCALARS`], [`VECTORS`] and [`SQUARES`].
    pub writes: u32,
    /// The columns of each warpgroup, if the tiling may leave some of its 128 out.
    pub width: usize,
}

/// Each position writes one element.
pub const SCALARS: u32 = 0;
/// Each four positions write one aligned vector, in the residual as in the target.
pub const VECTORS: u32 = 1;
/// Each position writes an aligned square of 2 by 2 pixels, of which the other three are zero.
pub const SQUARES: u32 = 2;

/// Writes the pixels of `target` that the `phases` reach, after the `fused` steps.
///
/// # Safety
/// The arrays fit each sweep, and [`pack_filter`] made its part of `packed` for this precision and tiling. Its
/// schedule covers its product, and its scratch is what `Schedule::merge` asks. The block has the tiling's shared memory.
/// A tiling of whole units gets channels that fill them. One of [patches](patch) gets sweeps over cells,
/// and room for its patch. One of [pixels](copied) gets a source that it can read in vectors. Only a phased
/// one gets more than one sweep. [`slices`] and `dots` get the sweeps that they describe, and `dots` a block for each tile.
#[kernel(
    threads = S::THREADS, min_blocks = S::RESIDENT,
    for (P, S) in [
        (Split, Small), (Split, Wide), (Split, Square), (Split, Flat), (Split, Stem), (Split, Patch), (Split, SmallSlices),
        (Tf32, Small), (Tf32, LightStem), (Tf32, LightPatch), (Tf32, SquareSlices), (Tf32, SquareStream),
        (f16, Small), (f16, Paired), (f16, LightStem), (f16, LightPatch), (f16, DeepPatch), (f16, FlatPixels),
        (f16, BroadSlices), (f16, FlatSlices), (f16, Dots),
        (bf16, Small), (bf16, Paired), (bf16, LightStem), (bf16, LightPatch), (bf16, DeepPatch), (bf16, FlatPixels),
        (bf16, BroadSlices), (bf16, FlatSlices), (bf16, Dots),
        (f64, Small), (F64Sm90, Small), (F64Sm90, FlatStream),
    ]
)]
pub unsafe fn dense_sweep<P: Precision, S: Tiling>(
    phases: Phases,
    packed: Global<Row>,
    source: Global<P::Element>,
    fused: Fused<P::Element>,
    target: GlobalMut<P::Element>,
    partials: GlobalMut<Sum<P>>,
    counters: GlobalMut<u32>,
) {
    let turn = thread::block_idx_x() & ((1 << phases.all[0].schedule.turns) - 1);
    // SAFETY: as the caller promises.
    unsafe {
        let Phase { sweep, schedule, first_weight, first_block } = &if const { S::PHASED } {
            warpsmith_std::from_first_parameter(&phases.all, turn)
        } else {
            let schedule = Schedule { turns: 0, ..phases.all[0].schedule };
            Phase { schedule, first_weight: 0, first_block: 0, ..phases.all[0] }
        };
        let weights = |Place { group, down, .. }| {
            let stage = (group * schedule.down.get() + down) * schedule.stages.get();
            skip(packed, first_weight + stage as usize * Stage::<P, S>::PLANES * S::ROWS)
        };
        if const { matches!(S::GATHER, Gather::Dots) } {
            let place = schedule.place(schedule.block());
            return dots::tile::<P, S>(
                sweep,
                (weights(place), schedule.stages.get()),
                source,
                place,
                fused,
                target,
            );
        }
        // What follows from the width is worked out for each tile, and so stays in no register.
        let width = || {
            if Stage::<P, S>::NARROWS {
                warpsmith_std::opaque(phases.width as u32) as usize
            } else {
                128
            }
        };
        let mut copies = if const { matches!(S::GATHER, Gather::Slices(_) | Gather::Streams(_)) } {
            Some(BulkCopies::new())
        } else {
            None
        };
        schedule.work::<P>(
            #[inline(always)]
            |place, stages| {
                let width = width();
                let (packed, start) = (
                    weights(place),
                    (place.group, place.across as usize * (S::COLUMNS * width / 128)),
                );
                if const { matches!(S::GATHER, Gather::Slices(_)) } {
                    let weights = (packed, copies.as_mut().unwrap_unchecked());
                    slices::product::<P, S>(sweep, weights, source, (start, width), stages)
                } else if const { S::STREAMS } {
                    let weights = (packed, copies.as_mut().unwrap_unchecked());
                    streamed::product::<P, S>(
                        sweep,
                        weights,
                        (source, phases.reads_vectors != 0),
                        start,
                        stages,
                    )
                } else if const { S::PATCHES } {
                    patch::product::<P, S>(sweep, packed, source, start, stages)
                } else if const { S::COPIES } {
                    copied::sweep_of_pixels::<P, S>(sweep, packed, source, start, stages)
                } else {
                    // Columns past the end repeat the last, and are not written.
                    let position =
                        (start.1 + block::rank() as usize % S::COLUMNS).min(sweep.positions - 1);
                    let (window, held) = (sweep.window(place.group, position), Zeroable::zeroed());
                    pipeline::product::<P, S>(
                        &mut Windows::<P> { sweep, packed, source, window, held },
                        stages,
                    )
                }
            },
            #[inline(always)]
            |tile, mut sums| {
                let partials = skip(partials, first_block * 2 * S::ROWS * S::COLUMNS);
                if schedule.merge::<P, S>(tile, &mut sums, partials, skip(counters, *first_block)) {
                    let (place, tile) = (schedule.place(tile), Finished::new(&sums));
                    let output = Output::<P> {
                        fused,
                        target,
                        width: width(),
                        squares: S::SQUARES && phases.writes == SQUARES,
                    };
                    if const { S::PATCHES } || phases.writes != VECTORS {
                        output.write::<S, 1>(sweep, place, tile);
                    } else if const { size_of::<P::Element>() == 8 } {
                        output.write::<S, 2>(sweep, place, tile);
                    } else {
                        output.write::<S, 4>(sweep, place, tile);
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
