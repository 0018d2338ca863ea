//! Reading items 16 bytes at a time, each by the same thread whatever the address.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::arch::carry::{funnel_left, funnel_right};
use crate::memory::VECTOR_BYTES;
use crate::unroll::unrolled;
use crate::{Global, Parameter, unroll, warp};

/// The loads that a thread has in flight.
pub const DEPTH: usize = 4;
pub(super) const LANES: usize = warp::SIZE as usize;

/// The items in a *tile*: what a warp reads in one step.
#[inline(always)]
#[must_use]
pub const fn tile_len<S: Source>() -> usize {
    DEPTH * LANES * S::ITEMS
}

pub(super) type Vector = [u32; 4];

/// Items in global memory.
pub trait Source: Parameter {
    /// One item.
    type Item: Pod;
    /// A lane's share of a tile.
    type Vectors: Copy;
    /// The items in one vector.
    const ITEMS: usize;

    /// The items in `range`.
    ///
    /// # Safety
    /// `range` is in bounds.
    #[must_use]
    unsafe fn part(self, range: Range<usize>) -> Self;

    /// Item `index`.
    ///
    /// # Safety
    /// It is in bounds.
    unsafe fn item(self, index: usize) -> Self::Item;

    /// The vectors that start at item `first`, and at each 32 vectors from there.
    ///
    /// # Safety
    /// They are in bounds, and `first` is a multiple of [`Self::ITEMS`].
    unsafe fn vectors(self, first: usize) -> Self::Vectors;

    /// Item `i` of one of the `vectors`.
    fn pick(vectors: &Self::Vectors, vector: usize, i: usize) -> Self::Item;
}

impl<T: Pod> Source for Global<T> {
    type Item = T;
    type Vectors = [Vector; DEPTH];
    const ITEMS: usize = {
        assert!(matches!(size_of::<T>(), 1 | 2 | 4 | 8 | 16), "an item has 1, 2, 4, 8 or 16 bytes");
        VECTOR_BYTES / size_of::<T>()
    };

    #[inline(always)]
    unsafe fn part(self, range: Range<usize>) -> Self {
        // SAFETY: as the caller promises.
        unsafe { self.slice_unchecked(range) }
    }

    #[inline(always)]
    unsafe fn item(self, index: usize) -> T {
        // SAFETY: as the caller promises.
        unsafe { self.read_unchecked(index) }
    }

    #[inline(always)]
    unsafe fn vectors(self, first: usize) -> Self::Vectors {
        let mut starts = [0; DEPTH];
        unroll!(for k in 0..DEPTH => starts[k] = first + k * LANES * Self::ITEMS);
        // SAFETY: the caller vouches for the bounds, and each vector is aligned if the view is.
        unsafe { read_vectors(self, starts, is_aligned(self, 0)) }
    }

    #[inline(always)]
    fn pick(vectors: &Self::Vectors, vector: usize, i: usize) -> T {
        assert!(i < Self::ITEMS);
        // Shifting a small item out of its word keeps the words packed until they are used.
        let (words, byte) = (&vectors[vector], i * size_of::<T>());
        let shifted = words[byte / 4] >> (byte % 4 * 8);
        let start =
            if size_of::<T>() < 4 { &raw const shifted } else { words[byte / 4..].as_ptr() };
        // SAFETY: the item's bytes start there, and any bytes are a `T`.
        unsafe { start.cast::<T>().read_unaligned() }
    }
}

/// Two arrays of one length, read side by side.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Pair<T>(pub Global<T>, pub Global<T>);

// SAFETY: a `#[repr(C)]` struct of parameters.
unsafe impl<T: Pod> Parameter for Pair<T> {}

impl<T: Pod> Source for Pair<T> {
    type Item = [T; 2];
    type Vectors = [[Vector; DEPTH]; 2];
    const ITEMS: usize = Global::<T>::ITEMS;

    #[inline(always)]
    unsafe fn part(self, range: Range<usize>) -> Self {
        // SAFETY: as the caller promises.
        unsafe { Self(self.0.part(range.clone()), self.1.part(range)) }
    }

    #[inline(always)]
    unsafe fn item(self, index: usize) -> [T; 2] {
        // SAFETY: as the caller promises.
        unsafe { [self.0.item(index), self.1.item(index)] }
    }

    #[inline(always)]
    unsafe fn vectors(self, first: usize) -> Self::Vectors {
        // SAFETY: as the caller promises.
        unsafe { [self.0.vectors(first), self.1.vectors(first)] }
    }

    #[inline(always)]
    fn pick([left, right]: &Self::Vectors, vector: usize, i: usize) -> [T; 2] {
        [Global::pick(left, vector, i), Global::pick(right, vector, i)]
    }
}

/// Whether items are aligned for vectors at any sum of indices whose bitwise or is `indices`.
#[inline(always)]
pub(super) fn is_aligned<T: Pod>(items: Global<T>, indices: usize) -> bool {
    (items.address() as usize | indices.wrapping_mul(size_of::<T>())).is_multiple_of(VECTOR_BYTES)
}

/// The vectors at `starts`, which must be in bounds, and truly `aligned` if that is set.
#[inline(always)]
pub(super) unsafe fn read_vectors<T: Pod>(
    items: Global<T>,
    starts: [usize; DEPTH],
    aligned: bool,
) -> [Vector; DEPTH] {
    let mut vectors = [Vector::zeroed(); DEPTH];
    // SAFETY: as the caller promises.
    unsafe {
        let address =
            |k: usize| items.slice_unchecked(starts[k]..starts[k] + Global::<T>::ITEMS).address();
        let past_word = |k: usize| {
            (items.address() as u32).wrapping_add((starts[k] * size_of::<T>()) as u32) % 4
        };
        if aligned {
            unroll!(for k in 0..DEPTH => vectors[k] = Global::from_raw_parts(address(k), 4).read_vector_unchecked(0));
        } else {
            unroll!(for k in 0..DEPTH => vectors[k] = read_unaligned::<T>(address(k), past_word(k)));
        }
    }
    vectors
}

/// A vector that is in bounds, and aligned only for `T`: it starts `past_word` bytes into a word.
///
/// Its narrow loads share their cache lines, so memory is still read once.
#[inline(always)]
unsafe fn read_unaligned<T>(address: u64, past_word: u32) -> Vector {
    /// A value in pieces as wide as its alignment.
    #[inline(always)]
    unsafe fn read<V: Pod>(address: u64) -> V {
        // SAFETY: as the caller promises.
        unsafe { Global::<V>::from_raw_parts(address, 1).read_unchecked(0) }
    }

    // SAFETY: in each arm the pieces make up the vector, and are aligned.
    unsafe {
        match const { align_of::<T>() } {
            // Three whole words. A piece for each item would be too much for the cache.
            1 | 2 => {
                let head = past_word.wrapping_neg() % 4;
                let [a, b, c]: [u32; 3] = read(address + u64::from(head));
                // The bytes before those words and the bytes after them make up one more.
                let place =
                    |byte: u32| address + u64::from(if byte < head { byte } else { 12 + byte });
                let mut ends = 0;
                if const { align_of::<T>() == 1 } {
                    unroll!(for i in 0..3 => ends |= u32::from(read::<u8>(place(i as u32))) << (8 * i));
                    ends |= u32::from(read::<u8>(address + 15)) << 24;
                } else {
                    ends = u32::from(read::<u16>(place(0)))
                        | u32::from(read::<u16>(address + 14)) << 16;
                }
                let (ends, join) = (funnel_right(ends, ends, 8 * head), |low, high| {
                    funnel_left(low, high, 8 * head)
                });
                [join(ends, a), join(a, b), join(b, c), join(c, ends)]
            }
            4 => read(address),
            _ => bytemuck::cast(read::<[u64; 2]>(address)),
        }
    }
}

/// Calls `body` for each place in a vector of `S`, unrolled.
#[inline(always)]
pub fn each_place<S: Source>(body: impl FnMut(usize)) {
    if const { S::ITEMS == 1 } {
        unrolled::<1>(body);
    } else if const { S::ITEMS == 2 } {
        unrolled::<2>(body);
    } else if const { S::ITEMS == 4 } {
        unrolled::<4>(body);
    } else if const { S::ITEMS == 8 } {
        unrolled::<8>(body);
    } else {
        unrolled::<16>(body);
    }
}
