//! A sparse matrix times a dense one.

use warpsmith_kernels::conv::product::{self as kernels, LANES, Sizes};
use warpsmith_kernels::conv::{Divisor, WideDivisor};
use warpsmith_std::memory::VECTOR_BYTES;

use super::{Csr, Element, Shape, array_len, is_packed};
use crate::error::check_len;
use crate::{Buffer, Gpu, Launch, Result, View, ViewMut};

/// The most bytes in a row of a product that `csr_vectors` takes, if the sparse rows are long enough.
///
/// On an H100, 8192 rows of 410 `f32` entries by 16 columns take 24 us so, and 35 by teams. By 32 columns they
/// take 44 and 36.
const NARROW: usize = 64;

impl Gpu {
    /// `sparse` times `dense`, which has `width` columns.
    ///
    /// Every stored entry takes part, so a stored zero times an infinity is NaN.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let sparse = gpu.upload_csr([1, 2], &[0, 1], &[1], &[10.0_f32])?;
    /// let product = gpu.csr_product(&sparse, &gpu.upload(&[1.0, 2.0, 3.0, 4.0])?, 2)?;
    /// assert_eq!(gpu.download(&product)?, [30.0, 40.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn csr_product<'a, T: Element>(
        &self,
        sparse: &Csr<T>,
        dense: impl Into<View<'a, T>>,
        width: usize,
    ) -> Result<Buffer<T>> {
        let dense = dense.into();
        let len = product_len(sparse, dense, width)?;
        self.produce(len, |product| self.csr_product_into(sparse, dense, width, product))
    }

    /// Queues [`Self::csr_product`].
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let sparse = gpu.upload_csr([1, 2], &[0, 2], &[0, 1], &[1.0_f32, 10.0])?;
    /// let (vector, mut product) = (gpu.upload(&[2.0, 3.0])?, gpu.zeros(1)?);
    /// gpu.csr_product_into(&sparse, &vector, 1, &mut product)?;
    /// assert_eq!(gpu.download(&product)?, [32.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn csr_product_into<'a, T: Element>(
        &self,
        sparse: &Csr<T>,
        dense: impl Into<View<'a, T>>,
        width: usize,
        product: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (dense, product) = (dense.into(), product.into());
        check_len("product", product.len(), product_len(sparse, dense, width)?)?;
        // SAFETY: the lengths are those of one group.
        unsafe { self.grouped_product(sparse, 1, dense, width, product) }
    }

    /// `filter`, `[K, C / G * R * S]`, times an im2col `matrix`, giving `[K, N * P * Q]`.
    ///
    /// Each group of filters takes its own rows of the matrix. With one group this is
    /// [`Self::csr_product`].
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let filter = gpu.upload_csr([1, 2], &[0, 1], &[1], &[10.0_f32])?;
    /// let matrix = gpu.im2col(&shape, &gpu.upload(&[1.0, 2.0, 3.0])?)?;
    /// assert_eq!(gpu.download(&gpu.filter_product(&shape, &filter, &matrix)?)?, [20.0, 30.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn filter_product<'a, T: Element>(
        &self,
        shape: &Shape,
        filter: &Csr<T>,
        matrix: impl Into<View<'a, T>>,
    ) -> Result<Buffer<T>> {
        let matrix = matrix.into();
        check_factors(shape, filter, matrix)?;
        self.produce(shape.output_len(), |product| {
            self.filter_product_into(shape, filter, matrix, product)
        })
    }

    /// Queues [`Self::filter_product`].
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
    /// let filter = gpu.upload_csr([1, 2], &[0, 1], &[1], &[10.0_f32])?;
    /// let matrix = gpu.im2col(&shape, &gpu.upload(&[1.0, 2.0, 3.0])?)?;
    /// let mut product = gpu.zeros(shape.output_len())?;
    /// gpu.filter_product_into(&shape, &filter, &matrix, &mut product)?;
    /// assert_eq!(gpu.download(&product)?, [20.0, 30.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn filter_product_into<'a, T: Element>(
        &self,
        shape: &Shape,
        filter: &Csr<T>,
        matrix: impl Into<View<'a, T>>,
        product: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (matrix, product) = (matrix.into(), product.into());
        check_factors(shape, filter, matrix)?;
        check_len("product", product.len(), shape.output_len())?;
        // SAFETY: the lengths fit the shape, whose groups divide its filters.
        unsafe {
            self.grouped_product(filter, shape.groups, matrix, shape.matrix_size()[1], product)
        }
    }

    /// # Safety
    /// `groups` divides the rows of `sparse`. `dense` has a row for each of its columns in each group,
    /// at most `MAX_EXTENT` in all, and `product` has one for each of its rows.
    unsafe fn grouped_product<T: Element>(
        &self,
        sparse: &Csr<T>,
        groups: usize,
        dense: View<T>,
        width: usize,
        product: ViewMut<T>,
    ) -> Result<()> {
        let [rows, depth] = sparse.size();
        let packed = is_packed(dense, width) && is_packed(product.view(), width);
        let vector = VECTOR_BYTES / size_of::<T>();
        let sizes = |bands: usize, parts: usize, lines: usize| Sizes {
            width,
            rows: rows as u32,
            depth: depth as u32,
            group: Divisor::new((rows / groups) as u32),
            bands: Divisor::new(bands as u32),
            parts: parts as u32,
            lines: lines as u32,
        };
        if width * size_of::<T>() <= NARROW && sparse.entries() >= 16 * rows {
            // The order of a sum follows from the lanes, so they do not depend on the alignment.
            let units = if width.is_multiple_of(vector) { width / vector } else { width };
            let lanes = units.next_power_of_two();
            let (kernel, strips) = match packed {
                true => (with_vector!(T, V => kernels::csr_vectors::<T, V, 4>()), units.min(1)),
                false => (kernels::csr_vectors::<T, 1, 8>(), width.div_ceil(lanes)),
            };
            let launch = Launch::covering(32 * rows * strips, kernels::VECTOR_THREADS);
            let arguments = (sizes(1, 1, lanes), WideDivisor::new(strips), sparse, dense, product);
            // SAFETY: the caller vouches for the lengths, and the kernel fits the alignment.
            return unsafe { self.run(kernel, launch, arguments) };
        }
        let kernel = with_vector!(T, V => match packed {
            true => kernels::csr_product::<T, V, true>(),
            false => kernels::csr_product::<T, V, false>(),
        });
        let lines_in_row = width.div_ceil(LANES * vector);
        let Teams { parts, lines, threads } =
            Teams::new(rows, sparse.entries(), lines_in_row, packed);
        let (strips, bands) =
            (lines_in_row.div_ceil(lines), rows.div_ceil(threads / (LANES * parts * lines)));
        let arguments = (sizes(bands, parts, lines), sparse, dense, product);
        // SAFETY: the caller vouches for the lengths, and the kernel fits the alignment.
        unsafe { self.run(kernel, Launch::new(strips * bands, threads), arguments) }
    }
}

/// How a product is shared out, as [`Sizes`] describes it.
struct Teams {
    parts: usize,
    lines: usize,
    threads: usize,
}

impl Teams {
    /// The order of a sum follows from `parts`, so that depends on the sizes alone.
    ///
    /// The times are for `f32` with 90% zeros on an H100, which holds some 16,000 teams.
    fn new(rows: usize, entries: usize, lines_in_row: usize, packed: bool) -> Self {
        let row_len = entries / rows.max(1);
        let (parts, lines, threads) = match rows * lines_in_row {
            // `n1c256h14k256r3` takes 8.0 us, and 11.7 with one part.
            0..=4096 if row_len > 16 => (4, 1, 128),
            // `n4c256h14k256r3` takes 18.1 us, and 21.9 with four parts.
            0..=16_384 if row_len > 16 => (2, 2, 256),
            // More blocks even out the last wave: `n32c512h7k512r3` takes 108 us, and 118 otherwise.
            0..=32_768 if row_len >= 32 => (2, if packed { 1 } else { 2 }, 1024),
            // Long rows share lines in a large block: `n32c256h14k256r3` takes 85 us, 113 with 512
            // threads, and 106 with one line.
            _ if row_len >= 32 => (1, 4, 1024),
            // `n32c256h28k512` takes 106 us, 110 with 128 threads and 117 with 1024.
            _ if row_len >= 24 => (1, 4, 512),
            // `n32c3h224k64r7s2` takes 163 us, and 178 with 1024 threads.
            _ => (1, 4, 128),
        };
        let lines = lines_in_row.next_power_of_two().min(lines);
        let needed = rows.max(1) * parts * lines * LANES;
        // Even bands leave no block nearly empty.
        let threads = needed.div_ceil(needed.div_ceil(threads));
        Self { parts, lines, threads: threads.next_multiple_of(32) }
    }
}

fn product_len<T: Element>(sparse: &Csr<T>, dense: View<T>, width: usize) -> Result<usize> {
    let [rows, depth] = sparse.size();
    array_len("width", "a row", &[width])?;
    check_len("dense", dense.len(), array_len("width", "a matrix", &[depth, width])?)?;
    array_len("width", "a product", &[rows, width])
}

fn check_factors<T: Element>(shape: &Shape, filter: &Csr<T>, matrix: View<T>) -> Result<()> {
    filter.check_size("filter", shape.filter_size())?;
    check_len("matrix", matrix.len(), shape.matrix_len())
}
