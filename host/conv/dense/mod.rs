//! The methods that multiply by every weight: tiles on tensor cores, and plain multiply-adds.

#[macro_use]
mod tiles;
mod cells;
mod cost;
mod gradient;
mod held;
mod pass;
mod sweep;

pub(super) use gradient::FilterGradient;
use pass::Pass;
use warpsmith_kernels::conv::dense::forward::{PHASES, pack_filter};
use warpsmith_std::mma::Row;

use super::scalar::{Direction, Scalar};
use super::{Csr, Element, Fused, Method, Options, Shape, traffic};
use crate::{Buffer, Gpu, Result, View, ViewMut};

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
    /// What they should take, in an H100's clocks at full speed. Tiles are charged for bulky weights.
    pub clocks: f64,
}

impl<T: Element> Passes<T> {
    pub fn forward(gpu: &Gpu, shape: &Shape, options: Options) -> Self {
        let streaming = traffic::convolving::<T>(gpu.properties(), shape);
        let tiles = Pass::new(gpu, &[sweep::forward(shape)], options)
            .map(|pass| (traffic::overlap([pass.clocks, streaming]), pass))
            .map(|(clocks, pass)| (vec![pass], clocks));
        Self::quicker(tiles, Scalar::new(gpu, shape, Direction::Forward, options), options)
    }

    /// A stride may have millions of phases. None is planned if their launches alone outlast the
    /// scalar kernel, or the clocks of another `rival`.
    pub fn backward(gpu: &Gpu, shape: &Shape, options: Options, rival: f64) -> Self {
        let (device, scalar) =
            (gpu.properties(), Scalar::new(gpu, shape, Direction::Backward, options));
        let launches = sweep::backward_count(shape).div_ceil(PHASES) as f64 * cost::LAUNCH;
        let plan = |()| {
            let sweeps = sweep::backward(shape);
            let passes = sweeps.chunks(PHASES).map(|sweeps| Pass::new(gpu, sweeps, options));
            let passes = passes.collect::<Option<Vec<_>>>()?;
            let clocks = passes.iter().map(|pass| pass.clocks).sum();
            let clocks = traffic::overlap([clocks, traffic::convolving::<T>(device, shape)]);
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
                let with_room = |pass: Pass<T>| Ok((gpu.zeros(pass.packed_len())?, pass));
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
        // SAFETY: the weights fit the sweeps, and each pass has its own room.
        passes
            .iter_mut()
            .try_for_each(|(packed, pass)| unsafe { pass.pack(gpu, kernel, weights, packed) })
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
        if batch * passes.iter().map(|(_, pass)| pass.outputs(source, target.view())).sum::<usize>()
            < target.len()
        {
            target.fill_bytes(0)?;
        }
        for (packed, pass) in passes {
            // SAFETY: as the caller promises, and the weights are packed for this pass.
            unsafe { pass.run(gpu, batch, packed.view(), source, fused, target.view_mut()) }?;
        }
        Ok(())
    }
}
