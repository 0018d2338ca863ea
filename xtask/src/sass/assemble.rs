//! NVIDIA's assembler and disassembler.

use std::fs;
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use warpsmith_build::Module;

use crate::setup::tool;

pub struct Assembled {
    pub registers: u32,
    pub spilled_bytes: u32,
    pub local_bytes: u32,
    folder: TempDir,
}

/// A kernel's instructions, such as `@P0 IADD3 R0, R1, R2, RZ`.
pub struct Code(pub Vec<String>);

pub fn assemble(module: &Module, architecture: &str) -> Result<Assembled> {
    let folder = TempDir::new()?;
    fs::write(folder.path().join("kernel.ptx"), &module.ptx)?;
    let output =
        run("ptxas", &["-v", "-arch", architecture, "kernel.ptx", "-o", "kernel.cubin"], &folder);
    let report = String::from_utf8(output.with_context(|| module.symbol.clone())?.stderr)?;
    ensure!(!report.contains("Potential Performance Loss"), "{}: {report}", module.symbol);
    // The report has a figure for each function of the module.
    let total = |unit: &str| {
        let numbers =
            report.match_indices(unit).filter_map(|(at, _)| report[..at].split_whitespace().last());
        numbers
            .map(str::parse::<u32>)
            .reduce(|a, b| Ok(a? + b?))
            .with_context(|| format!("no `{unit}` in {report}"))
    };
    Ok(Assembled {
        registers: total(" registers")??,
        spilled_bytes: total(" bytes spill stores")??,
        local_bytes: total(" bytes stack frame")??,
        folder,
    })
}

impl Assembled {
    pub fn code(&self) -> Result<Code> {
        let listing = String::from_utf8(
            run("nvdisasm", &["--print-code", "kernel.cubin"], &self.folder)?.stdout,
        )?;
        let instructions =
            listing.lines().filter_map(|line| line.split_once("*/")?.1.trim().strip_suffix(';'));
        let code = Code(
            instructions.map(|it| it.trim_end().to_owned()).filter(|it| it != "NOP").collect(),
        );
        ensure!(code.count("EXIT") > 0, "nvdisasm printed no kernel:\n{listing}");
        Ok(code)
    }
}

impl Code {
    /// How many instructions are `pattern`: a mnemonic, and any of its modifiers, as in `LDG.128`.
    /// `|` separates alternatives.
    pub fn count(&self, pattern: &str) -> usize {
        self.0.iter().filter(|instruction| is(instruction, pattern)).count()
    }
}

pub fn is(instruction: &str, pattern: &str) -> bool {
    let opcode =
        instruction.split_whitespace().find(|word| !word.starts_with('@')).unwrap_or_default();
    let parts: Vec<_> = opcode.split('.').collect();
    pattern.split('|').any(|one| {
        one.split('.').next() == Some(parts[0]) && one.split('.').all(|it| parts.contains(&it))
    })
}

fn run(program: &str, arguments: &[&str], folder: &TempDir) -> Result<Output> {
    let mut command = Command::new(std::path::absolute(tool(program))?);
    let output = command.args(arguments).current_dir(folder).output();
    let output =
        output.with_context(|| format!("cannot start {program}: run `cargo xtask setup`"))?;
    ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output)
}
