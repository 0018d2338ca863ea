//! The special registers that tell a thread where it is.
//!
//! They are read by `asm!`: the builder marks every call convergent, and LLVM would not merge two
//! reads of a convergent intrinsic, nor carry what a kernel's bounds say of the one to the other.

/// Tells the compiler that `value` is below `limit`.
///
/// # Safety
/// It is.
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
unsafe fn below(value: u32, limit: u32) -> u32 {
    // SAFETY: the caller gives the hardware's limit.
    unsafe { core::hint::assert_unchecked(value < limit) };
    value
}

macro_rules! vectors {
    ($($name:ident = $register:literal below [$x:expr, $y:expr, $z:expr];)*) => {$(
        #[inline(always)]
        pub fn $name() -> [u32; 3] {
            twins! {
                gpu: [
                    below(pure!(concat!("mov.u32 {}, ", $register, ".x;"), reg32), $x),
                    below(pure!(concat!("mov.u32 {}, ", $register, ".y;"), reg32), $y),
                    below(pure!(concat!("mov.u32 {}, ", $register, ".z;"), reg32), $z),
                ],
                cpu: warpsmith_emulator::thread::$name(),
            }
        }
    )*};
}

vectors! {
    thread_idx = "%tid" below [1024, 1024, 64];
    block_dim = "%ntid" below [1025, 1025, 65];
    block_idx = "%ctaid" below [1 << 31, 1 << 16, 1 << 16];
    grid_dim = "%nctaid" below [1 << 31, 1 << 16, 1 << 16];
}
