//! A plan's working memory, and the budget that it keeps to.

use crate::conv::Element;
use crate::{Buffer, Error, Gpu, Result, ViewMut};

pub const DEFAULT_BYTES: usize = 256 << 20;

#[derive(Debug)]
pub struct Workspace<T: Element> {
    budget: Option<usize>,
    buffer: Buffer<T>,
}

impl<T: Element> Workspace<T> {
    pub fn new(gpu: &Gpu, budget: Option<usize>) -> Result<Self> {
        Ok(Self { budget, buffer: gpu.zeros(0)? })
    }

    pub fn bytes(&self) -> usize {
        self.buffer.view().bytes()
    }

    /// Room for as many of `batch` images as fit, at `per_image` elements each, and their number.
    ///
    /// The pieces of the batch are as even as they can be. It allocates only if it must grow.
    pub fn reserve(
        &mut self,
        gpu: &Gpu,
        batch: usize,
        per_image: usize,
    ) -> Result<(usize, ViewMut<'_, T>)> {
        let bytes = per_image.saturating_mul(size_of::<T>());
        let budget = self.budget.unwrap_or(DEFAULT_BYTES.max(bytes));
        if budget < bytes {
            let rule = format_args!("one image needs {bytes} bytes");
            return Err(Error::invalid("workspace_bytes", budget, rule));
        }
        let pieces = batch.div_ceil(budget.checked_div(bytes).unwrap_or(usize::MAX));
        let images = batch.div_ceil(pieces.max(1));
        if self.buffer.len() < images * per_image {
            // The old room goes first, or both together could pass the budget.
            self.buffer = gpu.zeros(0)?;
            self.buffer = gpu.zeros(images * per_image)?;
        }
        Ok((images, self.buffer.view_mut()))
    }
}
