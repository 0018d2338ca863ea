//! Global memory: the host's own, reached through atomics so that a racing kernel is only wrong,
//! and not undefined.

use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering};

use bytemuck::Pod;

/// Runs `$body` with `$atomic` and `$word` as the widest types that `$value`'s alignment allows.
macro_rules! by_alignment {
    ($value:ty, $atomic:ident, $word:ident, $body:expr) => {
        by_alignment!(@ $value, $atomic, $word, $body,
            1 AtomicU8 u8, 2 AtomicU16 u16, 4 AtomicU32 u32, _ AtomicU64 u64)
    };
    (@ $value:ty, $atomic:ident, $word:ident, $body:expr, $($align:tt $a:ident $w:ident),*) => {
        match const { align_of::<$value>() } {
            $($align => {
                type $atomic = $a;
                type $word = $w;
                $body
            })*
        }
    };
}

/// Reads a value.
///
/// # Safety
/// `address` is aligned for `T`, and lies in live memory whose provenance is exposed.
#[inline]
pub unsafe fn read<T: Pod>(address: u64) -> T {
    let mut value = [T::zeroed()];
    by_alignment!(T, Atomic, Word, {
        for (i, word) in bytemuck::cast_slice_mut::<T, Word>(&mut value).iter_mut().enumerate() {
            // SAFETY: the caller vouches for the whole value.
            *word = unsafe { &*pointer::<Atomic>(address as usize).add(i) }.load(Ordering::Relaxed);
        }
    });
    value[0]
}

/// Writes a value.
///
/// # Safety
/// As for [`read`].
#[inline]
pub unsafe fn write<T: Pod>(address: u64, value: T) {
    crate::patience::progress();
    by_alignment!(T, Atomic, Word, {
        for (i, &word) in bytemuck::cast_slice::<T, Word>(&[value]).iter().enumerate() {
            // SAFETY: the caller vouches for the whole value.
            unsafe { &*pointer::<Atomic>(address as usize).add(i) }.store(word, Ordering::Relaxed);
        }
    });
}

/// Replaces an integer by `change` of it in one step, and returns the old one.
///
/// # Safety
/// As for [`read`].
#[inline]
pub unsafe fn update<T: Pod>(address: u64, change: impl Fn(T) -> T) -> T {
    const { assert!(size_of::<T>() == align_of::<T>() && size_of::<T>() <= 8) };
    by_alignment!(T, Atomic, Word, {
        // SAFETY: the caller vouches for the value, which is one word.
        let atomic = unsafe { &*pointer::<Atomic>(address as usize) };
        let change = |old: Word| bytemuck::cast(change(bytemuck::cast(old)));
        bytemuck::cast(atomic.update(Ordering::SeqCst, Ordering::SeqCst, change))
    })
}
