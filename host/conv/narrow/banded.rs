//! The forward pass and the data gradient of `f16` and `bf16`, on tensor cores.

use warpsmith_kernels::conv::narrow::banded::matrices::{
    Bands, CHUNK, LINKS, MATRIX, banded_weights, first_row,
};
use warpsmith_kernels::conv::narrow::banded::{Deal, ROWS, STRIPS, banded_sweep};
use warpsmith_kernels::conv::narrow::patch::Planes;
use warpsmith_kernels::conv::narrow::{MAX_THREADS, QUAD};
use warpsmith_kernels::conv::scalar::ladder::Ladders;
use warpsmith_kernels::conv::{Divisor, fused};
use warpsmith_std::{Global, GlobalMut, warp};

use super::cost::{self, Work};
use super::patch;
use super::{MAX_WARPS, NARROWEST, cuts, divisors, quickest, span};
use crate::conv::scalar::{Direction, ladders};
use crate::conv::{Element, Fused, Shape};
use crate::{Gpu, Kernel, Launch, Result, View, ViewMut};

/// The most elements of the matrices.
const MAX_PACKED: u64 = 1 << 25;

type Parameters<T> = (Ladders, Bands, Deal, Global<T>, Global<T>, fused::Fused<T>, GlobalMut<T>);

/// The kernel for a forward pass or a data gradient.
#[derive(Debug)]
pub struct Banded<T: Element> {
    pub kernel: Kernel<Parameters<T>>,
    ladders: Ladders,
    bands: Bands,
    deal: Deal,
    filter_len: usize,
    /// What it should take on an H100 of the device's size.
    pub clocks: f64,
}

fn warps(deal: &Deal) -> u32 {
    (deal.tiles.images * deal.flights.get() * deal.quads.get()).div_ceil(STRIPS) * deal.bands.get()
}

fn shared_bytes(deal: &Deal) -> u32 {
    deal.turns.min(2) * deal.patch.size() * 2
}

impl<T: Element> Banded<T> {
    /// `None` unless the type and the geometry suit it. The shape is one that [`suits`](super::suits) takes.
    /// `streaming` is the time that memory takes.
    pub fn new(gpu: &Gpu, shape: &Shape, direction: Direction, streaming: f64) -> Option<Self> {
        let ladders @ Ladders { y, x, .. } = ladders::upright(shape, direction, 1);
        let (stride, spread) = (x.stride, x.spread.get());
        let (kernel, high) = (banded_sweep::<T>(), ROWS as u32);
        kernel.symbol()?;
        if stride * spread > 2 || [y.stride, y.spread.get()] != [stride, spread] {
            return None;
        }
        let ([top, bottom], [left, right]) = (span(&y, spread), span(&x, QUAD * spread));
        // The steps spread from the middle of the pixels under a quad. Those may move, best by whole quads.
        let middle = |shift: i32| shift + 2 * stride as i32;
        let ways = (left - 8..=right).map(|shift| {
            (((middle(shift) - left).max(right + 1 - middle(shift)) as u32).div_ceil(2), shift)
        });
        let (steps, shift) =
            ways.min_by_key(|&(steps, shift)| 2 * steps + 3 * (2 - shift.trailing_zeros().min(2)))?;
        let margin = (2 * steps).saturating_sub(2 * stride).next_multiple_of(QUAD);

        let merged = (CHUNK / ladders.channels.get()).clamp(1, ladders.groups);
        let [sources, targets] = [ladders.channels, ladders.rows].map(|each| merged * each.get());
        let (sections, rows) = (ladders.groups.div_ceil(merged), (bottom - top + 1) as u32);
        let (all_bands, chunks) =
            ((targets * spread * spread).div_ceil(CHUNK), sources.div_ceil(CHUNK));
        let pieces = (1..).find(|&piece| first_row(stride, piece) >= rows)?;
        let len: u64 = [sections, all_bands, chunks, steps, pieces, LINKS as u32 * MATRIX]
            .map(u64::from)
            .iter()
            .product();
        let bands = Bands {
            bands: Divisor::new(all_bands),
            chunks: Divisor::new(chunks),
            rows,
            pieces: Divisor::new(pieces),
            steps: Divisor::new(steps),
            sources,
            targets,
            len: (len <= MAX_PACKED).then_some(len as u32)?,
        };

        let [source, target] = patch::of_ladders(&ladders);
        let is_row = [source.height, target.height, rows, stride * spread] == [1; 4] && top == 0;
        let size = match is_row {
            true => [high, target.width.div_ceil(high)],
            false => [target.height, target.width].map(|side| side.div_ceil(spread)),
        };
        let dealt = |[images, flights, quads, set, depth, rounds]: [u32; 6]| {
            let tiles = patch::tiles(size, [images, flights * high, quads * QUAD]);
            let fold = |planes| if is_row { patch::folded(planes, &tiles) } else { planes };
            let more = [
                (tiles.height - 1) * (stride - 1) + rows - 1,
                tiles.width * (stride - 1) + 2 * margin,
            ];
            let sizes = [depth * CHUNK, (images * flights * quads).div_ceil(STRIPS) * set];
            let patch = patch::around::<T>(
                fold(source),
                &tiles,
                [-top, margin as i32 - shift],
                more,
                sizes,
            );
            Deal {
                tiles,
                patch,
                margin: patch.before.wrapping_add_signed(shift),
                target: fold(target),
                jobs: Divisor::new(sections * (all_bands / set / rounds)),
                sets: Divisor::new(all_bands / set / rounds),
                bands: Divisor::new(set),
                quads: Divisor::new(quads),
                flights: Divisor::new(flights),
                turns: chunks / depth,
                rounds,
                stride,
                spread,
                descent: Divisor::new(spread.max(patch.planes.skew)),
                lines: patch::lines(2 * patch.pitch * stride),
                pairs: 0,
            }
        };
        let mut deals = Vec::new();
        for set in divisors(all_bands, MAX_WARPS) {
            // A folded row of 2048 pixels took 34.6 us in tiles of 16 strips, and 36 to 38 in larger ones.
            let strips = (MAX_WARPS / set).min(if is_row { 2 } else { MAX_WARPS }) * STRIPS;
            // An even number of quads allows the widest copies.
            let even = cuts(size[1].div_ceil(2 * QUAD), strips / 2).map(|pairs| 2 * pairs);
            let odd = cuts(size[1].div_ceil(QUAD), strips).filter(|quads| quads % 2 == 1);
            for quads in odd.chain(even).filter(|quads| quads * QUAD >= size[1].min(NARROWEST)) {
                for flights in cuts(size[0].div_ceil(high), strips / quads) {
                    for images in cuts(source.batch, strips / quads / flights) {
                        // Turns of two chunks took 13% longer than those of one, unless bands shared them.
                        let depth = if set > 1 && chunks.is_multiple_of(2) { 2 } else { 1 };
                        let rounds = divisors(all_bands / set, if chunks <= 4 { 16 } else { 0 });
                        let ways =
                            [(depth, 1)].into_iter().chain(rounds.map(|rounds| (chunks, rounds)));
                        deals.extend(ways.map(|(depth, rounds)| {
                            dealt([images, flights, quads, set, depth, rounds])
                        }));
                    }
                }
            }
        }
        // Strided layers took a third longer than memory alone explains.
        let streaming = if stride > 1 { 1.4 * streaming } else { streaming };
        let timed = deals.into_iter().filter_map(|deal| {
            Some((
                deal,
                Self::work(&bands, &deal).clocks(gpu, &cost::BANDED, &[deal.patch], streaming)?,
            ))
        });
        let (deal, clocks) = quickest(timed, |it| it.1)?;
        Some(Self { kernel, ladders, bands, deal, filter_len: shape.filter_len(), clocks })
    }

    fn work(bands: &Bands, deal: &Deal) -> Work {
        let warps = warps(deal);
        // Under a stride, lanes read from the same banks.
        let step = 3 * ROWS as u32 * bands.rows + (35 + 30 * deal.stride) * bands.pieces.get();
        let writing = if deal.target.width.is_multiple_of(2) { 290 } else { 1000 };
        let each = 230 + deal.rounds * (writing + bands.chunks.get() * bands.steps.get() * step);
        Work {
            blocks: patch::count(&deal.tiles, deal.target.batch) * deal.jobs.get() as usize,
            warps,
            shared_bytes: shared_bytes(deal),
            resident: 24,
            instructions: each.into(),
            turns: deal.turns,
        }
    }

    /// The accumulators that would hold the packed weights.
    pub fn room(&self) -> usize {
        (self.bands.len as usize + self.filter_len.max(LINKS * MATRIX as usize)).div_ceil(2)
    }

    /// Queues the packing of `filter`.
    ///
    /// # Safety
    /// `filter` has the planned size, and `packed` is aligned and has the [room](Self::room).
    pub unsafe fn pack(
        &self,
        gpu: &Gpu,
        filter: View<T>,
        packed: ViewMut<T::Accumulator>,
    ) -> Result<()> {
        let Self { ladders, bands, deal, .. } = *self;
        let origin = [deal.patch.above.wrapping_neg(), deal.margin.wrapping_sub(deal.patch.before)];
        let dilations = [ladders.y, ladders.x].map(|side| Divisor::new(side.dilation));
        let arguments = (ladders, dilations, bands, origin, filter.cast()?, packed.cast()?);
        // SAFETY: as the caller promises.
        unsafe {
            gpu.run(banded_weights(), Launch::covering(bands.len as usize, MAX_THREADS), arguments)
        }
    }

    /// Queues the pass over `batch` images.
    ///
    /// # Safety
    /// The arrays fit the planned shape with that batch, which is no larger. [`Self::pack`] wrote `packed`.
    pub unsafe fn run(
        &self,
        gpu: &Gpu,
        batch: usize,
        packed: View<T::Accumulator>,
        source: View<T>,
        fused: Fused<T>,
        target: ViewMut<T>,
    ) -> Result<()> {
        let (&Self { kernel, ladders, bands, deal, .. }, batch) = (self, batch as u32);
        let addresses = target.view().address() | fused.residual.map_or(0, |view| view.address());
        let pairs = deal.target.width.is_multiple_of(2) && addresses.is_multiple_of(4);
        let deal = Deal {
            patch: patch::at::<T>(deal.patch, batch, source.address(), warps(&deal)),
            target: Planes { batch, ..deal.target },
            pairs: pairs.into(),
            ..deal
        };
        let Work { blocks, warps, shared_bytes, .. } = Self::work(&bands, &deal);
        let launch = Launch::new(blocks, warps * warp::SIZE).shared_bytes(shared_bytes as usize);
        // SAFETY: as the caller promises.
        unsafe {
            gpu.run(kernel, launch, (ladders, bands, deal, packed.cast()?, source, fused, target))
        }
    }
}
