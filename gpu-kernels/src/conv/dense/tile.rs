//! One block's product of a tile: two operands staged in shared memory, and multiplied as more arrive.
//!
//! A *line* is a row of the left operand or a column of the right one. The depth is worked through in
//! *stages*, and a stage in *steps* of two units.

use core::marker::PhantomData;
use core::ops::Range;

use warpsmith_std::memory::{Space, Span};
use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;

use super::precision::{Fragment, Precision, Sum, UNIT};

/// The size of a tile, and of the block that makes it. Each warp takes 32 columns.
pub trait Tiling: 'static {
    /// The tile's rows.
    const ROWS: usize;
    /// The tile's columns.
    const COLUMNS: usize;
    /// A warp's rows, in sixteens.
    const BANDS: usize;
    /// The blocks that share a multiprocessor.
    const RESIDENT: usize;
    /// The channels in a run: a whole unit, or half of one.
    const RUN: usize;
    /// What the precision's stage is divided by, so that a thread holds less of it.
    const THINNING: usize;
    /// The block's threads.
    const THREADS: usize = Self::ROWS / (16 * Self::BANDS) * Self::COLUMNS;
}

macro_rules! tilings {
    ($($(#[$doc:meta])* $name:ident: rows $rows:literal, columns $columns:literal, bands $bands:literal,
       resident $resident:literal, run $run:literal, thinning $thinning:literal;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Tiling for $name {
            const ROWS: usize = $rows;
            const COLUMNS: usize = $columns;
            const BANDS: usize = $bands;
            const RESIDENT: usize = $resident;
            const RUN: usize = $run;
            const THINNING: usize = $thinning;
        }
    )*};
}

// Times are an H100's, for 3 by 3 layers of `f32` at batch 32.
tilings! {
    /// Gathers the least for each product. 128 channels take 95 us, and 112 with two blocks resident.
    Tall: rows 128, columns 64, bands 4, resident 3, run 8, thinning 1;
    /// For 64 filters, which take 114 us, and 122 on `Deep`.
    Wide: rows 64, columns 128, bands 4, resident 3, run 8, thinning 2;
    /// For the three channels of a photograph.
    Shallow: rows 64, columns 128, bands 4, resident 3, run 4, thinning 2;
    /// For the filter gradient, which takes 139 us on 256 channels, and 151 on `Wide`.
    Deep: rows 64, columns 128, bands 4, resident 2, run 8, thinning 1;
    /// For products too small to fill the GPU with larger tiles.
    Small: rows 64, columns 64, bands 2, resident 3, run 8, thinning 1;
    /// The same, with registers to hold both operands in `f64`.
    Roomy: rows 64, columns 64, bands 2, resident 2, run 8, thinning 1;
}

/// A thread's share of a tile: for each band and each 8 columns, what `mma` leaves it.
pub type Sums<P> = [[[Sum<P>; 4]; 4]; 4];

/// The units that a thread has read, and not yet put in shared memory.
pub(super) type Held<P> = [[<P as Precision>::Element; UNIT]; 8];

/// Where a tile's operands come from.
pub(super) trait Feed<P: Precision, S: Tiling> {
    /// The rows to leave empty after each plane of a [`Stage`]: 0 or 1.
    const PADDING: usize;
    /// Whether registers are left to overlap the steps of a stage, which gains 5% on 64 by 64.
    const OVERLAP: bool;

    /// Reads the thread's share of a stage into registers.
    ///
    /// # Safety
    /// The tile has that stage.
    unsafe fn fetch(&mut self, stage: u32);

    /// Writes that share to `buffer`, and begins the copy of whatever passes no register.
    ///
    /// # Safety
    /// It is the stage last fetched, and no thread is reading `buffer`.
    unsafe fn deposit(&self, stage: u32, buffer: Stage<P, S>);
}

/// One stage of both operands in shared memory.
///
/// Each part of each unit is a *plane*, with a row for every line. So lanes that take consecutive
/// lines never meet in a bank.
pub struct Stage<P, S> {
    pub(super) rows: Shared<Row>,
    /// The rows from one plane to the next, a constant once inlined.
    pitch: usize,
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
    pub const UNITS: usize = P::UNITS / S::THINNING;
    /// The elements of depth.
    pub const DEPTH: usize = Self::UNITS * UNIT;
    /// The planes.
    pub const PLANES: usize = P::PARTS * Self::UNITS;
    /// The shared memory of a block: two stages, which the finished tile then replaces.
    pub const SHARED_BYTES: usize = {
        let stages = 2 * Self::PLANES * (S::ROWS + S::COLUMNS + 1) * size_of::<Row>();
        let tile = S::ROWS * Finished::<P, S>::PITCH * size_of::<Sum<P>>();
        if stages > tile { stages } else { tile }
    };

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

    /// The first two units of the 16 lines that start `offset` past the warp's `first`.
    ///
    /// # Safety
    /// The stage has those.
    #[inline(always)]
    unsafe fn fragment(self, left: bool, first: usize, offset: usize) -> Fragment {
        let (lane, mut fragment) = (block::rank() as usize % 32, [[0; 4]; 4]);
        let [part, unit, line] = P::matrix(left, 0, lane / 8);
        // SAFETY: as the caller promises.
        unsafe {
            let mine = skip(self.rows, self.index(part, unit, first + line + lane % 8));
            each!(for load in 0..P::PARTS => {
                let [part, unit, line] = P::matrix(left, load, 0);
                fragment[load] = mma::load_matrices_unchecked(mine, self.index(part, unit, offset + line));
            });
        }
        fragment
    }

    /// Adds the products of the first two units to `sums`.
    ///
    /// # Safety
    /// The stage has them.
    #[inline(always)]
    unsafe fn multiply(self, sums: &mut Sums<P>) {
        let (row, column) = corner::<S>();
        // SAFETY: the warp's rows and columns lie in the tile.
        unsafe {
            let b = [
                self.fragment(false, S::ROWS + column, 0),
                self.fragment(false, S::ROWS + column, 16),
            ];
            each!(for band in 0..S::BANDS => P::multiply(&self.fragment(true, row, 16 * band), &b, &mut sums[band]));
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

/// The warp's first row and column.
#[inline(always)]
fn corner<S: Tiling>() -> (usize, usize) {
    let rank = block::rank() as usize;
    (rank / S::COLUMNS * 16 * S::BANDS, rank % S::COLUMNS / 32 * 32)
}

/// The products over `stages`.
///
/// In each round one stage is read into registers, the one before it moves from there to a buffer,
/// and the one before that is multiplied from the other buffer. While a block moves data, the others
/// on its multiprocessor keep the tensor cores busy.
///
/// # Safety
/// The block has [`Stage::SHARED_BYTES`], and `feed` has those stages.
#[inline(always)]
pub(super) unsafe fn product<P: Precision, S: Tiling, F: Feed<P, S>>(
    feed: &mut F,
    stages: Range<u32>,
) -> Sums<P> {
    let pitch = S::ROWS + S::COLUMNS + F::PADDING;
    let first = Stage::<P, S> { rows: memory::dynamic_shared(), pitch, kind: PhantomData };
    let (count, mut sums) = (stages.end - stages.start, Zeroable::zeroed());
    for round in 0..count + 2 {
        memory::commit_copies();
        memory::wait_for_copies::<0>();
        block::sync_threads();
        // SAFETY: the barrier lies between the reads of a buffer and the writes to it, both ways.
        unsafe {
            let buffer = |round: u32| first.from(round as usize % 2 * Stage::<P, S>::PLANES, 0);
            if (1..=count).contains(&round) {
                feed.deposit(stages.start + round - 1, buffer(round + 1));
            }
            if round < count {
                feed.fetch(stages.start + round);
            }
            if const { F::OVERLAP } {
                if round >= 2 {
                    each!(for step in 0..Stage::<P, S>::UNITS / 2 => buffer(round).from(2 * step, 0).multiply(&mut sums));
                }
            } else {
                // The compiler cannot tell that this is all steps or none, and so keeps the loop.
                let steps = Stage::<P, S>::UNITS as u32 / 2;
                for step in 0..round.saturating_sub(1).saturating_mul(steps).min(steps) {
                    buffer(round).from(2 * step as usize, 0).multiply(&mut sums);
                }
            }
        }
    }
    block::sync_threads();
    sums
}

/// A finished tile in shared memory, from where any thread can write any part of it.
pub(super) struct Finished<P: Precision, S> {
    sums: Shared<Sum<P>>,
    tiling: PhantomData<S>,
}

impl<P: Precision, S: Tiling> Finished<P, S> {
    /// The padding gives each four rows of a fragment their own banks.
    const PITCH: usize = S::COLUMNS + 8;

    /// # Safety
    /// The block has [`Stage::SHARED_BYTES`], and has not touched them since its [`product`].
    #[inline(always)]
    pub unsafe fn new(mine: &Sums<P>) -> Self {
        let (sums, lane) = (memory::dynamic_shared(), block::rank() as usize % 32);
        let (row, column) = corner::<S>();
        let first = (row + lane / 4) * Self::PITCH + column + lane % 4 * 2;
        each!(for band in 0..S::BANDS => unroll!(for i in 0..8 => {
            let (n, half) = (i / 2, i % 2);
            let pair = [mine[band][n][2 * half], mine[band][n][2 * half + 1]];
            // SAFETY: the pair lies in the tile, at an even index.
            unsafe { skip(sums, first).write_vector_unchecked((16 * band + 8 * half) * Self::PITCH + 8 * n, pair) };
        }));
        block::sync_threads();
        Self { sums, tiling: PhantomData }
    }

    /// # Safety
    /// The sums lie in the tile, and `V` divides `column`.
    #[inline(always)]
    pub unsafe fn read<const V: usize>(&self, row: usize, column: usize) -> [Sum<P>; V] {
        // SAFETY: as the caller promises.
        unsafe { self.sums.read_vector_unchecked(row * Self::PITCH + column) }
    }
}
