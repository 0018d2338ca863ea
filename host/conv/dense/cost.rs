//! The cost model of tiles, which shares a product out among blocks.
//!
//! Its constants are in clocks. They are fitted to an H100's times for every tiling and several shares,
//! on ResNet-50's layers and 19 others at batch 1 and 32. In `f32` the estimates scatter by 7%.

use warpsmith_kernels::conv::Divisor;
use warpsmith_kernels::conv::dense::schedule::{Schedule, TEAM};
use warpsmith_kernels::conv::dense::sweep::Sweep;

use super::tiles::{Product, Tile};
use crate::Gpu;
use crate::conv::traffic;
use crate::device::Scratch;

/// A launch, and its first trip to memory.
pub const LAUNCH: f64 = 2340.0;
/// The time of a warpgroup's products, over that of warps'.
const BY_WARPGROUPS: f64 = 0.525;
/// Gathering one element, and the factors for long runs, for splitting it, and for a stride.
const GATHER: f64 = 0.117;
const IN_LONG_RUNS: f64 = 0.854;
const SPLITTING: f64 = 1.57;
const STRIDING: f64 = 1.17;
/// What a block that is alone on its multiprocessor waits in each stage, and for each patch.
const STAGE_WAIT: f64 = 588.0;
const PATCH_WAIT: f64 = 900.0;
/// Filling the pipeline, in stages.
const RAMP: f64 = 0.67;
/// Writing out one byte of a tile's sums. Patches, which write no vectors, take twice as long.
const SUM_BYTE: f64 = 0.0464;
/// Meeting the other blocks of a team.
const MEETING: f64 = 3100.0;
/// Reading one byte of another block's sums.
const PARTIAL_BYTE: f64 = 0.0181;

/// What the time of a product depends on, besides the share.
struct Work {
    processors: usize,
    /// The stages of all tiles, and of one.
    total: usize,
    stages: usize,
    /// One stage's work, and the wait that other blocks can hide.
    stage: f64,
    wait: f64,
    /// Reading the images once more for each further tile down.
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
        let shares = parts.into_iter().chain(even);
        let allowed = shares.filter(|&share| share % stages == 0 || total.div_ceil(share) <= most);
        let timed = allowed.map(|share| (share, self.clocks(&work, share)));
        let (share, clocks) =
            timed.min_by(|a, b| a.1.total_cmp(&b.1)).expect("whole tiles are allowed");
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
            Product::Sweep if self.patches => {
                (view.patch_lines(self.columns) as f64 / taps, STAGE_WAIT + PATCH_WAIT / taps)
            }
            Product::Sweep => (self.columns as f64, STAGE_WAIT),
        };
        let gather = GATHER
            * factor(self.run > 8, IN_LONG_RUNS)
            * factor(self.split, SPLITTING)
            * factor(stride > 1, STRIDING);
        let multiply = (self.rows * self.columns) as f64 / 4096.0
            * self.product_clocks
            * factor(self.warpgroups, BY_WARPGROUPS);

        let rows_read = view.y.taps.get().min(view.y.source.step);
        let pixels = view.positions as f64 * f64::from(rows_read) * f64::from(stride);
        let bytes =
            pixels * f64::from(view.groups * view.channels.get()) * self.element_bytes as f64;
        let again = if product == Product::Sweep { (down - 1) as f64 } else { 0.0 };
        Work {
            processors: gpu.properties().multiprocessors as usize,
            total: view.groups as usize * down * across * stages,
            stages,
            stage: self.depth as f64 * (multiply + lines * gather),
            wait,
            rereading: traffic::uncached(gpu.properties(), again * bytes),
        }
    }

    /// The time of `work`, with `share` stages to a block.
    fn clocks(&self, work: &Work, share: usize) -> f64 {
        let Work { processors, total, stages, stage, wait, rereading } = *work;
        let blocks = total.div_ceil(share).div_ceil(processors);
        let round = |together: usize| together as f64 * stage + wait / together as f64;
        let (waves, last) = ((blocks - 1) / self.resident, (blocks - 1) % self.resident + 1);
        let in_step = stages.is_multiple_of(share);
        let straddles = usize::from(!in_step && !share.is_multiple_of(stages));
        let tiles = (share.div_ceil(stages) + straddles) as f64;
        let written = (blocks * self.sum_bytes * (1 + usize::from(self.patches))) as f64 * tiles;
        let mut clocks = LAUNCH
            + (waves as f64 * round(self.resident) + round(last)) * (share as f64 + tiles * RAMP)
            + written * SUM_BYTE;
        let mut members = stages.div_ceil(share) + straddles;
        while members > 1 {
            clocks += MEETING + (members.min(TEAM as usize) * self.sum_bytes) as f64 * PARTIAL_BYTE;
            members = members.div_ceil(TEAM as usize);
        }
        // Blocks that are in step read the same pixels at the same time, and so find them in the cache.
        if in_step { clocks } else { traffic::overlap([clocks, rereading]) }
    }
}
