//! Keeps the PTX that ships equal to what its sources compile to.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use warpsmith_build::{Module, compile, prebuilt, toolchain};

pub const TARGET_DIR: &str = "target/gpu";
const MAX_BYTES: usize = 10_000_000;

/// A kernel crate whose PTX is checked in.
pub struct Shipped {
    kernels: &'static str,
    folder: &'static str,
    /// The crates that decide the PTX, relative to `folder`.
    made_from: &'static [&'static str],
}

pub const LIBRARY: Shipped = Shipped {
    kernels: "gpu-kernels",
    folder: "ptx",
    made_from: &["../gpu-kernels", "../gpu-std", "../macros", "../builder"],
};

const TESTS: Shipped = Shipped {
    kernels: "tests/primitives/kernels",
    folder: "tests/primitives/ptx",
    made_from: &["../kernels", "../../../gpu-std", "../../../macros", "../../../builder"],
};

const ALL: [Shipped; 2] = [LIBRARY, TESTS];

impl Shipped {
    pub fn compile(&self) -> Result<Vec<Module>> {
        Ok(compile(Path::new(self.kernels), Path::new(TARGET_DIR))?.modules)
    }
}

pub fn rewrite() -> Result<()> {
    for shipped in ALL {
        let modules = shipped.compile()?;
        prebuilt::write(Path::new(shipped.folder), &modules, shipped.made_from)?;
        println!("{}: {} kernels, {} KB", shipped.folder, modules.len(), bytes(&modules) / 1000);
    }
    Ok(())
}

pub fn check() -> Result<()> {
    for shipped @ Shipped { folder, .. } in ALL {
        let (fresh, stored) = (shipped.compile()?, prebuilt::read(Path::new(folder))?);
        let both = fresh.iter().chain(&stored.modules);
        let differing: BTreeSet<_> = both
            .filter(|it| !(fresh.contains(it) && stored.modules.contains(it)))
            .map(|it| &it.symbol)
            .collect();
        ensure!(differing.is_empty(), "{folder} differs in {differing:?}: run `cargo xtask ptx`");
        ensure!(stored.fresh, "{folder} has an old fingerprint: run `cargo xtask ptx`");
        ensure!(bytes(&fresh) < MAX_BYTES, "{folder} has grown past {MAX_BYTES} bytes");
        println!("{folder}: {} kernels match their sources", fresh.len());
    }
    Ok(())
}

pub fn clippy() -> Result<()> {
    let mut cargo = toolchain::cargo("clippy", Path::new(TARGET_DIR))?;
    let packages = ["warpsmith-kernels", "primitive-kernels", "probe-kernels"];
    crate::run(
        cargo.args(packages.map(|name| format!("--package={name}"))).args(["--", "-Dwarnings"]),
    )
}

fn bytes(modules: &[Module]) -> usize {
    modules.iter().map(|module| module.ptx.len()).sum()
}
