//! A convolution prepared once, to run many times.

mod lowering;
mod options;
mod workspace;

pub(super) use options::stays_sparse;
pub use options::{Method, Options};
use workspace::Workspace;

use super::dense::{Dense, Passes};
use super::direct::{Direct, Estimate};
use super::{Csr, Element, Fused, Geometry, Operand, Shape};
use crate::device::Exclusive;
use crate::error::check_len;
use crate::{Gpu, Result, View, ViewMut};

/// A convolution with its own copy of the filter, and a method that is ready to launch.
///
/// ```
/// use warpsmith::conv::{Fused, Geometry};
///
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let shape = Geometry::new([1, 1, 2, 3], [1, 1, 2]).check()?;
/// let plan = gpu.conv2d(&shape, &gpu.upload(&[-1.0_f32, 1.0])?)?;
///
/// let images = gpu.upload(&[1.0, 2.0, 4.0, 8.0, 16.0, 32.0])?;
/// let mut features = gpu.zeros(shape.output_len())?;
/// plan.forward(&images, &mut features)?;
/// assert_eq!(gpu.download(&features)?, [1.0, 2.0, 8.0, 16.0]);
///
/// let bias = gpu.upload(&[-2.0])?;
/// plan.forward_fused(&images, Fused::new().bias(&bias).relu(), &mut features)?;
/// assert_eq!(gpu.download(&features)?, [0.0, 0.0, 6.0, 14.0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Debug)]
pub struct Plan<T: Element> {
    gpu: Gpu,
    shape: Shape,
    filter: Csr<T>,
    prepared: Prepared<T>,
    /// Locked until a call has queued all of its launches.
    workspace: Exclusive<Workspace<T>>,
}

/// What each [`Method`] has made of the filter.
#[derive(Debug)]
enum Prepared<T: Element> {
    Dense(Dense<T>),
    Direct(Direct),
    Lowering,
}

/// The work on some images that follow one another in a batch. Every length is checked.
struct Piece<'a, T: Element> {
    /// Its batch counts these images alone.
    shape: Shape,
    /// The whole batch, and the first of these images in it.
    batch: Operand<'a, T>,
    first: usize,
    fused: Fused<'a, T>,
    features: ViewMut<'a, T>,
}

impl Gpu {
    /// Plans the convolution of `shape` with `filter`, `[K, C / G * R * S]`, dense or CSR. It waits.
    ///
    /// The plan's pattern is a CSR filter's stored entries, or a dense filter's nonzeros. A weight
    /// outside it may be skipped, and then makes no NaN of an infinite or NaN pixel.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let plan = gpu.conv2d(&shape, &gpu.upload(&[0.0_f32, 10.0])?)?;
    /// assert_eq!(plan.filter().entries(), 1);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn conv2d<'a, T: Element>(
        &self,
        shape: &Shape,
        filter: impl Into<Operand<'a, T>>,
    ) -> Result<Plan<T>> {
        self.conv2d_with(shape, filter, Options::new())
    }

    /// [`Self::conv2d`], with TF32, a forced method or a limit on the workspace.
    ///
    /// ```
    /// # use warpsmith::conv::{Geometry, Method, Options};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let filter = gpu.upload_csr([1, 2], &[0, 1], &[1], &[10.0_f32])?;
    /// let plan = gpu.conv2d_with(&shape, &filter, Options::new().method(Method::Direct))?;
    /// assert_eq!(plan.method(), Method::Direct);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn conv2d_with<'a, T: Element>(
        &self,
        shape: &Shape,
        filter: impl Into<Operand<'a, T>>,
        options: Options,
    ) -> Result<Plan<T>> {
        let filter = filter.into().to_csr("filter", self, shape.filter_size())?;
        let passes = Passes::forward(self, shape, options);
        let on_entries = || Estimate::new::<T>(self.properties(), shape, filter.entries()).clocks;
        let prepared =
            match options.choose(shape, filter.entries(), || on_entries() < passes.clocks) {
                Method::Dense | Method::Scalar => Prepared::Dense(passes.prepare(self, &filter)?),
                Method::Direct => Prepared::Direct(Direct::new(self, shape, &filter, options)?),
                Method::Lowering => Prepared::Lowering,
            };
        let mut workspace = Workspace::new(self, options.workspace_bytes)?;
        if shape.batch > 0 && filter.entries() > 0 {
            let per_image = prepared.workspace_len(shape, options.csr_images);
            workspace.reserve(self, shape.batch, per_image)?;
        }
        let workspace = Exclusive::new(&self.stream, workspace);
        Ok(Plan { gpu: self.clone(), shape: *shape, filter, prepared, workspace })
    }
}

impl<T: Element> Prepared<T> {
    /// The workspace that one image takes, in elements. CSR images may have to be made dense.
    fn workspace_len(&self, shape: &Shape, csr_images: bool) -> usize {
        match self {
            Self::Dense(_) | Self::Direct(_) => usize::from(csr_images) * shape.input_size()[1],
            Self::Lowering => lowering::workspace_len(shape),
        }
    }
}

impl<T: Element> Plan<T> {
    /// Queues the convolution of `images`, `[N, C, H, W]`, dense or CSR, into `[N, K, P, Q]`.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let plan = gpu.conv2d(&shape, &gpu.upload(&[0.0_f32, 10.0])?)?;
    /// let images = gpu.upload_csr([1, 3], &[0, 1], &[1], &[5.0])?; // 0, 5, 0
    /// let mut features = gpu.zeros(shape.output_len())?;
    /// plan.forward(&images, &mut features)?;
    /// assert_eq!(gpu.download(&features)?, [50.0, 0.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn forward<'a>(
        &self,
        images: impl Into<Operand<'a, T>>,
        features: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        self.forward_fused(images, Fused::new(), features)
    }

    /// [`Self::forward`], with a bias, a residual or ReLU.
    ///
    /// ```
    /// # use warpsmith::conv::{Fused, Geometry};
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let plan = gpu.conv2d(&shape, &gpu.upload(&[0.0_f32, 10.0])?)?;
    /// let (images, bias) = (gpu.upload(&[1.0, 2.0, 3.0])?, gpu.upload(&[-25.0])?);
    /// let mut features = gpu.zeros(shape.output_len())?;
    /// plan.forward_fused(&images, Fused::new().bias(&bias).relu(), &mut features)?;
    /// assert_eq!(gpu.download(&features)?, [0.0, 5.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn forward_fused<'a>(
        &self,
        images: impl Into<Operand<'a, T>>,
        fused: Fused<'a, T>,
        features: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (Self { gpu, shape, .. }, batch, mut features) = (self, images.into(), features.into());
        batch.check("images", gpu, shape.input_size())?;
        fused.check(gpu, shape)?;
        features.view().check_owner("features", gpu)?;
        check_len("features", features.len(), shape.output_len())?;
        if batch.values().is_empty() || self.filter.entries() == 0 {
            return gpu.finish_outputs(shape, self.filter.values().slice(..0)?, fused, features);
        }

        let mut workspace = self.workspace.lock();
        let per_image = self.prepared.workspace_len(shape, matches!(batch, Operand::Csr(_)));
        let (step, mut room) = workspace.reserve(gpu, shape.batch, per_image)?;
        let image_outputs = shape.output_len() / shape.batch;
        for first in (0..shape.batch).step_by(step) {
            let count = step.min(shape.batch - first);
            let outputs = first * image_outputs..(first + count) * image_outputs;
            let piece = Piece {
                shape: if count == shape.batch { *shape } else { shape.with_batch(count)? },
                batch,
                first,
                fused: fused.part(outputs.clone())?,
                features: features.view_mut().slice(outputs)?,
            };
            match &self.prepared {
                Prepared::Dense(dense) => {
                    let images = piece.images(gpu, &mut room)?;
                    // SAFETY: the piece's arrays are checked, and hold `count` images.
                    unsafe { dense.run(gpu, count, images, piece.fused, piece.features) }
                }
                Prepared::Direct(direct) => {
                    let images = piece.images(gpu, &mut room)?;
                    let Piece { shape, fused, features, .. } = piece;
                    // SAFETY: the piece's shape differs from the planned one in its batch alone.
                    unsafe { direct.forward(gpu, &shape, &self.filter, images, fused, features) }
                }
                Prepared::Lowering => lowering::forward(gpu, &self.filter, piece, room.view_mut()),
            }?;
        }
        Ok(())
    }

    /// Queues a change of the filter's values: one for each entry of [`Self::filter`], in its order.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let mut plan = gpu.conv2d(&shape, &gpu.upload(&[0.0_f32, 1.0])?)?;
    /// plan.update_values(&gpu.upload(&[10.0])?)?; // the zero is not an entry
    ///
    /// let mut features = gpu.zeros(shape.output_len())?;
    /// plan.forward(&gpu.upload(&[1.0, 2.0, 3.0])?, &mut features)?;
    /// assert_eq!(gpu.download(&features)?, [20.0, 30.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn update_values<'a>(&mut self, values: impl Into<View<'a, T>>) -> Result<()> {
        let values = values.into();
        values.check_owner("values", &self.gpu)?;
        check_len("values", values.len(), self.filter.entries())?;
        self.gpu.copy_into(values, self.filter.values_mut())?;
        match &mut self.prepared {
            Prepared::Dense(dense) => dense.set_weights(&self.gpu, &self.filter),
            Prepared::Direct(direct) => direct.set_weights(&self.gpu, self.filter.values()),
            Prepared::Lowering => Ok(()),
        }
    }

    /// The method that was chosen or forced.
    #[must_use]
    pub fn method(&self) -> Method {
        match &self.prepared {
            Prepared::Dense(dense) => dense.method(),
            Prepared::Direct(_) => Method::Direct,
            Prepared::Lowering => Method::Lowering,
        }
    }

    /// The geometry.
    #[must_use]
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The plan's filter: a CSR one as it was given, or a dense one's nonzeros, row by row.
    #[must_use]
    pub fn filter(&self) -> &Csr<T> {
        &self.filter
    }

    /// The workspace that the plan holds.
    #[must_use]
    pub fn workspace_bytes(&self) -> usize {
        self.workspace.lock().bytes()
    }
}

impl<'a, T: Element> Piece<'a, T> {
    /// The piece's images, dense. CSR ones are written out into `room` first.
    fn images<'b>(&self, gpu: &Gpu, room: &'b mut ViewMut<T>) -> Result<View<'b, T>>
    where
        'a: 'b,
    {
        let [count, len] = self.shape.input_size();
        match self.batch {
            Operand::Dense(batch) => batch.slice(self.first * len..(self.first + count) * len),
            Operand::Csr(batch) => {
                // Under a single tap, the im2col matrix of one-channel images is those images.
                let rows = Geometry::new([count, 1, 1, len], [1, 1, 1]).check()?;
                let dense = room.view_mut().slice(..count * len)?;
                gpu.im2col_csr_from(&rows, batch, self.first, dense)?;
                room.view().slice(..count * len)
            }
        }
    }
}
