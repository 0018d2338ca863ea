//! What CUDA and the emulator each supply. All logic above this is the same for both.

use std::ffi::c_void;
use std::ptr;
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

/// Where memory lies. The device reaches both.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Device,
    /// Pinned, and at the same address on both sides.
    Host,
}

/// Copies with the CPU.
///
/// # Safety
/// Both ranges are the host's, with exposed provenance, and nothing else is at work on them.
pub(crate) unsafe fn copy_on_host(from: u64, to: u64, bytes: usize) {
    let [from, to] =
        [from, to].map(|address| ptr::with_exposed_provenance_mut::<u8>(address as usize));
    // SAFETY: as the caller promises.
    unsafe { ptr::copy(from, to, bytes) }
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

    /// Memory of any content, aligned to 256 bytes. `bytes` is not zero.
    fn allocate(&self, place: Place, bytes: usize) -> Result<u64>;

    /// Frees an allocation. Work that is already queued may go on using it.
    unsafe fn free(&self, place: Place, address: u64, bytes: usize);

    /// [`Self::copy`] that is over when it returns. Either side may be any memory of the host's.
    unsafe fn copy_now(&self, from: u64, to: u64, bytes: usize) -> Result<()>;

    unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<()>;

    unsafe fn fill(&self, to: u64, bytes: usize, value: u8) -> Result<()>;

    unsafe fn launch(&self, call: &Call) -> Result<()>;

    fn synchronize(&self) -> Result<()>;

    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration>;

    /// Records what `work` queues, instead of running it.
    unsafe fn capture(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Replay>;
}
