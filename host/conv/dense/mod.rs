//! The methods that multiply by every weight: tiles on tensor cores, and plain multiply-adds.

#[macro_use]
mod tiles;
mod cells;
mod cost;
mod gradient;
mod sweep;

pub(super) use gradient::{FilterGradient, pick, sum_planes};
use tiles::{Product, Tile, Tiled};
use warpsmith_kernels::conv::dense::forward::{PACK_THREADS, dense_sweep, pack_filter};
use warpsmith_kernels::conv::dense::precision::UNIT;
use warpsmith_kernels::conv::dense::scalar::{ROWS, THREADS, scalar_sweep};
use warpsmith_kernels::conv::dense::schedule::Schedule;
use warpsmith_kernels::conv::dense::sweep::Sweep;
use warpsmith_kernels::conv::dense::tiling::{
    DeepPatch, Flat, LightPatch, Paired, Patch, Small, Square, Stem, Tall, Wide,
};
use warpsmith_kernels::conv::{Divisor, fused};
use warpsmith_std::mma::Row;
use warpsmith_std::{Global, GlobalMut};

use super::{Csr, Element, Fused, Method, Options, Shape};
use crate::{Buffer, Gpu, Launch, Result, View, ViewMut};

type SweepParameters<T> = (
    Sweep,
    Schedule,
    Global<Row>,
    Global<T>,
    fused::Fused<T>,
    GlobalMut<T>,
    u32,
    GlobalMut<<T as Element>::Accumulator>,
    GlobalMut<u32>,
);

/// The choice of a kernel for one sweep.
#[derive(Debug)]
struct Pass<T: Element> {
    sweep: Sweep,
    /// `None` for the scalar kernel.
    tiled: Option<Tiled<SweepParameters<T>>>,
    clocks: f64,
}

impl<T: Element> Pass<T> {
    fn new(gpu: &Gpu, sweep: Sweep, options: Options) -> Self {
        let all = instances!(
            dense_sweep, T, gpu, options,
            split: [Small, Wide, Square, Flat, Stem, Patch],
            plain: [Small, Tall, Paired, Stem, LightPatch, DeepPatch],
            double: [Small]
        );
        let on_scalars = scalar_clocks(gpu, &sweep);
        let on_tiles = tiles::choose(gpu, all, &sweep, Product::Sweep, options)
            .map(|(tiled, clocks)| (tiled, clocks * bulk::<T>(&sweep, &tiled.tile)));
        match prefer(options, on_tiles, on_scalars) {
            Some((tiled, clocks)) => Self { sweep, tiled: Some(tiled), clocks },
            None => Self { sweep, tiled: None, clocks: on_scalars },
        }
    }
}

/// How many times as quick as other methods the tiles must be, to be worth their packed weights.
///
/// A group of one filter is packed as 64. Up to 8 times the filter's size, or 64 MiB, is not counted.
fn bulk<T>(sweep: &Sweep, tile: &Tile) -> f64 {
    let tap_bytes = (sweep.groups * sweep.rows.get()) as f64
        * f64::from(sweep.channels.get())
        * size_of::<T>() as f64;
    let window = f64::from(sweep.y.weight_side * sweep.x.weight_side);
    // The phases of a stride share the allowance as they share the taps.
    let allowed = (8.0 * tap_bytes).max(f64::from(64 << 20) / window) * f64::from(sweep.taps.get());
    (tile.packed_len(sweep) as f64 * size_of::<Row>() as f64 / allowed).max(1.0)
}

/// The `tiles` and their clocks, unless the scalar kernel is forced or is the quicker.
fn prefer<K>(options: Options, tiles: Option<(K, f64)>, on_scalars: f64) -> Option<(K, f64)> {
    tiles.filter(|&(_, on_tiles)| match options.method {
        Some(Method::Scalar) => false,
        Some(Method::Dense) => true,
        _ => on_tiles <= on_scalars,
    })
}

fn scalar_blocks(sweep: &Sweep) -> (usize, usize) {
    let bands = ((sweep.groups * sweep.rows.get()) as usize).div_ceil(ROWS);
    (bands, sweep.positions.div_ceil(THREADS as usize))
}

fn scalar_clocks(gpu: &Gpu, sweep: &Sweep) -> f64 {
    let (bands, blocks) = scalar_blocks(sweep);
    let blocks = (bands * blocks).div_ceil(gpu.properties().multiprocessors as usize) as f64;
    // On an H100 a tap takes a block 190 clocks, and never less than its reads, which take 600.
    let taps = f64::from(sweep.channels.get() * sweep.taps.get()) + 3.0;
    cost::LAUNCH + taps * (190.0 * blocks).max(600.0)
}

/// The sweeps of a forward pass or a data gradient, each with its kernel, before any memory is spent.
pub(super) struct Passes<T: Element> {
    passes: Vec<Pass<T>>,
    options: Options,
}

impl<T: Element> Passes<T> {
    pub fn forward(gpu: &Gpu, shape: &Shape, options: Options) -> Self {
        Self { passes: vec![Pass::new(gpu, sweep::forward(shape), options)], options }
    }

    pub fn backward(gpu: &Gpu, shape: &Shape, options: Options) -> Self {
        let passes = sweep::backward(shape).into_iter().map(|sweep| Pass::new(gpu, sweep, options));
        Self { passes: passes.collect(), options }
    }

    /// Less than the [`Self::clocks`] of [`Self::backward`], found without planning each of its sweeps.
    pub fn backward_launches(shape: &Shape) -> f64 {
        sweep::backward_count(shape) as f64 * cost::LAUNCH
    }

    /// The time that they should take, in an H100's clocks at full speed. Under this load it has 1,790
    /// a microsecond, and not 1,980. Tiles are charged for their [`bulk`].
    pub fn clocks(&self) -> f64 {
        self.passes.iter().map(|pass| pass.clocks).sum::<f64>() * 1980.0 / 1790.0
    }

    /// Lays `filter` out as the kernels read it.
    pub fn prepare(self, gpu: &Gpu, filter: &Csr<T>) -> Result<Dense<T>> {
        let with_room = |pass: Pass<T>| {
            let mut len = 0;
            if let Some(Tiled { tile, .. }) = pass.tiled {
                gpu.reserve_tiles()?;
                len = tile.packed_len(&pass.sweep);
            }
            Ok((pass, gpu.zeros(len)?))
        };
        let passes = self.passes.into_iter().map(with_room).collect::<Result<_>>()?;
        let faster = tiles::is_faster::<T>(gpu, self.options);
        let mut dense =
            Dense { passes, weights: gpu.zeros(filter.size().iter().product())?, faster };
        dense.set_weights(gpu, filter)?;
        Ok(dense)
    }
}

/// [`Passes`] that are ready to launch.
#[derive(Debug)]
pub(super) struct Dense<T: Element> {
    /// Each with its packed weights, if it runs on tiles.
    passes: Vec<(Pass<T>, Buffer<Row>)>,
    weights: Buffer<T>,
    faster: bool,
}

impl<T: Element> Dense<T> {
    pub fn method(&self) -> Method {
        let tiled = self.passes.iter().any(|(pass, _)| pass.tiled.is_some());
        if tiled { Method::Dense } else { Method::Scalar }
    }

    /// Queues the packing of `filter`, which has the planned size.
    pub fn set_weights(&mut self, gpu: &Gpu, filter: &Csr<T>) -> Result<()> {
        gpu.to_dense_into(filter, &mut self.weights)?;
        let kernel = match self.faster {
            true => pack_filter::<T::Faster>(),
            false => pack_filter::<T::Baseline>(),
        };
        for (Pass { sweep, tiled, .. }, packed) in &mut self.passes {
            let Some(Tiled { tile, .. }) = tiled else { continue };
            let launch = Launch::new(packed.len() / (tile.planes * tile.rows), PACK_THREADS);
            let view = tile.view(sweep);
            let (schedule, _) = tile.schedule(gpu, &view, Product::Sweep);
            let (rows, units, run) =
                (Divisor::new(tile.rows as u32), (tile.depth / UNIT) as u32, tile.run as u32);
            // SAFETY: the weights fit the sweep, and `packed` has a stage for each block.
            unsafe {
                gpu.run(kernel, launch, (view, schedule, rows, units, run, &self.weights, packed))
            }?;
        }
        Ok(())
    }

    /// Queues the sweeps of `batch` images. Pixels of `target` that they do not reach become zero.
    ///
    /// # Safety
    /// The arrays are `gpu`'s, and fit the planned shape with that batch, which is not empty.
    pub unsafe fn run(
        &self,
        gpu: &Gpu,
        batch: usize,
        source: View<T>,
        fused: Fused<T>,
        mut target: ViewMut<T>,
    ) -> Result<()> {
        let planes = |sweep: &Sweep| batch * (sweep.groups * sweep.rows.get()) as usize;
        let reached =
            self.passes.iter().map(|(Pass { sweep, .. }, _)| planes(sweep) * sweep.plane.get());
        if reached.sum::<usize>() < target.len() {
            target.fill_bytes(0)?;
        }
        for (pass, packed) in &self.passes {
            let sweep = Sweep { positions: batch * pass.sweep.plane.get(), ..pass.sweep };
            let Some(Tiled { kernel, tile }) = pass.tiled else {
                let (bands, blocks) = scalar_blocks(&sweep);
                let launch = Launch::new(bands * blocks, THREADS);
                let arguments =
                    (sweep, Divisor::new(blocks as u32), &self.weights, source, fused, &mut target);
                // SAFETY: the caller vouches for the arrays, and the grid covers the rows and positions.
                unsafe { gpu.run(scalar_sweep::<T>(), launch, arguments) }?;
                continue;
            };
            let addresses =
                target.view().address() | fused.residual.map_or(0, |view| view.address());
            let vectors = planes(&sweep) * sweep.plane.get() == target.len()
                && sweep.plane.get().is_multiple_of(4)
                && addresses.is_multiple_of(16);
            let view = tile.view(&sweep);
            let (schedule, _) = tile.schedule(gpu, &view, Product::Sweep);
            let scratch = &mut *gpu.scratch();
            let (partials, counters) = (scratch.tiles.view_mut().cast()?, &mut scratch.counters);
            let arguments = (
                view,
                schedule,
                packed,
                source,
                fused,
                &mut target,
                u32::from(vectors),
                partials,
                counters,
            );
            // SAFETY: as above. The weights are packed for this tile, and a schedule keeps to the scratch.
            unsafe { gpu.run(kernel, tile.launch(&schedule), arguments) }?;
        }
        Ok(())
    }
}
