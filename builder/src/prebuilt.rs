//! PTX that ships with a crate, so that its users need neither rust-src nor a particular compiler.
//!
//! Beside the PTX lies a file, `FINGERPRINT`. Its first line is a hash of the crates that the PTX
//! was made from, and the other lines are their folders, relative to its own. The hash covers each
//! crate's manifest, build script and `src`, and not the versions of its registry dependencies.

use std::fs;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

use crate::error::{At, Result};
use crate::{Module, files};

const FINGERPRINT: &str = "FINGERPRINT";

/// What a folder of prebuilt PTX holds.
#[derive(Debug)]
pub struct Stored {
    /// The kernels, sorted by symbol.
    pub modules: Vec<Module>,
    /// Whether the sources are as they were, or are absent, as in a registry's package.
    pub fresh: bool,
    /// The files and folders that this answer depends on.
    pub watched: Vec<PathBuf>,
}

/// Replaces the PTX in `folder`. `crates` are all that it was made from, relative to `folder`.
pub fn write(folder: &Path, modules: &[Module], crates: &[&str]) -> Result<()> {
    for old in files(folder, "**/*.ptx")? {
        fs::remove_file(&old).at(old)?;
    }
    modules.iter().try_for_each(|module| module.write_into(folder))?;
    let text = format!("{}\n{}\n", fingerprint(folder, crates)?, crates.join("\n"));
    crate::write(&folder.join(FINGERPRINT), &text)
}

/// Reads the PTX in `folder`, and holds it against its sources.
pub fn read(folder: &Path) -> Result<Stored> {
    let record = crate::read(&folder.join(FINGERPRINT))?;
    let (hash, crates) = record.split_once('\n').unwrap_or_default();
    let crates: Vec<_> = crates.lines().collect();
    let parts = crates
        .iter()
        .flat_map(|name| ["Cargo.toml", "build.rs", "src"].map(|it| folder.join(name).join(it)));
    let sources: Vec<_> = parts.filter(|part| part.exists()).collect();
    let is_packaged = !crates.is_empty() && sources.is_empty();

    let module = |path: &PathBuf| {
        let text =
            |part: Option<&Path>| part.unwrap_or(Path::new("")).to_string_lossy().into_owned();
        let family = text(path.strip_prefix(folder).ok().and_then(Path::parent));
        Ok(Module {
            family,
            symbol: text(path.file_stem().map(Path::new)),
            ptx: crate::read(path)?,
        })
    };
    let mut modules = files(folder, "**/*.ptx")?.iter().map(module).collect::<Result<Vec<_>>>()?;
    modules.sort_by(|a, b| a.symbol.cmp(&b.symbol));
    let fresh = is_packaged || hash == fingerprint(folder, &crates)?;
    Ok(Stored { modules, fresh, watched: [sources, vec![folder.to_owned()]].concat() })
}

fn fingerprint(folder: &Path, crates: &[&str]) -> Result<String> {
    let mut hash = Xxh3::new();
    for root in crates.iter().map(|name| folder.join(name)) {
        let parts = ["Cargo.toml", "build.rs", "src/**/*"].map(|pattern| files(&root, pattern));
        for path in parts
            .into_iter()
            .collect::<Result<Vec<_>>>()?
            .concat()
            .iter()
            .filter(|path| path.is_file())
        {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            // What editors and file managers leave lying about is no source.
            if !name.starts_with('.') {
                let bytes = fs::read(path).at(path)?;
                let content = String::from_utf8(bytes).map_or_else(
                    |binary| binary.into_bytes(),
                    |text| text.replace("\r\n", "\n").into(),
                );
                hash.update(&[name.as_bytes(), &content, &[]].join(&0));
            }
        }
    }
    Ok(format!("{:032x}", hash.digest128()))
}
