//! Sums that are rounded only once.

use warpsmith_kernels::reduce::exact::{self as kernels, Product, Square, Tally, Window};
use warpsmith_std::reduce::{DEPTH, Source};
use warpsmith_std::{Global, GlobalMut};

use super::{ExactSum, Float};
use crate::error::check_len;
use crate::{Argument, Gpu, Launch, Result, View, ViewMut};

/// Where an exact sum goes.
enum Target<'a, F> {
    Rounded(ViewMut<'a, F>),
    State(ViewMut<'a, ExactSum>),
}

impl Gpu {
    /// The true sum, rounded once to the nearest float. No order of the elements changes it.
    ///
    /// Infinities and NaN give what IEEE 754 addition would. A sum of zero is +0.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// assert_eq!(gpu.exact_sum(&gpu.upload(&[1e30_f32, 1.0, -1e30])?)?, 1.0);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn exact_sum<'a, T: Float>(&self, input: impl Into<View<'a, T>>) -> Result<T::Sum> {
        let input = input.into();
        self.wait_for(|output| self.exact_sum_into(input, output))
    }

    /// Queues [`Self::exact_sum`], as one launch.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut result = gpu.zeros(1)?;
    /// gpu.exact_sum_into(&gpu.upload(&[1e30_f32, 1.0, -1e30])?, &mut result)?;
    /// assert_eq!(gpu.download(&result)?, [1.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn exact_sum_into<'a, T: Float>(
        &self,
        input: impl Into<View<'a, T>>,
        output: impl Into<ViewMut<'a, T::Sum>>,
    ) -> Result<()> {
        self.exact_of::<T, T::Tally>(input.into(), Target::Rounded(output.into()))
    }

    /// The true sum of the squares, rounded once.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// assert_eq!(gpu.exact_sum_squares(&gpu.upload(&[3.0, 4.0])?)?, 25.0);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn exact_sum_squares<'a>(&self, input: impl Into<View<'a, f32>>) -> Result<f32> {
        let input = input.into();
        self.wait_for(|output| self.exact_sum_squares_into(input, output))
    }

    /// Queues [`Self::exact_sum_squares`], as one launch.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut result = gpu.zeros(1)?;
    /// gpu.exact_sum_squares_into(&gpu.upload(&[3.0, 4.0])?, &mut result)?;
    /// assert_eq!(gpu.download(&result)?, [25.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn exact_sum_squares_into<'a>(
        &self,
        input: impl Into<View<'a, f32>>,
        output: impl Into<ViewMut<'a, f32>>,
    ) -> Result<()> {
        self.exact_of::<f32, Window<Square>>(input.into(), Target::Rounded(output.into()))
    }

    /// The true sum of the products, rounded once.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let (left, right) = (gpu.upload(&[1e30, 3.0, 1e30])?, gpu.upload(&[1e30, 2.0, -1e30])?);
    /// assert_eq!(gpu.exact_dot(&left, &right)?, 6.0);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn exact_dot<'a>(
        &self,
        left: impl Into<View<'a, f32>>,
        right: impl Into<View<'a, f32>>,
    ) -> Result<f32> {
        let (left, right) = (left.into(), right.into());
        self.wait_for(|output| self.exact_dot_into(left, right, output))
    }

    /// Queues [`Self::exact_dot`], as one launch.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let (left, right) = (gpu.upload(&[1e30, 3.0, 1e30])?, gpu.upload(&[1e30, 2.0, -1e30])?);
    /// let mut result = gpu.zeros(1)?;
    /// gpu.exact_dot_into(&left, &right, &mut result)?;
    /// assert_eq!(gpu.download(&result)?, [6.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn exact_dot_into<'a>(
        &self,
        left: impl Into<View<'a, f32>>,
        right: impl Into<View<'a, f32>>,
        output: impl Into<ViewMut<'a, f32>>,
    ) -> Result<()> {
        self.exact_products(left.into(), right.into(), Target::Rounded(output.into()))
    }

    /// Queues adding all elements to `state[0]`, with no rounding.
    ///
    /// ```
    /// use warpsmith::reduce::ExactSum;
    ///
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut state = gpu.zeros::<ExactSum>(1)?;
    /// for chunk in [[1e300, 0.5], [0.25, -1e300]] {
    ///     gpu.exact_add_into(&gpu.upload(&chunk)?, &mut state)?;
    /// }
    /// let sum = gpu.download(&state)?[0];
    /// assert_eq!((sum.to_f64(), sum.merge(&sum).to_f32()), (0.75, 1.5));
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn exact_add_into<'a, T: Float>(
        &self,
        input: impl Into<View<'a, T>>,
        state: impl Into<ViewMut<'a, ExactSum>>,
    ) -> Result<()> {
        self.exact_of::<T, T::Tally>(input.into(), Target::State(state.into()))
    }

    /// Queues adding all products to `state[0]`, with no rounding. Pass one view twice for squares.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let (x, mut state) = (gpu.upload(&[3.0, 4.0])?, gpu.zeros(1)?);
    /// gpu.exact_add_products_into(&x, &x, &mut state)?;
    /// gpu.exact_add_products_into(&x, &x, &mut state)?;
    /// assert_eq!(gpu.download(&state)?[0].to_f64(), 50.0);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn exact_add_products_into<'a>(
        &self,
        left: impl Into<View<'a, f32>>,
        right: impl Into<View<'a, f32>>,
        state: impl Into<ViewMut<'a, ExactSum>>,
    ) -> Result<()> {
        self.exact_products(left.into(), right.into(), Target::State(state.into()))
    }

    fn exact_of<T: Float, A>(&self, input: View<T>, target: Target<A::Output>) -> Result<()>
    where
        A: Tally<Source = Global<T>>,
    {
        // SAFETY: the view has that length, and is still borrowed.
        unsafe { self.exact::<A>(input.lower(self, "input")?, input.len(), target) }
    }

    #[inline]
    fn exact_products(&self, left: View<f32>, right: View<f32>, target: Target<f32>) -> Result<()> {
        let (pair, len) = self.pair(left, right)?;
        // SAFETY: both views have that length, and are still borrowed.
        unsafe { self.exact::<Window<Product>>(pair, len, target) }
    }

    /// # Safety
    /// `source` has `len` items.
    unsafe fn exact<A: Tally>(
        &self,
        source: A::Source,
        len: usize,
        target: Target<A::Output>,
    ) -> Result<()> {
        // A thread takes `step` items at a time, and at most `step` more at the end.
        let step = DEPTH * A::Source::ITEMS;
        let steps = len.div_ceil(step * kernels::THREADS as usize);
        let resident = (A::MIN_BLOCKS * self.properties().multiprocessors) as usize;
        let blocks = steps.min(resident).clamp(1, kernels::MAX_BLOCKS as usize);
        let rounds = steps.div_ceil(blocks * (A::CAPACITY / step - 1)).max(1) as u32;
        let launch =
            Launch::new(blocks, kernels::THREADS).shared_bytes(kernels::shared_bytes::<A>());
        let scratch = &mut *self.scratch();
        // SAFETY: no thread's share passes the capacity, the scratch is zero, and one target is empty.
        unsafe {
            let (state, output): (GlobalMut<i64>, GlobalMut<A::Output>) = match target {
                Target::Rounded(output) => {
                    check_len("output", output.len(), 1)?;
                    (GlobalMut::empty(), output.lower(self, "output")?)
                }
                Target::State(state) => {
                    check_len("state", state.len(), 1)?;
                    (state.cast()?.lower(self, "state")?, GlobalMut::empty())
                }
            };
            let arguments =
                (source, len, rounds, &mut scratch.counters, &mut scratch.zeros, state, output);
            self.run(kernels::exact::<A>(), launch, arguments)
        }
    }
}
