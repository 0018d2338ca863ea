//! A tile in shared memory: the stages of its two operands, and then its sums.
//!
//! A *line* is a row of the left operand or a column of the right one. The depth is worked through in
//! *stages*, and a stage in *steps* of two units.

use core::marker::PhantomData;

use warpsmith_std::memory::{Space, Span};
use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;

use super::precision::{Precision, Sum, UNIT};
use super::tiling::{Gather, Tiling};
use super::{copied, slices, streamed};

/// A thread's share of a tile: for each band or strip, and each 8 columns, what `mma` leaves it.
pub type Sums<P> = [[[Sum<P>; 4]; 4]; 4];

/// The units that a thread has read, and not yet put in shared memory.
pub(super) type Held<P> = [[<P as Precision>::Word; UNIT]; 8];

/// One stage of both operands in shared memory.
///
/// Each part of each unit is a *plane*, with a row for every line. So lanes that take consecutive
/// lines never meet in a bank.
pub struct Stage<P, S> {
    pub(super) rows: Shared<Row>,
    /// The rows from one plane to the next, a constant once inlined unless it is a patch's.
    pub(super) pitch: usize,
    kind: PhantomData<(P, S)>,
}

impl<P, S> Clone for Stage<P, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P, S> Copy for Stage<P, S> {}

impl<P: Precision, S: Tiling> Stage<P, S> {
    /// The units of depth.
    pub const UNITS: usize = match S::GATHER {
        Gather::Slices(_) => slices::TAPS * slices::units::<P>(),
        _ => P::UNITS * S::HALVES / 2,
    };
    /// The elements of depth.
    pub const DEPTH: usize = Self::UNITS * UNIT;
    /// The channels in a run. One thread gathers all of it, unless it is a patch's.
    pub const RUN: usize = match (S::GATHER, Self::DEPTH * S::COLUMNS / S::THREADS) {
        (Gather::Runs(most), share) => {
            if most < share {
                most
            } else {
                share
            }
        }
        (Gather::Patches(_), _) => Self::DEPTH,
        (Gather::Slices(_), _) => Self::DEPTH / slices::TAPS,
        (Gather::Pixels | Gather::Streams(_) | Gather::Dots, _) => UNIT,
    };
    /// Whether its warpgroups can take fewer than 128 columns, so that tiles fill the GPU more evenly.
    pub const NARROWS: bool = matches!(S::GATHER, Gather::Slices(_)) && !P::SPLIT;
    /// The planes.
    pub const PLANES: usize = P::PARTS * Self::UNITS;
    /// The shared memory of a finished tile.
    pub const TILE_BYTES: usize = S::ROWS * Finished::<P, S>::PITCH * size_of::<Sum<P>>();
    /// The shared memory of a block without patches: its stages, which the finished tile then replaces.
    pub const SHARED_BYTES: usize = {
        let (line, lines) = (Self::PLANES * size_of::<Row>(), S::ROWS + S::COLUMNS);
        let stages = match S::GATHER {
            Gather::Pixels => copied::BUFFERS * lines * line + copied::ALIGNMENT,
            Gather::Streams(buffers) => {
                buffers * streamed::buffer_rows::<P, S>() * size_of::<Row>()
            }
            Gather::Dots => S::THREADS / 32 * Self::TILE_BYTES,
            _ => 2 * (lines + 1) * line,
        };
        if stages > Self::TILE_BYTES { stages } else { Self::TILE_BYTES }
    };

    /// The buffer that `round` multiplies from, with `padding` empty rows after each plane.
    ///
    /// # Safety
    /// The block has [`Self::SHARED_BYTES`], and `padding` is 0 or 1.
    #[inline(always)]
    pub(super) unsafe fn of_round(round: u32, padding: usize) -> Self {
        let pitch = S::ROWS + S::COLUMNS + padding;
        // SAFETY: there are two buffers.
        unsafe { Self::at(round as usize % 2 * Self::PLANES * pitch, pitch) }
    }

    /// The buffer that starts `first` rows into the block's shared memory.
    ///
    /// # Safety
    /// The block has room for its planes.
    #[inline(always)]
    pub(super) unsafe fn at(first: usize, pitch: usize) -> Self {
        // SAFETY: as the caller promises.
        Self::new(unsafe { skip(memory::dynamic_shared(), first) }, pitch)
    }

    #[inline(always)]
    pub(super) fn new(rows: Shared<Row>, pitch: usize) -> Self {
        Self { rows, pitch, kind: PhantomData }
    }

    /// The index of a part. The columns' lines follow the rows'.
    #[inline(always)]
    pub(super) fn index(self, part: usize, unit: usize, line: usize) -> usize {
        (part * Self::UNITS + unit) * self.pitch + line
    }

    /// The stage as seen from a thread's own first unit and line. Its other indices are then
    /// constants, which cost no instructions.
    ///
    /// # Safety
    /// The stage has that unit and line.
    #[inline(always)]
    pub(super) unsafe fn from(self, unit: usize, line: usize) -> Self {
        // SAFETY: as the caller promises.
        Self { rows: unsafe { skip(self.rows, self.index(0, unit, line)) }, ..self }
    }

    /// Encodes `words` as unit number `unit` of the first line.
    ///
    /// # Safety
    /// The stage has that unit, and no other thread touches it.
    #[inline(always)]
    pub(super) unsafe fn write_unit(self, unit: usize, words: [P::Word; UNIT]) {
        let parts = P::encode(words);
        // SAFETY: as the caller promises, and a row is a vector of its own.
        each!(for part in 0..P::PARTS => unsafe { self.rows.write_vector_unchecked(self.index(part, unit, 0), [parts[part]]) });
    }

    /// Has the block begin to copy stage number `stage` of the `packed` weights to the tile's rows.
    ///
    /// # Safety
    /// `packed` has that stage, and no thread is reading this one.
    #[inline(always)]
    pub(super) unsafe fn copy_weights(self, packed: Global<Row>, stage: u32) {
        let rank = block::rank() as usize;
        // SAFETY: all rows are of a whole stage, and a row is a vector of its own.
        unsafe {
            // A warp or two copy whole planes, whose rows lie close enough to share an address register.
            let planes = Self::PLANES;
            let lanes = if planes.is_multiple_of(S::THREADS / 32) { 32 } else { 64 };
            let first = rank / lanes * (planes * lanes / S::THREADS);
            let from = skip(packed, (stage as usize * planes + first) * S::ROWS + rank % lanes);
            let to = self.from(first, rank % lanes).rows;
            each!(for i in 0..Self::PLANES * S::ROWS / S::THREADS => {
                let row = lanes * i;
                to.copy_async_unchecked::<1>(self.index(0, row / S::ROWS, row % S::ROWS), from, row, true);
            });
        }
    }
}

/// What follows the first `count` elements of `view`.
///
/// # Safety
/// It has that many.
#[inline(always)]
pub(super) unsafe fn skip<T: Pod, M: Space>(view: Span<T, M>, count: usize) -> Span<T, M> {
    // SAFETY: as the caller promises.
    unsafe { view.slice_unchecked(count..view.len()) }
}

/// The warpgroup's first row.
#[inline(always)]
pub(super) fn first_row<S: Tiling>() -> usize {
    // The shuffle shows the assembler that the whole warp agrees, so it can use uniform registers.
    if S::ROWS > 64 { warp::shuffle(block::rank() / 128 * 64, 0) as usize } else { 0 }
}

/// The warp's first row and column.
#[inline(always)]
pub(super) fn corner<S: Tiling>() -> (usize, usize) {
    let rank = block::rank() as usize;
    if S::WARPGROUPS {
        let (warpgroup, across) = (rank / 128, S::COLUMNS / 128);
        return (warpgroup / across * 64 + rank % 128 / 32 * 16, warpgroup % across * 128);
    }
    let across = S::COLUMNS / S::STRIPS;
    (rank / across * 16 * S::BANDS, rank % across / 32 * 32 * S::STRIPS)
}

/// A finished tile in shared memory, from where any thread can write any part of it.
pub(super) struct Finished<P: Precision, S> {
    sums: Shared<Sum<P>>,
    tiling: PhantomData<S>,
}

impl<P: Precision, S: Tiling> Finished<P, S> {
    /// The padding gives each four rows of a fragment their own banks.
    const PITCH: usize = S::COLUMNS + if S::STREAMS { 16 / size_of::<Sum<P>>() } else { 8 };

    /// # Safety
    /// The block has [`Stage::TILE_BYTES`], and has not touched them since its product.
    #[inline(always)]
    pub unsafe fn new(mine: &Sums<P>) -> Self {
        let (sums, lane) = (memory::dynamic_shared(), block::rank() as usize % 32);
        let (row, column) = corner::<S>();
        let first = match S::STREAMS {
            true => lane % 4 * 2 * Self::PITCH + block::rank() as usize / 4 * 2,
            false => (row + lane / 4) * Self::PITCH + column + lane % 4 * 2,
        };
        each!(for part in 0..S::BANDS * S::STRIPS => unroll!(for i in 0..8 => {
            let (n, half) = (i / 2, i % 2);
            let ([a, b, c, d], across) = (mine[part][n], 32 * (part % S::STRIPS) + 8 * n);
            let (row, column, pair) = match S::STREAMS {
                true => (across + half, 0, [[a, c], [b, d]][half]),
                false => (16 * (part / S::STRIPS) + 8 * half, across, [[a, b], [c, d]][half]),
            };
            // SAFETY: the pair lies in the tile, at an even index.
            unsafe { skip(sums, first).write_vector_unchecked(row * Self::PITCH + column, pair) };
        }));
        block::sync_threads();
        Self { sums, tiling: PhantomData }
    }

    /// The tile as seen from a thread's own first row and column.
    ///
    /// # Safety
    /// It has those.
    #[inline(always)]
    pub unsafe fn from(&self, row: usize, column: usize) -> Self {
        // SAFETY: as the caller promises.
        Self { sums: unsafe { skip(self.sums, row * Self::PITCH + column) }, tiling: PhantomData }
    }

    /// # Safety
    /// The sums lie in the tile, and `V` divides `column`.
    #[inline(always)]
    pub unsafe fn read<const V: usize>(&self, row: usize, column: usize) -> [Sum<P>; V] {
        // SAFETY: as the caller promises.
        unsafe { self.sums.read_vector_unchecked(row * Self::PITCH + column) }
    }
}
