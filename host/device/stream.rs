//! A backend that refuses all work once a kernel has failed on its device.

use std::sync::{Arc, OnceLock};

use parking_lot::ReentrantMutex;

use super::{Backend, Place};
use crate::{Error, Result};

pub(crate) struct Stream {
    backend: Box<dyn Backend>,
    /// A crash ruins a CUDA context for good. The emulator does likewise, so that tests see it.
    ruin: Arc<OnceLock<Error>>,
    /// Held by a thread whose next operations must follow one another: see `Exclusive`.
    pub(super) turn: ReentrantMutex<()>,
}

impl Stream {
    pub fn new(backend: Box<dyn Backend>) -> Self {
        Self { backend, ruin: Arc::default(), turn: ReentrantMutex::default() }
    }

    pub fn sibling(&self) -> Result<Self> {
        Ok(Self { ruin: self.ruin.clone(), ..Self::new(self.run(|backend| backend.sibling())?) })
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
    pub unsafe fn free(&self, place: Place, address: u64, bytes: usize) {
        // SAFETY: as the caller promises.
        unsafe { self.backend.free(place, address, bytes) }
    }

    #[cold]
    fn note(&self, error: &Error) {
        if matches!(error, Error::KernelCrashed { .. } | Error::KernelFault(_)) {
            self.ruin.get_or_init(|| error.clone());
        }
    }
}
