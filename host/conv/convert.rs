//! From a dense matrix to CSR and back, and counts of nonzeros.

use warpsmith_kernels::conv::WideDivisor;
use warpsmith_kernels::conv::convert::{
    self as kernels, COMPRESS_THREADS, THREADS, TILE, TILE_BYTES, Width,
};
use warpsmith_std::memory::VECTOR_BYTES;

use super::csr::check_sides;
use super::{Csr, Element};
use crate::error::check_len;
use crate::{Buffer, Error, Gpu, Launch, Result, View, ViewMut, f16};

/// The most tiles in a launch of `compress`, for each multiprocessor: enough to hide the gap between two.
const TILES: usize = 128;
/// `to_csr` first tries room for one in this many elements. At one in four, copying the entries from there
/// would move as many bytes as reading an `f32` matrix again.
const TRIAL: usize = 8;

impl Gpu {
    /// [`Self::count_nonzero`] of the dense form: duplicates are added first, and zeros don't count.
    ///
    /// [`Csr::entries`] is the number that is stored.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let sparse = gpu.upload_csr([1, 3], &[0, 3], &[2, 0, 2], &[4.0_f32, 0.0, 1.0])?;
    /// assert_eq!((sparse.entries(), gpu.count_nonzero_csr(&sparse)?), (3, 1));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn count_nonzero_csr<T: Element>(&self, sparse: &Csr<T>) -> Result<usize> {
        let count = self.produce(1, |count| self.count_nonzero_csr_into(sparse, count))?;
        Ok(self.download(&count)?[0] as usize)
    }

    /// Queues [`Self::count_nonzero_csr`]. `count` has one element.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let sparse = gpu.upload_csr([1, 3], &[0, 3], &[2, 0, 2], &[4.0_f32, 0.0, 1.0])?;
    /// let mut count = gpu.zeros(1)?;
    /// gpu.count_nonzero_csr_into(&sparse, &mut count)?;
    /// assert_eq!(gpu.download(&count)?, [1]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn count_nonzero_csr_into<'a, T: Element>(
        &self,
        sparse: &Csr<T>,
        count: impl Into<ViewMut<'a, u64>>,
    ) -> Result<()> {
        let (mut count, values) = (count.into(), sparse.values());
        values.check_owner("sparse", self)?;
        count.view().check_owner("count", self)?;
        check_len("count", count.len(), 1)?;
        if sparse.is_sorted() {
            // `bf16` has the same two zeros as `f16`.
            return match size_of::<T>() {
                2 => self.count_nonzero_into(values.cast::<f16>()?, count),
                4 => self.count_nonzero_into(values.cast::<f32>()?, count),
                _ => self.count_nonzero_into(values.cast::<f64>()?, count),
            };
        }
        count.fill_bytes(0)?;
        let resident = 2048 * self.properties().multiprocessors as usize;
        let launch = Launch::covering(sparse.entries().min(resident), THREADS);
        let arguments = (sparse.merged_rows(0..sparse.size()[0]), count);
        // SAFETY: `count` has one element.
        unsafe { self.run(kernels::count_merged::<T>(), launch, arguments) }
    }

    /// The nonzeros of `dense`, a matrix of `[rows, columns]`, with each row's columns rising.
    ///
    /// It waits for their count, which sets the size of the result. Meanwhile it holds room for an
    /// eighth of the elements as entries, if the device has it.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let sparse = gpu.to_csr([2, 2], &gpu.upload(&[0.0_f32, 7.0, 8.0, 0.0])?)?;
    /// assert_eq!(gpu.download(sparse.offsets())?, [0, 1, 2]);
    /// assert_eq!(gpu.download(sparse.columns())?, [1, 0]);
    /// assert_eq!(gpu.download(sparse.values())?, [7.0, 8.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn to_csr<'a, T: Element>(
        &self,
        size: [usize; 2],
        dense: impl Into<View<'a, T>>,
    ) -> Result<Csr<T>> {
        let dense = dense.into();
        check_dense(size, dense.len())?;
        dense.check_owner("dense", self)?;
        // Nothing reads these arrays but where a compression has written.
        let mut offsets = self.produce(size[0] + 1, |_| Ok(()))?;
        let room = |len| Ok((self.produce(len, |_| Ok(()))?, self.produce(len, |_| Ok(()))?));
        // Entries that fit the trial's room are copied from there, which spares a second reading.
        let mut trial = room(dense.len() / TRIAL).or_else(|_: Error| room(0))?;
        self.to_csr_into(size, dense, &mut offsets, &mut trial.0, &mut trial.1)?;
        let entries = self.download(offsets.slice(size[0]..)?)?[0] as usize;
        let mut trial = (entries <= trial.0.len()).then_some(trial);
        let (mut columns, mut values) = room(entries).or_else(|_| {
            // The result may fit without the trial.
            trial = None;
            room(entries)
        })?;
        match trial {
            Some(trial) => {
                self.copy_into(trial.0.slice(..entries)?, &mut columns)?;
                self.copy_into(trial.1.slice(..entries)?, &mut values)?;
            }
            None => self.to_csr_into(size, dense, &mut offsets, &mut columns, &mut values)?,
        }
        // SAFETY: there was room for every nonzero, and they are written in order.
        Ok(unsafe { Csr::from_merged(size[1], offsets, columns, values) })
    }

    /// Queues [`Self::to_csr`], into arrays that [`Self::csr`] takes.
    ///
    /// `columns` and `values` have one length, which may be any. The last of the `offsets` is always the
    /// number of nonzeros: those that don't fit are dropped, and room to spare is left as it was.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let dense = gpu.upload(&[0.0_f32, 7.0, 8.0, 9.0])?;
    /// let (mut offsets, mut columns, mut values) = (gpu.zeros(3)?, gpu.zeros(2)?, gpu.zeros(2)?);
    /// gpu.to_csr_into([2, 2], &dense, &mut offsets, &mut columns, &mut values)?;
    /// assert_eq!(gpu.download(&offsets)?, [0, 1, 3]);
    /// assert_eq!(gpu.download(&values)?, [7.0, 8.0]); // there was no room for the third
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn to_csr_into<'a, T: Element>(
        &self,
        size: [usize; 2],
        dense: impl Into<View<'a, T>>,
        offsets: impl Into<ViewMut<'a, u64>>,
        columns: impl Into<ViewMut<'a, u32>>,
        values: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (dense, mut offsets, mut columns, mut values) =
            (dense.into(), offsets.into(), columns.into(), values.into());
        check_dense(size, dense.len())?;
        check_len("offsets", offsets.len(), size[0] + 1)?;
        check_len("values", values.len(), columns.len())?;
        offsets.view().check_owner("offsets", self)?;
        columns.view().check_owner("columns", self)?;
        values.view().check_owner("values", self)?;
        dense.check_owner("dense", self)?;
        if dense.is_empty() {
            return offsets.fill_bytes(0);
        }
        let (tiles, scratch) = (reach(dense).div_ceil(TILE * size_of::<T>()), &mut *self.scratch());
        let mut words = scratch.bytes.view_mut().cast::<u64>()?;
        let most = (words.len() - 1).min(TILES * self.properties().multiprocessors as usize);
        for first in (0..tiles).step_by(most) {
            let blocks = most.min(tiles - first);
            let mut board = words.view_mut().slice(..=blocks)?;
            board.fill_bytes(0)?;
            let arguments =
                (dense, Width::new(size[1]), first, board, &mut offsets, &mut columns, &mut values);
            // SAFETY: the tiles go in order, the board is zero, and the lengths fit.
            unsafe {
                self.run(kernels::compress::<T>(), Launch::new(blocks, COMPRESS_THREADS), arguments)
            }?;
        }
        Ok(())
    }

    /// The dense form of `sparse`. Duplicates add in their stored order, and are rounded once.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let sparse = gpu.upload_csr([1, 3], &[0, 3], &[2, 0, 2], &[4.0_f32, 0.0, 1.0])?;
    /// assert_eq!(gpu.download(&gpu.to_dense(&sparse)?)?, [0.0, 0.0, 5.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn to_dense<T: Element>(&self, sparse: &Csr<T>) -> Result<Buffer<T>> {
        self.produce(sparse.size().iter().product(), |dense| self.to_dense_into(sparse, dense))
    }

    /// Queues [`Self::to_dense`].
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let sparse = gpu.upload_csr([1, 3], &[0, 3], &[2, 0, 2], &[4.0_f32, 0.0, 1.0])?;
    /// let mut dense = gpu.zeros(3)?;
    /// gpu.to_dense_into(&sparse, &mut dense)?;
    /// assert_eq!(gpu.download(&dense)?, [0.0, 0.0, 5.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn to_dense_into<'a, T: Element>(
        &self,
        sparse: &Csr<T>,
        dense: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (dense, [rows, width]) = (dense.into(), sparse.size());
        check_len("dense", dense.len(), rows * width)?;
        let blocks = if dense.is_empty() { 0 } else { reach(dense.view()).div_ceil(TILE_BYTES) };
        let kernel = with_vector!(T, V => kernels::expand::<T, V>());
        let arguments = (sparse.merged_rows(0..rows), WideDivisor::new(width), dense);
        // SAFETY: the sizes agree, and each block's tile has some of `dense`.
        unsafe { self.run(kernel, Launch::new(blocks, THREADS), arguments) }
    }
}

/// The bytes from the start of the first tile to the end of `dense`.
fn reach<T: Element>(dense: View<T>) -> usize {
    dense.address() as usize % VECTOR_BYTES + dense.bytes()
}

fn check_dense(size @ [rows, width]: [usize; 2], len: usize) -> Result<()> {
    check_sides(size)?;
    check_len("dense", len, rows * width)
}
