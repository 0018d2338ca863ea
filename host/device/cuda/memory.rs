//! Taking memory from the driver, and giving it back.

use std::ptr;

use cust::sys;

use super::Queue;
use super::driver::{Failure, driver};
use crate::device::Place;

impl Queue {
    pub(super) fn allocate(&self, place: Place, bytes: usize) -> Result<u64, Failure> {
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
            self.ask_driver(place, bytes)
        })
    }

    /// # Safety
    /// It is a whole allocation of this stream, and nothing will queue work on it again.
    pub(super) unsafe fn free(&self, place: Place, address: u64, bytes: usize) {
        let unwanted = match place {
            Place::Device => self.spares.lock().keep(address, bytes),
            Place::Host => vec![address],
        };
        // SAFETY: as the caller promises, now or when it freed the others.
        unsafe { self.release(place, unwanted) }
    }

    pub(super) fn release_spares(&self) {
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
