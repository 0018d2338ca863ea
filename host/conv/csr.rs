//! A sparse matrix on the device, checked once.

use std::ops::Range;

use warpsmith_kernels::conv::csr::{self as kernels, Merged, Sparse, report};

use super::{Element, Index, MAX_EXTENT};
use crate::error::check_len;
use crate::{Argument, Buffer, Error, Gpu, Launch, Result, View, ViewMut};

/// A matrix in compressed sparse rows, on the device. Its pattern is checked, and never changes.
///
/// Entries stay as they were given: a row's columns may be in any order, a value may be zero, and
/// entries with the same row and column add up.
///
/// ```
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let mut sparse = gpu.upload_csr([1, 3], &[0, 2], &[2, 0], &[1.0_f32, 2.0])?;
/// assert_eq!((sparse.size(), sparse.entries(), sparse.is_sorted()), ([1, 3], 2, false));
///
/// gpu.upload_to(&[7.0, 8.0], sparse.values_mut())?;
/// assert_eq!(gpu.download(&gpu.to_dense(&sparse)?)?, [8.0, 0.0, 7.0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Debug)]
pub struct Csr<T: Element> {
    width: usize,
    stored: Pattern,
    values: Buffer<T>,
    /// `None` if the columns of every row already rise.
    merging: Option<Merging>,
}

#[derive(Debug)]
struct Pattern {
    offsets: Buffer<u64>,
    columns: Buffer<u32>,
}

/// The pattern with its rows sorted and its duplicates joined, as [`Merged`] describes it.
#[derive(Debug)]
struct Merging {
    pattern: Pattern,
    runs: Buffer<u64>,
    order: Buffer<u64>,
}

impl Gpu {
    /// A matrix of `[rows, columns]`, from scipy's `indptr`, `indices` and `data` on the host.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let sparse = gpu.upload_csr([2, 3], &[0, 1, 3], &[2, 0, 1], &[7.0_f32, 8.0, 9.0])?;
    /// assert_eq!(gpu.download(&gpu.to_dense(&sparse)?)?, [0.0, 0.0, 7.0, 8.0, 9.0, 0.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn upload_csr<T: Element>(
        &self,
        size: [usize; 2],
        offsets: &[impl Index],
        columns: &[impl Index],
        values: &[T],
    ) -> Result<Csr<T>> {
        let (offsets, columns) = (self.upload(offsets)?, self.upload(columns)?);
        Csr::import(self, size, offsets.view(), columns.view(), self.upload(values)?)
    }

    /// A matrix of `[rows, columns]`, from arrays on the device. It copies and checks them, and waits.
    ///
    /// Row `i` has the entries `offsets[i]..offsets[i + 1]`. Offsets rise from 0 to the number of
    /// entries. Neither side is more than [`MAX_EXTENT`].
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let (offsets, columns) = (gpu.upload(&[0, 1])?, gpu.upload(&[2])?);
    /// let values = gpu.upload(&[7.0_f32])?;
    /// assert_eq!(gpu.csr([1, 3], &offsets, &columns, &values)?.entries(), 1);
    /// assert!(gpu.csr([1, 2], &offsets, &columns, &values).is_err()); // it has no column 2
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn csr<'a, T: Element, O: Index, I: Index>(
        &self,
        size: [usize; 2],
        offsets: impl Into<View<'a, O>>,
        columns: impl Into<View<'a, I>>,
        values: impl Into<View<'a, T>>,
    ) -> Result<Csr<T>> {
        let values = values.into();
        values.check_owner("values", self)?;
        let values = self.produce(values.len(), |copy| self.copy_into(values, copy))?;
        Csr::import(self, size, offsets.into(), columns.into(), values)
    }

    /// The descents in an import's `found` report, or the error for the first index that breaks the `rule`.
    fn descents<I: Index>(
        &self,
        (name, given): (&'static str, View<I>),
        found: &[u64],
        rule: std::fmt::Arguments,
    ) -> Result<u64> {
        match !found[report::FIRST_BAD] as usize {
            usize::MAX => Ok(found[report::DESCENTS]),
            i => {
                let value = self.download(given.slice(i..=i)?)?[0];
                Err(Error::invalid(name, format_args!("{value} at index {i}"), rule))
            }
        }
    }
}

impl<T: Element> Csr<T> {
    fn import<O: Index, I: Index>(
        gpu: &Gpu,
        size @ [rows, width]: [usize; 2],
        given_offsets: View<O>,
        given_columns: View<I>,
        values: Buffer<T>,
    ) -> Result<Self> {
        check_sides(size)?;
        let entries = given_columns.len();
        check_len("offsets", given_offsets.len(), rows + 1)?;
        check_len("values", values.len(), entries)?;
        given_columns.check_owner("columns", gpu)?;
        given_offsets.check_owner("offsets", gpu)?;
        let launch = |len: usize| Launch::covering(len.div_ceil(kernels::BATCH), kernels::THREADS);
        let mut reports = gpu.zeros(2 * report::LEN)?;
        let (of_columns, of_offsets) = reports.view_mut().split_at(report::LEN)?;
        let columns = gpu.produce(entries, |columns| {
            let arguments = (given_columns, width as u64, columns, of_columns);
            // SAFETY: the lengths and the launch agree, and the report is zero.
            unsafe { gpu.run(kernels::import_columns::<I>(), launch(entries), arguments) }
        })?;
        let offsets = gpu.produce(rows + 1, |offsets| {
            let arguments = (given_offsets, &columns, offsets, of_offsets);
            // SAFETY: as above.
            unsafe { gpu.run(kernels::import_offsets::<O>(), launch(rows + 1), arguments) }
        })?;
        let reports = gpu.download(&reports)?;
        let (of_columns, of_offsets) = reports.split_at(report::LEN);
        let rule = format_args!("a column must be in 0..{width}");
        let descents = gpu.descents(("columns", given_columns), of_columns, rule)?;
        let rule = format_args!("offsets must rise from 0 to the {entries} entries");
        let between_rows = gpu.descents(("offsets", given_offsets), of_offsets, rule)?;
        let stored = Pattern { offsets, columns };
        let merging = (descents > between_rows).then(|| Merging::new(gpu, &stored)).transpose()?;
        Ok(Self { width, stored, values, merging })
    }

    /// A matrix whose arrays need no check.
    ///
    /// # Safety
    /// They would pass it, and the columns of every row rise.
    pub(super) unsafe fn from_merged(
        width: usize,
        offsets: Buffer<u64>,
        columns: Buffer<u32>,
        values: Buffer<T>,
    ) -> Self {
        Self { width, stored: Pattern { offsets, columns }, values, merging: None }
    }

    /// Whether the columns of every row rise, so that there are no duplicates.
    #[must_use]
    pub fn is_sorted(&self) -> bool {
        self.merging.is_none()
    }

    /// `[rows, columns]`.
    #[must_use]
    pub fn size(&self) -> [usize; 2] {
        [self.stored.offsets.len() - 1, self.width]
    }

    /// The number of stored entries, zeros and duplicates included.
    #[must_use]
    pub fn entries(&self) -> usize {
        self.values.len()
    }

    /// Where each row's entries start, and where the last ends.
    #[must_use]
    pub fn offsets(&self) -> View<'_, u64> {
        self.stored.offsets.view()
    }

    /// Each entry's column.
    #[must_use]
    pub fn columns(&self) -> View<'_, u32> {
        self.stored.columns.view()
    }

    /// Each entry's value.
    #[must_use]
    pub fn values(&self) -> View<'_, T> {
        self.values.view()
    }

    /// Each entry's value, to change.
    pub fn values_mut(&mut self) -> ViewMut<'_, T> {
        self.values.view_mut()
    }

    /// Refuses the argument `name` unless it has the `needed` size.
    pub(crate) fn check_size(&self, name: &'static str, needed: [usize; 2]) -> Result<()> {
        if self.size() == needed {
            return Ok(());
        }
        let value = format_args!("a matrix of {:?}", self.size());
        Err(Error::invalid(name, value, format_args!("it must be of {needed:?}")))
    }

    /// A kernel's argument for some of the rows, in merged form.
    pub(crate) fn merged_rows(&self, rows: Range<usize>) -> MergedRows<'_, T> {
        MergedRows { matrix: self, rows }
    }
}

/// Refuses a matrix with a side past [`MAX_EXTENT`].
pub(super) fn check_sides(size: [usize; 2]) -> Result<()> {
    if size.iter().all(|&side| side <= MAX_EXTENT) {
        return Ok(());
    }
    let rule = format_args!("a sparse matrix has at most {MAX_EXTENT} rows and columns");
    Err(Error::invalid("size", format_args!("{size:?}"), rule))
}

impl Merging {
    /// Sorts on the host. The sort is stable, which fixes the order in which duplicates add.
    fn new(gpu: &Gpu, stored: &Pattern) -> Result<Self> {
        let (bounds, given) = (gpu.download(&stored.offsets)?, gpu.download(&stored.columns)?);
        let column = |&entry: &u64| given[entry as usize];
        let mut order: Vec<u64> = (0..given.len() as u64).collect();
        let (mut offsets, mut columns, mut runs) = (vec![0], Vec::new(), vec![0]);
        for &[start, end] in bounds.array_windows() {
            let row = &mut order[start as usize..end as usize];
            row.sort_by_key(column);
            for run in row.chunk_by(|left, right| column(left) == column(right)) {
                runs.push(runs[columns.len()] + run.len() as u64);
                columns.push(column(&run[0]));
            }
            offsets.push(columns.len() as u64);
        }
        let pattern = Pattern { offsets: gpu.upload(&offsets)?, columns: gpu.upload(&columns)? };
        Ok(Self { pattern, runs: gpu.upload(&runs)?, order: gpu.upload(&order)? })
    }
}

impl<T: Element> Argument<Sparse<T>> for &Csr<T> {
    unsafe fn lower(self, gpu: &Gpu, name: &'static str) -> Result<Sparse<T>> {
        // SAFETY: as the caller promises.
        unsafe {
            Ok(Sparse {
                offsets: self.offsets().lower(gpu, name)?,
                columns: self.columns().lower(gpu, name)?,
                values: self.values().lower(gpu, name)?,
            })
        }
    }
}

/// What [`Csr::merged_rows`] returns.
pub(crate) struct MergedRows<'a, T: Element> {
    matrix: &'a Csr<T>,
    rows: Range<usize>,
}

impl<T: Element> Argument<Merged<T>> for MergedRows<'_, T> {
    unsafe fn lower(self, gpu: &Gpu, name: &'static str) -> Result<Merged<T>> {
        let Self { matrix, rows } = self;
        let none = matrix.offsets().slice(..0)?;
        let (pattern, runs, order) = match &matrix.merging {
            Some(Merging { pattern, runs, order }) => (pattern, runs.view(), order.view()),
            None => (&matrix.stored, none, none),
        };
        // SAFETY: as the caller promises.
        unsafe {
            let matrix = Sparse {
                offsets: pattern.offsets.slice(rows.start..=rows.end)?.lower(gpu, name)?,
                columns: pattern.columns.view().lower(gpu, name)?,
                values: matrix.values().lower(gpu, name)?,
            };
            Ok(Merged { matrix, runs: runs.lower(gpu, name)?, order: order.lower(gpu, name)? })
        }
    }
}
