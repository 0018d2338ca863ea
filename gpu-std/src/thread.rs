//! Where a thread is: its indices in the block and the grid, and their sizes.

use crate::arch::registers;

macro_rules! axes {
    ($($(#[$doc:meta])* $all:ident: $x:ident $y:ident $z:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        #[must_use]
        pub fn $all() -> [u32; 3] {
            registers::$all()
        }
        axes!(@one $all, $x 0, $y 1, $z 2);
    )*};
    (@one $all:ident, $($name:ident $axis:literal),*) => {$(
        #[doc = concat!("Axis ", $axis, " of [`", stringify!($all), "`].")]
        #[inline(always)]
        #[must_use]
        pub fn $name() -> u32 {
            $all()[$axis]
        }
    )*};
}

axes! {
    /// The thread's index in its block, as x, y and z.
    thread_idx: thread_idx_x thread_idx_y thread_idx_z;
    /// The block's index in the grid.
    block_idx: block_idx_x block_idx_y block_idx_z;
    /// The size of a block, in threads.
    block_dim: block_dim_x block_dim_y block_dim_z;
    /// The size of the grid, in blocks.
    grid_dim: grid_dim_x grid_dim_y grid_dim_z;
}

#[inline(always)]
fn index(axis: usize) -> usize {
    block_idx()[axis] as usize * block_dim()[axis] as usize + thread_idx()[axis] as usize
}

/// The thread's index in the whole grid, along x. It has 64 bits.
#[inline(always)]
#[must_use]
pub fn index_1d() -> usize {
    index(0)
}

/// The thread's index in the whole grid, along x and y.
#[inline(always)]
#[must_use]
pub fn index_2d() -> [usize; 2] {
    [index(0), index(1)]
}

/// The thread's index in the whole grid, along x, y and z.
#[inline(always)]
#[must_use]
pub fn index_3d() -> [usize; 3] {
    [index(0), index(1), index(2)]
}

/// The number of threads in the whole grid, along x.
#[inline(always)]
#[must_use]
pub fn count_1d() -> usize {
    grid_dim_x() as usize * block_dim_x() as usize
}

/// This thread's share of `0..len`, when a one-dimensional grid of any size deals it out in turn.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(4, || {
/// // In a grid of four threads:
/// assert!(thread::grid_stride(8).eq([thread::index_1d(), thread::index_1d() + 4]));
/// # });
/// ```
#[inline(always)]
pub fn grid_stride(len: usize) -> impl Iterator<Item = usize> {
    strided(index_1d(), len, count_1d())
}

/// `(start..end).step_by(step)`, without the division that counts its steps beforehand.
///
/// ```
/// use warpsmith_std::thread::strided;
///
/// assert!(strided(1, 8, 3).eq([1, 4, 7]));
/// assert!(strided(0, u32::MAX, 1 << 31).eq([0, 1 << 31]));
/// ```
#[inline(always)]
pub fn strided<I: Stride>(start: I, end: I, step: I) -> impl Iterator<Item = I> {
    // Comparing before the step, with this, is right even where the last step overflows.
    let last_step = end.back(step);
    let (mut next, mut more) = (start, start < end);
    core::iter::from_fn(move || {
        let current = more.then_some(next)?;
        (next, more) = (current.forward(step), current < last_step);
        Some(current)
    })
}

/// An integer that [`strided`] can count in.
pub trait Stride: Copy + Ord {
    #[doc(hidden)]
    fn forward(self, step: Self) -> Self;
    #[doc(hidden)]
    fn back(self, step: Self) -> Self;
}

macro_rules! strides {
    ($($integer:ty),*) => {$(
        impl Stride for $integer {
            #[inline(always)]
            fn forward(self, step: Self) -> Self {
                self.wrapping_add(step)
            }

            #[inline(always)]
            fn back(self, step: Self) -> Self {
                self.saturating_sub(step)
            }
        }
    )*};
}

strides!(u32, i32, u64, i64, usize);
