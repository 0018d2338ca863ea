//! Taking memory from the driver, and giving it back.

use std::ptr;
use std::sync::Arc;

use cust::sys::{self, CUstream};
use parking_lot::Mutex;

use super::context::Context;
use super::driver::{Failure, driver};
use super::spares::Spares;
use crate::device::Place;

/// One stream's allocator. It is used only while that stream is alive.
pub struct Allocator {
    stream: CUstream,
    context: Arc<Context>,
    spares: Mutex<Spares>,
}

// SAFETY: the driver lets any thread use a stream.
unsafe impl Send for Allocator {}
// SAFETY: as above.
unsafe impl Sync for Allocator {}

/// The allocators whose spares go when any stream of their context runs out of memory.
///
/// Releasing spares waits for their stream, which would spoil a capture. So a stream leaves the list
/// while it captures, and a caller's stream, which other code may be capturing, is never on it.
static LISTED: Mutex<Vec<Arc<Allocator>>> = Mutex::new(Vec::new());

impl Allocator {
    pub fn new(context: Arc<Context>, stream: CUstream) -> Arc<Self> {
        Arc::new(Self { stream, spares: Spares::new(context.memory_bytes).into(), context })
    }

    pub fn list(self: &Arc<Self>) {
        LISTED.lock().push(self.clone());
    }

    /// Returns whether it was listed. From then on no other stream waits for this one.
    pub fn unlist(self: &Arc<Self>) -> bool {
        LISTED.lock().extract_if(.., |listed| Arc::ptr_eq(listed, self)).count() > 0
    }

    /// Runs `work` with this allocator off the list.
    pub fn undisturbed<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        let was_listed = self.unlist();
        let outcome = work();
        if was_listed {
            self.list();
        }
        outcome
    }

    pub fn allocate(&self, place: Place, bytes: usize) -> Result<u64, Failure> {
        if place == Place::Device
            && let Some(address) = self.spares.lock().take(bytes)
        {
            return Ok(address);
        }
        self.ask_driver(place, bytes).or_else(|failure| {
            if !failure.is_out_of_memory() {
                return Err(failure);
            }
            self.release_spares();
            self.release_listed_spares();
            self.ask_driver(place, bytes)
        })
    }

    /// Releases the spares of the context's listed streams. That spoils no capture, on this stream or another.
    pub fn release_listed_spares(&self) {
        // The lock is held throughout, which keeps those streams alive and out of captures.
        for other in LISTED.lock().iter().filter(|other| other.context.is(&self.context)) {
            other.release_spares();
        }
    }

    /// # Safety
    /// It is a whole allocation of this stream, and nothing will queue work on it again.
    pub unsafe fn free(&self, place: Place, address: u64, bytes: usize) {
        let unwanted = match place {
            Place::Device => self.spares.lock().keep(address, bytes),
            Place::Host => vec![address],
        };
        // SAFETY: as the caller promises, now or when it freed the others.
        unsafe { self.release(place, unwanted) }
    }

    pub fn release_spares(&self) {
        let spares = self.spares.lock().take_all();
        // SAFETY: they were freed, and no one has taken them since.
        unsafe { self.release(Place::Device, spares) }
    }

    fn ask_driver(&self, place: Place, bytes: usize) -> Result<u64, Failure> {
        let (mut address, mut memory, _entered) = (0, ptr::null_mut(), self.context.enter()?);
        // SAFETY: a context is current, and each call only writes the address.
        unsafe {
            match place {
                Place::Device => driver!(cuMemAlloc_v2(&mut address, bytes)).map(|()| address),
                Place::Host => {
                    driver!(cuMemHostAlloc(&mut memory, bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP))
                        .map(|()| memory.expose_provenance() as u64)
                }
            }
        }
    }

    /// Waits for the stream, and hands `addresses` back to the driver.
    ///
    /// If the wait fails the memory stays, since work may still be using it. A crash that shows here
    /// shows again in the next call.
    ///
    /// # Safety
    /// As for [`Self::free`].
    unsafe fn release(&self, place: Place, addresses: Vec<u64>) {
        for address in addresses {
            // SAFETY: the allocation is ours, and after the wait no work that uses it is left.
            let _ = self.context.enter().and_then(|_entered| unsafe {
                driver!(cuStreamSynchronize(self.stream))?;
                match place {
                    Place::Device => driver!(cuMemFree_v2(address)),
                    Place::Host => {
                        driver!(cuMemFreeHost(ptr::with_exposed_provenance_mut(address as usize)))
                    }
                }
            });
        }
    }
}
