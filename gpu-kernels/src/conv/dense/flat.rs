//! The operands of a filter gradient as *lines*: what one channel or filter has at each position of the batch.

use warpsmith_std::prelude::*;

use super::precision::{Precision, Split, Tf32, UNIT};
use super::sweep::Sweep;
use crate::conv::{Divisor, WideDivisor};

/// Threads in a block of [`flatten`].
pub const FLATTEN_THREADS: u32 = 256;

/// An array `[images, lines, plane]`. A *flat* one has a single image, of all positions.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Planes {
    /// The positions in a plane.
    pub plane: Divisor,
    /// The lines of all groups.
    pub lines: u32,
}

impl Planes {
    /// The index of `position` in `line`.
    #[inline(always)]
    pub(super) fn index(self, line: u32, position: u32) -> usize {
        let (image, within) = self.plane.div_rem(position);
        image.wrapping_mul(self.lines).wrapping_add(line) as usize * self.plane.get() as usize
            + within as usize
    }
}

/// Encodes so many `lines` of the `gradient` into `flat`, and then of the `source` under a window of one tap.
///
/// Each line has so many `words`, and ends in zeros. [`Split`] writes all leading parts, and then all
/// remainders. A thread takes one word of 8 lines.
///
/// # Safety
/// The arrays fit `sweep`, a forward pass. Each has those `lines`, or they are zero, as the source's are
/// unless elements have 2 bytes. `flat` has room for them.
#[kernel(threads = FLATTEN_THREADS, for P in [Split, Tf32, f16])]
pub unsafe fn flatten<P: Precision>(
    sweep: Sweep,
    plane: Divisor,
    words: WideDivisor,
    lines: [u32; 2],
    gradient: Global<P::Element>,
    source: Global<P::Element>,
    flat: GlobalMut<u32>,
) {
    let (packed, (unit, word)) = (4 / size_of::<P::Element>(), words.div_rem(thread::index_1d()));
    let (line, boundary) = (unit as u32 * UNIT as u32, lines[0].next_multiple_of(UNIT as u32));
    let is_source = packed == 2 && line >= boundary;
    let (array, pixels, line, before, len) = match is_source {
        false => (gradient, plane.get(), line, 0, lines[0]),
        true => (source, sweep.source_plane() as u32, line - boundary, lines[0], lines[1]),
    };
    let (count, mut held) = (len as i32 - line as i32, [[P::Word::zeroed(); UNIT]; 2]);
    each!(for i in 0..4 / size_of::<P::Element>() => {
        let (position, Sweep { y, x, .. }) = (packed * word + i, &sweep);
        let (image, within) = plane.div_rem(position as u32);
        let (row, column) = x.positions.div_rem(within);
        let (row, column) = (y.source.at(row), x.source.at(column));
        let inside = !is_source | (row < y.source_side) & (column < x.source_side);
        let pixel = if is_source { row.wrapping_mul(x.source_side).wrapping_add(column) } else { within };
        let first = image.wrapping_mul(len).wrapping_add(line) as usize * pixels as usize + pixel as usize;
        // SAFETY: it reads lines of the array, at a pixel in the batch.
        held[i] = unsafe { array.read_strided(first, pixels, if inside & (position < sweep.positions) { count } else { 0 }) };
    });
    let mut parts = [[0; UNIT]; 2];
    if packed == 2 {
        unroll!(for i in 0..UNIT => parts[0][i] = P::encode(core::array::from_fn(|j| held[j % 2][i]))[0][0]);
    } else {
        parts = bytemuck::cast(P::encode(held[0]));
    }
    unroll!(for part in 0..2 => if part == 0 || P::SPLIT {
        let first = (before + line + part as u32 * len) as usize * words.get() + word;
        // SAFETY: `flat` has those lines.
        unsafe { flat.write_masked(first, words.get() as u32, (1 << count.clamp(0, UNIT as i32)) - 1, parts[part]) };
    });
}
