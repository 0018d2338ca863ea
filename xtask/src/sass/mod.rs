//! Assembles the shipped PTX without a GPU, and holds its machine code to what the docs promise.

mod assemble;
mod duplication;
mod listings;
mod rules;

use std::path::Path;

use anyhow::{Result, ensure};
use assemble::assemble;
use rayon::prelude::*;
use warpsmith_build::{Module, compile};

use crate::ptx::{LIBRARY, TARGET_DIR};

const ARCHITECTURES: [&str; 3] = ["sm_80", "sm_90", "sm_120"];
/// The one whose machine code is read.
const AUDITED: &str = "sm_90";
const PROBES: &str = "xtask/probes";

/// Audits the kernels whose symbol holds `filter`, or all of them and the compiler too.
pub fn audit(filter: Option<&str>, print: bool) -> Result<()> {
    let all = LIBRARY.compile()?;
    let chosen: Vec<_> =
        all.iter().filter(|module| module.symbol.contains(filter.unwrap_or_default())).collect();
    ensure!(!chosen.is_empty(), "no kernel has such a name");
    let reports =
        chosen.par_iter().map(|module| report(module, print)).collect::<Result<Vec<_>>>()?;

    println!(
        "{:48}{}",
        "registers (spilled bytes)",
        ARCHITECTURES.map(|it| format!("{it:>11}")).concat()
    );
    let (rows, broken): (String, Vec<_>) = reports.into_iter().unzip();
    print!("{rows}");
    let mut broken = broken.concat();
    if filter.is_none() {
        broken.extend(rules::unused(&all));
        broken.extend(duplication::check()?);
        broken.extend(listings::check()?);
    }
    ensure!(broken.is_empty(), "the machine code breaks its rules:\n{}", broken.join("\n"));
    println!("{} kernels keep their rules on {AUDITED}", chosen.len());
    Ok(())
}

pub use listings::rewrite as rewrite_listings;

/// A kernel's row of the table, and the rules that it breaks.
fn report(module: &Module, print: bool) -> Result<(String, Vec<String>)> {
    let (mut row, mut listing, mut broken) =
        (format!("{:48}", module.symbol), String::new(), Vec::new());
    for architecture in ARCHITECTURES {
        let Some(target) = target(module, architecture) else {
            row += &format!("{:>11}", "-");
            continue;
        };
        let assembled = assemble(module, target)?;
        let spills = if assembled.spilled_bytes > 0 {
            format!(" ({})", assembled.spilled_bytes)
        } else {
            String::new()
        };
        row += &format!("{:>11}", format!("{}{spills}", assembled.registers));
        if architecture == AUDITED {
            let code = assembled.code()?;
            broken = rules::broken(module, &assembled, &code);
            listing.extend(
                code.0.iter().filter(|_| print).map(|instruction| format!("    {instruction}\n")),
            );
        }
    }
    Ok((format!("{row}\n{listing}"), broken))
}

/// What to assemble `module` for, if it runs on `architecture`.
fn target(module: &Module, architecture: &'static str) -> Option<&'static str> {
    match module.ptx.lines().find_map(|line| line.strip_prefix(".target ")) {
        Some("sm_90a") => (architecture == "sm_90").then_some("sm_90a"),
        Some("sm_90") => (architecture != "sm_80").then_some(architecture),
        _ => Some(architecture),
    }
}

fn probes() -> Result<Vec<Module>> {
    Ok(compile(Path::new(PROBES), Path::new(TARGET_DIR))?.modules)
}

fn find<'a>(modules: &'a [Module], symbol: &str) -> Result<&'a Module> {
    modules
        .iter()
        .find(|module| module.symbol == symbol)
        .ok_or_else(|| anyhow::anyhow!("no kernel is called {symbol}"))
}
