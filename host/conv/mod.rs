//! Convolution with sparse filters, and the pieces to build a lowering from.
//!
//! `N` images of `C` channels and `H` by `W` pixels, under `K` filters of `R` by `S` taps in `G`
//! groups, give outputs of `P` by `Q`. All arrays are row-major.
//!
//! A [`Plan`] runs a whole convolution. The pieces do it like this:
//!
//! ```
//! use warpsmith::conv::Geometry;
//!
//! # let gpu = warpsmith::Gpu::from_env()?;
//! // One image of 2 by 3, and one filter that takes each pixel from its right-hand neighbour.
//! let shape = Geometry::new([1, 1, 2, 3], [1, 1, 2]).check()?;
//! let images = gpu.upload(&[1.0_f32, 2.0, 4.0, 8.0, 16.0, 32.0])?;
//! let filter = gpu.upload_csr([1, 2], &[0, 2], &[0, 1], &[-1.0, 1.0])?;
//!
//! let matrix = gpu.im2col(&shape, &images)?;
//! let product = gpu.filter_product(&shape, &filter, &matrix)?;
//! let features = gpu.reorg(&shape, &product)?;
//! assert_eq!(gpu.download(&features)?, [1.0, 2.0, 8.0, 16.0]);
//! # Ok::<(), warpsmith::Error>(())
//! ```

/// Evaluates `$body` with the constant `$v` set to the number of `$t` in a 16-byte vector.
macro_rules! with_vector {
    ($t:ty, $v:ident => $body:expr) => {
        if const { size_of::<$t>() == 2 } {
            const $v: usize = 8;
            $body
        } else if const { size_of::<$t>() == 4 } {
            const $v: usize = 4;
            $body
        } else {
            const $v: usize = 2;
            $body
        }
    };
}

mod backward;
mod col2im;
mod convert;
mod csr;
mod dense;
mod direct;
mod fused;
mod im2col;
mod mirror;
mod narrow;
mod operand;
mod plan;
mod product;
mod reorg;
mod scalar;
mod shape;
mod traffic;

pub use backward::Backward;
pub use csr::Csr;
pub use fused::Fused;
pub use operand::Operand;
pub use plan::{Method, Options, Plan};
pub use shape::{Geometry, Shape};
pub use warpsmith_kernels::conv::Element;
pub use warpsmith_kernels::conv::csr::Index;
use warpsmith_std::memory::VECTOR_BYTES;

use crate::{Error, Pod, Result, View};

/// The most that any one size can be: a side, a padded plane, a count of images, rows or columns.
///
/// It leaves kernels room to round up within 31 bits. Whole arrays have 64-bit lengths.
pub const MAX_EXTENT: usize = (1 << 31) - (1 << 16);

/// The product of `factors`, which `what` describes. The argument `name` is refused past `limit`.
fn product_within(
    name: &'static str,
    what: &str,
    factors: &[usize],
    limit: usize,
) -> Result<usize> {
    let product = factors.iter().fold(1, |product: usize, &factor| product.saturating_mul(factor));
    if product <= limit {
        return Ok(product);
    }
    Err(Error::invalid(
        name,
        format_args!("too large, with {what} of {factors:?}"),
        format_args!("the limit for that is {limit}"),
    ))
}

/// The length of an array with these sides. The argument `name` is refused if no buffer is that long.
fn array_len(name: &'static str, what: &str, sides: &[usize]) -> Result<usize> {
    product_within(name, what, sides, isize::MAX as usize / size_of::<f64>())
}

/// Whether every row of a matrix of `width` columns is aligned for 16-byte vectors.
fn is_packed<T: Pod>(matrix: View<T>, width: usize) -> bool {
    (matrix.address() as usize | (width * size_of::<T>())).is_multiple_of(VECTOR_BYTES)
}
