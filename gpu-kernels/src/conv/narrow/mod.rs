//! Narrow layers of ordinary geometry, from patches of their planes in shared memory.
//!
//! A [patch] has its padding in it, so the loops that multiply need no masks.

pub mod banded;
pub mod columns;
pub mod patch;
pub mod shifted;
pub mod sums;
pub mod team;

use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup::Format;

use super::Element;
use super::dense::precision::Precision;

/// The most threads in a block.
pub const MAX_THREADS: u32 = 256;
/// The pixels of a *quad*, which lie side by side.
pub const QUAD: u32 = 4;

/// The most lines that a thread reads at a time.
///
/// Their distances come as parameters. ptxas then adds each within the read, where it would multiply a pitch.
pub const LINES: usize = 20;

/// Whether `T` is `bf16`.
#[inline(always)]
#[must_use]
pub fn is_bf16<T: Element>() -> bool {
    matches!(T::Baseline::FORMAT, Some(Format::Bf16))
}

/// `a * b + c` on tensor cores, for elements of 2 bytes.
#[inline(always)]
fn multiply<T: Element>(a: [u32; 4], b: [u32; 2], c: [f32; 4]) -> [f32; 4] {
    if is_bf16::<T>() { mma::multiply_bf16(a, b, c) } else { mma::multiply_f16(a, b, c) }
}

/// The vector that starts so many `bytes` into `room`. Counting in bytes saves a shift for each read.
///
/// # Safety
/// It is in bounds and aligned.
#[inline(always)]
unsafe fn read<T: Pod, const N: usize>(room: Shared<u8>, bytes: u32) -> [T; N] {
    // SAFETY: as the caller promises.
    unsafe {
        let part = room.slice_unchecked(bytes as usize..bytes as usize + size_of::<[T; N]>());
        Shared::from_raw_parts(part.address(), N).read_vector_unchecked(0)
    }
}

/// The number of the thread's warp. The compiler knows that lanes agree on it, and so on what follows from it.
#[inline(always)]
fn own_warp() -> u32 {
    warp::shuffle(thread::thread_idx_x() / warp::SIZE, 0)
}
