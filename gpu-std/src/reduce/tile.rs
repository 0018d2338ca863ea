//! Copies a piece of a matrix to shared memory, in aligned vectors whatever its address and stride.
//!
//! Threads can then take its items in any pattern, so no lane idles on a length that is awkward.

use bytemuck::Pod;

use super::{DEPTH, Reduction};
use crate::memory::VECTOR_BYTES;
use crate::{Global, Shared, thread, unroll};

const VECTOR: u32 = VECTOR_BYTES as u32;

/// How a tile's rows lie in shared memory. Each is as far past an aligned address as in the input.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Layout {
    /// From the start of one row to the next in the input.
    pub stride: usize,
    /// The same in shared memory.
    pub pitch: u32,
    /// The most vectors that a row touches.
    vectors: u32,
    /// 2^32 over `vectors`. It is zero if rows are so close that they are copied as one.
    reciprocal: u32,
}

/// A piece of a matrix. It has at least one row and one column, or it is never read.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    /// Its first item in the input.
    pub start: usize,
    pub rows: u32,
    pub cols: u32,
}

impl Layout {
    /// For tiles of up to `cols` columns, which fit in shared memory.
    #[must_use]
    pub fn new<T>(cols: usize, stride: usize) -> Self {
        // With a vector between two rows, no aligned vector touches both.
        let items = VECTOR_BYTES / size_of::<T>();
        let pitch = stride.min(cols + items + (stride - cols) % items);
        let vectors = cols.div_ceil(items) as u32 + 1;
        let reciprocal = if pitch == stride { 0 } else { u32::MAX / vectors + 1 };
        Self { stride, pitch: pitch as u32, vectors, reciprocal }
    }

    /// The shared memory that a tile of `rows` takes: whole vectors.
    #[must_use]
    pub fn bytes<T>(self, rows: usize) -> usize {
        (rows * self.pitch as usize * size_of::<T>()).next_multiple_of(VECTOR_BYTES) + VECTOR_BYTES
    }

    /// Begins to copy `tile` to `room`. All `THREADS` of the block take part.
    ///
    /// # Safety
    /// The tile lies in `input`, and `room` is aligned and has [`Self::bytes`] for it.
    #[inline(always)]
    pub(super) unsafe fn begin_copy<T: Pod, const THREADS: u32>(
        self,
        input: Global<T>,
        tile: Tile,
        room: Shared<u8>,
    ) {
        let size = size_of::<T>();
        // SAFETY: these are the input's own bytes.
        let bytes = unsafe { Global::<u8>::from_raw_parts(input.address(), input.len() * size) };
        let (skew, pitch) = (skew(input, tile.start), self.pitch * size as u32);
        let (mut len, mut count) = (tile.cols * size as u32, tile.rows * self.vectors);
        if self.reciprocal == 0 && tile.rows > 0 {
            len += (tile.rows - 1) * pitch;
            count = (skew + len).div_ceil(VECTOR);
        }
        let origin = (tile.start * size).wrapping_sub(skew as usize);
        let gap = (self.stride - self.pitch as usize) * size;
        for i in thread::strided(thread::thread_idx_x(), count, THREADS) {
            let row = ((u64::from(i) * u64::from(self.reciprocal)) >> 32) as u32;
            let first = skew + row * pitch;
            let to = first - first % VECTOR + (i - row * self.vectors) * VECTOR;
            let from = origin.wrapping_add(to as usize + row as usize * gap);
            if to < first + len {
                // SAFETY: the vector touches the row, so it lies in the room. Both places are aligned.
                unsafe { copy_vector(bytes, from, room, to as usize) };
            }
        }
    }
}

/// The bytes by which item `start` is past an aligned address.
#[inline(always)]
fn skew<T: Pod>(input: Global<T>, start: usize) -> u32 {
    (input.address() as u32).wrapping_add((start * size_of::<T>()) as u32) % VECTOR
}

/// Copies as much of the aligned vector at `from` as lies in `bytes`. It may start before them.
///
/// # Safety
/// The vector touches `bytes`, and the one at `to` is aligned and lies in `room`.
#[inline(always)]
unsafe fn copy_vector(bytes: Global<u8>, from: usize, room: Shared<u8>, to: usize) {
    if from < bytes.len().saturating_sub(VECTOR_BYTES - 1) {
        // SAFETY: the source was just tested, and the caller vouches for the rest.
        return unsafe { room.copy_async_unchecked::<VECTOR_BYTES>(to, bytes, from, true) };
    }
    let first = if (from as isize) < 0 { from.wrapping_neg() } else { 0 };
    let end = bytes.len().wrapping_sub(from).min(VECTOR_BYTES);
    for i in thread::strided(first as u32, end as u32, 1) {
        // SAFETY: the byte is within the vector and within `bytes`.
        unsafe {
            room.write_unchecked(
                to + i as usize,
                bytes.read_unchecked(from.wrapping_add(i as usize)),
            );
        }
    }
}

/// The items of the tile that was copied from `start` to `room`.
///
/// # Safety
/// `room` is as [`Layout::begin_copy`] asks.
#[inline(always)]
pub(super) unsafe fn items<T: Pod>(input: Global<T>, start: usize, room: Shared<u8>) -> Shared<T> {
    // SAFETY: the room has a vector to spare, and the items are as well aligned as in the input.
    unsafe {
        let bytes = room.slice_unchecked(skew(input, start) as usize..room.len());
        Shared::from_raw_parts(bytes.address(), bytes.len() / size_of::<T>())
    }
}

/// Items of a tile that follow one another in their run.
#[derive(Clone, Copy)]
pub(super) struct Line {
    /// Where the first is in the tile, and the distance to the next.
    pub place: (u32, u32),
    /// The first's index in its run.
    pub index: u32,
    pub count: u32,
}

impl Line {
    /// Their state.
    ///
    /// # Safety
    /// They lie in `items`.
    #[inline(always)]
    pub unsafe fn reduce<T: Pod, R: Reduction<T>>(
        self,
        items: Shared<T>,
        reduction: R,
    ) -> R::State {
        // SAFETY: it is called for `i` below `count`.
        let read = |i| unsafe { items.read_unchecked((self.place.0 + i * self.place.1) as usize) };
        let index = |i: u32| (self.index + i) as usize;
        let mut state = reduction.identity();
        let whole = self.count - self.count % DEPTH as u32;
        for first in thread::strided(0, whole, DEPTH as u32) {
            let mut values = [T::zeroed(); DEPTH];
            unroll!(for k in 0..DEPTH => values[k] = read(first + k as u32));
            unroll!(for k in 0..DEPTH => state = reduction.absorb(state, values[k], index(first + k as u32)));
        }
        unroll!(for k in 0..DEPTH - 1 => {
            let i = whole + k as u32;
            if i < self.count {
                state = reduction.absorb(state, read(i), index(i));
            }
        });
        state
    }
}
