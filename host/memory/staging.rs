//! Large uploads and downloads, in pieces that several threads pass through pinned memory.
//!
//! The driver stages ordinary memory too, but on one core, which copies far slower than the bus.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::{iter, thread};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::device::{Backend, copy_on_host};
use crate::{Gpu, Result};

/// On an H100's host, 128 MiB go up in 4.6 ms with these, and in 16.3 by the driver alone. Pieces of
/// 1 MiB take 6.2, and 12 threads gain nothing.
const MAX_PIECE_BYTES: usize = 2 << 20;
const MAX_THREADS: usize = 8;
/// 4 MiB go up in 0.28 ms with these, 0.31 with half the size and 0.54 with a quarter.
const MIN_PIECE_BYTES: usize = 512 << 10;

/// The threads that help a caller. To start them for each copy would cost a third of one of 8 MiB.
static HELPERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let count = NonZero::new(cores.min(MAX_THREADS) - 1)?;
    let builder = ThreadPoolBuilder::new().thread_name(|_| "warpsmith-copy".into());
    builder.num_threads(count.get()).build().ok()
});

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Up,
    Down,
}

impl Direction {
    /// The driver takes copies below this. For 1 MB it needs 104 us up and 161 down, and a stage 108 and 101.
    fn min_bytes(self) -> usize {
        match self {
            Self::Up => MAX_PIECE_BYTES,
            Self::Down => 256 << 10,
        }
    }
}

/// A copy whose pieces go to whichever thread is free.
struct Pieces {
    direction: Direction,
    ends: [u64; 2],
    bytes: usize,
    each: usize,
    taken: AtomicUsize,
}

impl Gpu {
    /// Copies `bytes` from the first of the addresses `ends` to the second, and waits.
    ///
    /// # Safety
    /// As for [`Backend::copy_now`] on this stream's `backend`. Going up, the source is the host's, and
    /// going down, the target is.
    pub(super) unsafe fn carry(
        &self,
        backend: &dyn Backend,
        direction: Direction,
        ends: [u64; 2],
        bytes: usize,
    ) -> Result<()> {
        if bytes < direction.min_bytes() {
            // SAFETY: as the caller promises.
            return unsafe { backend.copy_now(ends[0], ends[1], bytes) };
        }
        // Waking a thread costs what it would gain on less than this.
        let pool = (bytes >= MAX_PIECE_BYTES).then(|| HELPERS.as_ref()).flatten();
        let threads = 1 + pool.map_or(0, ThreadPool::current_num_threads);
        let each = bytes.div_ceil(threads).next_multiple_of(4096);
        let each = each.clamp(MIN_PIECE_BYTES, MAX_PIECE_BYTES);
        let pieces = Arc::new(Pieces { direction, ends, bytes, each, taken: 0.into() });

        // Not a scope: waiting in one, a caller's own rayon thread would run other jobs amid this call.
        let (report, reports) = mpsc::channel();
        for pool in iter::repeat_n(pool, threads.min(bytes.div_ceil(each)) - 1).flatten() {
            let (gpu, pieces, report) = (self.clone(), pieces.clone(), report.clone());
            pool.spawn(move || {
                // SAFETY: as the caller promises, who waits until `report` is dropped.
                let outcome = gpu.stream.run(|backend| unsafe { pieces.work(&gpu, backend) });
                // The stream must not outlive its owner's last handle.
                drop(gpu);
                let _ = report.send(outcome);
            });
        }
        drop(report);
        // SAFETY: as the caller promises.
        let own = unsafe { pieces.work(self, backend) };
        reports.into_iter().fold(own, Result::and)
    }
}

impl Pieces {
    /// Copies pieces until none is left.
    ///
    /// # Safety
    /// As for [`Gpu::carry`].
    unsafe fn work(&self, gpu: &Gpu, backend: &dyn Backend) -> Result<()> {
        gpu.stages.lend(gpu, MAX_PIECE_BYTES, |stage| {
            let stage = stage.view().address();
            let next = || self.taken.fetch_add(self.each, Ordering::Relaxed);
            for start in iter::repeat_with(next).take_while(|&start| start < self.bytes) {
                let [from, to] = self.ends.map(|end| end + start as u64);
                let len = self.each.min(self.bytes - start);
                // SAFETY: the piece and the stage are this thread's alone, and no copy outlasts its call.
                unsafe {
                    match self.direction {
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
    }
}
