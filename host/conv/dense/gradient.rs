//! The gradient of the whole filter.

use warpsmith_kernels::conv::dense::gradient::dense_gradient;
use warpsmith_kernels::conv::dense::join::{Cut, JOIN_THREADS, JOINED, join_tiles, join_values};
use warpsmith_kernels::conv::dense::schedule::Schedule;
use warpsmith_kernels::conv::dense::sweep::Sweep;
use warpsmith_kernels::conv::dense::tiling::{Flat, Roomy, Small, Square, Stem, Vast};
use warpsmith_kernels::conv::{Divisor, WideDivisor};
use warpsmith_std::mma::Row;
use warpsmith_std::{Global, GlobalMut};

use super::held::Held;
use super::tiles::{self, Product, Tiled};
use super::{cost, prefer, sweep};
use crate::conv::{Element, Method, Options, Shape, scalar, traffic};
use crate::device::Exclusive;
use crate::{Buffer, Gpu, Launch, Result, View, ViewMut};

type Parameters<T> =
    (Sweep, Schedule, Global<T>, Global<T>, GlobalMut<T>, GlobalMut<<T as Element>::Accumulator>);

/// The kernels for one shape's filter gradient. The first that takes the arrays runs.
#[derive(Debug)]
pub struct FilterGradient<T: Element> {
    sweep: Sweep,
    /// For aligned arrays, and for any.
    held: [Option<Held>; 2],
    tiles: Option<(Tiled<Parameters<T>>, Schedule)>,
    scalar: scalar::Gradient<T>,
    /// For the operands that each of `held` flattens. The second is empty until a call needs it.
    rooms: Exclusive<[Buffer<Row>; 2]>,
    clocks: f64,
}

impl<T: Element> FilterGradient<T> {
    pub fn new(gpu: &Gpu, shape: &Shape, options: Options) -> Result<Self> {
        let (sweep, scalar) = (sweep::forward(shape), scalar::Gradient::whole(gpu, shape, options));
        let all = instances!(
            dense_gradient, T, gpu, options,
            split: [Small, Square, Flat, Stem],
            plain: [Small],
            half: [],
            double: [Roomy, Vast]
        );
        let streaming = traffic::convolving::<T>(gpu.properties(), shape);
        let tiles = tiles::choose(gpu, all, &sweep, options)
            .map(|(tiled, clocks)| (tiled, traffic::overlap([cost::SLOWED * clocks, streaming])));
        let on_tiles = tiles.map_or(f64::INFINITY, |(_, clocks)| clocks);
        let [aligned, any] = [true, false].map(|aligned| {
            let held =
                Held::choose::<T>(gpu, &sweep, options, aligned).filter(|it| it.clocks < on_tiles);
            prefer(options, held.map(|it| (it, it.clocks)), scalar.clocks).map(|(it, _)| it)
        });
        // Flattening can be the quicker way for aligned arrays too, whose calls must not allocate.
        let held = [aligned.or(any), any];
        let (tiles, clocks) = prefer(options, tiles, scalar.clocks).unzip();
        let clocks = held[0].map(|it| it.clocks).or(clocks).unwrap_or(scalar.clocks);
        let tiles = tiles.map(|it| (it, it.tile.schedule(gpu, &sweep, Product::Gradient).0));
        let room = gpu.zeros(held[0].map_or(0, |it| it.room(&sweep)))?;
        let rooms = Exclusive::new(&gpu.stream, [room, gpu.zeros(0)?]);
        gpu.reserve_tiles()?;
        Ok(Self { sweep, held, tiles, scalar, rooms, clocks })
    }

    /// Whether a scalar kernel for some of the weights, which takes so many `clocks`, is to be preferred.
    pub fn yields_to(&self, clocks: f64, options: Options) -> bool {
        // Single weights take less than that kernel's estimate: 21 us and not 33, for 3000 of a 3 by 3 layer.
        options.method != Some(Method::Dense) && 0.65 * clocks < self.clocks + cost::LAUNCH
    }

    /// The first of `held` that takes the `operands`, and its room.
    fn held_for<'a>(
        &self,
        gpu: &Gpu,
        operands: [View<T>; 2],
        rooms: &'a mut [Buffer<Row>; 2],
    ) -> Result<Option<(&Held, &'a mut Buffer<Row>)>> {
        let mut all =
            self.held.iter().zip(rooms).filter_map(|(held, room)| Some((held.as_ref()?, room)));
        let Some((held, room)) = all.find(|(it, _)| it.takes(operands.map(|it| it.address())))
        else {
            return Ok(None);
        };
        if room.len() < held.room(&self.sweep) {
            *room = gpu.zeros(held.room(&self.sweep))?;
        }
        Ok(Some((held, room)))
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
        let (sweep, rooms) = (self.sweep, &mut *self.rooms.lock());
        let held = self.held_for(gpu, [gradient, images], rooms)?;
        if held.is_none() && self.tiles.is_none() {
            // SAFETY: as the caller promises. Nothing is read through an empty view.
            return unsafe {
                self.scalar.run(gpu, View::from_raw_parts(gpu, 0, 0), images, gradient, weights)
            };
        }
        let scratch = &mut *gpu.scratch();
        let mut partials: ViewMut<T::Accumulator> = scratch.tiles.view_mut().cast()?;
        let (schedule, sizes, run) = if let Some((held, room)) = held {
            let outputs = [weights.view_mut().cast()?, partials.view_mut().cast()?];
            // SAFETY: as the caller promises, and it takes the arrays.
            unsafe { held.run(gpu, &sweep, [gradient, images], room, outputs) }?;
            (held.schedule, [held.sizes.filters / 8, held.sizes.threads()], Cut::FRAGMENTS)
        } else {
            let (Tiled { kernel, tile }, schedule) = self.tiles.expect("one of the two is there");
            let arguments = (sweep, schedule, images, gradient, &mut weights, &mut partials);
            // SAFETY: the caller vouches for the arrays, and a schedule keeps to the scratch.
            unsafe { gpu.run(kernel, tile.launch(&schedule), arguments) }?;
            (schedule, [tile.rows, tile.columns / 4], tile.run as u32)
        };
        if schedule.share.get().is_multiple_of(schedule.stages.get()) {
            return Ok(());
        }
        let ([rows, vectors], shift) = (sizes.map(|len| Divisor::new(len as u32)), team(&schedule));
        let threads =
            (schedule.total / schedule.stages.get() * rows.get() * vectors.get()) << shift;
        let arguments =
            (sweep, schedule, Cut { rows, vectors, run }, shift, partials.view(), weights);
        // SAFETY: the arguments are those of the first launch, and a tile is whole blocks.
        unsafe {
            gpu.run(join_tiles::<T>(), Launch::covering(threads as usize, JOIN_THREADS), arguments)
        }
    }

    /// Queues the gradient of the weights at `places` alone, if the join can pick them. It says whether it has.
    ///
    /// # Safety
    /// As for [`Self::run`]. `values` is as long as `places`, which lie in the filter and are not empty.
    pub unsafe fn run_at(
        &self,
        gpu: &Gpu,
        places: View<u64>,
        images: View<T>,
        gradient: View<T>,
        mut values: ViewMut<T>,
    ) -> Result<bool> {
        let (sweep, rooms) = (&self.sweep, &mut *self.rooms.lock());
        // With more places than vectors, it is quicker to join them all.
        let is_sparse =
            places.len() <= (sweep.groups * sweep.rows.get()) as usize * sweep.row_pitch / 4;
        let held = self
            .held_for(gpu, [gradient, images], rooms)?
            .filter(|(it, _)| is_sparse && it.schedule.share.get() < it.schedule.stages.get());
        let Some((held @ &Held { sizes, schedule, .. }, room)) = held else { return Ok(false) };
        let scratch = &mut *gpu.scratch();
        let outputs = [values.view_mut().cast()?, scratch.tiles.view_mut().cast()?];
        let divisors =
            [sweep.rows, Divisor::new(sizes.weights as u32), Divisor::new(sizes.filters as u32)];
        let (shift, pitch) = (team(&schedule), WideDivisor::new(sweep.row_pitch));
        // SAFETY: as the caller promises. Blocks share every tile, so there are fewer places than the scratch has sums.
        unsafe {
            held.run(gpu, sweep, [gradient, images], room, outputs)?;
            let arguments =
                (schedule, pitch, divisors, shift, places, scratch.tiles.view().cast()?, values);
            gpu.run(
                join_values::<T>(),
                Launch::covering(places.len() << shift, JOIN_THREADS),
                arguments,
            )?;
        }
        Ok(true)
    }
}

/// The logarithm of the lanes that share a sum in the join: enough to read all its terms at once.
fn team(schedule: &Schedule) -> u32 {
    let members = schedule.stages.get().div_ceil(schedule.share.get());
    members.div_ceil(JOINED as u32).min(16).next_power_of_two().ilog2()
}
