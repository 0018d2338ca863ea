//! Installs the tools for working on kernels into `.tools`, from conda-forge.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use warpsmith_build::toolchain::{self, SUPPORTED};

const FOLDER: &str = ".tools";
const NVIDIA: [&str; 4] =
    ["cuda-nvcc-tools", "cuda-cuobjdump", "cuda-nvdisasm", "cuda-version=13.0"];

/// Where `setup` puts one of NVIDIA's programs.
pub fn tool(name: &str) -> PathBuf {
    Path::new(FOLDER).join("bin").join(name)
}

pub fn install() -> Result<()> {
    let has_source = toolchain::rust_src().is_ok();
    if !has_source || !tool("ptxas").exists() {
        let mut micromamba = Command::new("micromamba");
        micromamba
            .args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(std::path::absolute(FOLDER)?)
            .args(NVIDIA)
            .arg(format!("rust-src={SUPPORTED}.0"));
        crate::run(&mut micromamba).context(if has_source {
            "rust-src is there, so kernels compile. Reading their machine code needs micromamba"
        } else {
            "run `rustup component add rust-src` to compile kernels, or install micromamba"
        })?;
    }
    println!("rust-src: {}", toolchain::rust_src()?.display());
    println!("ptxas:    {}", tool("ptxas").display());
    Ok(())
}
