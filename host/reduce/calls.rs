//! Each operation in each shape, by name.

use warpsmith_kernels::reduce::{
    self as kernels, Answer, Extreme, FloatSum, Nonzeros, Position, Products,
};
use warpsmith_std::reduce::Pair;

use super::reducer::shipped;
use super::runs::Runs;
use super::{Element, Float, Matrix, Segments};
use crate::error::check_len;
use crate::{Argument, Buffer, Gpu, PTX, Result, View, ViewMut};

/// Each entry has the type that the kernel reads, the reduction, and the result on the host and on the device.
/// It ends with its results for `[3, 4]` and `[0, -2]`, from which the examples are made.
macro_rules! operations {
    ($(
        $(#[$doc:meta])*
        <$T:ident: $bound:ident as $item:ty> $reduction:expr => $answer:ty, $result:ty {
            $whole:ident $whole_into:ident, $row:ident $row_into:ident,
            $col:ident $col_into:ident, $segment:ident $segment_into:ident
        } = [$first:expr, $second:expr]
    )*) => {$(
        $(#[$doc])*
        pub fn $whole<'a, $T: $bound>(&self, input: impl Into<View<'a, $T>>) -> Result<$answer> {
            let input = input.into();
            self.wait_for(|output| self.$whole_into(input, output)).map(bytemuck::cast)
        }

        #[doc = concat!("Queues [`Self::", stringify!($whole), "`], as one launch.")]
        #[doc = example!(
            ["let mut output = gpu.zeros(1)?;"]
            ["gpu.", stringify!($whole_into), "(&gpu.upload(&[3.0_f32, 4.0])?, &mut output)?;"]
            ["assert_eq!(gpu.download(&output)?, [", stringify!($first), "]);"]
        )]
        pub fn $whole_into<'a, $T: $bound>(
            &self,
            input: impl Into<View<'a, $T>>,
            output: impl Into<ViewMut<'a, $result>>,
        ) -> Result<()> {
            self.reduce_into(&shipped($reduction), input.into().cast::<$item>()?, output.into().cast()?)
        }

        operations!(@matrix <$T: $bound as $item> $reduction => $result, $whole "row" rows $row $row_into reduce_rows_into,
            "[3.0_f32, 4.0, 0.0, -2.0]" => [$first, $second]);
        operations!(@matrix <$T: $bound as $item> $reduction => $result, $whole "column" cols $col $col_into reduce_cols_into,
            "[3.0_f32, 0.0, 4.0, -2.0]" => [$first, $second]);

        #[doc = concat!("[`Self::", stringify!($whole), "`] of each segment.")]
        #[doc = example!(
            ["let (x, segments) = (gpu.upload(&[3.0_f32, 4.0, 0.0, -2.0])?, gpu.segments(&[0, 2, 4], 4)?);"]
            ["let output = gpu.", stringify!($segment), "(&x, &segments)?;"]
            ["assert_eq!(gpu.download(&output)?, ", stringify!([$first, $second]), ");"]
        )]
        pub fn $segment<'a, $T: $bound>(
            &self,
            input: impl Into<View<'a, $T>>,
            segments: &Segments,
        ) -> Result<Buffer<$result>> {
            let input = input.into();
            self.produce(segments.len(), |output| self.$segment_into(input, segments, output))
        }

        #[doc = concat!("Queues [`Self::", stringify!($segment), "`].")]
        #[doc = example!(
            ["let (x, segments) = (gpu.upload(&[3.0_f32, 4.0, 0.0, -2.0])?, gpu.segments(&[0, 2, 4], 4)?);"]
            ["let mut output = gpu.zeros(segments.len())?;"]
            ["gpu.", stringify!($segment_into), "(&x, &segments, &mut output)?;"]
            ["assert_eq!(gpu.download(&output)?, ", stringify!([$first, $second]), ");"]
        )]
        pub fn $segment_into<'a, $T: $bound>(
            &self,
            input: impl Into<View<'a, $T>>,
            segments: &Segments,
            output: impl Into<ViewMut<'a, $result>>,
        ) -> Result<()> {
            let (input, output) = (input.into().cast::<$item>()?, output.into().cast()?);
            self.reduce_segments_into(&shipped($reduction), input, segments, output)
        }
    )*};
    (@matrix <$T:ident: $bound:ident as $item:ty> $reduction:expr => $result:ty,
        $whole:ident $line:literal $count:ident $name:ident $into:ident $engine:ident,
        $sample:literal => $expected:expr) => {
        #[doc = concat!("[`Self::", stringify!($whole), "`] of each ", $line, ".")]
        #[doc = example!(
            ["# use warpsmith::reduce::Matrix;"]
            ["let x = gpu.upload(&", $sample, ")?;"]
            ["let output = gpu.", stringify!($name), "(Matrix::new(&x, 2, 2)?)?;"]
            ["assert_eq!(gpu.download(&output)?, ", stringify!($expected), ");"]
        )]
        pub fn $name<$T: $bound>(&self, matrix: Matrix<$T>) -> Result<Buffer<$result>> {
            self.produce(matrix.$count(), |output| self.$into(matrix, output))
        }

        #[doc = concat!("Queues [`Self::", stringify!($name), "`].")]
        #[doc = example!(
            ["# use warpsmith::reduce::Matrix;"]
            ["let (x, mut output) = (gpu.upload(&", $sample, ")?, gpu.zeros(2)?);"]
            ["gpu.", stringify!($into), "(Matrix::new(&x, 2, 2)?, &mut output)?;"]
            ["assert_eq!(gpu.download(&output)?, ", stringify!($expected), ");"]
        )]
        pub fn $into<'a, $T: $bound>(
            &self,
            matrix: Matrix<$T>,
            output: impl Into<ViewMut<'a, $result>>,
        ) -> Result<()> {
            self.$engine(&shipped($reduction), matrix.cast::<$item>()?, output.into().cast()?)
        }
    };
}

impl Gpu {
    operations! {
        /// The sum, which is zero for no elements.
        ///
        /// Floats are added in `f64`. Integers are added in 64 bits, and wrap there.
        ///
        /// ```
        /// # let gpu = warpsmith::Gpu::from_env()?;
        /// assert_eq!(gpu.sum(&gpu.upload(&[i32::MAX, i32::MAX, 2])?)?, 1_i64 << 32);
        /// # Ok::<(), warpsmith::Error>(())
        /// ```
        <T: Element as T::Item> T::SUM => T::Sum, T::Sum {
            sum sum_into, row_sum row_sum_into, col_sum col_sum_into, segment_sum segment_sum_into
        } = [7.0, -2.0]

        /// The smallest element. A NaN wins, and -0 is below +0. No elements are an error.
        ///
        /// ```
        /// # let gpu = warpsmith::Gpu::from_env()?;
        /// assert_eq!(gpu.min(&gpu.upload(&[1.0_f32, -5.0])?)?, -5.0);
        /// assert!(gpu.min(&gpu.upload(&[1.0, f32::NAN])?)?.is_nan());
        /// # Ok::<(), warpsmith::Error>(())
        /// ```
        <T: Element as T::Item> Extreme(T::FALLING) => T, T {
            min min_into, row_min row_min_into, col_min col_min_into, segment_min segment_min_into
        } = [3.0, -2.0]

        /// The largest element. A NaN wins, and +0 is above -0. No elements are an error.
        ///
        /// ```
        /// # use warpsmith::reduce::Matrix;
        /// # let gpu = warpsmith::Gpu::from_env()?;
        /// let x = gpu.upload(&[1.0_f32, 5.0, 2.0, 3.0])?;
        /// assert_eq!(gpu.max(&x)?, 5.0);
        /// assert_eq!(gpu.download(&gpu.row_max(Matrix::new(&x, 2, 2)?)?)?, [5.0, 3.0]);
        /// # Ok::<(), warpsmith::Error>(())
        /// ```
        <T: Element as T::Item> Extreme(T::RISING) => T, T {
            max max_into, row_max row_max_into, col_max col_max_into, segment_max segment_max_into
        } = [4.0, 0.0]

        /// The index of the first NaN, or else of the first smallest element. No elements are an error.
        ///
        /// ```
        /// # let gpu = warpsmith::Gpu::from_env()?;
        /// assert_eq!(gpu.argmin(&gpu.upload(&[4.0_f32, 1.0, 1.0])?)?, 1);
        /// # Ok::<(), warpsmith::Error>(())
        /// ```
        <T: Element as T::Item> Position(T::FALLING) => usize, u64 {
            argmin argmin_into, row_argmin row_argmin_into,
            col_argmin col_argmin_into, segment_argmin segment_argmin_into
        } = [0, 1]

        /// The index of the first NaN, or else of the first largest element. No elements are an error.
        ///
        /// ```
        /// # use warpsmith::reduce::Matrix;
        /// # let gpu = warpsmith::Gpu::from_env()?;
        /// let scores = gpu.upload(&[0.1_f32, 0.9, 0.7, 0.3])?;
        /// assert_eq!(gpu.argmax(&scores)?, 1);
        /// assert_eq!(gpu.download(&gpu.row_argmax(Matrix::new(&scores, 2, 2)?)?)?, [1, 0]);
        /// # Ok::<(), warpsmith::Error>(())
        /// ```
        <T: Element as T::Item> Position(T::RISING) => usize, u64 {
            argmax argmax_into, row_argmax row_argmax_into,
            col_argmax col_argmax_into, segment_argmax segment_argmax_into
        } = [1, 0]

        /// The number of elements that are not zero. A NaN counts, and -0 does not.
        ///
        /// ```
        /// # let gpu = warpsmith::Gpu::from_env()?;
        /// assert_eq!(gpu.count_nonzero(&gpu.upload(&[0.0, -0.0, 2.0, f32::NAN])?)?, 2);
        /// # Ok::<(), warpsmith::Error>(())
        /// ```
        <T: Element as T::Bits> nonzeros::<T>(Answer::Count) => usize, u64 {
            count_nonzero count_nonzero_into, row_count_nonzero row_count_nonzero_into,
            col_count_nonzero col_count_nonzero_into, segment_count_nonzero segment_count_nonzero_into
        } = [2, 1]

        /// The sum in `f64`, divided by the number of elements. It is NaN for no elements.
        ///
        /// ```
        /// # let gpu = warpsmith::Gpu::from_env()?;
        /// assert_eq!(gpu.mean(&gpu.upload(&[1.0_f32, 2.0, 6.0])?)?, 3.0);
        /// # Ok::<(), warpsmith::Error>(())
        /// ```
        <T: Float as T> FloatSum { mean: true } => T::Sum, T::Sum {
            mean mean_into, row_mean row_mean_into, col_mean col_mean_into, segment_mean segment_mean_into
        } = [3.5, -1.0]

        /// The sum of the squares, which are taken and added in `f64`.
        ///
        /// ```
        /// # let gpu = warpsmith::Gpu::from_env()?;
        /// assert_eq!(gpu.sum_squares(&gpu.upload(&[3.0_f32, 4.0])?)?, 25.0);
        /// # Ok::<(), warpsmith::Error>(())
        /// ```
        <T: Float as T> T::SUM_SQUARES => T::Sum, T::Sum {
            sum_squares sum_squares_into, row_sum_squares row_sum_squares_into,
            col_sum_squares col_sum_squares_into, segment_sum_squares segment_sum_squares_into
        } = [25.0, 4.0]

        /// The L2 norm. Nothing overflows or underflows on the way to it.
        ///
        /// ```
        /// # let gpu = warpsmith::Gpu::from_env()?;
        /// let (huge, mut norm) = (gpu.upload(&[0.0, f32::MAX])?, gpu.zeros(1)?);
        /// assert_eq!(gpu.norm(&huge)?, f32::MAX);
        ///
        /// gpu.norm_into(&huge, &mut norm)?; // the same, left on the device
        /// assert_eq!(gpu.download(&norm)?, [f32::MAX]);
        /// # Ok::<(), warpsmith::Error>(())
        /// ```
        <T: Float as T> T::NORM => T::Sum, T::Sum {
            norm norm_into, row_norm row_norm_into, col_norm col_norm_into, segment_norm segment_norm_into
        } = [5.0, 2.0]
    }

    /// Whether any element is not zero. False for no elements.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let x = gpu.upload(&[0.0_f32, 3.0])?;
    /// assert!(gpu.any(&x)? && !gpu.all(&x)?);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn any<'a, T: Element>(&self, input: impl Into<View<'a, T>>) -> Result<bool> {
        let input = input.into();
        Ok(self.wait_for(|output| self.any_into(input, output))? == 1)
    }

    /// Queues [`Self::any`], which writes 1 or 0.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut result = gpu.zeros(1)?;
    /// gpu.any_into(&gpu.upload(&[0, 3])?, &mut result)?;
    /// assert_eq!(gpu.download(&result)?, [1]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn any_into<'a, T: Element>(
        &self,
        input: impl Into<View<'a, T>>,
        output: impl Into<ViewMut<'a, u64>>,
    ) -> Result<()> {
        self.reduce_into(
            &shipped(nonzeros::<T>(Answer::Any)),
            input.into().cast::<T::Bits>()?,
            output,
        )
    }

    /// Whether no element is zero. True for no elements.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// assert!(gpu.all(&gpu.upload(&[-1.0, f32::NAN])?)?);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn all<'a, T: Element>(&self, input: impl Into<View<'a, T>>) -> Result<bool> {
        let input = input.into();
        Ok(self.wait_for(|output| self.all_into(input, output))? == 1)
    }

    /// Queues [`Self::all`], which writes 1 or 0.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let mut result = gpu.zeros(1)?;
    /// gpu.all_into(&gpu.upload(&[2, 3])?, &mut result)?;
    /// assert_eq!(gpu.download(&result)?, [1]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn all_into<'a, T: Element>(
        &self,
        input: impl Into<View<'a, T>>,
        output: impl Into<ViewMut<'a, u64>>,
    ) -> Result<()> {
        self.reduce_into(
            &shipped(nonzeros::<T>(Answer::All)),
            input.into().cast::<T::Bits>()?,
            output,
        )
    }

    /// The sum of the products, which are taken and added in `f64`.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let (left, right) = (gpu.upload(&[1.0_f32, 2.0])?, gpu.upload(&[3.0, 4.0])?);
    /// assert_eq!(gpu.dot(&left, &right)?, 11.0);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn dot<'a, T: Float>(
        &self,
        left: impl Into<View<'a, T>>,
        right: impl Into<View<'a, T>>,
    ) -> Result<T::Sum> {
        let (left, right) = (left.into(), right.into());
        self.wait_for(|output| self.dot_into(left, right, output))
    }

    /// Queues [`Self::dot`], as one launch.
    ///
    /// ```
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// let (x, mut products) = (gpu.upload(&[1.0_f32, 2.0, 3.0])?, gpu.zeros(2)?);
    /// gpu.dot_into(&x, &x, products.slice_mut(..1)?)?;
    /// gpu.dot_into(x.slice(1..)?, x.slice(..2)?, products.slice_mut(1..)?)?;
    /// assert_eq!(gpu.download(&products)?, [14.0, 8.0]); // one wait for both
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn dot_into<'a, T: Float>(
        &self,
        left: impl Into<View<'a, T>>,
        right: impl Into<View<'a, T>>,
        output: impl Into<ViewMut<'a, T::Sum>>,
    ) -> Result<()> {
        let (pair, len) = self.pair(left.into(), right.into())?;
        // SAFETY: the kernel is the engine's, and both views have that length and are still borrowed.
        unsafe {
            self.reduce_long(
                &PTX,
                kernels::dot::<T>(),
                pair,
                Products {},
                Runs::Whole(len),
                output.into(),
            )
        }
    }

    /// Two views as one source, and their length. It must not outlive their borrows.
    pub(super) fn pair<T: Float>(&self, left: View<T>, right: View<T>) -> Result<(Pair<T>, usize)> {
        check_len("right", right.len(), left.len())?;
        // SAFETY: the callers queue their kernel before they return.
        Ok((unsafe { Pair(left.lower(self, "left")?, right.lower(self, "right")?) }, left.len()))
    }
}

fn nonzeros<T: Element>(answer: Answer) -> Nonzeros {
    Nonzeros { mask: T::MAGNITUDE, answer }
}
