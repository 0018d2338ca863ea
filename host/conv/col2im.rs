//! From the matrix of windows back to images.

use warpsmith_kernels::conv::WideDivisor;
use warpsmith_kernels::conv::col2im::{self as kernels, Direction, PLANES, THREADS};

use super::{Element, Shape};
use crate::error::check_len;
use crate::{Buffer, Gpu, Launch, Result, View, ViewMut};

impl Gpu {
    /// Folds `matrix`, `[C * R * S, N * P * Q]`, into images: the adjoint of [`Self::im2col`].
    ///
    /// A pixel is the sum of the entries that hold it, or zero if no window reads it. Entries that
    /// stand for padding are not read.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let image = gpu.col2im(&shape, &gpu.upload(&[1.0_f32, 2.0, 10.0, 20.0])?)?;
    /// assert_eq!(gpu.download(&image)?, [1.0, 12.0, 20.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn col2im<'a, T: Element>(
        &self,
        shape: &Shape,
        matrix: impl Into<View<'a, T>>,
    ) -> Result<Buffer<T>> {
        let matrix = matrix.into();
        check_len("matrix", matrix.len(), shape.matrix_len())?;
        self.produce(shape.input_len(), |images| self.col2im_into(shape, matrix, images))
    }

    /// Queues [`Self::col2im`].
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let mut image = gpu.zeros(shape.input_len())?;
    /// gpu.col2im_into(&shape, &gpu.upload(&[1.0_f32, 2.0, 10.0, 20.0])?, &mut image)?;
    /// assert_eq!(gpu.download(&image)?, [1.0, 12.0, 20.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn col2im_into<'a, T: Element>(
        &self,
        shape: &Shape,
        matrix: impl Into<View<'a, T>>,
        images: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (matrix, images) = (matrix.into(), images.into());
        check_len("matrix", matrix.len(), shape.matrix_len())?;
        check_len("images", images.len(), shape.input_len())?;
        let (layout, pixels) = (shape.layout(), shape.image.iter().product());
        let direction = |planes, in_matrix, in_images| Direction {
            planes: WideDivisor::new(planes),
            in_matrix,
            in_images,
        };
        let channels =
            direction(shape.channels, layout.taps.get() as usize * layout.width(), pixels);
        let batch = direction(shape.batch, shape.output().iter().product(), shape.input_size()[1]);
        let stacks = |along: Direction, across: Direction, planes: usize| {
            along.planes.get().div_ceil(planes) * across.planes.get()
        };
        // Where it wastes no more, a thread runs through channels: its neighbours' images then adjoin.
        let (along, across) =
            match stacks(channels, batch, PLANES) <= stacks(batch, channels, PLANES) {
                true => (channels, batch),
                false => (batch, channels),
            };
        // Under few taps, finding them is most of the work, so more planes share it if threads are plenty.
        // On an H100, `f16/n32c256h56s2` takes 33 us so, 44 with one turn and 35 with eight.
        let waves = images.len() / (PLANES * 2048 * self.properties().multiprocessors as usize);
        let is_thin = matrix.len() <= 3 * images.len();
        let planes = PLANES * if is_thin { (waves / 2).clamp(1, 4) } else { 1 };
        let launch = Launch::covering(stacks(along, across, planes) * pixels, THREADS);
        let arguments =
            (layout, WideDivisor::new(pixels), planes as u32, along, across, matrix, images);
        // SAFETY: the lengths and the directions fit the shape.
        unsafe { self.run(kernels::col2im::<T>(), launch, arguments) }
    }
}
