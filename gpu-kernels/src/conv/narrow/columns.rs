//! The forward pass and the data gradient of `f32` and `f64`: [ladders](crate::conv::scalar::ladder) on a patch.
//!
//! A *cell* is the outputs that one pixel spreads to, one for each phase of a data gradient's stride.
//! Otherwise it is a single output. Tiles count in cells, and a warp keeps to one phase.

use warpsmith_std::math::Float;
use warpsmith_std::prelude::*;
use warpsmith_std::{keep_rolled, opaque};

use super::patch::{Patch, Planes, Point, Tiles, pipeline};
use super::{LINES, MAX_THREADS, own_warp, read};
use crate::conv::fused::Fused;
use crate::conv::scalar::sweep;
use crate::conv::{Divisor, Element};

/// Room for the weights of all but one tap of the longest chain.
const SPARE: u32 = 6 * sweep::ROWS as u32;

/// The taps that reach one phase along one side. Places count in bytes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Phase {
    /// How many there are.
    pub taps: u32,
    /// The first one's pixel in the patch.
    pub pixel: u32,
    /// Its weights, among a channel's.
    pub weights: u32,
}

/// The vertical or the horizontal part of a [`Deal`].
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Side {
    /// The distance between cells, in pixels.
    pub stride: u32,
    /// The logarithm of the phases, of which there are 1 or 2.
    pub shift: u32,
    /// Those phases.
    pub phases: [Phase; 2],
    /// The bytes between the pixels of a phase's taps.
    pub pixels: u32,
    /// Those between their weights. Down a column that is between chains.
    pub weights: u32,
}

impl Side {
    /// Takes a phase off the number of a `warp`.
    #[inline(always)]
    fn phase(&self, warp: u32) -> (u32, u32, Phase) {
        let (phase, [even, odd]) = (warp & self.shift, self.phases);
        let pick = |even, odd| if phase == 0 { even } else { odd };
        let (taps, pixel) = (pick(even.taps, odd.taps), pick(even.pixel, odd.pixel));
        (warp >> self.shift, phase, Phase { taps, pixel, weights: pick(even.weights, odd.weights) })
    }
}

/// How the work is dealt out. A block takes some bands of one group, in one tile.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Deal {
    /// The tiles.
    pub tiles: Tiles,
    /// What one reads, of the channels of one turn.
    pub patch: Patch,
    /// The target.
    pub target: Planes,
    /// The blocks of a tile.
    pub jobs: Divisor,
    /// The bands of a block.
    pub bands: Divisor,
    /// The ladders across a tile.
    pub columns: Divisor,
    /// The ladders down it.
    pub flights: Divisor,
    /// The packed weights of a band in one turn.
    pub weights: Divisor,
    /// The turns of a block.
    pub turns: u32,
    /// Down the image.
    pub y: Side,
    /// Across the image.
    pub x: Side,
    /// The distance between a chain's taps, among those of a phase.
    pub chains: Divisor,
    /// The bands of a group.
    pub group: Divisor,
    /// Its channels in the target.
    pub rows: u32,
    /// The bytes of a band's weights for one channel.
    pub window: u32,
    /// The bytes from the pixel of a ladder's first rung to that of each later one.
    pub lines: [u32; LINES],
}

impl Deal {
    /// The elements of one turn in shared memory: the patch, the weights, and zeros for taps past the last.
    #[inline(always)]
    #[must_use]
    pub fn size(&self) -> u32 {
        self.patch.size() + self.bands.get() * self.weights.get() + SPARE
    }
}

/// Writes `target`, after the `fused` steps. A thread takes so many `RUNGS` in so many `ROWS`.
///
/// # Safety
/// The arrays fit `deal`, whose bands have `ROWS`. `packed` is aligned. For every 32 ladders of a tile, a block has
/// a warp for each band and phase. It has shared memory for its turns.
#[kernel(
    max_threads = MAX_THREADS, min_blocks = if ROWS * RUNGS * size_of::<T>() > 112 { 2 } else { 3 },
    for (T, ROWS, RUNGS, LINKS) in [(f32, 1, 14, 7), (f32, 4, 7, 3), (f32, 3, 7, 3), (f32, 3, 14, 4), (f64, 4, 7, 3)]
)]
pub unsafe fn column_sweep<
    T: Element,
    const ROWS: usize,
    const RUNGS: usize,
    const LINKS: usize,
>(
    deal: Deal,
    packed: Global<T::Accumulator>,
    source: Global<T>,
    fused: Fused<T>,
    target: GlobalMut<T>,
) {
    let (Deal { patch, y, x, chains, .. }, rank, size) =
        (&deal, thread::thread_idx_x(), size_of::<T>() as u32);
    let (tile, job) = deal.jobs.div_rem(thread::block_idx_x());
    let (rest, band) = deal.bands.div_rem(own_warp());
    let (rest, phase_x, across) = x.phase(rest);
    let (rest, phase_y, down) = y.phase(rest);
    let (rest, column) = deal.columns.div_rem(rest * warp::SIZE + rank % warp::SIZE);
    let ((image, flight), corner) = (deal.flights.div_rem(rest), deal.tiles.corner(tile));
    let own = patch.line(image.min(deal.tiles.images - 1), flight * RUNGS as u32 * y.stride)
        + column * x.stride;
    let own = opaque(own * size + down.pixel + across.pixel);
    let weights = (patch.size() + band * deal.weights.get()) * size + down.weights + across.weights;
    let first_band = job * deal.bands.get();
    let (group, within) = deal.group.div_rem(first_band);

    let stage = |turn: u32, room: Shared<T>| {
        let under = Point { y: corner.y * y.stride, x: corner.x * x.stride, ..corner };
        let (words, mut index) = (room.cast::<T::Accumulator>(), rank * 2);
        // SAFETY: as the caller promises.
        unsafe {
            patch.stage(
                room,
                source,
                under,
                [(group * deal.turns + turn) * patch.channels, patch.channels],
            );
            while patch.size() + index < deal.size() {
                keep_rolled();
                let (band, weight) = deal.weights.div_rem(index);
                let from = ((first_band + band) * deal.turns + turn) * deal.weights.get() + weight;
                words.copy_async_unchecked::<2>(
                    (patch.size() + index) as usize,
                    packed,
                    from as usize,
                    band < deal.bands.get(),
                );
                index += thread::block_dim_x() * 2;
            }
        }
    };
    let mut sums = [[T::Accumulator::zeroed(); RUNGS]; ROWS];
    let work = |_, room: Shared<T>| {
        let (mut chain, mut link) = (0, 0);
        while chain < chains.get().min(down.taps) && across.taps > 0 {
            let tap = chain + link * chains.get();
            let len = chains.quotient(down.taps - tap - 1) + 1;
            let mut pixels = room.address() + own + tap * y.pixels;
            let mut weights =
                room.address() + weights + chain * y.weights + link * sweep::ROWS as u32 * size;
            for _ in 0..patch.channels {
                keep_rolled();
                let end = weights + across.taps * x.weights;
                loop {
                    keep_rolled();
                    let places = [opaque(pixels), weights]
                        .map(|address| address.wrapping_sub(room.address()));
                    // SAFETY: the room has the lines of the ladder's windows, and the chain's weights.
                    unsafe {
                        apply::<T, ROWS, RUNGS, LINKS>(
                            room.cast(),
                            places,
                            &deal.lines,
                            len,
                            &mut sums,
                        )
                    };
                    (pixels, weights) = (pixels + x.pixels, weights + x.weights);
                    if weights == end {
                        break;
                    }
                }
                pixels = pixels + patch.spacing * size - across.taps * x.pixels;
                weights = weights + deal.window - across.taps * x.weights;
            }
            (chain, link) =
                if len > LINKS as u32 { (chain, link + LINKS as u32) } else { (chain + 1, 0) };
        }
    };
    // SAFETY: as the caller promises.
    unsafe { pipeline([deal.turns, deal.size()], false, stage, work) };

    let top = Point {
        image: corner.image + image,
        y: ((corner.y + flight * RUNGS as u32) << y.shift) + phase_y,
        x: ((corner.x + column) << x.shift) + phase_x,
    };
    if image < deal.tiles.images && deal.target.holds(top) {
        let (row, last_rung) =
            ((within + band) * ROWS as u32, (deal.target.height - top.y - 1) >> y.shift);
        let (first, last) = (group * deal.rows + row, [deal.rows - row - 1, last_rung]);
        let pitches = [deal.target.len, deal.target.pitch << y.shift];
        // SAFETY: the target has those rungs in those rows.
        unsafe { write(sums, (first, deal.target.index(top, first)), last, pitches, fused, target) }
    }
}

/// Adds to `sums` the products of the first of `len` taps of a chain. Places in `room` count in bytes.
///
/// # Safety
/// `room` has the weights of all `LINKS` taps, and their pixels on the `lines`.
#[inline(always)]
unsafe fn apply<T: Element, const ROWS: usize, const RUNGS: usize, const LINKS: usize>(
    room: Shared<u8>,
    [pixels, weights]: [u32; 2],
    lines: &[u32; LINES],
    len: u32,
    sums: &mut [[T::Accumulator; RUNGS]; ROWS],
) {
    let (mut values, mut factors) =
        ([T::Accumulator::zeroed(); LINES], [[T::Accumulator::zeroed(); sweep::ROWS]; LINKS]);
    // SAFETY: as the caller promises. Taps past the end are read too, so that no read waits behind a branch.
    unsafe {
        unroll!(for i in 0..RUNGS => values[i] = read::<T, 1>(room, pixels + if i > 0 { lines[i] } else { 0 })[0].widen());
        unroll!(for j in 0..LINKS => {
            let tap = weights + (j * size_of::<[T; sweep::ROWS]>()) as u32;
            factors[j] = if ROWS == 1 { [read::<_, 1>(room, tap)[0]; sweep::ROWS] } else { read(room, tap) };
            if j > 0 {
                values[RUNGS - 1 + j] = read::<T, 1>(room, pixels + lines[RUNGS - 1 + j])[0].widen();
            }
        });
    }
    unroll!(for j in 0..LINKS => if j == 0 || (j as u32) < len {
        unroll!(for i in 0..RUNGS => unroll!(for row in 0..ROWS => {
            sums[row][i] = math::fma(factors[j][row], values[i + j], sums[row][i]);
        }));
    });
}

/// Writes a ladder that starts in some row and at some index, up to its `last` row and rung. Those lie `pitches` apart.
///
/// # Safety
/// The target and the residual have those outputs.
#[inline(always)]
unsafe fn write<T: Element, const ROWS: usize, const RUNGS: usize>(
    mut sums: [[T::Accumulator; RUNGS]; ROWS],
    (first, index): (u32, usize),
    last: [u32; 2],
    pitches: [u32; 2],
    fused: Fused<T>,
    target: GlobalMut<T>,
) {
    let mut starts = [0; ROWS];
    unroll!(for row in 0..ROWS => starts[row] = index + ((row as u32).min(last[0]) * pitches[0]) as usize);
    let place = |row: usize, rung: u32| starts[row] + (rung * pitches[1]) as usize;
    if !(fused.bias.is_empty() && fused.residual.is_empty() && fused.relu == 0) {
        unroll!(for row in 0..ROWS => {
            let bias = fused.bias(first + row as u32);
            sums[row] = sums[row].map(|sum| sum + bias);
        });
        if !fused.residual.is_empty() {
            unroll!(for i in 0..RUNGS => unroll!(for row in 0..ROWS => {
                // SAFETY: outputs past the end stand for the last.
                sums[row][i] = sums[row][i] + unsafe { fused.residual.read_unchecked(place(row, (i as u32).min(last[1]))) }.widen();
            }));
        }
        if fused.relu != 0 {
            unroll!(for row in 0..ROWS => sums[row] = sums[row].map(|sum| sum.max_or_nan(Zeroable::zeroed())));
        }
    }
    // Rows past the end go where the last does, before it.
    unroll!(for i in 0..RUNGS => if i as u32 <= last[1] {
        // SAFETY: as above.
        unroll!(for row in 0..ROWS => unsafe { target.write_unchecked(place(ROWS - 1 - row, i as u32), T::narrow(sums[ROWS - 1 - row][i])) });
    });
}
