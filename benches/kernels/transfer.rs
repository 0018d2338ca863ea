//! Moving data between the host and the device, by the host's clock.
//!
//! - `upload/bytes=N` and `download/bytes=N` allocate their result. `/to` overwrites an array that is
//!   there, and `/pinned` is a queued copy from or to pinned memory.
//! - `feed/bytes=N/streams=S` takes 16 chunks of `N` bytes up, reverses blocks of each and brings it
//!   down again, with `S` streams taking turns. The time is for one chunk.

use anyhow::{Result, ensure};
use fastrand::Rng;

use crate::{Bench, Case, Timing};

pub const DEFAULTS: &[&str] = &[
    "upload/bytes=2^12",
    "upload/bytes=2^28",
    "upload/bytes=2^28/pinned",
    "download/bytes=2^12",
    "download/bytes=2^28",
    "download/bytes=2^28/to",
    "download/bytes=2^28/pinned",
    "feed/bytes=2^24/streams=1",
    "feed/bytes=2^24/streams=2",
];

const CHUNKS: usize = 16;

pub fn run(bench: &Bench, case: &Case) -> Result<Option<Timing>> {
    let (gpu, operation) = (&bench.gpu, case.operation());
    if !matches!(operation, "upload" | "download" | "feed") {
        return Ok(None);
    }
    let mut values = vec![0_u8; case.number("bytes")?];
    Rng::with_seed(1).fill(&mut values);
    if operation == "feed" {
        return feed(bench, case, &bytemuck::pod_collect_to_vec(&values)).map(Some);
    }
    let (to, pinned, len) = (case.flag("to"), case.flag("pinned"), values.len());
    let mut host = gpu.pinned(if pinned { len } else { 0 })?;
    let wait = |()| gpu.synchronize();
    let (timing, right) = if operation == "upload" {
        let mut buffer = bench.poisoned(len)?;
        let timing = if pinned {
            host.write()?.copy_from_slice(&values);
            bench.time_waiting(case, || gpu.copy_into(&host, &mut buffer).and_then(wait))?.0
        } else if to {
            bench.time_waiting(case, || gpu.upload_to(&values, &mut buffer))?.0
        } else {
            let timing;
            (timing, buffer) = bench.time_waiting(case, || gpu.upload(&values))?;
            timing
        };
        (timing, gpu.download(&buffer)? == values)
    } else {
        let buffer = gpu.upload(&values)?;
        if pinned {
            let (timing, ()) =
                bench.time_waiting(case, || gpu.copy_into(&buffer, &mut host).and_then(wait))?;
            (timing, host.read()? == values)
        } else if to {
            let mut found = vec![0; len];
            let (timing, ()) = bench.time_waiting(case, || gpu.download_to(&buffer, &mut found))?;
            (timing, found == values)
        } else {
            let (timing, found) = bench.time_waiting(case, || gpu.download(&buffer))?;
            (timing, found == values)
        }
    };
    ensure!(right, "the copy differs from the original");
    Ok(Some(timing.moving(len)))
}

fn feed(bench: &Bench, case: &Case, values: &[i32]) -> Result<Timing> {
    const BLOCK: usize = 256;
    let (streams, len) = (case.number("streams")?, values.len());
    ensure!((1..=CHUNKS).contains(&streams), "there are 1 to {CHUNKS} streams");
    let mut lanes = Vec::new();
    for _ in 0..streams {
        let gpu = bench.gpu.new_stream()?;
        let mut source = gpu.pinned(len)?;
        source.write()?.copy_from_slice(values);
        lanes.push((source, gpu.zeros(len)?, gpu.zeros(len)?, gpu.pinned(len)?, gpu));
    }
    let (mut timing, ()) = bench.time_waiting(case, || {
        for chunk in 0..CHUNKS {
            let (source, input, output, target, gpu) = &mut lanes[chunk % streams];
            gpu.copy_into(&*source, &mut *input)?;
            gpu.block_reverse_into(&*input, BLOCK as u32, &mut *output)?;
            gpu.copy_into(&*output, target)?;
        }
        lanes.iter().try_for_each(|lane| lane.4.synchronize())
    })?;
    for (.., target, _) in &lanes {
        let expected = values.chunks(BLOCK).flat_map(|run| run.iter().rev());
        ensure!(expected.eq(target.read()?), "the output differs from the CPU's");
    }
    timing.us /= CHUNKS as f64;
    Ok(timing.moving(2 * size_of_val(values)))
}
