//! Host memory that the device reaches by itself.

use std::ops::RangeBounds;
use std::{fmt, ptr, slice};

use bytemuck::Pod;
use parking_lot::Mutex;

use crate::device::Place;
use crate::{Buffer, Gpu, Result, View, ViewMut};

/// An array in page-locked host memory, for copies that are queued and run at the bus's full speed.
///
/// Calls take it as they take a [`Buffer`], and like one it belongs to the stream that made it. The host
/// reaches it through [`Self::read`] and [`Self::write`], which wait for that stream, as does dropping it.
///
/// Streams overlap. Here one copies and sums while the host fills the other's memory:
///
/// ```
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let mut lanes = Vec::new();
/// for stream in [gpu.new_stream()?, gpu.new_stream()?] {
///     lanes.push((stream.pinned::<f32>(1000)?, stream.zeros(1000)?, stream.pinned(3)?, stream));
/// }
/// for chunk in 0..6 {
///     let (staged, samples, sums, stream) = &mut lanes[chunk % 2];
///     staged.write()?.fill(chunk as f32);
///     stream.copy_into(&*staged, &mut *samples)?;
///     stream.sum_into(&*samples, sums.slice_mut(chunk / 2..=chunk / 2)?)?;
/// }
/// assert_eq!(lanes[1].2.read()?, [1000.0, 3000.0, 5000.0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
///
/// No write can be queued while the host is looking:
///
/// ```compile_fail,E0502
/// # let gpu = warpsmith::Gpu::emulated();
/// # let (buffer, mut pinned) = (gpu.zeros::<u8>(1).unwrap(), gpu.pinned(1).unwrap());
/// let seen = pinned.read().unwrap();
/// gpu.copy_into(&buffer, &mut pinned).unwrap();
/// assert_eq!(seen, [0]);
/// ```
pub struct Pinned<T>(Buffer<T>);

impl Gpu {
    /// `len` zeros in pinned host memory. Pinning is slow, and takes memory from the system: reuse it.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut total = gpu.pinned(1)?;
    /// gpu.sum_into(&gpu.upload(&[1.0_f32, 2.0])?, &mut total)?; // straight to the host
    /// assert_eq!(total.read()?, [3.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<Pinned<T>> {
        let pinned = Pinned::<T>(Buffer::unwritten(&self.stream, Place::Host, len)?);
        // SAFETY: the memory is new, so no work is queued on it.
        unsafe { pinned.start().write_bytes(0, len) };
        Ok(pinned)
    }
}

impl<T: Pod> Pinned<T> {
    /// Waits for the stream's queued work, and lends the elements to the host.
    pub fn read(&self) -> Result<&[T]> {
        self.wait()?;
        // SAFETY: earlier writes are over, and to queue another takes `&mut self`.
        Ok(unsafe { slice::from_raw_parts(self.start(), self.len()) })
    }

    /// Waits for the stream's queued work, and lends the elements to the host, to change.
    pub fn write(&mut self) -> Result<&mut [T]> {
        self.wait()?;
        // SAFETY: earlier work is over, and to queue more takes a borrow of `self`.
        Ok(unsafe { slice::from_raw_parts_mut(self.start(), self.len()) })
    }

    /// The number of elements.
    #[must_use]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no elements.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All of it, for the device to read.
    #[must_use]
    pub fn view(&self) -> View<'_, T> {
        self.0.view()
    }

    /// All of it, for the device to write.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.0.view_mut()
    }

    /// The elements in `range`, for the device to read.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        self.0.slice(range)
    }

    /// The elements in `range`, for the device to write.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        self.0.slice_mut(range)
    }

    fn start(&self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.view().address() as usize)
    }

    fn wait(&self) -> Result<()> {
        self.view().stream.run(|backend| backend.synchronize())
    }
}

impl<'a, T: Pod> From<&'a Pinned<T>> for View<'a, T> {
    fn from(pinned: &'a Pinned<T>) -> Self {
        pinned.view()
    }
}

impl<'a, T: Pod> From<&'a mut Pinned<T>> for ViewMut<'a, T> {
    fn from(pinned: &'a mut Pinned<T>) -> Self {
        pinned.view_mut()
    }
}

impl<T: Pod> fmt::Debug for Pinned<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Pinned").field(&self.view()).finish()
    }
}

/// Pinned arrays of one size that are not in use. There are as many as were ever in use at once.
#[derive(Default)]
pub(crate) struct Pool(Mutex<Vec<Pinned<u8>>>);

impl Pool {
    /// Lends `user` an array of `bytes`, which is the same number every time.
    pub fn lend<R>(
        &self,
        gpu: &Gpu,
        bytes: usize,
        user: impl FnOnce(&mut Pinned<u8>) -> Result<R>,
    ) -> Result<R> {
        let spare = self.0.lock().pop();
        let mut array = spare.map_or_else(|| gpu.pinned(bytes), Ok)?;
        let outcome = user(&mut array);
        self.0.lock().push(array);
        outcome
    }
}
