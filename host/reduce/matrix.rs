//! A row-major matrix in device memory.

use bytemuck::Pod;

use crate::{Error, Result, View};

/// A view of a row-major matrix, checked to lie in its memory.
///
/// ```
/// # use warpsmith::reduce::Matrix;
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let x = gpu.upload(&[1.0_f32, 2.0, 3.0, 10.0, 20.0, 30.0])?;
/// assert_eq!(gpu.download(&gpu.col_sum(Matrix::new(&x, 2, 3)?)?)?, [11.0, 22.0, 33.0]);
///
/// let first_two_columns = Matrix::strided(&x, 2, 2, 3)?;
/// assert_eq!(gpu.download(&gpu.row_sum(first_two_columns)?)?, [3.0, 30.0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T> {
    pub(super) elements: View<'a, T>,
    rows: usize,
    cols: usize,
    stride: usize,
}

impl<'a, T: Pod> Matrix<'a, T> {
    /// A matrix whose rows follow one another, and fill `elements`.
    pub fn new(elements: impl Into<View<'a, T>>, rows: usize, cols: usize) -> Result<Self> {
        let matrix = Self { elements: elements.into(), rows, cols, stride: cols };
        matrix.checked(rows.checked_mul(cols) == Some(matrix.elements.len()), "exactly")
    }

    /// A matrix whose rows start `stride` elements apart. What lies between or after them is ignored.
    pub fn strided(
        elements: impl Into<View<'a, T>>,
        rows: usize,
        cols: usize,
        stride: usize,
    ) -> Result<Self> {
        if stride < cols {
            return Err(Error::invalid(
                "stride",
                stride,
                format_args!("a row has {cols} elements"),
            ));
        }
        // A stride that leads to no element may be anything, and must not overflow an address.
        let stride = if rows <= 1 || cols == 0 { cols } else { stride };
        let matrix = Self { elements: elements.into(), rows, cols, stride };
        let end =
            rows.checked_sub(1).map_or(Some(0), |last| last.checked_mul(stride)?.checked_add(cols));
        matrix.checked(end.is_some_and(|end| end <= matrix.elements.len()), "at least")
    }

    /// The number of rows.
    #[must_use]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[must_use]
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// The elements from the start of one row to the next.
    #[must_use]
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// The same matrix, as another type of the same size.
    pub(super) fn cast<U: Pod>(self) -> Result<Matrix<'a, U>> {
        const { assert!(size_of::<T>() == size_of::<U>()) };
        let Self { elements, rows, cols, stride } = self;
        Ok(Matrix { elements: elements.cast()?, rows, cols, stride })
    }

    fn checked(self, fits: bool, how: &str) -> Result<Self> {
        let Self { elements, rows, cols, stride } = self;
        fits.then_some(self).ok_or_else(|| {
            let rule = format_args!("it must hold {how} {rows} rows of {cols}, {stride} apart");
            Error::invalid("elements", format_args!("{} elements long", elements.len()), rule)
        })
    }
}
