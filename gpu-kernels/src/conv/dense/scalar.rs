//! Dense layers by plain multiply-adds, for groups of so few channels that a tile would be nearly empty.

use warpsmith_std::prelude::*;

use super::sweep::Sweep;
use crate::conv::fused::Fused;
use crate::conv::{Divisor, Element, WideDivisor};

/// Threads in a block.
pub const THREADS: u32 = 256;
/// The rows, of any groups, among which a thread of [`scalar_sweep`] shares its tests for padding.
pub const ROWS: usize = 4;
/// The positions that a thread of [`scalar_gradient`] has in flight.
pub const POSITIONS: usize = 4;

/// Writes the pixels of `target` that `sweep` reaches, after the `fused` steps.
///
/// # Safety
/// The arrays fit `sweep`. For each [`ROWS`] rows the grid has `blocks` blocks, which cover the positions.
#[kernel(threads = THREADS, min_blocks = 4, for T in [f32, f64, f16, bf16])]
pub unsafe fn scalar_sweep<T: Element>(
    sweep: Sweep,
    blocks: Divisor,
    filter: Global<T>,
    source: Global<T>,
    fused: Fused<T>,
    target: GlobalMut<T>,
) {
    let (band, block) = blocks.div_rem(thread::block_idx_x());
    let position = block as usize * THREADS as usize + block::rank() as usize;
    if position >= sweep.positions {
        return;
    }
    let (top, rows) = (band * ROWS as u32, sweep.groups * sweep.rows.get());
    let (mut sums, mut planes, mut weights) =
        ([T::Accumulator::zeroed(); ROWS], [0; ROWS], [0; ROWS]);
    unroll!(for i in 0..ROWS => {
        // Rows past the end repeat the last, and are not written.
        let (group, row) = sweep.rows.div_rem((top + i as u32).min(rows - 1));
        planes[i] = (group * sweep.channels.get()) as usize * sweep.source_plane();
        weights[i] = sweep.first_weight(group, row);
    });
    let window = sweep.window(0, position);
    for channel in 0..sweep.channels.get() {
        for r in 0..sweep.y.taps.get() {
            for s in 0..sweep.x.taps.get() {
                let (pixel, inside) = sweep.pixel(window, (r, s));
                let pixel = pixel + channel as usize * sweep.source_plane();
                let weight = sweep.weight(0, 0, channel, (r, s));
                // SAFETY: the channel and the tap are each row's own, and padding is not read.
                unroll!(for i in 0..ROWS => unsafe {
                    let value = source.read_or_zero(planes[i] + pixel, inside).widen();
                    sums[i] = math::fma(filter.read_unchecked(weights[i] + weight).widen(), value, sums[i]);
                });
            }
        }
    }
    let first = sweep.target(0, position);
    unroll!(for i in 0..ROWS => if top + (i as u32) < rows {
        let index = first + (top as usize + i) * sweep.target_plane();
        // SAFETY: the row and the position are the target's.
        unsafe { target.write_vector_unchecked(index, fused.finish(index, [sums[i] + fused.bias(top + i as u32)])) };
    });
}

/// Writes the gradient of each of `weights`, as a sum that `blocks` blocks share.
///
/// `places` has each weight's index in the filter, or is empty if they are the whole filter. An empty
/// `source` stands for ones, which with one weight to a row gives the bias's gradient.
///
/// # Safety
/// The arrays fit `sweep`, a forward pass. If `blocks` is more than 1, each block has room in
/// `partials`, and each weight has a counter that is zero.
#[kernel(threads = THREADS, min_blocks = 4, for T in [f32, f64, f16, bf16])]
#[allow(clippy::too_many_arguments, reason = "most are arrays")]
pub unsafe fn scalar_gradient<T: Element>(
    sweep: Sweep,
    row_len: WideDivisor,
    blocks: Divisor,
    places: Global<u64>,
    source: Global<T>,
    gradient: Global<T>,
    weights: GlobalMut<T>,
    partials: GlobalMut<T::Accumulator>,
    counters: GlobalMut<u32>,
) {
    let (weight, block) = blocks.div_rem(thread::block_idx_x());
    let (weight, rank) = (weight as usize, block::rank() as usize);
    let (row, column) = row_len.div_rem(places.get(weight).map_or(weight, |place| place as usize));
    let (group, _) = sweep.rows.div_rem(row as u32);
    let (channel, tap) = sweep.run(column as u32, 1);
    let (span, mut sums) = (POSITIONS * THREADS as usize, [T::Accumulator::zeroed(); POSITIONS]);
    for first in
        thread::strided(block as usize * span, sweep.positions, blocks.get() as usize * span)
    {
        unroll!(for i in 0..POSITIONS => {
            let position = first + i * THREADS as usize + rank;
            let (pixel, inside) = sweep.pixel(sweep.window(group, position), tap);
            let (pixel, wanted) = (pixel + channel as usize * sweep.source_plane(), position < sweep.positions);
            // SAFETY: a wanted position is in the batch, and padding is not read.
            let (factor, value) = unsafe {
                let factor = gradient.read_or_zero(sweep.target(0, position) + row * sweep.target_plane(), wanted);
                (factor.widen(), source.read_or_zero(pixel, wanted & inside & !source.is_empty()).widen())
            };
            sums[i] = if source.is_empty() { sums[i] + factor } else { math::fma(factor, value, sums[i]) };
        });
    }
    let add = |left, right| left + right;
    let mut sum = block::reduce((sums[0] + sums[1]) + (sums[2] + sums[3]), add);
    // SAFETY: as the caller promises. `arrives_last` orders the writes of partial sums and their reads.
    unsafe {
        if blocks.get() > 1 {
            let first = weight * blocks.get() as usize;
            if rank == 0 {
                partials.write_unchecked(first + block as usize, sum);
            }
            if !grid::arrives_last(counters.slice_unchecked(weight..weight + 1), blocks.get()) {
                return;
            }
            let mine = thread::strided(rank, blocks.get() as usize, THREADS as usize);
            sum = block::reduce(
                mine.map(|i| partials.read_unchecked(first + i)).fold(Zeroable::zeroed(), add),
                add,
            );
        }
        if rank == 0 {
            weights.write_unchecked(weight, T::narrow(sum));
        }
    }
}

/// Sets `target[i]` to `source[places[i]]`.
///
/// # Safety
/// `target` is as long as `places`, which lie in `source`.
#[kernel(threads = THREADS, for T in [u16, u32, u64])]
pub unsafe fn pick<T: Pod + Send + Sync>(
    places: Global<u64>,
    source: Global<T>,
    target: GlobalMut<T>,
) {
    if let Some(place) = places.get(thread::index_1d()) {
        // SAFETY: as the caller promises.
        unsafe {
            target.write_unchecked(thread::index_1d(), source.read_unchecked(place as usize))
        };
    }
}
