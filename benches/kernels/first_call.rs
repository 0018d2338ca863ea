//! `first_call/OPERATION/n=N`: from the context's creation to a first result, with a cold driver cache.
//!
//! That takes in a new stream, the upload of `N` `f32` and the driver's compilation of the kernel. Each
//! measurement is a new process, which runs the case with `/here`.

use std::env;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use warpsmith::Gpu;
use warpsmith::reduce::Matrix;

use crate::{Bench, Case, Timing};

pub const DEFAULTS: &[&str] = &[
    "first_call/sum/n=1000",
    "first_call/sum_squares/n=2^24",
    "first_call/argmax/n=1000",
    "first_call/exact_dot/n=1000",
];

const PROCESSES: usize = 3;

pub fn run(bench: &Bench, case: &Case) -> Result<Option<Timing>> {
    if case.operation() != "first_call" {
        return Ok(None);
    }
    let (operation, len, here) =
        (case.word(1, "a reduction")?, case.number("n")?, case.flag("here"));
    case.finish()?;
    ensure!(len > 0, "a reduction of nothing proves nothing");
    if here || !bench.timed {
        return first_result(bench, operation, len).map(Some);
    }
    let name = format!("first_call/{operation}/n={len}/here");
    let mut times = (0..PROCESSES).map(|_| in_new_process(&name)).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(Some(Timing::new(times[PROCESSES / 2])))
}

fn in_new_process(case: &str) -> Result<f64> {
    let csv = tempfile::NamedTempFile::new()?;
    let mut command = Command::new(env::current_exe()?);
    let output =
        command.args([case, "--csv"]).arg(csv.path()).env("CUDA_CACHE_DISABLE", "1").output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    let rows = std::fs::read_to_string(csv.path())?;
    Ok(rows.rsplit_once(',').context("the process wrote no time")?.1.trim().parse()?)
}

fn first_result(bench: &Bench, operation: &str, len: usize) -> Result<Timing> {
    let mut values = vec![1.0_f32; len];
    values[len - 1] = 2.0;
    let (sum, squares) = ((len + 1) as f32, (len + 3) as f32);

    // `bench.gpu` has made the context and nothing more. All else of `Gpu::new` is timed again.
    let start = Instant::now();
    let gpu = if bench.timed { Gpu::new(0)? } else { bench.gpu.new_stream()? };
    let x = gpu.upload(&values)?;
    let (found, expected) = match operation {
        "sum" => (gpu.sum(&x)?, sum),
        "sum_squares" => (gpu.sum_squares(&x)?, squares),
        "dot" => (gpu.dot(&x, &x)?, squares),
        "max" => (gpu.max(&x)?, 2.0),
        "argmax" => (gpu.argmax(&x)? as f32, (len - 1) as f32),
        "row_sum" => (gpu.download(&gpu.row_sum(Matrix::new(&x, 1, len)?)?)?[0], sum),
        "col_sum" => (gpu.download(&gpu.col_sum(Matrix::new(&x, len, 1)?)?)?[0], sum),
        "exact_sum" => (gpu.exact_sum(&x)?, sum),
        "exact_dot" => (gpu.exact_dot(&x, &x)?, squares),
        other => bail!("`first_call` has no reduction `{other}`"),
    };
    let elapsed = start.elapsed();
    ensure!(found == expected, "the result is {found}, and not {expected}");
    Ok(Timing::new(elapsed.as_secs_f64() * 1e6))
}
