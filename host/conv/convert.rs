//! From a dense matrix to CSR and back, and counts of nonzeros.

use warpsmith_kernels::conv::WideDivisor;
use warpsmith_kernels::conv::convert::{self as kernels, MAX_CHUNKS, THREADS, TILE_BYTES, Width};
use warpsmith_std::memory::VECTOR_BYTES;

use super::csr::check_sides;
use super::{Csr, Element};
use crate::error::check_len;
use crate::{Buffer, Gpu, Launch, Result, View, ViewMut};

/// What a count works in.
struct Tally<'a> {
    counter: ViewMut<'a, u32>,
    /// The nonzeros before each block's chunk.
    starts: ViewMut<'a, u64>,
    /// Room for a total that the caller has no place for.
    total: ViewMut<'a, u64>,
}

impl Tally<'_> {
    fn launch(&self) -> Launch {
        Launch::new(self.starts.len(), THREADS)
    }
}

impl Gpu {
    /// [`Self::count_nonzero`] of the dense form: duplicates are added first, and zeros don't count.
    ///
    /// [`Csr::entries`] is the number that is stored.
    pub fn count_nonzero_csr<T: Element>(&self, sparse: &Csr<T>) -> Result<usize> {
        let count = self.produce(1, |count| self.count_nonzero_csr_into(sparse, count))?;
        Ok(self.download(&count)?[0] as usize)
    }

    /// Queues [`Self::count_nonzero_csr`]. `count` has one element.
    pub fn count_nonzero_csr_into<'a, T: Element>(
        &self,
        sparse: &Csr<T>,
        count: impl Into<ViewMut<'a, u64>>,
    ) -> Result<()> {
        let count = count.into();
        sparse.values().check_owner("sparse", self)?;
        if sparse.is_sorted() {
            let values = sparse.values();
            return self.with_tally(tiles(values), |tally, each| {
                self.count_chunks(values, each, tally, Some(count))
            });
        }
        check_count(self, &count)?;
        self.with_tally(sparse.entries().div_ceil(THREADS as usize), |tally, _| {
            let (launch, sparse) = (tally.launch(), sparse.merged_rows(0..sparse.size()[0]));
            let arguments = (sparse, &mut tally.counter, &mut tally.starts, count);
            // SAFETY: the tally fits the launch, and `count` has one element.
            unsafe { self.run(kernels::count_merged::<T>(), launch, arguments) }
        })
    }

    /// The nonzeros of `dense`, a matrix of `[rows, columns]`, with each row's columns rising.
    ///
    /// It waits for their count, which sets the size of the result.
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
        self.with_tally(tiles(dense), |tally, each| {
            self.count_chunks(dense, each, tally, None)?;
            let entries = self.download(&tally.total)?[0] as usize;
            let (mut offsets, mut columns) = (self.zeros(size[0] + 1)?, self.zeros(entries)?);
            let values = self.produce(entries, |values| {
                let arrays = (offsets.view_mut(), columns.view_mut(), values);
                // SAFETY: the count is of `dense`, and the lengths fit.
                unsafe { self.compress(dense, size[1], each, tally, arrays) }
            })?;
            // SAFETY: there was room for every nonzero, and they are written in order.
            Ok(unsafe { Csr::from_merged(size[1], offsets, columns, values) })
        })
    }

    /// Queues [`Self::to_csr`], into arrays that [`Self::csr`] takes.
    ///
    /// `columns` and `values` have one length, which may be any. The last of the `offsets` is always the
    /// number of nonzeros: those that don't fit are dropped, and room to spare is left as it was.
    pub fn to_csr_into<'a, T: Element>(
        &self,
        size: [usize; 2],
        dense: impl Into<View<'a, T>>,
        offsets: impl Into<ViewMut<'a, u64>>,
        columns: impl Into<ViewMut<'a, u32>>,
        values: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (dense, offsets, columns, values) =
            (dense.into(), offsets.into(), columns.into(), values.into());
        check_dense(size, dense.len())?;
        check_len("offsets", offsets.len(), size[0] + 1)?;
        check_len("values", values.len(), columns.len())?;
        offsets.view().check_owner("offsets", self)?;
        columns.view().check_owner("columns", self)?;
        values.view().check_owner("values", self)?;
        self.with_tally(tiles(dense), |tally, each| {
            self.count_chunks(dense, each, tally, None)?;
            // SAFETY: the count is of `dense`, and the lengths fit.
            unsafe { self.compress(dense, size[1], each, tally, (offsets, columns, values)) }
        })
    }

    /// The dense form of `sparse`. Duplicates add in their stored order, and are rounded once.
    pub fn to_dense<T: Element>(&self, sparse: &Csr<T>) -> Result<Buffer<T>> {
        self.produce(sparse.size().iter().product(), |dense| self.to_dense_into(sparse, dense))
    }

    /// Queues [`Self::to_dense`].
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

    /// Cuts at least one tile into chunks, and gives `work` their tally and the tiles in each.
    fn with_tally<R>(
        &self,
        tiles: usize,
        work: impl FnOnce(&mut Tally, usize) -> Result<R>,
    ) -> Result<R> {
        let each = tiles.div_ceil(MAX_CHUNKS.min(32 * self.properties().multiprocessors as usize));
        let scratch = &mut *self.scratch();
        let words = scratch.bytes.view_mut().cast()?.slice(..=tiles.div_ceil(each))?;
        let (total, starts) = words.split_at(1)?;
        work(&mut Tally { counter: scratch.counters.slice_mut(..1)?, starts, total }, each)
    }

    /// Fills in `tally`, and puts its total in `count` if that is given.
    fn count_chunks<T: Element>(
        &self,
        dense: View<T>,
        each: usize,
        tally: &mut Tally,
        mut count: Option<ViewMut<u64>>,
    ) -> Result<()> {
        let launch = tally.launch();
        let count = count.as_mut().map_or(tally.total.view_mut(), ViewMut::view_mut);
        check_count(self, &count)?;
        let kernel = with_vector!(T, V => kernels::count_nonzero::<T, V>());
        // SAFETY: the tally fits the launch, and `count` has one element.
        unsafe {
            self.run(kernel, launch, (dense, each, &mut tally.counter, &mut tally.starts, count))
        }
    }

    /// # Safety
    /// `tally` has the counts of `dense`, in chunks of `each`. The offsets fit it and `width`, and the
    /// other two arrays have one length.
    unsafe fn compress<T: Element>(
        &self,
        dense: View<T>,
        width: usize,
        each: usize,
        tally: &Tally,
        (mut offsets, columns, values): (ViewMut<u64>, ViewMut<u32>, ViewMut<T>),
    ) -> Result<()> {
        if width == 0 {
            return offsets.fill_bytes(0);
        }
        let kernel = with_vector!(T, V => kernels::compress::<T, V>());
        let arguments = (dense, Width::new(width), each, &tally.starts, offsets, columns, values);
        // SAFETY: as the caller promises.
        unsafe { self.run(kernel, tally.launch(), arguments) }
    }
}

/// The bytes from the start of the first tile to the end of `dense`.
fn reach<T: Element>(dense: View<T>) -> usize {
    dense.address() as usize % VECTOR_BYTES + dense.bytes()
}

/// The tiles that cover `dense` and the place after it, where the last row ends.
fn tiles<T: Element>(dense: View<T>) -> usize {
    reach(dense) / TILE_BYTES + 1
}

fn check_dense(size @ [rows, width]: [usize; 2], len: usize) -> Result<()> {
    check_sides(size)?;
    check_len("dense", len, rows * width)
}

fn check_count(gpu: &Gpu, count: &ViewMut<u64>) -> Result<()> {
    count.view().check_owner("count", gpu)?;
    check_len("count", count.len(), 1)
}
