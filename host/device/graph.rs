//! Recorded work, replayed without the host's cost for each call.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::backend::Replay;
use crate::{Gpu, Result};

/// Queued calls that [`Gpu::capture`] recorded: a CUDA graph, or its like on the emulator.
pub struct Graph {
    replay: Replay,
    gpu: Gpu,
}

impl Gpu {
    /// Records the calls that `work` queues on this stream, without running them.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let (mut x, mut norm) = (gpu.zeros::<f32>(2)?, gpu.zeros(1)?);
    /// // SAFETY: the call only queues, on this one thread, and both buffers outlive the graph.
    /// let graph = unsafe { gpu.capture(|| gpu.norm_into(&x, &mut norm)) }?;
    ///
    /// gpu.upload_to(&[3.0, 4.0], &mut x)?;
    /// graph.launch()?;
    /// assert_eq!(gpu.download(&norm)?, [5.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    ///
    /// # Safety
    /// Until this returns, no other thread uses the stream, and `work` only queues: it does not wait,
    /// upload, download, launch a graph, or make or drop a buffer. Whenever the graph is launched,
    /// `work` itself could be called: all that it used is alive, nothing borrows what it wrote, and
    /// nothing mutably borrows what it read. Other threads may be using its plans.
    pub unsafe fn capture(&self, mut work: impl FnMut() -> Result<()>) -> Result<Graph> {
        // The capture must end even if `work` panics, or the stream would never run anything again.
        let mut panic = None;
        let mut guarded = || {
            catch_unwind(AssertUnwindSafe(&mut work)).unwrap_or_else(|payload| {
                panic = Some(payload);
                Ok(())
            })
        };
        // SAFETY: as the caller promises.
        let replay = self.stream.run(|backend| unsafe { backend.capture(&mut guarded) });
        if let Some(payload) = panic {
            resume_unwind(payload);
        }
        Ok(Graph { replay: replay?, gpu: self.clone() })
    }
}

impl Graph {
    /// Queues the recorded work on the stream that recorded it.
    pub fn launch(&self) -> Result<()> {
        // Another thread's call may be between two steps that pass data through working memory.
        let _turn = self.gpu.stream.turn.lock();
        self.gpu.stream.run(|_| (self.replay)())
    }
}
