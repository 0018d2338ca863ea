//! Ways to hold the optimisers back, where registers are short.

use bytemuck::Pod;

/// The same value of 4 or 8 bytes, at no cost, but worked out here and nowhere else.
///
/// LLVM lifts all that it can out of a loop, and gives each address in one a counter of its own,
/// however few registers are left. It does neither to what is computed from this. The standard
/// `black_box` would put the value in local memory.
#[inline(always)]
#[must_use]
pub fn opaque<T: Pod>(value: T) -> T {
    const { assert!(matches!(size_of::<T>(), 4 | 8), "`opaque` takes 4 or 8 bytes") };
    twins! {
        gpu: {
            macro_rules! through {
                ($word:ty, $class:ident, $move:literal) => {{
                    let mut word: $word = bytemuck::cast(value);
                    core::arch::asm!($move, inout($class) word, options(nomem, nostack));
                    bytemuck::cast(word)
                }};
            }
            match size_of::<T>() {
                4 => through!(u32, reg32, "mov.b32 {0}, {0};"),
                _ => through!(u64, reg64, "mov.b64 {0}, {0};"),
            }
        },
        cpu: value,
    }
}

/// At the top of a loop's body, keeps the driver's compiler from unrolling that loop.
#[inline(always)]
pub fn keep_rolled() {
    twins! {
        gpu: core::arch::asm!(".pragma \"nounroll\";", options(nomem, nostack)),
        cpu: (),
    }
}

/// Asks the L2 cache for the global memory at `address`.
#[inline(always)]
pub fn prefetch(address: u64) {
    twins! {
        gpu: core::arch::asm!("prefetch.global.L2 [{}];", in(reg64) address, options(nostack)),
        cpu: _ = address,
    }
}
