//! Calls into the CUDA driver, and what its failures mean.
//!
//! cust's safe layer cannot make a non-blocking stream, adopt a raw one, give the compiler's log or
//! capture a graph, and its errors forget the newer codes. So all calls go through `cust::sys`.

use std::ffi::CStr;
use std::{mem, ptr};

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
    ($function:ident($($argument:expr),* $(,)?)) => {{
        use $crate::device::cuda::driver::{Failure, Function};
        let declared: unsafe extern "C" fn($(driver!(@type $argument)),*) -> _ = cust::sys::$function;
        match declared.with_plain_code()($($argument),*) {
            0 => Ok(()),
            code => Err(Failure { call: stringify!($function), code }),
        }
    }};
    (@type $argument:expr) => { _ };
}
pub(super) use driver;

/// A function of the driver, which cust declares to return an enum of CUDA 11's codes.
///
/// Newer drivers have more, such as 46 for a busy device, and to receive one as that enum is undefined.
pub trait Function: Copy {
    /// The same function, returning an integer.
    type Plain;

    fn with_plain_code(self) -> Self::Plain {
        // SAFETY: both are pointers to one C function, whose result is a 32-bit integer.
        unsafe { mem::transmute_copy(&self) }
    }
}

macro_rules! functions {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first, $($rest),*> Function for unsafe extern "C" fn($first, $($rest),*) -> CUresult {
            type Plain = unsafe extern "C" fn($first, $($rest),*) -> u32;
        }
        functions!($($rest)*);
    };
}

functions!(A B C D E F G H I J K);

impl Failure {
    fn is(self, code: CUresult) -> bool {
        self.code == code as u32
    }

    pub fn is_out_of_memory(self) -> bool {
        self.is(CUresult::CUDA_ERROR_OUT_OF_MEMORY)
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
