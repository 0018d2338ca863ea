//! The geometry of a convolution, and its rules.

use std::ops::Deref;

use num_integer::gcd;
use warpsmith_kernels::conv::{Axis, Divisor, Layout};

use super::{MAX_EXTENT, array_len, product_within};
use crate::{Error, Result};

/// The sizes of a convolution, not yet checked. Pairs are vertical, then horizontal.
///
/// ```
/// use warpsmith::conv::Geometry;
///
/// let shape = Geometry::new([32, 3, 224, 224], [64, 7, 7]).stride([2, 2]).padding([3, 3]).check()?;
/// assert_eq!(shape.output(), [112, 112]);
/// assert_eq!(shape.matrix_size(), [3 * 7 * 7, 32 * 112 * 112]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Geometry {
    /// `N`, the number of images. It alone may be zero.
    pub batch: usize,
    /// `C`, the channels of an image.
    pub channels: usize,
    /// `[H, W]`, the pixels of an image.
    pub image: [usize; 2],
    /// `K`, the number of filters, and the channels of the output.
    pub filters: usize,
    /// `[R, S]`, the taps of a filter.
    pub window: [usize; 2],
    /// The distance between outputs, in pixels.
    pub stride: [usize; 2],
    /// The distance between taps, in pixels.
    pub dilation: [usize; 2],
    /// The zeros around an image: `[[top, bottom], [left, right]]`.
    pub padding: [[usize; 2]; 2],
    /// `G`. Each group of `K / G` filters reads its own `C / G` channels.
    pub groups: usize,
}

impl Geometry {
    /// Images of `[N, C, H, W]` and filters of `[K, R, S]`: one group, no padding, and steps of 1.
    pub fn new([batch, channels, h, w]: [usize; 4], [filters, r, s]: [usize; 3]) -> Self {
        let (stride, dilation, padding) = ([1; 2], [1; 2], [[0; 2]; 2]);
        Self {
            batch,
            channels,
            image: [h, w],
            filters,
            window: [r, s],
            stride,
            dilation,
            padding,
            groups: 1,
        }
    }

    /// Sets the stride.
    pub fn stride(self, stride: [usize; 2]) -> Self {
        Self { stride, ..self }
    }

    /// Sets the dilation.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// assert_eq!(Geometry::new([1, 1, 9, 9], [1, 3, 3]).dilation([1, 4]).check()?.output(), [7, 1]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn dilation(self, dilation: [usize; 2]) -> Self {
        Self { dilation, ..self }
    }

    /// Pads opposite sides alike.
    pub fn padding(self, padding: [usize; 2]) -> Self {
        self.padding_per_side(padding.map(|zeros| [zeros; 2]))
    }

    /// Pads by `[[top, bottom], [left, right]]`.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// let causal = Geometry::new([1, 1, 1, 100], [1, 1, 5]).padding_per_side([[0, 0], [4, 0]]);
    /// assert_eq!(causal.check()?.output(), [1, 100]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn padding_per_side(self, padding: [[usize; 2]; 2]) -> Self {
        Self { padding, ..self }
    }

    /// Sets the number of groups. As many as there are channels make the convolution depthwise.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// let depthwise = Geometry::new([1, 64, 8, 8], [64, 3, 3]).groups(64).check()?;
    /// assert_eq!(depthwise.filter_size(), [64, 9]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Checks the rules, and works out the output's size.
    ///
    /// Only the batch and the padding may be zero. The groups divide the channels and the filters.
    /// The dilated window fits in the padded image. Each size, a padded plane and `C * R * S` are at
    /// most [`MAX_EXTENT`], and no array reaches 2^60 elements.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// let small = Geometry::new([1, 1, 2, 2], [1, 3, 3]);
    /// assert!(small.check().is_err());
    /// assert_eq!(small.padding([1, 1]).check()?.output(), [2, 2]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn check(self) -> Result<Shape> {
        self.check_each_size()?;
        let Self { batch, channels, image: [h, w], filters, window: [r, s], groups, .. } = self;
        if channels % groups != 0 || filters % groups != 0 {
            let rule =
                format_args!("it must divide the {channels} channels and the {filters} filters");
            return Err(Error::invalid("groups", groups, rule));
        }
        let padded = [0, 1].map(|i| self.image[i] + self.padding[i][0] + self.padding[i][1]);
        let padded_plane = product_within("image", "a padded plane", &padded, MAX_EXTENT)?;
        let span = [0, 1].map(|i| (self.window[i] - 1) * self.dilation[i] + 1);
        if span[0] > padded[0] || span[1] > padded[1] {
            let value = format_args!("{:?}, which spans {span:?} pixels", self.window);
            let rule = format_args!("it must fit in the padded image of {padded:?}");
            return Err(Error::invalid("window", value, rule));
        }
        let output @ [p, q] = [0, 1].map(|i| (padded[i] - span[i]) / self.stride[i] + 1);
        let rows = product_within("channels", "a patch", &[channels, r, s], MAX_EXTENT)?;
        array_len("filters", "a filter matrix", &[filters, rows / groups])?;
        array_len("batch", "images", &[batch, channels, h, w])?;
        array_len("batch", "an output", &[batch, filters, p, q])?;
        array_len("batch", "an im2col matrix", &[rows, batch, p, q])?;

        let divisor = |size: usize| Divisor::new(size as u32);
        let [y, x] = [0, 1].map(|i| Axis {
            input: divisor(self.image[i]),
            padded: divisor(padded[i]),
            output: divisor(output[i]),
            taps: divisor(self.window[i]),
            stride: divisor(self.stride[i]),
            dilation: divisor(self.dilation[i]),
            before: self.padding[i][0] as u32,
            period: (self.stride[i] / gcd(self.stride[i], self.dilation[i])) as u32,
            output_period: (self.dilation[i] / gcd(self.stride[i], self.dilation[i])) as u32,
        });
        let layout = Layout {
            y,
            x,
            input_plane: divisor(h * w),
            padded_plane: divisor(padded_plane),
            output_plane: divisor(p * q),
            taps: divisor(r * s),
            batch: divisor(batch),
            channels: channels as u32,
        };
        Ok(Shape { geometry: self, layout })
    }

    fn check_each_size(&self) -> Result<()> {
        let sizes: [(_, &[usize], _); _] = [
            ("batch", &[self.batch], 0),
            ("channels", &[self.channels], 1),
            ("image", &self.image, 1),
            ("filters", &[self.filters], 1),
            ("window", &self.window, 1),
            ("stride", &self.stride, 1),
            ("dilation", &self.dilation, 1),
            ("padding", self.padding.as_flattened(), 0),
            ("groups", &[self.groups], 1),
        ];
        for (name, values, least) in sizes {
            if let Some(value) = values.iter().find(|value| !(least..=MAX_EXTENT).contains(value)) {
                let rule = format_args!("it must be from {least} to {MAX_EXTENT}");
                return Err(Error::invalid(name, value, rule));
            }
        }
        Ok(())
    }
}

/// A [`Geometry`] that has passed its [check](Geometry::check). Every convolution call takes one.
///
/// It dereferences to the geometry, so `shape.batch` is `N`.
///
/// ```
/// # use warpsmith::conv::Geometry;
/// let shape = Geometry::new([2, 3, 8, 8], [4, 3, 3]).check()?;
/// assert_eq!([shape.input_len(), shape.filter_len(), shape.output_len()], [384, 108, 288]);
/// assert_eq!(shape.with_batch(10)?.input_size(), [10, 192]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    geometry: Geometry,
    layout: Layout,
}

impl Shape {
    /// `[P, Q]`, the pixels of an output plane.
    #[must_use]
    pub fn output(&self) -> [usize; 2] {
        [self.layout.y, self.layout.x].map(|axis| axis.output.get() as usize)
    }

    /// The images as a matrix: `[N, C * H * W]`.
    #[must_use]
    pub fn input_size(&self) -> [usize; 2] {
        [self.batch, self.channels * self.layout.input_plane.get() as usize]
    }

    /// The filters as a matrix: `[K, C / G * R * S]`.
    #[must_use]
    pub fn filter_size(&self) -> [usize; 2] {
        [self.filters, self.layout.rows() as usize / self.groups]
    }

    /// The im2col matrix: `[C * R * S, N * P * Q]`.
    #[must_use]
    pub fn matrix_size(&self) -> [usize; 2] {
        [self.layout.rows() as usize, self.layout.width()]
    }

    /// Elements in the images.
    #[must_use]
    pub fn input_len(&self) -> usize {
        self.input_size().iter().product()
    }

    /// Elements in the filters, when they are dense.
    #[must_use]
    pub fn filter_len(&self) -> usize {
        self.filter_size().iter().product()
    }

    /// Elements in the im2col matrix.
    #[must_use]
    pub fn matrix_len(&self) -> usize {
        self.matrix_size().iter().product()
    }

    /// Elements in the output: `N * K * P * Q`.
    #[must_use]
    pub fn output_len(&self) -> usize {
        self.filters * self.layout.width()
    }

    /// The same convolution of another number of images.
    pub fn with_batch(&self, batch: usize) -> Result<Self> {
        Geometry { batch, ..self.geometry }.check()
    }

    /// The form that kernels take.
    pub(crate) fn layout(&self) -> Layout {
        self.layout
    }
}

impl Deref for Shape {
    type Target = Geometry;

    fn deref(&self) -> &Geometry {
        &self.geometry
    }
}

impl std::fmt::Debug for Shape {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("Shape").field(&self.geometry).finish()
    }
}
