//! What a PTX module needs besides its kernels' code: entries, a panic handler and `memcmp`.

use core::hint::assert_unchecked;

use super::{fault, registers};
use crate::kernel::Bounds;

/// Defines a PTX entry, in a crate that has no unstable feature of its own.
///
/// Rust has no attribute for launch bounds. The builder writes them from the comment left here.
#[doc(hidden)]
#[macro_export]
#[allow_internal_unstable(abi_ptx, asm_experimental_arch)]
macro_rules! __entry {
    ($symbol:literal, $bounds:expr, ($($value:ident: $type:ty),*), $kernel:expr) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            #[allow(improper_ctypes_definitions, improper_gpu_kernel_arg, unknown_lints)]
            unsafe extern "ptx-kernel" fn __entry($($value: $type),*) {
                // SAFETY: the host launches within the bounds, and answers for what the kernel asks.
                unsafe {
                    ::core::arch::asm!(
                        concat!("// warpsmith-entry ", module_path!(), " {} {} {}"),
                        const $bounds.exact as u32,
                        const $bounds.max_threads,
                        const $bounds.min_blocks,
                        options(nomem, nostack),
                    );
                    $crate::__private::begin($bounds);
                    $kernel($($value),*)
                }
            }
        };
    };
}

/// Tells the compiler the block's shape, where the bounds fix it.
///
/// # Safety
/// The kernel was launched within `bounds`.
#[inline(always)]
pub unsafe fn begin(bounds: Bounds) {
    if bounds.exact {
        let ([x, y, z], [width, height, depth]) = (registers::thread_idx(), registers::block_dim());
        // SAFETY: the driver refuses any other block.
        unsafe {
            assert_unchecked(width == bounds.max_threads);
            assert_unchecked(height == 1);
            assert_unchecked(depth == 1);
            assert_unchecked(x < bounds.max_threads);
            assert_unchecked(y == 0);
            assert_unchecked(z == 0);
        }
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    fault::trap()
}

/// rustc compares arrays and slices by calling this, and no library on a GPU has it.
///
/// # Safety
/// Both pointers are valid for `len` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, len: usize) -> i32 {
    // SAFETY: `i` is below `len`.
    let difference = |i| unsafe { i32::from(*left.add(i)) - i32::from(*right.add(i)) };
    (0..len).map(difference).find(|&difference| difference != 0).unwrap_or(0)
}
