//! From a finished tile to the target of its sweep.

use warpsmith_std::math::Float;
use warpsmith_std::prelude::*;

use super::precision::{Precision, Sum};
use super::schedule::Place;
use super::sweep::Sweep;
use super::tile::{Finished, skip};
use super::tiling::Tiling;
use crate::conv::Element;
use crate::conv::fused::Fused;

/// The rows that a thread finishes together, so that their residuals are in flight at once.
const BATCH: usize = 8;

/// Where sums go, and what happens to them on the way.
pub(super) struct Output<P: Precision> {
    pub fused: Fused<P::Element>,
    pub target: GlobalMut<P::Element>,
    /// How many of each 128 columns have sums.
    pub width: usize,
    /// Whether each sum comes with the three zeros to its right and below it.
    pub squares: bool,
}

/// The next vector that a thread writes, and the way on from there.
struct Cursor {
    row: u32,
    column: usize,
    /// The filter of the tile's row 0.
    top: u32,
    index: usize,
    /// The distance to the thread's next vector, in the target.
    step: usize,
}

impl<P: Precision> Output<P> {
    /// Writes a tile in vectors of `V` positions.
    ///
    /// # Safety
    /// As for [`dense_sweep`](super::forward::dense_sweep).
    #[inline(always)]
    pub unsafe fn write<S: Tiling, const V: usize>(
        &self,
        sweep: &Sweep,
        Place { group, down, across }: Place,
        tile: Finished<P, S>,
    ) {
        let (row, column) =
            (block::rank() / (S::COLUMNS / V) as u32, block::rank() as usize * V % S::COLUMNS);
        let tile_column = across as usize * S::COLUMNS + column;
        let position = tile_column / 128 * self.width + tile_column % 128;
        let (exists, top) =
            (tile_column % 128 < self.width && position < sweep.positions, down * S::ROWS as u32);
        let is_output = exists && (!S::PATCHES || sweep.writes(position));
        let rows = if is_output { (sweep.rows.get() - top).min(S::ROWS as u32) } else { 0 };
        let mut cursor = Cursor {
            row,
            column,
            top: group * sweep.rows.get() + top,
            index: sweep.target(group, position) + (top + row) as usize * sweep.target_plane(),
            step: apart::<S, V>() * sweep.target_plane(),
        };
        // SAFETY: those rows are the group's, and the position is in the batch.
        unsafe {
            while cursor.row + (((BATCH - 1) * apart::<S, V>()) as u32) < rows {
                self.write_rows::<S, V, BATCH>(sweep, &tile, &mut cursor);
            }
            while cursor.row < rows {
                self.write_rows::<S, V, 1>(sweep, &tile, &mut cursor);
            }
        }
    }

    /// Writes the thread's next `N` vectors.
    ///
    /// # Safety
    /// The tile and the target have them.
    #[inline(always)]
    unsafe fn write_rows<S: Tiling, const V: usize, const N: usize>(
        &self,
        sweep: &Sweep,
        tile: &Finished<P, S>,
        cursor: &mut Cursor,
    ) {
        warpsmith_std::keep_rolled();
        let (Self { fused, target, squares, .. }, mut sums) = (self, [[Sum::<P>::zeroed(); V]; N]);
        // Multiples of the step would stay in registers, and each address would get a counter.
        let (index, step) =
            (warpsmith_std::opaque(cursor.index), warpsmith_std::opaque(cursor.step));
        // SAFETY: as the caller promises.
        unsafe {
            let tile = tile.from(cursor.row as usize, cursor.column);
            unroll!(for i in 0..N => sums[i] = tile.read(i * apart::<S, V>(), 0));
            if !fused.bias.is_empty() {
                let biases = skip(fused.bias, (cursor.top + cursor.row) as usize);
                unroll!(for i in 0..N => {
                    let bias = biases.read_unchecked(i * apart::<S, V>()).widen();
                    sums[i] = sums[i].map(|sum| sum + bias);
                });
            }
            if !fused.residual.is_empty() {
                let mut next = skip(fused.residual, index);
                unroll!(for i in 0..N => {
                    next = skip(next, if i == 0 { 0 } else { step });
                    let residual = next.read_vector_unchecked::<V>(0);
                    unroll!(for j in 0..V => sums[i][j] = sums[i][j] + residual[j].widen());
                });
            }
            if fused.relu != 0 {
                unroll!(for i in 0..N => sums[i] = sums[i].map(|sum| sum.max_or_nan(Zeroable::zeroed())));
            }
            let (mut next, zero) = (skip(*target, index), P::Element::zeroed());
            if V == 1 && *squares {
                unroll!(for i in 0..N => {
                    next = skip(next, if i == 0 { 0 } else { step });
                    next.write_vector_unchecked(0, [P::Element::narrow(sums[i][0]), zero]);
                    next.write_vector_unchecked(sweep.x.target_side as usize, [zero; 2]);
                });
            } else {
                unroll!(for i in 0..N => {
                    next = skip(next, if i == 0 { 0 } else { step });
                    next.write_vector_unchecked(0, sums[i].map(P::Element::narrow));
                });
            }
        }
        cursor.row += (N * apart::<S, V>()) as u32;
        cursor.index += N * step;
    }
}

/// The rows from one of a thread's vectors to the next.
const fn apart<S: Tiling, const V: usize>() -> usize {
    S::THREADS * V / S::COLUMNS
}
