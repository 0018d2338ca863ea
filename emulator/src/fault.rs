//! What the emulator reports, and how a report leaves the thread that caused it.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, Location};
use std::sync::Once;

/// The mistakes that stop a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FaultKind {
    /// The kernel panicked.
    #[error("panic")]
    Panic,
    /// An access lies outside its view.
    #[error("access out of bounds")]
    OutOfBounds,
    /// An address is not a multiple of the access's width.
    #[error("misaligned access")]
    Misaligned,
    /// A thread read shared memory that nothing had written.
    #[error("read of unwritten shared memory")]
    UnwrittenRead,
    /// Two accesses to shared memory conflict, and no barrier orders them.
    #[error("race on shared memory")]
    Race,
    /// Some threads never reach a barrier or warp collective, or reach it at different places.
    #[error("divergent threads")]
    Divergence,
    /// A block does nothing but poll atomics that nothing changes.
    #[error("endless wait")]
    Stall,
    /// The block needs more shared memory than it may have.
    #[error("too much shared memory")]
    SharedMemoryFull,
}

/// A mistake in a kernel, with the thread and the source line that made it.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{kind} in kernel `{kernel}`, block {block:?}, thread {thread:?}, at {file}:{line}: {detail}"
)]
#[non_exhaustive]
pub struct Fault {
    /// Which check failed.
    pub kind: FaultKind,
    /// The kernel's name.
    pub kernel: &'static str,
    /// The block's index in the grid.
    pub block: [u32; 3],
    /// The thread's index in the block.
    pub thread: [u32; 3],
    /// The source file.
    pub file: String,
    /// The line in `file`.
    pub line: u32,
    /// The particulars, or a panic's message.
    pub detail: String,
}

/// A fault, as far as the code that finds it knows.
pub(crate) struct Finding {
    pub kind: FaultKind,
    pub file: String,
    pub line: u32,
    pub detail: String,
}

thread_local! {
    static LAST_PANIC: Cell<Option<Finding>> = const { Cell::new(None) };
}

impl Finding {
    pub fn new(kind: FaultKind, at: &Location, detail: String) -> Self {
        Self { kind, file: at.file().to_owned(), line: at.line(), detail }
    }

    /// What ended a thread that unwound with `payload`.
    pub fn from_unwind(payload: Box<dyn Any + Send>) -> Self {
        payload.downcast().map(|finding| *finding).unwrap_or_else(|_| {
            let unseen = || "the program's own panic hook has the message".to_owned();
            let unknown =
                || Self { kind: FaultKind::Panic, file: "?".into(), line: 0, detail: unseen() };
            LAST_PANIC.take().unwrap_or_else(unknown)
        })
    }
}

/// Stops the running kernel, and blames the caller's source line.
#[cold]
#[track_caller]
pub fn report(kind: FaultKind, detail: String) -> ! {
    if cfg!(panic = "abort") {
        // Nothing can come back as an error, so at least say why the process ends.
        panic!("{kind}: {detail}");
    }
    panic::resume_unwind(Box::new(Finding::new(kind, Location::caller(), detail)))
}

/// Only a panic hook is told where a panic happened. This one takes note, and calls the previous one.
pub(crate) fn watch_panics() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let message = info.payload_as_str().unwrap_or_default().to_owned();
            let finding = info.location().map(|at| Finding::new(FaultKind::Panic, at, message));
            // A thread that is being torn down has no slot, and runs no kernel.
            let _ = LAST_PANIC.try_with(|slot| slot.set(finding));
            previous(info);
        }));
    });
}
