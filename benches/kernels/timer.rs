//! Times a call by the GPU's own clock.

use std::fmt;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use warpsmith::{Buffer, Gpu, Pod, ViewMut};

use crate::Case;

/// The most calls in a batch, and the number in every batch of plain calls.
const MAX_CALLS: usize = 200;
/// A graph holds about this much work, so that its own launch is lost in it.
const BATCH_US: f64 = 4000.0;
/// The same two for a quick run. benches/sweep/timing.py gives the peers the same.
const QUICK: (usize, f64) = (50, 500.0);
/// A quick run's input repeats after this many elements. It is prime, so that rows differ.
const PERIOD: usize = 65_537;

pub struct Bench {
    pub gpu: Gpu,
    pub timed: bool,
    /// Time matters more than proof: inputs come from [`Self::input`], and no output is checked.
    pub quick: bool,
}

pub struct Timing {
    /// The median for one call.
    pub us: f64,
    bytes: Option<usize>,
}

impl Timing {
    pub fn new(us: f64) -> Self {
        Self { us, bytes: None }
    }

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

    /// `len` elements on the device. A quick run makes only the first few, and repeats them there.
    pub fn input<T: Pod + Send>(
        &self,
        len: usize,
        element: impl Fn(usize) -> T + Send + Sync,
    ) -> Result<Buffer<T>> {
        if !self.quick || len <= PERIOD {
            return Ok(self
                .gpu
                .upload(&(0..len).into_par_iter().map(element).collect::<Vec<_>>())?);
        }
        let (mut buffer, mut made) = (self.gpu.zeros(len)?, PERIOD);
        let first: Vec<_> = (0..PERIOD).into_par_iter().map(element).collect();
        self.gpu.upload_to(&first, buffer.slice_mut(..made)?)?;
        while made < len {
            let more = made.min(len - made);
            let (source, target) = buffer.view_mut().split_at(made)?;
            self.gpu.copy_into(source.view().slice(..more)?, target.slice(..more)?)?;
            made += more;
        }
        if self.timed && len * size_of::<T>() >= 1 << 26 {
            // For some milliseconds after gigabytes were freed, memory is up to a fifth slower.
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        Ok(buffer)
    }

    /// Fails unless the output is `right`. A quick run does not ask.
    pub fn check(&self, right: impl FnOnce() -> Result<bool>) -> Result<()> {
        ensure!(self.quick || right()?, "the output differs from the CPU's");
        Ok(())
    }

    /// Times the `queued` form of a call or, under `/waiting`, the form that allocates. Either way,
    /// `output` then holds the result.
    pub fn time_either<T: Pod>(
        &self,
        case: &Case,
        output: &mut Buffer<T>,
        mut queued: impl FnMut(ViewMut<T>) -> warpsmith::Result<()>,
        waiting: impl FnMut() -> warpsmith::Result<Buffer<T>>,
    ) -> Result<Timing> {
        if !case.flag("waiting") {
            return self.time(case, |_| queued(output.view_mut()));
        }
        let timing;
        (timing, *output) = self.time_waiting(case, waiting)?;
        Ok(timing)
    }

    /// Times a `call` that waits, by the host's clock, and returns what it made first.
    ///
    /// The time runs until the result is complete and, if it is a buffer, has been dropped again.
    pub fn time_waiting<R>(
        &self,
        case: &Case,
        mut call: impl FnMut() -> warpsmith::Result<R>,
    ) -> Result<(Timing, R)> {
        case.finish()?;
        let (first, mut times) = (call()?, [f64::NAN; 9]);
        for time in times.iter_mut().filter(|_| self.timed) {
            let start = std::time::Instant::now();
            let made = call()?;
            // A number is complete already, but a buffer's work may only be queued.
            if std::mem::needs_drop::<R>() {
                self.gpu.synchronize()?;
            }
            drop(made);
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
        let (most, batch_us) = if self.quick { QUICK } else { (MAX_CALLS, BATCH_US) };
        let calls = if plain { MAX_CALLS } else { ((batch_us / rough) as usize).clamp(1, most) };
        let mut batch = || (0..calls).try_for_each(&mut call);
        // SAFETY: there is one thread, `call` only queues, and what it borrows outlives the graph.
        let graph = (!plain).then(|| unsafe { gpu.capture(&mut batch) }).transpose()?;
        let mut run = || graph.as_ref().map_or_else(&mut batch, |graph| graph.launch());

        let repeats = if self.quick || rough > 10.0 * BATCH_US { 3 } else { 9 };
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
