//! The filter gradient of `f32` and `f64`: [ladders](crate::conv::scalar::ladder) on patches.
//!
//! A warp's *job* is a square piece of the window, for one channel and a band of filters. Its lanes take
//! all the ladders of each tile.

use warpsmith_std::prelude::*;
use warpsmith_std::{keep_rolled, opaque};

use super::patch::Point;
use super::team::Team;
use super::{LINES, MAX_THREADS, own_warp, read};
use crate::conv::scalar::ladder::Ladders;
use crate::conv::{Divisor, Element};

/// The rungs of a ladder.
pub const RUNGS: usize = 7;
/// The elements of shared memory that a warp needs for each sum. One is spare, so that banks differ.
pub const TERMS: u32 = warp::SIZE + 1;

/// How jobs are numbered: by band, channel and piece. Those of a block follow one another.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Jobs {
    /// The pieces of a window.
    pub pieces: Divisor,
    /// The pieces across it.
    pub across: Divisor,
    /// The ladders across a tile.
    pub columns: Divisor,
    /// The ladders down it.
    pub flights: Divisor,
    /// The padding before a plane.
    pub left: u32,
    /// The bytes from the pixels of a ladder's first rung to those of each later one.
    pub pixels: [u32; LINES],
    /// Likewise in the gradient.
    pub factors: [u32; LINES],
}

/// Writes each member's share of the filter's gradient to `partials`. A piece is `SIDE` chains of `SIDE` taps.
///
/// # Safety
/// The arrays fit `team`, and `ladders`, whose bands have `ROWS`. The taps of a chain lie a stride apart, and those of a row side by side. The patches have
/// the planes of all jobs of a block, which has shared memory for its turns and for every thread's sums.
#[kernel(
    max_threads = MAX_THREADS, min_blocks = 2,
    for (T, ROWS, SIDE) in [(f32, 1, 7), (f32, 4, 3), (f64, 4, 3)]
)]
pub unsafe fn column_gradient<T: Element, const ROWS: usize, const SIDE: usize>(
    ladders: Ladders,
    team: Team,
    jobs: Jobs,
    images: Global<T>,
    gradient: Global<T>,
    partials: GlobalMut<T::Accumulator>,
) {
    let (Ladders { y, x, chains, channels, .. }, rank) = (ladders, thread::thread_idx_x());
    let ((member, block), lane) = (team.place(), rank % warp::SIZE);
    let job = |warp: u32| {
        let (rest, piece) =
            jobs.pieces.div_rem(block * (thread::block_dim_x() / warp::SIZE) + warp);
        let (band, channel) = channels.div_rem(rest);
        (
            ladders.band(band),
            ladders.bands.quotient(band) * channels.get() + channel,
            channel,
            piece,
        )
    };
    let ((first_rows, first_plane, ..), (rows, plane, channel, piece)) = (job(0), job(own_warp()));
    let (down, across) = jobs.across.div_rem(piece);
    let (link, chain) = chains.div_rem(down);
    let (r, s) = (link * SIDE as u32 * chains.get() + chain, across * SIDE as u32);
    let (size, width) = (size_of::<T>() as u32, x.taps - s);
    let own = (plane - first_plane) * team.images.spacing
        + team.images.line(0, r * y.dilation)
        + s
        + team.images.before
        - jobs.left;
    let factors = team.images.size() + (rows.start - first_rows.start) * team.gradient.spacing;

    let mut sums = [[[T::Accumulator::zeroed(); ROWS]; SIDE]; SIDE];
    let work = |corner: Point, room: Shared<T>| {
        let mut index = lane;
        while index < team.tiles.images * jobs.flights.get() * jobs.columns.get() {
            keep_rolled();
            let (rest, column) = jobs.columns.div_rem(opaque(index));
            let (image, flight) = jobs.flights.div_rem(rest);
            let line = flight * RUNGS as u32;
            let top =
                Point { image: corner.image + image, y: corner.y + line, x: corner.x + column };
            if team.gradient.planes.holds(top) {
                let places = [
                    own + team.images.line(image, line * y.stride) + column * x.stride,
                    factors + team.gradient.line(image, line) + column,
                ];
                let rungs = team.gradient.planes.height - top.y;
                // SAFETY: the patches have a whole piece's pixels for each ladder, and a whole band's planes.
                unsafe {
                    correlate::<T, ROWS, SIDE>(
                        room.cast(),
                        places.map(|it| it * size),
                        &jobs,
                        team.gradient.spacing * size,
                        rungs,
                        &mut sums,
                    )
                };
            }
            index += warp::SIZE;
        }
    };
    let parts = [(first_plane, team.images), (first_rows.start, team.gradient)]
        .map(|(first, patch)| [first, patch.planes.channels - first]);
    // SAFETY: as the caller promises.
    unsafe { team.run([images, gradient], parts, [y.stride, x.stride], work) };

    let (table, count) = (memory::dynamic_shared::<T::Accumulator>(), (SIDE * SIDE * ROWS) as u32);
    let start = rank / warp::SIZE * count * TERMS;
    // SAFETY: the block has room for them, and is done with its patches.
    unroll!(for column in 0..SIDE => unroll!(for j in 0..SIDE => unroll!(for row in 0..ROWS => unsafe {
        let i = ((column * SIDE + j) * ROWS + row) * TERMS as usize;
        table.write_unchecked((start + lane) as usize + i, sums[column][j][row]);
    })));
    block::sync_threads();
    for i in thread::strided(opaque(lane), count, warp::SIZE) {
        let mut total = T::Accumulator::zeroed();
        for term in 0..opaque(warp::SIZE) {
            // SAFETY: a lane wrote it.
            total = total + unsafe { table.read_unchecked((start + i * TERMS + term) as usize) };
        }
        let (column, j, row) =
            (i / (SIDE * ROWS) as u32, i / ROWS as u32 % SIDE as u32, rows.start + i % ROWS as u32);
        let r = r + j * chains.get();
        if row < rows.end.min(team.gradient.planes.channels) && r < y.taps && column < width {
            let weight = ladders.weight(row, channel, (r, s + column));
            // SAFETY: the filter has that weight.
            unsafe { partials.write_unchecked((member * team.weights) as usize + weight, total) };
        }
    }
}

/// Adds to `sums` the products of a ladder's first so many `rungs`. Places in `room` count in bytes.
///
/// # Safety
/// `room` has the pixels of a whole piece, and the factors of a whole band.
#[inline(always)]
unsafe fn correlate<T: Element, const ROWS: usize, const SIDE: usize>(
    room: Shared<u8>,
    [pixels, factors]: [u32; 2],
    jobs: &Jobs,
    plane: u32,
    rungs: u32,
    sums: &mut [[[T::Accumulator; ROWS]; SIDE]; SIDE],
) {
    // SAFETY: as the caller promises.
    let at = |address: u32| unsafe {
        read::<T, 1>(room, address.wrapping_sub(room.address()))[0].widen()
    };
    let (pixels, mut planes) = (opaque(room.address() + pixels), [0; ROWS]);
    unroll!(for row in 0..ROWS => planes[row] = opaque(room.address() + factors + row as u32 * plane));
    let line = |i: usize| {
        let mut values = [T::Accumulator::zeroed(); SIDE];
        unroll!(for column in 0..SIDE => values[column] = at(pixels + jobs.pixels[i] + (column * size_of::<T>()) as u32));
        values
    };
    let (mut values, mut next) = ([[T::Accumulator::zeroed(); SIDE]; 2 * RUNGS], planes.map(at));
    unroll!(for i in 0..SIDE => values[i] = line(i));
    // A rung past the end would make a NaN of a pixel that the tap never reads.
    unroll!(for i in 0..RUNGS => if i == 0 || (i as u32) < rungs {
        let factors = next;
        if i + 1 < RUNGS {
            (values[i + SIDE], next) = (line(i + SIDE), planes.map(|plane| at(plane + jobs.factors[i + 1])));
        }
        unroll!(for row in 0..ROWS => unroll!(for j in 0..SIDE => unroll!(for column in 0..SIDE => {
            sums[column][j][row] = math::fma(factors[row], values[i + j][column], sums[column][j][row]);
        })));
    });
}
