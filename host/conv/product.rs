//! A sparse matrix times a dense one.

use warpsmith_kernels::conv::Divisor;
use warpsmith_kernels::conv::product::{self as kernels, LANES, Sizes};

use super::{Csr, Element, Shape, array_len, is_packed};
use crate::error::check_len;
use crate::{Buffer, Gpu, Launch, Result, View, ViewMut};

impl Gpu {
    /// `sparse` times `dense`, which has `width` columns.
    ///
    /// Every stored entry takes part, so a stored zero times an infinity is NaN.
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
        let (kernel, strips) = with_vector!(T, V => {
            let kernel = match is_packed(dense, width) && is_packed(product.view(), width) {
                true => kernels::csr_product::<T, V, true>(),
                false => kernels::csr_product::<T, V, false>(),
            };
            (kernel, width.div_ceil(LANES * V))
        });
        let (teams, threads) = if rows * strips < 4096 { (4, 128) } else { (1, 512) };
        let bands = rows.div_ceil(threads / LANES / teams);
        let sizes = Sizes {
            width,
            rows: rows as u32,
            depth: depth as u32,
            group: Divisor::new((rows / groups) as u32),
            bands: Divisor::new(bands as u32),
            teams: teams as u64,
        };
        // SAFETY: the caller vouches for the lengths, and the kernel fits the alignment.
        unsafe {
            self.run(kernel, Launch::new(strips * bands, threads), (sizes, sparse, dense, product))
        }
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
