//! The one error type.

use std::fmt::{self, Debug, Display};

use warpsmith_emulator::Fault;

/// The result of everything here that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and what to do about it.
///
/// The [`Gpu`](crate::Gpu) works on after any of these, except a kernel's crash or fault. `Debug`
/// gives the same text as `Display`, since that is what `main` and `unwrap` print.
///
/// ```
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let error = gpu.zeros::<f32>(2)?.slice(1..3).unwrap_err();
/// assert!(matches!(error, warpsmith::Error::InvalidArgument { name: "range", .. }));
/// assert_eq!(error.to_string(), "`range` is 1..3, but it must run forwards within 0..2");
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields hold")]
pub enum Error {
    /// An argument breaks a rule. Nothing was launched or written.
    #[error("`{name}` is {value}, but {rule}")]
    InvalidArgument { name: &'static str, value: String, rule: String },
    /// Text, a modulus or a field element was refused on the host.
    #[error(transparent)]
    Number(#[from] warpsmith_std::bigint::NumberError),
    /// There is no such GPU, or no driver.
    #[error("no CUDA GPU: {reason}. Check that `nvidia-smi` lists one, or use `Gpu::emulated()`")]
    NoGpu { reason: String },
    /// The driver cannot compile the shipped PTX.
    #[error(
        "the NVIDIA driver supports CUDA {major}.{minor}, and 12.0 is needed. Install driver 525 or later"
    )]
    DriverTooOld { major: u32, minor: u32 },
    /// The GPU lacks instructions that the kernels use.
    #[error(
        "{name} has compute capability {major}.{minor}, and 8.0 is needed. Choose an Ampere or later \
         GPU, or the emulator: `Gpu::emulated()`, or WARPSMITH_DEVICE=emulator for tests and examples"
    )]
    GpuTooOld { name: String, major: u32, minor: u32 },
    /// The driver refused a kernel's PTX.
    #[error(
        "the driver cannot compile kernel `{kernel}`. Rebuild its PTX or update the driver; the \
         driver says:\n{log}"
    )]
    Jit { kernel: &'static str, log: String },
    /// The memory asked for is not there.
    #[error(
        "{place} has no room for {bytes} more bytes. Drop some buffers, or work in smaller pieces"
    )]
    OutOfMemory { bytes: usize, place: String },
    /// A kernel panicked or broke a rule on a GPU.
    #[error(
        "kernel `{kernel}`{} crashed: {reason}. Run it on the emulator to find the line",
        if *or_another { ", or another in flight," } else { "" }
    )]
    KernelCrashed { kernel: &'static str, or_another: bool, reason: String },
    /// A kernel panicked or broke a rule on the emulator.
    #[error(transparent)]
    KernelFault(Box<Fault>),
    /// An earlier kernel failed, and took its context with it.
    #[error("this GPU takes no more work until the process restarts, because earlier {0}")]
    Ruined(Box<Error>),
    /// Any other failure of the CUDA driver.
    #[error("the CUDA driver failed in {call}: {message}")]
    Driver { call: &'static str, message: String },
}

impl Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

impl Error {
    /// An [`Error::InvalidArgument`], which reads "`name` is `value`, but `rule`".
    #[cold]
    pub fn invalid(name: &'static str, value: impl Display, rule: impl Display) -> Self {
        Self::InvalidArgument { name, value: value.to_string(), rule: rule.to_string() }
    }
}

/// Refuses the argument `name` unless its `len` is `needed`.
pub(crate) fn check_len(name: &'static str, len: usize, needed: usize) -> Result<()> {
    if len == needed {
        return Ok(());
    }
    Err(Error::invalid(
        name,
        format_args!("{len} elements long"),
        format_args!("it must have {needed}"),
    ))
}
