//! Chores of the workspace: `cargo xtask --help`.

mod figures;
mod ptx;
mod sass;
mod setup;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Installs what changing a kernel takes: rust-src, and NVIDIA's assembler and disassembler
    Setup,
    /// Compiles the kernels, and rewrites the PTX that ships
    Ptx {
        /// Changes nothing, and fails if the shipped PTX differs
        #[arg(long)]
        check: bool,
    },
    /// Assembles the kernels for sm_80, sm_90 and sm_120, and checks their machine code
    Sass {
        /// Only the kernels whose symbol holds this
        filter: Option<String>,
        /// Prints their sm_90 instructions too
        #[arg(long)]
        print: bool,
    },
    /// Rewrites and prints the listings of docs/machine-code.md
    Listings,
    /// Rewrites the tables and charts of the README and docs/benchmarks.md from docs/figures/*.csv
    Figures {
        /// Changes nothing, and fails if they are out of date
        #[arg(long)]
        check: bool,
    },
    /// Runs clippy on the code that only the GPU target compiles
    Clippy,
}

fn main() -> Result<()> {
    std::env::set_current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))?;
    match Chore::parse() {
        Chore::Setup => setup::install(),
        Chore::Ptx { check: false } => ptx::rewrite(),
        Chore::Ptx { check: true } => ptx::check(),
        Chore::Sass { filter, print } => sass::audit(filter.as_deref(), print),
        Chore::Listings => sass::rewrite_listings(),
        Chore::Figures { check } => figures::write(check),
        Chore::Clippy => ptx::clippy(),
    }
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot start {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}
