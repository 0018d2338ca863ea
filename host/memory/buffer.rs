//! Owned device memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use bytemuck::Pod;

use crate::device::{Place, Stream};
use crate::{Error, Gpu, Result, View, ViewMut};

/// Every allocation starts at a multiple of this.
const ALIGNMENT: usize = 256;

/// An array in device memory. It keeps its stream alive, and may be dropped while work on it is queued.
///
/// Calls take `&buffer` wherever they take a [`View`], and `&mut buffer` for a [`ViewMut`].
///
/// ```
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let mut buffer = gpu.zeros(4)?;
/// gpu.upload_to(&[7, 8], buffer.slice_mut(1..3)?)?;
/// assert_eq!(gpu.download(&buffer)?, [0, 7, 8, 0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
pub struct Buffer<T> {
    stream: Arc<Stream>,
    place: Place,
    address: u64,
    len: usize,
    element: PhantomData<fn(T) -> T>,
}

impl Gpu {
    /// A buffer of `len` zeros.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let buffer = gpu.zeros::<f32>(2)?;
    /// assert_eq!((buffer.len(), gpu.download(&buffer)?), (2, vec![0.0, 0.0]));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        Buffer::zeroed(&self.stream, len)
    }

    /// A new buffer of `len` elements, as `write` leaves it. `write` must set them all, and read none.
    pub(crate) fn produce<T: Pod>(
        &self,
        len: usize,
        write: impl FnOnce(ViewMut<T>) -> Result<()>,
    ) -> Result<Buffer<T>> {
        let mut buffer = Buffer::unwritten(&self.stream, Place::Device, len)?;
        write(buffer.view_mut())?;
        Ok(buffer)
    }
}

impl<T: Pod> Buffer<T> {
    pub(super) fn unwritten(stream: &Arc<Stream>, place: Place, len: usize) -> Result<Self> {
        const { assert!(size_of::<T>() > 0 && align_of::<T>() <= ALIGNMENT) };
        let address = match len
            .checked_mul(size_of::<T>())
            .filter(|&bytes| bytes <= isize::MAX as usize)
        {
            Some(0) => ALIGNMENT as u64,
            Some(bytes) => stream.run(|backend| backend.allocate(place, bytes))?,
            None => return Err(Error::invalid("len", len, "a buffer holds less than 2^63 bytes")),
        };
        Ok(Self { stream: stream.clone(), place, address, len, element: PhantomData })
    }

    pub(crate) fn zeroed(stream: &Arc<Stream>, len: usize) -> Result<Self> {
        let mut buffer = Self::unwritten(stream, Place::Device, len)?;
        buffer.view_mut().fill_bytes(0)?;
        Ok(buffer)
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

    /// All of it, to read.
    #[must_use]
    pub fn view(&self) -> View<'_, T> {
        View::new(&self.stream, self.address, self.len)
    }

    /// All of it, to write.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(self.view())
    }

    /// The elements in `range`, to read.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let buffer = gpu.upload(&[1, 2, 3])?;
    /// assert_eq!(gpu.download(buffer.slice(..2)?)?, [1, 2]);
    /// assert!(buffer.slice(..4).is_err());
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        self.view().slice(range)
    }

    /// The elements in `range`, to write.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        self.view_mut().slice(range)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: this is the whole allocation, and no view of it is left.
            unsafe { self.stream.free(self.place, self.address, self.len * size_of::<T>()) };
        }
    }
}

impl<T: Pod> fmt::Debug for Buffer<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Buffer").field(&self.view()).finish()
    }
}
