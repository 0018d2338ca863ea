//! Matrices in compressed sparse rows: checking their indices, and reading them in order.

use core::ops::Range;

use warpsmith_std::atomic::{Relaxed, Scope};
use warpsmith_std::prelude::*;
use warpsmith_std::{Parameter, keep_rolled};

use super::Element;

/// Threads in a block of this module's kernels.
pub const THREADS: u32 = 256;

/// A checked CSR matrix. Offsets rise from 0 to the number of entries, and columns are in range.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Sparse<T> {
    /// Where each row's entries start, and where the last ends.
    pub offsets: Global<u64>,
    /// Each entry's column.
    pub columns: Global<u32>,
    /// Each entry's value.
    pub values: Global<T>,
}

// SAFETY: it is a `#[repr(C)]` struct of parameters.
unsafe impl<T: Element> Parameter for Sparse<T> {}

impl<T: Element> Sparse<T> {
    /// The entries of `row`.
    ///
    /// # Safety
    /// The matrix has that row.
    #[inline(always)]
    #[must_use]
    pub unsafe fn row(&self, row: usize) -> Range<usize> {
        // SAFETY: there is one offset more than there are rows.
        let offset = |i| unsafe { self.offsets.read_unchecked(i) as usize };
        offset(row)..offset(row + 1)
    }

    /// Which of `rows` holds `entry`, by bisection.
    ///
    /// # Safety
    /// The matrix has those rows.
    #[inline(always)]
    #[must_use]
    pub unsafe fn row_of(&self, entry: usize, mut rows: Range<usize>) -> usize {
        while rows.len() > 1 {
            let middle = rows.start + rows.len() / 2;
            // SAFETY: as the caller promises.
            match unsafe { self.offsets.read_unchecked(middle) } as usize <= entry {
                true => rows.start = middle,
                false => rows.end = middle,
            }
        }
        rows.start
    }
}

/// A CSR matrix seen with each row's columns rising, and its duplicates added up.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Merged<T> {
    /// The merged offsets and columns, but the values as they are stored.
    pub matrix: Sparse<T>,
    /// Merged entry `i` is the sum of the values at `order[runs[i]..runs[i + 1]]`. Both are empty if
    /// the matrix is stored in merged form.
    pub runs: Global<u64>,
    /// See `runs`.
    pub order: Global<u64>,
}

// SAFETY: it is a `#[repr(C)]` struct of parameters.
unsafe impl<T: Element> Parameter for Merged<T> {}

impl<T: Element> Merged<T> {
    /// The value of a merged entry. Duplicates add in their stored order, and are rounded once.
    ///
    /// # Safety
    /// `entry` is below the number of merged entries.
    #[inline(always)]
    #[must_use]
    pub unsafe fn value(&self, entry: usize) -> T {
        // SAFETY: runs are not empty, and they and `order` index what they say they do.
        unsafe {
            if self.runs.is_empty() {
                return self.matrix.values.read_unchecked(entry);
            }
            let [first, end] = [entry, entry + 1].map(|i| self.runs.read_unchecked(i) as usize);
            let term = |i| self.matrix.values.read_unchecked(self.order.read_unchecked(i) as usize);
            T::narrow((first + 1..end).fold(term(first).widen(), |sum, i| {
                keep_rolled();
                sum + term(i).widen()
            }))
        }
    }

    /// The first of `row`'s entries whose column is at least `column`, and the row's end.
    ///
    /// Every lane of the warp must make the same call. Each probes one entry, so a step narrows the range
    /// by a factor of 32.
    ///
    /// # Safety
    /// The matrix has that row.
    #[inline(always)]
    #[must_use]
    pub unsafe fn row_from(&self, row: usize, column: u32) -> Range<usize> {
        // SAFETY: as the caller promises.
        let Range { mut start, end } = unsafe { self.matrix.row(row) };
        let mut candidates = if column == 0 { 0 } else { end - start };
        while warp::any(candidates > 0) {
            let step = candidates.div_ceil(warp::SIZE as usize);
            let probe = (warp::lane_id() as usize + 1) * step - 1;
            // SAFETY: the candidates are entries of the row.
            let is_before = probe < candidates
                && unsafe { self.matrix.columns.read_unchecked(start + probe) } < column;
            let skipped = warp::ballot(is_before).count_ones() as usize * step;
            start += skipped;
            candidates = (step - 1).min(candidates - skipped);
        }
        start..end
    }
}

/// An integer type of offsets and columns: `i32`, `i64`, `u32` or `u64`.
pub trait Index: Pod + Send + Sync + core::fmt::Display + sealed::Sealed {
    /// The same value, except that a negative one becomes 2^63 or more.
    fn extend(self) -> u64;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! indices {
    ($($type:ty),*) => {$(
        impl sealed::Sealed for $type {}

        impl Index for $type {
            #[inline(always)]
            fn extend(self) -> u64 {
                self as u64
            }
        }
    )*};
}

indices!(i32, i64, u32, u64);

/// What an import found, by its place in the `report`. All are zero beforehand.
pub mod report {
    /// The complement of the first index that breaks a rule, or zero if none does.
    pub const FIRST_BAD: usize = 0;
    /// The number of columns that are not above the one before.
    pub const DESCENTS: usize = 1;
    /// The length of a report.
    pub const LEN: usize = 2;
}

/// Indices that a thread of an import has in flight.
pub const BATCH: usize = 4;

/// Converts column indices and checks that they are below `width`. It counts all descents.
///
/// # Safety
/// `given` and `columns` have one length, and `report` is [`report::LEN`] zeros. The grid has a thread
/// for every [`BATCH`] indices.
#[kernel(threads = THREADS, for I in [i32, i64, u32, u64])]
pub unsafe fn import_columns<I: Index>(
    given: Global<I>,
    width: u64,
    columns: GlobalMut<u32>,
    report: GlobalMut<u64>,
) {
    let inspect = |i: usize, before: Option<u64>, column: u64| {
        // SAFETY: `i` indexes `given`.
        unsafe { columns.write_unchecked(i, column as u32) };
        (column < width, before.is_some_and(|before| before >= column))
    };
    // SAFETY: as the caller promises.
    unsafe { survey(given, report, inspect) }
}

/// Converts row offsets and checks that they rise from 0 to the number of `columns`. It counts the
/// descents at which a row starts: if there are no others, the matrix is in merged form.
///
/// # Safety
/// `given` and `offsets` have one length, and `report` is [`report::LEN`] zeros. The grid has a thread
/// for every [`BATCH`] indices.
#[kernel(threads = THREADS, for I in [i32, i64, u32, u64])]
pub unsafe fn import_offsets<I: Index>(
    given: Global<I>,
    columns: Global<u32>,
    offsets: GlobalMut<u64>,
    report: GlobalMut<u64>,
) {
    let entries = columns.len() as u64;
    let inspect = |i: usize, before: Option<u64>, offset: u64| {
        // SAFETY: `i` indexes `given`.
        unsafe { offsets.write_unchecked(i, offset) };
        let rises = before.map_or(offset == 0, |before| before <= offset);
        let fits = if i + 1 == given.len() { offset == entries } else { offset <= entries };
        let pair = columns.get((offset as usize).wrapping_sub(1)).zip(columns.get(offset as usize));
        (rises && fits, before != Some(offset) && pair.is_some_and(|(left, right)| left >= right))
    };
    // SAFETY: as the caller promises.
    unsafe { survey(given, report, inspect) }
}

/// Fills in `report`. `inspect` takes a place, the index before it and its own. It says whether that
/// is good, and whether it is a descent.
///
/// # Safety
/// `report` has [`report::LEN`] elements.
#[inline(always)]
unsafe fn survey<I: Index>(
    given: Global<I>,
    report: GlobalMut<u64>,
    inspect: impl Fn(usize, Option<u64>, u64) -> (bool, bool),
) {
    let (mut first_bad, mut descents) = (0, 0);
    let first = grid::rank() * BATCH * THREADS as usize + block::rank() as usize;
    let (place, mut pairs) = (|j: usize| first + j * THREADS as usize, [[I::zeroed(); 2]; BATCH]);
    unroll!(for j in 0..BATCH => {
        let i = place(j).min(given.len() - 1);
        // SAFETY: both are below the length.
        pairs[j] = [i.saturating_sub(1), i].map(|i| unsafe { given.read_unchecked(i) });
    });
    unroll!(for j in 0..BATCH => if place(j) < given.len() {
        let (i, [before, index]) = (place(j), pairs[j].map(I::extend));
        let (is_good, descends) = inspect(i, (i > 0).then_some(before), index);
        first_bad = if is_good { first_bad } else { first_bad.max(!(i as u64)) };
        descents += u32::from(descends);
    });
    let descents = block::reduce(descents, Sum);
    // SAFETY: as the caller promises.
    let field = |place| unsafe { report.atomic_unchecked(place, Scope::Device) };
    if first_bad != 0 {
        field(report::FIRST_BAD).fetch_max(first_bad, Relaxed);
    }
    if descents > 0 && block::rank() == 0 {
        field(report::DESCENTS).fetch_add(descents.into(), Relaxed);
    }
}
