//! A kernel crate's PTX, embedded in the program.

use crate::{Error, Result};

/// The PTX of a crate's kernels. Each is compiled for the GPU at its first launch.
///
/// Keep it in a `static`, made by [`include_ptx!`](crate::include_ptx).
#[derive(Debug)]
pub struct Ptx {
    modules: &'static [(&'static str, &'static str)],
}

/// Embeds the [`Ptx`] that `warpsmith-build` made from the kernel crate in the folder of this name.
///
/// Give the folder's own name, not its path: `"kernels"` for `../kernels`.
#[macro_export]
macro_rules! include_ptx {
    ($folder:literal) => {
        $crate::Ptx::new(include!(concat!(env!("OUT_DIR"), "/warpsmith/", $folder, ".rs")))
    };
}

impl Ptx {
    /// No PTX at all, which is enough for the emulator.
    pub const NONE: Self = Self::new(&[]);

    /// Pairs of a kernel's symbol and a PTX module that holds it.
    #[must_use]
    pub const fn new(modules: &'static [(&'static str, &'static str)]) -> Self {
        Self { modules }
    }

    /// The module that holds the kernel `symbol`.
    pub fn text(&self, symbol: &str) -> Result<&'static str> {
        let module = self.modules.iter().find(|module| module.0 == symbol);
        let missing = || {
            Error::invalid("kernel", symbol, "the `Ptx` has no such kernel: is it another crate's?")
        };
        module.map(|module| module.1).ok_or_else(missing)
    }
}
