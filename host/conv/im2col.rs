//! From images to the matrix whose columns are their windows.

use warpsmith_kernels::conv::im2col::{self as kernels, ROWS, THREADS};
use warpsmith_kernels::conv::im2col_csr::{self as sparse, Cut, SECTOR, Tiling};
use warpsmith_kernels::conv::{Divisor, WideDivisor};
use warpsmith_std::memory::VECTOR_BYTES;

use super::{Csr, Element, Shape, is_packed};
use crate::error::check_len;
use crate::{Buffer, Gpu, Launch, Result, View, ViewMut};

/// The most bytes in a tile of `im2col_csr`. On an H100, `f16/n32c128h28r3` with 90% zeros takes 24.6 us, and
/// 29.3 with 12 KB. The `f32` stem takes 88, and 104 with 24 KB.
const TILE_BYTES: usize = 16 << 10;
/// The bytes of a row that a tile aims for. `f32/n32c512h7r3` takes 13.0 us, and the same with twice as many.
const RUN_BYTES: usize = 1024;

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
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let mut matrix = gpu.zeros(shape.matrix_len())?;
    /// gpu.im2col_into(&shape, &gpu.upload(&[1.0_f32, 2.0, 3.0])?, &mut matrix)?;
    /// assert_eq!(gpu.download(&matrix)?, [1.0, 2.0, 2.0, 3.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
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
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let images = gpu.upload_csr([1, 3], &[0, 1], &[1], &[5.0_f32])?; // 0, 5, 0
    /// let mut matrix = gpu.zeros(shape.matrix_len())?;
    /// gpu.im2col_csr_into(&shape, &images, &mut matrix)?;
    /// assert_eq!(gpu.download(&matrix)?, [0.0, 5.0, 5.0, 0.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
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
        if matrix.is_empty() {
            return Ok(());
        }
        let tiling = tiling(shape, matrix.view(), self.properties().multiprocessors);
        let Tiling { outputs, across, down, channels, pitch, .. } = tiling;
        let cuts = [outputs, tiling.images, across, down, channels];
        let tiles: usize = cuts.map(|cut| cut.pieces.get() as usize).iter().product();
        let bytes = (channels.len * down.len * across.len * pitch) as usize * size_of::<T>();
        let launch = Launch::new(tiles, sparse::THREADS)
            .shared_bytes(bytes.next_multiple_of(SECTOR) + SECTOR);
        let kernel = with_vector!(T, V => sparse::im2col_csr::<T, V>());
        let images = images.merged_rows(first..first + shape.batch);
        // SAFETY: the sizes fit the shape, and the launch fits the tiling.
        unsafe { self.run(kernel, launch, (shape.layout(), tiling, images, matrix)) }
    }
}

/// Cuts `whole` into even pieces of at most `most`, or of one.
fn cut(whole: usize, most: usize) -> Cut {
    let pieces = whole.div_ceil(most.max(1));
    Cut { len: whole.div_ceil(pieces) as u32, pieces: Divisor::new(pieces as u32) }
}

fn tiling<T: Element>(shape: &Shape, matrix: View<T>, multiprocessors: u32) -> Tiling {
    let (layout, width) = (shape.layout(), shape.matrix_size()[1]);
    let [plane, pixels] = [layout.output_plane, layout.input_plane].map(|it| it.get() as usize);
    let ([r, s], sector) = (shape.window, SECTOR / size_of::<T>());
    let bytes = matrix.bytes() / (4 * multiprocessors as usize);
    let cells = bytes.clamp(TILE_BYTES / 4, TILE_BYTES) / size_of::<T>();
    let run = RUN_BYTES / size_of::<T>();
    // Small planes of neighbouring images join up to longer runs in the matrix.
    let images =
        1 << (run / plane).min(shape.batch).clamp(1, sparse::THREADS as usize / 32).ilog2();
    let padded = |columns: usize| columns + width.wrapping_sub(columns) % sector;
    let rows = cells / padded(run.min(images * plane));
    // Taps that lie far apart would have many entries between them, to be read in vain.
    let across = cut(s, rows.min(cells / shape.dilation[1]));
    let down = match across.pieces.get() {
        1 => cut(r, (rows / s).min(cells / shape.dilation[0].saturating_mul(shape.image[1]))),
        _ => cut(r, 1),
    };
    // A long stride gives an output many entries to pass over, which count as cells here.
    let taps = (down.len * across.len) as usize;
    let columns = cells / taps.max(pixels / plane / 4);
    let outputs = match plane <= columns.max(run) {
        true => cut(plane, plane),
        false => {
            let sectors = cut(plane.div_ceil(sector), columns / sector);
            Cut { len: sectors.len * sector as u32, ..sectors }
        }
    };
    let len = images * outputs.len as usize;
    let channels = cut(shape.channels, if taps == r * s { columns / padded(len) } else { 1 });
    let starts = [matrix.address() as usize / size_of::<T>(), width, len, plane * images];
    let slack = if starts.iter().all(|start| start % sector == 0) { 0 } else { sector - 1 };
    let vectors = (len + slack).div_ceil(sector) * (SECTOR / VECTOR_BYTES);
    Tiling {
        outputs,
        images: Cut {
            len: images as u32,
            pieces: Divisor::new(shape.batch.div_ceil(images) as u32),
        },
        across,
        down,
        channels,
        pitch: padded(len) as u32,
        vectors: Divisor::new(vectors as u32),
    }
}
