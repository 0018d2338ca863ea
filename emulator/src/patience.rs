//! Tells an endless wait from a wait for a block that another core is still working on.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// How many atomic operations in a row may repeat themselves before a block counts as stuck. It is
/// a count and not a time, so that a pause in a debugger does no harm.
pub(crate) const PATIENCE: u32 = 1 << 25;

/// From this many on, a core only waits. The count stays here while any other core works.
const IDLE: u32 = PATIENCE / 2;

thread_local! {
    static REPEATS: Cell<u32> = const { Cell::new(0) };
    /// The cores of the running launch that have neither ended nor become idle.
    static WORKING: RefCell<Arc<AtomicU64>> = RefCell::default();
}

/// Runs `work` as one of the cores that `working` already counts.
pub(crate) fn as_one_of(working: &Arc<AtomicU64>, work: impl FnOnce()) {
    WORKING.set(working.clone());
    work();
    progress();
    working.fetch_sub(1, Ordering::SeqCst);
}

/// Notes that the running block has done something besides wait.
#[inline]
pub(crate) fn progress() {
    if REPEATS.replace(0) >= IDLE {
        WORKING.with_borrow(|working| working.fetch_add(1, Ordering::SeqCst));
    }
}

/// Notes that an atomic operation found nothing new, and says whether the block is stuck.
pub(crate) fn runs_out() -> bool {
    let mut repeats = REPEATS.get() + 1;
    if repeats >= IDLE {
        WORKING.with_borrow(|working| {
            if repeats == IDLE {
                working.fetch_sub(1, Ordering::SeqCst);
            } else if working.load(Ordering::SeqCst) > 0 {
                repeats = IDLE;
            }
        });
    }
    REPEATS.set(repeats);
    repeats > PATIENCE
}
