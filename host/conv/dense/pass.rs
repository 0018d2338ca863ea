//! The tiles of a forward pass, or of a few phases of a data gradient.

use bytemuck::Zeroable;
use warpsmith_kernels::conv::dense::forward::{
    PACK_THREADS, Phase, Phases, SCALARS, SQUARES, VECTORS, dense_sweep,
};
use warpsmith_kernels::conv::dense::precision::UNIT;
use warpsmith_kernels::conv::dense::schedule::Schedule;
use warpsmith_kernels::conv::dense::sweep::{Sweep, Track};
use warpsmith_kernels::conv::dense::tiling::{
    BroadSlices, DeepPatch, Dots, Flat, FlatPixels, FlatSlices, FlatStream, LightPatch, LightStem,
    Paired, Patch, Small, SmallSlices, Square, SquareSlices, SquareStream, Stem, Wide,
};
use warpsmith_kernels::conv::{Divisor, WideDivisor, fused};
use warpsmith_std::memory::VECTOR_BYTES;
use warpsmith_std::mma::Row;
use warpsmith_std::{Global, GlobalMut};

use super::cost::{self, Setting};
use super::tiles::{self, Product, Tile, Tiled};
use crate::conv::{Element, Fused, Options, traffic};
use crate::{Buffer, Gpu, Kernel, Launch, Result, View, ViewMut};

type Parameters<T> = (
    Phases,
    Global<Row>,
    Global<T>,
    fused::Fused<T>,
    GlobalMut<T>,
    GlobalMut<<T as Element>::Accumulator>,
    GlobalMut<u32>,
);

type Packing<T> = (Sweep, Schedule, Divisor, Divisor, u32, WideDivisor, Global<T>, GlobalMut<Row>);

/// The tiles for some sweeps, which one launch takes if the tiles are phased.
#[derive(Debug)]
pub struct Pass<T: Element> {
    sweeps: Vec<Sweep>,
    tiled: Tiled<Parameters<T>>,
    /// For a source that those do not take. It reads the same packed weights.
    spare: Tiled<Parameters<T>>,
    pub clocks: f64,
}

impl<T: Element> Pass<T> {
    pub fn new(gpu: &Gpu, sweeps: &[Sweep], options: Options) -> Option<Self> {
        let mut all = instances!(
            dense_sweep, T, gpu, options,
            split: [Small, Wide, Square, Flat, Stem, Patch, SmallSlices],
            plain: [Small, LightStem, LightPatch],
            half: [Paired, DeepPatch, FlatPixels, BroadSlices, FlatSlices, Dots],
            double: [Small, FlatStream],
            tf32: [SquareSlices, SquareStream]
        );
        all.retain(|it| it.kernel.symbol().is_some());
        let narrowed = all.iter().filter_map(|it| Some(Tiled { tile: it.tile.narrowed()?, ..*it }));
        all.extend(narrowed.collect::<Vec<_>>());
        let quickest = |suits: &dyn Fn(&Tiled<_>) -> bool| {
            let timed = all.iter().filter(|it| suits(it)).filter_map(|it| {
                let fit = |tile: Tile, sweep| tile.fit(gpu, sweep, Product::Sweep);
                let tile = sweeps.iter().try_fold(it.tile, fit)?;
                Some((Tiled { tile, ..*it }, clocks::<T>(gpu, &tile, sweeps)))
            });
            timed.min_by(|a, b| a.1.total_cmp(&b.1))
        };
        let (tiled, clocks) =
            quickest(&|it| options.kernel.is_none_or(|only| it.kernel.symbol() == Some(only)))?;
        // Under one tap, weights of 2 bytes lie alike whatever the depth of a stage.
        let packing = |tile: Tile| (tile.rows, tile.packed_len(&sweeps[0]), tile.has_patches());
        let spare = match tiled.tile.takes(1) {
            true => tiled,
            false => quickest(&|it| it.tile.takes(1) && packing(it.tile) == packing(tiled.tile))?.0,
        };
        let bulk = sweeps.iter().map(|sweep| bulk::<T>(sweep, &tiled.tile)).fold(1.0, f64::max);
        Some(Self { sweeps: sweeps.to_vec(), tiled, spare, clocks: clocks * bulk })
    }

    /// The rows of its packed weights.
    pub fn packed_len(&self) -> usize {
        self.sweeps.iter().map(|sweep| self.tiled.tile.packed_len(sweep)).sum()
    }

    fn tiled(&self, source: View<T>) -> Tiled<Parameters<T>> {
        if self.tiled.tile.takes(source.address()) { self.tiled } else { self.spare }
    }

    /// The elements that it writes to each image of `target`.
    pub fn outputs(&self, source: View<T>, target: View<T>) -> usize {
        let squares = writes(&self.tiled(source).tile, &self.sweeps, target.address()) == SQUARES;
        let positions =
            self.sweeps.iter().map(|it| (it.groups * it.rows.get()) as usize * it.plane.get());
        positions.sum::<usize>() * if squares { 4 } else { 1 }
    }

    /// Queues the packing of `weights` by `kernel`.
    ///
    /// # Safety
    /// The kernel has the pass's precision, the weights fit its sweeps, and `packed` has [`Self::packed_len`].
    pub unsafe fn pack(
        &self,
        gpu: &Gpu,
        kernel: Kernel<Packing<T>>,
        weights: View<T>,
        packed: &mut Buffer<Row>,
    ) -> Result<()> {
        let (tile, mut first) = (self.tiled.tile, 0);
        let (rows, units, run) = (
            Divisor::new(tile.rows as u32),
            Divisor::new((tile.depth / UNIT) as u32),
            tile.run as u32,
        );
        for sweep in &self.sweeps {
            let (len, view) = (tile.packed_len(sweep), tile.view(sweep));
            let (schedule, _) = tile.schedule(gpu, &view, Product::Sweep);
            let launch = Launch::covering(len / tile.planes * (tile.depth / UNIT), PACK_THREADS);
            let runs =
                WideDivisor::new(schedule.stages.get() as usize * tile.depth / tile.run.max(UNIT));
            let packed = packed.slice_mut(first..first + len)?;
            // SAFETY: as the caller promises, and `packed` has those stages.
            unsafe {
                gpu.run(kernel, launch, (view, schedule, rows, units, run, runs, weights, packed))
            }?;
            first += len;
        }
        Ok(())
    }

    /// Queues the sweeps of `batch` images.
    ///
    /// # Safety
    /// The arrays fit the sweeps with that batch, which is not empty. [`Self::pack`] made `packed`.
    pub unsafe fn run(
        &self,
        gpu: &Gpu,
        batch: usize,
        mut packed: View<Row>,
        source: View<T>,
        fused: Fused<T>,
        mut target: ViewMut<T>,
    ) -> Result<()> {
        let Tiled { kernel, tile } = self.tiled(source);
        let of_batch = |&sweep: &Sweep| Sweep { positions: batch * sweep.plane.get(), ..sweep };
        let sweeps: Vec<_> = self.sweeps.iter().map(of_batch).collect();
        let written = target.view().address() | fused.residual.map_or(0, |view| view.address());
        let writes = writes(&tile, &sweeps, written);
        for sweeps in launches(&tile, &sweeps) {
            let has_vectors = |sweep| tiles::has_pixels_in(sweep, VECTOR_BYTES / size_of::<T>());
            let reads_vectors = sweeps.iter().all(has_vectors)
                && source.address().is_multiple_of(VECTOR_BYTES as u64);
            let (used, _) = phases(gpu, &tile, sweeps, writes);
            let mut phases = Phases {
                reads_vectors: reads_vectors.into(),
                writes,
                width: tile.width,
                ..Phases::zeroed()
            };
            phases.all[..used.len()].copy_from_slice(&used);
            let blocks = |it: &&Phase| it.schedule.total.div_ceil(it.schedule.share.get());
            let launch =
                tile.launch(&used.iter().max_by_key(blocks).expect("there is a sweep").schedule);
            let scratch = &mut *gpu.scratch();
            let (partials, counters) = (scratch.tiles.view_mut().cast()?, &mut scratch.counters);
            let arguments = (phases, packed, source, fused, &mut target, partials, counters);
            // SAFETY: as the caller promises, and each schedule keeps to its part of the scratch.
            unsafe { gpu.run(kernel, launch, arguments) }?;
            packed = packed.slice(sweeps.iter().map(|it| tile.packed_len(it)).sum::<usize>()..)?;
        }
        Ok(())
    }
}

/// The `sweeps` of each launch.
fn launches<'a>(tile: &Tile, sweeps: &'a [Sweep]) -> impl Iterator<Item = &'a [Sweep]> {
    sweeps.chunks(if tile.phased { sweeps.len() } else { 1 })
}

/// How the `tile` writes these `sweeps` to arrays at such `addresses`.
fn writes(tile: &Tile, sweeps: &[Sweep], addresses: u64) -> u32 {
    let all = |test: fn(&Track) -> bool| sweeps.iter().all(|it| test(&it.y) && test(&it.x));
    let fills = all(|track| track.positions.get() == track.target_side);
    // A window of one tap makes this the only sweep.
    let halves = all(|track| {
        (track.weight_side, track.target.first, track.target.step) == (1, 0, 2)
            && track.target_side.is_multiple_of(2)
    });
    let in_fours = sweeps.iter().all(|it| it.plane.get().is_multiple_of(4));
    match addresses.is_multiple_of(VECTOR_BYTES as u64) && !tile.has_patches() {
        true if fills && in_fours => VECTORS,
        true if halves && tile.squares => SQUARES,
        _ => SCALARS,
    }
}

/// The `sweeps` of one launch as its kernel takes them, and its clocks. They share the device as they share the work.
fn phases(gpu: &Gpu, tile: &Tile, sweeps: &[Sweep], writes: u32) -> (Vec<Phase>, f64) {
    let setting =
        Setting { turns: sweeps.len().next_power_of_two().ilog2(), scatters: writes == SCALARS };
    // Starting and finishing a tile counts as a depth of 128.
    let depth = |it: &Sweep| f64::from(it.taps.get()) * f64::from(it.channels.get()) + 128.0;
    let work = |it: &Sweep| it.positions.max(1) as f64 * depth(it);
    let each = f64::from(gpu.properties().multiprocessors) / sweeps.iter().map(work).sum::<f64>();
    let (mut phases, mut first_weight, mut longest) = (Vec::new(), 0, 0.0_f64);
    for (turn, sweep) in sweeps.iter().enumerate() {
        let part =
            (sweeps.len() > 1).then(|| gpu.with_multiprocessors((each * work(sweep)) as u32));
        let (view, first_block) = (tile.view(sweep), turn * tile.most_sharing(setting.turns));
        let (schedule, clocks) =
            tile.schedule_in(part.as_ref().unwrap_or(gpu), &view, Product::Sweep, setting);
        phases.push(Phase { sweep: view, schedule, first_weight, first_block });
        (first_weight, longest) = (first_weight + tile.packed_len(sweep), longest.max(clocks));
    }
    (phases, longest)
}

/// What the `sweeps` should take on this `tile`, with aligned arrays.
fn clocks<T>(gpu: &Gpu, tile: &Tile, sweeps: &[Sweep]) -> f64 {
    let (writes, Sweep { y, x, .. }) = (writes(tile, sweeps, 0), &sweeps[0]);
    let products: f64 = launches(tile, sweeps).map(|it| phases(gpu, tile, it, writes).1).sum();
    // Each phase of a stride writes a part of every sector. On ResNet-50's layers that adds 2 to 5
    // writings of the target if phases follow one another, and about one if they run together.
    let writings = match writes {
        _ if (y.target.step, x.target.step) == (1, 1) => 0.0,
        SQUARES => 0.5,
        _ if tile.phased && sweeps.len() > 1 => 1.0,
        _ => 3.0,
    };
    let all_phases = [y, x].map(|track| f64::from(track.weight.step.min(track.weight_side)));
    let planes = sweeps[0].positions / sweeps[0].plane.get()
        * (sweeps[0].groups * sweeps[0].rows.get()) as usize;
    let target =
        traffic::moving::<T>(gpu.properties(), planes * (y.target_side * x.target_side) as usize);
    cost::SLOWED * products
        + writings * target * sweeps.len() as f64 / (all_phases[0] * all_phases[1])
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
