//! The lowest layer: every `asm!` and LLVM intrinsic of the project, each beside its CPU twin.
//!
//! All that lies above is written once. Three rules hold here:
//! - A collective is an LLVM intrinsic. `asm!` is never convergent, so the compiler may copy it into
//!   both arms of a divergent branch (rust-lang/rust#137086).
//! - A memory access is `asm!`, which names its space. A Rust pointer would give generic accesses.
//! - Arguments such as a mode or an ordering are constants once inlined, and their `match` vanishes.

/// One operation, in its two forms.
macro_rules! twins {
    (gpu: $gpu:expr, cpu: $cpu:expr $(,)?) => {{
        #[cfg(target_arch = "nvptx64")]
        #[allow(unused_unsafe)]
        // SAFETY: an instruction asks no more than the function that wraps it does.
        let result = unsafe { $gpu };
        #[cfg(not(target_arch = "nvptx64"))]
        let result = $cpu;
        result
    }};
}

/// Calls the LLVM intrinsic of that name and signature.
#[cfg(target_arch = "nvptx64")]
macro_rules! llvm {
    ($name:expr, ($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {{
        unsafe extern "C" {
            #[link_name = concat!("llvm.", $name)]
            fn intrinsic($(_: $type),*) $(-> $result)?;
        }
        intrinsic($($argument),*)
    }};
}

/// The result of an instruction that depends on its operands alone. The result is operand 0.
#[cfg(target_arch = "nvptx64")]
macro_rules! pure {
    ($template:expr, $class:ident $(, $($operands:tt)+)?) => {{
        let result;
        core::arch::asm!($template, out($class) result, $($($operands)+,)? options(pure, nomem, nostack));
        result
    }};
}

/// `asm!` that the compiler will not copy into the arms of a branch.
///
/// The call of `activemask` beside it makes the code convergent, and the assembler drops that.
#[cfg(target_arch = "nvptx64")]
macro_rules! convergent {
    ($($assembly:tt)*) => {{
        llvm!("nvvm.activemask", () -> u32);
        core::arch::asm!($($assembly)*);
    }};
}

pub mod atomic;
pub mod barrier;
pub mod bulk;
pub mod carry;
pub mod console;
pub mod copy_async;
#[cfg(target_arch = "nvptx64")]
pub mod entry;
pub mod fault;
pub mod float;
pub mod hint;
pub mod memory;
pub mod mma;
pub mod parameter;
pub mod predicated;
pub mod registers;
pub mod warp;
pub mod wgmma;

/// Whether this is the CPU's build.
pub const EMULATED: bool = cfg!(not(target_arch = "nvptx64"));
