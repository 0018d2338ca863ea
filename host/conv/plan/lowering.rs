//! The method that writes the im2col matrix, and multiplies the filter by it.

use super::Piece;
use crate::conv::{Csr, Element, Operand, Shape};
use crate::{Gpu, Result, ViewMut};

/// The workspace that one image takes, in elements: its part of the matrix and of the product.
pub fn workspace_len(shape: &Shape) -> usize {
    (shape.matrix_size()[0] + shape.filters) * shape.output().iter().product::<usize>()
}

pub fn forward<T: Element>(
    gpu: &Gpu,
    filter: &Csr<T>,
    piece: Piece<T>,
    room: ViewMut<T>,
) -> Result<()> {
    let shape = &piece.shape;
    let (mut matrix, rest) = room.split_at(shape.matrix_len())?;
    let mut product = rest.slice(..shape.output_len())?;
    match piece.batch {
        Operand::Dense(_) => gpu.im2col_into(shape, piece.images(gpu, &mut product)?, &mut matrix),
        Operand::Csr(batch) => gpu.im2col_csr_from(shape, batch, piece.first, matrix.view_mut()),
    }?;
    gpu.filter_product_into(shape, filter, &matrix, &mut product)?;
    gpu.finish_outputs(shape, product.view(), piece.fused, piece.features)
}
