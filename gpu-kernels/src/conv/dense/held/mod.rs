//! The filter gradient by warpgroups that hold the windows in registers.
//!
//! A tile's rows are consecutive weights of a filter, its columns are filters, and the depth is the
//! positions. The rows come straight from the images, so the taps of a channel share its pixels in the L1
//! cache, and any number of channels fills a tile. The columns are copied to shared memory.

mod strips;
mod totals;
mod windows;

use core::ops::Range;

use warpsmith_std::memory::{Space, Span};
use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup::{self, STRIP};

use self::strips::{Buffer, Operand};
use self::totals::{Band, Totals};
use self::windows::Windows;
use super::flat::Planes;
use super::join::write_fragment;
use super::precision::{Precision, Split, Tf32};
use super::schedule::{Place, Schedule, slot};
use super::sweep::Sweep;
use super::tile::skip;
use crate::conv::{Divisor, Element};

/// The products in a stage. Each has 8 words of a line.
const STEPS: usize = STRIP / 2;

/// A thread's share of a stage's rows, as `mma`'s `a` for each step: its leading parts, and any remainders.
type Rows = [[Row; 2]; STEPS];

/// What [`held_gradient`] knows of its operands.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Layer {
    /// The forward pass.
    pub sweep: Sweep,
    /// The gradient's positions, and those of the source.
    pub planes: [Planes; 2],
    /// The reach of each track.
    pub dilation: [Divisor; 2],
    /// Nonzero if an instance for `f16` is to take `bf16`. They differ in one instruction, and the rounding.
    pub is_bf16: u32,
    /// Nonzero if 2-byte elements are to be copied 8 bytes at a time, and not 16.
    pub by_halves: u32,
}

/// The sizes of one instance of [`held_gradient`].
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// The tile's rows, 64 for each warpgroup.
    pub weights: usize,
    /// The tile's columns.
    pub filters: usize,
    /// Whether the window has one tap, so that the rows are copied as the columns are.
    pub pointwise: bool,
    /// Whether it multiplies by [`Split`].
    pub split: bool,
    /// The bytes of an element.
    pub element: usize,
}

impl Sizes {
    /// Those of the instance with these parameters.
    #[must_use]
    pub const fn of<
        P: Precision,
        const GROUPS: usize,
        const BANDS: usize,
        const POINTWISE: bool,
    >() -> Self {
        let (weights, filters, element) = (64 * GROUPS, 64 * BANDS, size_of::<P::Element>());
        Self { weights, filters, pointwise: POINTWISE, split: P::SPLIT, element }
    }

    /// The block's threads.
    #[must_use]
    pub const fn threads(self) -> usize {
        2 * self.weights
    }

    /// The positions in a stage, which is one strip of each line.
    #[must_use]
    pub const fn depth(self) -> usize {
        STRIP * size_of::<Row>() / self.element
    }

    /// The stages in shared memory. Rows that are gathered need the rest for their L1 cache.
    ///
    /// With 4, a layer of one tap from 256 channels to 64 takes 37 us and not 31.
    const fn buffers(self) -> usize {
        if self.pointwise { 8 } else { 4 }
    }

    /// The rows of 16 bytes in each.
    const fn buffer_len(self) -> usize {
        STRIP * ((self.filters << self.split as u32) + self.weights * self.pointwise as usize)
    }

    /// The bytes of a tile's sums.
    #[must_use]
    pub const fn sum_bytes(self) -> usize {
        self.weights * self.filters * size_of::<f32>()
    }

    /// The shared memory of a block that takes so many `stages` of a tile: the table and their
    /// buffers, which the finished tile then replaces.
    #[must_use]
    pub fn shared_bytes(self, stages: usize) -> usize {
        let rows = windows::TABLE_LEN + self.buffers().min(stages) * self.buffer_len();
        self.sum_bytes().max(rows * size_of::<Row>() + strips::ALIGNMENT)
    }
}

/// Writes to `weights` the gradient of the filter that takes `source` to a target with that `gradient`.
///
/// Tiles that blocks share go to `partials` instead, for [`join_tiles`](super::join::join_tiles).
///
/// # Safety
/// - The arrays hold the precision's elements and sums. `schedule` covers the sweep with tiles of
///   weights down and filters across.
/// - Each block has its shared memory and, if any tile is shared, room for two tiles in `partials`.
/// - `gradient`, and `source` if `POINTWISE`, have their planes, which are whole and aligned copies.
///   One of `f32` is [flat](super::flat).
/// - Otherwise `source` fits the sweep. Its planes are the target's, with a line for each channel.
/// - There are fewer than 2^28 positions and 2^30 planes. The index of a window's first pixel, were
///   there no padding, is below 2^32. The sides of the window add up to 32 or less.
#[kernel(
    threads = Sizes::of::<P, GROUPS, BANDS, POINTWISE>().threads(), min_blocks = 1,
    for (P, GROUPS, BANDS, POINTWISE) in [
        (Split, 2, 2, false), (Tf32, 2, 4, false),
        (f16, 2, 4, false), (f16, 3, 2, false), (f16, 3, 1, false), (f16, 4, 1, false), (f16, 1, 2, true),
    ]
)]
pub unsafe fn held_gradient<
    P: Precision,
    const GROUPS: usize,
    const BANDS: usize,
    const POINTWISE: bool,
>(
    layer: Layer,
    schedule: Schedule,
    gradient: Global<u8>,
    source: Global<u8>,
    weights: GlobalMut<u8>,
    partials: GlobalMut<u8>,
) {
    let (sizes, sweep) = (const { Sizes::of::<P, GROUPS, BANDS, POINTWISE>() }, &layer.sweep);
    let (rank, threads) = (block::rank() as usize, sizes.threads());
    let size = [sizes.weights as u32, sizes.filters as u32];
    // SAFETY: as the caller promises. Each thread has its own vectors of a slot, and of the finished tile.
    unsafe {
        schedule.each_tile(
            #[inline(always)]
            |place, stages| {
                let end = (stages.end * sizes.depth() as u32).min(sweep.positions as u32);
                let filters = (place.across * size[1], sweep.rows.get());
                let channels = (place.down * size[0], sweep.channels.get());
                let operands = [
                    Operand::new(gradient, layer.planes[0], place.group, filters, end),
                    Operand::new(source, layer.planes[1], place.group, channels, end),
                ];
                product::<P, BANDS>(sizes, &layer, place, operands, stages)
            },
            #[inline(always)]
            |tile, sums| {
                let [first, last] = schedule.sharers(tile);
                if first < last {
                    let slot = slot(first, thread::block_idx_x() - first);
                    let mine =
                        skip(retype(partials), slot * sizes.weights * sizes.filters + 4 * rank);
                    return unroll!(for band in 0..BANDS => unroll!(for i in 0..8 => {
                        mine.write_vector_unchecked(4 * (8 * band + i) * threads, sums[band][i]);
                    }));
                }
                // Shared memory lets a loop go through them, which keeps the code short.
                let (place, mine) =
                    (schedule.place(tile), skip(memory::dynamic_shared(), 4 * rank));
                unroll!(for band in 0..BANDS => unroll!(for i in 0..8 => {
                    mine.write_vector_unchecked(4 * (8 * band + i) * threads, sums[band][i]);
                }));
                for piece in 0..(sweep.rows.get() - place.across * size[1]).min(size[1]).div_ceil(8)
                {
                    let sums: [f32; 4] = mine.read_vector_unchecked(4 * piece as usize * threads);
                    let rounded = sums.map(|sum| round::<P>(sum, layer.is_bf16 != 0));
                    write_fragment(
                        sweep,
                        place,
                        size,
                        [piece, rank as u32],
                        rounded,
                        retype(weights),
                    );
                }
            },
        );
    }
}

/// The nearest element, or the bits of the nearest `bf16`.
#[inline(always)]
fn round<P: Precision>(sum: f32, is_bf16: bool) -> P::Element {
    if size_of::<P::Element>() == 2 && is_bf16 {
        return bytemuck::cast(math::narrow::<bf16>(sum));
    }
    Element::narrow(bytemuck::cast(sum))
}

/// The same bytes as another type.
///
/// # Safety
/// They are aligned for it.
#[inline(always)]
unsafe fn retype<T: Pod, U: Pod, M: Space>(view: Span<T, M>) -> Span<U, M> {
    // SAFETY: as the caller promises.
    unsafe { Span::from_raw_parts(view.address(), view.len() * size_of::<T>() / size_of::<U>()) }
}

/// The products over `stages`.
///
/// Each *round* multiplies one stage, in two turns. Meanwhile it reads the next one's rows, and begins to
/// copy a later one. Its barrier follows the first turn's beginning, so that the tensor cores have work.
///
/// # Safety
/// As for [`held_gradient`].
#[inline(always)]
unsafe fn product<P: Precision, const BANDS: usize>(
    sizes: Sizes,
    layer: &Layer,
    place: Place,
    [gradient, source]: [Operand; 2],
    stages: Range<u32>,
) -> [Band; BANDS] {
    let (mut totals, ahead) =
        (Totals::<P, BANDS>::new(layer.is_bf16 != 0), sizes.buffers() as u32 - 1);
    let mut windows = Windows::<P>::new(sizes, layer, place, source, stages.start);
    // SAFETY: a barrier lies between the reads of each buffer and the writes to it, both ways, and
    // likewise for the table. Each turn that begins has its end.
    unsafe {
        // The compiler can see that this has a first round, and so sets the sums to zero only once.
        for round in 0..(stages.end - stages.start + ahead).max(1) {
            let (ready, full) = (round >= ahead, Buffer::of(sizes, round.saturating_sub(ahead)));
            let mut rows = Rows::default();
            if !sizes.pointwise {
                rows = windows.encode();
            } else if ready {
                rows = full.rows();
            }
            if ready {
                totals.begin(0, &rows, full);
            }
            match sizes.pointwise {
                true => memory::wait_for_copies::<5>(),
                false => memory::wait_for_copies::<1>(),
            }
            warpgroup::fence_operands();
            block::sync_threads();
            // With half of these reads in the second turn, 256 channels of `f32` take 97 us and not 91.
            // The first stage's come a round early, so as not to wait for its columns.
            if !sizes.pointwise && (round == 1 || ready) {
                windows.fetch((round + 1).saturating_sub(ahead));
            }
            totals.end(0);
            if ready {
                totals.begin(1, &rows, full);
            }
            if stages.start + round < stages.end {
                Buffer::of(sizes, round).request(
                    stages.start + round,
                    [gradient, source],
                    layer.by_halves != 0,
                );
            }
            memory::commit_copies();
            if !sizes.pointwise && round != 1 {
                windows.tabulate((round + 2).saturating_sub(ahead));
            }
            totals.end(1);
        }
    }
    block::sync_threads();
    totals.finish()
}
