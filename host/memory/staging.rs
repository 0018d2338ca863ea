//! Large uploads and downloads, in pieces that several threads pass through pinned memory.
//!
//! The driver stages ordinary memory too, but on one core, which copies far slower than the bus.

use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, panic, thread};

use crate::device::{Backend, copy_on_host};
use crate::{Gpu, Result};

/// On an H100's host, 128 MiB go up in 4.7 ms with these, and in 16.3 by the driver alone. Pieces of
/// 512 KiB take 7.5. Those of 1 MiB take 6.8 with 4 threads, and 6.1 with 14.
const PIECE_BYTES: usize = 2 << 20;
const MAX_THREADS: usize = 8;
/// Below this, starting threads costs what they gain: 4 MiB took 0.44 to 0.60 ms with two, and 0.44 with none.
const MIN_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Up,
    Down,
}

impl Gpu {
    /// Copies `bytes` between the addresses `from` and `to`, and waits.
    ///
    /// # Safety
    /// As for [`Backend::copy_now`] on this stream's `backend`. Going up, `from` is the host's, and
    /// going down, `to` is.
    pub(super) unsafe fn carry(
        &self,
        backend: &dyn Backend,
        direction: Direction,
        [from, to]: [u64; 2],
        bytes: usize,
    ) -> Result<()> {
        static CORES: LazyLock<usize> =
            LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
        if bytes < MIN_BYTES || *CORES == 1 {
            // SAFETY: as the caller promises.
            return unsafe { backend.copy_now(from, to, bytes) };
        }
        let taken = AtomicUsize::new(0);
        on_threads((bytes / PIECE_BYTES).min(MAX_THREADS).min(*CORES), || {
            self.stages.lend(self, PIECE_BYTES, |stage| {
                let stage = stage.view().address();
                let next = || taken.fetch_add(PIECE_BYTES, Ordering::Relaxed);
                for start in iter::repeat_with(next).take_while(|&start| start < bytes) {
                    let ([from, to], len) =
                        ([from, to].map(|it| it + start as u64), PIECE_BYTES.min(bytes - start));
                    // SAFETY: the piece and the stage are this thread's alone, and no copy outlasts its call.
                    unsafe {
                        match direction {
                            Direction::Up => {
                                copy_on_host(from, stage, len);
                                backend.copy_now(stage, to, len)?;
                            }
                            Direction::Down => {
                                backend.copy_now(from, stage, len)?;
                                copy_on_host(stage, to, len);
                            }
                        }
                    }
                }
                Ok(())
            })
        })
    }
}

/// Runs `work` on this thread, and on as many of `count - 1` others as can be started.
fn on_threads(count: usize, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let start = |_| thread::Builder::new().spawn_scoped(scope, &work).ok();
        let others: Vec<_> = (1..count).filter_map(start).collect();
        work()?;
        others.into_iter().try_for_each(|other| {
            other.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
        })
    })
}
