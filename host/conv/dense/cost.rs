//! The cost model of tiles, which shares a product out among blocks.
//!
//! Its constants are in clocks. They are fitted to an H100's times for every tiling and several shares,
//! on ResNet-50's layers and 19 others at batch 1 and 32. In `f32` the estimates scatter by 6%.

use warpsmith_kernels::conv::Divisor;
use warpsmith_kernels::conv::dense::precision::UNIT;
use warpsmith_kernels::conv::dense::schedule::{Schedule, TEAM};
use warpsmith_kernels::conv::dense::sweep::Sweep;
use warpsmith_kernels::conv::dense::tiling::Gather;
use warpsmith_std::mma::Row;

use super::tiles::{Product, Tile, has_pixels_in};
use crate::Gpu;
use crate::conv::{MAX_EXTENT, traffic};
use crate::device::Scratch;

/// Under this load an H100 has 1,790 clocks a microsecond, and not the 1,980 that other methods count in.
pub const SLOWED: f64 = 1980.0 / 1790.0;
/// A launch, and its first trip to memory.
pub const LAUNCH: f64 = 2410.0;
/// The time of a warpgroup's products, over that of warps'.
const BY_WARPGROUPS: f64 = 0.521;
/// Gathering one element, and the factors for long runs, for splitting it, and for a stride.
const GATHER: f64 = 0.116;
const IN_LONG_RUNS: f64 = 0.818;
const SPLITTING: f64 = 1.69;
const STRIDING: f64 = 1.14;
/// The factors for many runs of four channels in TF32, and for lanes that each read another image.
const IN_SHORT_RUNS: f64 = 1.6;
const ACROSS_IMAGES: f64 = 8.0;
/// Copying one element.
const COPY: f64 = 0.04;
/// What a block that is alone on its multiprocessor waits in each stage, and for each patch.
const STAGE_WAIT: f64 = 550.0;
const PATCH_WAIT: f64 = 1100.0;
/// Streaming one element in vectors, and the wait for such a stage.
const STREAM: f64 = 0.03;
const STREAM_WAIT: f64 = 250.0;
/// The time of a slice's products over their least, the factor for split ones, and gathering one of its units.
const SLICED: f64 = 1.1;
const SPLIT_SLICES: f64 = 1.42;
const SLICE_UNIT: f64 = 0.6;
/// A tile of dot products, and each of its stages.
const DOTS_TILE: f64 = 3300.0;
const DOTS_STAGE: f64 = 60.0;
/// What writing parts of sectors costs blocks that are out of step, in writings of the whole target.
const SCATTERING: f64 = 3.0;
/// Starting a block.
const START: f64 = 177.0;
/// What `f64` adds to a launch, and to each meeting.
const DOUBLE_WAIT: f64 = 3470.0;
/// The share of the memory traffic that a tiling of one resident block does not hide.
const EXPOSED: f64 = 0.414;
/// The time of the packed weights' bytes, over that of as many in a stream.
const WEIGHTS: f64 = 1.46;
/// Filling the pipeline, in stages.
const RAMP: f64 = 0.486;
/// Writing out one byte of a tile's sums. Patches write no vectors, which shows unless another block multiplies meanwhile.
const SUM_BYTE: f64 = 0.0488;
const SINGLY: f64 = 2.0;
/// Meeting the other blocks of a team.
const MEETING: f64 = 3180.0;
/// Reading one byte of another block's sums.
const PARTIAL_BYTE: f64 = 0.0172;

/// The second launch of a filter gradient, and each byte of sums that a multiprocessor reads in it.
pub const JOIN: f64 = 4000.0;
const JOINED_BYTE: f64 = 0.03;
/// What a byte adds if there is no such launch, and the tile's own block writes it a weight at a time.
const SCATTERED_BYTE: f64 = 0.1;
/// The most tiles that the second launch takes, which keeps its threads within 31 bits.
pub const MAX_JOINED: usize = 1 << 14;

/// What a schedule must know of its launch.
#[derive(Clone, Copy)]
pub struct Setting {
    /// The launch has `1 << turns` products.
    pub turns: u32,
    /// Whether several tiles write to one sector.
    pub scatters: bool,
}

/// What the time of a product depends on, besides the share.
#[derive(Clone, Copy)]
struct Work {
    product: Product,
    processors: usize,
    /// The stages of all tiles, and of one.
    total: usize,
    stages: usize,
    /// The taps of the whole window.
    taps: u32,
    /// One stage's work, and the wait that other blocks can hide.
    stage: f64,
    wait: f64,
    /// The traffic that adds to the work, and that of the weights, which overlaps it.
    exposed: f64,
    weights: f64,
    /// Reading the operands once more for each further tile, and sectors that were written in part.
    rereading: f64,
}

fn factor(applies: bool, factor: f64) -> f64 {
    if applies { factor } else { 1.0 }
}

impl Tile {
    /// The quickest way to share out a product that the tile was chosen for, and its clocks.
    pub fn schedule(&self, gpu: &Gpu, view: &Sweep, product: Product) -> (Schedule, f64) {
        self.schedule_in(gpu, view, product, Setting { turns: 0, scatters: false })
    }

    /// The most blocks that can share tiles, in each of `1 << turns` schedules.
    pub fn most_sharing(&self, turns: u32) -> usize {
        Scratch::COUNTERS.min(Scratch::TILE_BYTES / (2 * self.sum_bytes)) >> turns
    }

    /// [`Self::schedule`] in any `setting`, where `gpu` is the product's part of the device.
    pub fn schedule_in(
        &self,
        gpu: &Gpu,
        view: &Sweep,
        product: Product,
        setting: Setting,
    ) -> (Schedule, f64) {
        let counts @ [down, across, stages] = self.counts(view, product);
        let work @ Work { processors, total, .. } = self.work(gpu, view, product, setting, counts);
        let (most, turns) = (self.most_sharing(setting.turns), setting.turns);
        // One or a few blocks to a tile, or an even share for each block that the GPU holds.
        let parts = [1, 2, 3, 4, 6, 8].map(|parts| stages.div_ceil(parts));
        let even = (1..=self.resident).map(|blocks| total.div_ceil(most.min(blocks * processors)));
        let (tiles, ways) =
            (total / stages, parts.into_iter().chain(even).map(|share| (share, stages)));
        // A gradient's tiles can end in empty stages, so that any number of blocks to a tile keep in step.
        let padded = (1..=self.resident).filter(|_| product == Product::Gradient).map(|blocks| {
            let share = stages.div_ceil((most.min(blocks * processors) / tiles).max(1));
            (share, stages.next_multiple_of(share))
        });
        let can_share = |total: usize, share| {
            total.div_ceil(share) <= most
                && total <= MAX_EXTENT
                && (product == Product::Sweep || tiles <= MAX_JOINED)
        };
        // Copied tiles are quick, so a block takes a few, in two waves. In `f16` from 64 channels to 256
        // that takes 27.9 us, against 32.2 for one tile each and 30.8 for one wave.
        let few = ((self.gather, product) == (Gather::Pixels, Product::Sweep))
            .then(|| (tiles.div_ceil(2 * self.resident * processors) * stages, stages));
        let allowed = ways.chain(padded).chain(few).filter(|&(share, stages)| match self.gather {
            Gather::Dots => share == stages,
            _ => share % stages == 0 || can_share(tiles * stages, share),
        });
        let timed = allowed.map(|(share, stages)| {
            (share, stages, self.clocks(&Work { total: tiles * stages, stages, ..work }, share))
        });
        let (share, stages, clocks) =
            timed.min_by(|a, b| a.2.total_cmp(&b.2)).expect("whole tiles are allowed");
        let total = tiles * stages;
        let [down, across, stages, share] =
            [down, across, stages, share].map(|count| Divisor::new(count as u32));
        (Schedule { down, across, stages, share, total: total as u32, turns }, clocks)
    }

    /// The work of one of a tile's `stages`, and the wait that other blocks can hide.
    fn stage(&self, view: &Sweep, product: Product, stages: usize) -> [f64; 2] {
        let (taps, columns) = (f64::from(view.taps.get()), self.columns as f64);
        let (lines, each) =
            (|| view.patch_lines(self.columns) as f64, self.gathering(view, product));
        let (gathering, wait) = match self.gather {
            _ if product == Product::Gradient => ((self.rows as f64 + columns) * each, STAGE_WAIT),
            Gather::Dots => return [DOTS_STAGE + DOTS_TILE / stages as f64, 0.0],
            Gather::Slices(_) => {
                let products = (self.rows * self.planes) as f64 * columns / 256.0;
                let units = lines() * (self.run / UNIT) as f64;
                let stage = SLICED * factor(self.split, SPLIT_SLICES) * products
                    + SLICE_UNIT * factor(self.split, SPLITTING) * units;
                return [stage, if self.split { STAGE_WAIT } else { 0.0 }];
            }
            Gather::Streams(_) if self.warpgroups && has_pixels_in(view, 4) => {
                (columns * STREAM, STREAM_WAIT)
            }
            Gather::Patches(_) => (lines() / taps * each, STAGE_WAIT + PATCH_WAIT / taps),
            _ => (columns * each, STAGE_WAIT),
        };
        let multiply = self.rows as f64 * columns / 4096.0
            * self.product_clocks
            * factor(self.warpgroups, BY_WARPGROUPS);
        [self.depth as f64 * (multiply + gathering), wait]
    }

    /// Bringing one element to shared memory.
    fn gathering(&self, view: &Sweep, product: Product) -> f64 {
        if self.gather == Gather::Pixels {
            return COPY;
        }
        let plain_bytes =
            if product == Product::Sweep && !self.split { self.element_bytes } else { 0 };
        GATHER
            * factor(self.run > UNIT || matches!(self.gather, Gather::Streams(_)), IN_LONG_RUNS)
            * factor(self.split, SPLITTING)
            * factor(plain_bytes == 4 && self.run < UNIT && view.channels.get() > 4, IN_SHORT_RUNS)
            * factor(plain_bytes == 2 && view.plane.get() == 1, ACROSS_IMAGES)
            * factor(view.x.source.step > 1, STRIDING)
    }

    fn work(
        &self,
        gpu: &Gpu,
        view: &Sweep,
        product: Product,
        setting: Setting,
        [down, across, stages]: [usize; 3],
    ) -> Work {
        let (stride, [stage, wait]) = (view.x.source.step, self.stage(view, product, stages));
        let rows_read = view.y.taps.get().min(view.y.source.step);
        let pixels = view.positions as f64 * f64::from(rows_read) * f64::from(stride);
        let bytes =
            pixels * f64::from(view.groups * view.channels.get()) * self.element_bytes as f64;
        let targets = view.positions as f64 * f64::from(view.groups * view.rows.get());
        let moved = bytes + targets * self.element_bytes as f64;
        let (again, packed) = match product {
            Product::Sweep => {
                // Even a single reading is slower if blocks are all over the images.
                (
                    (down - 1).max(1) as f64 * bytes,
                    self.packed_len(view) as f64 * size_of::<Row>() as f64,
                )
            }
            Product::Gradient if moved < traffic::CACHED_BYTES => (0.0, 0.0),
            Product::Gradient => {
                ((down - 1) as f64 * bytes + (across - 1) as f64 * (moved - bytes), 0.0)
            }
        };
        // Neighbouring tiles share sectors, and a block reaches the next after all tiles down. Phases share every sector.
        let processors = gpu.properties().multiprocessors as usize;
        let in_flight =
            processors * self.resident * down * self.rows * self.columns * self.element_bytes;
        let pending = match setting.turns {
            0 => (moved - bytes).min(in_flight as f64),
            turns => (moved - bytes) * f64::from(1 << turns),
        };
        let is_large = pending > traffic::CACHED_BYTES;
        let again =
            again + if setting.scatters && is_large { SCATTERING * (moved - bytes) } else { 0.0 };
        let share = if self.resident == 1
            && matches!(self.gather, Gather::Runs(_))
            && self.element_bytes < 8
        {
            EXPOSED
        } else {
            0.0
        };
        Work {
            product,
            processors,
            total: view.groups as usize * down * across * stages,
            stages,
            taps: view.y.weight_side * view.x.weight_side,
            stage,
            wait,
            exposed: share * traffic::moving::<u8>(gpu.properties(), moved as usize),
            weights: WEIGHTS * traffic::uncached(gpu.properties(), packed),
            rereading: traffic::uncached(gpu.properties(), again),
        }
    }

    /// The time of `work`, with `share` stages to a block.
    fn clocks(&self, work: &Work, share: usize) -> f64 {
        let Work {
            product,
            processors,
            total,
            stages,
            stage,
            wait,
            exposed,
            weights,
            rereading,
            ..
        } = *work;
        let double_wait = if self.element_bytes == 8 { DOUBLE_WAIT } else { 0.0 };
        let blocks = total.div_ceil(share).div_ceil(processors);
        let round = |together: usize| together as f64 * stage + wait / together as f64;
        let (waves, last) = ((blocks - 1) / self.resident, (blocks - 1) % self.resident + 1);
        let in_step = stages.is_multiple_of(share);
        let straddles = usize::from(!in_step && !share.is_multiple_of(stages));
        let tiles = (share.div_ceil(stages) + straddles) as f64;
        let is_busy = self.element_bytes == 4 && matches!(self.gather, Gather::Patches(_));
        let is_hidden = !is_busy && work.taps > 1 && blocks.min(self.resident) > 1;
        let singly = if self.has_patches() && !is_hidden { SINGLY } else { 1.0 };
        let written = (blocks * self.sum_bytes) as f64 * singly * tiles;
        let mut clocks = LAUNCH
            + double_wait
            + exposed
            + blocks as f64 * START
            + (waves as f64 * round(self.resident) + round(last)) * (share as f64 + tiles * RAMP)
            + written * SUM_BYTE;
        let mut members = stages.div_ceil(share) + straddles;
        if product == Product::Gradient && members > 1 {
            clocks += JOIN + written * JOINED_BYTE;
            members = 1;
        } else if product == Product::Gradient {
            clocks += written * SCATTERED_BYTE;
        }
        while members > 1 {
            clocks += MEETING
                + double_wait
                + (members.min(TEAM as usize) * self.sum_bytes) as f64 * PARTIAL_BYTE;
            members = members.div_ceil(TEAM as usize);
        }
        // Blocks that are in step read the same pixels at the same time, and so find them in the cache.
        traffic::overlap([clocks, weights, if in_step { 0.0 } else { rereading }])
    }
}
