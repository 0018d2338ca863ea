//! A table that cuts long runs of any lengths into parts, for segments and lists.

use std::ops::Range;

use bytemuck::Pod;
use parking_lot::Mutex;
use warpsmith_std::Global;
use warpsmith_std::reduce::long::{self, Part};
use warpsmith_std::reduce::{Reduction, mail};

use super::runs::Long;
use crate::{Argument, Buffer, Error, Gpu, Launch, Ptx, Result, ViewMut};

/// A part is a multiple of this many items, so that it is whole tiles of any type.
const GRAIN: usize = 4096;
/// On an H100, 10^6 elements in uneven segments took 12.6 us, against 14.9 with 16,384. With 4096, 256 MB
/// in segments of about 10,000 took 94, against 92.
const MIN_PART_LEN: usize = 8192;
/// The norm of ResNet-50 took 36.1 us, and 37.3 with 4096 parts at most.
const MAX_PARTS: usize = 1024;
/// 256 MB in segments of 3000 `f32` took 100 us with this many, and 116 with 256.
const THREADS: u32 = 128;

/// The table as it grows on the host.
#[derive(Default)]
pub(super) struct Cutter {
    parts: Vec<Part>,
    slots: usize,
    counters: usize,
}

impl Cutter {
    /// Adds a run that is made of `pieces` of the input. Its parts depend on their lengths alone.
    pub fn push(&mut self, run: usize, pieces: &[Range<usize>]) {
        let run_len: usize = pieces.iter().map(Range::len).sum();
        let part_len = run_len.div_ceil(MAX_PARTS).next_multiple_of(GRAIN).max(MIN_PART_LEN);
        let (first, mut origin) = (self.parts.len(), 0);
        let (slot, counter) = (self.slots as u32, self.counters as u32);
        let blank =
            Part { start: 0, len: 0, origin, run_len, run, index: 0, parts: 0, slot, counter };
        for piece in pieces {
            for start in piece.clone().step_by(part_len) {
                let (len, index) =
                    (part_len.min(piece.end - start), (self.parts.len() - first) as u32);
                self.parts.push(Part { start, len, origin, index, ..blank });
                origin += len;
            }
        }
        if run_len == 0 {
            self.parts.push(blank);
        }
        let parts = self.parts.len() - first;
        self.parts[first..].iter_mut().for_each(|part| part.parts = parts as u32);
        if parts > 1 {
            (self.slots, self.counters) = (self.slots + parts, self.counters + 1);
        }
    }

    /// Puts the table on the device. `name` is the argument that it came from.
    pub fn upload(self, gpu: &Gpu, name: &'static str) -> Result<Parts> {
        if i32::try_from(self.parts.len()).is_err() {
            let parts = format_args!("{} parts long", self.parts.len());
            return Err(Error::invalid(name, parts, "a launch has fewer than 2^31"));
        }
        let scratch = (gpu.zeros(self.counters)?, gpu.zeros(self.slots * mail::MAX_LETTERS)?);
        Ok(Parts { table: gpu.upload(&self.parts)?, scratch: Mutex::new(scratch) })
    }
}

/// The table on the device, with counters and mail of its own. Only one stream can use them.
#[derive(Debug)]
pub(super) struct Parts {
    pub table: Buffer<Part>,
    scratch: Mutex<(Buffer<u32>, Buffer<u64>)>,
}

impl Parts {
    /// # Safety
    /// `kernel` is [`long::reduce`] in `ptx`. The runs lie in `input`, and have places in `output`.
    pub unsafe fn queue<T: Pod, R: Reduction<T>>(
        &self,
        gpu: &Gpu,
        ptx: &'static Ptx,
        kernel: Long<Global<T>, R, R::Output>,
        (input, reduction, output): (Global<T>, R, ViewMut<R::Output>),
    ) -> Result<()> {
        let (counters, mail) = &mut *self.scratch.lock();
        // SAFETY: as the caller promises, and each run of several parts has its counter and slots.
        unsafe {
            let job = long::Job {
                rows: long::Rows::default(),
                parts: (&self.table).lower(gpu, "plan")?,
                counters: counters.lower(gpu, "plan")?,
                mail: mail.lower(gpu, "plan")?,
            };
            let launch = Launch::new(self.table.len(), THREADS);
            gpu.enqueue(ptx, kernel, launch, (input, reduction, job, output))
        }
    }
}
