//! Which pixels each output reads, and with which weights.

use warpsmith_std::prelude::*;

use super::precision::{Precision, UNIT};
use super::tile::Stage;
use super::tiling::Tiling;
use crate::conv::{Divisor, WideDivisor};

/// The integers `first + i * step`. Negative ones wrap around, and so lie past every side.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Steps {
    /// Number 0.
    pub first: u32,
    /// The distance between two.
    pub step: u32,
}

impl Steps {
    #[inline(always)]
    pub(super) fn at(self, i: u32) -> u32 {
        self.first.wrapping_add(i.wrapping_mul(self.step))
    }
}

/// The vertical or the horizontal part of a [`Sweep`].
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Track {
    /// The number of positions.
    pub positions: Divisor,
    /// The number of taps.
    pub taps: Divisor,
    /// The pixel of the source that tap 0 of each position reads.
    pub source: Steps,
    /// The pixel of the target that each position writes.
    pub target: Steps,
    /// Each tap's place in the filter's window.
    pub weight: Steps,
    /// The distance between taps in the source, which may be negative.
    pub reach: u32,
    /// The source's side.
    pub source_side: u32,
    /// The target's side.
    pub target_side: u32,
    /// The window's side.
    pub weight_side: u32,
}

/// A window that sweeps a batch of source images, and gives a pixel of the target at each position.
///
/// In each group it is a product of `rows` by `channels * taps` weights and a column for each position.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sweep {
    /// Down the image.
    pub y: Track,
    /// Across the image.
    pub x: Track,
    /// The positions in one image.
    pub plane: WideDivisor,
    /// The positions in the batch.
    pub positions: usize,
    /// The distance in the filter from one row's weights to the next's.
    pub row_pitch: usize,
    /// The distance in the filter from one channel's weights to the next's.
    pub channel_pitch: usize,
    /// The taps of both tracks.
    pub taps: Divisor,
    /// The target's channels in each group.
    pub rows: Divisor,
    /// The source's channels in each group.
    pub channels: Divisor,
    /// `G`.
    pub groups: u32,
}

/// The place in the source of one position's window.
#[derive(Clone, Copy)]
pub(super) struct Window {
    /// The index of the group's first plane.
    start: usize,
    y: u32,
    x: u32,
    /// The channels that it may read.
    pub channels: u32,
}

impl Sweep {
    /// The image, and the position within it, of a position in the batch.
    #[inline(always)]
    fn locate(&self, position: usize) -> (usize, u32, u32) {
        let (image, within) = self.plane.div_rem(position);
        let (y, x) = self.x.positions.div_rem(within as u32);
        (image, y, x)
    }

    #[inline(always)]
    pub(super) fn source_plane(&self) -> usize {
        (self.y.source_side * self.x.source_side) as usize
    }

    #[inline(always)]
    pub(super) fn target_plane(&self) -> usize {
        (self.y.target_side * self.x.target_side) as usize
    }

    /// The index that `position` writes in row 0 of `group`.
    #[inline(always)]
    pub(super) fn target(&self, group: u32, position: usize) -> usize {
        let ((image, y, x), rows) = (self.locate(position), self.rows.get());
        let plane = image * (self.groups * rows) as usize + (group * rows) as usize;
        let pixel = self.y.target.at(y) * self.x.target_side + self.x.target.at(x);
        plane * self.target_plane() + pixel as usize
    }

    /// Whether `position` has a pixel in the target, as some of a patch's cells have not.
    #[inline(always)]
    pub(super) fn writes(&self, position: usize) -> bool {
        let (_, y, x) = self.locate(position);
        (self.y.target.at(y) < self.y.target_side) & (self.x.target.at(x) < self.x.target_side)
    }

    #[inline(always)]
    pub(super) fn window(&self, group: u32, position: usize) -> Window {
        let ((image, y, x), channels) = (self.locate(position), self.channels.get());
        let plane = image * (self.groups * channels) as usize + (group * channels) as usize;
        Window {
            start: plane * self.source_plane(),
            y: self.y.source.at(y),
            x: self.x.source.at(x),
            channels,
        }
    }

    /// The first plane of `position`'s image in `group`, and the position within that image.
    #[inline(always)]
    pub(super) fn start(&self, group: u32, position: usize) -> (usize, u32) {
        let ((image, within), channels) = (self.plane.div_rem(position), self.channels.get());
        (image * (self.groups * channels) as usize + (group * channels) as usize, within as u32)
    }

    /// The window so many positions `on` from a [start](Self::start), without a wide division. Their sum is below 2^31.
    #[inline(always)]
    pub(super) fn window_from(&self, (plane, within): (usize, u32), on: u32) -> Window {
        let ((row, x), channels) = (self.x.positions.div_rem(within + on), self.channels.get());
        let (images, y) = self.y.positions.div_rem(row);
        let plane = plane + images as usize * (self.groups * channels) as usize;
        Window {
            start: plane * self.source_plane(),
            y: self.y.source.at(y),
            x: self.x.source.at(x),
            channels,
        }
    }

    /// The index that tap `(r, s)` of `window` reads in channel 0, and whether that is not padding.
    #[inline(always)]
    pub(super) fn pixel(&self, window: Window, (r, s): (u32, u32)) -> (usize, bool) {
        let y = window.y.wrapping_add(r.wrapping_mul(self.y.reach));
        let x = window.x.wrapping_add(s.wrapping_mul(self.x.reach));
        let pixel = y.wrapping_mul(self.x.source_side).wrapping_add(x);
        (window.start + pixel as usize, (y < self.y.source_side) & (x < self.x.source_side))
    }

    /// The index in the filter where a row's weights start.
    #[inline(always)]
    pub(super) fn first_weight(&self, group: u32, row: u32) -> usize {
        let window = (self.y.weight_side * self.x.weight_side) as usize;
        let start = (group * self.rows.get()) as usize * self.channels.get() as usize * window;
        start + row as usize * self.row_pitch
    }

    /// The index in the filter of one weight.
    #[inline(always)]
    pub(super) fn weight(&self, group: u32, row: u32, channel: u32, (r, s): (u32, u32)) -> usize {
        let tap = self.y.weight.at(r) * self.x.weight_side + self.x.weight.at(s);
        self.first_weight(group, row) + channel as usize * self.channel_pitch + tap as usize
    }

    /// The first channel and the tap of run number `run`.
    ///
    /// Tiles take a window in *runs* of `len` channels under one tap, so that they share one test for
    /// padding. Taps vary fastest, so that one run finds its pixels in the cache from the run before.
    #[inline(always)]
    pub(super) fn run(&self, run: u32, len: u32) -> (u32, (u32, u32)) {
        let (block, tap) = self.taps.div_rem(run);
        (block * len, self.x.taps.div_rem(tap))
    }

    /// The channel and the tap of element `i` of unit `unit`.
    #[inline(always)]
    pub(super) fn element(&self, unit: u32, i: u32, len: u32) -> (u32, (u32, u32)) {
        let depth = u64::from(unit) * UNIT as u64 + u64::from(i);
        let (channel, tap) = self.run((depth >> len.trailing_zeros()) as u32, len);
        (channel + (depth as u32 & (len - 1)), tap)
    }

    /// Unit number `first + i` of `window`. It has zeros for padding, and past the end.
    ///
    /// A run starts at unit `first`, so that calls for one run can share their work.
    ///
    /// # Safety
    /// `source` holds the sweep's images, the window is of one of its groups, and the tiling suits it.
    #[inline(always)]
    pub(super) unsafe fn gather<P: Precision, S: Tiling>(
        &self,
        source: Global<P::Element>,
        window: Window,
        first: u32,
        i: usize,
    ) -> [P::Word; UNIT] {
        let plane = self.source_plane();
        // Where a run starts, and how many channels there are from there on.
        let start = |run: u32| {
            let (channel, tap) = self.run(run, Stage::<P, S>::RUN as u32);
            let (pixel, inside) = self.pixel(window, tap);
            (
                pixel + channel as usize * plane,
                if inside { window.channels as i32 - channel as i32 } else { 0 },
            )
        };
        // SAFETY: what it reads are pixels of an image, in the group's channels.
        unsafe {
            if const { Stage::<P, S>::RUN < UNIT } {
                let (low, high) =
                    (start(2 * (first + i as u32)), start(2 * (first + i as u32) + 1));
                let [a, b, c, d] = source.read_strided(low.0, plane as u32, low.1);
                let [e, f, g, h] = source.read_strided(high.0, plane as u32, high.1);
                [a, b, c, d, e, f, g, h]
            } else {
                let (units, skipped) = (Stage::<P, S>::RUN / UNIT, i * UNIT % Stage::<P, S>::RUN);
                let (index, count) = start(first / units as u32 + (i / units) as u32);
                read_unit::<P, S>(source, index + skipped * plane, plane, count - skipped as i32)
            }
        }
    }
}

/// The unit at `first` and in the planes after it, of which there are `count`.
///
/// # Safety
/// `source` has those, and a tiling of whole units gets a multiple of their size.
#[inline(always)]
pub(super) unsafe fn read_unit<P: Precision, S: Tiling>(
    source: Global<P::Element>,
    first: usize,
    plane: usize,
    count: i32,
) -> [P::Word; UNIT] {
    // SAFETY: as the caller promises.
    unsafe {
        match S::WHOLE_UNITS {
            true => source.read_strided_or_zeros(first, plane as u32, count > 0),
            false => source.read_strided(first, plane as u32, count),
        }
    }
}
