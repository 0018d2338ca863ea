//! Runs cargo on a kernel crate, and gathers what it made and what it read.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{At, Error, Result};
use crate::{Module, module, read, toolchain};

/// A kernel crate as PTX.
#[derive(Debug)]
pub struct Compiled {
    /// One module for each kernel, sorted by symbol.
    pub modules: Vec<Module>,
    /// The local files that it was made from: sources, manifests and the lock file.
    pub sources: Vec<PathBuf>,
}

/// Compiles the crate in the folder `kernels`, with cargo's files in `target_dir`.
pub fn compile(kernels: &Path, target_dir: &Path) -> Result<Compiled> {
    compile_with(kernels, target_dir, &toolchain::CONVERGENCE_FLAGS)
}

/// [`compile`] with only some of the convergence flags, to show that each is needed.
#[doc(hidden)]
pub fn compile_with(kernels: &Path, target_dir: &Path, convergence: &[&str]) -> Result<Compiled> {
    let manifest = kernels.join("Cargo.toml");
    let manifest = std::path::absolute(&manifest)
        .and_then(|path| fs::metadata(&path).and(Ok(path)))
        .at(manifest)?;
    let emitted = toolchain::target_dir(target_dir)?;
    let emitted =
        emitted.join(format!("{:x}", xxh3_64(format!("{manifest:?}{convergence:?}").as_bytes())));
    let (ptx, ir) = (emitted.with_extension("ptx"), emitted.with_extension("ll"));

    let output = toolchain::cargo_with("rustc", target_dir, convergence)?
        .args([
            "--quiet",
            "--lib",
            "--crate-type=staticlib",
            "--message-format=json",
            "--manifest-path",
        ])
        .arg(&manifest)
        .args(["--", &format!("--emit=asm={},llvm-ir={}", ptx.display(), ir.display())])
        .output()
        .at("cargo")?;
    let messages: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .map_while(|it| it.ok())
        .collect();
    if !output.status.success() {
        let diagnostics = messages.iter().map(|message| &message["message"]);
        let errors = diagnostics
            .filter(|it| it["level"] == "error")
            .filter_map(|it| it["rendered"].as_str());
        return Err(Error::Compile(
            errors.collect::<String>() + &String::from_utf8_lossy(&output.stderr),
        ));
    }

    refuse_mutable_statics(&read(&ir)?)?;
    let modules = module::split(&read(&ptx)?)?;
    if modules.is_empty() {
        return Err(Error::NoKernels(kernels.to_owned()));
    }
    Ok(Compiled { modules, sources: sources(&manifest, &messages)? })
}

/// PTX does not tell a constant from a variable, but LLVM's IR does.
fn refuse_mutable_statics(ir: &str) -> Result<()> {
    let is_mutable = |line: &&str| {
        line.split(' ').find(|word| ["global", "constant"].contains(word)) == Some("global")
    };
    let mut statics = ir
        .lines()
        .filter_map(|line| line.strip_prefix('@'))
        .filter(|line| !line.starts_with("llvm."));
    match statics.find(is_mutable).and_then(|line| line.split(' ').next()) {
        Some(name) => Err(Error::MutableStatic(name.to_owned())),
        None => Ok(()),
    }
}

fn sources(manifest: &Path, messages: &[Value]) -> Result<Vec<PathBuf>> {
    let artifacts: Vec<_> =
        messages.iter().filter(|it| it["reason"] == "compiler-artifact").collect();
    let is_local = |artifact: &&&Value| {
        artifact["package_id"].as_str().is_some_and(|id| id.starts_with("path+"))
    };
    let manifests = artifacts.iter().filter(is_local).filter_map(|it| it["manifest_path"].as_str());
    let workspace = manifest
        .ancestors()
        .flat_map(|folder| ["Cargo.toml", "Cargo.lock"].map(|it| folder.join(it)));
    let mut sources: Vec<_> = manifests.map(PathBuf::from).chain(workspace).collect();

    // Beside the library, cargo leaves a makefile rule that names every local source behind it.
    let library = artifacts.iter().rfind(|it| it["target"]["crate_types"][0] == "staticlib");
    if let Some(library) = library.and_then(|it| it["filenames"][0].as_str()) {
        let rule = read(&Path::new(library).with_extension("d"))?.replace("\\ ", "\0");
        sources.extend(rule.split_whitespace().skip(1).map(|path| path.replace('\0', " ").into()));
    }
    sources.retain(|path| path.is_file());
    Ok(sources)
}
