//! Calls into the CUDA driver, and what its failures mean.
//!
//! cust's safe layer cannot make a non-blocking stream, adopt a raw one, give the compiler's log or
//! capture a graph, and its errors forget the newer codes. So most calls go through `cust::sys`.

use std::ffi::CStr;
use std::ptr;

use cust::sys::{self, CUresult};

use crate::{Error, Result};

/// A driver call that failed.
#[derive(Clone, Copy)]
pub struct Failure {
    pub call: &'static str,
    pub code: u32,
}

/// Calls a function of the driver, and gives a `Result<(), Failure>`.
macro_rules! driver {
    ($function:ident($($argument:expr),* $(,)?)) => {
        match cust::sys::$function($($argument),*) as u32 {
            0 => Ok(()),
            code => Err($crate::device::cuda::driver::Failure { call: stringify!($function), code }),
        }
    };
}
pub(super) use driver;

impl Failure {
    pub fn is(self, code: CUresult) -> bool {
        self.code == code as u32
    }

    /// Whether a kernel failed, which ruins its context.
    pub fn is_crash(self) -> bool {
        matches!(self.code, 700 | 702 | 710 | 714..=719)
    }

    /// The driver's own words.
    pub fn message(self) -> String {
        // cust declares the code as an enum, which may not hold the codes of newer drivers.
        #[allow(clashing_extern_declarations)]
        unsafe extern "C" {
            fn cuGetErrorString(code: u32, text: *mut *const std::ffi::c_char) -> u32;
        }
        let mut text = ptr::null();
        // SAFETY: the driver leaves a null pointer, or one to a static string.
        let text = unsafe {
            cuGetErrorString(self.code, &mut text);
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
        };
        format!("{} (error {})", text.as_deref().unwrap_or("no driver answers"), self.code)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Driver { call: failure.call, message: failure.message() }
    }
}

/// Starts the driver, and refuses one that cannot compile PTX 8.0.
pub fn start() -> Result<()> {
    let mut version = 0;
    // SAFETY: both may be called at any time, and any number of times.
    unsafe {
        driver!(cuInit(0)).map_err(|failure| {
            let absent =
                [sys::CUresult::CUDA_ERROR_NO_DEVICE, sys::CUresult::CUDA_ERROR_STUB_LIBRARY];
            match absent.into_iter().any(|code| failure.is(code)) {
                true => Error::NoGpu { reason: failure.message() },
                false => failure.into(),
            }
        })?;
        driver!(cuDriverGetVersion(&mut version))?;
    }
    check_version(version as u32)
}

fn check_version(version: u32) -> Result<()> {
    let (major, minor) = (version / 1000, version % 1000 / 10);
    if major < 12 { Err(Error::DriverTooOld { major, minor }) } else { Ok(()) }
}

pub fn check_capability(name: &str, major: u32, minor: u32) -> Result<()> {
    if major < 8 { Err(Error::GpuTooOld { name: name.to_owned(), major, minor }) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_before_cuda_12_is_refused_with_the_one_to_install() {
        let message = check_version(11_080).unwrap_err().to_string();
        assert!(message.contains("CUDA 11.8") && message.contains("driver 525"), "{message}");
        assert!(check_version(12_000).is_ok() && check_version(13_000).is_ok());
    }

    #[test]
    fn a_gpu_below_sm_80_is_refused_by_name() {
        let message = check_capability("Tesla T4", 7, 5).unwrap_err().to_string();
        assert!(message.contains("Tesla T4 has compute capability 7.5"), "{message}");
        assert!(check_capability("A100", 8, 0).is_ok());
    }
}
