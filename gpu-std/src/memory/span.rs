//! The one view type behind `Global`, `GlobalMut` and `Shared`.

use core::marker::PhantomData;
use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{Space, VECTOR_BYTES, Writable};
use crate::arch::{EMULATED, fault};

/// Values of type `T` that follow one another in the memory space `S`.
///
/// A *vector* is `N` elements, moved 16 bytes at a time. Its size is a power of two or a multiple of
/// 16 bytes, and its address must be a multiple of that size or of 16.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(1, || {
/// let (front, back) = shared_array![f32; 8].split_at(4);
/// back.write_vector(0, [1.0, 2.0, 3.0, 4.0]);
/// assert_eq!(back.read(1), 2.0);
/// assert_eq!(back.cast::<u32>().get(0), Some(1.0_f32.to_bits()));
/// assert_eq!(front.get(4), None);
/// # });
/// ```
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Span<T, S: Space> {
    address: S::Address,
    len: usize,
    element: PhantomData<fn(T) -> T>,
}

/// The bytes that one instruction moves of a vector.
pub(super) const fn vector_width<T, const N: usize>() -> usize {
    let size = size_of::<[T; N]>();
    assert!(
        size.is_power_of_two() || size > 0 && size.is_multiple_of(VECTOR_BYTES),
        "a vector's size is a power of two or a multiple of 16 bytes"
    );
    if size < VECTOR_BYTES { size } else { VECTOR_BYTES }
}

impl<T: Pod, S: Space> Span<T, S> {
    /// The bytes that one instruction moves of a lone element.
    const WIDTH: usize =
        if align_of::<T>() < VECTOR_BYTES { align_of::<T>() } else { VECTOR_BYTES };

    /// A view of `len` elements at `address`.
    ///
    /// # Safety
    /// They are aligned, and stay valid for what `S` allows as long as any copy of the view is used.
    /// Only kernels may reach memory through it.
    #[inline(always)]
    pub const unsafe fn from_raw_parts(address: S::Address, len: usize) -> Self {
        Self { address, len, element: PhantomData }
    }

    /// A view of no elements, for an argument that a launch does not use.
    #[inline(always)]
    #[must_use]
    pub fn empty() -> Self {
        Self { address: Zeroable::zeroed(), len: 0, element: PhantomData }
    }

    /// Where the view starts.
    #[inline(always)]
    pub const fn address(self) -> S::Address {
        self.address
    }

    /// The number of elements.
    #[inline(always)]
    pub const fn len(self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    #[inline(always)]
    pub const fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Element `index`, or `None` past the end.
    #[inline(always)]
    #[track_caller]
    pub fn get(self, index: usize) -> Option<T> {
        // SAFETY: the index is in bounds.
        if index < self.len { Some(unsafe { self.read_unchecked(index) }) } else { None }
    }

    /// Element `index`. Panics out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn read(self, index: usize) -> T {
        self.check_bounds(index, 1);
        // SAFETY: just checked.
        unsafe { self.read_unchecked(index) }
    }

    /// Element `index`.
    ///
    /// # Safety
    /// `index` is in bounds.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn read_unchecked(self, index: usize) -> T {
        // SAFETY: the element lies in the view, and is aligned as all of them are.
        unsafe { S::load(self.address_of::<1>(index, Self::WIDTH), Self::WIDTH) }
    }

    /// Whether a vector of `N` elements may start at `index`, bounds aside.
    #[inline(always)]
    pub fn is_aligned<const N: usize>(self, index: usize) -> bool {
        self.offset(index).into().is_multiple_of(const { vector_width::<T, N>() } as u64)
    }

    /// The vector at `index`. Panics if it is out of bounds or misaligned.
    #[inline(always)]
    #[track_caller]
    pub fn read_vector<const N: usize>(self, index: usize) -> [T; N] {
        self.check::<N>(index, const { vector_width::<T, N>() });
        // SAFETY: just checked.
        unsafe { self.read_vector_unchecked(index) }
    }

    /// The vector at `index`.
    ///
    /// # Safety
    /// It is in bounds and aligned.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn read_vector_unchecked<const N: usize>(self, index: usize) -> [T; N] {
        let width = const { vector_width::<T, N>() };
        // SAFETY: the caller vouches for bounds and alignment.
        unsafe { S::load(self.address_of::<N>(index, width), width) }
    }

    /// The elements in `range`. Panics out of bounds.
    #[inline(always)]
    #[track_caller]
    #[must_use]
    pub fn slice(self, range: Range<usize>) -> Self {
        self.check_bounds(range.start, range.end.wrapping_sub(range.start));
        // SAFETY: just checked.
        unsafe { self.slice_unchecked(range) }
    }

    /// The elements in `range`.
    ///
    /// # Safety
    /// `range` is in bounds.
    #[inline(always)]
    #[track_caller]
    #[must_use]
    pub unsafe fn slice_unchecked(self, range: Range<usize>) -> Self {
        let len = range.end.wrapping_sub(range.start);
        if EMULATED {
            self.check_bounds(range.start, len);
        }
        // SAFETY: the range is part of this view.
        unsafe { Self::from_raw_parts(self.offset(range.start), len) }
    }

    /// The elements before `middle`, and the rest. Panics out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn split_at(self, middle: usize) -> (Self, Self) {
        (self.slice(0..middle), self.slice(middle..self.len))
    }

    /// The same bytes as another type, as many whole ones as fit. Panics if they are misaligned.
    #[inline(always)]
    #[track_caller]
    pub fn cast<U: Pod>(self) -> Span<U, S> {
        if Span::<U, S>::WIDTH > Self::WIDTH {
            self.check::<0>(0, Span::<U, S>::WIDTH);
        }
        // SAFETY: the bytes are this view's, they are aligned, and any bytes are a `U`.
        unsafe { Span::from_raw_parts(self.address, self.len * size_of::<T>() / size_of::<U>()) }
    }

    #[inline(always)]
    fn offset(self, index: usize) -> S::Address {
        S::offset(self.address, index.wrapping_mul(size_of::<T>()))
    }

    /// The address for an access to `N` elements, which the emulator checks.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn address_of<const N: usize>(self, index: usize, width: usize) -> S::Address {
        if EMULATED {
            self.check::<N>(index, width);
        }
        self.offset(index)
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn check<const N: usize>(self, index: usize, width: usize) {
        self.check_bounds(index, N);
        if !self.offset(index).into().is_multiple_of(width as u64) {
            fault::misaligned(index, width);
        }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn check_bounds(self, index: usize, count: usize) {
        let fits = if count == 1 {
            index < self.len
        } else {
            index <= self.len && count <= self.len - index
        };
        if !fits {
            fault::out_of_bounds(index, count, self.len);
        }
    }
}

impl<T: Pod, S: Space<Address = u64>> Span<T, S> {
    /// Starts to bring element `index` into the L2 cache, without waiting. Past the end it does nothing.
    #[inline(always)]
    pub fn prefetch(self, index: usize) {
        if index < self.len {
            crate::arch::hint::prefetch(self.offset(index));
        }
    }
}

impl<T: Pod, S: Writable> Span<T, S> {
    /// Sets element `index`. Panics out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn write(self, index: usize, value: T) {
        self.check_bounds(index, 1);
        // SAFETY: just checked.
        unsafe { self.write_unchecked(index, value) }
    }

    /// Sets element `index`.
    ///
    /// # Safety
    /// `index` is in bounds.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn write_unchecked(self, index: usize, value: T) {
        // SAFETY: the element lies in the view, and is aligned as all of them are.
        unsafe { S::store(self.address_of::<1>(index, Self::WIDTH), Self::WIDTH, value) }
    }

    /// Sets the vector at `index`. Panics if it is out of bounds or misaligned.
    #[inline(always)]
    #[track_caller]
    pub fn write_vector<const N: usize>(self, index: usize, values: [T; N]) {
        self.check::<N>(index, const { vector_width::<T, N>() });
        // SAFETY: just checked.
        unsafe { self.write_vector_unchecked(index, values) }
    }

    /// Sets the vector at `index`.
    ///
    /// # Safety
    /// It is in bounds and aligned.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn write_vector_unchecked<const N: usize>(self, index: usize, values: [T; N]) {
        let width = const { vector_width::<T, N>() };
        // SAFETY: the caller vouches for bounds and alignment.
        unsafe { S::store(self.address_of::<N>(index, width), width, values) }
    }
}
