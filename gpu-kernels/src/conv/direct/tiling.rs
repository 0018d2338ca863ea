//! What the host decides for the tiled kernel: how the work is cut up, and the filter in that order.

use warpsmith_std::prelude::*;
use warpsmith_std::{Parameter, opaque};

use super::Grid;
use crate::conv::{Divisor, Layout};

/// Stands in a [`List`] that does not finish a filter.
pub const NO_FILTER: u32 = u32::MAX;
/// An entry's code has its tap's place in the masks in these low bits. Above them is the distance
/// in bytes from a lane's first cell to the one that it reads.
pub const SHIFT_BITS: u32 = 6;

/// The positions of a lane whose taps share a 64-bit mask, if it has `depth` in all.
#[must_use]
pub const fn mask_depth(depth: usize) -> usize {
    if depth > 7 { depth / 2 } else { depth }
}

/// Whether an instance lets couples of filters share loads. On an H100, `n32c128h28k128r3` with 90% zeros gains 5%
/// by that in `f32`, and nothing in the other types. At a `depth` of 2 it costs up to 8%.
#[must_use]
pub const fn has_couples(element_bytes: usize, depth: usize) -> bool {
    element_bytes == 4 && depth > 2
}

/// How a convolution is cut into blocks, and how a block lays out its shared memory.
///
/// A block takes a *tile* of positions and a *band* of filters. A *section* is one or more whole
/// groups, whose bands all stage its channels, a *chunk* at a time.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Tiling {
    /// The geometry.
    pub layout: Layout,
    /// Bands in all.
    pub bands: Divisor,
    /// Bands in a section.
    pub section_bands: Divisor,
    /// Cells in one phase of a row: the tile, and what its taps reach on both sides.
    pub span: Divisor,
    /// Cells in a row, of all phases.
    pub pitch: Divisor,
    /// Channels in a section.
    pub section_channels: u32,
    /// Chunks in a section.
    pub chunks: u32,
    /// Cells before the tile.
    pub lead: u32,
    /// The shares of the copying: `teams * pitch / copy_cells`.
    pub shares: u32,
    /// Rows that the block copies at once.
    pub teams: u32,
    /// Cells in a copy: one, or a vector if the images are aligned for that.
    pub copy_cells: u32,
    /// Warps in a part. Each has a few of the band's filters.
    pub owners: u32,
    /// The most filters that a warp has.
    pub slots: u32,
    /// The slots that are in couples.
    pub coupled: u32,
    /// Where the couples' lists start among a segment's.
    pub first_couple: u32,
    /// `V - 1` if rows are copied from the vector that their plane starts in, and otherwise 0.
    pub skew: u32,
    /// Bytes before the first stage.
    pub table_bytes: u32,
    /// Bytes of each stage's segment. The two come first, and then the cells of both.
    pub segment_bytes: u32,
    /// Bytes of each stage's cells.
    pub cell_bytes: u32,
    /// Warps that have the same filters, and each take a part of their entries.
    pub parts: u32,
    /// Threads that fill the stages. They are the block's last.
    pub copiers: u32,
    /// The positions.
    pub grid: Grid,
    /// `K * P * Q`.
    pub image_outputs: usize,
}

impl Tiling {
    /// The thread's place among the copiers. It wraps around for other threads.
    #[inline(always)]
    pub(super) fn copier(&self) -> u32 {
        (opaque(thread::thread_idx_x()) + self.copiers).wrapping_sub(thread::block_dim_x())
    }

    #[inline(always)]
    pub(super) fn own_shares(&self) -> impl Iterator<Item = u32> {
        thread::strided(self.copier(), self.shares, self.copiers)
    }

    #[inline(always)]
    pub(super) fn segment<U: Pod>(&self, stage: u32) -> Shared<U> {
        shared_from(self.table_bytes + stage * self.segment_bytes)
    }

    #[inline(always)]
    pub(super) fn lists(&self, stage: u32) -> Shared<List> {
        skip_bytes(self.segment(stage), size_of::<Chunk>() as u32)
    }

    #[inline(always)]
    pub(super) fn cells<U: Pod>(&self, stage: u32) -> Shared<U> {
        shared_from(self.table_bytes + 2 * self.segment_bytes + stage * self.cell_bytes)
    }
}

/// The block's shared memory from `start` on, which the tiling keeps aligned and in bounds.
#[inline(always)]
pub(super) fn shared_from<U: Pod>(start: u32) -> Shared<U> {
    skip_bytes(memory::dynamic_shared(), start)
}

/// `all` from so many `bytes` on: one addition, where a slice would multiply an index too.
#[inline(always)]
pub(super) fn skip_bytes<U: Pod>(all: Shared<U>, bytes: u32) -> Shared<U> {
    let len = all.len() - bytes as usize / size_of::<U>();
    // SAFETY: the tiling and the program hold only offsets that are aligned and in bounds.
    unsafe { Shared::from_raw_parts(all.address() + bytes, len) }
}

/// What to copy for one chunk of a band.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Chunk {
    /// Where its segment starts in the program, in vectors.
    pub start: u32,
    /// The segment's length, in vectors.
    pub vectors: u32,
    /// Its first channel, counted in the section.
    pub first_channel: u32,
    /// The cells of all its rows.
    pub cells: u32,
}

/// The entries of one chunk that one of a warp's slots has.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct List {
    /// The first, counted from the segment's start. It is even, unless the list is empty.
    pub start: u16,
    /// The one after the last.
    pub end: u16,
    /// The filter whose sums are whole after it, or [`NO_FILTER`].
    pub finishes: u32,
}

/// The filter, in the order that blocks read it.
///
/// Each chunk of each band has a *segment*: the next [`Chunk`], a [`List`] for each slot of each warp,
/// then one for each of their couples if there are any, and the entries.
/// An entry is two accumulators wide: a weight, then its [code](SHIFT_BITS).
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Program {
    /// The segments.
    pub words: Global<u32>,
    /// The first chunk of each band.
    pub firsts: Global<Chunk>,
}

// SAFETY: it is a `#[repr(C)]` struct of parameters.
unsafe impl Parameter for Program {}
