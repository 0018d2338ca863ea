//! The tiles that each precision has, and the cost model that picks one and shares out its work.

use warpsmith_kernels::conv::Divisor;
use warpsmith_kernels::conv::dense::precision::{Precision, Sum};
use warpsmith_kernels::conv::dense::schedule::{Schedule, TEAM};
use warpsmith_kernels::conv::dense::sweep::Sweep;
use warpsmith_kernels::conv::dense::tile::{Stage, Tiling};

use crate::conv::{Element, MAX_EXTENT, Options};
use crate::device::Scratch;
use crate::{Gpu, Kernel, Launch};

/// Lists, as [`Tiled`], the instances of a kernel that multiply `$t` as the `$options` allow.
///
/// The second list of tilings is for precisions that have them all. Leaving it out for the others
/// spares the build their CPU forms.
macro_rules! instances {
    ($kernel:ident, $t:ident, $gpu:expr, $options:expr, $common:tt, $rest:tt) => {
        match tiles::is_faster::<$t>($gpu, $options) {
            true => instances!(@of $kernel, $t::Faster, $common, $rest),
            false => instances!(@of $kernel, $t::Baseline, $common, $rest),
        }
    };
    (@of $kernel:ident, $p:ty, [$($common:ty),*], [$($rest:ty),*]) => {{
        let mut all = vec![$(Tiled::new::<$p, $common>($kernel::<$p, $common>())),*];
        if const { <$p as warpsmith_kernels::conv::dense::precision::Precision>::ALL_TILINGS } {
            all.extend([$(Tiled::new::<$p, $rest>($kernel::<$p, $rest>())),*]);
        }
        all
    }};
}

// The model's constants, in clocks, are fitted to ResNet-50's layers at batch 1 and 32 on an H100.

/// Gathering one element.
const GATHER: f64 = 0.18;
/// Starting and finishing a tile, in stages. Starting a block takes a third as much.
const TILE_STAGES: f64 = 1.5;
/// Meeting the other blocks of a team.
const MEETING: f64 = 3000.0;
/// Reading one byte of another block's sums.
const PARTIAL_BYTE: f64 = 0.025;
/// A launch, and its first trip to memory.
pub const LAUNCH: f64 = 3500.0;

/// Whether `T`'s faster precision may be used: TF32 if it is asked for, and sm_90's `f64` if it is there.
pub fn is_faster<T: Element>(gpu: &Gpu, options: Options) -> bool {
    match size_of::<T>() {
        8 => gpu.properties().compute_capability >= (9, 0),
        _ => options.tf32,
    }
}

/// The sizes of one precision's tiling.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub rows: usize,
    columns: usize,
    depth: usize,
    pub units: usize,
    pub run: usize,
    pub planes: usize,
    threads: usize,
    resident: usize,
    shared_bytes: usize,
    sum_bytes: usize,
    /// The clocks of one stage's products, on a full multiprocessor.
    multiplying: f64,
}

/// A kernel, and its tile.
#[derive(Clone, Copy, Debug)]
pub struct Tiled<A> {
    pub kernel: Kernel<A>,
    pub tile: Tile,
}

impl<A> Tiled<A> {
    pub fn new<P: Precision, S: Tiling>(kernel: Kernel<A>) -> Self {
        let depth = Stage::<P, S>::DEPTH;
        let tile = Tile {
            rows: S::ROWS,
            columns: S::COLUMNS,
            depth,
            units: Stage::<P, S>::UNITS,
            run: S::RUN,
            planes: Stage::<P, S>::PLANES,
            threads: S::THREADS,
            resident: S::RESIDENT,
            shared_bytes: Stage::<P, S>::SHARED_BYTES,
            sum_bytes: S::ROWS * S::COLUMNS * size_of::<Sum<P>>(),
            multiplying: (S::ROWS * S::COLUMNS * depth / 4096) as f64 * P::CLOCKS,
        };
        Self { kernel, tile }
    }
}

/// Which of a sweep's two products is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    /// Weights times windows.
    Sweep,
    /// The target's gradient times windows.
    Gradient,
}

/// The instance that should be the quickest, and its clocks. There is none for 2^31 stages or more.
pub fn choose<A>(
    gpu: &Gpu,
    all: Vec<Tiled<A>>,
    sweep: &Sweep,
    product: Product,
) -> Option<(Tiled<A>, f64)> {
    let usable = all.into_iter().filter(|Tiled { kernel, tile }| {
        let [down, across, stages] = tile.counts(sweep, product);
        let total = (sweep.groups as usize * down).saturating_mul(across).saturating_mul(stages);
        let fits = tile.shared_bytes <= gpu.properties().max_shared_bytes as usize;
        kernel.symbol().is_some() && fits && total <= MAX_EXTENT
    });
    let timed = usable.map(|tiled| (tiled.tile.schedule(gpu, sweep, product).1, tiled));
    timed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(clocks, tiled)| (tiled, clocks))
}

impl Tile {
    /// The tiles down and across a group's product, and the stages of each.
    fn counts(&self, sweep: &Sweep, product: Product) -> [usize; 3] {
        let window =
            (sweep.channels.get() as usize).next_multiple_of(self.run) * sweep.taps.get() as usize;
        // An empty batch is planned as one position, and never launched.
        let (width, depth) = match product {
            Product::Sweep => (sweep.positions.max(1), window),
            Product::Gradient => (window, sweep.positions.max(1)),
        };
        [
            (sweep.rows.get() as usize).div_ceil(self.rows),
            width.div_ceil(self.columns),
            depth.div_ceil(self.depth),
        ]
    }

    /// The rows of 16 bytes that a sweep's packed weights take.
    pub fn packed_len(&self, sweep: &Sweep) -> usize {
        let [down, _, stages] = self.counts(sweep, Product::Sweep);
        sweep.groups as usize * down * stages * self.planes * self.rows
    }

    /// The quickest way to share out a product that [`choose`] has accepted, and its clocks.
    pub fn schedule(&self, gpu: &Gpu, sweep: &Sweep, product: Product) -> (Schedule, f64) {
        let [down, across, stages] = self.counts(sweep, product);
        let total = sweep.groups as usize * down * across * stages;
        let processors = gpu.properties().multiprocessors as usize;
        let most = Scratch::COUNTERS.min(Scratch::TILE_BYTES / (2 * self.sum_bytes));
        // An even share for each block that the GPU holds, or one or a few blocks to a tile.
        let even = (1..=self.resident).map(|blocks| total.div_ceil(most.min(blocks * processors)));
        // Longer shares read their images again from memory: 156 us against 114 on a 1 by 1 layer.
        let even = even.filter(|&share| share < 2 * stages);
        let parts = [1, 2, 3, 4, 6, 8].map(|parts| stages.div_ceil(parts));
        let shares = parts.into_iter().chain(even);
        let allowed = shares.filter(|&share| share % stages == 0 || total.div_ceil(share) <= most);
        let timed =
            allowed.map(|share| (share, self.clocks(product, processors, [total, stages, share])));
        let (share, clocks) =
            timed.min_by(|a, b| a.1.total_cmp(&b.1)).expect("whole tiles are allowed");
        let [down, across, stages, share] =
            [down, across, stages, share].map(|count| Divisor::new(count as u32));
        (Schedule { down, across, stages, share, total: total as u32 }, clocks)
    }

    /// The time of `total` stages, with `stages` to a tile and `share` to a block.
    fn clocks(
        &self,
        product: Product,
        processors: usize,
        [total, stages, share]: [usize; 3],
    ) -> f64 {
        let gathered = self.columns + if product == Product::Gradient { self.rows } else { 0 };
        let stage = self.multiplying + (gathered * self.depth) as f64 * GATHER;
        // A multiprocessor that is not full loses part of the overlap between its blocks.
        let (blocks, resident) = (total.div_ceil(share).div_ceil(processors), self.resident);
        let last = (blocks - 1) % resident + 1;
        let turns = (blocks - last) as f64 + ((last + 1) * resident) as f64 / (resident + 1) as f64;
        let straddles = !share.is_multiple_of(stages) && !stages.is_multiple_of(share);
        let tiles = (share.div_ceil(stages) + usize::from(straddles)) as f64;
        let mut clocks = LAUNCH + turns * (share as f64 + (tiles + 0.3) * TILE_STAGES) * stage;
        let mut members = stages.div_ceil(share) + usize::from(straddles);
        while members > 1 {
            clocks += MEETING + (members.min(TEAM as usize) * self.sum_bytes) as f64 * PARTIAL_BYTE;
            members = members.div_ceil(TEAM as usize);
        }
        clocks
    }

    pub fn launch(&self, schedule: &Schedule) -> Launch {
        let blocks = schedule.total.div_ceil(schedule.share.get());
        Launch::new(blocks, self.threads).shared_bytes(self.shared_bytes)
    }
}
