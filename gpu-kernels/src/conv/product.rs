//! A CSR matrix times a dense one.

use warpsmith_std::prelude::*;

use super::csr::Sparse;
use super::strip::Strip;
use super::{Divisor, Element, WideDivisor};

/// Lanes in a team. Their vectors make up one cache line.
pub const LANES: usize = 8;

type Team = warp::Lanes<{ LANES as u32 }>;

/// The most threads in a block. Addresses that are not packed take twice the registers.
#[must_use]
pub const fn max_threads(packed: bool) -> u32 {
    if packed { 1024 } else { 512 }
}

/// Lines that a team has in flight, with vectors of `v` elements: as many as its registers hold.
///
/// It fixes the order of a sum, so it must not depend on the alignment.
const fn turn(v: usize) -> usize {
    match v {
        8 => 4,
        2 => 6,
        _ => LANES,
    }
}

/// The sizes of a product whose rows fall into groups, each with a dense matrix of its own.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sizes {
    /// Columns of the dense matrix and of the product.
    pub width: usize,
    /// Rows of the sparse matrix.
    pub rows: u32,
    /// Its columns, and the dense rows of one group.
    pub depth: u32,
    /// Its rows in one group.
    pub group: Divisor,
    /// Blocks that share a strip.
    pub bands: Divisor,
    /// Teams that take turns at a row's entries: 1, 2 or 4.
    pub parts: u32,
    /// Teams that lie side by side in a strip. With `parts`, they fit in a warp.
    pub lines: u32,
}

/// `product = sparse * dense`.
///
/// A block computes some rows of a strip of a few cache lines. Its rows move through their columns at
/// about the same pace, so most find their lines of `dense` in the L1 cache.
///
/// # Safety
/// The lengths fit `sizes`, and the grid has `bands` blocks of whole warps for each strip. If `PACKED`,
/// the rows of both dense matrices are aligned for vectors.
#[kernel(
    max_threads = max_threads(PACKED),
    min_blocks = 1,
    for (T, V) in [(f32, 4), (f64, 2), (f16, 8), (bf16, 8)],
    for PACKED in [false, true],
)]
pub unsafe fn csr_product<T: Element, const V: usize, const PACKED: bool>(
    sizes: Sizes,
    sparse: Sparse<T>,
    dense: Global<T>,
    product: GlobalMut<T>,
) {
    let (strip, band) = sizes.bands.div_rem(thread::block_idx_x());
    let (team, lane) =
        (thread::thread_idx_x() / LANES as u32, thread::thread_idx_x() % LANES as u32);
    let part = team & (sizes.parts - 1);
    let line = (team >> sizes.parts.trailing_zeros()) & (sizes.lines - 1);
    let lanes = sizes.lines * LANES as u32;
    let strip =
        Strip::<V, PACKED>::new(strip as usize, line * LANES as u32 + lane, lanes, sizes.width);
    let shift = (sizes.parts * lanes).trailing_zeros();
    let row = band * (thread::block_dim_x() >> shift) + (thread::thread_idx_x() >> shift);
    let exists = row < sizes.rows;
    // SAFETY: the matrix has the row.
    let entries = if exists { unsafe { sparse.row(row as usize) } } else { 0..0 };
    // It wraps only past the last row, where it is not used.
    let first_row = sizes.group.quotient(row).wrapping_mul(sizes.depth);
    // Each lane fetches one entry for its team, a turn ahead.
    let fetch = |entry: usize| match entry < entries.end {
        // SAFETY: the entry is in the row.
        true => unsafe {
            (first_row + sparse.columns.read_unchecked(entry), sparse.values.read_unchecked(entry))
        },
        false => (0, T::zeroed()),
    };

    let turn = const { turn(V) };
    let mut entry = entries.start + (part * turn as u32 + lane) as usize;
    let mut next = fetch(entry);
    let mut sums = [T::Accumulator::zeroed(); V];
    // A turn adds what the turn before has loaded. In one turn, ptxas would wait for the first line
    // before it asks for the others.
    let (mut lines, mut weight, mut busy) = ([[T::zeroed(); V]; LANES], T::zeroed(), 0);
    loop {
        let mine = busy >> (team * LANES as u32 % warp::SIZE);
        unroll!(for i in 0..LANES => if i < turn {
            let weight = Team::shuffle(weight.widen(), i as u32);
            if mine & (1 << i) != 0 {
                unroll!(for j in 0..V => sums[j] = math::fma(weight, lines[i][j].widen(), sums[j]));
            }
        });
        busy = warp::ballot(entry < entries.end);
        if busy == 0 {
            break;
        }
        let column;
        (column, weight) = next;
        entry += sizes.parts as usize * turn;
        next = fetch(entry);
        unroll!(for i in 0..LANES => if i < turn {
            // SAFETY: columns are in range, as is row 0 if there is any entry at all. The caller
            // vouches for the alignment.
            lines[i] = unsafe { strip.read(dense, Team::shuffle(column, i as u32) as usize) };
        });
    }
    unroll!(for step in 0..2 => if 1 << step < sizes.parts {
        unroll!(for j in 0..V => sums[j] = sums[j] + warp::shuffle_xor(sums[j], (LANES << step) as u32));
    });
    if exists && part == 0 {
        // SAFETY: the product has the row, and the caller vouches for the alignment.
        unsafe { strip.write(product, row as usize, sums.map(T::narrow)) };
    }
}

/// Threads in a block of [`csr_vectors`].
pub const VECTOR_THREADS: u32 = 128;
/// Entries that a lane of it has in flight.
const ENTRIES: usize = 4;

/// [`csr_product`] for a few columns, which would leave a team's lanes idle. A warp sums one element.
///
/// # Safety
/// The lengths fit `sizes`, and `width` is its width.
#[kernel(threads = VECTOR_THREADS, min_blocks = 8, for T in [f32, f64, f16, bf16])]
pub unsafe fn csr_vectors<T: Element>(
    sizes: Sizes,
    width: WideDivisor,
    sparse: Sparse<T>,
    dense: Global<T>,
    product: GlobalMut<T>,
) {
    let (index, lanes) = (thread::index_1d() / warp::SIZE as usize, warp::SIZE as usize);
    let ((row, column), mut sum) = (width.div_rem(index), T::Accumulator::zeroed());
    // SAFETY: the matrix has the row, its columns are in range, and `read_strided` keeps to its entries.
    unsafe {
        let entries = if index < product.len() { sparse.row(row) } else { 0..0 };
        let first_row = sizes.group.quotient(row as u32).wrapping_mul(sizes.depth);
        for first in
            thread::strided(entries.start + warp::lane_id() as usize, entries.end, ENTRIES * lanes)
        {
            let count = (entries.end - first).div_ceil(lanes).min(ENTRIES);
            let rows: [u32; ENTRIES] = sparse.columns.read_strided(first, warp::SIZE, count as i32);
            let mut factors = [[T::zeroed(); 2]; ENTRIES];
            unroll!(for i in 0..ENTRIES => factors[i] = [
                sparse.values.read_or_zero(first + i * lanes, i < count),
                dense.read_or_zero((first_row + rows[i]) as usize * width.get() + column, i < count),
            ]);
            unroll!(for i in 0..ENTRIES => sum = math::fma(factors[i][0].widen(), factors[i][1].widen(), sum));
        }
        let sum = warp::reduce(sum, |left, right| left + right);
        if warp::lane_id() == 0 && index < product.len() {
            product.write_unchecked(index, T::narrow(sum));
        }
    }
}
