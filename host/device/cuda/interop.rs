//! Working on a caller's own stream and memory, with no copy and no wait.

use std::ptr;
use std::sync::Arc;

use bytemuck::Pod;
use cust::memory::{DeviceBuffer, DeviceCopy};
use cust::sys::CUstream;

use super::Cuda;
use super::context::Context;
use super::driver::{self, driver};
use crate::{Gpu, Result, View, ViewMut};

impl Gpu {
    /// A `Gpu` that queues on the caller's stream, in that stream's context.
    ///
    /// `stream` comes from cust's `Stream::as_inner`, cudarc's `CudaStream::cu_stream`, or any other
    /// library. For the null stream, the context is the thread's current one.
    ///
    /// Make it once and keep it: making it allocates, a kernel's first call compiles that kernel, and
    /// dropping it waits for the stream. Queued calls do none of these.
    ///
    /// ```no_run
    /// use warpsmith::cust::prelude::{DeviceBuffer, Stream, StreamFlags};
    ///
    /// let _context = warpsmith::cust::quick_init()?;
    /// let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    /// let (x, mut norm) = (DeviceBuffer::from_slice(&[3.0_f32, 4.0])?, DeviceBuffer::zeroed(1)?);
    /// // SAFETY: the stream and both buffers outlive `gpu`, and nothing else uses them until the wait.
    /// unsafe {
    ///     let gpu = warpsmith::Gpu::from_raw_stream(stream.as_inner())?;
    ///     gpu.norm_into(gpu.view_of(&x), gpu.view_mut_of(&mut norm))?;
    ///     stream.synchronize()?;
    /// }
    /// assert_eq!(norm.as_host_vec()?, [5.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Safety
    /// The stream and its context outlive the `Gpu` and all that it makes. It is not the per-thread
    /// default stream, which is another stream on every thread. If other code captures the stream, the
    /// rules of [`Self::capture`] hold, and the graph runs on this stream or while this stream is idle.
    pub unsafe fn from_raw_stream(stream: CUstream) -> Result<Self> {
        driver::start()?;
        let mut context = ptr::null_mut();
        // SAFETY: the caller keeps the stream and its context alive.
        let context = unsafe {
            driver!(cuStreamGetCtx(stream, &mut context))?;
            Context::borrowed(context)?
        };
        Self::first_stream(Box::new(Cuda::on(Arc::new(context), stream, false)))
    }

    /// A view of cust's buffer. [`Self::from_raw_stream`] has an example.
    ///
    /// # Safety
    /// As for [`View::from_raw_parts`]: the borrow ends before queued work does.
    pub unsafe fn view_of<'a, T: Pod + DeviceCopy>(
        &'a self,
        buffer: &'a DeviceBuffer<T>,
    ) -> View<'a, T> {
        // SAFETY: as the caller promises.
        unsafe { View::from_raw_parts(self, buffer.as_device_ptr().as_raw(), buffer.len()) }
    }

    /// A mutable view of cust's buffer.
    ///
    /// # Safety
    /// As for [`ViewMut::from_raw_parts`]: the borrow ends before queued work does.
    pub unsafe fn view_mut_of<'a, T: Pod + DeviceCopy>(
        &'a self,
        buffer: &'a mut DeviceBuffer<T>,
    ) -> ViewMut<'a, T> {
        // SAFETY: as the caller promises.
        unsafe { ViewMut::from_raw_parts(self, buffer.as_device_ptr().as_raw(), buffer.len()) }
    }
}
