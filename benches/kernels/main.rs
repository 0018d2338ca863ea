//! Times the library through its public calls: `cargo bench --bench kernels -- [CASE...] --csv FILE`.
//!
//! A case is parsed from its name, and checks its own output. docs/benchmarks.md has the grammar.

mod bigint;
mod case;
mod collective;
mod conv;
mod first_call;
mod reduce;
mod timer;
mod transfer;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use case::Case;
use clap::Parser;
use fastrand::Rng;
use indicatif::ProgressBar;
use timer::{Bench, Timing};
use warpsmith::{Error, Gpu};

/// A family's default cases, and how to run one. It answers `None` to another family's operation.
type Family = (&'static [&'static str], fn(&Bench, &Case) -> Result<Option<Timing>>);

const FAMILIES: &[Family] = &[
    (collective::DEFAULTS, collective::run),
    (bigint::DEFAULTS, bigint::run),
    (reduce::DEFAULTS, reduce::run),
    (conv::DEFAULTS, conv::run),
    (transfer::DEFAULTS, transfer::run),
    (first_call::DEFAULTS, first_call::run),
];

/// Times warpsmith's kernels on a GPU
#[derive(Parser)]
struct Options {
    /// Cases such as sum_squares/f32/n=2^24. Without any, a default list runs
    cases: Vec<String>,
    /// Writes `case,us` to this file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Only checks each case's output, on the emulator if there is no GPU
    #[arg(long, conflicts_with = "csv", requires = "cases")]
    check: bool,
    /// Repeats little, makes large inputs on the device, and checks no output. With --check, only
    /// makes each call once
    #[arg(long)]
    quick: bool,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let Options { mut cases, csv, check, quick, .. } = Options::parse();
    let gpu = match if check { Gpu::from_env() } else { Gpu::new(0) } {
        Err(Error::NoGpu { reason }) if !check => {
            println!("There is no CUDA GPU ({reason}), so nothing was timed.");
            return Ok(());
        }
        found => found?,
    };
    if cases.is_empty() {
        cases = FAMILIES.iter().flat_map(|family| family.0).map(|&name| name.to_owned()).collect();
    }
    let create = |path: PathBuf| {
        File::create(&path).with_context(|| format!("cannot write {}", path.display()))
    };
    let mut csv = csv.map(create).transpose()?;
    let mut record = |line: &str| csv.iter_mut().try_for_each(|file| writeln!(file, "{line}"));
    record("case,us")?;

    println!("{}", gpu.properties().name);
    let bench = Bench { gpu, timed: !check, quick };
    let progress = ProgressBar::new(cases.len() as u64);
    let mut failures = 0;
    for name in &cases {
        let line = match run(&bench, name) {
            Ok(_) if check => if quick { "ran" } else { "right" }.to_owned(),
            Ok(timing) => {
                record(&format!("{name},{:.2}", timing.us))?;
                timing.to_string()
            }
            Err(error) => {
                failures += 1;
                format!("FAILED: {error:#}")
            }
        };
        progress.suspend(|| println!("{name:52} {line}"));
        progress.inc(1);
    }
    progress.finish_and_clear();
    ensure!(failures == 0, "{failures} of {} cases failed", cases.len());
    Ok(())
}

/// A generator for element `index` of input `seed`, so that any element can be made again.
fn rng(seed: u64, index: usize) -> Rng {
    Rng::with_seed(Rng::with_seed(seed << 48 | index as u64).u64(..))
}

fn run(bench: &Bench, name: &str) -> Result<Timing> {
    let case = Case::new(name);
    for (_, run) in FAMILIES {
        if let Some(timing) = run(bench, &case)? {
            return Ok(timing);
        }
    }
    bail!("no family has the operation `{}`", case.operation())
}
