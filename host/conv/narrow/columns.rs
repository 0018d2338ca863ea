//! The forward pass and the data gradient of `f32` and `f64`, as ladders on patches.

use warpsmith_kernels::conv::narrow::QUAD;
use warpsmith_kernels::conv::narrow::columns::{Deal, Phase, Side, column_sweep};
use warpsmith_kernels::conv::narrow::patch::Planes;
use warpsmith_kernels::conv::scalar::ladder::{self, Ladders};
use warpsmith_kernels::conv::scalar::sweep::ROWS;
use warpsmith_kernels::conv::{Divisor, fused};
use warpsmith_std::{Global, GlobalMut, warp};

use super::cost::{self, Work};
use super::patch;
use super::{MAX_WARPS, cuts, divisors, quickest, span, widths};
use crate::conv::scalar::{Direction, ladders};
use crate::conv::{Element, Fused, Shape};
use crate::{Gpu, Kernel, Launch, Result, View, ViewMut};

type Parameters<T> =
    (Deal, Global<<T as Element>::Accumulator>, Global<T>, fused::Fused<T>, GlobalMut<T>);

/// The kernel for a forward pass or a data gradient. Its weights are packed as the general kernel's are.
#[derive(Debug)]
pub struct Columns<T: Element> {
    pub kernel: Kernel<Parameters<T>>,
    pub ladders: Ladders,
    deal: Deal,
    warps: u32,
    /// What it should take on an H100 of the device's size.
    pub clocks: f64,
}

/// The phases of one side of a patch that starts so far `before` its tile, given the bytes between pixels and between taps.
fn side(side: &ladder::Side, before: u32, [pixel, tap]: [u32; 2]) -> Side {
    let phase = |output| {
        let landing = side.landing(output % side.spread.get());
        let start = if landing.count > 0 { before.wrapping_add_signed(landing.pixel) } else { 0 };
        Phase { taps: landing.count, pixel: start * pixel, weights: landing.first * tap }
    };
    Side {
        stride: side.stride,
        shift: side.spread.get().ilog2(),
        phases: [0, 1].map(phase),
        pixels: side.reach.get() * pixel,
        weights: side.period.get() * tap,
    }
}

impl<T: Element> Columns<T> {
    /// Each kernel that suits the type, for a shape that [`suits`](super::suits) takes. `streaming` is the time that memory takes.
    pub fn all(
        gpu: &Gpu,
        shape: &Shape,
        direction: Direction,
        streaming: f64,
    ) -> impl Iterator<Item = Self> {
        let kernels = [
            (column_sweep::<T, 1, 14, 7>(), [1, 14, 7]),
            (column_sweep::<T, 4, 7, 3>(), [4, 7, 3]),
            (column_sweep::<T, 3, 7, 3>(), [3, 7, 3]),
            (column_sweep::<T, 3, 14, 4>(), [3, 14, 4]),
        ];
        let built = kernels.into_iter().filter(|(kernel, _)| kernel.symbol().is_some());
        built.filter_map(move |(kernel, sizes)| {
            Self::new(gpu, shape, direction, (kernel, sizes), streaming)
        })
    }

    fn new(
        gpu: &Gpu,
        shape: &Shape,
        direction: Direction,
        (kernel, [rows, rungs, links]): (Kernel<Parameters<T>>, [u32; 3]),
        streaming: f64,
    ) -> Option<Self> {
        let ladders @ Ladders { y, x, channels, .. } =
            ladders::upright(shape, direction, rows as usize);
        let ([top, _], [left, right]) = (span(&y, y.spread.get()), span(&x, x.spread.get()));
        let (phases, before) =
            (y.spread.get() * x.spread.get(), -left.div_euclid(QUAD as i32) * QUAD as i32);
        let [source, target] = patch::of_ladders(&ladders);
        let size = [target.height.div_ceil(y.spread.get()), target.width.div_ceil(x.spread.get())];
        let (packing, bytes) = (ladders::packing(&ladders), size_of::<T>() as u32);
        let (chain, column) = (packing.links * ROWS as u32, packing.column() as u32 * ROWS as u32);
        let weights = x.taps * column;
        if y.spread.get().max(x.spread.get()) > 2 {
            return None;
        }

        // A thread reads the pixels of a whole piece, even where its chain ends sooner.
        let last = |output| {
            let (landing, chains) = (y.landing(output), ladders.chains.get());
            let starts = (0..landing.count).filter(|tap| (tap / chains).is_multiple_of(links));
            starts.max().map(|tap| {
                (landing.pixel - top) as u32 + tap * y.reach.get() + (links - 1) * y.stride
            })
        };
        let reach = (0..y.spread.get()).filter_map(last).max().unwrap_or(0);

        // Each of two phases across writes half of every sector. Depthwise, that took 1.75 times as long.
        let streaming = if x.spread.get() > 1 { 1.7 * streaming } else { streaming };
        let words = (size_of::<T>() / 4) as f64;
        let (down, across) =
            [y, x].map(|side| f64::from(side.taps) / f64::from(side.spread.get())).into();
        let pieces = f64::from(ladders::pieces(&ladders, links as usize));
        let down = pieces * f64::from(9 + rungs + 2 * links)
            + down * (1.0 + f64::from(rows * rungs) * words);
        let each = f64::from(230 + 6 * rows * rungs) + f64::from(channels.get()) * across * down;
        let planned = |[images, flights, width, set, depth]: [u32; 5]| {
            let (tiles, turns) =
                (patch::tiles(size, [images, flights * rungs, width]), channels.get() / depth);
            let warps = (images * flights * width).div_ceil(warp::SIZE) * set * phases;
            let more = [
                (tiles.height - 1) * (y.stride - 1) + reach,
                (tiles.width - 1) * (x.stride - 1) + (before + right).max(0) as u32,
            ];
            let patch = patch::around::<T>(source, &tiles, [-top, before], more, [depth, warps]);
            let deal = Deal {
                tiles,
                patch,
                target,
                jobs: Divisor::new(ladders.all_bands.get() as u32 / set),
                bands: Divisor::new(set),
                columns: Divisor::new(width),
                flights: Divisor::new(flights),
                weights: Divisor::new(depth * weights),
                turns,
                y: side(&y, patch.above, [patch.pitch * bytes, chain * bytes]),
                x: side(&x, patch.before, [bytes, column * bytes]),
                chains: ladders.chains,
                group: ladders.bands,
                rows: ladders.rows.get(),
                window: weights * bytes,
                lines: patch::lines(patch.pitch * y.stride * bytes),
            };
            let work = Work {
                blocks: Self::blocks(&deal),
                warps,
                shared_bytes: Self::shared_bytes(&deal),
                resident: if rows * rungs * size_of::<T>() as u32 > 112 { 16 } else { 24 },
                instructions: each + f64::from(turns) * (60.0 + 30.0 * pieces),
                turns,
            };
            Some(Self {
                kernel,
                ladders,
                deal,
                warps,
                clocks: work.clocks(gpu, &cost::COLUMNS, &[patch], streaming)?,
            })
        };
        let mut ways = Vec::new();
        for set in divisors(ladders.bands.get(), MAX_WARPS / phases) {
            let most = MAX_WARPS / phases / set * warp::SIZE;
            for width in widths(size[1], most) {
                for flights in cuts(size[0].div_ceil(rungs), most / width) {
                    for images in cuts(source.batch, most / width / flights) {
                        ways.extend(
                            divisors(channels.get(), 8)
                                .map(|depth| [images, flights, width, set, depth]),
                        );
                    }
                }
            }
        }
        quickest(ways.into_iter().filter_map(planned), |it| it.clocks)
    }

    fn blocks(deal: &Deal) -> usize {
        patch::count(&deal.tiles, deal.target.batch) * deal.jobs.get() as usize
    }

    fn shared_bytes(deal: &Deal) -> u32 {
        deal.turns.min(2) * deal.size() * size_of::<T>() as u32
    }

    /// Queues the pass over `batch` images.
    ///
    /// # Safety
    /// The arrays fit the planned shape with that batch, which is no larger. `packed` is for its ladders.
    pub unsafe fn run(
        &self,
        gpu: &Gpu,
        batch: usize,
        packed: View<T::Accumulator>,
        source: View<T>,
        fused: Fused<T>,
        target: ViewMut<T>,
    ) -> Result<()> {
        let (&Self { kernel, deal, warps, .. }, batch) = (self, batch as u32);
        let patch = patch::at::<T>(deal.patch, batch, source.address(), warps);
        let deal = Deal { patch, target: Planes { batch, ..deal.target }, ..deal };
        let launch = Launch::new(Self::blocks(&deal), warps * warp::SIZE)
            .shared_bytes(Self::shared_bytes(&deal) as usize);
        // SAFETY: as the caller promises.
        unsafe { gpu.run(kernel, launch, (deal, packed, source, fused, target)) }
    }
}
