//! Runs cargo on a kernel crate, and gathers what it made and what it read.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use serde_json::Value;

use crate::error::{At, Error, Result};
use crate::{Module, files, module, read, toolchain};

/// A kernel crate as PTX.
#[derive(Debug)]
pub struct Compiled {
    /// One module for each kernel, sorted by symbol.
    pub modules: Vec<Module>,
    /// The local files that it was made from: sources, manifests and the lock file.
    pub sources: Vec<PathBuf>,
}

/// Compiles the crate in the folder `kernels` with its default features. Cargo's files go in `target_dir`.
pub fn compile(kernels: &Path, target_dir: &Path) -> Result<Compiled> {
    compile_with(kernels, toolchain::cargo("rustc", target_dir)?)
}

/// [`compile`], by a `cargo rustc` of [`toolchain`]'s that the caller has adjusted.
pub fn compile_with(kernels: &Path, mut cargo: Command) -> Result<Compiled> {
    let manifest = kernels.join("Cargo.toml");
    let manifest = std::path::absolute(&manifest)
        .and_then(|path| fs::metadata(&path).and(Ok(path)))
        .at(manifest)?;
    let output = cargo
        .args(["--quiet", "--lib", "--crate-type=staticlib", "--message-format=json"])
        .arg("--manifest-path")
        .arg(&manifest)
        .args(["--", "--emit=asm,llvm-ir"])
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

    let artifacts: Vec<_> =
        messages.iter().filter(|it| it["reason"] == "compiler-artifact").collect();
    let library = artifacts.iter().rfind(|it| it["target"]["crate_types"][0] == "staticlib");
    let library = Path::new(library.and_then(|it| it["filenames"][0].as_str()).unwrap_or_default());
    let emitted = emitted_beside(library)?;
    check_ir(&read(&emitted.with_extension("ll"))?)?;
    let modules = module::split(&read(&emitted.with_extension("s"))?)?;
    if modules.is_empty() {
        return Err(Error::NoKernels(kernels.to_owned()));
    }
    Ok(Compiled { modules, sources: sources(&manifest, library, &artifacts)? })
}

/// The name, but for its extension, of what rustc emitted along with `library`.
///
/// Cargo keeps a build in `deps` for every set of features and dependencies that it has seen, and
/// copies out only the library. The build that is meant is the one whose library is the same.
fn emitted_beside(library: &Path) -> Result<PathBuf> {
    let (bytes, deps) = (fs::read(library).at(library)?, library.with_file_name("deps"));
    let is_same = |other: &PathBuf| {
        fs::metadata(other).is_ok_and(|other| other.len() == bytes.len() as u64)
            && fs::read(other).is_ok_and(|other| other == bytes)
    };
    let twin = files(&deps, "lib*.a")?.into_iter().find(is_same);
    let twin = twin.ok_or(io::ErrorKind::NotFound.into()).at(&deps)?;
    Ok(deps.join(&twin.file_stem().unwrap_or_default().to_string_lossy()["lib".len()..]))
}

/// Refuses what would run wrongly on a GPU, and no longer shows in the PTX.
fn check_ir(ir: &str) -> Result<()> {
    if ir.contains(" = frem ") {
        return Err(Error::FloatRemainder);
    }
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

fn sources(manifest: &Path, library: &Path, artifacts: &[&Value]) -> Result<Vec<PathBuf>> {
    let is_local = |artifact: &&&Value| {
        artifact["package_id"].as_str().is_some_and(|id| id.starts_with("path+"))
    };
    let manifests = artifacts.iter().filter(is_local).filter_map(|it| it["manifest_path"].as_str());
    let workspace = manifest
        .ancestors()
        .flat_map(|folder| ["Cargo.toml", "Cargo.lock"].map(|it| folder.join(it)));
    let mut sources: Vec<_> = manifests.map(PathBuf::from).chain(workspace).collect();

    // Beside the library, cargo leaves a makefile rule that names every local source behind it.
    let rule = read(&library.with_extension("d"))?.replace("\\ ", "\0");
    sources.extend(rule.split_whitespace().skip(1).map(|path| path.replace('\0', " ").into()));
    sources.retain(|path| path.is_file());
    Ok(sources)
}
