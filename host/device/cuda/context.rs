//! A CUDA context, and the kernels loaded into it.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr;

use cust::device::{Device, DeviceAttribute};
use cust::error::CudaError;
use cust::sys::{CUcontext, CUfunction, CUfunction_attribute, CUjit_option, CUlimit, CUmodule};
use parking_lot::RwLock;

use super::driver::{self, Failure, driver};
use crate::device::Call;
use crate::{Error, Properties, Result};

pub struct Context {
    raw: CUcontext,
    pub properties: Properties,
    /// By the address of their `Ptx`, and their symbol.
    kernels: RwLock<HashMap<(usize, &'static str), Loaded>>,
    /// Keeps a primary context alive. A caller's context is the caller's to keep.
    _retained: Option<cust::context::Context>,
}

// SAFETY: the driver lets any thread use a context and its modules.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

#[derive(Clone, Copy)]
struct Loaded {
    module: CUmodule,
    function: CUfunction,
    /// The most dynamic shared memory that the driver has been told it may use.
    shared_bytes: usize,
}

/// Makes a context the thread's current one, and puts the previous one back when dropped.
pub struct Entered {
    pushed: bool,
}

impl Entered {
    /// # Safety
    /// `context` is alive.
    unsafe fn new(context: CUcontext) -> Result<Self, Failure> {
        let pushed = current()? != context;
        if pushed {
            // SAFETY: as the caller promises.
            unsafe { driver!(cuCtxPushCurrent_v2(context)) }?;
        }
        Ok(Self { pushed })
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: `new` pushed a context on this thread.
            let _ = unsafe { driver!(cuCtxPopCurrent_v2(&mut ptr::null_mut())) };
        }
    }
}

fn current() -> Result<CUcontext, Failure> {
    let mut context = ptr::null_mut();
    // SAFETY: it only writes the handle.
    unsafe { driver!(cuCtxGetCurrent(&mut context)) }.map(|()| context)
}

fn from_cust(call: &'static str) -> impl Fn(CudaError) -> Failure {
    move |error| Failure { call, code: error as u32 }
}

impl Context {
    /// The primary context of a device, which cust, cudarc and the CUDA runtime use as well.
    pub fn primary(ordinal: u32) -> Result<Self> {
        driver::start()?;
        let count = Device::num_devices().map_err(from_cust("cuDeviceGetCount"))?;
        if ordinal >= count {
            return Err(Error::NoGpu {
                reason: format!("device {ordinal} was asked for, and there are {count}"),
            });
        }
        let device = Device::get_device(ordinal).map_err(from_cust("cuDeviceGet"))?;
        let properties = properties(device)?;
        // cust makes the context current, which the caller's other CUDA code would not expect.
        let previous = current()?;
        let retained =
            cust::context::Context::new(device).map_err(from_cust("cuDevicePrimaryCtxRetain"))?;
        // SAFETY: it was current a moment ago, or is null.
        unsafe { driver!(cuCtxSetCurrent(previous)) }?;
        Ok(Self {
            raw: retained.as_raw(),
            properties,
            kernels: RwLock::default(),
            _retained: Some(retained),
        })
    }

    /// # Safety
    /// `raw` outlives the result.
    pub unsafe fn borrowed(raw: CUcontext) -> Result<Self> {
        // SAFETY: as the caller promises.
        let _entered = unsafe { Entered::new(raw) }?;
        let device =
            cust::context::CurrentContext::get_device().map_err(from_cust("cuCtxGetDevice"))?;
        Ok(Self {
            raw,
            properties: properties(device)?,
            kernels: RwLock::default(),
            _retained: None,
        })
    }

    pub fn enter(&self) -> Result<Entered, Failure> {
        // SAFETY: the context lives as long as `self`.
        unsafe { Entered::new(self.raw) }
    }

    /// The function for `call`, compiled on first use. The context must be current.
    pub fn function(&self, call: &Call) -> Result<CUfunction> {
        let (key, shared_bytes) =
            ((ptr::from_ref(call.ptx).addr(), call.symbol), call.launch.shared_bytes);
        if let Some(loaded) =
            self.kernels.read().get(&key).filter(|it| it.shared_bytes >= shared_bytes)
        {
            return Ok(loaded.function);
        }
        let mut kernels = self.kernels.write();
        let loaded = match kernels.get(&key) {
            Some(&loaded) => loaded,
            None => load(call.symbol, call.ptx.text(call.symbol)?)?,
        };
        let loaded = kernels.entry(key).or_insert(loaded);
        if loaded.shared_bytes < shared_bytes {
            let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is loaded.
            unsafe { driver!(cuFuncSetAttribute(loaded.function, limit, shared_bytes as i32)) }
                .map_err(|_| {
                    Error::invalid(
                        "shared_bytes",
                        shared_bytes,
                        "the kernel's static arrays leave less than that",
                    )
                })?;
            loaded.shared_bytes = shared_bytes;
        }
        Ok(loaded.function)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let _entered = self.enter();
        for loaded in self.kernels.get_mut().values() {
            // SAFETY: every stream that could run the module has been waited for and dropped.
            let _ = unsafe { driver!(cuModuleUnload(loaded.module)) };
        }
    }
}

fn properties(device: Device) -> Result<Properties> {
    let name = device.name().map_err(from_cust("cuDeviceGetName"))?;
    let attribute = |which| {
        device.get_attribute(which).map(|it| it as u32).map_err(from_cust("cuDeviceGetAttribute"))
    };
    let (major, minor) =
        (DeviceAttribute::ComputeCapabilityMajor, DeviceAttribute::ComputeCapabilityMinor);
    let compute_capability @ (major, minor) = (attribute(major)?, attribute(minor)?);
    driver::check_capability(&name, major, minor)?;
    let mut shared = 0;
    let opt_in =
        cust::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
    // SAFETY: it only writes the number.
    unsafe { driver!(cuDeviceGetAttribute(&mut shared, opt_in, device.as_raw())) }?;
    let multiprocessors = attribute(DeviceAttribute::MultiprocessorCount)?;
    Ok(Properties {
        name,
        emulated: false,
        compute_capability,
        multiprocessors,
        max_shared_bytes: shared as u32,
    })
}

/// The driver sizes a kernel's stack by its calls, but cannot see through a function pointer, and then
/// gives it 1 KB. `println!` makes such calls, and takes 5 KB to format a float.
fn reserve_stack(ptx: &str) -> Result<(), Failure> {
    const BYTES: usize = 8 << 10;
    let (stack, mut bytes) = (CUlimit::CU_LIMIT_STACK_SIZE, 0);
    if ptx.contains(".callprototype") {
        // SAFETY: a context is current, and a larger stack harms none of its kernels.
        unsafe {
            driver!(cuCtxGetLimit(&mut bytes, stack))?;
            driver!(cuCtxSetLimit(stack, bytes.max(BYTES)))?;
        }
    }
    Ok(())
}

fn load(kernel: &'static str, ptx: &str) -> Result<Loaded> {
    reserve_stack(ptx)?;
    let refusal = |log: String| Error::Jit { kernel, log };
    let terminated = |text: &str| CString::new(text).map_err(|error| refusal(error.to_string()));
    let (ptx, name) = (terminated(ptx)?, terminated(kernel)?);
    let mut log = vec![0_u8; 16 << 10];
    let mut options =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values: [*mut c_void; 2] =
        [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len() - 1)];
    let (mut module, mut function) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: both strings end in a zero, and the log has the room that the options say.
    let outcome = unsafe {
        driver!(cuModuleLoadDataEx(
            &mut module,
            ptx.as_ptr().cast(),
            2,
            options.as_mut_ptr(),
            values.as_mut_ptr()
        ))
        .and_then(|()| {
            let found = driver!(cuModuleGetFunction(&mut function, module, name.as_ptr()));
            found.inspect_err(|_| _ = driver!(cuModuleUnload(module)))
        })
    };
    outcome.map(|()| Loaded { module, function, shared_bytes: 0 }).map_err(|failure| {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        refusal(format!("{log}\n{}", failure.message()).trim().to_owned())
    })
}
