//! Chores of the workspace: `cargo xtask --help`.

mod ptx;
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
    /// Runs clippy on the code that only the GPU target compiles
    Clippy,
}

fn main() -> Result<()> {
    std::env::set_current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))?;
    match Chore::parse() {
        Chore::Setup => setup::install(),
        Chore::Ptx { check: false } => ptx::rewrite(),
        Chore::Ptx { check: true } => ptx::check(),
        Chore::Clippy => ptx::clippy(),
    }
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot start {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}
