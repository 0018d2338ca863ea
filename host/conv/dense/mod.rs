//! The methods that multiply by every weight: tiles on tensor cores, and plain multiply-adds.

#[macro_use]
mod tiles;
mod cells;
mod cost;
mod gradient;
mod held;
mod sweep;

pub(super) use gradient::FilterGradient;
use tiles::{Product, Tile, Tiled};
use warpsmith_kernels::conv::dense::forward::{PACK_THREADS, dense_sweep, pack_filter};
use warpsmith_kernels::conv::dense::precision::UNIT;
use warpsmith_kernels::conv::dense::schedule::Schedule;
use warpsmith_kernels::conv::dense::sweep::Sweep;
use warpsmith_kernels::conv::dense::tiling::{
    DeepPatch, Flat, FlatPixels, LightPatch, Paired, Patch, Small, Square, Stem, Tall, Wide,
};
use warpsmith_kernels::conv::{Divisor, WideDivisor, fused};
use warpsmith_std::mma::Row;
use warpsmith_std::{Global, GlobalMut};

use super::scalar::{Direction, Scalar};
use super::{Csr, Element, Fused, Method, Options, Shape, traffic};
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

/// The tiles for one sweep.
#[derive(Debug)]
struct Pass<T: Element> {
    sweep: Sweep,
    tiled: Tiled<SweepParameters<T>>,
    /// For a source that those do not take. It reads the same packed weights.
    spare: Tiled<SweepParameters<T>>,
    clocks: f64,
}

impl<T: Element> Pass<T> {
    fn new(gpu: &Gpu, sweep: Sweep, options: Options) -> Option<Self> {
        let all = instances!(
            dense_sweep, T, gpu, options,
            split: [Small, Wide, Square, Flat, Stem, Patch],
            plain: [Small, Tall, Paired, Stem, LightPatch, DeepPatch],
            half: [FlatPixels],
            double: [Small]
        );
        let (tiled, clocks) = tiles::choose(gpu, all.clone(), &sweep, Product::Sweep, options)?;
        let packing = |tile: Tile| (tile.rows, tile.depth, tile.has_patches());
        let spares = all
            .into_iter()
            .filter(|it| it.tile.takes(1) && packing(it.tile) == packing(tiled.tile));
        let spare = match tiled.tile.takes(1) {
            true => tiled,
            false => tiles::choose(gpu, spares, &sweep, Product::Sweep, Options::new())?.0,
        };
        let clocks = cost::SLOWED * clocks * bulk::<T>(&sweep, &tiled.tile);
        Some(Self { sweep, tiled, spare, clocks })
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

/// The kernels of a forward pass or a data gradient, before any memory is spent.
pub(super) struct Passes<T: Element> {
    /// `None` if the scalar kernel was chosen.
    tiles: Option<Vec<Pass<T>>>,
    scalar: Scalar<T>,
    options: Options,
    /// What they should take, in an H100's clocks at full speed. Tiles are charged for their [`bulk`].
    pub clocks: f64,
}

impl<T: Element> Passes<T> {
    pub fn forward(gpu: &Gpu, shape: &Shape, options: Options) -> Self {
        let streaming = traffic::convolving::<T>(gpu.properties(), shape);
        let tiles = Pass::new(gpu, sweep::forward(shape), options)
            .map(|pass| (traffic::overlap([pass.clocks, streaming]), pass))
            .map(|(clocks, pass)| (vec![pass], clocks));
        Self::quicker(tiles, Scalar::new(gpu, shape, Direction::Forward, options), options)
    }

    /// A stride may have millions of phases. None is planned if their launches alone outlast the
    /// scalar kernel, or the clocks of another `rival`.
    pub fn backward(gpu: &Gpu, shape: &Shape, options: Options, rival: f64) -> Self {
        let (device, scalar) =
            (gpu.properties(), Scalar::new(gpu, shape, Direction::Backward, options));
        let launches = sweep::backward_count(shape) as f64 * cost::LAUNCH;
        let plan = |()| {
            let passes = sweep::backward(shape).into_iter().map(|it| Pass::new(gpu, it, options));
            let passes = passes.collect::<Option<Vec<_>>>()?;
            let clocks = passes.iter().map(|pass| pass.clocks).sum();
            let clocks = match shape.stride {
                [1, 1] => traffic::overlap([clocks, traffic::convolving::<T>(device, shape)]),
                // Each sweep writes a part of every sector. On ResNet-50's layers that adds 2 to 5 writings.
                _ => clocks + 3.0 * traffic::moving::<T>(device, shape.input_len()),
            };
            Some((passes, clocks))
        };
        let tiles = prefer(options, Some(((), launches)), rival.min(scalar.clocks));
        Self::quicker(tiles.and_then(|(it, _)| plan(it)), scalar, options)
    }

    fn quicker(tiles: Option<(Vec<Pass<T>>, f64)>, scalar: Scalar<T>, options: Options) -> Self {
        let (tiles, clocks) = prefer(options, tiles, scalar.clocks).unzip();
        Self { tiles, clocks: clocks.unwrap_or(scalar.clocks), scalar, options }
    }

    /// Lays `filter` out as the kernels read it.
    pub fn prepare(self, gpu: &Gpu, filter: &Csr<T>) -> Result<Dense<T>> {
        let packed = match self.tiles {
            None => Packed::Scalar(self.scalar.room(gpu)?, self.scalar.into()),
            Some(passes) => {
                gpu.reserve_tiles()?;
                let with_room =
                    |pass: Pass<T>| Ok((gpu.zeros(pass.tiled.tile.packed_len(&pass.sweep))?, pass));
                Packed::Tiles(passes.into_iter().map(with_room).collect::<Result<_>>()?)
            }
        };
        let faster = tiles::is_faster::<T>(gpu, self.options);
        let len = filter.size().iter().product();
        let is_full = filter.is_sorted() && filter.entries() == len;
        let mut dense = Dense { packed, room: gpu.zeros(if is_full { 0 } else { len })?, faster };
        dense.set_weights(gpu, filter)?;
        Ok(dense)
    }
}

/// [`Passes`] that are ready to launch.
#[derive(Debug)]
pub(super) struct Dense<T: Element> {
    packed: Packed<T>,
    /// For the filter's dense form. It is empty if the values of the CSR form are that.
    room: Buffer<T>,
    faster: bool,
}

/// Kernels, each with the weights as it reads them.
#[derive(Debug)]
enum Packed<T: Element> {
    Tiles(Vec<(Buffer<Row>, Pass<T>)>),
    Scalar(Buffer<T::Accumulator>, Box<Scalar<T>>),
}

impl<T: Element> Dense<T> {
    pub fn method(&self) -> Method {
        match self.packed {
            Packed::Tiles(_) => Method::Dense,
            Packed::Scalar(..) => Method::Scalar,
        }
    }

    /// Queues the packing of `filter`, which has the planned pattern.
    pub fn set_weights(&mut self, gpu: &Gpu, filter: &Csr<T>) -> Result<()> {
        let mut weights = filter.values();
        if !self.room.is_empty() {
            gpu.to_dense_into(filter, &mut self.room)?;
            weights = self.room.view();
        }
        let passes = match &mut self.packed {
            Packed::Tiles(passes) => passes,
            // SAFETY: both arrays were made for it.
            Packed::Scalar(packed, scalar) => return unsafe { scalar.pack(gpu, weights, packed) },
        };
        let kernel = match self.faster {
            true => pack_filter::<T::Faster>(),
            false => pack_filter::<T::Baseline>(),
        };
        for (packed, Pass { sweep, tiled: Tiled { tile, .. }, .. }) in passes {
            let launch =
                Launch::covering(packed.len() / tile.planes * (tile.depth / UNIT), PACK_THREADS);
            let view = tile.view(sweep);
            let (schedule, _) = tile.schedule(gpu, &view, Product::Sweep);
            let (rows, units, run) =
                (Divisor::new(tile.rows as u32), (tile.depth / UNIT) as u32, tile.run as u32);
            let runs =
                WideDivisor::new(schedule.stages.get() as usize * tile.depth / tile.run.max(UNIT));
            // SAFETY: the weights fit the sweep, and `packed` has those stages.
            unsafe {
                gpu.run(kernel, launch, (view, schedule, rows, units, run, runs, weights, packed))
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
        let passes = match &self.packed {
            Packed::Tiles(passes) => passes,
            Packed::Scalar(packed, scalar) => {
                // SAFETY: as the caller promises.
                return unsafe { scalar.run(gpu, batch, packed.view(), source, fused, target) };
            }
        };
        let planes = |sweep: &Sweep| batch * (sweep.groups * sweep.rows.get()) as usize;
        let reached =
            passes.iter().map(|(_, Pass { sweep, .. })| planes(sweep) * sweep.plane.get());
        if reached.sum::<usize>() < target.len() {
            target.fill_bytes(0)?;
        }
        for (packed, pass) in passes {
            let sweep = Sweep { positions: batch * pass.sweep.plane.get(), ..pass.sweep };
            let Tiled { kernel, tile } =
                if pass.tiled.tile.takes(source.address()) { pass.tiled } else { pass.spare };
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
