//! The tiles that each precision has, and the choice of one for a product.

use warpsmith_kernels::conv::Divisor;
use warpsmith_kernels::conv::dense::precision::{Precision, Sum, UNIT};
use warpsmith_kernels::conv::dense::schedule::Schedule;
use warpsmith_kernels::conv::dense::sweep::{Sweep, Track};
use warpsmith_kernels::conv::dense::tile::Stage;
use warpsmith_kernels::conv::dense::tiling::{Gather, Tiling};
use warpsmith_kernels::conv::dense::{copied, patch, slices};
use warpsmith_std::memory::BulkCopies;
use warpsmith_std::mma::Row;
use warpsmith_std::warpgroup::NARROW;

use super::cells;
use crate::conv::{Element, MAX_EXTENT, Options};
use crate::{Gpu, Kernel, Launch};

/// Lists, as [`Tiled`], the instances of a kernel that multiply `$t` as the `$options` allow.
///
/// The tilings are listed apart for split `f32`, for the other precisions that sum in `f32`, for what
/// 2-byte types add to those, for `f64`, and for what TF32 adds. That spares the build the CPU forms of instances that do not exist.
macro_rules! instances {
    ($kernel:ident, $t:ident, $gpu:expr, $options:expr, $($tilings:tt)*) => {
        match tiles::is_faster::<$t>($gpu, $options) {
            true => instances!(@of $kernel, $t::Faster, $($tilings)*),
            false => instances!(@of $kernel, $t::Baseline, $($tilings)*),
        }
    };
    (@of $kernel:ident, $p:ty, split: [$($split:ty),*], plain: [$($plain:ty),*], half: [$($half:ty),*], double: [$($double:ty),*] $(, tf32: [$($tf32:ty),*])?) => {{
        use warpsmith_kernels::conv::dense::precision::Precision;
        if const { <$p>::SPLIT } {
            vec![$(Tiled::new::<$p, $split>($kernel::<$p, $split>())),*]
        } else if const { <$p>::PARTS == 1 } {
            vec![$(Tiled::new::<$p, $plain>($kernel::<$p, $plain>()),)* $(Tiled::new::<$p, $half>($kernel::<$p, $half>())),*]
        } else if const { <$p>::FORMAT.is_some() } {
            vec![$(Tiled::new::<$p, $plain>($kernel::<$p, $plain>()),)* $($(Tiled::new::<$p, $tf32>($kernel::<$p, $tf32>())),*)?]
        } else {
            vec![$(Tiled::new::<$p, $double>($kernel::<$p, $double>())),*]
        }
    }};
}

/// Whether `T`'s faster precision may be used: TF32 if it is asked for, and sm_90's `f64` if it is there.
pub fn is_faster<T: Element>(gpu: &Gpu, options: Options) -> bool {
    match size_of::<T>() {
        8 => gpu.properties().compute_capability >= (9, 0),
        _ => options.tf32,
    }
}

/// The sizes of one precision's tiling, as [`Tiling`] and [`Stage`] have them.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub run: usize,
    pub planes: usize,
    pub resident: usize,
    pub warpgroups: bool,
    pub gather: Gather,
    pub whole_units: bool,
    /// The columns of each warpgroup, and whether they can be fewer.
    pub width: usize,
    pub narrows: bool,
    pub phased: bool,
    pub squares: bool,
    pub split: bool,
    pub element_bytes: usize,
    pub sum_bytes: usize,
    pub product_clocks: f64,
    threads: usize,
    tile_bytes: usize,
    shared_bytes: usize,
}

/// A kernel, and its tile.
#[derive(Clone, Copy, Debug)]
pub struct Tiled<A> {
    pub kernel: Kernel<A>,
    pub tile: Tile,
}

impl<A> Tiled<A> {
    pub fn new<P: Precision, S: Tiling>(kernel: Kernel<A>) -> Self {
        let tile = Tile {
            rows: S::ROWS,
            columns: S::COLUMNS,
            depth: Stage::<P, S>::DEPTH,
            run: Stage::<P, S>::RUN,
            planes: Stage::<P, S>::PLANES,
            resident: S::RESIDENT,
            warpgroups: S::WARPGROUPS,
            gather: S::GATHER,
            whole_units: S::WHOLE_UNITS,
            width: 128,
            narrows: Stage::<P, S>::NARROWS,
            phased: S::PHASED,
            squares: S::SQUARES,
            split: P::SPLIT,
            element_bytes: size_of::<P::Element>(),
            sum_bytes: S::ROWS * S::COLUMNS * size_of::<Sum<P>>(),
            product_clocks: P::CLOCKS,
            threads: S::THREADS,
            tile_bytes: Stage::<P, S>::TILE_BYTES,
            shared_bytes: if S::PATCHES {
                Stage::<P, S>::TILE_BYTES
            } else {
                Stage::<P, S>::SHARED_BYTES
            },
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

/// The quickest instance for a filter gradient, and its clocks. There is none for 2^31 stages or more.
pub fn choose<A>(
    gpu: &Gpu,
    all: impl IntoIterator<Item = Tiled<A>>,
    sweep: &Sweep,
    options: Options,
) -> Option<(Tiled<A>, f64)> {
    let timed = all.into_iter().filter_map(|Tiled { kernel, tile }| {
        kernel.symbol().filter(|&symbol| options.kernel.is_none_or(|only| only == symbol))?;
        let tile = tile.fit(gpu, sweep, Product::Gradient)?;
        Some((Tiled { kernel, tile }, tile.schedule(gpu, sweep, Product::Gradient).1))
    });
    timed.min_by(|a, b| a.1.total_cmp(&b.1))
}

/// Whether the positions of `sweep` are its source's pixels, and each plane is whole units.
pub fn is_pointwise(sweep: &Sweep) -> bool {
    has_pixels_in(sweep, UNIT)
}

/// Whether the positions of `sweep` are its source's pixels, and each plane is whole vectors of that `width`.
pub fn has_pixels_in(sweep: &Sweep, width: usize) -> bool {
    let is_plain = |track: &Track| {
        (track.taps.get(), track.source.first, track.positions.get()) == (1, 0, track.source_side)
            && (track.source.step == 1 || track.source_side == 1)
    };
    is_plain(&sweep.y) && is_plain(&sweep.x) && sweep.plane.get().is_multiple_of(width)
}

impl Tile {
    pub fn has_patches(&self) -> bool {
        matches!(self.gather, Gather::Patches(_) | Gather::Slices(_))
    }

    /// The same tile with narrow warpgroups, if it can have them.
    pub fn narrowed(self) -> Option<Self> {
        self.narrows.then_some(Self {
            columns: self.columns / self.width * NARROW,
            width: NARROW,
            ..self
        })
    }

    fn needs_hopper(&self) -> bool {
        self.warpgroups || matches!(self.gather, Gather::Streams(_))
    }

    /// Whether it can read arrays at these `addresses`.
    pub fn takes(&self, addresses: u64) -> bool {
        self.gather != Gather::Pixels || addresses.is_multiple_of(size_of::<Row>() as u64)
    }

    /// The tile with the shared memory that it needs for `sweep`, if it can make that product on `gpu`.
    pub fn fit(mut self, gpu: &Gpu, sweep: &Sweep, product: Product) -> Option<Self> {
        let room = gpu.properties().max_shared_bytes as usize - BulkCopies::SHARED_BYTES;
        if self.has_patches() {
            let rows = self.patch_rows(&cells::of(sweep)?)?;
            self.shared_bytes = self.shared_bytes.max(rows * size_of::<Row>());
        }
        let is_whole = |planes: Divisor| (planes.get() as usize).is_multiple_of(UNIT);
        let whole = is_whole(sweep.channels) && (product == Product::Sweep || is_whole(sweep.rows));
        let [down, across, stages] = self.counts(&self.view(sweep), product);
        if (self.gather, product) == (Gather::Pixels, Product::Sweep) {
            // A shallow product leaves buffers empty, and their room goes to more blocks.
            let buffer = (self.rows + self.columns) * self.planes * size_of::<Row>();
            let needed = copied::ALIGNMENT + copied::BUFFERS.min(stages) * buffer;
            self.shared_bytes = needed.max(self.tile_bytes);
        }
        if self.has_patches() || self.gather == Gather::Pixels {
            // The driver keeps 1 KiB for each block.
            self.resident = self.resident.min((room + 1024) / (self.shared_bytes + 1024));
        }
        let total = (sweep.groups as usize * down).saturating_mul(across).saturating_mul(stages);
        let runs = self.shared_bytes <= room
            && (!self.needs_hopper() || gpu.properties().compute_capability == (9, 0));
        let suits = match self.gather {
            Gather::Pixels => is_pointwise(sweep),
            Gather::Dots => has_pixels_in(sweep, 1) && sweep.plane.get() == 1,
            _ => whole || !self.whole_units,
        };
        (runs && suits && total <= MAX_EXTENT).then_some(self)
    }

    /// The rows of shared memory that its buffers take for a sweep over `cells`, if it can stage that.
    fn patch_rows(&self, cells: &Sweep) -> Option<usize> {
        let lines = cells.patch_lines(self.columns);
        let Gather::Slices(held) = self.gather else {
            return Some((patch::BUFFERS * self.rows + lines) * self.planes);
        };
        let [stages, buffers] = slices::buffers(self.split).map(|count| count as usize);
        let suits = [cells.y.taps.get(), cells.x.taps.get()] == [slices::SIDE; 2]
            && lines * self.run / UNIT <= held * self.threads;
        suits.then_some(
            stages * self.rows * self.planes + buffers * lines * self.planes / slices::TAPS,
        )
    }

    /// `sweep` as the tile's kernel takes it, and as its other methods do.
    pub fn view(&self, sweep: &Sweep) -> Sweep {
        if self.has_patches() {
            cells::of(sweep).expect("the tile was fitted to it")
        } else {
            *sweep
        }
    }

    /// The tiles down and across a group's product, and the stages of each.
    pub fn counts(&self, sweep: &Sweep, product: Product) -> [usize; 3] {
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

    pub fn launch(&self, schedule: &Schedule) -> Launch {
        let blocks = schedule.total.div_ceil(schedule.share.get()) << schedule.turns;
        Launch::new(blocks, self.threads).shared_bytes(self.shared_bytes)
    }
}
