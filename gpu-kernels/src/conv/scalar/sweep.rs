//! The forward pass and the data gradient. One launch takes every phase of a stride.

use core::ops::Range;

use warpsmith_std::prelude::*;

use super::ladder::{Column, Ladder, Ladders, RUNGS};
use super::{THREADS, resident};
use crate::conv::fused::Fused;
use crate::conv::{Divisor, Element, WideDivisor};

/// The most taps of a chain that are applied together.
pub const LINKS: usize = 4;
/// The rows in a band.
pub const ROWS: usize = 4;

/// The order of the packed weights: by band, channel, column, chain, link and row.
///
/// After the last come `LINKS - 1` more taps, which are read and not used.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Packing {
    /// The distance in the window between a chain's taps, but no more than its height.
    pub hop: Divisor,
    /// The taps of the longest chain.
    pub links: u32,
}

impl Packing {
    /// The taps that a column of the window takes.
    #[inline(always)]
    #[must_use]
    pub fn column(self) -> usize {
        (self.hop.get() * self.links) as usize
    }
}

/// Lays `filter` out for [`scalar_sweep`], with a thread for each tap of each band.
///
/// # Safety
/// Both arrays fit `packing`, and `ladders` with bands of [`ROWS`].
/// `height` and `width` are the window's, and `depth` is a row's weights.
#[kernel(threads = THREADS, for T in [f32, f64, f16, bf16])]
pub unsafe fn scalar_weights<T: Element>(
    ladders: Ladders,
    packing: Packing,
    height: Divisor,
    width: Divisor,
    depth: WideDivisor,
    filter: Global<T>,
    packed: GlobalMut<T::Accumulator>,
) {
    let (band, place) = depth.div_rem(thread::index_1d());
    if band >= ladders.all_bands.get() {
        return;
    }
    let (column, r) = height.div_rem(place as u32);
    let ((channel, s), (link, chain)) = (width.div_rem(column), packing.hop.div_rem(r));
    let column = band * (ladders.channels.get() * width.get()) as usize + column as usize;
    let tap = column * packing.column() + (chain * packing.links + link) as usize;
    for (i, row) in ladders.band(band as u32).enumerate() {
        // SAFETY: the filter has the row, and `packed` the tap.
        unsafe {
            let weight = filter.read_unchecked(ladders.weight(row, channel, (r, s)));
            packed.write_unchecked(tap * ROWS + i, weight.widen());
        }
    }
}

/// Writes `target`, after the `fused` steps. A thread takes one ladder in each row of a band.
///
/// # Safety
/// The arrays fit `ladders`, whose bands have [`ROWS`] and cross groups. [`scalar_weights`] made `packed`, which is aligned.
#[kernel(threads = THREADS, min_blocks = resident::<T>(2 * RUNGS * ROWS), for T in [f32, f64, f16, bf16])]
pub unsafe fn scalar_sweep<T: Element>(
    ladders: Ladders,
    packing: Packing,
    packed: Global<T::Accumulator>,
    source: Global<T>,
    fused: Fused<T>,
    target: GlobalMut<T>,
) {
    let Ladders { y, x, chains, channels, .. } = &ladders;
    let (planes, index) = ladders.plane.div_rem(thread::index_1d());
    let ((image, band), ladder) = (ladders.all_bands.div_rem(planes), ladders.ladder(index as u32));
    if image >= ladders.batch || ladder.rungs == 0 {
        return;
    }
    let (rows, mut planes) = (ladders.band(band as u32), [0; ROWS]);
    // Rows past the end repeat the last, and are not written.
    unroll!(for i in 0..ROWS => {
        let group = ladders.rows.quotient((rows.start + i as u32).min(rows.end - 1));
        planes[i] = ladders.source_start(image, group * channels.get());
    });
    let (down, across) = (y.landing(ladder.y), x.landing(ladder.x));
    let mut sums = [[T::Accumulator::zeroed(); RUNGS]; ROWS];
    let (mut chain, mut link) = (0, 0);
    while chain < chains.get().min(down.count) {
        let first = chain + link * chains.get();
        let left = chains.quotient(down.count - first - 1) + 1;
        let (top, len) = (down.pixel + (first * y.reach.get()) as i32, left.min(LINKS as u32));
        let mut pixels = ladders.pixels(top, ladder.rungs + len - 1);
        let mut weights = (band * (channels.get() * x.taps) as usize + across.first as usize)
            * packing.column()
            + ((down.first + chain * y.period.get()) * packing.links + link) as usize;
        for _ in 0..channels.get() {
            let (mut pixel, mut tap) = (across.pixel as u32, weights);
            for _ in 0..across.count {
                let column = pixels.moved(pixel as usize, pixel < x.pixels);
                // SAFETY: the taps exist, and the mask keeps to the image.
                unsafe { apply(packed, (tap, len), source, (planes, column), &mut sums) };
                pixel = pixel.wrapping_add(x.reach.get());
                tap += x.period.get() as usize * packing.column();
            }
            pixels = pixels.moved(ladders.source_plane(), true);
            weights += x.taps as usize * packing.column();
        }
        (chain, link) = if left > len { (chain, link + len) } else { (chain + 1, 0) };
    }
    // SAFETY: the rows, the image and the ladder are the target's.
    unsafe { write(&ladders, (ladder, image, rows), sums, fused, target) }
}

/// Adds to `sums` the products of `len` taps of a chain with the `pixels` of each row's plane.
///
/// # Safety
/// `packed` has [`LINKS`] taps from `tap` on, and `source` has the pixels.
#[inline(always)]
unsafe fn apply<T: Element>(
    packed: Global<T::Accumulator>,
    (tap, len): (usize, u32),
    source: Global<T>,
    (planes, pixels): ([usize; ROWS], Column),
    sums: &mut [[T::Accumulator; RUNGS]; ROWS],
) {
    // SAFETY: as the caller promises.
    let (values, weights) = unsafe {
        let values = pixels.read::<T, ROWS, { RUNGS + LINKS - 1 }>(source, planes, [true; ROWS]);
        (values, packed.read_vector_unchecked::<{ LINKS * ROWS }>(tap * ROWS))
    };
    unroll!(for j in 0..LINKS => if j == 0 || (j as u32) < len {
        unroll!(for row in 0..ROWS => unroll!(for i in 0..RUNGS => {
            sums[row][i] = math::fma(weights[j * ROWS + row], values[row][i + j], sums[row][i]);
        }));
    });
}

/// # Safety
/// The arrays fit `ladders`, and the target has that ladder, image and rows.
#[inline(always)]
unsafe fn write<T: Element>(
    ladders: &Ladders,
    (ladder, image, rows): (Ladder, usize, Range<u32>),
    mut sums: [[T::Accumulator; RUNGS]; ROWS],
    fused: Fused<T>,
    target: GlobalMut<T>,
) {
    let mut outputs = ladders.outputs(ladder, image, rows.start);
    // The sums move up a row each turn, which keeps this a loop, and the kernel short.
    for row in rows {
        let mut mine = sums[0];
        // SAFETY: the row and its rungs are the target's, and the residual is as long.
        unsafe {
            if !fused.bias.is_empty() {
                let bias = fused.bias.read_unchecked(row as usize).widen();
                mine = mine.map(|sum| sum + bias);
            }
            if !fused.residual.is_empty() {
                let [residual] = outputs.read::<T, 1, RUNGS>(fused.residual, [0], [true]);
                unroll!(for i in 0..RUNGS => mine[i] = mine[i] + residual[i]);
            }
            let Column { first, pitch, mask } = outputs;
            target.write_masked(first, pitch, mask, mine.map(|sum| fused.activate(sum)));
        }
        outputs = outputs.moved(ladders.target_plane(), true);
        unroll!(for i in 0..ROWS - 1 => sums[i] = sums[i + 1]);
    }
}
