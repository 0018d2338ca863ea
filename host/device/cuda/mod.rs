//! A CUDA stream.

mod context;
mod driver;
mod interop;
mod memory;
mod spares;
mod suspects;

use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use context::Context;
use cust::sys::{self, CUstream};
use driver::{Failure, driver};
use memory::Allocator;

use super::backend::{Backend, Call, Place, Replay};
use crate::{Error, Properties, Result};

#[derive(Clone)]
pub(super) struct Cuda(Arc<Queue>);

struct Queue {
    stream: CUstream,
    owns_stream: bool,
    context: Arc<Context>,
    allocator: Arc<Allocator>,
}

// SAFETY: the driver lets any thread use a stream.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

type Destroy<T> = unsafe fn(*mut T) -> Result<(), Failure>;

/// An event or graph of the driver's, destroyed when dropped.
struct Owned<T> {
    raw: *mut T,
    destroy: Destroy<T>,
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
        let _ = unsafe { (self.destroy)(self.raw) };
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
        let allocator = Allocator::new(context.clone(), stream);
        if owns_stream {
            allocator.list();
        }
        Self(Arc::new(Queue { stream, owns_stream, context, allocator }))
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
        destroy: Destroy<T>,
    ) -> Result<Owned<T>> {
        let mut raw = ptr::null_mut();
        self.call(|stream| make(&mut raw, stream))?;
        Ok(Owned { raw, destroy, cuda: self.clone() })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.allocator.unlist();
        self.allocator.release_spares();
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

    fn allocate(&self, place: Place, bytes: usize) -> Result<u64> {
        self.0.allocator.allocate(place, bytes).map_err(|failure| match place {
            _ if !failure.is_out_of_memory() => self.explain(failure),
            Place::Device => Error::OutOfMemory { bytes, place: self.properties().name },
            Place::Host => Error::OutOfMemory { bytes, place: "the host's pinned memory".into() },
        })
    }

    unsafe fn free(&self, place: Place, address: u64, bytes: usize) {
        // SAFETY: as the caller promises.
        unsafe { self.0.allocator.free(place, address, bytes) }
    }

    unsafe fn copy_now(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges until the wait is over.
        unsafe { self.copy(from, to, bytes) }?;
        self.synchronize()
    }

    unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges. The driver knows each one's side by its address.
        self.call(|stream| unsafe { driver!(cuMemcpyAsync(to, from, bytes, stream)) })
    }

    unsafe fn fill(&self, to: u64, bytes: usize, value: u8) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        self.call(|stream| unsafe { driver!(cuMemsetD8Async(to, value, bytes, stream)) })
    }

    unsafe fn launch(&self, call: &Call) -> Result<()> {
        let _entered = self.0.context.enter()?;
        let function = self.0.context.function(call).or_else(|error| match error {
            Error::OutOfMemory { .. } => {
                self.0.allocator.release_listed_spares();
                self.0.context.function(call)
            }
            // After a crash no module loads, through no fault of its own.
            Error::Jit { .. } | Error::Driver { .. } => {
                // SAFETY: the stream is alive.
                match unsafe { driver!(cuStreamQuery(self.0.stream)) } {
                    Err(failure) if failure.is_crash() => Err(self.explain(failure)),
                    _ => Err(error),
                }
            }
            _ => Err(error),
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
        // SAFETY: the first only writes the handle, and the second is given that handle once.
        let event = || unsafe {
            self.create(
                |raw, _| driver!(cuEventCreate(raw, 0)),
                |raw| driver!(cuEventDestroy_v2(raw)),
            )
        };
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
        let graph = self.0.allocator.undisturbed(|| {
            // SAFETY: the stream is alive.
            self.call(|stream| unsafe { driver!(cuStreamBeginCapture_v2(stream, mode)) })?;
            let outcome = work();
            // SAFETY: as above, and the graph is destroyed once.
            let graph = unsafe {
                self.create(
                    |raw, stream| driver!(cuStreamEndCapture(stream, raw)),
                    |raw| driver!(cuGraphDestroy(raw)),
                )
            };
            outcome.and(graph)
        })?;
        // SAFETY: the graph is alive, and its executable form is destroyed once.
        let executable = unsafe {
            self.create(
                |raw, _| driver!(cuGraphInstantiateWithFlags(raw, graph.raw, 0)),
                |raw| driver!(cuGraphExecDestroy(raw)),
            )
        }?;
        Ok(Box::new(move || {
            let Owned { raw, cuda, .. } = &executable;
            // SAFETY: whoever captured the graph keeps its memory alive.
            cuda.call(|stream| unsafe { driver!(cuGraphLaunch(*raw, stream)) })
        }))
    }
}
