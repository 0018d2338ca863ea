//! The batch as one line of positions, in which each tap is a fixed distance from its output.

use warpsmith_std::{Pod, Zeroable};

use crate::conv::{Axis, Divisor, Layout, WideDivisor};

/// An index that is past the end of every array, and stays so when the length of one is added.
pub const NOWHERE: usize = 1 << 62;

/// The vertical or the horizontal part of a [`Grid`].
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct GridAxis {
    /// Positions along it. They lie a stride apart, and the first ones are the outputs.
    pub len: Divisor,
    /// How many of the pixels between two positions are read. Tap `t` reads phase `t % phases`.
    pub phases: Divisor,
    /// How far tap 0's pixel lies past its position.
    pub first_phase: u32,
    /// The padding that has positions of its own, before the first pixel.
    pub before: u32,
}

impl GridAxis {
    #[inline(always)]
    fn pixel(&self, axis: &Axis, position: u32, phase: u32) -> u32 {
        let (_, past) = axis.stride.div_rem(phase * axis.dilation.get() + self.first_phase);
        (position * axis.stride.get() + past).wrapping_sub(self.before)
    }
}

/// Makes one plane of the outputs of every few filters, which take turns at its rows and its columns.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Weave {
    /// The filters in a plane.
    pub filters: Divisor,
    /// Those in one of its rows: 1 or 2.
    pub across: u32,
}

impl Weave {
    /// Where `filter` has its first output, in an image's.
    #[inline(always)]
    pub(super) fn plane(&self, layout: &Layout, filter: u32) -> usize {
        let (_, phase) = self.filters.div_rem(filter);
        let column = phase & (self.across - 1);
        let within = (phase - column) * layout.x.output.get() + column;
        (filter - phase) as usize * layout.output_plane.get() as usize + within as usize
    }

    /// How far from there its output at row `p` and column `q` is.
    #[inline(always)]
    pub(super) fn output(&self, layout: &Layout, p: u32, q: u32) -> u32 {
        p * self.filters.get() * layout.x.output.get() + q * self.across
    }
}

/// Numbers the outputs row by row and image by image. With a stride, each phase of the pixels is
/// numbered alike, so neighbouring lanes always read neighbouring words.
///
/// A `masked` grid leaves the padding out, so that no lane is spent on it. A tap that should read
/// padding then lands in another row or image, and a mask turns it off.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Grid {
    /// Down the image.
    pub y: GridAxis,
    /// Across the image.
    pub x: GridAxis,
    /// The positions of one image. A few at its end may be spare, to make whole vectors.
    pub plane: WideDivisor,
    /// The images that it numbers. Where cells hold pairs, the rest of the batch rides with these.
    pub images: u32,
    /// Whether taps are masked.
    pub masked: u32,
    /// Where the outputs go.
    pub weave: Weave,
}

impl Grid {
    /// The image, row and column of a position. Past the end, the image is `self.images`.
    #[inline(always)]
    fn locate(&self, position: usize) -> (u32, u32, u32) {
        let end = self.images as usize * self.plane.get();
        let (image, within) = self.plane.div_rem(position.min(end));
        let (y, x) = self.x.len.div_rem(within as u32);
        (image as u32, y, x)
    }

    /// The index in the batch of the pixel at `position` and `phase` of `channel`, or [`NOWHERE`].
    #[inline(always)]
    pub(super) fn pixel(
        &self,
        layout: &Layout,
        position: usize,
        phase: u32,
        channel: u32,
    ) -> usize {
        let ((image, position_row, x), (down, across)) =
            (self.locate(position), self.x.phases.div_rem(phase));
        let (y, x) =
            (self.y.pixel(&layout.y, position_row, down), self.x.pixel(&layout.x, x, across));
        // A plane that is padded to whole vectors runs on into the next.
        let is_inside = y < layout.y.input.get() || position_row >= self.y.len.get();
        let exists = image < self.images && is_inside && x < layout.x.input.get();
        let within = y.wrapping_mul(layout.x.input.get()).wrapping_add(x);
        if exists { layout.plane_start(image, channel) + within as usize } else { NOWHERE }
    }

    /// The image that `position` is in.
    #[inline(always)]
    pub(super) fn image(&self, position: usize) -> u32 {
        self.locate(position).0
    }

    /// The image of the output at `position`, if there is one, and its distance from its filter's first.
    #[inline(always)]
    pub(super) fn output(&self, layout: &Layout, position: usize) -> Option<(u32, u32)> {
        let (image, y, x) = self.locate(position);
        let exists = image < self.images && y < layout.y.output.get() && x < layout.x.output.get();
        exists.then_some((image, self.weave.output(layout, y, x)))
    }

    /// Has bit `t * spacing` set if tap `t` of the output at `position` takes part.
    #[inline(always)]
    pub(super) fn open_taps(&self, layout: &Layout, position: usize, spacing: u32) -> u64 {
        if self.masked == 0 {
            return 1;
        }
        let (_, y, x) = self.locate(position);
        let along = |axis: &Axis, output: u32, spacing: u32| {
            (0..axis.taps.get()).fold(0, |open, tap| {
                let pixel = axis.origin(output).wrapping_add(tap * axis.dilation.get());
                open | u64::from(pixel < axis.input.get()) << (tap * spacing)
            })
        };
        // The product has a copy of the open columns at each open row.
        along(&layout.y, y, spacing * layout.x.taps.get()) * along(&layout.x, x, spacing)
    }
}
