//! Which pixels each output reads, and with which weights.

use warpsmith_std::prelude::*;

use super::precision::UNIT;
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
    fn at(self, i: u32) -> u32 {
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
    pub(super) fn element(&self, unit: u32, i: u32, run: u32) -> (u32, (u32, u32)) {
        let (channel, tap) = self.run(unit * (UNIT as u32 / run) + i / run, run);
        (channel + i % run, tap)
    }

    /// Unit number `unit` of `window`, in runs of `run`. It has zeros for padding, and past the end.
    ///
    /// # Safety
    /// `source` holds the sweep's images, and the window is of one of its groups.
    #[inline(always)]
    pub(super) unsafe fn gather<T: Pod>(
        &self,
        source: Global<T>,
        window: Window,
        unit: u32,
        run: usize,
    ) -> [T; UNIT] {
        // SAFETY: as the caller promises.
        unsafe {
            match run {
                UNIT => self.read_run::<T, UNIT>(source, window, unit),
                _ => {
                    let [a, b, c, d] = self.read_run(source, window, 2 * unit);
                    let [e, f, g, h] = self.read_run(source, window, 2 * unit + 1);
                    [a, b, c, d, e, f, g, h]
                }
            }
        }
    }

    /// # Safety
    /// As for [`Self::gather`].
    #[inline(always)]
    unsafe fn read_run<T: Pod, const LEN: usize>(
        &self,
        source: Global<T>,
        window: Window,
        run: u32,
    ) -> [T; LEN] {
        let (channel, tap) = self.run(run, LEN as u32);
        let ((pixel, inside), plane) = (self.pixel(window, tap), self.source_plane());
        let count = if inside { window.channels as i32 - channel as i32 } else { 0 };
        // SAFETY: what it reads are pixels of an image, in the group's channels.
        unsafe { source.read_strided(pixel + channel as usize * plane, plane as u32, count) }
    }
}
