//! Reductions of arrays, rows, columns, segments and lists, and exact sums.
//!
//! The calls are methods of [`Gpu`](crate::Gpu). For one operation and shape, their bits are the same
//! on every GPU, at every address and on the emulator.
//!
//! ```
//! use warpsmith::reduce::Matrix;
//!
//! # let gpu = warpsmith::Gpu::from_env()?;
//! let x = gpu.upload(&[3.0_f32, 4.0, 0.0, 1.0, -7.0, 2.0])?;
//! assert_eq!((gpu.sum(&x)?, gpu.argmin(&x)?), (3.0, 4));
//!
//! let matrix = Matrix::new(&x, 2, 3)?;
//! assert_eq!(gpu.download(&gpu.row_max(matrix)?)?, [4.0, 2.0]);
//! assert_eq!(gpu.download(&gpu.col_sum(matrix)?)?, [4.0, -3.0, 2.0]);
//!
//! let segments = gpu.segments(&[0, 2, 2, 4], x.len())?;
//! assert_eq!(gpu.download(&gpu.segment_norm(&x, &segments)?)?, [5.0, 0.0, 1.0]);
//! # Ok::<(), warpsmith::Error>(())
//! ```

mod calls;
mod element;
mod exact;
mod list;
mod matrix;
mod parts;
mod reducer;
mod runs;
mod segments;
mod tiles;

pub use element::{Element, Float};
pub use list::{List, Member, MemberMut};
pub use matrix::Matrix;
pub use reducer::Reducer;
pub(crate) use reducer::shipped;
pub(crate) use runs::Runs;
pub use segments::Segments;
pub use warpsmith_kernels::reduce::exact::ExactSum;
