//! 256-bit arithmetic over buffers. Nothing here is constant-time.
//!
//! ```
//! use warpsmith::bigint::InPlace;
//! use warpsmith::{Gpu, U256};
//!
//! let gpu = Gpu::from_env()?;
//! let a = gpu.upload(&[U256::from_u64(0xAA00), U256::MAX])?;
//! let mut sums = gpu.u256_add(&a, U256::ONE)?;
//! assert_eq!(gpu.download(&sums)?, [U256::from_u64(0xAA01), U256::ZERO]);
//!
//! gpu.u256_sub_into(InPlace, &a, &mut sums)?;
//! assert_eq!(gpu.download(&sums)?, [U256::ONE; 2]);
//! # Ok::<(), warpsmith::Error>(())
//! ```

mod integer;
mod operand;

pub use operand::{InPlace, Operand};
pub use warpsmith_std::bigint::*;
