//! From images to the matrix whose columns are their windows.

use warpsmith_kernels::conv::im2col::{self as kernels, ROWS, THREADS, TILE, Tiling};
use warpsmith_kernels::conv::{Divisor, WideDivisor};

use super::{Csr, Element, Shape, is_packed};
use crate::error::check_len;
use crate::{Buffer, Gpu, Launch, Result, View, ViewMut};

impl Gpu {
    /// Unfolds `images`, `[N, C, H, W]`, into the matrix `[C * R * S, N * P * Q]`.
    ///
    /// Each column holds the window of one output, with zeros for padding.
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
        let layout = shape.layout();
        let plane = layout.padded_plane.get();
        let tile = TILE as u32;
        let (planes, pieces) = ((tile / plane).max(1), plane.div_ceil(tile));
        let pixels = (planes * plane).div_ceil(pieces);
        let (down, right) = layout.reach(layout.taps.get() - 1);
        let taps = match (down * layout.x.padded.get() + right <= pixels, right <= pixels) {
            (true, _) => [layout.y.taps.get(), layout.x.taps.get()],
            (false, true) => [1, layout.x.taps.get()],
            (false, false) => [1, 1],
        };
        let tiling = Tiling { planes, pieces: Divisor::new(pieces), pixels, taps };
        let tiles = layout.channels.div_ceil(planes) as usize * pieces as usize;
        let launch = Launch::new(tiles.saturating_mul(shape.batch), THREADS);
        let images = images.merged_rows(first..first + shape.batch);
        // SAFETY: the sizes fit the shape, and the grid fits the tiling.
        unsafe { self.run(kernels::im2col_csr::<T>(), launch, (layout, tiling, images, matrix)) }
    }
}
