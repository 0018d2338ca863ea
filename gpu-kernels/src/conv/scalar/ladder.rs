//! How outputs are dealt to threads, and which pixels those read.
//!
//! A *ladder* is a few outputs of one column, its *rungs*. A *chain* is a few taps of one column of
//! the window. Both are spaced so that rung `i` reads with tap `j` what rung `i + j` reads with tap 0.
//! A chain of three taps thus costs eight rungs 10 reads, and not 24. Lanes take neighbouring columns.

use core::ops::Range;

use warpsmith_std::prelude::*;

use crate::conv::dense::precision::Precision;
use crate::conv::{Divisor, Element, WideDivisor};

/// The most rungs of a ladder.
pub const RUNGS: usize = 8;

/// The vertical or the horizontal part of [`Ladders`].
///
/// Tap `t` of output `o` *lands* on pixel `(o * stride + t * dilation - before) / spread`, if that
/// is a whole number. A forward pass has no spread, and a data gradient no stride.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Side {
    /// The target's side.
    pub outputs: Divisor,
    /// The source's side.
    pub pixels: u32,
    /// The window's side.
    pub taps: u32,
    /// As above.
    pub stride: u32,
    /// As above.
    pub dilation: u32,
    /// As above. It wraps around if it is negative.
    pub before: u32,
    /// As above.
    pub spread: Divisor,
    /// The distance between the taps of one output that land.
    pub period: Divisor,
    /// The distance between their pixels.
    pub reach: Divisor,
}

/// The taps of one output that land.
#[derive(Clone, Copy, Debug)]
pub struct Landing {
    /// The first one.
    pub first: u32,
    /// How many there are.
    pub count: u32,
    /// Where the first one does. It is negative in the padding before the image.
    pub pixel: i32,
}

impl Side {
    /// What tap `tap` of `output` reads, before the spread divides it.
    #[inline(always)]
    pub(in crate::conv) fn place(&self, output: u32, tap: u32) -> i32 {
        (output * self.stride + tap * self.dilation).wrapping_sub(self.before) as i32
    }

    /// The taps of `output` that land.
    #[inline(always)]
    #[must_use]
    pub fn landing(&self, output: u32) -> Landing {
        let mut landing = Landing { first: 0, count: 0, pixel: 0 };
        for first in 0..self.taps.min(self.period.get()) {
            let place = self.place(output, first);
            if let (whole, 0) = self.spread.div_rem(place.unsigned_abs()) {
                let pixel = if place < 0 { -(whole as i32) } else { whole as i32 };
                let count = self.period.quotient(self.taps - first - 1) + 1;
                landing = Landing { first, count, pixel };
                break;
            }
        }
        landing
    }
}

/// A forward pass or a data gradient, cut into ladders.
///
/// A *row* is a channel of the target. A thread takes its ladder in a *band* of rows. Bands keep
/// within *sections*, which are the groups, or else all rows.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Ladders {
    /// Down the image.
    pub y: Side,
    /// Across the image.
    pub x: Side,
    /// The ladders in a plane.
    pub plane: WideDivisor,
    /// The bands of all groups.
    pub all_bands: WideDivisor,
    /// `N`.
    pub batch: usize,
    /// The distance between rungs, in the target.
    pub apart: Divisor,
    /// The distance between their windows, in the source.
    pub step: Divisor,
    /// The distance between a chain's taps, among those that land.
    pub chains: Divisor,
    /// The bands in each section.
    pub bands: Divisor,
    /// The source's channels in each group.
    pub channels: Divisor,
    /// The target's channels in each group.
    pub rows: Divisor,
    /// The rows in a whole band.
    pub band: u32,
    /// The rows in each section.
    pub section: u32,
    /// `G`.
    pub groups: u32,
    /// Whether the window is read from its end, as a data gradient's is.
    pub mirrored: u32,
}

/// One ladder in a plane of the target.
#[derive(Clone, Copy)]
pub(super) struct Ladder {
    pub y: u32,
    pub x: u32,
    /// Those that lie in the plane, which may be none.
    pub rungs: u32,
}

/// Elements that lie evenly apart in an array, of which a mask says which exist.
#[derive(Clone, Copy)]
pub(super) struct Column {
    /// The index of number 0, which wraps around if that lies before the array.
    pub first: usize,
    pub pitch: u32,
    pub mask: u32,
}

impl Ladders {
    /// Ladder number `index` of a plane.
    #[inline(always)]
    pub(super) fn ladder(&self, index: u32) -> Ladder {
        let (down, x) = self.x.outputs.div_rem(index);
        let (flight, offset) = self.apart.div_rem(down);
        let y = flight * RUNGS as u32 * self.apart.get() + offset;
        let left = self.apart.quotient_up(self.y.outputs.get().saturating_sub(y));
        Ladder { y, x, rungs: left.min(RUNGS as u32) }
    }

    #[inline(always)]
    pub(super) fn source_plane(&self) -> usize {
        (self.y.pixels * self.x.pixels) as usize
    }

    #[inline(always)]
    pub(super) fn target_plane(&self) -> usize {
        (self.y.outputs.get() * self.x.outputs.get()) as usize
    }

    /// The rungs of `ladder` in one `row` of `image`. Rows count through all groups.
    #[inline(always)]
    pub(super) fn outputs(&self, ladder: Ladder, image: usize, row: u32) -> Column {
        let (plane, width) =
            (image * (self.groups * self.rows.get()) as usize + row as usize, self.x.outputs.get());
        Column {
            first: plane * self.target_plane() + (ladder.y * width + ladder.x) as usize,
            pitch: self.apart.get() * width,
            mask: (1 << ladder.rungs) - 1,
        }
    }

    /// Where one `channel` of `image` starts in the source. Channels count through all groups.
    #[inline(always)]
    pub(in crate::conv) fn source_start(&self, image: usize, channel: u32) -> usize {
        (image * (self.groups * self.channels.get()) as usize + channel as usize)
            * self.source_plane()
    }

    /// The `count` pixels that a chain reads from `y` down, in the first column of the first plane.
    #[inline(always)]
    pub(super) fn pixels(&self, y: i32, count: u32) -> Column {
        let above = |edge: i32| 1_u32 << self.step.quotient_up((edge - y).max(0) as u32).min(count);
        Column {
            first: (y as isize * self.x.pixels as i32 as isize) as usize,
            pitch: self.step.get() * self.x.pixels,
            mask: above(self.y.pixels as i32) - above(0),
        }
    }

    /// The rows of a `band`.
    #[inline(always)]
    pub(in crate::conv) fn band(&self, band: u32) -> Range<u32> {
        let (section, band) = self.bands.div_rem(band);
        let (start, top) = (section * self.section, band * self.band);
        start + top..start + self.section.min(top + self.band)
    }

    /// The index in the filter of tap `(r, s)` of `row`, in one `channel` of its group.
    #[inline(always)]
    pub(in crate::conv) fn weight(&self, row: u32, channel: u32, (r, s): (u32, u32)) -> usize {
        let (taps, tap) = (self.y.taps * self.x.taps, r * self.x.taps + s);
        let ((group, within), channels) = (self.rows.div_rem(row), self.channels.get());
        let (filter, channel, channels, tap) = match self.mirrored {
            0 => (row, channel, channels, tap),
            _ => (group * channels + channel, within, self.rows.get(), taps - 1 - tap),
        };
        filter as usize * (channels * taps) as usize + (channel * taps + tap) as usize
    }
}

impl Column {
    /// The same, so many elements on, and with none unless it is `wanted`.
    #[inline(always)]
    pub fn moved(self, elements: usize, wanted: bool) -> Self {
        let mask = if wanted { self.mask } else { 0 };
        Self { first: self.first.wrapping_add(elements), mask, ..self }
    }

    /// Its first `LEN` elements in each of `N` planes, with zeros for those that do not exist.
    ///
    /// # Safety
    /// Those that exist, in planes that are `wanted`, lie in `array`.
    #[inline(always)]
    pub unsafe fn read<T: Element, const N: usize, const LEN: usize>(
        self,
        array: Global<T>,
        planes: [usize; N],
        wanted: [bool; N],
    ) -> [[T::Accumulator; LEN]; N] {
        let mut words = [[<T::Baseline as Precision>::Word::zeroed(); LEN]; N];
        unroll!(for i in 0..N => {
            let Self { first, pitch, mask } = self.moved(planes[i], wanted[i]);
            // SAFETY: as the caller promises.
            words[i] = unsafe { array.read_masked(first, pitch, mask) };
        });
        let mut values = [[T::Accumulator::zeroed(); LEN]; N];
        unroll!(for i in 0..N => unroll!(for j in 0..LEN => {
            let low = &bytemuck::bytes_of(&words[i][j])[..size_of::<T>()];
            values[i][j] = bytemuck::pod_read_unaligned::<T>(low).widen();
        }));
        values
    }
}
