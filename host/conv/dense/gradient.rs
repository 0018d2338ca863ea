//! The gradient of the whole filter.

use warpsmith_kernels::conv::Divisor;
use warpsmith_kernels::conv::dense::gradient::{
    Cut, JOIN_THREADS, JOINED, dense_gradient, join_tiles,
};
use warpsmith_kernels::conv::dense::schedule::Schedule;
use warpsmith_kernels::conv::dense::sweep::Sweep;
use warpsmith_kernels::conv::dense::tiling::{
    Flat, Gather, Roomy, Small, Square, SquareBlocks, SquarePixels, Stem,
};
use warpsmith_std::mma::Row;
use warpsmith_std::{Global, GlobalMut};

use super::tiles::{self, Product, Tiled};
use super::{blocks, cost, prefer, sweep};
use crate::conv::{Element, Method, Options, Shape, scalar, traffic};
use crate::device::Exclusive;
use crate::{Buffer, Gpu, Launch, Result, View, ViewMut};

type Parameters<T> =
    (Sweep, Schedule, Global<T>, Global<T>, GlobalMut<T>, GlobalMut<<T as Element>::Accumulator>);

/// The kernel for one shape's filter gradient.
#[derive(Debug)]
pub struct FilterGradient<T: Element> {
    sweep: Sweep,
    /// The first of these that takes the arrays runs, and else the scalar kernel.
    tiles: Vec<(Tiled<Parameters<T>>, Schedule)>,
    /// Empty unless the first of them copies from blocks.
    blocks: Exclusive<Buffer<Row>>,
    scalar: scalar::Gradient<T>,
    clocks: f64,
}

impl<T: Element> FilterGradient<T> {
    pub fn new(gpu: &Gpu, shape: &Shape, options: Options) -> Result<Self> {
        let (sweep, scalar) = (sweep::forward(shape), scalar::Gradient::whole(gpu, shape, options));
        let all = instances!(
            dense_gradient, T, gpu, options,
            split: [Small, Square, Flat, Stem],
            plain: [Small, Square],
            half: [SquarePixels, SquareBlocks],
            double: [Roomy]
        );
        let streaming = traffic::convolving::<T>(gpu.properties(), shape);
        let tiles = tiles::choose(gpu, all.clone(), &sweep, Product::Gradient, options)
            .map(|(tiled, clocks)| (tiled, traffic::overlap([cost::SLOWED * clocks, streaming])));
        let (tiles, clocks) = prefer(options, tiles, scalar.clocks).unzip();
        let gather = tiles.map(|it| it.tile.gather);
        let spares = all.into_iter().filter(|it| {
            gather == Some(Gather::Pixels) && matches!(it.tile.gather, Gather::Runs(_))
        });
        let spare = tiles::choose(gpu, spares, &sweep, Product::Gradient, Options::new());
        let scheduled = |it: Tiled<_>| (it, it.tile.schedule(gpu, &sweep, Product::Gradient).0);
        let tiles = tiles.into_iter().chain(spare.map(|(tiled, _)| tiled)).map(scheduled).collect();
        let blocks =
            gpu.zeros(if gather == Some(Gather::Blocks) { blocks::len(&sweep) } else { 0 })?;
        let blocks = Exclusive::new(&gpu.stream, blocks);
        gpu.reserve_tiles()?;
        Ok(Self { sweep, tiles, blocks, clocks: clocks.unwrap_or(scalar.clocks), scalar })
    }

    /// Whether a scalar kernel for some of the weights, which takes so many `clocks`, is to be preferred.
    pub fn yields_to(&self, clocks: f64, options: Options) -> bool {
        options.method != Some(Method::Dense) && clocks < self.clocks + cost::LAUNCH
    }

    /// Queues the gradient.
    ///
    /// # Safety
    /// The arrays fit the planned shape, whose batch is not empty.
    pub unsafe fn run(
        &self,
        gpu: &Gpu,
        images: View<T>,
        gradient: View<T>,
        mut weights: ViewMut<T>,
    ) -> Result<()> {
        let addresses = images.address() | gradient.address();
        let Some(&(Tiled { kernel, tile }, schedule)) =
            self.tiles.iter().find(|(it, _)| it.tile.takes(addresses))
        else {
            // SAFETY: as the caller promises. Nothing is read through an empty view.
            return unsafe {
                self.scalar.run(gpu, View::from_raw_parts(gpu, 0, 0), images, gradient, weights)
            };
        };
        let room = &mut *self.blocks.lock();
        let [images, gradient] = match tile.gather {
            // SAFETY: as the caller promises. Only 2-byte types have such tiles, and they got the room.
            Gather::Blocks => unsafe { blocks::fill(gpu, &self.sweep, [images, gradient], room) }?,
            _ => [images, gradient],
        };
        let scratch = &mut *gpu.scratch();
        let mut partials = scratch.tiles.view_mut().cast()?;
        let arguments = (self.sweep, schedule, images, gradient, &mut weights, &mut partials);
        // SAFETY: the caller vouches for the arrays, and a schedule keeps to the scratch.
        unsafe { gpu.run(kernel, tile.launch(&schedule), arguments) }?;

        let (stages, share) = (schedule.stages.get(), schedule.share.get());
        if share.is_multiple_of(stages) {
            return Ok(());
        }
        let shift = (stages / share / JOINED as u32).clamp(1, 16).ilog2();
        let [rows, vectors] = [tile.rows, tile.columns / 4].map(|len| Divisor::new(len as u32));
        let threads = (schedule.total / stages * rows.get() * vectors.get()) << shift;
        let cut = Cut { rows, vectors, run: tile.run as u32 };
        let arguments = (self.sweep, schedule, cut, shift, partials.view(), weights);
        // SAFETY: the arguments are those of the first launch, and a tile is whole blocks.
        unsafe {
            gpu.run(join_tiles::<T>(), Launch::covering(threads as usize, JOIN_THREADS), arguments)
        }
    }
}
