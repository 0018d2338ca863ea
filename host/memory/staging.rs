//! Large uploads and downloads, in pieces that several threads pass through pinned memory.
//!
//! The driver stages ordinary memory too, but on one core, which copies far slower than the bus.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::{iter, thread};

use parking_lot::RwLock;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::device::{Backend, copy_on_host};
use crate::{Error, Gpu, Result};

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
    /// A helper holds it while it works. The caller takes it away at the end, which waits for those alone:
    /// the others may be stuck behind another stream's work.
    gpu: RwLock<Option<Gpu>>,
    /// The first error of any helper.
    failure: OnceLock<Error>,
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
        let (taken, gpu, failure) = (0.into(), Some(self.clone()).into(), OnceLock::new());
        let pieces = Arc::new(Pieces { direction, ends, bytes, each, taken, gpu, failure });

        // Not a scope: waiting in one, a caller's own rayon thread would run other jobs amid this call.
        for pool in iter::repeat_n(pool, threads.min(bytes.div_ceil(each)) - 1).flatten() {
            let pieces = pieces.clone();
            // SAFETY: as the caller promises, until the `Gpu` is taken away below.
            pool.spawn(move || unsafe { pieces.help() });
        }
        // SAFETY: as the caller promises.
        let own = unsafe { pieces.work(self, backend) };
        *pieces.gpu.write() = None;
        pieces.failure.get().cloned().map_or(own, Err)
    }
}

impl Pieces {
    /// Joins in, unless the copy is over.
    ///
    /// # Safety
    /// As for [`Gpu::carry`], for as long as `self.gpu` is there.
    unsafe fn help(&self) {
        if let Some(Some(gpu)) = self.gpu.try_read().as_deref()
            // SAFETY: as the caller promises.
            && let Err(error) = gpu.stream.run(|backend| unsafe { self.work(gpu, backend) })
        {
            self.failure.get_or_init(|| error);
        }
    }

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

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_copy_does_not_wait_for_helpers_that_are_busy_elsewhere() -> Result<()> {
        static ELSEWHERE: RwLock<()> = RwLock::new(());
        let (_busy, (started, starts)) = (ELSEWHERE.write(), mpsc::channel());
        if let Some(pool) = &*HELPERS {
            pool.spawn_broadcast(move |_| {
                started.send(()).unwrap();
                drop(ELSEWHERE.read());
            });
            starts.iter().take(pool.current_num_threads()).for_each(drop);
        }
        let (done, outcome) = mpsc::channel();
        thread::spawn(move || {
            let (gpu, values) = (Gpu::emulated(), vec![7_u8; 2 * MAX_PIECE_BYTES]);
            done.send(gpu.upload(&values).and_then(|buffer| Ok(gpu.download(&buffer)? == values)))
        });
        assert!(outcome.recv_timeout(Duration::from_secs(60)).expect("the copy is stuck")?);
        Ok(())
    }
}
