//! Moving data to, from and within a device.

use bytemuck::Pod;

use crate::device::Backend;
use crate::error::check_len;
use crate::{Buffer, Error, Gpu, Result, View, ViewMut};

impl Gpu {
    /// A new buffer that holds `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        self.produce(values.len(), |buffer| self.upload_to(values, buffer))
    }

    /// Overwrites `target` with `values`, and waits.
    pub fn upload_to<'a, T: Pod>(
        &self,
        values: &[T],
        target: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let target = target.into();
        let target = target.view();
        target.check_owner("target", self)?;
        check_len("target", target.len(), values.len())?;
        // SAFETY: the view is live, and as long as `values`.
        target.transfer(|backend| unsafe {
            backend.upload(bytemuck::cast_slice(values), target.address())
        })
    }

    /// Waits for queued work, and returns what `source` then holds.
    pub fn download<'a, T: Pod>(&self, source: impl Into<View<'a, T>>) -> Result<Vec<T>> {
        let source = source.into();
        let no_room = |()| Error::OutOfMemory { bytes: source.bytes(), place: "the host".into() };
        let mut values = bytemuck::try_zeroed_vec(source.len()).map_err(no_room)?;
        self.download_to(source, &mut values)?;
        Ok(values)
    }

    /// Waits for queued work, and overwrites `values` with what `source` then holds.
    pub fn download_to<'a, T: Pod>(
        &self,
        source: impl Into<View<'a, T>>,
        values: &mut [T],
    ) -> Result<()> {
        let source = source.into();
        source.check_owner("source", self)?;
        check_len("values", values.len(), source.len())?;
        // SAFETY: the view is live, and as long as `values`.
        source.transfer(|backend| unsafe {
            backend.download(source.address(), bytemuck::cast_slice_mut(values))
        })
    }

    /// Queues a copy of `source` into `target`.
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
