//! A CSR matrix times a dense one.

use warpsmith_std::prelude::*;

use super::csr::Sparse;
use super::strip::Strip;
use super::{Divisor, Element};

/// Threads in a block.
pub const THREADS: u32 = 512;
/// Lanes that share a row. Their vectors make up one cache line.
pub const LANES: usize = 8;
/// Rows of the product that a block computes.
pub const ROWS: usize = THREADS as usize / LANES;

type Team = warp::Lanes<{ LANES as u32 }>;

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
}

/// `product = sparse * dense`. Each sum takes its terms in their stored order.
///
/// A block computes [`ROWS`] rows of a strip one cache line wide. Its rows move through their columns
/// at about the same pace, so most find their line of `dense` in the L1 cache.
///
/// # Safety
/// The lengths fit `sizes`, and the grid has `bands` blocks for each strip. If `PACKED`, the rows of
/// both dense matrices are aligned for vectors.
#[kernel(
    threads = THREADS,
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
    let strip = Strip::<V, LANES, PACKED>::new(strip as usize, sizes.width);
    let row = band * ROWS as u32 + block::rank() / LANES as u32;
    let exists = row < sizes.rows;
    // SAFETY: the matrix has the row.
    let mut entries = if exists { unsafe { sparse.row(row as usize) } } else { 0..0 };
    let first_row = sizes.group.quotient(row) * sizes.depth;

    let mut sums = [T::Accumulator::zeroed(); V];
    while warp::any(!entries.is_empty()) {
        // Each lane fetches one entry for its team.
        let count = entries.len().min(LANES);
        let (mut column, mut weight) = (0, T::zeroed());
        if (Team::lane_id() as usize) < count {
            let entry = entries.start + Team::lane_id() as usize;
            // SAFETY: the entry is in the row.
            unsafe {
                column = first_row + sparse.columns.read_unchecked(entry);
                weight = sparse.values.read_unchecked(entry);
            }
        }
        entries.start += count;

        let mut lines = [[T::zeroed(); V]; LANES];
        unroll!(for i in 0..LANES => {
            let column = Team::shuffle(column, i as u32);
            if i < count {
                // SAFETY: columns are in range, and the caller vouches for the alignment.
                lines[i] = unsafe { strip.read(dense, column as usize) };
            }
        });
        // Past the row's end both factors are zero.
        unroll!(for i in 0..LANES => {
            let weight = Team::shuffle(weight.widen(), i as u32);
            unroll!(for j in 0..V => sums[j] = math::fma(weight, lines[i][j].widen(), sums[j]));
        });
    }
    if exists {
        // SAFETY: the product has the row, and the caller vouches for the alignment.
        unsafe { strip.write(product, row as usize, sums.map(T::narrow)) };
    }
}
