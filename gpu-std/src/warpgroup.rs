//! The tensor cores of compute capability 9.0, which multiply from shared memory while threads go on.
//!
//! A *warpgroup* is 128 threads whose ranks start at a multiple of 128. They make each call together.
//! A kernel that uses this module runs on compute capability 9.0 and on no other.
//!
//! A product has 64 rows, 128 columns, and a depth of 8 words. Warp `w` of the group holds rows
//! `16 * w..16 * w + 16` of the [`Sums`], as sixteen of [`mma`](crate::mma)'s `c` side by side.
//! A GPU cuts the sums off toward zero, as it does there.

use crate::Shared;
use crate::arch::wgmma as arch;
pub use crate::arch::wgmma::{Format, fence_operands, wait};
use crate::mma::Row;

/// A thread's share of a product.
pub type Sums = [f32; 64];

/// An operand: the rows of the left one, or the columns of the right one.
#[derive(Clone, Copy, Debug)]
pub struct Lines([u32; 2]);

impl Lines {
    /// Line `i` is the four words of `rows[first + i]`, then those of `rows[first + pitch + i]`.
    #[inline(always)]
    #[must_use]
    pub fn new(rows: Shared<Row>, first: usize, pitch: usize) -> Self {
        let [word, rest] = arch::descriptor(rows.address(), pitch as u32);
        Self([word + first as u32, rest])
    }
}

/// Begins to add `count` products, at most 16, to `sums`. Unless it must `keep` them, they start from zero.
///
/// `operands` gives the rows and the columns of each product. Between writing those and this call,
/// each writer calls [`fence_operands`], and then the block meets at a barrier.
///
/// # Safety
/// The lines lie in shared memory. Nothing writes them, or touches `sums`, until [`wait`] has returned.
#[inline(always)]
#[track_caller]
pub unsafe fn begin(
    format: Format,
    count: usize,
    operands: impl Fn(usize) -> [Lines; 2],
    keep: bool,
    sums: &mut Sums,
) {
    assert!(count <= 16, "at most 16 products begin together");
    arch::open(sums);
    crate::unroll!(for i in 0..16 => if i < count {
        let [a, b] = operands(i);
        // SAFETY: as the caller promises.
        unsafe { arch::start(format, a.0, b.0, keep || i > 0, sums) }
    });
    arch::commit();
}
