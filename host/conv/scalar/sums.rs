//! The gradients that are sums over the whole batch, by plain multiply-adds.

use warpsmith_kernels::conv::scalar::ladder::{Ladders, RUNGS};
use warpsmith_kernels::conv::scalar::sums::{Jobs, MAX_SIDE, VECTORS, plane_sums, scalar_gradient};
use warpsmith_kernels::conv::scalar::{THREADS, resident};
use warpsmith_kernels::conv::{Divisor, WideDivisor};
use warpsmith_std::{Global, GlobalMut};

use super::ladders::{self, Direction};
use super::quickest;
use crate::conv::narrow::{self, Teams};
use crate::conv::{Element, Options, Shape, traffic};
use crate::device::Scratch;
use crate::{Gpu, Kernel, Launch, Result, View, ViewMut};

/// The most blocks in teams. Their partial sums fit in the scratch for tiles.
const MAX_BLOCKS: usize = 1 << 14;

type Parameters<T> = (
    Ladders,
    Jobs,
    Divisor,
    Global<u64>,
    Global<T>,
    Global<T>,
    GlobalMut<T>,
    GlobalMut<<T as Element>::Accumulator>,
    GlobalMut<u32>,
);

/// The kernel for the gradient of a whole filter, or of some of its weights.
#[derive(Debug)]
pub struct Gradient<T: Element> {
    way: Way<T>,
    /// What it should take on an H100 of the device's size.
    pub clocks: f64,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "a plan holds one")]
enum Way<T: Element> {
    /// Straight from the arrays, for any geometry.
    General {
        kernel: Kernel<Parameters<T>>,
        ladders: Ladders,
        jobs: Jobs,
        /// The number of jobs, the sums of each, and the blocks that share it.
        sizes: [usize; 3],
    },
    Staged(Teams<T>),
}

impl<T: Element> Gradient<T> {
    /// For every weight.
    pub fn whole(gpu: &Gpu, shape: &Shape, options: Options) -> Self {
        let all = [(scalar_gradient::<T, 1>(), 1), (scalar_gradient::<T, MAX_SIDE>(), MAX_SIDE)];
        let general =
            all.into_iter().map(|(kernel, side)| Self::new(gpu, shape, kernel, side, None));
        let teams = if narrow::suits(shape, options) { Teams::all(gpu, shape) } else { Vec::new() };
        let staged = teams.into_iter().map(|it| Self { clocks: it.clocks, way: Way::Staged(it) });
        quickest(general.chain(staged), options, |it| match &it.way {
            Way::General { kernel, .. } => (kernel.symbol(), it.clocks),
            Way::Staged(teams) => (teams.symbol(), it.clocks),
        })
    }

    /// For so many `weights`, each by itself.
    pub fn each(gpu: &Gpu, shape: &Shape, weights: usize) -> Self {
        Self::new(gpu, shape, scalar_gradient::<T, 1>(), 1, Some(weights))
    }

    fn new(
        gpu: &Gpu,
        shape: &Shape,
        kernel: Kernel<Parameters<T>>,
        side: usize,
        count: Option<usize>,
    ) -> Self {
        let ladders = ladders::of(shape, Direction::Forward, 1);
        let (down, across) = match side {
            1 => (ladders.y.taps, ladders.x.taps),
            _ => (ladders::pieces(&ladders, side), ladders.x.taps.div_ceil(side as u32)),
        };
        let filter = (ladders.channels.get() * down * across) as usize;
        let [pieces, across] = [down * across, across].map(Divisor::new);
        let (count, sums) = (count.unwrap_or(ladders.all_bands.get() * filter), side * side);

        // A thread's instructions for one image, and those that it spends once.
        let columns = f64::from(ladders.x.taps) / f64::from(across.get());
        let products = (RUNGS * side * size_of::<T::Accumulator>() / 4) as f64;
        let turn = 52.0 + columns * (4.0 * (RUNGS + side) as f64 + products);
        let once = 250.0 + 15.0 * sums as f64;
        let (batch, plane) = (shape.batch.max(1), ladders.plane.get());
        let processors = gpu.properties().multiprocessors as usize;
        let resident = resident::<T>(sums) as usize;
        // Crews that visit so many ladders each, in blocks that fill the GPU so many times.
        let timed = |(visits, waves): (usize, usize)| {
            let room = (waves * resident * processors).min(MAX_BLOCKS);
            let most = if count <= Scratch::COUNTERS { (room / count.max(1)).max(1) } else { 1 };
            let crew = (visits * most * THREADS as usize / plane).clamp(1, batch);
            let (images, spans) = (batch.div_ceil(crew), (crew * plane).div_ceil(THREADS as usize));
            let blocks = spans.div_ceil(spans.div_ceil(most).max(visits));
            let block = once + spans.div_ceil(blocks) as f64 * (150.0 + images as f64 * turn);
            // A wave that is not full still waits for memory. The factor is fitted to an H100.
            let queued = (count * blocks).div_ceil(processors);
            let clocks = 1.1 * block * (queued + queued.next_multiple_of(resident)) as f64;
            (clocks, blocks, crew as u32, images as u32)
        };
        let ways = (1..=4).flat_map(|visits| (1..=6).map(move |waves| (visits, waves)));
        let (clocks, blocks, crew, images) =
            ways.map(timed).min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are some");
        let jobs = Jobs { filter: WideDivisor::new(filter), pieces, across, crew, images };
        let streaming = traffic::convolving::<T>(gpu.properties(), shape);
        let clocks = 5000.0 + traffic::overlap([clocks, streaming]);
        Self { way: Way::General { kernel, ladders, jobs, sizes: [count, sums, blocks] }, clocks }
    }

    /// Queues the gradient of `weights`.
    ///
    /// # Safety
    /// The arrays fit the planned shape, whose batch is not empty, and [`Gpu::reserve_tiles`] has run.
    /// After [`Self::each`] there are as many `places` and `weights` as planned, and the places lie in the filter.
    pub unsafe fn run(
        &self,
        gpu: &Gpu,
        places: View<u64>,
        images: View<T>,
        gradient: View<T>,
        weights: ViewMut<T>,
    ) -> Result<()> {
        let (kernel, ladders, jobs, [count, sums, blocks]) = match self.way {
            Way::General { kernel, ladders, jobs, sizes } => (kernel, ladders, jobs, sizes),
            // SAFETY: as the caller promises.
            Way::Staged(ref teams) => return unsafe { teams.run(gpu, images, gradient, weights) },
        };
        let (launch, blocks) = (launch::<T>(count * blocks, sums), Divisor::new(blocks as u32));
        let scratch = &mut *gpu.scratch();
        let (partials, counters) = (scratch.tiles.view_mut().cast()?, &mut scratch.counters);
        let arguments =
            (ladders, jobs, blocks, places, images, gradient, weights, partials, counters);
        // SAFETY: the caller vouches for the arrays, and a team keeps to the scratch.
        unsafe { gpu.run(kernel, launch, arguments) }
    }
}

/// Queues the sum over the batch of each filter's planes of `gradient`.
///
/// # Safety
/// `gradient` fits `shape` and is not empty, and `sums` has an element for each filter.
pub unsafe fn sum_planes<T: Element>(
    gpu: &Gpu,
    shape: &Shape,
    gradient: View<T>,
    sums: ViewMut<T>,
) -> Result<()> {
    let plane: usize = shape.output().iter().product();
    let (kernel, plane) = match plane_sums::<T, 4>() {
        wide if wide.symbol().is_some()
            && plane.is_multiple_of(4)
            && gradient.address().is_multiple_of(size_of::<[T; 4]>() as u64) =>
        {
            (wide, plane / 4)
        }
        _ => (plane_sums::<T, 1>(), plane),
    };
    let turns = (shape.batch * plane).div_ceil(VECTORS * THREADS as usize);
    let blocks = {
        // Twice the blocks that the GPU holds, if each then has two turns.
        let room = (8 * gpu.properties().multiprocessors as usize).min(Scratch::COUNTERS);
        turns.div_ceil(turns.div_ceil((room / sums.len()).max(1)).max(2))
    };
    let (launch, blocks) = (launch::<T>(sums.len() * blocks, 1), Divisor::new(blocks as u32));
    let scratch = &mut *gpu.scratch();
    let (partials, counters) = (scratch.bytes.view_mut().cast()?, &mut scratch.counters);
    let plane = WideDivisor::new(plane);
    let arguments = (shape.batch, plane, blocks, gradient, sums, partials, counters);
    // SAFETY: the caller vouches for the arrays, and a team keeps to the scratch.
    unsafe { gpu.run(kernel, launch, arguments) }
}

fn launch<T: Element>(blocks: usize, sums: usize) -> Launch {
    Launch::new(blocks, THREADS).shared_bytes(sums * THREADS as usize * size_of::<T::Accumulator>())
}
