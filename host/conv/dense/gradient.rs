//! The gradients that are sums over the whole batch: the filter's and the bias's.

use warpsmith_kernels::conv::dense::gradient::dense_gradient;
use warpsmith_kernels::conv::dense::scalar::{self, POSITIONS, THREADS, scalar_gradient};
use warpsmith_kernels::conv::dense::schedule::Schedule;
use warpsmith_kernels::conv::dense::sweep::Sweep;
use warpsmith_kernels::conv::dense::tiling::{Flat, Roomy, Small, Square, Stem};
use warpsmith_kernels::conv::{Divisor, WideDivisor};
use warpsmith_std::{Global, GlobalMut};

use super::tiles::{self, Product, Tiled};
use super::{cost, prefer, sweep};
use crate::conv::{Element, Geometry, Options, Shape};
use crate::device::Scratch;
use crate::{Gpu, Launch, Result, View, ViewMut};

type Parameters<T> = (
    Sweep,
    Schedule,
    Global<T>,
    Global<T>,
    GlobalMut<T>,
    GlobalMut<<T as Element>::Accumulator>,
    GlobalMut<u32>,
);

/// The kernels for one shape's filter gradient.
#[derive(Debug)]
pub struct FilterGradient<T: Element> {
    sweep: Sweep,
    /// The best tiles, and their clocks.
    tiles: Option<(Tiled<Parameters<T>>, f64)>,
    options: Options,
}

impl<T: Element> FilterGradient<T> {
    pub fn new(gpu: &Gpu, shape: &Shape, options: Options) -> Result<Self> {
        let sweep = sweep::forward(shape);
        let all = instances!(
            dense_gradient, T, gpu, options,
            split: [Small, Square, Flat, Stem],
            plain: [Small, Square],
            double: [Roomy]
        );
        let tiles = tiles::choose(gpu, all, &sweep, Product::Gradient, options);
        gpu.reserve_tiles()?;
        Ok(Self { sweep, tiles, options })
    }

    /// Whether so many `weights` are quicker to sum one by one than the whole filter is on tiles.
    pub fn is_scalar(&self, gpu: &Gpu, weights: usize) -> bool {
        self.tiles_for(gpu, weights).is_none()
    }

    fn tiles_for(&self, gpu: &Gpu, weights: usize) -> Option<Tiled<Parameters<T>>> {
        let spans = self.sweep.positions.div_ceil(POSITIONS * THREADS as usize) as f64;
        let blocks = weights as f64 / f64::from(gpu.properties().multiprocessors);
        // On an H100 a block takes 690 clocks for each span of positions.
        let on_scalars = cost::LAUNCH + blocks * (1.0 + spans) * 690.0;
        prefer(self.options, self.tiles, on_scalars).map(|(tiled, _)| tiled)
    }

    /// Queues the whole filter's gradient.
    ///
    /// # Safety
    /// The arrays fit the planned shape, whose batch is not empty.
    pub unsafe fn whole(
        &self,
        gpu: &Gpu,
        images: View<T>,
        gradient: View<T>,
        weights: ViewMut<T>,
    ) -> Result<()> {
        let Some(Tiled { kernel, tile }) = self.tiles_for(gpu, weights.len()) else {
            // SAFETY: as the caller promises.
            return unsafe { sum_each(gpu, self.sweep, None, images, gradient, weights) };
        };
        let (schedule, _) = tile.schedule(gpu, &self.sweep, Product::Gradient);
        let scratch = &mut *gpu.scratch();
        let (partials, counters) = (scratch.tiles.view_mut().cast()?, &mut scratch.counters);
        let arguments = (self.sweep, schedule, images, gradient, weights, partials, counters);
        // SAFETY: the caller vouches for the arrays, and a schedule keeps to the scratch.
        unsafe { gpu.run(kernel, tile.launch(&schedule), arguments) }
    }

    /// Queues the gradient of the `weights` that lie at `places` in the filter.
    ///
    /// # Safety
    /// As for [`Self::whole`]. There is a place for each weight.
    pub unsafe fn at(
        &self,
        gpu: &Gpu,
        places: View<u64>,
        images: View<T>,
        gradient: View<T>,
        weights: ViewMut<T>,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { sum_each(gpu, self.sweep, Some(places), images, gradient, weights) }
    }
}

/// Queues the sum over the batch of each filter's planes of `gradient`.
///
/// # Safety
/// `gradient` fits `shape`, and `sums` has an element for each filter.
pub unsafe fn sum_planes<T: Element>(
    gpu: &Gpu,
    shape: &Shape,
    gradient: View<T>,
    sums: ViewMut<T>,
) -> Result<()> {
    // A bias is a filter of one tap, on an image of ones.
    let [p, q] = shape.output();
    let ones = Geometry::new([shape.batch, 1, p, q], [shape.filters, 1, 1]).check()?;
    // SAFETY: as the caller promises.
    unsafe { sum_each(gpu, sweep::forward(&ones), None, gradient.slice(..0)?, gradient, sums) }
}

/// # Safety
/// The arrays are what `scalar_gradient` asks for.
unsafe fn sum_each<T: Element>(
    gpu: &Gpu,
    sweep: Sweep,
    places: Option<View<u64>>,
    images: View<T>,
    gradient: View<T>,
    weights: ViewMut<T>,
) -> Result<()> {
    let resident = (8 * gpu.properties().multiprocessors as usize).min(Scratch::COUNTERS);
    let spans = sweep.positions.div_ceil(POSITIONS * THREADS as usize);
    let blocks = (resident / weights.len()).min(spans).max(1);
    let launch = Launch::new(weights.len() * blocks, THREADS);
    let (row_len, blocks) = (WideDivisor::new(sweep.row_pitch), Divisor::new(blocks as u32));
    // SAFETY: nothing is read through an empty view.
    let places = places.unwrap_or(unsafe { View::from_raw_parts(gpu, 0, 0) });
    let scratch = &mut *gpu.scratch();
    let (partials, counters) = (scratch.bytes.view_mut().cast()?, &mut scratch.counters);
    let arguments = (sweep, row_len, blocks, places, images, gradient, weights, partials, counters);
    // SAFETY: blocks share a weight only if there are no more of them than counters.
    unsafe { gpu.run(scalar_gradient::<T>(), launch, arguments) }
}

/// Queues `target[i] = source[places[i]]`.
///
/// # Safety
/// `target` is as long as `places`, which lie in `source`.
pub unsafe fn pick<T: Element>(
    gpu: &Gpu,
    places: View<u64>,
    source: View<T>,
    target: ViewMut<T>,
) -> Result<()> {
    let launch = Launch::covering(places.len(), THREADS);
    // SAFETY: as the caller promises.
    unsafe { gpu.run(scalar::pick::<T::Bits>(), launch, (places, source.cast()?, target.cast()?)) }
}
