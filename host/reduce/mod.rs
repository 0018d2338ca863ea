//! Reductions whose bits depend on the operation and the shape alone.

use warpsmith_kernels::reduce::{self as kernels, Squares};
use warpsmith_std::reduce::{Cut, TILE_BYTES};

use crate::error::check_len;
use crate::{Gpu, Launch, Result, View, ViewMut};

const WARPS: usize = 8;
const MAX_PARTS: usize = 4096;
const BLOCKS_PER_MULTIPROCESSOR: usize = 32;

impl Gpu {
    /// The sum of the squares. They are taken and added in `f64`, and the sum is rounded once.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// assert_eq!(gpu.sum_squares(&gpu.upload(&[3.0_f32, 4.0])?)?, 25.0);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn sum_squares<'a>(&self, input: impl Into<View<'a, f32>>) -> Result<f32> {
        let input = input.into();
        Ok(self.download(&self.produce(1, |output| self.sum_squares_into(input, output))?)?[0])
    }

    /// Queues [`Self::sum_squares`], as one launch.
    pub fn sum_squares_into<'a>(
        &self,
        input: impl Into<View<'a, f32>>,
        output: impl Into<ViewMut<'a, f32>>,
    ) -> Result<()> {
        let (input, output) = (input.into(), output.into());
        check_len("output", output.len(), 1)?;
        let (len, step) = (input.len(), WARPS * TILE_BYTES / size_of::<f32>());
        let part_len = len.div_ceil(MAX_PARTS).next_multiple_of(step).max(4 * step);
        let cut = Cut { len, part_len, parts: len.div_ceil(part_len).max(1) };
        let most = self.properties().multiprocessors as usize * BLOCKS_PER_MULTIPROCESSOR;
        let launch = Launch::new(cut.parts.min(most), 32 * WARPS);
        let scratch = &mut *self.scratch();
        let partials = scratch.bytes.view_mut().cast()?.slice(..cut.parts)?;
        let arguments = (input, Squares, cut, partials, &mut scratch.counters, output);
        // SAFETY: the cut describes the input, each part has a place, and the counters are zero.
        unsafe { self.run(kernels::reduce_parts::<Squares>(), launch, arguments) }
    }
}
