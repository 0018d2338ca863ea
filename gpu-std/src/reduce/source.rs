//! Reading items 16 bytes at a time, each by the same thread whatever the address.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::memory::VECTOR_BYTES;
use crate::unroll::unrolled;
use crate::{Global, Parameter, thread, unroll, warp};

/// The loads that a thread has in flight.
pub(super) const DEPTH: usize = 4;
const LANES: usize = warp::SIZE as usize;

/// What a warp reads of one array in one step.
pub const TILE_BYTES: usize = DEPTH * LANES * VECTOR_BYTES;

type Vector = [u32; 4];

/// Items in global memory.
pub trait Source: Parameter {
    /// One item.
    type Item: Pod;
    /// A lane's share of a tile.
    type Vectors: Copy;
    /// The items in one vector.
    const WIDTH: usize;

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
    /// They are in bounds, and `first` is a multiple of [`Self::WIDTH`].
    unsafe fn vectors(self, first: usize) -> Self::Vectors;

    /// Item `i` of one of the `vectors`.
    fn pick(vectors: &Self::Vectors, vector: usize, i: usize) -> Self::Item;
}

impl<T: Pod> Source for Global<T> {
    type Item = T;
    type Vectors = [Vector; DEPTH];
    const WIDTH: usize = {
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
        let mut vectors = [Vector::zeroed(); DEPTH];
        macro_rules! each {
            ($read:expr) => {
                // SAFETY: the caller vouches for the bounds, and each arm has tested the alignment.
                unroll!(for k in 0..DEPTH => vectors[k] = unsafe {
                    $read(address_of(self, first + k * LANES * Self::WIDTH))
                })
            };
        }
        // The narrower loads of one vector share their cache lines, so memory is still read once.
        match self.address() % VECTOR_BYTES as u64 {
            0 => each!(read_aligned),
            _ if const { align_of::<T>() >= 8 } => each!(read_as::<[u64; 2]>),
            at if const { align_of::<T>() == 4 } || at % 4 == 0 => each!(read_as::<Vector>),
            at if const { align_of::<T>() == 2 } || at % 2 == 0 => each!(read_between_words),
            _ => each!(read_as::<[u8; 16]>),
        }
        vectors
    }

    #[inline(always)]
    fn pick(vectors: &Self::Vectors, vector: usize, i: usize) -> T {
        assert!(i < Self::WIDTH);
        // SAFETY: the item lies within the vector, and any bytes are a `T`.
        unsafe { vectors[vector].as_ptr().cast::<T>().add(i).read_unaligned() }
    }
}

/// The address of the vector at `index`, which must be in bounds.
#[inline(always)]
unsafe fn address_of<T: Pod>(items: Global<T>, index: usize) -> u64 {
    // SAFETY: as the caller promises.
    unsafe { items.slice_unchecked(index..index + Global::<T>::WIDTH) }.address()
}

/// A value at an address that is in bounds and aligned for it, in pieces as wide as its alignment.
#[inline(always)]
unsafe fn read<V: Pod>(address: u64) -> V {
    // SAFETY: as the caller promises.
    unsafe { Global::<V>::from_raw_parts(address, 1).read_unchecked(0) }
}

/// A vector that is in bounds and aligned for `V`.
#[inline(always)]
unsafe fn read_as<V: Pod>(address: u64) -> Vector {
    // SAFETY: as the caller promises.
    bytemuck::cast(unsafe { read::<V>(address) })
}

/// A vector that is in bounds and aligned to 16 bytes.
#[inline(always)]
unsafe fn read_aligned(address: u64) -> Vector {
    // SAFETY: as the caller promises.
    unsafe { Global::<u32>::from_raw_parts(address, 4).read_vector_unchecked(0) }
}

/// A vector that is in bounds and starts two bytes into a word: five loads, where halves take eight.
#[inline(always)]
unsafe fn read_between_words(address: u64) -> Vector {
    // SAFETY: the three pieces make up the vector, and each is aligned.
    let (head, [a, b, c], tail): (u16, [u32; 3], u16) =
        unsafe { (read(address), read(address + 2), read(address + 14)) };
    let join = |low: u32, high: u32| low >> 16 | high << 16;
    [u32::from(head) | a << 16, join(a, b), join(b, c), join(c, tail.into())]
}

/// Calls `body` for each place in a vector of `S`, unrolled.
#[inline(always)]
pub(super) fn each_place<S: Source>(body: impl FnMut(usize)) {
    if const { S::WIDTH == 1 } {
        unrolled::<1>(body);
    } else if const { S::WIDTH == 2 } {
        unrolled::<2>(body);
    } else if const { S::WIDTH == 4 } {
        unrolled::<4>(body);
    } else if const { S::WIDTH == 8 } {
        unrolled::<8>(body);
    } else {
        unrolled::<16>(body);
    }
}

/// Deals the first `len` items out to a block of whole warps. Each thread visits its own in rising order.
///
/// Warps take whole tiles in turn, and then threads take the remaining items in turn.
///
/// # Safety
/// `source` has that many items.
#[inline(always)]
pub unsafe fn for_each_item<S: Source>(
    source: S,
    len: usize,
    mut visit: impl FnMut(S::Item, usize),
) {
    let (rank, threads) = (thread::thread_idx_x() as usize, thread::block_dim_x() as usize);
    let tile = DEPTH * LANES * S::WIDTH;
    let tiled = len - len % tile;
    let mine = rank / LANES * tile + rank % LANES * S::WIDTH;
    for first in thread::strided(mine, tiled, threads / LANES * tile) {
        // SAFETY: the tile is a whole one.
        let vectors = unsafe { source.vectors(first) };
        unroll!(for k in 0..DEPTH => each_place::<S>(
            #[inline(always)]
            |i| visit(S::pick(&vectors, k, i), first + k * LANES * S::WIDTH + i)
        ));
    }
    // SAFETY: every index is below `len`.
    gather(tiled + rank, len, threads, |i| unsafe { source.item(i) }, visit);
}

/// Visits what `read` gives for `(start..end).step_by(step)`, with several reads in flight.
#[inline(always)]
pub(super) fn gather<T: Pod>(
    start: usize,
    end: usize,
    step: usize,
    read: impl Fn(usize) -> T,
    mut visit: impl FnMut(T, usize),
) {
    for first in thread::strided(start, end, DEPTH * step) {
        let mut values = [T::zeroed(); DEPTH];
        // Reads past the end repeat the last one: under a condition each would wait for the one before.
        unroll!(for k in 0..DEPTH => values[k] = read((first + k * step).min(end - 1)));
        unroll!(for k in 0..DEPTH => if first + k * step < end {
            visit(values[k], first + k * step);
        });
    }
}
