//! A CUDA stream.

mod context;
mod driver;
mod interop;
mod suspects;

use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use context::Context;
use cust::sys::{self, CUresult, CUstream};
use driver::{Failure, driver};

use super::backend::{Backend, Call, Replay};
use crate::{Error, Properties, Result};

#[derive(Clone)]
pub(super) struct Cuda(Arc<Queue>);

struct Queue {
    stream: CUstream,
    owns_stream: bool,
    context: Arc<Context>,
}

// SAFETY: the driver lets any thread use a stream.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

/// An event or graph of the driver's, destroyed when dropped.
struct Owned<T> {
    raw: *mut T,
    destroy: unsafe extern "C" fn(*mut T) -> CUresult,
    cuda: Cuda,
}

// SAFETY: the driver lets any thread use an event or launch a graph; `Graph` takes a lock to launch.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        let _entered = self.cuda.0.context.enter();
        // SAFETY: this owns the object, and the driver lets work in flight finish first.
        unsafe { (self.destroy)(self.raw) };
    }
}

impl Cuda {
    pub fn open(ordinal: u32) -> Result<Self> {
        Self::new_stream(Arc::new(Context::primary(ordinal)?))
    }

    fn new_stream(context: Arc<Context>) -> Result<Self> {
        let (mut stream, _entered) = (ptr::null_mut(), context.enter()?);
        // SAFETY: a context is current.
        unsafe {
            driver!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))
        }?;
        Ok(Self::on(context, stream, true))
    }

    fn on(context: Arc<Context>, stream: CUstream, owns_stream: bool) -> Self {
        Self(Arc::new(Queue { stream, owns_stream, context }))
    }

    /// Makes driver calls on the stream, with its context current.
    fn call<T>(&self, calls: impl FnOnce(CUstream) -> Result<T, Failure>) -> Result<T> {
        let outcome = self.0.context.enter().and_then(|_entered| calls(self.0.stream));
        outcome.map_err(|failure| self.explain(failure))
    }

    #[cold]
    fn explain(&self, failure: Failure) -> Error {
        if !failure.is_crash() {
            return failure.into();
        }
        let (kernel, or_another) = suspects::blame(self.0.stream.addr());
        Error::KernelCrashed { kernel, or_another, reason: failure.message() }
    }

    fn create<T>(
        &self,
        make: impl FnOnce(&mut *mut T, CUstream) -> Result<(), Failure>,
        destroy: unsafe extern "C" fn(*mut T) -> CUresult,
    ) -> Result<Owned<T>> {
        let mut raw = ptr::null_mut();
        self.call(|stream| make(&mut raw, stream))?;
        Ok(Owned { raw, destroy, cuda: self.clone() })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let _entered = self.context.enter();
        // SAFETY: the stream is alive, and is destroyed only if it is ours.
        unsafe {
            if driver!(cuStreamSynchronize(self.stream)).is_ok() {
                suspects::finished(self.stream.addr());
            }
            if self.owns_stream {
                let _ = driver!(cuStreamDestroy_v2(self.stream));
            }
        }
    }
}

impl Backend for Cuda {
    fn properties(&self) -> Properties {
        self.0.context.properties.clone()
    }

    fn sibling(&self) -> Result<Box<dyn Backend>> {
        Ok(Box::new(Self::new_stream(self.0.context.clone())?))
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        let mut address = 0;
        // SAFETY: it only writes the address.
        match self.call(|_| Ok(unsafe { driver!(cuMemAlloc_v2(&mut address, bytes)) }))? {
            Ok(()) => Ok(address),
            Err(failure) if failure.is(CUresult::CUDA_ERROR_OUT_OF_MEMORY) => {
                Err(Error::OutOfMemory { bytes, place: self.0.context.properties.name.clone() })
            }
            Err(failure) => Err(self.explain(failure)),
        }
    }

    unsafe fn free(&self, address: u64, _: usize) {
        // If the wait fails the memory stays, since work may still be using it. A crash that shows
        // here shows again in the next call.
        // SAFETY: the allocation is ours, and no work that uses it is left.
        let _ = self.call(|stream| unsafe {
            driver!(cuStreamSynchronize(stream))?;
            driver!(cuMemFree_v2(address))
        });
    }

    fn allocate_mapped(&self, bytes: usize) -> Result<u64> {
        let mut memory = ptr::null_mut();
        // SAFETY: it only writes the address.
        self.call(|_| unsafe {
            driver!(cuMemHostAlloc(&mut memory, bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP))
        })?;
        Ok(memory.expose_provenance() as u64)
    }

    unsafe fn free_mapped(&self, address: u64, _: usize) {
        // SAFETY: as in `free`.
        let _ = self.call(|stream| unsafe {
            driver!(cuStreamSynchronize(stream))?;
            driver!(cuMemFreeHost(ptr::with_exposed_provenance_mut(address as usize)))
        });
    }

    unsafe fn upload(&self, from: &[u8], to: u64) -> Result<()> {
        // SAFETY: the caller vouches for `to`, and `from` is borrowed until the wait is over.
        self.call(|stream| unsafe {
            driver!(cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), stream))
        })?;
        self.synchronize()
    }

    unsafe fn download(&self, from: u64, to: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for `from`, and `to` is borrowed until the wait is over.
        self.call(|stream| unsafe {
            driver!(cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, to.len(), stream))
        })?;
        self.synchronize()
    }

    unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        self.call(|stream| unsafe { driver!(cuMemcpyDtoDAsync_v2(to, from, bytes, stream)) })
    }

    unsafe fn fill(&self, to: u64, bytes: usize, value: u8) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        self.call(|stream| unsafe { driver!(cuMemsetD8Async(to, value, bytes, stream)) })
    }

    unsafe fn launch(&self, call: &Call) -> Result<()> {
        let _entered = self.0.context.enter()?;
        let function = self.0.context.function(call).map_err(|error| match error {
            // After a crash no module loads, through no fault of its own.
            // SAFETY: the stream is alive.
            Error::Jit { .. } => match unsafe { driver!(cuStreamQuery(self.0.stream)) } {
                Err(failure) if failure.is_crash() => self.explain(failure),
                _ => error,
            },
            _ => error,
        })?;
        let ([gx, gy, gz], [bx, by, bz]) =
            (call.launch.grid.map(|it| it as u32), call.launch.block.map(|it| it as u32));
        let (shared, arguments) =
            (call.launch.shared_bytes as u32, call.arguments.as_ptr().cast_mut());
        // SAFETY: the arguments have the kernel's types, and the caller vouches for their values.
        unsafe {
            driver!(cuLaunchKernel(
                function,
                gx,
                gy,
                gz,
                bx,
                by,
                bz,
                shared,
                self.0.stream,
                arguments,
                ptr::null_mut()
            ))
        }
        .map_err(|failure| self.explain(failure))?;
        suspects::launched(self.0.stream.addr(), call.symbol);
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.call(|stream| unsafe { driver!(cuStreamSynchronize(stream)) })?;
        suspects::finished(self.0.stream.addr());
        Ok(())
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        // SAFETY: it only writes the handle.
        let make = |raw: &mut _, _| unsafe { driver!(cuEventCreate(raw, 0)) };
        let event = || self.create(make, sys::cuEventDestroy_v2);
        let (start, end, mut milliseconds) = (event()?, event()?, 0.0);
        // SAFETY: the event and the stream are alive.
        self.call(|stream| unsafe { driver!(cuEventRecord(start.raw, stream)) })?;
        work()?;
        // SAFETY: as above.
        self.call(|stream| unsafe {
            driver!(cuEventRecord(end.raw, stream))?;
            driver!(cuEventSynchronize(end.raw))?;
            driver!(cuEventElapsedTime(&mut milliseconds, start.raw, end.raw))
        })?;
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }

    unsafe fn capture(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Replay> {
        // The relaxed mode lets other threads allocate meanwhile, and this one load a kernel.
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the stream is alive.
        self.call(|stream| unsafe { driver!(cuStreamBeginCapture_v2(stream, mode)) })?;
        let outcome = work();
        // SAFETY: as above.
        let graph = self.create(
            |raw, stream| unsafe { driver!(cuStreamEndCapture(stream, raw)) },
            sys::cuGraphDestroy,
        );
        let graph = outcome.and(graph)?;
        // SAFETY: the graph is alive.
        let instantiate =
            |raw: &mut _, _| unsafe { driver!(cuGraphInstantiateWithFlags(raw, graph.raw, 0)) };
        let executable = self.create(instantiate, sys::cuGraphExecDestroy)?;
        Ok(Box::new(move || {
            let Owned { raw, cuda, .. } = &executable;
            // SAFETY: whoever captured the graph keeps its memory alive.
            cuda.call(|stream| unsafe { driver!(cuGraphLaunch(*raw, stream)) })
        }))
    }
}
