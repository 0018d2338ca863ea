//! The scalar method, for groups of few channels or filters.

pub(super) mod ladders;
mod sums;

pub(super) use ladders::Direction;
pub(super) use sums::{Gradient, sum_planes};
use warpsmith_kernels::conv::scalar::ladder::{Ladders, RUNGS};
use warpsmith_kernels::conv::scalar::sweep::{LINKS, Packing, ROWS, scalar_sweep, scalar_weights};
use warpsmith_kernels::conv::scalar::{self as kernels, THREADS};
use warpsmith_kernels::conv::{Divisor, WideDivisor, fused};
use warpsmith_std::{Global, GlobalMut};

use super::narrow::{self, Banded, Columns};
use super::{Element, Fused, Options, Shape, traffic};
use crate::{Buffer, Gpu, Kernel, Launch, Result, View, ViewMut};

type Parameters<T> = (
    Ladders,
    Packing,
    Global<<T as Element>::Accumulator>,
    Global<T>,
    fused::Fused<T>,
    GlobalMut<T>,
);

/// The kernel for a forward pass or a data gradient.
#[derive(Debug)]
pub(super) struct Scalar<T: Element> {
    way: Way<T>,
    /// What it should take on an H100 of the device's size, which has 1,980 clocks a microsecond.
    pub clocks: f64,
}

#[derive(Debug)]
enum Way<T: Element> {
    /// Straight from the source, for any geometry.
    General(Kernel<Parameters<T>>, Ladders),
    Columns(Columns<T>),
    Banded(Banded<T>),
}

impl<T: Element> Scalar<T> {
    pub fn new(gpu: &Gpu, shape: &Shape, direction: Direction, options: Options) -> Self {
        let streaming = match direction {
            Direction::Forward => traffic::convolving::<T>(gpu.properties(), shape),
            // Outputs that saw only padding are not read.
            Direction::Backward => {
                let products =
                    shape.input_len().saturating_mul(shape.filter_len() / shape.channels);
                traffic::moving::<T>(
                    gpu.properties(),
                    shape.input_len() + products.min(shape.output_len()),
                )
            }
        };
        let ladders = ladders::of(shape, direction, ROWS);
        let general = Self {
            way: Way::General(scalar_sweep::<T>(), ladders),
            clocks: clocks::<T>(gpu, &ladders, streaming),
        };
        let mut all = vec![general];
        if narrow::suits(shape, options) {
            let columns = Columns::all(gpu, shape, direction, streaming);
            all.extend(columns.map(|it| Self { clocks: it.clocks, way: Way::Columns(it) }));
            let banded = Banded::new(gpu, shape, direction, streaming);
            all.extend(banded.map(|it| Self { clocks: it.clocks, way: Way::Banded(it) }));
        }
        quickest(all.into_iter(), options, |it| (it.symbol(), it.clocks))
    }

    fn symbol(&self) -> Option<&'static str> {
        match &self.way {
            Way::General(kernel, _) => kernel.symbol(),
            Way::Columns(columns) => columns.kernel.symbol(),
            Way::Banded(banded) => banded.kernel.symbol(),
        }
    }

    /// Room for the packed weights.
    pub fn room(&self, gpu: &Gpu) -> Result<Buffer<T::Accumulator>> {
        let ladders @ Ladders { x, all_bands, channels, .. } = match &self.way {
            Way::General(_, ladders) | Way::Columns(Columns { ladders, .. }) => ladders,
            Way::Banded(banded) => return gpu.zeros(banded.room()),
        };
        let columns = all_bands.get() * (channels.get() * x.taps) as usize;
        gpu.zeros((columns * ladders::packing(ladders).column() + LINKS - 1) * ROWS)
    }

    /// Queues the packing of `filter`.
    ///
    /// # Safety
    /// `filter` has the planned size, and `packed` came from [`Self::room`].
    pub unsafe fn pack(
        &self,
        gpu: &Gpu,
        filter: View<T>,
        packed: &mut Buffer<T::Accumulator>,
    ) -> Result<()> {
        let ladders @ Ladders { y, x, channels, .. } = match &self.way {
            Way::General(_, ladders) | Way::Columns(Columns { ladders, .. }) => *ladders,
            // SAFETY: as the caller promises.
            Way::Banded(banded) => return unsafe { banded.pack(gpu, filter, packed.view_mut()) },
        };
        let depth = WideDivisor::new((channels.get() * y.taps * x.taps) as usize);
        let launch = Launch::covering(ladders.all_bands.get() * depth.get(), THREADS);
        let [height, width] = [y.taps, x.taps].map(Divisor::new);
        let arguments = (ladders, ladders::packing(&ladders), height, width, depth, filter, packed);
        // SAFETY: as the caller promises.
        unsafe { gpu.run(scalar_weights::<T>(), launch, arguments) }
    }

    /// Queues the pass over `batch` images.
    ///
    /// # Safety
    /// The arrays fit the planned shape with that batch, and [`Self::pack`] wrote `packed`.
    pub unsafe fn run(
        &self,
        gpu: &Gpu,
        batch: usize,
        packed: View<T::Accumulator>,
        source: View<T>,
        fused: Fused<T>,
        target: ViewMut<T>,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            match &self.way {
                Way::General(kernel, ladders) => {
                    let (ladders, packing) =
                        (Ladders { batch, ..*ladders }, ladders::packing(ladders));
                    let launch = Launch::covering(threads(&ladders), THREADS);
                    gpu.run(*kernel, launch, (ladders, packing, packed, source, fused, target))
                }
                Way::Columns(columns) => columns.run(gpu, batch, packed, source, fused, target),
                Way::Banded(banded) => banded.run(gpu, batch, packed, source, fused, target),
            }
        }
    }
}

/// The one of `all` whose kernel the `options` name, or else the one with the fewest clocks.
fn quickest<K>(
    all: impl Iterator<Item = K>,
    options: Options,
    about: impl Fn(&K) -> (Option<&'static str>, f64),
) -> K {
    let rank = |(symbol, clocks)| if symbol == options.kernel { 0.0 } else { clocks };
    all.min_by(|a, b| rank(about(a)).total_cmp(&rank(about(b)))).expect("each type has a kernel")
}

/// The ladders of all bands and images.
fn threads(ladders: &Ladders) -> usize {
    ladders.batch * ladders.all_bands.get() * ladders.plane.get()
}

/// The constants are fitted to an H100, on depthwise layers, narrow groups and first layers.
fn clocks<T: Element>(gpu: &Gpu, ladders: &Ladders, streaming: f64) -> f64 {
    let Ladders { y, x, .. } = ladders;
    // Lanes wait for those with the most taps across, but a warp's rows have much the same phase.
    let down = f64::from(y.taps) / f64::from(y.period.get());
    let across = f64::from(x.taps.div_ceil(x.period.get()));
    let (pieces, words) =
        (f64::from(ladders::pieces(ladders, LINKS)), size_of::<T::Accumulator>() as f64 / 4.0);
    let columns = f64::from(ladders.channels.get()) * across;
    let instructions =
        450.0 + 70.0 * pieces + columns * (pieces * 195.0 + down * (ROWS * RUNGS) as f64 * words);
    let warps = threads(ladders) as f64 / 32.0 / f64::from(gpu.properties().multiprocessors);
    let alone = 2.0 * instructions + 250.0 * columns * pieces;
    4000.0 + traffic::overlap([warps * instructions / 1.85, alone, streaming])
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
    unsafe { gpu.run(kernels::pick::<T::Bits>(), launch, (places, source.cast()?, target.cast()?)) }
}
