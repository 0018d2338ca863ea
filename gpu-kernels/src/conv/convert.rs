//! From a dense matrix to CSR and back, and counts of nonzeros.
//!
//! The dense matrix is taken as one flat array, so the work is even whatever its shape.

use core::ops::Range;

use warpsmith_std::memory::{Space, Span};
use warpsmith_std::prelude::*;

use super::csr::Merged;
use super::{Divisor, Element, WideDivisor};

/// Threads in a block.
pub const THREADS: u32 = 256;
/// Vectors that a thread takes of a tile. Their elements fit a mask of 32 bits.
const VECTORS: usize = 4;
/// The bytes that a block takes at a time.
pub const TILE_BYTES: usize = THREADS as usize * VECTORS * memory::VECTOR_BYTES;
/// The most blocks that a count has.
pub const MAX_CHUNKS: usize = THREADS as usize * 16;

/// Where tile number `tile` starts. Tiles are aligned for vectors, so the first may start before the
/// array does, and then its index wraps around.
#[inline(always)]
fn tile_start<T: Pod, S: Space>(dense: Span<T, S>, tile: usize) -> usize {
    let lead = dense.address().into() as usize % memory::VECTOR_BYTES;
    (tile * (TILE_BYTES / size_of::<T>())).wrapping_sub(lead / size_of::<T>())
}

/// Whether all of `count` elements from `start` are below `len`.
#[inline(always)]
fn is_within(start: usize, count: usize, len: usize) -> bool {
    start < len && count <= len - start
}

/// The tiles of this block's chunk.
#[inline(always)]
fn chunk(tiles: usize) -> Range<usize> {
    let first = thread::block_idx_x() as usize * tiles;
    first..first + tiles
}

/// A bit for each element of [`VECTORS`] aligned vectors, `step` elements apart: whether it is nonzero.
#[inline(always)]
fn nonzeros<T: Element, const V: usize>(dense: Global<T>, start: usize, step: usize) -> u32 {
    let mut mask = 0;
    if is_within(start, (VECTORS - 1) * step + V, dense.len()) {
        let mut vectors = [[T::zeroed(); V]; VECTORS];
        // SAFETY: they are in bounds, and tiles are aligned.
        unroll!(for i in 0..VECTORS => vectors[i] = unsafe { dense.read_vector_unchecked(start + i * step) });
        unroll!(for i in 0..VECTORS => unroll!(for j in 0..V => {
            mask |= u32::from(vectors[i][j].is_nonzero()) << (i * V + j);
        }));
    } else {
        for bit in 0..VECTORS * V {
            let value = dense.get(start.wrapping_add(bit / V * step + bit % V));
            mask |= u32::from(value.is_some_and(T::is_nonzero)) << bit;
        }
    }
    mask
}

/// Adds up the threads' counts. The last block leaves the sum in `total`, and the sum of the blocks
/// before each in `starts`.
///
/// # Safety
/// `starts` has an element for each of at most [`MAX_CHUNKS`] blocks. `counter` and `total` have one,
/// and the counter is zero.
#[inline(always)]
unsafe fn finish_count(
    count: u64,
    counter: GlobalMut<u32>,
    starts: GlobalMut<u64>,
    total: GlobalMut<u64>,
) {
    const EACH: usize = MAX_CHUNKS / THREADS as usize;
    let count = block::reduce(count, Sum);
    // SAFETY: the caller vouches for the lengths.
    unsafe {
        if block::rank() == 0 {
            starts.write_unchecked(thread::block_idx_x() as usize, count);
        }
        if !grid::arrives_last(counter.slice_unchecked(0..1), thread::grid_dim_x()) {
            return;
        }
        let (first, mut counts) = (block::rank() as usize * EACH, [0; EACH]);
        unroll!(for i in 0..EACH => counts[i] = starts.get(first + i).unwrap_or(0));
        let mut before = block::exclusive_scan(counts.iter().sum(), 0, Sum);
        unroll!(for i in 0..EACH => if first + i < starts.len() {
            starts.write_unchecked(first + i, before);
            before += counts[i];
        });
        if block::rank() == THREADS - 1 {
            total.write_unchecked(0, before);
        }
    }
}

/// Counts the nonzeros of `dense`, in a chunk of `tiles` tiles for each block.
///
/// # Safety
/// `starts` has an element for each of at most [`MAX_CHUNKS`] blocks. `counter` and `total` have one,
/// and the counter is zero.
#[kernel(threads = THREADS, min_blocks = 4, for (T, V) in [(f32, 4), (f64, 2), (f16, 8), (bf16, 8)])]
pub unsafe fn count_nonzero<T: Element, const V: usize>(
    dense: Global<T>,
    tiles: usize,
    counter: GlobalMut<u32>,
    starts: GlobalMut<u64>,
    total: GlobalMut<u64>,
) {
    let count_tile = |tile| {
        let start = tile_start(dense, tile).wrapping_add(block::rank() as usize * V);
        u64::from(nonzeros::<T, V>(dense, start, THREADS as usize * V).count_ones())
    };
    // SAFETY: as the caller promises.
    unsafe { finish_count(chunk(tiles).map(count_tile).sum(), counter, starts, total) }
}

/// Counts the merged entries that are not zero.
///
/// # Safety
/// As for [`count_nonzero`].
#[kernel(threads = THREADS, min_blocks = 4, for T in [f32, f64, f16, bf16])]
pub unsafe fn count_merged<T: Element>(
    sparse: Merged<T>,
    counter: GlobalMut<u32>,
    starts: GlobalMut<u64>,
    total: GlobalMut<u64>,
) {
    let entries = thread::grid_stride(sparse.matrix.columns.len());
    // SAFETY: each merged entry has a column, and the caller vouches for the rest.
    unsafe {
        let count = entries.filter(|&entry| sparse.value(entry).is_nonzero()).count();
        finish_count(count as u64, counter, starts, total);
    }
}

/// The number of columns, for flat indices of both sizes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Width {
    wide: WideDivisor,
    narrow: Divisor,
    padding: u32,
}

impl Width {
    /// `columns` is below 2^31 by at least a tile.
    #[must_use]
    pub const fn new(columns: usize) -> Self {
        Self { wide: WideDivisor::new(columns), narrow: Divisor::new(columns as u32), padding: 0 }
    }
}

/// Writes the nonzeros of `dense` as CSR. Those past the end of `columns` are dropped.
///
/// # Safety
/// [`count_nonzero`] has filled `starts`, with this grid and these `tiles`, which reach past the end of
/// `dense`. `width` is not zero, `offsets` fits it, and `values` is as long as `columns`.
#[kernel(threads = THREADS, min_blocks = 6, for (T, V) in [(f32, 4), (f64, 2), (f16, 8), (bf16, 8)])]
pub unsafe fn compress<T: Element, const V: usize>(
    dense: Global<T>,
    width: Width,
    tiles: usize,
    starts: Global<u64>,
    offsets: GlobalMut<u64>,
    columns: GlobalMut<u32>,
    values: GlobalMut<T>,
) {
    // The places of a tile's nonzeros, in order, so that the block writes them out coalesced.
    let places = shared_array![u16; TILE_BYTES / 2];
    let count = shared_array![u32; 1];
    let (share, rank) = ((VECTORS * V) as u32, block::rank());
    // SAFETY: there is a start for each block.
    let mut written = unsafe { starts.read_unchecked(thread::block_idx_x() as usize) } as usize;
    for tile in chunk(tiles) {
        let start = tile_start(dense, tile);
        let mine = start.wrapping_add((rank * share) as usize);
        let mask = nonzeros::<T, V>(dense, mine, V);
        let before = block::exclusive_scan(mask.count_ones(), 0, Sum);

        let (mut rest, mut next) = (mask, before);
        while rest != 0 {
            // SAFETY: a tile has no more nonzeros than elements.
            unsafe {
                places.write_unchecked(next as usize, (rank * share + rest.trailing_zeros()) as u16)
            };
            (rest, next) = (rest & (rest - 1), next + 1);
        }
        if rank == THREADS - 1 {
            count.write(0, next);
        }
        // The rows that start in this thread's share, and the end of the last.
        for row in width.wide.quotient_up(clamp_start(mine))..offsets.len() {
            let bit = (row * width.wide.get()).wrapping_sub(mine);
            if bit >= share as usize {
                break;
            }
            let earlier = before + (mask & !(u32::MAX << bit)).count_ones();
            // SAFETY: `row` is below the length.
            unsafe { offsets.write_unchecked(row, (written + earlier as usize) as u64) };
        }
        block::sync_threads();

        let (count, first) = (count.read(0), clamp_start(start));
        let origin =
            (width.wide.div_rem(first).1 as u32).wrapping_sub(first.wrapping_sub(start) as u32);
        let room = columns.len().saturating_sub(written).min(count as usize);
        for i in thread::strided(rank, room as u32, THREADS) {
            // SAFETY: `i` is below the count and within the room, and a nonzero is in `dense`.
            unsafe {
                let place = u32::from(places.read_unchecked(i as usize));
                let value = dense.read_unchecked(start.wrapping_add(place as usize));
                let (_, column) = width.narrow.div_rem(origin.wrapping_add(place));
                columns.write_unchecked(written + i as usize, column);
                values.write_unchecked(written + i as usize, value);
            }
        }
        // The next scan's barriers come before anything here is overwritten.
        written += count as usize;
    }
}

/// `start`, or 0 if it has wrapped around.
#[inline(always)]
fn clamp_start(start: usize) -> usize {
    start.cast_signed().max(0).cast_unsigned()
}

/// Writes `sparse` as a dense matrix. A block builds one tile in shared memory.
///
/// # Safety
/// `dense` has the size of `sparse`, which has `width` columns. The grid has a block for each tile.
#[kernel(threads = THREADS, for (T, V) in [(f32, 4), (f64, 2), (f16, 8), (bf16, 8)])]
pub unsafe fn expand<T: Element, const V: usize>(
    sparse: Merged<T>,
    width: WideDivisor,
    dense: GlobalMut<T>,
) {
    let tile = shared_array![[u64; 2]; TILE_BYTES / memory::VECTOR_BYTES].cast::<T>();
    let vector = |i: usize| (i * THREADS as usize + block::rank() as usize) * V;
    let start = tile_start(dense, thread::block_idx_x() as usize);
    let end = start.wrapping_add(tile.len()).min(dense.len());
    let (first_row, column) = width.div_rem(clamp_start(start));
    let last_row = width.quotient(end - 1);
    // SAFETY: the rows from the first to the last exist, and so do their entries. Those before `end`
    // fall in the tile, each in a place of its own.
    unsafe {
        unroll!(for i in 0..VECTORS => tile.write_vector_unchecked(vector(i), [T::zeroed(); V]));
        let last = sparse.matrix.row(last_row).end;
        let first = sparse.row_from(first_row, column as u32).start;
        block::sync_threads();
        let mut row = first_row;
        for entry in thread::strided(first + block::rank() as usize, last, THREADS as usize) {
            row = sparse.matrix.row_of(entry, row..last_row + 1);
            let index = row * width.get() + sparse.matrix.columns.read_unchecked(entry) as usize;
            if index >= end {
                break;
            }
            tile.write_unchecked(index.wrapping_sub(start), sparse.value(entry));
        }
    }
    block::sync_threads();
    unroll!(for i in 0..VECTORS => {
        let index = start.wrapping_add(vector(i));
        // SAFETY: the vector is in the tile, and what is written of it is in `dense`.
        unsafe {
            let values = tile.read_vector_unchecked::<V>(vector(i));
            if is_within(index, V, dense.len()) {
                return dense.write_vector_unchecked(index, values);
            }
            unroll!(for j in 0..V => if index.wrapping_add(j) < dense.len() {
                dense.write_unchecked(index.wrapping_add(j), values[j]);
            });
        }
    });
}
