//! 256-bit integers, for kernels, for the host and for constants. Nothing here is constant-time.

mod add;
mod uint;

pub use uint::U256;
