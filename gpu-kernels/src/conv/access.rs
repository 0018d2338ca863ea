//! Reaches elements in global memory with few instructions and registers.

use warpsmith_std::memory::{Space, Span};
use warpsmith_std::{Pod, opaque};

use super::Element;

/// The element that a predicated read left in the low bytes of a register.
#[inline(always)]
pub fn element<T: Element>(register: T::Accumulator) -> T {
    bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&register)[..size_of::<T>()])
}

/// `all` from element `start` on, if it has any there. The address is worked out here alone, and not
/// again for each access.
#[inline(always)]
pub fn skip<T: Pod, S: Space<Address = u64>>(all: Span<T, S>, start: usize) -> Span<T, S> {
    let address = all.address().wrapping_add(start.wrapping_mul(size_of::<T>()) as u64);
    // SAFETY: it is a part of `all`, or empty.
    unsafe { Span::from_raw_parts(opaque(address), all.len().saturating_sub(start)) }
}
