//! Copies from global to shared memory that pass no register and don't hold the thread up.

use bytemuck::Pod;

use super::span::vector_width;
use super::{Global, Shared};
use crate::arch::copy_async as arch;

impl<T: Pod> Shared<T> {
    /// Begins to copy the vector at `source[from]` to `self[to]`. It has 4, 8 or 16 bytes.
    ///
    /// The data is there for this thread after [`commit_copies`] and [`wait_for_copies`], and for the
    /// others after a barrier as well. Panics if either vector is out of bounds or misaligned.
    ///
    /// ```
    /// # use warpsmith_std::prelude::*;
    /// /// Stages 1024 values in a block of 256 threads.
    /// fn stage(input: Global<f32>) -> Shared<f32> {
    ///     let (tile, mine) = (shared_array![f32; 1024], 4 * block::rank() as usize);
    ///     tile.copy_async::<4>(mine, input, mine);
    ///     memory::commit_copies();
    ///     memory::wait_for_copies::<0>();
    ///     block::sync_threads();
    ///     tile
    /// }
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn copy_async<const N: usize>(self, to: usize, source: Global<T>, from: usize) {
        self.check::<N>(to, const { vector_width::<T, N>() });
        source.check::<N>(from, const { vector_width::<T, N>() });
        // SAFETY: just checked.
        unsafe { self.copy_async_unchecked::<N>(to, source, from, true) }
    }

    /// [`Self::copy_async`] if `wanted`. Otherwise it fills with zeros, and ignores `from`.
    ///
    /// # Safety
    /// The vector at `to` is in bounds and aligned, and so is that at `from` if it is `wanted`.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn copy_async_unchecked<const N: usize>(
        self,
        to: usize,
        source: Global<T>,
        from: usize,
        wanted: bool,
    ) {
        const { assert!(matches!(size_of::<[T; N]>(), 4 | 8 | 16), "a copy has 4, 8 or 16 bytes") };
        let width = size_of::<[T; N]>();
        // The hardware wants an aligned address even when it reads nothing. A scalar always has one.
        let is_aligned = N == 1 && align_of::<T>() == width && !crate::arch::EMULATED;
        let from = if wanted || is_aligned { source.address_of::<N>(from, width) } else { 0 };
        // SAFETY: the caller vouches for both vectors.
        unsafe { arch::begin::<[T; N]>(self.address_of::<N>(to, width), from, wanted) }
    }
}

/// Makes one group of the copies that this thread has begun since the last call.
#[inline(always)]
pub fn commit_copies() {
    arch::commit();
}

/// Waits until at most the newest `PENDING` of this thread's groups are unfinished.
#[inline(always)]
pub fn wait_for_copies<const PENDING: u32>() {
    arch::wait::<PENDING>();
}
