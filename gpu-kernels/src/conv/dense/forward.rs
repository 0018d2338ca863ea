//! A sweep on tensor cores: packed weights times windows. It is the forward pass, and the data gradient.

use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;

use super::precision::{F64Sm90, Precision, Split, Sum, Tf32, UNIT};
use super::schedule::{Place, Schedule};
use super::sweep::{Sweep, Window};
use super::tile::{self, Feed, Finished, Held, Shallow, Small, Stage, Tall, Tiling, Wide, skip};
use crate::conv::fused::Fused;
use crate::conv::{Divisor, Element};

/// Threads in a block of [`pack_filter`].
pub const PACK_THREADS: u32 = 256;

/// Encodes `filter` as the stages that [`dense_sweep`] copies, for a tiling with these `rows`, `units` and `run`.
///
/// # Safety
/// `filter` fits `sweep`, and `packed` holds each stage of each tile down each group of `schedule`.
#[kernel(threads = PACK_THREADS, for P in [Split, Tf32, f64, F64Sm90, f16, bf16])]
pub unsafe fn pack_filter<P: Precision>(
    sweep: Sweep,
    schedule: Schedule,
    rows: Divisor,
    units: u32,
    run: u32,
    filter: Global<P::Element>,
    packed: GlobalMut<Row>,
) {
    let (stage, planes) = (thread::block_idx_x(), P::PARTS * units as usize);
    let (tile, depth) = schedule.stages.div_rem(stage);
    let (group, down) = schedule.down.div_rem(tile);
    for item in thread::strided(block::rank(), units * rows.get(), PACK_THREADS) {
        let (unit, line) = rows.div_rem(item);
        let (row, mut weights) = (down * rows.get() + line, [P::Element::zeroed(); UNIT]);
        unroll!(for i in 0..UNIT => {
            let run = if run == 4 { 4 } else { 8 };
            let (channel, tap) = sweep.element(depth * units + unit, i as u32, run);
            let wanted = (row < sweep.rows.get()) & (channel < sweep.channels.get());
            // SAFETY: a wanted weight is one of the filter's.
            weights[i] = unsafe { filter.read_or_zero(sweep.weight(group, row, channel, tap), wanted) };
        });
        let parts = P::encode(weights);
        each!(for part in 0..P::PARTS => {
            let index = (stage as usize * planes + part * units as usize) * rows.get() as usize + item as usize;
            // SAFETY: the block's stage has that plane and line.
            unsafe { packed.write_unchecked(index, parts[part]) };
        });
    }
}

/// Writes the pixels of `target` that `sweep` reaches, after the `fused` steps.
///
/// # Safety
/// The arrays fit `sweep`, and [`pack_filter`] made `packed` for this precision and tiling. `schedule`
/// covers the product, with what `Schedule::work` asks. `vectors` is nonzero only if each four
/// positions write one aligned vector, in the residual as in the target.
#[kernel(
    threads = S::THREADS, min_blocks = S::RESIDENT,
    for (P, S) in [
        (Split, Tall), (Split, Wide), (Split, Shallow), (Split, Small),
        (Tf32, Tall), (Tf32, Small), (f16, Tall), (f16, Small), (bf16, Tall), (bf16, Small),
        (f64, Small), (F64Sm90, Small),
    ]
)]
#[allow(clippy::too_many_arguments, reason = "most are arrays")]
pub unsafe fn dense_sweep<P: Precision, S: Tiling>(
    sweep: Sweep,
    schedule: Schedule,
    packed: Global<Row>,
    source: Global<P::Element>,
    fused: Fused<P::Element>,
    target: GlobalMut<P::Element>,
    vectors: u32,
    partials: GlobalMut<Sum<P>>,
    counters: GlobalMut<u32>,
) {
    // SAFETY: as the caller promises.
    unsafe {
        schedule.work::<P, S>(
            partials,
            counters,
            #[inline(always)]
            |Place { group, down, across }, stages| {
                let position = across as usize * S::COLUMNS + block::rank() as usize % S::COLUMNS;
                let band = group * schedule.down.get() + down;
                let mut feed = Windows::<P> {
                    sweep: &sweep,
                    packed: skip(
                        packed,
                        (band * schedule.stages.get()) as usize * Stage::<P, S>::PLANES * S::ROWS,
                    ),
                    source,
                    // Columns past the end repeat the last, and are not written.
                    window: sweep.window(group, position.min(sweep.positions - 1)),
                    held: Zeroable::zeroed(),
                };
                tile::product::<P, S, _>(&mut feed, stages)
            },
            #[inline(always)]
            |place, tile| match vectors {
                0 => write::<P, S, 1>(&sweep, place, tile, fused, target),
                _ => write::<P, S, 4>(&sweep, place, tile, fused, target),
            },
        );
    }
}

/// Copies the weights, and gathers the window of the thread's column.
struct Windows<'a, P: Precision> {
    sweep: &'a Sweep,
    /// The stages of the tile's rows.
    packed: Global<Row>,
    source: Global<P::Element>,
    window: Window,
    held: Held<P>,
}

impl<P: Precision, S: Tiling> Feed<P, S> for Windows<'_, P> {
    // Copies to planes that start on 128 bytes take 4 passes through the banks, and others 10.
    const PADDING: usize = 0;
    const OVERLAP: bool = P::PARTS * S::BANDS <= 8;

    #[inline(always)]
    unsafe fn fetch(&mut self, stage: u32) {
        let first = stage * Stage::<P, S>::UNITS as u32 + block::rank() / S::COLUMNS as u32;
        each!(for i in 0..Stage::<P, S>::UNITS * S::COLUMNS / S::THREADS => {
            let unit = first + (i * S::THREADS / S::COLUMNS) as u32;
            // SAFETY: the source fits the sweep.
            self.held[i] = unsafe { self.sweep.gather(self.source, self.window, unit, S::RUN) };
        });
    }

    #[inline(always)]
    unsafe fn deposit(&self, stage: u32, buffer: Stage<P, S>) {
        let rank = block::rank() as usize;
        // SAFETY: all rows are of a whole stage, and a row is a vector of its own.
        unsafe {
            // A warp or two copy whole planes, whose rows lie close enough to share an address register.
            let planes = Stage::<P, S>::PLANES;
            let lanes = if planes.is_multiple_of(S::THREADS / 32) { 32 } else { 64 };
            let first = rank / lanes * (planes * lanes / S::THREADS);
            let from =
                skip(self.packed, (stage as usize * planes + first) * S::ROWS + rank % lanes);
            let to = buffer.from(first, rank % lanes).rows;
            each!(for i in 0..Stage::<P, S>::PLANES * S::ROWS / S::THREADS => {
                let row = lanes * i;
                to.copy_async_unchecked::<1>(buffer.index(0, row / S::ROWS, row % S::ROWS), from, row, true);
            });
            let to = buffer.from(rank / S::COLUMNS, S::ROWS + rank % S::COLUMNS).rows;
            each!(for i in 0..Stage::<P, S>::UNITS * S::COLUMNS / S::THREADS => {
                let parts = P::encode(self.held[i]);
                each!(for part in 0..P::PARTS => {
                    to.write_vector_unchecked(buffer.index(part, i * S::THREADS / S::COLUMNS, 0), [parts[part]]);
                });
            });
        }
    }
}

/// The rows that a thread finishes together, so that their residuals are in flight at once.
const BATCH: usize = 8;

/// Writes a tile in vectors of `V` positions.
///
/// # Safety
/// As for [`dense_sweep`].
#[inline(always)]
unsafe fn write<P: Precision, S: Tiling, const V: usize>(
    sweep: &Sweep,
    Place { group, down, across }: Place,
    tile: Finished<P, S>,
    fused: Fused<P::Element>,
    target: GlobalMut<P::Element>,
) {
    let (lanes, rank) = (S::COLUMNS / V, block::rank() as usize);
    let (column, apart) = (rank % lanes * V, (S::THREADS / lanes) as u32);
    let (position, top) = (across as usize * S::COLUMNS + column, down * S::ROWS as u32);
    let lines =
        if position < sweep.positions { (sweep.rows.get() - top).min(S::ROWS as u32) } else { 0 };
    let first = sweep.target(group, position) + top as usize * sweep.target_plane();
    let index = |line: u32| first + line as usize * sweep.target_plane();
    for start in thread::strided((rank / lanes) as u32, lines, apart * BATCH as u32) {
        // Lines past the end repeat the last, and are not written.
        let line = |i: usize| (start + i as u32 * apart).min(lines - 1);
        let mut sums = [[Sum::<P>::zeroed(); V]; BATCH];
        // SAFETY: each line is a row of the tile and of the group, and the position is in the batch.
        unsafe {
            unroll!(for i in 0..BATCH => {
                let filter = (group * sweep.rows.get() + top + line(i)) as usize;
                let bias = fused.bias.read_or_zero(filter, !fused.bias.is_empty()).widen();
                sums[i] = tile.read::<V>(line(i) as usize, column).map(|sum| sum + bias);
            });
            if !fused.residual.is_empty() {
                unroll!(for i in 0..BATCH => {
                    let residual = fused.residual.read_vector_unchecked::<V>(index(line(i)));
                    unroll!(for j in 0..V => sums[i][j] = sums[i][j] + residual[j].widen());
                });
            }
            let rest = Fused { residual: fused.residual.slice_unchecked(0..0), ..fused };
            unroll!(for i in 0..BATCH => if start + i as u32 * apart < lines {
                target.write_vector_unchecked(index(line(i)), rest.finish(0, sums[i]));
            });
        }
    }
}
