//! `cp.async.bulk`, and the barriers in shared memory that count its bytes.

#[cfg(target_arch = "nvptx64")]
use core::arch::asm;

#[cfg(not(target_arch = "nvptx64"))]
use warpsmith_emulator::{global, shared};

/// The bytes of a barrier.
pub const BARRIER_BYTES: u32 = 8;

/// Readies the `barrier` for one copy at a time.
///
/// # Safety
/// Its bytes are shared memory that nothing else uses, and are aligned.
#[inline(always)]
pub unsafe fn prepare(_barrier: u32) {
    twins! {
        gpu: asm!(
            "mbarrier.init.shared::cta.b64 [{}], 1; fence.proxy.async.shared::cta;",
            in(reg32) _barrier, options(nostack),
        ),
        cpu: (),
    }
}

/// Begins to copy so many `bytes`, which the `barrier` counts.
///
/// # Safety
/// Both places lie in views, and they and `bytes` are multiples of 16. The barrier's last copy has landed.
#[inline(always)]
#[track_caller]
pub unsafe fn begin(_barrier: u32, to: u32, from: u64, bytes: u32) {
    twins! {
        gpu: asm!(
            "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{barrier}], {bytes};",
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [{to}], [{from}], {bytes}, [{barrier}];",
            barrier = in(reg32) _barrier, to = in(reg32) to, from = in(reg64) from, bytes = in(reg32) bytes,
            options(nostack),
        ),
        cpu: {
            // SAFETY: the caller vouches for the source.
            let read = |offset| unsafe { global::read::<[u64; 2]>(from + u64::from(offset)) };
            let rows: std::vec::Vec<_> = (0..bytes).step_by(16).map(read).collect();
            shared::begin_bulk_copy(to, bytemuck::cast_slice(&rows).to_vec());
        },
    }
}

/// Waits for the `barrier`'s copy, which is its first, third and so on unless `odd` is 1.
///
/// # Safety
/// The thread has begun that copy, and it is the block's oldest.
#[inline(always)]
#[track_caller]
#[allow(named_asm_labels, reason = "a label in PTX is local to its braces")]
pub unsafe fn wait(_barrier: u32, _odd: u32) {
    twins! {
        gpu: asm!(
            "{{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [{}], {}; @!p bra again;}}",
            in(reg32) _barrier, in(reg32) _odd, options(nostack),
        ),
        cpu: shared::land_bulk_copy(),
    }
}
