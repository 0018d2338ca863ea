//! A CSR matrix times a dense one.

use core::ops::Range;

use warpsmith_std::opaque;
use warpsmith_std::prelude::*;

use super::access::{element, skip};
use super::csr::Sparse;
use super::strip::Strip;
use super::{Divisor, Element, WideDivisor};

/// Lanes in a team. Their vectors make up one cache line.
pub const LANES: usize = 8;

type Team = warp::Lanes<{ LANES as u32 }>;

/// The most threads in a block.
pub const MAX_THREADS: u32 = 1024;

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
    /// Teams that lie side by side in a strip. With `parts`, they fit in a warp. [`csr_vectors`] counts lanes.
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
    max_threads = MAX_THREADS,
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
    // It is worked out twice, to spare registers in between.
    let strip = || {
        Strip::<V, PACKED>::new(
            opaque(strip) as usize,
            line * LANES as u32 + lane,
            lanes,
            sizes.width,
        )
    };
    let shift = (sizes.parts * lanes).trailing_zeros();
    let row = band * (thread::block_dim_x() >> shift) + (thread::thread_idx_x() >> shift);
    let exists = row < sizes.rows;
    // SAFETY: the matrix has the row.
    let entries = if exists { unsafe { sparse.row(row as usize) } } else { 0..0 };
    let first_row = sizes.group.quotient(row.min(sizes.rows - 1)) * sizes.depth;
    // SAFETY: columns are in range, as is column 0 if there is any entry at all. The caller vouches for
    // the alignment.
    let mut sums = unsafe {
        let (strip, dense) = (strip(), skip(dense, first_row as usize * sizes.width));
        if PACKED {
            sum_row(&sparse, entries, part, sizes.parts, |i| {
                Words::new(strip.read(dense, i as usize))
            })
        } else {
            let (dense, mask) = (skip(dense, strip.column(0)), strip.mask());
            let read =
                |i| dense.read_masked::<T::Accumulator, V>(i as usize * sizes.width, lanes, mask);
            sum_row(&sparse, entries, part, sizes.parts, read)
        }
    };
    unroll!(for step in 0..2 => if 1 << step < sizes.parts {
        unroll!(for j in 0..V => sums[j] = sums[j] + warp::shuffle_xor(sums[j], (LANES << step) as u32));
    });
    if exists && part == 0 {
        // SAFETY: the product has the row, and the caller vouches for the alignment.
        unsafe { strip().write(product, row as usize, sums.map(T::narrow)) };
    }
}

/// A lane's part of a dense row, as its loads leave it. Moving its elements about would wait for them.
trait Line<T, const V: usize>: Copy + Zeroable {
    /// Lines that a team has in flight: as many as its registers hold.
    const TURN: usize;

    fn elements(self) -> [T; V];
}

/// A vector.
#[derive(Clone, Copy, Zeroable)]
struct Words([u32; 4]);

impl Words {
    #[inline(always)]
    fn new<T: Pod, const V: usize>(vector: [T; V]) -> Self {
        Self(bytemuck::cast::<_, [u32; 4]>(vector).map(opaque))
    }
}

impl<T: Element, const V: usize> Line<T, V> for Words {
    const TURN: usize = if V == 4 { LANES } else { 6 };

    #[inline(always)]
    fn elements(self) -> [T; V] {
        bytemuck::cast(self.0)
    }
}

impl<T: Element, const V: usize> Line<T, V> for [T::Accumulator; V] {
    const TURN: usize = if V == 8 { 2 } else { 6 };

    #[inline(always)]
    fn elements(self) -> [T; V] {
        self.map(element)
    }
}

/// A team's sums for its `part` of some entries. `read` gives the lane's vector of a dense row: an entry's
/// column, or 0 where there is no entry.
///
/// # Safety
/// The matrix has the entries, and the whole warp makes the call.
#[inline(always)]
unsafe fn sum_row<T: Element, const V: usize, L: Line<T, V>>(
    sparse: &Sparse<T>,
    entries: Range<usize>,
    part: u32,
    parts: u32,
    read: impl Fn(u32) -> L,
) -> [T::Accumulator; V] {
    // Each lane fetches one entry for its team, a turn ahead.
    let fetch = |entry: usize| {
        let exists = entry < entries.end;
        // SAFETY: as the caller promises.
        let (column, [weight]) = unsafe {
            (
                sparse.columns.read_or_zero(entry, exists),
                sparse.values.read_masked(entry, 0, exists.into()),
            )
        };
        (column, weight)
    };
    let (turn, lane) = (L::TURN, thread::thread_idx_x() % LANES as u32);
    let mut entry = entries.start + (part + parts * lane) as usize;
    let mut next = fetch(entry);
    let mut sums = [T::Accumulator::zeroed(); V];
    // A turn adds what the turn before has loaded. In one turn, ptxas would wait for the first line
    // before it asks for the others.
    let (mut lines, mut weight, mut busy) = ([L::zeroed(); LANES], T::Accumulator::zeroed(), 0);
    loop {
        let mine = busy >> (thread::thread_idx_x() % warp::SIZE - lane);
        unroll!(for i in 0..LANES => if i < turn {
            let weight = Team::shuffle(element::<T>(weight).widen(), i as u32);
            let line = lines[i].elements();
            if mine & (1 << i) != 0 {
                unroll!(for j in 0..V => sums[j] = math::fma(weight, line[j].widen(), sums[j]));
            }
        });
        busy = warp::ballot(entry < entries.end);
        if busy == 0 {
            return sums;
        }
        let column;
        (column, weight) = next;
        entry += parts as usize * turn;
        next = fetch(entry);
        unroll!(for i in 0..LANES => if i < turn {
            lines[i] = read(Team::shuffle(column, i as u32));
        });
    }
}

/// Threads in a block of [`csr_vectors`].
pub const VECTOR_THREADS: u32 = 128;

/// [`csr_product`] for a few columns, which would leave a team's lanes idle.
///
/// A warp sums a row of a strip. Its lanes lie `sizes.lines` side by side, and take turns at the entries,
/// with `ENTRIES` in flight. On an H100, 3.4 million entries by one `f32` column take 8.6 us with 8 and 9.6
/// with 4; by 16 columns they take 26.8 and 24.1.
///
/// # Safety
/// The lengths fit `sizes`, a row has `strips`, and the rows of both dense matrices are aligned for `V` elements.
#[kernel(
    threads = VECTOR_THREADS,
    min_blocks = if ENTRIES == 8 { 6 } else { 8 },
    for (T, V, ENTRIES) in [
        (f32, 1, 8), (f64, 1, 8), (f16, 1, 8), (bf16, 1, 8),
        (f32, 4, 4), (f64, 2, 4), (f16, 8, 4), (bf16, 8, 4),
    ],
)]
pub unsafe fn csr_vectors<T: Element, const V: usize, const ENTRIES: usize>(
    sizes: Sizes,
    strips: WideDivisor,
    sparse: Sparse<T>,
    dense: Global<T>,
    product: GlobalMut<T>,
) {
    let (row, strip) = strips.div_rem(thread::index_1d() / warp::SIZE as usize);
    let (lane, shift) = (thread::thread_idx_x() % warp::SIZE, sizes.lines.trailing_zeros());
    let (part, parts) = (lane >> shift, warp::SIZE >> shift);
    let strip = Strip::<V, true>::new(strip, lane & (sizes.lines - 1), sizes.lines, sizes.width);
    let (exists, mut sums) = (row < sizes.rows as usize, [T::Accumulator::zeroed(); V]);
    // SAFETY: the matrix has the row, its columns are in range, and the counts keep to its entries.
    unsafe {
        let entries = if exists { sparse.row(row) } else { 0..0 };
        let first_row = sizes.group.quotient(row as u32).wrapping_mul(sizes.depth);
        let count = |first: usize| {
            let left = entries.end.saturating_sub(first).min(ENTRIES << 5) as u32;
            ((left + parts - 1) << shift >> 5) as usize
        };
        let fetch = |first: usize| {
            sparse.columns.read_strided::<u32, ENTRIES>(first, parts, count(first) as i32)
        };
        let (first, step) = (entries.start + part as usize, ENTRIES * parts as usize);
        let mut rows = fetch(first);
        for first in thread::strided(first, entries.end, step) {
            let weights: [_; ENTRIES] =
                sparse.values.read_strided(first, parts, count(first) as i32);
            let mut vectors = [[T::zeroed(); V]; ENTRIES];
            unroll!(for i in 0..ENTRIES => vectors[i] = strip.read(dense, (first_row + rows[i]) as usize));
            rows = fetch(first + step);
            unroll!(for i in 0..ENTRIES => if i < count(first) {
                let (weight, vector) = (element::<T>(weights[i]), vectors[i]);
                unroll!(for j in 0..V => sums[j] = math::fma(weight.widen(), vector[j].widen(), sums[j]));
            });
        }
        unroll!(for step in 0..5 => if 1 << step >= sizes.lines {
            unroll!(for j in 0..V => sums[j] = sums[j] + warp::shuffle_xor(sums[j], 1 << step));
        });
        if exists && part == 0 {
            strip.write(product, row, sums.map(T::narrow));
        }
    }
}
