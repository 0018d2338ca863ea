//! The cost model of tiles, which shares a product out among blocks.
//!
//! Its constants are in clocks. They are fitted to an H100's times for every tiling and several shares,
//! on ResNet-50's layers and 19 others at batch 1 and 32. In `f32` the estimates scatter by 6%.

use warpsmith_kernels::conv::Divisor;
use warpsmith_kernels::conv::dense::schedule::{Schedule, TEAM};
use warpsmith_kernels::conv::dense::sweep::Sweep;
use warpsmith_kernels::conv::dense::tiling::Gather;
use warpsmith_std::mma::Row;

use super::tiles::{Product, Tile};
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
/// Copying one element.
const COPY: f64 = 0.04;
/// What a block that is alone on its multiprocessor waits in each stage, and for each patch.
const STAGE_WAIT: f64 = 550.0;
const PATCH_WAIT: f64 = 1100.0;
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
/// Writing out one byte of a tile's sums. Patches, which write no vectors, take twice as long.
const SUM_BYTE: f64 = 0.0488;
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

/// What the time of a product depends on, besides the share.
#[derive(Clone, Copy)]
struct Work {
    product: Product,
    processors: usize,
    /// The stages of all tiles, and of one.
    total: usize,
    stages: usize,
    /// One stage's work, and the wait that other blocks can hide.
    stage: f64,
    wait: f64,
    /// The traffic that adds to the work, and that of the weights, which overlaps it.
    exposed: f64,
    weights: f64,
    /// Reading the operands once more for each further tile.
    rereading: f64,
}

impl Tile {
    /// The quickest way to share out a product that the tile was chosen for, and its clocks.
    pub fn schedule(&self, gpu: &Gpu, view: &Sweep, product: Product) -> (Schedule, f64) {
        let counts @ [down, across, stages] = self.counts(view, product);
        let work @ Work { processors, total, .. } = self.work(gpu, view, product, counts);
        let most = Scratch::COUNTERS.min(Scratch::TILE_BYTES / (2 * self.sum_bytes));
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
        let allowed = ways
            .chain(padded)
            .filter(|&(share, stages)| share % stages == 0 || can_share(tiles * stages, share));
        let timed = allowed.map(|(share, stages)| {
            (share, stages, self.clocks(&Work { total: tiles * stages, stages, ..work }, share))
        });
        let (share, stages, clocks) =
            timed.min_by(|a, b| a.2.total_cmp(&b.2)).expect("whole tiles are allowed");
        let total = tiles * stages;
        let [down, across, stages, share] =
            [down, across, stages, share].map(|count| Divisor::new(count as u32));
        (Schedule { down, across, stages, share, total: total as u32 }, clocks)
    }

    fn work(
        &self,
        gpu: &Gpu,
        view: &Sweep,
        product: Product,
        [down, across, stages]: [usize; 3],
    ) -> Work {
        let factor = |applies: bool, factor: f64| if applies { factor } else { 1.0 };
        let (taps, stride) = (f64::from(view.taps.get()), view.x.source.step);
        let (lines, wait) = match product {
            Product::Gradient => ((self.rows + self.columns) as f64, STAGE_WAIT),
            Product::Sweep if self.has_patches() => {
                (view.patch_lines(self.columns) as f64 / taps, STAGE_WAIT + PATCH_WAIT / taps)
            }
            Product::Sweep => (self.columns as f64, STAGE_WAIT),
        };
        let gather = match self.gather {
            Gather::Pixels => COPY,
            _ => {
                GATHER
                    * factor(self.run > 8, IN_LONG_RUNS)
                    * factor(self.split, SPLITTING)
                    * factor(stride > 1, STRIDING)
            }
        };
        let multiply = (self.rows * self.columns) as f64 / 4096.0
            * self.product_clocks
            * factor(self.warpgroups, BY_WARPGROUPS);

        let rows_read = view.y.taps.get().min(view.y.source.step);
        let pixels = view.positions as f64 * f64::from(rows_read) * f64::from(stride);
        let bytes =
            pixels * f64::from(view.groups * view.channels.get()) * self.element_bytes as f64;
        let targets = view.positions as f64 * f64::from(view.groups * view.rows.get());
        let moved = bytes + targets * self.element_bytes as f64;
        let (again, packed) = match product {
            Product::Sweep => {
                ((down - 1) as f64 * bytes, self.packed_len(view) as f64 * size_of::<Row>() as f64)
            }
            Product::Gradient if moved < traffic::CACHED_BYTES => (0.0, 0.0),
            Product::Gradient => {
                ((down - 1) as f64 * bytes + (across - 1) as f64 * (moved - bytes), 0.0)
            }
        };
        let share = if self.resident == 1 { EXPOSED } else { 0.0 };
        Work {
            product,
            processors: gpu.properties().multiprocessors as usize,
            total: view.groups as usize * down * across * stages,
            stages,
            stage: self.depth as f64 * (multiply + lines * gather),
            wait,
            exposed: share * traffic::moving::<u8>(gpu.properties(), moved as usize),
            weights: WEIGHTS * traffic::uncached(gpu.properties(), packed),
            rereading: traffic::uncached(gpu.properties(), again),
        }
    }

    /// The time of `work`, with `share` stages to a block.
    fn clocks(&self, work: &Work, share: usize) -> f64 {
        let Work { product, processors, total, stages, stage, wait, exposed, weights, rereading } =
            *work;
        let double_wait = if self.element_bytes == 8 { DOUBLE_WAIT } else { 0.0 };
        let blocks = total.div_ceil(share).div_ceil(processors);
        let round = |together: usize| together as f64 * stage + wait / together as f64;
        let (waves, last) = ((blocks - 1) / self.resident, (blocks - 1) % self.resident + 1);
        let in_step = stages.is_multiple_of(share);
        let straddles = usize::from(!in_step && !share.is_multiple_of(stages));
        let tiles = (share.div_ceil(stages) + straddles) as f64;
        let written =
            (blocks * self.sum_bytes * (1 + usize::from(self.has_patches()))) as f64 * tiles;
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
