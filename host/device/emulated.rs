//! The emulator as a stream: device memory is the host's, and work runs as it is queued.

use std::alloc::{self, Layout};
use std::ptr::{self, with_exposed_provenance_mut as pointer};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::backend::{Backend, Call, Place, Replay, copy_on_host};
use crate::{Error, Properties, Result};

/// How the emulator behaves.
#[derive(Clone, Copy, Debug)]
pub struct Emulation {
    /// Chooses the order in which blocks, and the threads of a block, take their turns.
    pub seed: u64,
    /// The most shared memory for one block. The default, 99 KB, is the least of any supported GPU.
    pub max_shared_bytes: u32,
}

impl Default for Emulation {
    fn default() -> Self {
        Self { seed: 0, max_shared_bytes: 99 << 10 }
    }
}

#[derive(Clone)]
pub(super) struct Emulated {
    emulation: Emulation,
    /// Held through each operation, which puts them in order. It has a list during a capture.
    recording: Arc<Mutex<Option<Vec<Replay>>>>,
}

impl Emulated {
    pub fn new(emulation: Emulation) -> Self {
        Self { emulation, recording: Arc::default() }
    }

    fn queue(&self, operation: Replay) -> Result<()> {
        match &mut *self.recording.lock() {
            Some(operations) => operations.push(operation),
            None => operation()?,
        }
        Ok(())
    }

    /// Runs an operation that a graph cannot hold.
    fn outside_capture<T>(&self, operation: impl FnOnce() -> T) -> Result<T> {
        let recording = self.recording.lock();
        if recording.is_some() {
            return Err(Error::invalid(
                "work",
                "a wait or another graph",
                "a graph holds only queued calls",
            ));
        }
        Ok(operation())
    }
}

fn layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes, 256).ok()
}

impl Backend for Emulated {
    fn properties(&self) -> Properties {
        let max_shared_bytes = self.emulation.max_shared_bytes;
        Properties {
            name: "CPU emulator".into(),
            emulated: true,
            compute_capability: (9, 0),
            multiprocessors: 4,
            max_shared_bytes,
        }
    }

    fn sibling(&self) -> Result<Box<dyn Backend>> {
        Ok(Box::new(Self::new(self.emulation)))
    }

    fn allocate(&self, _: Place, bytes: usize) -> Result<u64> {
        // SAFETY: `bytes` is not zero.
        let memory =
            layout(bytes).map_or(ptr::null_mut(), |layout| unsafe { alloc::alloc(layout) });
        if memory.is_null() {
            return Err(Error::OutOfMemory { bytes, place: "the emulator".into() });
        }
        // As an `f32` or `f64` this is a NaN, so that a test notices what a kernel left unwritten.
        // SAFETY: just allocated.
        unsafe { memory.write_bytes(0xFF, bytes) };
        Ok(memory.expose_provenance() as u64)
    }

    unsafe fn free(&self, _: Place, address: u64, bytes: usize) {
        // SAFETY: `allocate` made it with this layout, and work on it ended as it was queued.
        unsafe { alloc::dealloc(pointer(address as usize), layout(bytes).unwrap_unchecked()) }
    }

    unsafe fn copy_now(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the ranges, and the lock keeps kernels off them.
        self.outside_capture(|| unsafe { copy_on_host(from, to, bytes) })
    }

    unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        self.queue(Box::new(move || {
            // SAFETY: as in `copy_now`.
            unsafe { copy_on_host(from, to, bytes) };
            Ok(())
        }))
    }

    unsafe fn fill(&self, to: u64, bytes: usize, value: u8) -> Result<()> {
        self.queue(Box::new(move || {
            // SAFETY: as in `copy_now`.
            unsafe { pointer::<u8>(to as usize).write_bytes(value, bytes) };
            Ok(())
        }))
    }

    unsafe fn launch(&self, call: &Call) -> Result<()> {
        let launch = warpsmith_emulator::Launch {
            kernel: call.symbol,
            grid: call.launch.grid.map(|blocks| blocks as u32),
            block: call.launch.block.map(|threads| threads as u32),
            dynamic_shared_bytes: call.launch.shared_bytes as u32,
            max_shared_bytes: self.emulation.max_shared_bytes,
            seed: self.emulation.seed,
        };
        let thread = (call.on_cpu)();
        self.queue(Box::new(move || {
            warpsmith_emulator::run(&launch, &thread).map_err(Error::KernelFault)
        }))
    }

    fn synchronize(&self) -> Result<()> {
        self.outside_capture(|| ())
    }

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        let start = Instant::now();
        work().map(|()| start.elapsed())
    }

    unsafe fn capture(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Replay> {
        *self.recording.lock() = Some(Vec::new());
        let outcome = work();
        let operations = self.recording.lock().take().unwrap_or_default();
        let stream = self.clone();
        outcome?;
        Ok(Box::new(move || {
            stream.outside_capture(|| operations.iter().try_for_each(|operation| operation()))?
        }))
    }
}
