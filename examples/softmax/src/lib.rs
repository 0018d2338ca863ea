//! The softmax of each row of a matrix, in a kernel of this project's own.

use softmax_kernels as kernels;
use warpsmith::{Buffer, Error, Gpu, Launch, Ptx, Result};

static PTX: Ptx = warpsmith::include_ptx!("kernels");

/// `matrix` holds rows of `columns` values, one row after another.
pub fn softmax(gpu: &Gpu, matrix: &Buffer<f32>, columns: usize) -> Result<Buffer<f32>> {
    if matrix.len().checked_rem(columns) != Some(0) {
        let rule = format!("it must divide the matrix's {} values", matrix.len());
        return Err(Error::invalid("columns", columns, rule));
    }
    let mut output = gpu.zeros(matrix.len())?;
    let launch = Launch::new(matrix.len() / columns, kernels::THREADS);
    // SAFETY: the kernel checks its accesses, and each thread writes elements of its own.
    unsafe { gpu.launch(&PTX, kernels::softmax(), launch, (matrix, columns, &mut output)) }?;
    Ok(output)
}
