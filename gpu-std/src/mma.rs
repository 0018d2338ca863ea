//! Tensor cores: a warp multiplies small matrices that are spread over its lanes' registers.
//!
//! Each `multiply_` function gives `a * b + c`, where `a` has 16 rows and `b` has 8 columns. All 32
//! lanes must call it together. Depth is counted in words, of which there are 8. With `g = lane / 4`
//! and `t = lane % 4`, a lane holds:
//!
//! | | 0 | 1 | 2 | 3 |
//! |---|---|---|---|---|
//! | `a`: row, word | `g`, `t` | `g + 8`, `t` | `g`, `t + 4` | `g + 8`, `t + 4` |
//! | `b`: column, word | `g`, `t` | `g`, `t + 4` | | |
//! | `c`: row, column | `g`, `2t` | `g`, `2t + 1` | `g + 8`, `2t` | `g + 8`, `2t + 1` |
//!
//! A GPU cuts `f32` sums off toward zero where the emulator rounds them, so the
//! last bits differ between the two, and a long chain of sums drifts on a GPU.
//!
//! ```
//! # use warpsmith_std::prelude::*;
//! # warpsmith_emulator::in_block(32, || {
//! let (a, b) = ([2.0_f32.to_bits(); 4], [3.0_f32.to_bits(); 2]);
//! assert_eq!(mma::multiply_tf32(a, b, [1.0; 4]), [8.0 * 2.0 * 3.0 + 1.0; 4]);
//! # });
//! ```

use crate::Shared;
use crate::arch::mma as arch;
pub use crate::arch::mma::{
    multiply_bf16, multiply_f16, multiply_f64, multiply_f64_sm90, multiply_tf32, pack_bf16,
    pack_f16,
};

/// One row of a matrix that [`load_matrices`] reads: four words.
pub type Row = [u32; 4];

/// Reads four matrices of 8 rows. All 32 lanes must call it together.
///
/// Lane `8 * m + r` gives the `index` of row `r` of matrix `m`. Each lane gets word `t` of row `g`
/// of each matrix, which is one `a`, or two `b`. Panics if a row is out of bounds or not aligned to
/// 16 bytes.
#[inline(always)]
#[track_caller]
#[must_use]
pub fn load_matrices(rows: Shared<Row>, index: usize) -> [u32; 4] {
    rows.check::<1>(index, size_of::<Row>());
    // SAFETY: just checked.
    unsafe { load_matrices_unchecked(rows, index) }
}

/// [`load_matrices`] without its checks.
///
/// # Safety
/// The row is in bounds and aligned.
#[inline(always)]
#[track_caller]
#[must_use]
pub unsafe fn load_matrices_unchecked(rows: Shared<Row>, index: usize) -> [u32; 4] {
    // SAFETY: the caller vouches for the row.
    unsafe { arch::load_matrices(rows.address_of::<1>(index, size_of::<Row>())) }
}
