//! Moving data to, from and within a device.

use bytemuck::Pod;

use super::staging::Direction;
use crate::device::Backend;
use crate::error::check_len;
use crate::{Buffer, Error, Gpu, Result, View, ViewMut};

impl Gpu {
    /// A new buffer that holds `values`.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let buffer = gpu.upload(&[1, 2, 3])?;
    /// assert_eq!(gpu.download(&buffer)?, [1, 2, 3]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        self.produce(values.len(), |buffer| self.upload_to(values, buffer))
    }

    /// Overwrites `target` with `values`, and waits.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut buffer = gpu.zeros(3)?;
    /// gpu.upload_to(&[7, 8], buffer.slice_mut(1..)?)?;
    /// assert_eq!(gpu.download(&buffer)?, [0, 7, 8]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn upload_to<'a, T: Pod>(
        &self,
        values: &[T],
        target: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let target = target.into();
        let target = target.view();
        target.check_owner("target", self)?;
        check_len("target", target.len(), values.len())?;
        let ends = [values.as_ptr().expose_provenance() as u64, target.address()];
        // SAFETY: the view is live, and as long as `values`.
        target
            .transfer(|backend| unsafe { self.carry(backend, Direction::Up, ends, target.bytes()) })
    }

    /// Waits for queued work, and returns what `source` then holds.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let buffer = gpu.upload(&[1, 2, 3])?;
    /// assert_eq!(gpu.download(buffer.slice(1..)?)?, [2, 3]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn download<'a, T: Pod>(&self, source: impl Into<View<'a, T>>) -> Result<Vec<T>> {
        let source = source.into();
        source.check_owner("source", self)?;
        let no_room = |_| Error::OutOfMemory { bytes: source.bytes(), place: "the host".into() };
        let mut values = Vec::new();
        values.try_reserve_exact(source.len()).map_err(no_room)?;
        // SAFETY: the vector has room for the elements, and they are all written before it has them.
        unsafe {
            self.fetch(source, values.as_mut_ptr())?;
            values.set_len(source.len());
        }
        Ok(values)
    }

    /// Waits for queued work, and overwrites `values` with what `source` then holds.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut values = [0; 2];
    /// gpu.download_to(&gpu.upload(&[7, 8])?, &mut values)?;
    /// assert_eq!(values, [7, 8]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn download_to<'a, T: Pod>(
        &self,
        source: impl Into<View<'a, T>>,
        values: &mut [T],
    ) -> Result<()> {
        let source = source.into();
        source.check_owner("source", self)?;
        check_len("values", values.len(), source.len())?;
        // SAFETY: `values` is as long as the view.
        unsafe { self.fetch(source, values.as_mut_ptr()) }
    }

    /// # Safety
    /// `source` is this stream's, and `target` has room for its elements.
    unsafe fn fetch<T: Pod>(&self, source: View<T>, target: *mut T) -> Result<()> {
        let ends = [source.address(), target.expose_provenance() as u64];
        // SAFETY: as the caller promises, and the view is live.
        source.transfer(|backend| unsafe {
            self.carry(backend, Direction::Down, ends, source.bytes())
        })
    }

    /// Queues a copy of `source` into `target`.
    ///
    /// With [`Pinned`](crate::Pinned) memory on one side, this is an upload or download that does not wait.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let (buffer, mut pinned) = (gpu.upload(&[1, 2, 3])?, gpu.pinned(3)?);
    /// gpu.copy_into(&buffer, &mut pinned)?;
    /// assert_eq!(pinned.read()?, [1, 2, 3]); // the wait is here
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn copy_into<'a, T: Pod>(
        &self,
        source: impl Into<View<'a, T>>,
        target: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (source, target) = (source.into(), target.into());
        let target = target.view();
        source.check_owner("source", self)?;
        target.check_owner("target", self)?;
        check_len("target", target.len(), source.len())?;
        // SAFETY: both views are live and of one length, and a mutable one overlaps no other.
        source.transfer(|backend| unsafe {
            backend.copy(source.address(), target.address(), source.bytes())
        })
    }
}

impl<T: Pod> ViewMut<'_, T> {
    /// Queues setting every byte to `value`. With 0xFF, floats become NaN.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut buffer = gpu.zeros::<f32>(1)?;
    /// buffer.view_mut().fill_bytes(0xFF)?;
    /// assert!(gpu.download(&buffer)?[0].is_nan());
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn fill_bytes(&mut self, value: u8) -> Result<()> {
        let target = self.view();
        // SAFETY: the view is live.
        target.transfer(|backend| unsafe { backend.fill(target.address(), target.bytes(), value) })
    }
}

impl<T: Pod> View<'_, T> {
    /// Runs `operation`, unless the view is empty: its address may then be no memory at all.
    fn transfer(&self, operation: impl FnOnce(&dyn Backend) -> Result<()>) -> Result<()> {
        self.stream.run(|backend| if self.is_empty() { Ok(()) } else { operation(backend) })
    }
}
