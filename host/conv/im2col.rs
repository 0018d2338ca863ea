//! From images to the matrix whose columns are their windows.

use warpsmith_kernels::conv::im2col::{self as kernels, ROWS, THREADS};
use warpsmith_kernels::conv::im2col_csr::{self as sparse, Tiling};
use warpsmith_kernels::conv::{Divisor, WideDivisor};

use super::{Csr, Element, Shape, is_packed};
use crate::error::check_len;
use crate::{Buffer, Gpu, Launch, Result, View, ViewMut};

impl Gpu {
    /// Unfolds `images`, `[N, C, H, W]`, into the matrix `[C * R * S, N * P * Q]`.
    ///
    /// Each column holds the window of one output, with zeros for padding.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let matrix = gpu.im2col(&shape, &gpu.upload(&[1.0_f32, 2.0, 3.0])?)?;
    /// assert_eq!(gpu.download(&matrix)?, [1.0, 2.0, 2.0, 3.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn im2col<'a, T: Element>(
        &self,
        shape: &Shape,
        images: impl Into<View<'a, T>>,
    ) -> Result<Buffer<T>> {
        let images = images.into();
        check_len("images", images.len(), shape.input_len())?;
        self.produce(shape.matrix_len(), |matrix| self.im2col_into(shape, images, matrix))
    }

    /// Queues [`Self::im2col`].
    pub fn im2col_into<'a, T: Element>(
        &self,
        shape: &Shape,
        images: impl Into<View<'a, T>>,
        matrix: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (images, matrix) = (images.into().cast::<T::Bits>()?, matrix.into().cast::<T::Bits>()?);
        check_len("images", images.len(), shape.input_len())?;
        check_len("matrix", matrix.len(), shape.matrix_len())?;
        let (layout, [rows, width]) = (shape.layout(), shape.matrix_size());
        let (kernel, strips) = with_vector!(T, V => {
            let kernel = match is_packed(matrix.view(), width) {
                true => kernels::im2col::<T::Bits, V, true>(),
                false => kernels::im2col::<T::Bits, V, false>(),
            };
            (kernel, width.div_ceil(32 * V))
        });
        let launch = Launch::covering(32 * strips * rows.div_ceil(ROWS), THREADS);
        let plane = WideDivisor::new(layout.output_plane.get() as usize);
        // SAFETY: the lengths fit the shape, and the kernel fits the alignment.
        unsafe {
            self.run(kernel, launch, (layout, WideDivisor::new(strips), plane, images, matrix))
        }
    }

    /// [`Self::im2col`] of a sparse batch, `[N, C * H * W]`, which has a row for each image.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let images = gpu.upload_csr([1, 3], &[0, 1], &[1], &[5.0_f32])?; // 0, 5, 0
    /// assert_eq!(gpu.download(&gpu.im2col_csr(&shape, &images)?)?, [0.0, 5.0, 5.0, 0.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn im2col_csr<T: Element>(&self, shape: &Shape, images: &Csr<T>) -> Result<Buffer<T>> {
        images.check_size("images", shape.input_size())?;
        self.produce(shape.matrix_len(), |matrix| self.im2col_csr_into(shape, images, matrix))
    }

    /// Queues [`Self::im2col_csr`].
    pub fn im2col_csr_into<'a, T: Element>(
        &self,
        shape: &Shape,
        images: &Csr<T>,
        matrix: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        images.check_size("images", shape.input_size())?;
        self.im2col_csr_from(shape, images, 0, matrix.into())
    }

    /// [`Self::im2col_csr_into`] of the `shape.batch` images that start at row `first`.
    pub(crate) fn im2col_csr_from<T: Element>(
        &self,
        shape: &Shape,
        images: &Csr<T>,
        first: usize,
        matrix: ViewMut<T>,
    ) -> Result<()> {
        images.check_size("images", [images.size()[0], shape.input_size()[1]])?;
        check_len("matrix", matrix.len(), shape.matrix_len())?;
        let (layout, tiling) =
            (shape.layout(), tiling::<T>(shape, self.properties().multiprocessors));
        let places =
            layout.channels.div_ceil(tiling.planes) as usize * tiling.pieces.get() as usize;
        let launch =
            Launch::new(places.saturating_mul(tiling.crowds.get() as usize), sparse::THREADS);
        let images = images.merged_rows(first..first + shape.batch);
        // SAFETY: the sizes fit the shape, and the grid fits the tiling.
        unsafe { self.run(sparse::im2col_csr::<T>(), launch, (layout, tiling, images, matrix)) }
    }
}

fn tiling<T>(shape: &Shape, multiprocessors: u32) -> Tiling {
    let layout = shape.layout();
    let (plane, outputs) = (layout.padded_plane.get(), layout.output_plane.get());
    let all = (shape.batch * shape.channels).saturating_mul(plane as usize);
    let tile = (all / multiprocessors as usize).clamp(512, sparse::TILE as usize) as u32;
    // Small planes of neighbouring images join up to longer runs in the matrix: on an H100,
    // `n32c256h14r3s1` takes 24.6 us so, and otherwise 32.1.
    let is_small = plane <= tile / 4 && outputs as usize * size_of::<T>() < 1024;
    let images = if is_small && shape.batch >= 4 { 4 } else { 1 };
    let (planes, pieces) =
        ((tile / images / plane).clamp(1, layout.channels), plane.div_ceil(tile));
    let pixels = (planes * plane).div_ceil(pieces);
    let (down, right) = layout.reach(layout.taps.get() - 1);
    // Taps that lie far apart are tested in vain too often: `n32c3h224r7s2` takes 100 us row by row, and
    // 115 with all taps together.
    let are_close = |reach: u32| pieces == 1 || reach <= pixels / 8;
    let taps = match (are_close(down * layout.x.padded.get() + right), are_close(right)) {
        (true, _) => layout.taps.get(),
        (false, true) => layout.x.taps.get(),
        (false, false) => 1,
    };
    let (run, sector) = (images * outputs, (sparse::SECTOR / size_of::<T>()) as u32);
    let run = if run % sector == 0 { run } else { run.next_multiple_of(sector) + sector };
    let [crowds, pieces, run] =
        [layout.batch.get().div_ceil(images), pieces, run].map(Divisor::new);
    Tiling { images, crowds, planes, pieces, pixels, run, taps }
}
