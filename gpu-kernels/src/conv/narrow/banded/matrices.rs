//! The banded matrices that a filter becomes.

use warpsmith_std::prelude::*;

use crate::conv::Divisor;
use crate::conv::narrow::MAX_THREADS;
use crate::conv::scalar::ladder::{Ladders, Side};

/// The channels of a chunk, and those of a band, which one warp takes.
pub const CHUNK: u32 = 4;
/// The rows of a window that share their reads.
pub const LINKS: usize = 4;
/// The elements of one matrix.
pub const MATRIX: u32 = 256;

/// The order of the matrices: by section, band, chunk, step, piece and link.
///
/// A *piece* is [`LINKS`] rows of the window that lie a stride apart.
///
/// A *section* is a group, or as many as fit a chunk. After the matrices comes the filter as it was.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Bands {
    /// The bands of a section.
    pub bands: Divisor,
    /// Its chunks.
    pub chunks: Divisor,
    /// The rows of the source that a window spans.
    pub rows: u32,
    /// The pieces that have any.
    pub pieces: Divisor,
    /// The steps across a window.
    pub steps: Divisor,
    /// A section's channels in the source.
    pub sources: u32,
    /// Those in the target.
    pub targets: u32,
    /// The elements of all matrices.
    pub len: u32,
}

/// Where a `channel`'s two pairs of a `step` start, in the pixels under a quad. Those before it wrap around.
///
/// Odd channels have the later pair first, so that lanes read from different banks.
#[inline(always)]
pub(super) fn pairs(stride: u32, step: u32, channel: u32) -> [u32; 2] {
    let (early, late) = ((2 * stride - 2).wrapping_sub(2 * step), 2 * stride + 2 * step);
    if channel.is_multiple_of(2) { [early, late] } else { [late, early] }
}

/// The first row of a `piece`. Under a stride, even and odd rows take turns.
#[inline(always)]
#[must_use]
pub fn first_row(stride: u32, piece: u32) -> u32 {
    let chain = piece & (stride - 1);
    (piece - chain) * LINKS as u32 + chain
}

/// The channel in a section's target, and the place in a quad's outputs, of the pair that a `lane` of a `band` sums.
#[inline(always)]
pub(super) fn outputs(spread: u32, band: u32, lane: u32) -> (u32, [u32; 2]) {
    match spread {
        1 => (band * CHUNK + lane / 8, [0, lane / 4 % 2 * 2]),
        _ => (band, [lane / 16, lane / 4 % 4 * 2]),
    }
}

/// The tap of `output` that reads `pixel`, which may be negative.
#[inline(always)]
fn tap(side: &Side, dilation: Divisor, output: u32, pixel: u32) -> Option<u32> {
    let reach = pixel.wrapping_mul(side.spread.get()).wrapping_sub(side.place(output, 0) as u32);
    let (tap, rest) = dilation.div_rem(reach % Divisor::LIMIT);
    (rest == 0 && tap < side.taps).then_some(tap)
}

/// Lays `filter` out for [`banded_sweep`](super::banded_sweep), with a thread for each element of each matrix.
///
/// # Safety
/// The arrays fit `bands` and `ladders`, and `dilations` are those of its sides. The pixels under the first quad start at `origin`.
#[kernel(threads = MAX_THREADS)]
pub unsafe fn banded_weights(
    ladders: Ladders,
    dilations: [Divisor; 2],
    bands: Bands,
    origin: [u32; 2],
    filter: Global<u16>,
    packed: GlobalMut<u16>,
) {
    let index = thread::index_1d() as u32;
    if index >= bands.len {
        return;
    }
    let (rest, piece) = bands.pieces.div_rem(index / MATRIX / LINKS as u32);
    let line =
        first_row(ladders.y.stride, piece) + index / MATRIX % LINKS as u32 * ladders.y.stride;
    let (rest, step) = bands.steps.div_rem(rest);
    let (rest, chunk) = bands.chunks.div_rem(rest);
    let ((section, band), lane) = (bands.bands.div_rem(rest), index / 8 % warp::SIZE);
    let ((row, [y, x]), channel) =
        (outputs(ladders.x.spread.get(), band, lane), chunk * CHUNK + lane % CHUNK);
    let [first, second] = pairs(ladders.x.stride, step, channel);
    let pixel = if index % 8 < 4 { first } else { second }.wrapping_add(index % 2);
    let r = tap(&ladders.y, dilations[0], y, line.wrapping_add(origin[0]));
    let s = tap(&ladders.x, dilations[1], x + index / 2 % 2, pixel.wrapping_add(origin[1]));
    let (group, channel) = ladders.channels.div_rem(section * bands.sources + channel);
    let (is_own, row) = (row < bands.targets, section * bands.targets + row);
    let is_own = is_own && group < ladders.groups && group == ladders.rows.quotient(row);
    // SAFETY: the filter has that weight, and `packed` has room for a copy of it.
    unsafe {
        let weight = match (r, s) {
            (Some(r), Some(s)) if is_own => {
                filter.read_unchecked(ladders.weight(row, channel, (r, s)))
            }
            _ => 0,
        };
        packed.write_unchecked(index as usize, weight);
        if let Some(weight) = filter.get(index as usize) {
            packed.write_unchecked((bands.len + index) as usize, weight);
        }
    }
}
