//! A fully connected layer of 2-byte elements, whose few outputs are long dot products.
//!
//! Tiles are tiny, so that there are enough of them, and a block's warps share the depth. Both operands
//! lie along the depth, and the order of a sum's terms is free. So a lane reads whole units, straight
//! into the registers that it multiplies.

use bytemuck::cast;
use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;

use super::precision::{Fragment, Precision, Sum, UNIT};
use super::schedule::Place;
use super::sweep::Sweep;
use super::tile::{Stage, skip};
use super::tiling::Tiling;
use crate::conv::fused::Fused;

/// The stages that a warp reads before it multiplies any.
const IN_FLIGHT: usize = 2;

/// Writes a whole tile, from so many `stages` of its `packed` weights.
///
/// # Safety
/// As for [`dense_sweep`](super::forward::dense_sweep). Each image and each window is one pixel.
#[inline(always)]
pub(super) unsafe fn tile<P: Precision, S: Tiling>(
    sweep: &Sweep,
    (packed, stages): (Global<Row>, u32),
    source: Global<P::Element>,
    Place { group, down, across }: Place,
    fused: Fused<P::Element>,
    target: GlobalMut<P::Element>,
) {
    let (rank, first) = (block::rank() as usize, across as usize * S::COLUMNS);
    let (warp, line, unit) = (warp::shuffle(block::rank() / 32, 0), rank % 32 / 4, rank % 4);
    let (warps, channels) = (S::THREADS as u32 / 32, sweep.channels.get() as usize);
    // Columns past the end repeat the last, and are not written.
    let images = [0, 8, 16, 24].map(|later| {
        ((first + line + later).min(sweep.positions - 1) * sweep.groups as usize + group as usize)
            * channels
    });
    let vectors = channels.is_multiple_of(UNIT) && source.is_aligned::<UNIT>(0);
    let mut sums = [[Sum::<P>::zeroed(); 4]; 4];
    for start in thread::strided(warp, stages, warps * IN_FLIGHT as u32) {
        let (mut rows, mut columns) =
            ([[Row::zeroed(); 2]; IN_FLIGHT], [[Row::zeroed(); 4]; IN_FLIGHT]);
        unroll!(for i in 0..IN_FLIGHT => {
            let stage = (start + i as u32 * warps) as usize;
            let channel = stage * Stage::<P, S>::DEPTH + unit * UNIT;
            // SAFETY: the stage has weights for those channels, and each image has them.
            if channel < channels { unsafe {
                let mine = skip(packed, (stage * Stage::<P, S>::PLANES + unit) * S::ROWS + line);
                unroll!(for half in 0..2 => [rows[i][half]] = mine.read_vector_unchecked(8 * half));
                if vectors {
                    unroll!(for n in 0..4 => columns[i][n] = cast(source.read_vector_unchecked::<UNIT>(images[n] + channel)));
                } else {
                    let left = (channels - channel) as i32;
                    unroll!(for n in 0..4 => columns[i][n] = P::encode(source.read_strided(images[n] + channel, 1, left))[0]);
                }
            } }
        });
        // A product takes two words of each of the four lanes' units.
        unroll!(for step in 0..2 * IN_FLIGHT => {
            let (rows, columns, word) = (rows[step / 2], columns[step / 2], step % 2 * 2);
            let (mut a, mut b) = (Fragment::zeroed(), [Fragment::zeroed(); 2]);
            unroll!(for j in 0..4 => a[0][j] = rows[j % 2][word + j / 2]);
            unroll!(for j in 0..8 => b[j / 4][0][j % 4] = columns[j / 2][word + j % 2]);
            P::multiply(&a, &b, &mut sums);
        });
    }

    let (all, pitch) = (memory::dynamic_shared::<Sum<P>>(), S::ROWS + 4);
    let (row, column) = (down * S::ROWS as u32 + block::rank() % S::ROWS as u32, rank / S::ROWS);
    // SAFETY: each warp has room for a tile. The thread writes a row of the group, at a position in the batch.
    unsafe {
        let mine = skip(all, (warp as usize * S::COLUMNS + 2 * unit) * pitch + line);
        unroll!(for i in 0..16 => mine.write_unchecked((i / 4 * 8 + i % 2) * pitch + i % 4 / 2 * 8, sums[i / 4][i % 4]));
        block::sync_threads();
        if row < sweep.rows.get() && first + column < sweep.positions {
            let (theirs, filter) =
                (skip(all, column * pitch + rank % S::ROWS), group * sweep.rows.get() + row);
            let mut sum = Sum::<P>::zeroed();
            each!(for warp in 0..S::THREADS / 32 => sum = sum + theirs.read_unchecked(warp * S::COLUMNS * pitch));
            let index = sweep.target(group, first + column) + row as usize * sweep.target_plane();
            target.write_unchecked(index, fused.finish(index, [sum + fused.bias(filter)])[0]);
        }
    }
}
