//! Where a block's shared memory comes from. It starts out unwritten.

use bytemuck::Pod;

use super::{Shared, VECTOR_BYTES};
use crate::arch::memory as arch;

/// A static array in shared memory: `shared_array![f32; 256]` is a [`Shared<f32>`](crate::Shared).
///
/// Like a `static`, it is one array however often its line runs, though each instance of a generic
/// function has its own. It is aligned for vectors. A kernel's static arrays hold 48 KB in all.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// # warpsmith_emulator::in_block(64, || {
/// let (staged, mine) = (shared_array![usize; 64], block::rank() as usize);
/// staged.write(mine, mine);
/// block::sync_threads();
/// assert_eq!(staged.read(63 - mine), 63 - mine);
/// # });
/// ```
#[macro_export]
macro_rules! shared_array {
    ($element:ty; $len:expr) => {
        $crate::__private::static_array::<$element, { $len }, _>(|| ())
    };
}

/// The type of `_name`, a closure, tells this array from all others.
#[inline(always)]
#[track_caller]
pub fn static_array<T: Pod, const N: usize, Name: 'static>(_name: Name) -> Shared<T> {
    const { assert!(align_of::<T>() <= VECTOR_BYTES, "shared memory is aligned to 16 bytes") };
    const { assert!(matches!(size_of::<[T; N]>(), 1..=0xC000), "a static array has 1 byte to 48 KB") };
    // SAFETY: the array has room for `N` elements, and lives as long as the block.
    unsafe { Shared::from_raw_parts(arch::static_shared::<[T; N], Name>(), N) }
}

/// All of the shared memory that the launch asked for, aligned for vectors.
///
/// Every call gives the same memory. Carve it up with `split_at` and `cast`.
///
/// ```
/// # use warpsmith_std::prelude::*;
/// /// Needs 12 bytes of `Launch::shared_bytes` for each thread.
/// fn scratch() -> (Shared<f64>, Shared<u32>) {
///     let (sums, rest) = memory::dynamic_shared::<u8>().split_at(8 * block::threads() as usize);
///     (sums.cast(), rest.cast())
/// }
/// ```
#[inline(always)]
#[must_use]
pub fn dynamic_shared<T: Pod>() -> Shared<T> {
    let (address, bytes) = arch::dynamic_shared();
    // SAFETY: the block has that many bytes for as long as it lives.
    unsafe { Shared::from_raw_parts(address, bytes as usize / size_of::<T>()) }
}
