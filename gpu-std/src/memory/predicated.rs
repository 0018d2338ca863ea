//! Reading and writing values that may not be there, without a branch.

use bytemuck::Pod;

use super::{Global, GlobalMut, Space, Span};
use crate::arch::{EMULATED, predicated};

impl<T: Pod> Global<T> {
    /// Element `index` if `wanted`. Otherwise it gives zero, and ignores `index`.
    ///
    /// Unlike an `if`, it never branches, so that many reads can be in flight amid other work.
    ///
    /// # Safety
    /// A `wanted` index is in bounds.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn read_or_zero(self, index: usize, wanted: bool) -> T {
        // SAFETY: the caller vouches for a wanted element.
        unsafe { predicated::load_or_zero(self.scalar_address(index, wanted), wanted) }
    }

    /// The `N` elements, 4 or 8, that lie `stride` apart from `first`, with zeros for all but the first `count`.
    ///
    /// A `count` that is not positive reads nothing. It never branches. Each element comes as a register
    /// `W` of 4 or 8 bytes, since narrowing one of 2 bytes would wait for it.
    ///
    /// # Safety
    /// The elements that it reads are in bounds.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn read_strided<W: Pod, const N: usize>(
        self,
        first: usize,
        stride: u32,
        count: i32,
    ) -> [W; N] {
        // SAFETY: as the caller promises.
        unsafe { self.read_fours::<W, N, true>(first, stride, count) }
    }

    /// [`Self::read_strided`] of all `N` elements if `wanted`, or else of none. It saves a test for each.
    ///
    /// # Safety
    /// Elements that are `wanted` are in bounds.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn read_strided_or_zeros<W: Pod, const N: usize>(
        self,
        first: usize,
        stride: u32,
        wanted: bool,
    ) -> [W; N] {
        let count = if wanted { N as i32 } else { 0 };
        // SAFETY: as the caller promises.
        unsafe { self.read_fours::<W, N, false>(first, stride, count) }
    }

    /// The `N` elements, at most 32, that lie `stride` apart from `first`, with zeros for those whose
    /// bit of `mask` is clear. They come as in [`Self::read_strided`].
    ///
    /// Indices wrap around, so `first` may lie before the view.
    ///
    /// # Safety
    /// The elements that it reads are in bounds.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn read_masked<W: Pod, const N: usize>(
        self,
        first: usize,
        stride: u32,
        mask: u32,
    ) -> [W; N] {
        const { assert!(size_of::<W>() == size_of::<T>().next_multiple_of(4)) };
        let (address, mut words) =
            (self.masked_address::<N>(first, stride, mask), [W::zeroed(); N]);
        // SAFETY: the caller vouches for the elements.
        crate::unroll!(for i in 0..N => words[i] = unsafe { predicated::load_masked::<T, W>(address, stride, mask, i as u32) });
        words
    }

    /// Element `first + offset`, or zero if `barred` is not. It comes as in [`Self::read_strided`].
    ///
    /// The sum wraps around. Reads that share `first` take one instruction each for their address.
    ///
    /// # Safety
    /// An element that it reads is in bounds.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn read_unless<W: Pod>(self, first: usize, offset: u32, barred: u32) -> W {
        const { assert!(size_of::<W>() == size_of::<T>().next_multiple_of(4)) };
        let address = self.masked_address::<2>(first, offset, u32::from(barred == 0) << 1);
        // SAFETY: the caller vouches for the element.
        unsafe { predicated::load_unless::<T, W>(address, offset, barred) }
    }

    /// # Safety
    /// The elements that it reads are in bounds.
    #[inline(always)]
    #[track_caller]
    unsafe fn read_fours<W: Pod, const N: usize, const EACH: bool>(
        self,
        first: usize,
        stride: u32,
        count: i32,
    ) -> [W; N] {
        const { assert!((N == 4 || N == 8) && size_of::<W>() == size_of::<T>().next_multiple_of(4)) };
        if EMULATED && count > 0 {
            self.check_bounds(first + (N.min(count as usize) - 1) * stride as usize, 1);
        }
        let address = self.scalar_address(first, count > 0);
        // SAFETY: the caller vouches for the elements.
        let fours = unsafe {
            let low = predicated::load_four::<T, W, 0, EACH>(address, stride, count);
            [
                low,
                if N == 8 {
                    predicated::load_four::<T, W, 4, EACH>(address, stride, count)
                } else {
                    low
                },
            ]
        };
        core::array::from_fn(|i| fours[i / 4][i % 4])
    }
}

impl<T: Pod> GlobalMut<T> {
    /// Writes those of `values` whose bit of `mask` is set, where [`Global::read_masked`] would read them.
    ///
    /// # Safety
    /// The elements that it writes are in bounds.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn write_masked<const N: usize>(
        self,
        first: usize,
        stride: u32,
        mask: u32,
        values: [T; N],
    ) {
        let address = self.masked_address::<N>(first, stride, mask);
        // SAFETY: the caller vouches for the elements.
        crate::unroll!(for i in 0..N => unsafe { predicated::store_masked(address, stride, mask, i as u32, values[i]) });
    }
}

impl<T: Pod, S: Space<Address = u64>> Span<T, S> {
    #[inline(always)]
    #[track_caller]
    fn masked_address<const N: usize>(self, first: usize, stride: u32, mask: u32) -> u64 {
        const { assert!(N <= 32, "a mask has 32 bits") };
        if EMULATED {
            for i in 0..N {
                self.scalar_address(first.wrapping_add(i * stride as usize), mask & 1 << i != 0);
            }
        }
        S::offset(self.address(), first.wrapping_mul(size_of::<T>()))
    }

    #[inline(always)]
    #[track_caller]
    fn scalar_address(self, index: usize, wanted: bool) -> u64 {
        const {
            let whole = matches!(size_of::<T>(), 2 | 4 | 8) && align_of::<T>() == size_of::<T>();
            assert!(whole, "the element is a scalar of 2, 4 or 8 bytes");
        }
        if EMULATED && !wanted { 0 } else { self.address_of::<1>(index, size_of::<T>()) }
    }
}
