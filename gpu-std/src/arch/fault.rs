//! Stopping a kernel. A GPU can only trap; the emulator says why.

#[cfg(not(target_arch = "nvptx64"))]
use {
    std::format,
    warpsmith_emulator::{FaultKind, report},
};

#[cfg(target_arch = "nvptx64")]
#[inline(always)]
pub fn trap() -> ! {
    // SAFETY: a trap ends the kernel.
    unsafe { llvm!("trap", () -> !) }
}

#[cfg_attr(target_arch = "nvptx64", inline(always), expect(unused_variables))]
#[cold]
#[track_caller]
pub fn out_of_bounds(index: usize, count: usize, len: usize) -> ! {
    #[cfg(target_arch = "nvptx64")]
    trap();
    #[cfg(not(target_arch = "nvptx64"))]
    report(
        FaultKind::OutOfBounds,
        format!("elements {index}..{} of a view of {len}", index.wrapping_add(count)),
    );
}

#[cfg_attr(target_arch = "nvptx64", inline(always), expect(unused_variables))]
#[cold]
#[track_caller]
pub fn misaligned(index: usize, width: usize) -> ! {
    #[cfg(target_arch = "nvptx64")]
    trap();
    #[cfg(not(target_arch = "nvptx64"))]
    report(FaultKind::Misaligned, format!("element {index} is not at a multiple of {width} bytes"));
}
