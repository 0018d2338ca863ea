//! The tensor cores of compute capability 9.0, which multiply from shared memory while threads go on.
//!
//! A *warpgroup* is 128 threads whose ranks start at a multiple of 128. They make each call together.
//! A kernel that uses this module runs on compute capability 9.0 and on no other.
//!
//! A product has 64 rows, 128 columns, and a depth of 8 words. Warp `w` of the group holds rows
//! `16 * w..16 * w + 16` of the [`Sums`], as sixteen of [`mma`](crate::mma)'s `c` side by side.
//! A GPU cuts the sums off toward zero, as it does there.
//!
//! The emulator reports a missing [`fence_operands`] as a race, and its sums are NaN until [`wait`].
//!
//! ```
//! # use warpsmith_std::prelude::*;
//! # warpsmith_emulator::in_block(128, || {
//! use warpsmith_std::warpgroup::{self, Format, Lines};
//!
//! // Both operands are all twos: 128 lines, each in two halves that lie 128 rows apart.
//! let (rows, mine) = (shared_array![mma::Row; 256], block::rank() as usize);
//! rows.write(mine, [2.0_f32.to_bits(); 4]);
//! rows.write(128 + mine, [2.0_f32.to_bits(); 4]);
//! warpgroup::fence_operands();
//! block::sync_threads();
//!
//! let mut sums = [0.0; 64];
//! // SAFETY: all 128 threads are here, the lines are written and fenced, and the wait follows at once.
//! unsafe { warpgroup::begin(Format::Tf32, 1, |_| [Lines::new(rows, 0, 128); 2], false, &mut sums) };
//! warpgroup::wait(&mut sums);
//! assert_eq!(sums, [8.0 * 2.0 * 2.0; 64]);
//! # });
//! ```

use crate::Shared;
use crate::arch::wgmma as arch;
pub use crate::arch::wgmma::{Format, fence_operands, settle, wait};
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

    /// Line `i` is two rows of strip `i`, in *strips* that [`swizzle`] lays out.
    ///
    /// `rows` starts at a multiple of 1024 bytes. `first` is a multiple of 8 strips, plus the even
    /// number of the row within each strip. Only [`begin_across`] uses `pitch`.
    #[inline(always)]
    #[must_use]
    pub fn swizzled(rows: Shared<Row>, first: usize, pitch: usize) -> Self {
        Self([Self::new(rows, first, pitch).0[0], arch::SWIZZLED])
    }

    /// The same operand, so many `rows` on.
    #[inline(always)]
    #[must_use]
    pub fn skip(self, rows: u32) -> Self {
        Self([self.0[0] + rows, self.0[1]])
    }
}

/// The rows in a strip: 128 bytes, which a copy from global memory writes at once.
pub const STRIP: usize = 8;

/// Where `row` of `strip` lies. The same row of 8 strips takes every bank once.
///
/// ```
/// use warpsmith_std::warpgroup::swizzle;
///
/// assert_eq!([swizzle(0, 2), swizzle(1, 2), swizzle(9, 3)], [2, 11, 74]);
/// ```
#[inline(always)]
#[must_use]
pub const fn swizzle(strip: usize, row: usize) -> usize {
    strip * STRIP + (row ^ (strip % STRIP))
}

/// Begins to add `count` products, from 1 to 16, to `sums`. Unless it must `keep` them, they start from zero.
///
/// `operands` gives the 64 rows and the 128 columns of each product.
///
/// # Safety
/// - All 128 threads of the warpgroup make the call, and differ in nothing but their `sums`.
/// - Each line lies in the array that its [`Lines`] were made from. Since writing it, the writer has
///   called [`fence_operands`], and then met the warpgroup at a barrier.
/// - Each thread goes on to [`wait`] with these `sums`, and until then neither uses, moves nor drops them.
///   It may begin more products on them.
/// - Nothing writes the lines until every warp's [`wait`] has returned.
#[inline(always)]
#[track_caller]
pub unsafe fn begin(
    format: Format,
    count: usize,
    operands: impl Fn(usize) -> [Lines; 2],
    keep: bool,
    sums: &mut Sums,
) {
    // SAFETY: as the caller promises.
    unsafe { begin_across::<false, false>(format, count, operands, keep, sums) }
}

/// [`begin`] for 2-byte elements, where the `ROWS`, the `COLUMNS` or both lie *across*.
///
/// Each [`Row`] of such an operand holds 8 lines at one of the 16 depths. Those from line `8 * j` on,
/// at depth `d`, are:
///
/// | made by | in |
/// |---|---|
/// | [`Lines::new`] | `rows[first + d / 8 * pitch + 8 * j + d % 8]` |
/// | [`Lines::swizzled`] | `rows[first + j / 8 * pitch + swizzle(d, j % 8)]`, where `first` and `pitch` are multiples of 8 strips |
///
/// # Safety
/// As for [`begin`].
#[inline(always)]
#[track_caller]
pub unsafe fn begin_across<const ROWS: bool, const COLUMNS: bool>(
    format: Format,
    count: usize,
    operands: impl Fn(usize) -> [Lines; 2],
    keep: bool,
    sums: &mut Sums,
) {
    // SAFETY: as the caller promises.
    unsafe { begin_columns::<ROWS, COLUMNS>(format, count, operands, keep, (sums, 128)) }
}

/// The columns of a narrow product.
pub const NARROW: usize = 112;

/// [`begin`] for the first [`NARROW`] columns, which takes less time. The other sums stay as they are.
///
/// # Safety
/// As for [`begin`].
#[inline(always)]
#[track_caller]
pub unsafe fn begin_narrow(
    format: Format,
    count: usize,
    operands: impl Fn(usize) -> [Lines; 2],
    keep: bool,
    sums: &mut Sums,
) {
    // SAFETY: as the caller promises.
    unsafe { begin_columns::<false, false>(format, count, operands, keep, (sums, NARROW)) }
}

/// # Safety
/// As for [`begin`].
#[inline(always)]
#[track_caller]
unsafe fn begin_columns<const ROWS: bool, const COLUMNS: bool>(
    format: Format,
    count: usize,
    operands: impl Fn(usize) -> [Lines; 2],
    keep: bool,
    (sums, columns): (&mut Sums, usize),
) {
    assert!(matches!(count, 1..=16), "from 1 to 16 products begin together");
    assert!(!(ROWS || COLUMNS) || !matches!(format, Format::Tf32), "TF32 cannot lie across");
    arch::open(sums);
    crate::unroll!(for i in 0..16 => if i < count {
        let [a, b] = operands(i);
        // SAFETY: as the caller promises.
        unsafe { arch::start::<ROWS, COLUMNS>(format, a.0, b.0, keep || i > 0, &mut sums[..columns / 2]) }
    });
    arch::commit(sums);
}

/// [`begin`] for rows that are *held* in registers, and for 64 or 128 columns.
///
/// Each warp holds its 16 rows as [`mma`](crate::mma)'s `a`. There are half as many `sums` as columns.
///
/// # Safety
/// As for [`begin`], but threads differ in their rows too. A loop that makes its next rows before the
/// [`wait`] gives these to [`settle`] after it, or both may get the same registers.
#[inline(always)]
#[track_caller]
pub unsafe fn begin_held(
    format: Format,
    count: usize,
    operands: impl Fn(usize) -> ([u32; 4], Lines),
    keep: bool,
    sums: &mut [f32],
) {
    assert!(matches!(count, 1..=16), "from 1 to 16 products begin together");
    assert!(matches!(sums.len(), 32 | 64), "a product has 64 or 128 columns");
    crate::unroll!(for i in 0..16 => if i < count { arch::settle(operands(i).0) });
    arch::open(sums);
    crate::unroll!(for i in 0..16 => if i < count {
        let (a, b) = operands(i);
        // SAFETY: as the caller promises.
        unsafe { arch::start_held(format, a, b.0, keep || i > 0, sums) }
    });
    arch::commit(sums);
}
