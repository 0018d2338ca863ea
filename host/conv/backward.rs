//! The gradients of a convolution, prepared once.

use std::cell::LazyCell;

use super::dense::{Dense, FilterGradient, Passes};
use super::mirror::{Mirror, Mirrored};
use super::plan::stays_sparse;
use super::{
    Csr, Element, Fused, MAX_EXTENT, Method, Operand, Options, Shape, product_within, scalar,
};
use crate::device::Exclusive;
use crate::error::check_len;
use crate::{Buffer, Gpu, Result, View, ViewMut};

/// The backward passes of a convolution, with their own copy of the filter.
///
/// Each takes the loss's `gradient` at the output, `[N, K, P, Q]`, and is queued. Operands are dense or
/// CSR. The first call that needs one written out dense, or a copy of one that is not aligned to 16 bytes,
/// allocates the room for that.
///
/// ```
/// use warpsmith::conv::Geometry;
///
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
/// let backward = gpu.conv2d_backward(&shape, &gpu.upload(&[1.0_f32, 10.0])?)?;
/// let (images, gradient) = (gpu.upload(&[1.0, 2.0, 3.0])?, gpu.upload(&[1.0, 2.0])?);
///
/// let (mut of_images, mut of_filter) = (gpu.zeros(3)?, gpu.zeros(2)?);
/// backward.data_gradient(&gradient, &mut of_images)?;
/// backward.filter_gradient(&images, &gradient, &mut of_filter)?;
/// assert_eq!(gpu.download(&of_images)?, [1.0, 12.0, 20.0]);
/// assert_eq!(gpu.download(&of_filter)?, [5.0, 8.0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Debug)]
pub struct Backward<T: Element> {
    gpu: Gpu,
    shape: Shape,
    filter: Csr<T>,
    /// The index in a dense filter of each entry.
    places: Buffer<u64>,
    of_data: Data<T>,
    of_filter: FilterGradient<T>,
    /// The kernel that sums each entry by itself, unless the whole filter's gradient is quicker.
    of_entries: Option<scalar::Gradient<T>>,
    /// For dense forms of the images, the gradient and the filter's gradient.
    rooms: Exclusive<[Buffer<T>; 3]>,
}

/// How the data gradient is computed.
#[derive(Debug)]
enum Data<T: Element> {
    Dense(Dense<T>),
    Sparse(Box<Mirrored<T>>),
}

impl Gpu {
    /// Plans the gradients of the convolution of `shape` with `filter`, dense or CSR. It waits.
    ///
    /// The filter's pattern is as in [`Self::conv2d`]. `K * R * S` is at most [`MAX_EXTENT`].
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let backward = gpu.conv2d_backward(&shape, &gpu.upload(&[1.0_f32, 10.0])?)?;
    /// assert_eq!(backward.filter().size(), shape.filter_size());
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn conv2d_backward<'a, T: Element>(
        &self,
        shape: &Shape,
        filter: impl Into<Operand<'a, T>>,
    ) -> Result<Backward<T>> {
        self.conv2d_backward_with(shape, filter, Options::new())
    }

    /// [`Self::conv2d_backward`], with TF32 or a forced method.
    ///
    /// Only the data gradient has sparse methods. The other passes choose for themselves when one of
    /// those is forced.
    ///
    /// ```
    /// # use warpsmith::conv::{Geometry, Method, Options};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let (filter, options) = (gpu.upload(&[0.0_f32, 10.0])?, Options::new().method(Method::Direct));
    /// assert_eq!(gpu.conv2d_backward_with(&shape, &filter, options)?.method(), Method::Direct);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn conv2d_backward_with<'a, T: Element>(
        &self,
        shape: &Shape,
        filter: impl Into<Operand<'a, T>>,
        options: Options,
    ) -> Result<Backward<T>> {
        product_within(
            "filters",
            "a patch",
            &[shape.filters, shape.window[0], shape.window[1]],
            MAX_EXTENT,
        )?;
        let filter = filter.into().to_csr("filter", self, shape.filter_size())?;
        let (offsets, columns) =
            (self.download(filter.offsets())?, self.download(filter.columns())?);
        let rows = offsets
            .array_windows()
            .enumerate()
            .flat_map(|(k, &[start, end])| (start..end).map(move |_| k));
        let entries: Vec<_> = rows.zip(columns).map(|(k, column)| (k, column as usize)).collect();
        let places: Vec<_> =
            entries.iter().map(|(k, column)| (k * filter.size()[1] + column) as u64).collect();
        let of_data = Data::new(self, shape, &filter, &entries, options)?;
        let of_filter = FilterGradient::new(self, shape, options)?;
        let of_entries = Some(scalar::Gradient::each(self, shape, places.len())).filter(|each| {
            stays_sparse(shape, places.len()) || of_filter.yields_to(each.clocks, options)
        });
        Ok(Backward {
            gpu: self.clone(),
            shape: *shape,
            filter,
            places: self.upload(&places)?,
            of_data,
            of_filter,
            of_entries,
            rooms: Exclusive::new(&self.stream, [self.zeros(0)?, self.zeros(0)?, self.zeros(0)?]),
        })
    }
}

impl<T: Element> Data<T> {
    /// `entries` has the row and column of each entry of `filter`.
    fn new(
        gpu: &Gpu,
        shape: &Shape,
        filter: &Csr<T>,
        entries: &[(usize, usize)],
        options: Options,
    ) -> Result<Self> {
        let mirror = Mirror::new(shape);
        // Its model is fitted to sparse filters. Full, grouped and strided ones took 1.3 to 1.5 times as
        // long as on the scalar kernels, where it had them quicker.
        let is_full = shape.groups > 1 && 2 * entries.len() > shape.filter_len();
        let excess = if is_full && shape.stride != [1; 2] { 2.0 } else { 1.0 };
        let on_entries = LazyCell::new(|| match (&mirror, options.method) {
            (Ok(mirror), None) => excess * mirror.clocks::<T>(gpu, entries.len()),
            _ => f64::INFINITY,
        });
        let passes = || Passes::backward(gpu, shape, options, *on_entries);
        Ok(match options.choose(shape, entries.len(), || *on_entries < passes().clocks) {
            Method::Dense | Method::Scalar => Self::Dense(passes().prepare(gpu, filter)?),
            method => Self::Sparse(
                mirror?.prepare(gpu, entries, filter.values(), options.method(method))?.into(),
            ),
        })
    }
}

impl<T: Element> Backward<T> {
    /// Queues the gradient of the images, `[N, C, H, W]`. This is also the transposed convolution.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let backward = gpu.conv2d_backward(&shape, &gpu.upload(&[1.0_f32, 10.0])?)?;
    /// let mut of_images = gpu.zeros(shape.input_len())?;
    /// backward.data_gradient(&gpu.upload(&[1.0, 2.0])?, &mut of_images)?;
    /// assert_eq!(gpu.download(&of_images)?, [1.0, 12.0, 20.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn data_gradient<'a>(
        &self,
        gradient: impl Into<Operand<'a, T>>,
        of_images: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (gradient, mut out) = (gradient.into(), of_images.into());
        self.check(gradient, "of_images", &out, self.shape.input_len())?;
        match &self.of_data {
            _ if gradient.values().is_empty() || self.filter.entries() == 0 => out.fill_bytes(0),
            // SAFETY: the output is checked, and the gradient and the filter hold something.
            Data::Sparse(mirrored) => unsafe { mirrored.run(&self.gpu, gradient, out) },
            Data::Dense(dense) => {
                let [_, room, _] = &mut *self.rooms.lock();
                let gradient = self.dense(gradient, room)?;
                // SAFETY: both arrays are checked, and hold something.
                unsafe { dense.run(&self.gpu, self.shape.batch, gradient, Fused::new(), out) }
            }
        }
    }

    /// Queues the gradient of the whole filter, `[K, C / G * R * S]`, whatever its pattern.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let backward = gpu.conv2d_backward(&shape, &gpu.upload(&[1.0_f32, 10.0])?)?;
    /// let (images, gradient) = (gpu.upload(&[1.0, 2.0, 3.0])?, gpu.upload(&[1.0, 2.0])?);
    /// let mut of_filter = gpu.zeros(shape.filter_len())?;
    /// backward.filter_gradient(&images, &gradient, &mut of_filter)?;
    /// assert_eq!(gpu.download(&of_filter)?, [5.0, 8.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn filter_gradient<'a>(
        &self,
        images: impl Into<Operand<'a, T>>,
        gradient: impl Into<Operand<'a, T>>,
        of_filter: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (gradient, out) = (gradient.into(), of_filter.into());
        self.check(gradient, "of_filter", &out, self.shape.filter_len())?;
        self.correlate(images.into(), gradient, out, |images, gradient, out, _| {
            // SAFETY: the arrays are checked, and hold something.
            unsafe { self.of_filter.run(&self.gpu, images, gradient, out) }
        })
    }

    /// Queues the gradient of each entry of [`Self::filter`], in its order.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let backward = gpu.conv2d_backward(&shape, &gpu.upload(&[0.0_f32, 10.0])?)?;
    /// let (images, gradient) = (gpu.upload(&[1.0, 2.0, 3.0])?, gpu.upload(&[1.0, 2.0])?);
    ///
    /// let mut of_values = gpu.zeros(backward.filter().entries())?;
    /// backward.values_gradient(&images, &gradient, &mut of_values)?;
    /// assert_eq!(gpu.download(&of_values)?, [8.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn values_gradient<'a>(
        &self,
        images: impl Into<Operand<'a, T>>,
        gradient: impl Into<Operand<'a, T>>,
        of_values: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (Self { gpu, of_filter, places, .. }, gradient, out) =
            (self, gradient.into(), of_values.into());
        self.check(gradient, "of_values", &out, places.len())?;
        // SAFETY: the arrays are checked, and hold something. The places lie in the filter.
        self.correlate(images.into(), gradient, out, |images, gradient, mut out, room| unsafe {
            if let Some(each) = &self.of_entries {
                return each.run(gpu, places.view(), images, gradient, out);
            }
            if of_filter.run_at(gpu, places.view(), images, gradient, out.view_mut())? {
                return Ok(());
            }
            of_filter.run(gpu, images, gradient, self.fit(room, self.shape.filter_len())?)?;
            scalar::pick(gpu, places.view(), room.view(), out)
        })
    }

    /// Queues the gradient of the bias: for each filter, the sum of its planes.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// // Two filters, each with two outputs.
    /// let shape = Geometry::new([1, 1, 1, 2], [2, 1, 1]).check()?;
    /// let backward = gpu.conv2d_backward(&shape, &gpu.upload(&[1.0_f32, 1.0])?)?;
    ///
    /// let mut of_bias = gpu.zeros(backward.shape().filters)?;
    /// backward.bias_gradient(&gpu.upload(&[1.0, 2.0, 30.0, 40.0])?, &mut of_bias)?;
    /// assert_eq!(gpu.download(&of_bias)?, [3.0, 70.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn bias_gradient<'a>(
        &self,
        gradient: impl Into<Operand<'a, T>>,
        of_bias: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (gradient, mut out) = (gradient.into(), of_bias.into());
        self.check(gradient, "of_bias", &out, self.shape.filters)?;
        if gradient.values().is_empty() {
            return out.fill_bytes(0);
        }
        let [_, room, _] = &mut *self.rooms.lock();
        // SAFETY: both arrays are checked, and hold something.
        unsafe { scalar::sum_planes(&self.gpu, &self.shape, self.dense(gradient, room)?, out) }
    }

    /// Queues a change of the filter's values: one for each entry of [`Self::filter`], in its order.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let mut backward = gpu.conv2d_backward(&shape, &gpu.upload(&[1.0_f32, 10.0])?)?;
    /// backward.update_values(&gpu.upload(&[2.0, 20.0])?)?;
    /// assert_eq!(gpu.download(backward.filter().values())?, [2.0, 20.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn update_values<'a>(&mut self, values: impl Into<View<'a, T>>) -> Result<()> {
        let (gpu, given) = (&self.gpu, values.into());
        given.check_owner("values", gpu)?;
        check_len("values", given.len(), self.filter.entries())?;
        gpu.copy_into(given, self.filter.values_mut())?;
        match &mut self.of_data {
            // SAFETY: the values are checked.
            Data::Sparse(mirrored) => unsafe { mirrored.set_weights(gpu, given) },
            Data::Dense(dense) => dense.set_weights(gpu, &self.filter),
        }
    }

    /// The method of the data gradient.
    #[must_use]
    pub fn method(&self) -> Method {
        match &self.of_data {
            Data::Sparse(mirrored) => mirrored.method(),
            Data::Dense(dense) => dense.method(),
        }
    }

    /// The geometry.
    #[must_use]
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The filter: a CSR one as it was given, or a dense one's nonzeros, row by row.
    #[must_use]
    pub fn filter(&self) -> &Csr<T> {
        &self.filter
    }

    /// Refuses a `gradient` that does not fit, and the output `name` unless it has `len` elements.
    fn check(
        &self,
        gradient: Operand<T>,
        name: &'static str,
        out: &ViewMut<T>,
        len: usize,
    ) -> Result<()> {
        let (shape, [p, q]) = (&self.shape, self.shape.output());
        gradient.check("gradient", &self.gpu, [shape.batch, shape.filters * p * q])?;
        out.view().check_owner(name, &self.gpu)?;
        check_len(name, out.len(), len)
    }

    /// Checks the images, and gives `queue` both operands dense, and a spare room. If an operand or
    /// the output holds nothing, it writes zeros instead.
    fn correlate(
        &self,
        images: Operand<T>,
        gradient: Operand<T>,
        mut out: ViewMut<T>,
        queue: impl FnOnce(View<T>, View<T>, ViewMut<T>, &mut Buffer<T>) -> Result<()>,
    ) -> Result<()> {
        images.check("images", &self.gpu, self.shape.input_size())?;
        if images.values().is_empty() || gradient.values().is_empty() || out.is_empty() {
            return out.fill_bytes(0);
        }
        let [first, second, spare] = &mut *self.rooms.lock();
        queue(self.dense(images, first)?, self.dense(gradient, second)?, out, spare)
    }

    fn dense<'a>(&self, operand: Operand<'a, T>, room: &'a mut Buffer<T>) -> Result<View<'a, T>> {
        match operand {
            Operand::Dense(dense) => Ok(dense),
            Operand::Csr(csr) => {
                self.gpu.to_dense_into(csr, self.fit(room, csr.size().iter().product())?)?;
                Ok(room.view())
            }
        }
    }

    fn fit<'a>(&self, room: &'a mut Buffer<T>, len: usize) -> Result<ViewMut<'a, T>> {
        if room.len() != len {
            *room = self.gpu.zeros(len)?;
        }
        Ok(room.view_mut())
    }
}
