//! The process's allocator, which counts what is live and can starve the emulator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

/// Bytes that the emulator holds as device memory, which alone is aligned to 256.
pub static EMULATED: AtomicUsize = AtomicUsize::new(0);
/// All other bytes.
pub static HOST: AtomicUsize = AtomicUsize::new(0);
/// The allocations that the emulator may still make.
static RATION: AtomicUsize = AtomicUsize::new(usize::MAX);
/// The most that [`EMULATED`] may reach.
static CEILING: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Runs `work` with an emulator that has only so many `bytes` free.
pub fn confined<R>(bytes: usize, work: impl FnOnce() -> R) -> R {
    CEILING.store(EMULATED.load(SeqCst) + bytes, SeqCst);
    let outcome = work();
    CEILING.store(usize::MAX, SeqCst);
    outcome
}

/// Runs `work` with an emulator that runs out of memory after so many `allocations`.
pub fn rationed<R>(allocations: usize, work: impl FnOnce() -> R) -> R {
    RATION.store(allocations, SeqCst);
    let outcome = work();
    RATION.store(usize::MAX, SeqCst);
    outcome
}

#[global_allocator]
static HEAP: Counting = Counting;

struct Counting;

fn count(layout: Layout) -> &'static AtomicUsize {
    if layout.align() == 256 { &EMULATED } else { &HOST }
}

// SAFETY: it refuses, or leaves the work to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() == 256
            && (EMULATED.load(SeqCst) + layout.size() > CEILING.load(SeqCst)
                || RATION.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_err())
        {
            return std::ptr::null_mut();
        }
        count(layout).fetch_add(layout.size(), SeqCst);
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        count(layout).fetch_sub(layout.size(), SeqCst);
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(memory, layout) }
    }
}
