//! Layers by plain multiply-adds, for groups of so few filters that a tile would be nearly empty.
//!
//! A thread takes a [*ladder*](ladder): outputs of one column, whose windows share their pixels.

pub mod ladder;
pub mod sums;
pub mod sweep;

use warpsmith_std::prelude::*;

use super::Element;

/// Threads in a block.
pub const THREADS: u32 = 128;

/// The blocks that share a multiprocessor, if each thread holds so many `values`.
#[must_use]
pub const fn resident<T: Element>(values: usize) -> u32 {
    match values * size_of::<T::Accumulator>() {
        0..=36 => 8,
        37..=80 => 5,
        81..=160 => 4,
        161..=256 => 3,
        _ => 2,
    }
}

/// Sets `target[i]` to `source[places[i]]`.
///
/// # Safety
/// `target` is as long as `places`, which lie in `source`.
#[kernel(threads = THREADS, for T in [u16, u32, u64])]
pub unsafe fn pick<T: Pod + Send + Sync>(
    places: Global<u64>,
    source: Global<T>,
    target: GlobalMut<T>,
) {
    if let Some(place) = places.get(thread::index_1d()) {
        // SAFETY: as the caller promises.
        unsafe {
            target.write_unchecked(thread::index_1d(), source.read_unchecked(place as usize))
        };
    }
}
