//! Times a call by the GPU's own clock.

use std::fmt;

use anyhow::Result;
use warpsmith::{Buffer, Gpu, Pod};

use crate::Case;

/// The most calls in a batch, and the number in every batch of plain calls.
pub const MAX_CALLS: usize = 200;
/// A graph holds about this much work, so that its own launch is lost in it.
const BATCH_US: f64 = 4000.0;

pub struct Bench {
    pub gpu: Gpu,
    pub timed: bool,
}

pub struct Timing {
    /// The median for one call.
    pub us: f64,
    bytes: Option<usize>,
}

impl Timing {
    /// Notes the bytes that one call must read and write.
    pub fn moving(self, bytes: usize) -> Self {
        Self { bytes: Some(bytes), ..self }
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:10.2} us", self.us)?;
        self.bytes
            .map_or(Ok(()), |bytes| write!(formatter, " {:6.0} GB/s", bytes as f64 / self.us / 1e3))
    }
}

impl Bench {
    /// An output full of 0xFF bytes, so that a check notices what was not written.
    pub fn poisoned<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.gpu.zeros(len)?;
        buffer.view_mut().fill_bytes(0xFF)?;
        Ok(buffer)
    }

    /// Times a `call` that waits, by the host's clock, and returns what it made first.
    pub fn time_waiting<R>(
        &self,
        case: &Case,
        mut call: impl FnMut() -> warpsmith::Result<R>,
    ) -> Result<(Timing, R)> {
        case.finish()?;
        let (first, mut times) = (call()?, [f64::NAN; 9]);
        for time in times.iter_mut().filter(|_| self.timed) {
            let start = std::time::Instant::now();
            let _made = call()?;
            self.gpu.synchronize()?;
            *time = start.elapsed().as_secs_f64() * 1e6;
        }
        times.sort_by(f64::total_cmp);
        Ok((Timing { us: times[times.len() / 2], bytes: None }, first))
    }

    /// Times a queued `call`, which gets its place in the batch. Read all of the case's name first.
    ///
    /// A batch is replayed as a CUDA graph or, under `/stream`, is made of plain calls.
    pub fn time(
        &self,
        case: &Case,
        mut call: impl FnMut(usize) -> warpsmith::Result<()>,
    ) -> Result<Timing> {
        let (gpu, plain) = (&self.gpu, case.flag("stream"));
        case.finish()?;
        call(0)?;
        if !self.timed {
            return Ok(Timing { us: f64::NAN, bytes: None });
        }
        let rough = gpu.time(|| call(0))?.as_secs_f64() * 1e6;
        let calls =
            if plain { MAX_CALLS } else { ((BATCH_US / rough) as usize).clamp(1, MAX_CALLS) };
        let mut batch = || (0..calls).try_for_each(&mut call);
        // SAFETY: there is one thread, `call` only queues, and what it borrows outlives the graph.
        let graph = (!plain).then(|| unsafe { gpu.capture(&mut batch) }).transpose()?;
        let mut run = || graph.as_ref().map_or_else(&mut batch, |graph| graph.launch());

        let repeats = if rough > 10.0 * BATCH_US { 3 } else { 9 };
        let mut times = Vec::new();
        for _ in 0..repeats {
            // An untimed batch goes first, so that the GPU is busy while the host queues the timed one.
            if graph.is_some() && rough < BATCH_US {
                run()?;
            }
            times.push(gpu.time(&mut run)?);
        }
        times.sort();
        Ok(Timing { us: times[repeats / 2].as_secs_f64() * 1e6 / calls as f64, bytes: None })
    }
}
