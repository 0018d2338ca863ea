//! Launches the engine for any reduction, the library's or a user's own.

use std::fmt;

use bytemuck::Pod;
use warpsmith_kernels::reduce::Library;
use warpsmith_std::Global;
use warpsmith_std::reduce::{Kernels, Reduction, short};

use super::runs::{Runs, SHORT_ROW_BYTES};
use super::{Matrix, Segments, tiles};
use crate::error::check_len;
use crate::{Argument, Buffer, Error, Gpu, Launch, PTX, Ptx, Result, View, ViewMut};

/// A [`Reduction`] of your own, with the kernels that were made for it.
///
/// [`Gpu::reduce`] and its kin take one. The project in `examples/moments` shows all the steps.
///
/// ```
/// # use warpsmith::{Gpu, Ptx, reduce::Reducer};
/// use warpsmith_std::{prelude::*, reduce::Reduction};
///
/// #[derive(Clone, Copy, Pod, Zeroable)]
/// #[repr(C)]
/// pub struct Above(f32);
///
/// impl Reduction<f32> for Above {
///     type State = u64;
///     type Output = u64;
///     fn identity(self) -> u64 { 0 }
///     fn load(self, item: f32, _: usize) -> u64 { (item > self.0).into() }
///     fn combine(self, left: u64, right: u64) -> u64 { left + right }
///     fn finish(self, count: u64, _: usize) -> u64 { count }
/// }
/// warpsmith_std::reduction_kernels!(pub struct Kernels for [(Above, f32)]);
///
/// let gpu = Gpu::emulated();
/// // SAFETY: the emulator needs no PTX, and the reduction only computes.
/// let above = unsafe { Reducer::new(&Ptx::NONE, Kernels, Above(1.5)) };
/// assert_eq!(gpu.reduce(&above, &gpu.upload(&[1.0_f32, 2.0, 3.0])?)?, 2);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Reducer<K, R> {
    pub(super) ptx: &'static Ptx,
    pub(super) reduction: R,
    _kernels: K,
}

impl<K: Kernels, R> Reducer<K, R> {
    /// `kernels` is the struct that [`reduction_kernels!`](warpsmith_std::reduction_kernels) defined.
    ///
    /// # Safety
    /// `ptx` was built from the crate of `kernels`. The reduction's methods only compute: they call no
    /// collective, and write no memory.
    pub const unsafe fn new(ptx: &'static Ptx, kernels: K, reduction: R) -> Self {
        Self { ptx, reduction, _kernels: kernels }
    }
}

pub(crate) fn shipped<R>(reduction: R) -> Reducer<Library, R> {
    // SAFETY: that is the library's PTX, and its reductions only compute.
    unsafe { Reducer::new(&PTX, Library, reduction) }
}

/// Refuses the argument `name` if it has an `empty` run, and the reduction has no result for one.
fn check_items<T, R: Reduction<T>>(
    name: &'static str,
    empty: Option<impl fmt::Display>,
) -> Result<()> {
    match empty {
        Some(what) if R::NEEDS_ITEMS => {
            Err(Error::invalid(name, what, "this reduction needs at least one element"))
        }
        _ => Ok(()),
    }
}

impl Gpu {
    /// Reduces a whole array, and waits for the result.
    pub fn reduce<'a, T: Pod, R: Reduction<T>>(
        &self,
        reducer: &Reducer<impl Kernels, R>,
        input: impl Into<View<'a, T>>,
    ) -> Result<R::Output> {
        let input = input.into();
        self.wait_for(|output| self.reduce_into(reducer, input, output))
    }

    /// Queues [`Self::reduce`], as one launch.
    pub fn reduce_into<'a, T: Pod, R: Reduction<T>, K: Kernels>(
        &self,
        reducer: &Reducer<K, R>,
        input: impl Into<View<'a, T>>,
        output: impl Into<ViewMut<'a, R::Output>>,
    ) -> Result<()> {
        let (input, Reducer { ptx, reduction, .. }) = (input.into(), *reducer);
        check_items::<T, R>("input", input.is_empty().then_some("empty"))?;
        // SAFETY: the kernel is the engine's, and the run is the whole view, which is still borrowed.
        unsafe {
            let (source, runs) = (input.lower(self, "input")?, Runs::Whole(input.len()));
            self.reduce_long(ptx, K::long(), source, reduction, runs, output.into())
        }
    }

    /// Reduces each row. Its result depends on that row alone, to the last bit.
    pub fn reduce_rows<T: Pod, R: Reduction<T>>(
        &self,
        reducer: &Reducer<impl Kernels, R>,
        matrix: Matrix<T>,
    ) -> Result<Buffer<R::Output>> {
        self.produce(matrix.rows(), |output| self.reduce_rows_into(reducer, matrix, output))
    }

    /// Queues [`Self::reduce_rows`].
    pub fn reduce_rows_into<'a, T: Pod, R: Reduction<T>, K: Kernels>(
        &self,
        reducer: &Reducer<K, R>,
        matrix: Matrix<T>,
        output: impl Into<ViewMut<'a, R::Output>>,
    ) -> Result<()> {
        let (count, len, stride) = (matrix.rows(), matrix.cols(), matrix.stride());
        let (Reducer { ptx, reduction, .. }, output) = (*reducer, output.into());
        check_len("output", output.len(), count)?;
        check_items::<T, R>("matrix", (len == 0 && count > 0).then_some("without columns"))?;
        if R::ZERO_FOR_ONE_ITEM && len == 1 {
            return self.fill_with_zeros(("matrix", matrix.elements), output);
        }
        // SAFETY: the kernels are the engine's, and the rows lie in the view, which is still borrowed.
        unsafe {
            let input = matrix.elements.lower(self, "matrix")?;
            if len > SHORT_ROW_BYTES / size_of::<T>() {
                let runs = Runs::Rows { count, len, stride };
                return self.reduce_long(ptx, K::long(), input, reduction, runs, output);
            }
            if tiles::packs_rows::<T>(len) {
                return self.reduce_packed(reducer, matrix, false, output);
            }
            let rows = short::Rows { count, stride, len: len as u32 };
            let job = short::Job { rows, batches: Global::empty(), runs: Global::empty() };
            let launch =
                Launch::new(count.div_ceil(short::at_once::<T>(rows.len) as usize), short::THREADS);
            self.enqueue(ptx, K::short::<T, R>(), launch, (input, reduction, job, output))
        }
    }

    /// Reduces each column.
    pub fn reduce_cols<T: Pod, R: Reduction<T>>(
        &self,
        reducer: &Reducer<impl Kernels, R>,
        matrix: Matrix<T>,
    ) -> Result<Buffer<R::Output>> {
        self.produce(matrix.cols(), |output| self.reduce_cols_into(reducer, matrix, output))
    }

    /// Queues [`Self::reduce_cols`], as one launch.
    pub fn reduce_cols_into<'a, T: Pod, R: Reduction<T>, K: Kernels>(
        &self,
        reducer: &Reducer<K, R>,
        matrix: Matrix<T>,
        output: impl Into<ViewMut<'a, R::Output>>,
    ) -> Result<()> {
        let (output, rows, cols) = (output.into(), matrix.rows(), matrix.cols());
        check_len("output", output.len(), cols)?;
        check_items::<T, R>("matrix", (rows == 0 && cols > 0).then_some("without rows"))?;
        if R::ZERO_FOR_ONE_ITEM && rows == 1 {
            return self.fill_with_zeros(("matrix", matrix.elements), output);
        }
        // SAFETY: the output's length was checked, and the columns are short or there are some.
        unsafe {
            match cols == 0 || tiles::packs_columns::<T>(rows, cols) {
                true => self.reduce_packed(reducer, matrix, true, output),
                false => self.reduce_strips(reducer, matrix, output),
            }
        }
    }

    /// Reduces each segment. Its result depends on that segment alone, to the last bit.
    pub fn reduce_segments<'a, T: Pod, R: Reduction<T>>(
        &self,
        reducer: &Reducer<impl Kernels, R>,
        input: impl Into<View<'a, T>>,
        segments: &Segments,
    ) -> Result<Buffer<R::Output>> {
        let input = input.into();
        self.produce(segments.len(), |output| {
            self.reduce_segments_into(reducer, input, segments, output)
        })
    }

    /// Queues [`Self::reduce_segments`]: a launch for the short segments, and one for the long.
    pub fn reduce_segments_into<'a, T: Pod, R: Reduction<T>, K: Kernels>(
        &self,
        reducer: &Reducer<K, R>,
        input: impl Into<View<'a, T>>,
        segments: &Segments,
        output: impl Into<ViewMut<'a, R::Output>>,
    ) -> Result<()> {
        let empty = |i| fmt::from_fn(move |text| write!(text, "empty at segment {i}"));
        check_items::<T, R>("segments", segments.first_empty().map(empty))?;
        segments.queue(self, reducer, input.into(), output.into())
    }

    /// Stands in for a kernel whose results are all zero, and refuses the views that it would.
    pub(super) fn fill_with_zeros<T: Pod, O: Pod>(
        &self,
        (name, input): (&'static str, View<T>),
        mut output: ViewMut<O>,
    ) -> Result<()> {
        input.check_owner(name, self)?;
        output.view().check_owner("output", self)?;
        output.fill_bytes(0)
    }
}
