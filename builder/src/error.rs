//! Why a build failed.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::toolchain::SUPPORTED;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a kernel crate did not become PTX. `Debug` gives the same text as `Display`, since that is
/// what a build script's `main` prints.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernels do not compile. This holds the compiler's own words.
    #[error("the kernels do not compile for the GPU:\n\n{0}")]
    Compile(String),
    /// The compiler is not one whose PTX is known to be right.
    #[error(
        "kernels need Rust {SUPPORTED}, as other versions are not known to keep barriers whole, and \
         this is {0}. Run `rustup toolchain install {SUPPORTED}.0 --component rust-src`, and put \
         `channel = \"{SUPPORTED}.0\"` under `[toolchain]` in rust-toolchain.toml"
    )]
    UnsupportedCompiler(String),
    /// The standard library's source is not installed.
    #[error("compiling kernels needs the source of `core`. Run `rustup component add rust-src`")]
    NoRustSrc,
    /// A kernel needs a function that nothing defines.
    #[error("kernel `{kernel}` calls `{function}`, which does not exist on a GPU")]
    UndefinedFunction {
        /// The kernel's symbol.
        kernel: String,
        /// The function's symbol.
        function: String,
    },
    /// The crate has a `static` that can change.
    #[error(
        "the static `{0}` can change, but each kernel would get a copy. Pass a `GlobalMut` instead"
    )]
    MutableStatic(String),
    /// The crate takes the remainder of floats.
    #[error(
        "`%` on floats compiles to a formula that is wrong for large quotients. Use `libm::fmodf` or `libm::fmod`"
    )]
    FloatRemainder,
    /// A kernel's static shared arrays are too large.
    #[error(
        "kernel `{kernel}` has {bytes} bytes of `shared_array!`, and the limit is 49152. Use dynamic shared memory"
    )]
    TooMuchShared {
        /// The kernel's symbol.
        kernel: String,
        /// The size of all its arrays.
        bytes: usize,
    },
    /// The crate has no kernel.
    #[error("{} has no `#[kernel]` function", .0.display())]
    NoKernels(PathBuf),
    /// [`CudaBuilder::build`](crate::CudaBuilder::build) ran outside a build script.
    #[error("OUT_DIR is not set. Outside a build script, call `warpsmith_build::compile`")]
    NotInBuildScript,
    /// A file or program could not be reached.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file or program.
        path: PathBuf,
        /// What went wrong.
        source: io::Error,
    },
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

pub(crate) trait At<T> {
    /// Names the path that an I/O error is about.
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.as_ref().to_owned(), source })
    }
}
