//! Borrowed device memory.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::{any, fmt, ptr};

use bytemuck::Pod;

use crate::device::Stream;
use crate::{Buffer, Error, Gpu, Result};

/// Device memory to read: the `&[T]` of a [`Buffer`]. It may start at any element.
///
/// ```
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let buffer = gpu.upload(&[1.0_f32, 3.0, 4.0])?;
/// let tail = buffer.slice(1..)?;
/// assert_eq!(gpu.norm(tail)?, 5.0);
/// assert_eq!(gpu.download(tail.cast::<u32>()?)?, [3.0, 4.0].map(f32::to_bits));
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    pub(super) stream: &'a Stream,
    address: u64,
    len: usize,
    element: PhantomData<fn(T) -> T>,
}

/// Device memory to write: the `&mut [T]` of a [`Buffer`]. Pass `&mut view` to keep it for later.
///
/// ```
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let mut buffer = gpu.upload(&[1, 2, 0, 0])?;
/// let (front, back) = buffer.view_mut().split_at(2)?;
/// gpu.copy_into(&front, back)?;
/// assert_eq!(gpu.download(&buffer)?, [1, 2, 1, 2]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
pub struct ViewMut<'a, T>(View<'a, T>);

impl<'a, T: Pod> View<'a, T> {
    pub(super) fn new(stream: &'a Stream, address: u64, len: usize) -> Self {
        Self { stream, address, len, element: PhantomData }
    }

    /// A view of memory that another library owns.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// # let theirs = gpu.upload(&[3.0_f32, 4.0])?;
    /// # let (address, len) = (theirs.view().address(), theirs.len());
    /// // SAFETY: the owner has finished writing the elements, and keeps them until `norm` returns.
    /// let view = unsafe { warpsmith::View::<f32>::from_raw_parts(&gpu, address, len) };
    /// assert_eq!(gpu.norm(view)?, 5.0);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    ///
    /// # Safety
    /// `len` aligned and written elements lie at `address`, on `gpu`'s device. Until the work queued
    /// on the view has finished, they stay allocated, and only `gpu`'s stream writes them.
    pub unsafe fn from_raw_parts(gpu: &'a Gpu, address: u64, len: usize) -> Self {
        Self::new(&gpu.stream, address, len)
    }

    /// The device address of the first element.
    ///
    /// Work that another stream does there must be over before the buffer is dropped.
    #[must_use]
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The number of elements.
    #[must_use]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The elements in `range`.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        if start > end || end > self.len {
            let rule = format_args!("it must run forwards within 0..{}", self.len);
            return Err(Error::invalid("range", format_args!("{start}..{end}"), rule));
        }
        Ok(Self::new(self.stream, self.address + (start * size_of::<T>()) as u64, end - start))
    }

    /// The same bytes as elements of another type.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let bytes = gpu.upload(&[1_u8, 0, 0, 0, 9])?;
    /// assert_eq!(gpu.download(bytes.slice(..4)?.cast::<u32>()?)?, [1]);
    /// assert!(bytes.slice(1..)?.cast::<u32>().is_err()); // not aligned
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn cast<U: Pod>(self) -> Result<View<'a, U>> {
        const { assert!(size_of::<U>() > 0, "an element has at least one byte") };
        let (size, align) = (size_of::<U>(), align_of::<U>());
        if !self.bytes().is_multiple_of(size) || !self.address.is_multiple_of(align as u64) {
            let rule =
                format_args!("it must hold whole elements of {size} bytes, aligned to {align}");
            return Err(Error::invalid("view", format_args!("{self:?}"), rule));
        }
        Ok(View::new(self.stream, self.address, self.bytes() / size))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    /// Refuses memory of another stream, whose work this one's could race with.
    pub(crate) fn check_owner(&self, name: &'static str, gpu: &Gpu) -> Result<()> {
        if ptr::eq(self.stream, &*gpu.stream) {
            return Ok(());
        }
        Err(Error::invalid(
            name,
            "memory of another `Gpu`",
            "only the `Gpu` that made a buffer can use it",
        ))
    }
}

impl<'a, T: Pod> ViewMut<'a, T> {
    /// `view` must be the only way to its elements for as long as the result lives.
    pub(super) fn new(view: View<'a, T>) -> Self {
        Self(view)
    }

    /// A mutable view of memory that another library owns.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// # let theirs = gpu.zeros::<u32>(2)?;
    /// # let (address, len) = (theirs.view().address(), theirs.len());
    /// // SAFETY: the owner keeps the elements, and leaves them alone until the upload returns.
    /// let view = unsafe { warpsmith::ViewMut::from_raw_parts(&gpu, address, len) };
    /// gpu.upload_to(&[7_u32, 8], view)?;
    /// # assert_eq!(gpu.download(&theirs)?, [7, 8]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    ///
    /// # Safety
    /// As for [`View::from_raw_parts`], except that elements that will only be written may be
    /// unwritten. Also, no other view overlaps it, and only `gpu`'s stream reads it meanwhile.
    pub unsafe fn from_raw_parts(gpu: &'a Gpu, address: u64, len: usize) -> Self {
        Self(View::new(&gpu.stream, address, len))
    }

    /// The same elements, to read.
    #[must_use]
    pub fn view(&self) -> View<'_, T> {
        self.0
    }

    /// The same elements, for a shorter time.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut(self.0)
    }

    /// The number of elements.
    #[must_use]
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether there are no elements.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The elements in `range`.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.0.slice(range).map(Self)
    }

    /// The elements before `middle`, and the rest.
    pub fn split_at(self, middle: usize) -> Result<(Self, Self)> {
        Ok((Self(self.0.slice(..middle)?), Self(self.0.slice(middle..)?)))
    }

    /// The same bytes as elements of another type.
    pub fn cast<U: Pod>(self) -> Result<ViewMut<'a, U>> {
        self.0.cast().map(ViewMut)
    }
}

impl<'a, T: Pod> From<&'a Buffer<T>> for View<'a, T> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        buffer.view()
    }
}

impl<'a, T: Pod> From<&View<'a, T>> for View<'a, T> {
    fn from(view: &View<'a, T>) -> Self {
        *view
    }
}

impl<'a, T: Pod> From<&'a ViewMut<'_, T>> for View<'a, T> {
    fn from(view: &'a ViewMut<'_, T>) -> Self {
        view.view()
    }
}

impl<'a, T: Pod> From<&'a mut Buffer<T>> for ViewMut<'a, T> {
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        buffer.view_mut()
    }
}

impl<'a, T: Pod> From<&'a mut ViewMut<'_, T>> for ViewMut<'a, T> {
    fn from(view: &'a mut ViewMut<'_, T>) -> Self {
        view.view_mut()
    }
}

impl<T> fmt::Debug for View<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "[{}; {}] at {:#x}", any::type_name::<T>(), self.len, self.address)
    }
}

impl<T> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
