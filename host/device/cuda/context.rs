//! A CUDA context, and the kernels loaded into it.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr;

use cust::sys::{
    CUcontext, CUdevice, CUdevice_attribute, CUfunction, CUfunction_attribute, CUjit_option,
    CUlimit, CUmodule,
};
use parking_lot::RwLock;

use super::driver::{self, Failure, driver};
use crate::device::Call;
use crate::{Error, Properties, Result};

pub struct Context {
    raw: CUcontext,
    pub properties: Properties,
    /// The size of the device's memory.
    pub memory_bytes: usize,
    /// By the address of their `Ptx`, and their symbol.
    kernels: RwLock<HashMap<(usize, &'static str), Loaded>>,
    /// A caller's context is the caller's to keep.
    _retained: Option<Retained>,
}

/// Keeps a device's primary context alive.
struct Retained(CUdevice);

impl Drop for Retained {
    fn drop(&mut self) {
        // SAFETY: it was retained once for this value.
        let _ = unsafe { driver!(cuDevicePrimaryCtxRelease_v2(self.0)) };
    }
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

impl Context {
    /// The primary context of a device, which cust, cudarc and the CUDA runtime use as well.
    pub fn primary(ordinal: u32) -> Result<Self> {
        driver::start()?;
        let (mut count, mut device, mut raw) = (0, 0, ptr::null_mut());
        // SAFETY: it only writes the number.
        unsafe { driver!(cuDeviceGetCount(&mut count)) }?;
        if ordinal >= count as u32 {
            return Err(Error::NoGpu {
                reason: format!("device {ordinal} was asked for, and there are {count}"),
            });
        }
        // SAFETY: it only writes the handle.
        unsafe { driver!(cuDeviceGet(&mut device, ordinal as i32)) }?;
        let described = describe(device)?;
        // SAFETY: as above.
        unsafe { driver!(cuDevicePrimaryCtxRetain(&mut raw, device)) }?;
        Ok(Self::new(raw, described, Some(Retained(device))))
    }

    /// # Safety
    /// `raw` outlives the result.
    pub unsafe fn borrowed(raw: CUcontext) -> Result<Self> {
        let mut device = 0;
        // SAFETY: as the caller promises, and the call only writes the handle.
        unsafe { Entered::new(raw).and_then(|_entered| driver!(cuCtxGetDevice(&mut device))) }?;
        Ok(Self::new(raw, describe(device)?, None))
    }

    fn new(raw: CUcontext, described: (Properties, usize), _retained: Option<Retained>) -> Self {
        let (properties, memory_bytes) = described;
        Self { raw, properties, memory_bytes, kernels: RwLock::default(), _retained }
    }

    /// Whether both are one context of the driver's, as those of `Gpu`s that were opened apart can be.
    pub fn is(&self, other: &Self) -> bool {
        self.raw == other.raw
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

/// A device's properties, and the size of its memory. One that is too old is refused.
fn describe(device: CUdevice) -> Result<(Properties, usize)> {
    use CUdevice_attribute::*;
    let (mut name, mut memory_bytes) = ([0_u8; 256], 0);
    // SAFETY: they write the number, and no more of the name than there is room for.
    unsafe {
        driver!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
        driver!(cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
    }
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
    let attribute = |which| {
        let mut value = 0;
        // SAFETY: it only writes the number.
        unsafe { driver!(cuDeviceGetAttribute(&mut value, which, device)) }.map(|()| value as u32)
    };
    let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    driver::check_capability(&name, major, minor)?;
    let properties = Properties {
        name,
        emulated: false,
        compute_capability: (major, minor),
        multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        max_shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
    };
    Ok((properties, memory_bytes))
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
        if failure.is_out_of_memory() {
            return Error::OutOfMemory { bytes: ptx.count_bytes(), place: "the GPU".into() };
        }
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        refusal(format!("{log}\n{}", failure.message()).trim().to_owned())
    })
}
