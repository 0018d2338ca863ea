//! Compiles a crate of Rust GPU kernels to PTX, from a build script.
//!
//! ```no_run
//! // build.rs
//! fn main() -> Result<(), warpsmith_build::Error> {
//!     warpsmith_build::CudaBuilder::new("kernels").build()
//! }
//! ```
//!
//! The program then embeds the result with `warpsmith::include_ptx!("kernels")`.
//!
//! | variable | meaning |
//! |---|---|
//! | `WARPSMITH_RUST_SRC` | A copy of rust-src, for a toolchain without one: the folder that holds `library`. |
//! | `WARPSMITH_TARGET_DIR` | Where the GPU build keeps its files. By default, within `OUT_DIR`. |

#![allow(clippy::needless_doctest_main)]

mod compile;
mod error;
mod items;
mod module;
pub mod prebuilt;
pub mod toolchain;

use std::path::{Path, PathBuf};
use std::{env, fs};

pub use compile::{Compiled, compile, compile_with};
pub use error::Error;
use error::{At, Result};
pub use module::Module;

/// Builds one kernel crate for a build script.
#[derive(Clone, Debug)]
#[must_use]
pub struct CudaBuilder {
    kernels: PathBuf,
    copy_to: Option<PathBuf>,
    prebuilt: Option<PathBuf>,
}

impl CudaBuilder {
    /// `kernels` is the folder of the kernel crate's `Cargo.toml`.
    pub fn new(kernels: impl AsRef<Path>) -> Self {
        Self { kernels: kernels.as_ref().to_owned(), copy_to: None, prebuilt: None }
    }

    /// Also writes each kernel's PTX to `folder/<module>/<kernel>.ptx`, to read or to load by hand.
    pub fn copy_to(self, folder: impl AsRef<Path>) -> Self {
        Self { copy_to: Some(folder.as_ref().to_owned()), ..self }
    }

    /// Takes the PTX that [`prebuilt::write`] left in `folder`, unless its sources have changed.
    pub fn prebuilt(self, folder: impl AsRef<Path>) -> Self {
        Self { prebuilt: Some(folder.as_ref().to_owned()), ..self }
    }

    /// Makes the PTX ready for `include_ptx!`, and tells cargo when to do so again.
    pub fn build(self) -> Result<()> {
        let out =
            PathBuf::from(env::var_os("OUT_DIR").ok_or(Error::NotInBuildScript)?).join("warpsmith");
        let modules = match self.prebuilt.as_deref().map(prebuilt::read).transpose()? {
            Some(prebuilt::Stored { modules, watched, fresh }) => {
                watched.iter().for_each(|path| watch(path));
                if fresh { modules } else { self.compile(&out)? }
            }
            None => self.compile(&out)?,
        };
        if let Some(folder) = &self.copy_to {
            modules.iter().try_for_each(|module| module.write_into(folder))?;
        }
        let name = self.kernels.file_name().unwrap_or_default().to_string_lossy();
        let entries: String =
            modules.iter().map(|it| format!("({:?}, {:?}),\n", it.symbol, it.ptx)).collect();
        write(&out.join(format!("{name}.rs")), &format!("&[\n{entries}]\n"))
    }

    fn compile(&self, out: &Path) -> Result<Vec<Module>> {
        let mut cargo = toolchain::cargo("rustc", &out.join("target"))?;
        if let Some(features) = toolchain::features_of(&self.kernels)? {
            cargo.args(["--no-default-features", "--features", &features]);
        }
        let compiled = compile_with(&self.kernels, cargo)?;
        watch(Path::new("Cargo.toml"));
        compiled.sources.iter().for_each(|path| watch(path));
        Ok(compiled.modules)
    }
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// A file's text, whatever its line endings.
fn read(path: &Path) -> Result<String> {
    Ok(fs::read_to_string(path).at(path)?.replace("\r\n", "\n"))
}

fn write(path: &Path, text: &str) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text)).at(path)
}

/// The files in `folder` that match `pattern`, in alphabetical order.
fn files(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    let found = glob::glob(&pattern).expect("the folder is escaped");
    found.map(|path| path.map_err(std::io::Error::from).at(folder)).collect()
}
