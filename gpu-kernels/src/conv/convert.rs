//! From a dense matrix to CSR and back, and counts of nonzeros.
//!
//! The dense matrix is taken as one flat array, so the work is even whatever its shape.

use warpsmith_std::atomic::{Relaxed, Scope};
use warpsmith_std::memory::{Space, Span};
use warpsmith_std::prelude::*;

use super::csr::Merged;
use super::{Divisor, Element, WideDivisor};

/// Threads in a block of [`count_merged`] and [`expand`].
pub const THREADS: u32 = 256;
/// Vectors that a thread of [`expand`] writes.
const VECTORS: usize = 4;
/// The bytes that a block of [`expand`] writes.
pub const TILE_BYTES: usize = THREADS as usize * VECTORS * memory::VECTOR_BYTES;
/// Elements that a thread of [`compress`] has a mask of.
const SHARE: u32 = u32::BITS;
/// Threads in a block of it. On an H100, 2^26 `f32` with 90% zeros take 150 us, 163 with 256 and 184 with 128.
pub const COMPRESS_THREADS: u32 = 512;
/// The elements that such a block takes.
pub const TILE: usize = (COMPRESS_THREADS * SHARE) as usize;

/// The blocks of [`compress`] that a multiprocessor has registers for, with elements of so many `bytes`.
const fn resident(bytes: usize) -> u32 {
    5 - bytes.ilog2()
}

/// Where the tile starts that has `before` elements of other tiles before it. Tiles are aligned for
/// vectors, so the first may start before the array does, and then its index wraps around.
#[inline(always)]
fn tile_start<T: Pod, S: Space>(dense: Span<T, S>, before: usize) -> usize {
    before.wrapping_sub(dense.address().into() as usize % memory::VECTOR_BYTES / size_of::<T>())
}

/// `start`, or 0 if it has wrapped around.
#[inline(always)]
fn clamp_start(start: usize) -> usize {
    start.cast_signed().max(0).cast_unsigned()
}

/// Whether all of `count` elements from `start` are below `len`.
#[inline(always)]
fn is_within(start: usize, count: usize, len: usize) -> bool {
    start < len && count <= len - start
}

/// Adds the merged entries that are not zero to `count`.
///
/// # Safety
/// `count` has one element.
#[kernel(threads = THREADS, for T in [f32, f64, f16, bf16])]
pub unsafe fn count_merged<T: Element>(sparse: Merged<T>, count: GlobalMut<u64>) {
    let entries = thread::grid_stride(sparse.matrix.columns.len());
    // SAFETY: each merged entry has a column, and the caller vouches for the count.
    unsafe {
        let mine = entries.filter(|&entry| sparse.value(entry).is_nonzero()).count();
        let all = block::reduce(mine as u64, Sum);
        if block::rank() == 0 {
            count.atomic_unchecked(0, Scope::Device).fetch_add(all, Relaxed);
        }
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

/// What the blocks of one launch of [`compress`] tell one another: the next ticket, then each tile's count.
#[derive(Clone, Copy)]
struct Board(GlobalMut<u64>);

impl Board {
    /// The mark of a count that has been posted.
    const POSTED: u64 = 1 << 63;
    /// The mark of one that includes all earlier tiles.
    const RUNNING: u64 = 1 << 62;

    /// The block's tile. They go out in order, so no block waits for one that has yet to start.
    #[inline(always)]
    unsafe fn take_ticket(self) -> u32 {
        // SAFETY: the board has a ticket.
        let take = || unsafe { self.0.atomic_unchecked(0, Scope::Device) }.fetch_add(1, Relaxed);
        block::broadcast(if block::rank() == 0 { take() as u32 } else { 0 }, 0)
    }

    /// A count travels in one word with its marks, so it needs no fence.
    #[inline(always)]
    unsafe fn post(self, tile: u32, count: u64) {
        // SAFETY: the board has a count for each tile.
        let slot = unsafe { self.0.atomic_unchecked(1 + tile as usize, Scope::Device) };
        slot.store(count | Self::POSTED, Relaxed);
    }

    /// The sum of the counts before `tile`. Each thread waits for one, back to the nearest running count.
    #[inline(always)]
    unsafe fn count_before(self, tile: u32) -> u64 {
        let join = |near: u64, far: u64| if near & Self::RUNNING == 0 { near + far } else { near };
        let (mut sum, mut slot) = (0, tile.cast_signed() - block::rank().cast_signed());
        while !warp::all(sum & Self::RUNNING != 0) {
            let mut count = if slot > 0 { 0 } else { Self::POSTED | Self::RUNNING };
            while warp::any(count == 0) {
                if count == 0 {
                    // SAFETY: it is the count of an earlier tile.
                    count = unsafe { self.0.atomic_unchecked(slot as usize, Scope::Device) }
                        .load(Relaxed);
                }
            }
            sum = join(sum, block::reduce(count & !Self::POSTED, join));
            slot -= block::threads().cast_signed();
        }
        sum & !Self::RUNNING
    }
}

/// Sets a bit of `masks` for each nonzero of the tile at `start`. A thread tests eight neighbours at a time.
#[inline(always)]
unsafe fn mark_nonzeros<T: Element>(dense: Global<T>, start: usize, masks: Shared<u8>) {
    const BYTES: usize = SHARE as usize / 8;
    let byte = |i: usize| i * block::threads() as usize + block::rank() as usize;
    // SAFETY: the masks have a bit for each element of a tile, and tiles are aligned.
    unsafe {
        if is_within(start, 8 * masks.len(), dense.len()) {
            let mut eights = [[T::zeroed(); 8]; BYTES];
            unroll!(for i in 0..BYTES => eights[i] = dense.read_vector_unchecked(start + 8 * byte(i)));
            unroll!(for i in 0..BYTES => {
                let mut mask = 0;
                unroll!(for j in 0..8 => mask |= u32::from(eights[i][j].is_nonzero()) << j);
                masks.write_unchecked(byte(i), mask as u8);
            });
        } else {
            for byte in thread::strided(byte(0), masks.len(), block::threads() as usize) {
                let mut mask = 0;
                unroll!(for j in 0..8 => {
                    let index = start.wrapping_add(8 * byte + j);
                    mask |= u8::from(dense.read_or_zero(index, index < dense.len()).is_nonzero()) << j;
                });
                masks.write_unchecked(byte, mask);
            }
        }
    }
}

/// Writes the nonzeros of some tiles of `dense` as CSR. Those past the end of `columns` are dropped.
///
/// The last offset carries the count from one launch to the next.
///
/// # Safety
/// The tiles from `first_tile` on each have some of `dense`, and earlier launches have taken the earlier
/// ones. `board` is zero, and one longer than the grid. `offsets` fits `width`, and `values` is as long
/// as `columns`.
#[kernel(threads = COMPRESS_THREADS, min_blocks = resident(size_of::<T>()), for T in [f32, f64, f16, bf16])]
pub unsafe fn compress<T: Element>(
    dense: Global<T>,
    width: Width,
    first_tile: usize,
    board: GlobalMut<u64>,
    offsets: GlobalMut<u64>,
    columns: GlobalMut<u32>,
    values: GlobalMut<T>,
) {
    /// Nonzeros that a thread has in flight.
    const BATCH: usize = 4;
    let (rank, threads) = (block::rank(), block::threads());
    // SAFETY: the shared arrays have an element for each thread or for each element of the tile.
    // `room` keeps to the entries, the rows exist, and the caller vouches for the board.
    unsafe {
        // Each thread's mask, and the tile's nonzeros before it.
        let (masks, ranks) = (
            shared_array![u32; COMPRESS_THREADS as usize],
            shared_array![u32; COMPRESS_THREADS as usize + 1],
        );
        // The places of the tile's nonzeros, in order, so that the block writes them out coalesced.
        let places = shared_array![u16; TILE];
        let (board, rows) = (Board(board), offsets.len() - 1);
        let (tile, total) = (board.take_ticket(), offsets.atomic_unchecked(rows, Scope::Device));
        let start = tile_start(dense, (first_tile + tile as usize) * TILE);
        let carried = if tile == 0 && first_tile > 0 { total.load(Relaxed) } else { 0 };
        mark_nonzeros(dense, start, masks.cast());
        block::sync_threads();

        let mut mask = masks.read_unchecked(rank as usize);
        let through = block::inclusive_scan(mask.count_ones(), Sum);
        let mut next = through - mask.count_ones();
        ranks.write_unchecked(rank as usize, next);
        if rank == threads - 1 {
            ranks.write_unchecked(threads as usize, through);
            if tile > 0 {
                board.post(tile, through.into());
            }
        }
        while mask != 0 {
            places.write_unchecked(next as usize, (rank * SHARE + mask.trailing_zeros()) as u16);
            (mask, next) = (mask & (mask - 1), next + 1);
        }
        let before = carried + board.count_before(tile);
        let count = ranks.read_unchecked(threads as usize);
        if rank == 0 {
            board.post(tile, (before + u64::from(count)) | Board::RUNNING);
            if tile == thread::grid_dim_x() - 1 {
                total.store(before + u64::from(count), Relaxed);
            }
        }

        let first = clamp_start(start);
        let ((row, column), lead) = (width.wide.div_rem(first), first.wrapping_sub(start) as u32);
        let origin = (column as u32).wrapping_sub(lead);
        let room = columns.len().saturating_sub(before as usize).min(count as usize) as u32;
        for i in thread::strided(rank, room, BATCH as u32 * threads) {
            let (entry, mut found) = (|j: usize| i + j as u32 * threads, [(0, T::zeroed()); BATCH]);
            unroll!(for j in 0..BATCH => {
                let place = u32::from(places.read_unchecked(entry(j).min(room - 1) as usize));
                found[j] = (place, dense.read_unchecked(start.wrapping_add(place as usize)));
            });
            unroll!(for j in 0..BATCH => if entry(j) < room {
                let (to, (place, value)) = (before as usize + entry(j) as usize, found[j]);
                columns.write_unchecked(to, width.narrow.div_rem(origin.wrapping_add(place)).1);
                values.write_unchecked(to, value);
            });
        }
        for row in
            thread::strided(row + usize::from(column > 0) + rank as usize, rows, threads as usize)
        {
            let place = (row * width.wide.get()).wrapping_sub(start);
            if place >= TILE {
                break;
            }
            let (owner, bit) = (place / SHARE as usize, place as u32 % SHARE);
            let earlier = ranks.read_unchecked(owner)
                + (masks.read_unchecked(owner) & !(u32::MAX << bit)).count_ones();
            offsets.write_unchecked(row, before + u64::from(earlier));
        }
    }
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
    let start = tile_start(dense, thread::block_idx_x() as usize * tile.len());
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
