//! The filter gradient of `f16` and `bf16`, as products whose depth is 16 pixels of a row.
//!
//! The rows of a product are 8 channels under two taps, and its columns are 8 filters. Groups of fewer
//! share a product, and the sums that cross them are dropped.

use bytemuck::cast;
use warpsmith_std::prelude::*;
use warpsmith_std::{keep_rolled, opaque};

use super::patch::{Patch, Point};
use super::team::Team;
use super::{MAX_THREADS, QUAD, multiply, read};
use crate::conv::{Divisor, Element};

/// The channels of a *job*, and its filters.
pub const SIDE: u32 = 8;
/// The columns of the images that one warp takes.
pub const STEP: u32 = 16;

/// How jobs are numbered. Each has a team. A *section* is a group, or as many as fit a job.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Jobs {
    /// The jobs of a section.
    pub section: Divisor,
    /// Those that share their filters.
    pub across: Divisor,
    /// The warps across a tile.
    pub steps: Divisor,
    /// The channels of a group.
    pub channels: Divisor,
    /// Its filters.
    pub filters: Divisor,
    /// The groups of a section.
    pub groups: u32,
    /// The stride, which is 1 or 2. Under 2, every other pixel of a quad is zero.
    pub stride: u32,
    /// `R` and `S`.
    pub window: [u32; 2],
    /// The columns of the images' patch that lie before a tile's first quad, under no shift.
    pub margin: u32,
    /// The shifts that come before a window's first tap.
    pub skipped: u32,
    /// Whether the arrays hold `bf16`, and not `f16`. Only one instruction differs, so a kernel serves both.
    pub is_bf16: u32,
}

/// Writes each member's share of the filter's gradient to `partials`, one whole filter after another.
///
/// A window has at most so many `ROWS`. Its columns are among twice so many `PAIRS` of shifts, from `1 - PAIRS` on.
///
/// # Safety
/// The arrays fit `team` and `jobs`, and only planes under 1 row of taps are folded, and only those under 3 strided. A block has a warp for
/// each step of each image of a tile, and shared memory for its turns and for every thread's sums.
#[kernel(
    max_threads = MAX_THREADS, min_blocks = match ROWS { 1 => 3, 3 => 2, _ => 1 },
    for (ROWS, PAIRS) in [(1, 4), (3, 2), (7, 4)]
)]
pub unsafe fn shifted_gradient<const ROWS: usize, const PAIRS: usize>(
    team: Team,
    jobs: Jobs,
    images: Global<f16>,
    gradient: Global<f16>,
    partials: GlobalMut<f32>,
) {
    let (Jobs { window, .. }, rank) = (jobs, thread::thread_idx_x());
    let (member, job) = team.place();
    let (section, job) = jobs.section.div_rem(job);
    let (down, across) = jobs.across.div_rem(job);
    let part = |each: Divisor, patch: &Patch, i: u32| {
        let (len, before) = (each.get() * jobs.groups, i * SIDE);
        let first = section * len + before;
        [first, (len - before).min(patch.planes.channels - first)]
    };
    let (channels, filters) =
        (part(jobs.channels, &team.images, across), part(jobs.filters, &team.gradient, down));
    let (image, step) = jobs.steps.div_rem(rank / warp::SIZE);
    let (plane, x) = (rank % warp::SIZE / 4, step * STEP + rank % 4 * QUAD);

    let mut sums = [[[0.0; 4]; PAIRS]; ROWS];
    let column = x >> (jobs.stride - 1);
    let own = [
        plane.min(team.images.channels - 1) * team.images.spacing
            + team.images.line(image, 0)
            + jobs.margin
            + x,
        team.images.size()
            + plane.min(team.gradient.channels - 1) * team.gradient.spacing
            + team.gradient.line(image, 0)
            + column / QUAD * QUAD,
    ]
    .map(|index| opaque(2 * index));
    let work = |corner: Point, room: Shared<f16>| {
        let top = Point { x: corner.x + column, ..corner };
        // SAFETY: the patches have the lines of the tile's windows.
        unsafe {
            let (room, rows) = (room.cast(), window[0]);
            match (jobs.is_bf16, ROWS == 3 && jobs.stride == 2) {
                (0, false) => {
                    descend::<f16, ROWS, PAIRS, 1>(&team, rows, room, own, top, &mut sums)
                }
                (0, true) => descend::<f16, ROWS, PAIRS, 2>(&team, rows, room, own, top, &mut sums),
                (_, false) => {
                    descend::<bf16, ROWS, PAIRS, 1>(&team, rows, room, own, top, &mut sums)
                }
                (_, true) => {
                    descend::<bf16, ROWS, PAIRS, 2>(&team, rows, room, own, top, &mut sums)
                }
            }
        }
    };
    // SAFETY: as the caller promises.
    unsafe { team.run([images, gradient], [channels, filters], [jobs.stride; 2], work) };

    let (table, each) = (memory::dynamic_shared::<f32>(), (ROWS * PAIRS) as u32 * warp::SIZE);
    let own = rank / warp::SIZE * each + rank % warp::SIZE;
    // SAFETY: the block has room for them, and is done with its patches.
    unroll!(for r in 0..ROWS => unroll!(for i in 0..PAIRS => unsafe {
        table.write_vector_unchecked(4 * (own as usize + (r * PAIRS + i) * warp::SIZE as usize), sums[r][i]);
    }));
    block::sync_threads();
    let (taps, threads) = (window[0] * window[1], thread::block_dim_x());
    let share = member * team.weights;
    for i in thread::strided(rank, window[0] * PAIRS as u32 * warp::SIZE, threads) {
        let mut total = [0.0; 4];
        for place in thread::strided(i, threads / warp::SIZE * each, each) {
            keep_rolled();
            // SAFETY: a warp wrote it.
            let terms = unsafe { table.read_vector_unchecked::<4>(4 * place as usize) };
            unroll!(for j in 0..4 => total[j] += terms[j]);
        }
        let (r, pair) = (i / warp::SIZE / PAIRS as u32, i / warp::SIZE % PAIRS as u32);
        let (group, channel) = jobs.channels.div_rem(channels[0] + plane);
        unroll!(for j in 0..4 => {
            let (own, s) = (rank % 4 * 2 + j as u32 % 2, (2 * pair + j as u32 / 2).wrapping_sub(jobs.skipped));
            let filter = filters[0] + own;
            if plane < channels[1] && own < filters[1] && s < window[1] && jobs.filters.quotient(filter) == group {
                let weight = (filter * jobs.channels.get() + channel) * taps + r * window[1] + s;
                // SAFETY: the filter has that weight.
                unsafe { partials.write_unchecked((share + weight) as usize, total[j]) };
            }
        });
    }
}

/// Adds to `sums` the products of a tile's quads from `top` down, under so many `rows` of taps.
///
/// # Safety
/// Both patches lie in `room`, and have the lane's first quad so many bytes into it.
#[inline(always)]
unsafe fn descend<T: Element, const ROWS: usize, const PAIRS: usize, const STRIDE: u32>(
    team: &Team,
    rows: u32,
    room: Shared<u8>,
    [mut pixels, mut outputs]: [u32; 2],
    top: Point,
    sums: &mut [[[f32; 4]; PAIRS]; ROWS],
) {
    let (planes, mut factors) = (team.gradient.planes, [[0; 2]; ROWS]);
    let (bottom, mut line) = ((team.tiles.height.min(planes.height - top.y) - 1) * STRIDE, 0_u32);
    let has_outputs = |line: u32| line <= bottom && line.is_multiple_of(STRIDE);
    let mut left = planes.width as i32 - planes.column(top) as i32;
    loop {
        keep_rolled();
        // SAFETY: as the caller promises.
        let (words, [early, late]) = unsafe {
            let word = |bytes| read::<u32, 1>(room, bytes)[0];
            let words = match PAIRS {
                2 => [[0, word(pixels - 4)], read(room, pixels), [word(pixels + 8), 0]],
                _ => [read(room, pixels - 8), read(room, pixels), read(room, pixels + 8)],
            };
            (cast(words), read::<u32, 2>(room, outputs))
        };
        let (pair, earlier) = (if top.x.is_multiple_of(QUAD) { early } else { late }, factors);
        let low = |len| if left > len { 0xFFFF } else { 0 };
        let (quad, masks) = match STRIDE {
            1 => ([early, late], [low(0) | low(1) << 16, low(2) | low(3) << 16]),
            _ => ([pair & 0xFFFF, pair >> 16], [low(0), low(1)]),
        };
        let shifts = shift::<PAIRS>(words, masks);
        // An output that does not exist would make a NaN of a pixel that the tap never reads.
        unroll!(for r in 0..ROWS => {
            factors[r] = if r == 0 { quad } else { earlier[r - 1] };
            if ROWS == 1 || has_outputs(line.wrapping_sub(r as u32)) {
                unroll!(for i in 0..PAIRS => sums[r][i] = multiply::<T>(shifts[i], factors[r], sums[r][i]));
            }
        });
        if ROWS == 3 {
            // LLVM would otherwise keep a second copy of them for the way out.
            unroll!(for r in 0..ROWS => unroll!(for i in 0..PAIRS => sums[r][i] = sums[r][i].map(opaque)));
        }
        (line, pixels) = (line + 1, pixels + 2 * team.images.pitch);
        outputs += if has_outputs(line) { 2 * team.gradient.pitch } else { 0 };
        left -= if ROWS == 1 { planes.skew as i32 } else { 0 };
        if line == bottom + rows {
            break;
        }
    }
}

/// The left operands for each two shifts of the middle quad of `words`. Both of its words have a mask.
#[inline(always)]
fn shift<const PAIRS: usize>(words: [u32; 6], masks: [u32; 2]) -> [[u32; 4]; PAIRS] {
    let mut shifts = [[0; 4]; PAIRS];
    unroll!(for i in 0..PAIRS => unroll!(for j in 0..4 => {
        let pixel = 5 - PAIRS + 2 * i + j % 2 + j / 2 * 2;
        let word = words[pixel / 2];
        let word = if pixel.is_multiple_of(2) { word } else { word >> 16 | words[pixel / 2 + 1] << 16 };
        shifts[i][j] = word & masks[j / 2];
    }));
    shifts
}
