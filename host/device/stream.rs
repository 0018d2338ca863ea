//! A backend that refuses all work once a kernel has failed on its device.

use std::sync::{Arc, OnceLock};

use super::Backend;
use crate::{Error, Result};

pub(crate) struct Stream {
    backend: Box<dyn Backend>,
    /// A crash ruins a CUDA context for good. The emulator does likewise, so that tests see it.
    ruin: Arc<OnceLock<Error>>,
}

impl Stream {
    pub fn new(backend: Box<dyn Backend>) -> Self {
        Self { backend, ruin: Arc::default() }
    }

    pub fn sibling(&self) -> Result<Self> {
        Ok(Self { backend: self.run(|backend| backend.sibling())?, ruin: self.ruin.clone() })
    }

    #[inline]
    pub fn run<T>(&self, operation: impl FnOnce(&dyn Backend) -> Result<T>) -> Result<T> {
        if let Some(cause) = self.ruin.get() {
            return Err(Error::Ruined(Box::new(cause.clone())));
        }
        operation(&*self.backend).inspect_err(|error| self.note(error))
    }

    /// Frees memory, ruined or not.
    ///
    /// # Safety
    /// It is a whole allocation of this stream, and nothing will queue work on it again.
    pub unsafe fn free(&self, address: u64, bytes: usize) {
        // SAFETY: as the caller promises.
        unsafe { self.backend.free(address, bytes) }
    }

    /// Like [`Self::free`], for mapped memory.
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn free_mapped(&self, address: u64, bytes: usize) {
        // SAFETY: as the caller promises.
        unsafe { self.backend.free_mapped(address, bytes) }
    }

    #[cold]
    fn note(&self, error: &Error) {
        if matches!(error, Error::KernelCrashed { .. } | Error::KernelFault(_)) {
            self.ruin.get_or_init(|| error.clone());
        }
    }
}
