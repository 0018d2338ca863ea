//! Segments of an array: checked once, and sorted into work of even size.

use bytemuck::Pod;
use warpsmith_std::Global;
use warpsmith_std::reduce::short::{self, Batch, Run};
use warpsmith_std::reduce::{DEPTH, Kernels, Reduction};

use super::Reducer;
use super::parts::{Cutter, Parts};
use crate::error::check_len;
use crate::{Argument, Buffer, Error, Gpu, Launch, Result, View, ViewMut};

/// The longest segment for the short kernel, where a warp reads it in 8 steps if it holds `f32`.
///
/// On an H100, 10^6 elements in uneven segments took 13.5 us, against 18 with 2048. But 2^26 in segments of
/// 1100 took 108, against 96.
const MAX_SHORT: usize = 1024;
/// The elements in a window. On an H100, 2^18 and 2^22 were both 1% slower on uneven segments.
const WINDOW: usize = 1 << 20;
/// The elements in a batch of a small array. 10^6 in uneven segments took 12.4 us, and 21.6 with 32,768.
const BATCH: usize = 8192;
/// From here on batches are twice as large. 2^27 `f16` took 158 us, against 166. 2^26 `f32` gained nothing.
const LARGE: usize = 100_000_000;

/// A division of arrays into segments, made by [`Gpu::segments`]. It serves for any element type.
///
/// ```
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let segments = gpu.segments(&[0, 3, 3, 4], 4)?;
/// assert_eq!((segments.len(), segments.first_empty()), (3, Some(1)));
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Debug)]
pub struct Segments {
    count: usize,
    input_len: usize,
    first_empty: Option<usize>,
    /// Whether each has exactly one element.
    singles: bool,
    batches: Buffer<Batch>,
    runs: Buffer<Run>,
    long: Parts,
}

impl Gpu {
    /// Prepares segments of arrays that have `len` elements. Segment `i` is `offsets[i]..offsets[i + 1]`.
    ///
    /// The offsets may be any integers. They must not decrease or pass `len`. Segments may be empty,
    /// and need not cover the array. This waits.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let x = gpu.upload(&[1.0_f32, 2.0, 3.0, 4.0])?;
    /// let segments = gpu.segments(&[0, 3, 3, 4], x.len())?;
    /// assert_eq!(gpu.download(&gpu.segment_sum(&x, &segments)?)?, [6.0, 0.0, 4.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn segments<O>(&self, offsets: &[O], len: usize) -> Result<Segments>
    where
        O: Copy + TryInto<usize> + std::fmt::Display,
    {
        let Some((&first, rest)) = offsets.split_first() else {
            return Err(Error::invalid(
                "offsets",
                "empty",
                "it has one more entry than there are segments",
            ));
        };
        let within =
            |offset: O, least| offset.try_into().ok().filter(|it| (least..=len).contains(it));
        let refusal = |i: usize, least: usize| {
            let rule = format_args!("it must neither decrease nor pass the end: {least} to {len}");
            Error::invalid("offsets", format_args!("{} at entry {i}", offsets[i]), rule)
        };
        let origin = within(first, 0).ok_or_else(|| refusal(0, 0))?;
        let mut start = origin;
        let (mut sorter, mut cutter, mut first_empty) =
            (Sorter::new(rest.len(), len), Cutter::default(), None);
        for (i, &offset) in rest.iter().enumerate() {
            let Some(end) = within(offset, start) else { return Err(refusal(i + 1, start)) };
            if end - start <= MAX_SHORT {
                sorter.push(i, start, (end - start) as u16);
            } else {
                cutter.push(i, std::slice::from_ref(&(start..end)));
            }
            first_empty = first_empty.or((start == end).then_some(i));
            start = end;
        }
        sorter.close_window();
        Ok(Segments {
            count: rest.len(),
            input_len: len,
            first_empty,
            singles: first_empty.is_none() && start - origin == rest.len(),
            batches: self.upload(&sorter.batches)?,
            runs: self.upload(&sorter.runs)?,
            long: cutter.upload(self, "offsets")?,
        })
    }
}

impl Segments {
    /// The number of segments.
    #[must_use]
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether there are no segments.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The first segment without elements, for which a minimum or maximum is refused.
    #[must_use]
    pub fn first_empty(&self) -> Option<usize> {
        self.first_empty
    }

    pub(super) fn queue<T: Pod, R: Reduction<T>, K: Kernels>(
        &self,
        gpu: &Gpu,
        reducer: &Reducer<K, R>,
        input: View<T>,
        mut output: ViewMut<R::Output>,
    ) -> Result<()> {
        check_len("input", input.len(), self.input_len)?;
        check_len("output", output.len(), self.count)?;
        if R::ZERO_FOR_ONE_ITEM && self.singles {
            self.runs.view().check_owner("segments", gpu)?;
            return gpu.fill_with_zeros(("input", input), output);
        }
        let Reducer { ptx, reduction, .. } = *reducer;
        // SAFETY: the segments were checked to lie in such an input, and each has a place in the output.
        unsafe {
            let input: Global<T> = input.lower(gpu, "input")?;
            let job = short::Job {
                rows: short::Rows::default(),
                batches: (&self.batches).lower(gpu, "segments")?,
                runs: (&self.runs).lower(gpu, "segments")?,
            };
            let launch = Launch::new(self.batches.len(), short::THREADS);
            gpu.enqueue(ptx, K::short::<T, R>(), launch, (input, reduction, job, &mut output))?;
            self.long.queue(gpu, ptx, K::long(), (input, reduction, output))
        }
    }
}

/// Sorts short segments into batches of like length, so that few lanes idle.
///
/// It sorts only within a *window* of neighbours, which share their cache lines.
#[derive(Default)]
struct Sorter {
    batches: Vec<Batch>,
    runs: Vec<Run>,
    /// The items in a batch, if each run's length is rounded up to a power of two.
    batch_len: usize,
    /// The window's first item and first segment.
    start: usize,
    place: usize,
    /// The window's runs, by the power of two that their length rounds up to.
    classes: [Vec<Run>; u16::BITS as usize],
}

impl Sorter {
    /// For `count` segments of an array of `len`.
    fn new(count: usize, len: usize) -> Self {
        let batch_len = if len < LARGE { BATCH } else { 2 * BATCH };
        Self { runs: Vec::with_capacity(count), batch_len, ..Self::default() }
    }

    #[inline]
    fn push(&mut self, place: usize, start: usize, len: u16) {
        if start - self.start >= WINDOW || place - self.place > u16::MAX.into() {
            self.close_window();
            (self.start, self.place) = (start, place);
        }
        let run =
            Run { offset: (start - self.start) as u32, len, place: (place - self.place) as u16 };
        self.classes[len.max(4).next_power_of_two().ilog2() as usize].push(run);
    }

    fn close_window(&mut self) {
        let Self { start, place, batch_len, .. } = *self;
        for (power, class) in self.classes.iter_mut().enumerate() {
            let fewest = DEPTH * short::THREADS as usize / 32;
            for runs in class.chunks((batch_len >> power).max(fewest)) {
                let longest = runs.iter().fold(0, |longest, run| longest.max(run.len.into()));
                let shortest = runs.iter().fold(longest, |least, run| least.min(run.len.into()));
                let starts =
                    runs.iter().fold(0, |all, run| all | run.offset.wrapping_add(start as u32));
                let (first, count) = (self.runs.len(), runs.len() as u32);
                self.batches.push(Batch { start, place, first, starts, count, shortest, longest });
                self.runs.extend(runs);
            }
            class.clear();
        }
    }
}
