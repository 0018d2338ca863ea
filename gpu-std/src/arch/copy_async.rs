//! `cp.async`.

#[cfg(target_arch = "nvptx64")]
use core::arch::asm;

use bytemuck::Pod;
#[cfg(not(target_arch = "nvptx64"))]
use warpsmith_emulator::{global, shared};

/// Begins to copy a `V`, of 4, 8 or 16 bytes, or to write zeros if it is not `wanted`.
///
/// # Safety
/// Both addresses are multiples of the size. `to` lies in a view, and so does a `wanted` `from`.
#[inline(always)]
#[track_caller]
pub unsafe fn begin<V: Pod>(to: u32, from: u64, wanted: bool) {
    twins! {
        gpu: {
            // Only a copy of 16 bytes can pass the L1 cache by. Given a size, it takes a longer constant offset.
            if size_of::<V>() == 16 {
                asm!(
                    "cp.async.cg.shared.global [{}], [{}], 16, {};",
                    in(reg32) to, in(reg64) from, in(reg32) 16 * u32::from(wanted), options(nostack),
                )
            } else {
                asm!(
                    "{{.reg .pred p; setp.eq.u32 p, {3}, 0; cp.async.ca.shared.global [{0}], [{1}], {2}, p;}}",
                    in(reg32) to, in(reg64) from, const size_of::<V>(), in(reg32) u32::from(wanted),
                    options(nostack),
                )
            }
        },
        cpu: {
            // SAFETY: the caller vouches for a wanted source.
            let value = if wanted { unsafe { global::read(from) } } else { V::zeroed() };
            shared::begin_copy(to, bytemuck::bytes_of(&value));
        },
    }
}

#[inline(always)]
pub fn commit() {
    twins! {
        gpu: asm!("cp.async.commit_group;", options(nostack)),
        cpu: shared::commit_copies(),
    }
}

#[inline(always)]
pub fn wait<const PENDING: u32>() {
    twins! {
        gpu: asm!("cp.async.wait_group {};", const PENDING, options(nostack)),
        cpu: shared::wait_for_copies(PENDING),
    }
}
