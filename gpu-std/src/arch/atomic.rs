//! Atomic instructions and fences.

use bytemuck::Pod;
#[cfg(not(target_arch = "nvptx64"))]
use warpsmith_emulator::{global, shared, thread};

use crate::atomic::Scope;

/// An integer in a view, and the threads that share it.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub address: u64,
    pub shared: bool,
    pub scope: Scope,
}

#[derive(Clone, Copy)]
pub enum Order {
    Relaxed,
    Acquire,
    Release,
    AcqRel,
}

#[derive(Clone, Copy)]
pub enum Update<T> {
    Swap,
    SwapIf(T),
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
}

/// `u32`, `i32`, `u64` or `i64`.
#[allow(clippy::missing_safety_doc, reason = "hidden; each asks for a `Place` in a live view")]
pub trait Integer: Pod + Eq {
    #[doc(hidden)]
    unsafe fn load(place: Place, order: Order) -> Self;
    #[doc(hidden)]
    unsafe fn store(place: Place, order: Order, value: Self);
    #[doc(hidden)]
    unsafe fn update(place: Place, order: Order, update: Update<Self>, value: Self) -> Self;
}

/// The instruction `$opcode.order.scope.space$rest`, on the address `{at}`.
#[cfg(target_arch = "nvptx64")]
macro_rules! qualified {
    ($opcode:literal, $order:ident, $place:ident, $rest:expr, $($operands:tt)*) => {
        match $order {
            Order::Relaxed => qualified!(@scope concat!($opcode, ".relaxed"), $place, $rest, $($operands)*),
            Order::Acquire => qualified!(@scope concat!($opcode, ".acquire"), $place, $rest, $($operands)*),
            Order::Release => qualified!(@scope concat!($opcode, ".release"), $place, $rest, $($operands)*),
            Order::AcqRel => qualified!(@scope concat!($opcode, ".acq_rel"), $place, $rest, $($operands)*),
        }
    };
    (@scope $head:expr, $place:ident, $rest:expr, $($operands:tt)*) => {
        match ($place.shared, $place.scope) {
            (true, _) => qualified!(@asm $head, ".cta.shared", $place, $rest, $($operands)*),
            (_, Scope::Block) => qualified!(@asm $head, ".cta.global", $place, $rest, $($operands)*),
            (_, Scope::Device) => qualified!(@asm $head, ".gpu.global", $place, $rest, $($operands)*),
            (_, Scope::System) => qualified!(@asm $head, ".sys.global", $place, $rest, $($operands)*),
        }
    };
    (@asm $head:expr, $where:literal, $place:ident, $rest:expr, $($operands:tt)*) => {
        core::arch::asm!(concat!($head, $where, $rest), $($operands)*, at = in(reg64) $place.address, options(nostack))
    };
}

/// The twin of every atomic instruction, which is as strongly ordered as any of them.
///
/// # Safety
/// `place` is in a live view.
#[cfg(not(target_arch = "nvptx64"))]
#[track_caller]
unsafe fn emulate<T: Pod + Into<i128>>(
    place: Place,
    _: Order,
    reads: bool,
    operand: T,
    change: impl Fn(T) -> T,
) -> T {
    let old = match place.shared {
        true => shared::update(place.address as u32, reads, change),
        // SAFETY: the caller vouches for the place.
        false => unsafe { global::update(place.address, change) },
    };
    thread::after_atomic(place.address, operand.into() as u64, old.into() as u64);
    old
}

macro_rules! integers {
    ($($type:ident in $class:ident: $bits:literal $sum:literal $ordered:literal;)*) => {$(
        impl Integer for $type {
            #[inline(always)]
            #[track_caller]
            unsafe fn load(place: Place, order: Order) -> Self {
                twins! {
                    gpu: {
                        let value;
                        qualified!("ld", order, place, concat!($bits, " {}, [{at}];"), out($class) value);
                        value
                    },
                    // SAFETY: the caller vouches for the place.
                    cpu: unsafe { Self::update(place, order, Update::Or, 0) },
                }
            }

            #[inline(always)]
            #[track_caller]
            unsafe fn store(place: Place, order: Order, value: Self) {
                twins! {
                    gpu: qualified!("st", order, place, concat!($bits, " [{at}], {};"), in($class) value),
                    // SAFETY: the caller vouches for the place.
                    cpu: _ = unsafe { emulate(place, order, false, value, |_| value) },
                }
            }

            #[inline(always)]
            #[track_caller]
            unsafe fn update(place: Place, order: Order, update: Update<Self>, value: Self) -> Self {
                twins! {
                    gpu: {
                        let old;
                        macro_rules! atom {
                            ($operation:literal, $kind:literal) => {
                                qualified!(
                                    "atom", order, place, concat!($operation, $kind, " {}, [{at}], {};"),
                                    out($class) old, in($class) value
                                )
                            };
                        }
                        match update {
                            Update::Swap => atom!(".exch", $bits),
                            Update::SwapIf(current) => qualified!(
                                "atom", order, place, concat!(".cas", $bits, " {}, [{at}], {}, {};"),
                                out($class) old, in($class) current, in($class) value
                            ),
                            Update::Add => atom!(".add", $sum),
                            Update::Min => atom!(".min", $ordered),
                            Update::Max => atom!(".max", $ordered),
                            Update::And => atom!(".and", $bits),
                            Update::Or => atom!(".or", $bits),
                            Update::Xor => atom!(".xor", $bits),
                        }
                        old
                    },
                    cpu: {
                        let change = |old: Self| match update {
                            Update::Swap => value,
                            Update::SwapIf(current) => if old == current { value } else { old },
                            Update::Add => old.wrapping_add(value),
                            Update::Min => old.min(value),
                            Update::Max => old.max(value),
                            Update::And => old & value,
                            Update::Or => old | value,
                            Update::Xor => old ^ value,
                        };
                        // SAFETY: the caller vouches for the place.
                        unsafe { emulate(place, order, true, value, change) }
                    },
                }
            }
        }
    )*};
}

integers! {
    u32 in reg32: ".b32" ".u32" ".u32";
    i32 in reg32: ".b32" ".u32" ".s32";
    u64 in reg64: ".b64" ".u64" ".u64";
    i64 in reg64: ".b64" ".u64" ".s64";
}

/// # Safety
/// `place` is in a live view.
#[inline(always)]
#[track_caller]
pub unsafe fn increment(place: Place, order: Order, last: u32) -> u32 {
    twins! {
        gpu: {
            let old;
            qualified!("atom", order, place, ".inc.u32 {}, [{at}], {};", out(reg32) old, in(reg32) last);
            old
        },
        // SAFETY: the caller vouches for the place.
        cpu: unsafe { emulate(place, order, true, last, |old| if old < last { old + 1 } else { 0 }) },
    }
}

#[inline(always)]
pub fn fence(sequential: bool, scope: Scope) {
    macro_rules! fence {
        ($scope:literal) => {
            twins! {
                gpu: match sequential {
                    true => core::arch::asm!(concat!("fence.sc", $scope), options(nostack)),
                    false => core::arch::asm!(concat!("fence.acq_rel", $scope), options(nostack)),
                },
                cpu: {
                    use core::sync::atomic::Ordering::{AcqRel, SeqCst};
                    core::sync::atomic::fence(if sequential { SeqCst } else { AcqRel });
                },
            }
        };
    }
    match scope {
        Scope::Block => fence!(".cta;"),
        Scope::Device => fence!(".gpu;"),
        Scope::System => fence!(".sys;"),
    }
}
