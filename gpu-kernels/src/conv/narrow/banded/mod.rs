//! The forward pass and the data gradient of `f16` and `bf16`, as products with banded matrices.
//!
//! A column of a product is a quad of outputs. Its depth is two pairs of pixels, as memory holds them, in each
//! of a *chunk* of 4 channels. Its rows are the quad's outputs in a *band* of 4 channels of the target. Under a
//! stride of 2, a data gradient's rows are the 16 outputs that a quad of pixels spreads to, in one channel.
//! The first *step* takes the pairs under the quad, and each later one the next two outward.
//!
//! Groups of fewer channels share a chunk. Their matrices, and the ends of every band, hold zeros that are
//! no weights. Those make a NaN of an infinite pixel, so a lane that finds a NaN sums its outputs again.

pub mod matrices;
mod strip;

use bytemuck::cast;
use matrices::{Bands, CHUNK, LINKS, MATRIX, first_row, outputs, pairs};
use strip::{Strip, exact_sum};
use warpsmith_std::opaque;
use warpsmith_std::prelude::*;

use super::patch::{Patch, Planes, Point, Tiles, pipeline};
use super::{LINES, MAX_THREADS, QUAD, multiply, own_warp, read};
use crate::conv::fused::Fused;
use crate::conv::scalar::ladder::Ladders;
use crate::conv::{Divisor, Element};

/// The quads of a *strip*, which lie one below another.
///
/// On an H100, 14 take 12% less time where outputs are most of the traffic, and up to 11% more elsewhere.
pub const ROWS: usize = 7;
/// The strips of a warp.
pub const STRIPS: u32 = 8;

/// How the work is dealt out. A block takes some bands of one section, in one tile of the source.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Deal {
    /// The tiles.
    pub tiles: Tiles,
    /// What one reads, of the channels of one turn.
    pub patch: Patch,
    /// The columns of the patch that lie before the pixels under a tile's first quad.
    pub margin: u32,
    /// The target.
    pub target: Planes,
    /// The blocks of a tile.
    pub jobs: Divisor,
    /// Those of one section.
    pub sets: Divisor,
    /// The bands that a block takes at a time.
    pub bands: Divisor,
    /// The bands that a warp takes, one after another. It is 1 unless there is a single turn.
    pub rounds: u32,
    /// The strips across a tile.
    pub quads: Divisor,
    /// The strips down it.
    pub flights: Divisor,
    /// The turns of a block.
    pub turns: u32,
    /// The stride of a forward pass, which is 1 or 2.
    pub stride: u32,
    /// That of a data gradient, likewise.
    pub spread: u32,
    /// How a strip's rows advance toward the target's end: the spread, or the skew of a folded row.
    pub descent: Divisor,
    /// The bytes from the pixels of a strip's first row to those of each later one.
    pub lines: [u32; LINES],
    /// Whether the target and the residual have whole, aligned pairs.
    pub pairs: u32,
}

/// Writes `target`, after the `fused` steps.
///
/// # Safety
/// The arrays fit `ladders`, `bands` and `deal`. [`banded_weights`](matrices::banded_weights) made `packed`, which is aligned.
/// A block has a warp for each band and [`STRIPS`] strips, and shared memory for its turns.
#[kernel(max_threads = MAX_THREADS, min_blocks = 3, for T in [f16, bf16])]
pub unsafe fn banded_sweep<T: Element>(
    ladders: Ladders,
    bands: Bands,
    deal: Deal,
    packed: Global<T>,
    source: Global<T>,
    fused: Fused<T>,
    target: GlobalMut<T>,
) {
    let (Deal { patch, stride, spread, .. }, lane) = (deal, thread::thread_idx_x() % warp::SIZE);
    let (tile, job) = deal.jobs.div_rem(thread::block_idx_x());
    let ((section, set), corner) = (deal.sets.div_rem(job), deal.tiles.corner(tile));
    let (octet, band) = deal.bands.div_rem(own_warp());
    // A lane sums columns `2t` and `2t + 1`. As strips `t` and `t + 4`, each makes whole sectors with its neighbours'.
    let (rest, quad) = deal.quads.div_rem(octet * STRIPS + lane / 4 % 2 * 4 + lane / 8);
    let (image, flight) = deal.flights.div_rem(rest);
    let (y, x, band) =
        (flight * ROWS as u32, quad * QUAD, (set * deal.bands.get() + band) * deal.rounds);
    let start = patch.line(image.min(deal.tiles.images - 1), y * stride) + deal.margin + x * stride;
    let own = opaque(2 * (lane % CHUNK * patch.spacing + start));
    let place =
        opaque(if image < deal.tiles.images { image << 20 | y << 10 | x } else { u32::MAX });

    let first = section * bands.sources;
    let real = bands.sources.min(patch.planes.channels - first);
    let stage = |turn: u32, room| {
        let (done, under) =
            (turn * patch.channels, Point { y: corner.y * stride, x: corner.x * stride, ..corner });
        // SAFETY: as the caller promises.
        unsafe { patch.stage(room, source, under, [first + done, real - done]) }
    };
    let each = bands.chunks.get() * bands.steps.get() * bands.pieces.get() * LINKS as u32 * MATRIX;
    let mut weights = (section * bands.bands.get() + band) * each + lane * 8;
    // The next piece's matrices are read a piece ahead, and the first while the patch is on its way.
    let mut fetch = |matrices: &mut [[u32; 4]; LINKS]| {
        let first = opaque(weights) as usize;
        unroll!(for r in 0..LINKS => if r == 0 || r as u32 * stride < bands.rows {
            // SAFETY: the band has a piece there, or else the room after it does.
            matrices[r] = cast(unsafe { packed.cast::<u16>().read_vector_unchecked::<8>(first + r * MATRIX as usize) });
        });
        weights += LINKS as u32 * MATRIX;
    };
    let mut matrices = [[0; 4]; LINKS];
    fetch(&mut matrices);
    for round in 0..deal.rounds {
        // These are worked out again after the products, which have no registers to spare.
        let own_outputs =
            || outputs(spread, band + round, opaque(thread::thread_idx_x()) % warp::SIZE);
        let mut sums = [[cast(fused.bias(section * bands.targets + own_outputs().0)); 4]; ROWS];
        let work = |_, room: Shared<T>| {
            let (mut chunk, mut step, mut piece) = (0, 0, 0);
            loop {
                let line = first_row(stride, piece);
                let at = room.address() + own + 2 * (chunk + patch.line(0, line));
                let places = pairs(stride, step, lane).map(|pair| {
                    opaque(at.wrapping_add(pair.wrapping_mul(2))).wrapping_sub(room.address())
                });
                // SAFETY: the patch has the lines of each strip's windows.
                unsafe {
                    apply::<T>(
                        room.cast(),
                        places,
                        &deal.lines,
                        &matrices,
                        (bands.rows - line - 1) >> (stride - 1),
                        &mut sums,
                    )
                };
                fetch(&mut matrices);
                (step, piece) =
                    if piece + 1 < bands.pieces.get() { (step, piece + 1) } else { (step + 1, 0) };
                (chunk, step) = if step < bands.steps.get() {
                    (chunk, step)
                } else {
                    (chunk + CHUNK * patch.spacing, 0)
                };
                if chunk == patch.size() {
                    break;
                }
            }
        };
        // SAFETY: as the caller promises.
        unsafe { pipeline([deal.turns, patch.size()], round > 0, stage, work) };

        let (row, within) = own_outputs();
        let (is_real, row) = (row < bands.targets, section * bands.targets + row);
        let mut places =
            [0, 4].map(|next| warp::shuffle(place, opaque(thread::thread_idx_x()) % 4 * 8 + next));
        // The second strip moves up for the second turn, which keeps this a loop, and the kernel short.
        for _ in 0..opaque(2) {
            let top = Point {
                image: corner.image + (places[0] >> 20),
                y: (corner.y + (places[0] >> 10) % 1024) * spread + within[0],
                x: (corner.x + places[0] % 1024) * spread + within[1],
            };
            if is_real
                && row < deal.target.channels
                && places[0] != u32::MAX
                && deal.target.holds(top)
            {
                let (strip, mut own) =
                    (Strip { planes: deal.target, top, spread, row }, [[0.0; 2]; ROWS]);
                unroll!(for i in 0..ROWS => own[i] = [sums[i][0], sums[i][2]]);
                // SAFETY: the target has that strip, and the caller vouches for the rest.
                unsafe {
                    // A pixel that is not finite spoils a whole column of the product, whatever its weights.
                    if deal.pairs != 0
                        && own.iter().fold(0.0, |total, pair| total + pair[0]).is_finite()
                    {
                        strip.write_pairs(own, deal.descent, fused, target);
                    } else {
                        let filter = packed.slice_unchecked(bands.len as usize..packed.len());
                        strip.write_each(
                            own,
                            fused,
                            target,
                            #[inline(always)]
                            |y, x| {
                                exact_sum(&ladders, filter, source, (top.image, row), [y, x])
                                    + cast::<_, f32>(fused.bias(row))
                            },
                        );
                    }
                }
            }
            places[0] = places[1];
            unroll!(for i in 0..ROWS => [sums[i][0], sums[i][2]] = [sums[i][1], sums[i][3]]);
        }
    }
}

/// Adds to `sums` the products of a piece, up to its `last` row, with the pairs at two `places`, in bytes.
///
/// # Safety
/// `room` has the pairs on the `lines` that those rows read.
#[inline(always)]
unsafe fn apply<T: Element>(
    room: Shared<u8>,
    places: [u32; 2],
    lines: &[u32; LINES],
    matrices: &[[u32; 4]; LINKS],
    last: u32,
    sums: &mut [[f32; 4]; ROWS],
) {
    let mut words = [[0; 2]; LINES];
    let line = |i: usize| {
        // SAFETY: as the caller promises.
        places.map(|place| unsafe {
            read::<u32, 1>(room, place.wrapping_add(if i > 0 { lines[i] } else { 0 }))[0]
        })
    };
    unroll!(for i in 0..ROWS => words[i] = line(i));
    unroll!(for r in 0..LINKS => if r as u32 <= last {
        if r > 0 {
            words[ROWS - 1 + r] = line(ROWS - 1 + r);
        }
        unroll!(for i in 0..ROWS => sums[i] = multiply::<T>(matrices[r], words[i + r], sums[i]));
    });
}
