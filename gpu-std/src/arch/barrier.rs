//! The block's barrier, and the reductions that it can do on the way.

#[cfg(not(target_arch = "nvptx64"))]
use warpsmith_emulator::thread::barrier;

#[inline(always)]
#[track_caller]
pub fn sync() {
    twins! {
        gpu: llvm!("nvvm.barrier.cta.sync.aligned.all", (0 => u32)),
        cpu: _ = barrier("sync_threads", false),
    }
}

/// The barrier in the form that rustc is keenest to duplicate. Only `cargo xtask sass` uses it.
#[inline(always)]
#[track_caller]
pub fn sync_in_asm() {
    twins! {
        gpu: core::arch::asm!("bar.sync 0;", options(nostack)),
        cpu: sync(),
    }
}

#[inline(always)]
#[track_caller]
pub fn count(predicate: bool) -> u32 {
    twins! {
        gpu: llvm!("nvvm.barrier.cta.red.popc.aligned.all", (0 => u32, predicate => bool) -> u32),
        cpu: barrier("sync_threads_count", predicate),
    }
}

#[inline(always)]
#[track_caller]
pub fn and(predicate: bool) -> bool {
    twins! {
        gpu: llvm!("nvvm.barrier.cta.red.and.aligned.all", (0 => u32, predicate => bool) -> bool),
        cpu: barrier("sync_threads_and", !predicate) == 0,
    }
}

#[inline(always)]
#[track_caller]
pub fn or(predicate: bool) -> bool {
    twins! {
        gpu: llvm!("nvvm.barrier.cta.red.or.aligned.all", (0 => u32, predicate => bool) -> bool),
        cpu: barrier("sync_threads_or", predicate) != 0,
    }
}
