//! What CUDA and the emulator each supply. All logic above this is the same for both.

use std::ffi::c_void;
use std::time::Duration;

use crate::{Launch, Properties, Ptx, Result};

/// One launch, already checked, in the forms that both devices need.
#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub(crate) struct Call<'a> {
    pub ptx: &'static Ptx,
    pub symbol: &'static str,
    pub launch: Launch,
    /// The address of each argument.
    pub arguments: &'a [*mut c_void],
    /// Makes one thread's work, with its own copy of the arguments.
    pub on_cpu: &'a dyn Fn() -> Box<dyn Fn() + Send + Sync>,
}

/// Queues a recorded piece of work again.
pub(crate) type Replay = Box<dyn Fn() -> Result<()> + Send + Sync>;

/// A stream. Each operation takes effect after those before it, whichever thread asked for them.
///
/// # Safety
/// The unsafe methods ask that every address range lies in live memory of this stream's device.
pub(crate) trait Backend: Send + Sync {
    fn properties(&self) -> Properties;

    /// A new stream on the same device.
    fn sibling(&self) -> Result<Box<dyn Backend>>;

    /// Unwritten memory, aligned to 256 bytes. `bytes` is not zero.
    fn allocate(&self, bytes: usize) -> Result<u64>;

    /// Frees an allocation once the queued work is done with it.
    unsafe fn free(&self, address: u64, bytes: usize);

    /// Like [`Self::allocate`], in the host's memory: both sides reach it at the same address.
    fn allocate_mapped(&self, bytes: usize) -> Result<u64> {
        self.allocate(bytes)
    }

    /// Like [`Self::free`], for [`Self::allocate_mapped`].
    unsafe fn free_mapped(&self, address: u64, bytes: usize) {
        // SAFETY: as the caller promises.
        unsafe { self.free(address, bytes) }
    }

    /// Returns once `from` may be reused.
    unsafe fn upload(&self, from: &[u8], to: u64) -> Result<()>;

    /// Returns once `to` is filled.
    unsafe fn download(&self, from: u64, to: &mut [u8]) -> Result<()>;

    unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<()>;

    unsafe fn fill(&self, to: u64, bytes: usize, value: u8) -> Result<()>;

    unsafe fn launch(&self, call: &Call) -> Result<()>;

    fn synchronize(&self) -> Result<()>;

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration>;

    /// Records what `work` queues, instead of running it.
    unsafe fn capture(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Replay>;
}
