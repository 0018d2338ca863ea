//! Convolution, and the sparse matrices that it takes.
//!
//! Letters: `N` images of `C` channels and `H` by `W` pixels, under `K` filters of `R` by `S` taps,
//! give outputs of `P` by `Q`.

mod access;
pub mod col2im;
pub mod convert;
pub mod csr;
pub mod dense;
pub mod direct;
mod divisor;
mod element;
pub mod fused;
pub mod im2col;
pub mod im2col_csr;
pub mod interleave;
mod layout;
pub mod narrow;
pub mod product;
pub mod reorg;
pub mod scalar;
mod strip;

pub use divisor::{Divisor, WideDivisor};
pub use element::Element;
pub use layout::{Axis, Layout};
