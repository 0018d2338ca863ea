//! A convolution's geometry as kernels take it: every size ready to divide by.

use warpsmith_std::{Pod, Zeroable};

use super::Divisor;

/// The vertical or the horizontal part of a [`Layout`].
///
/// Tap `t` of output `o` reads position `o * stride + t * dilation` of the padded image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Axis {
    /// `H` or `W`.
    pub input: Divisor,
    /// The same, with the padding of both sides.
    pub padded: Divisor,
    /// `P` or `Q`.
    pub output: Divisor,
    /// `R` or `S`.
    pub taps: Divisor,
    /// The distance between outputs, in pixels.
    pub stride: Divisor,
    /// The distance between taps, in pixels.
    pub dilation: Divisor,
    /// The padding before the first pixel.
    pub before: u32,
    /// The distance between the taps that read one pixel: `stride / gcd(stride, dilation)`.
    pub period: u32,
    /// The distance between their outputs: `dilation / gcd(stride, dilation)`.
    pub output_period: u32,
}

impl Axis {
    /// The pixel that tap 0 of `output` reads. Padding before the image wraps around, so that one
    /// unsigned comparison with `input` tests for both sides.
    #[inline(always)]
    #[must_use]
    pub fn origin(&self, output: u32) -> u32 {
        (output * self.stride.get()).wrapping_sub(self.before)
    }
}

/// Where the windows of a convolution lie in a batch of images.
///
/// Positions within a plane have 31 bits, and so do `batch` and `channels * taps`. Their products
/// need 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// Down the image.
    pub y: Axis,
    /// Across the image.
    pub x: Axis,
    /// `H * W`.
    pub input_plane: Divisor,
    /// The same, with padding.
    pub padded_plane: Divisor,
    /// `P * Q`.
    pub output_plane: Divisor,
    /// `R * S`.
    pub taps: Divisor,
    /// `N`.
    pub batch: Divisor,
    /// `C`, of all groups.
    pub channels: u32,
}

impl Layout {
    /// The rows of the im2col matrix: `C * R * S`.
    #[inline(always)]
    #[must_use]
    pub fn rows(&self) -> u32 {
        self.channels * self.taps.get()
    }

    /// The columns of the im2col matrix: `N * P * Q`.
    #[inline(always)]
    #[must_use]
    pub fn width(&self) -> usize {
        self.batch.get() as usize * self.output_plane.get() as usize
    }

    /// Where an image's columns start in the im2col matrix.
    #[inline(always)]
    #[must_use]
    pub fn first_column(&self, image: u32) -> usize {
        image as usize * self.output_plane.get() as usize
    }

    /// Where a plane starts in the batch of images.
    #[inline(always)]
    #[must_use]
    pub fn plane_start(&self, image: u32, channel: u32) -> usize {
        let plane = image as usize * self.channels as usize + channel as usize;
        plane * self.input_plane.get() as usize
    }

    /// How far `tap` lies below and to the right of tap 0, in pixels.
    #[inline(always)]
    #[must_use]
    pub fn reach(&self, tap: u32) -> (u32, u32) {
        let (r, s) = self.x.taps.div_rem(tap);
        (r * self.y.dilation.get(), s * self.x.dilation.get())
    }
}
