//! The direct method: one launch, which visits the filter's entries alone.

/// Gives `$each!` the tiled kernel's instances for `$t`: the images in a cell and the cells in a vector,
/// and then for each the positions of a lane, in rising order, and the most filters of a warp.
macro_rules! with_instances {
    ($t:ty, $each:ident) => {
        if const { size_of::<$t>() == 2 } {
            $each!(2, 4: (2, 2) (4, 2) (6, 2))
        } else if const { size_of::<$t>() == 4 } {
            $each!(1, 4: (2, 4) (4, 4) (5, 4) (6, 4) (7, 4) (12, 2))
        } else {
            $each!(1, 2: (2, 2) (4, 2) (5, 2) (6, 2) (12, 1))
        }
    };
}

mod cost;
mod cut;
mod grid;
mod program;
mod tiled;

use cut::{Cut, Format, Job};
use grid::Reach;
use tiled::Tiled;
use warpsmith_kernels::conv::direct::{self as kernels, Outputs, THREADS, Weave};
use warpsmith_kernels::conv::{Divisor, WideDivisor};

use super::{Csr, Element, Fused, Options, Shape, traffic};
use crate::{Gpu, Launch, Properties, Result, View, ViewMut};

/// A filter, prepared for the direct method. Without tiles, each output gathers its own pixels.
#[derive(Debug)]
pub(super) struct Direct {
    tiled: Option<Box<Tiled>>,
    weave: Weave,
}

/// The direct method's best way with a filter, which follows from the number of its entries.
#[derive(Debug)]
pub(super) struct Estimate {
    cut: Option<Cut>,
    /// What a launch would take on an H100 of the device's size, which has 1,980 clocks a microsecond.
    pub clocks: f64,
}

impl Estimate {
    pub fn new<T: Element>(device: &Properties, shape: &Shape, entries: usize) -> Self {
        Self::with::<T>(device, shape, entries, Options::new())
    }

    /// The best way that uses the tiled kernel that `options` name, if it can take the job, or else of all.
    pub fn with<T: Element>(
        device: &Properties,
        shape: &Shape,
        entries: usize,
        options: Options,
    ) -> Self {
        let symbol = options.kernel;
        // A program counts its entries, with their padding, in 32 bits.
        let reach = Reach::new(shape, weave(options))
            .filter(|_| shape.batch > 0 && (1..1 << 30).contains(&entries));
        let format = Format::of::<T>();
        let skewed = reach.and_then(|reach| reach.skewed(format.vector_cells(), shape.channels));
        let jobs = reach.into_iter().chain(skewed).map(|reach| Job {
            shape: *shape,
            reach,
            format,
            entries,
        });
        let streaming = traffic::convolving::<T>(device, shape);
        let tiled = jobs
            .flat_map(|job| job.cuts(device))
            .map(|cut| Self { cut: Some(cut), clocks: cost::tiled(device, &cut, streaming) });
        let gathering =
            Self { cut: None, clocks: cost::gathering(device, shape, entries, streaming) };
        let is_named = |cut: Cut| symbol.is_some() && tiled::kernel::<T>(&cut).symbol() == symbol;
        let rank = |it: &Self| (!it.cut.is_some_and(is_named), it.clocks);
        tiled.fold(gathering, |best, other| if rank(&other) < rank(&best) { other } else { best })
    }
}

fn weave(options: Options) -> Weave {
    let [down, across] = options.weave.unwrap_or([1; 2]).map(|filters| filters as u32);
    Weave { filters: Divisor::new(down * across), across }
}

impl Direct {
    pub fn new<T: Element>(
        gpu: &Gpu,
        shape: &Shape,
        filter: &Csr<T>,
        options: Options,
    ) -> Result<Self> {
        let cut = Estimate::with::<T>(gpu.properties(), shape, filter.entries(), options).cut;
        let tiled = cut.map(|cut| Tiled::new(gpu, cut, filter)).transpose()?.flatten();
        let mut direct = Self { tiled: tiled.map(Box::new), weave: weave(options) };
        direct.set_weights(gpu, filter.values())?;
        Ok(direct)
    }

    /// Queues a change of the weights: one for each entry of the filter that was prepared.
    pub fn set_weights<T: Element>(&mut self, gpu: &Gpu, values: View<T>) -> Result<()> {
        self.tiled.as_mut().map_or(Ok(()), |tiled| tiled.set_weights(gpu, values))
    }

    /// Queues the convolution.
    ///
    /// # Safety
    /// `filter` is the one that was prepared, and so is `shape` but for its batch, which is not empty.
    /// All lengths fit it.
    pub unsafe fn forward<T: Element>(
        &self,
        gpu: &Gpu,
        shape: &Shape,
        filter: &Csr<T>,
        images: View<T>,
        fused: Fused<T>,
        features: ViewMut<T>,
    ) -> Result<()> {
        if let Some(tiled) = &self.tiled {
            // SAFETY: as the caller promises.
            return unsafe { tiled.forward(gpu, shape, images, fused, features) };
        }
        let outputs = Outputs {
            filters: WideDivisor::new(shape.filters),
            plane: WideDivisor::new(shape.output().iter().product()),
            group_filters: Divisor::new((shape.filters / shape.groups) as u32),
            group_channels: (shape.channels / shape.groups) as u32,
            weave: self.weave,
        };
        let launch = Launch::covering(features.len().min(1 << 32), THREADS);
        let arguments = (shape.layout(), outputs, filter, images, fused, features);
        // SAFETY: as the caller promises.
        unsafe { gpu.run(kernels::direct_gather::<T>(), launch, arguments) }
    }
}
