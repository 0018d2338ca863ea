//! The engine's four kernels, made in the crate that owns the reductions.

#[cfg(not(target_arch = "nvptx64"))]
use {
    super::{Reduction, columns, long, packed, short},
    crate::{Global, GlobalMut, Kernel, Pod},
};

/// A crate's instances of the engine. [`reduction_kernels!`](crate::reduction_kernels) implements it.
///
/// # Safety
/// Each kernel only calls the `reduce` of the module that it is named for.
#[cfg(not(target_arch = "nvptx64"))]
#[allow(clippy::type_complexity, reason = "each tuple is a kernel's parameter list")]
pub unsafe trait Kernels: Copy {
    /// [`long::reduce`]
    fn long<T: Pod, R: Reduction<T>>() -> Kernel<(Global<T>, R, long::Job, GlobalMut<R::Output>)>;
    /// [`short::reduce`]
    fn short<T: Pod, R: Reduction<T>>() -> Kernel<(Global<T>, R, short::Job, GlobalMut<R::Output>)>;
    /// [`packed::reduce`]
    fn packed<T: Pod, R: Reduction<T>>() -> Kernel<(Global<T>, R, packed::Job, GlobalMut<R::Output>)>;
    /// [`columns::reduce`]
    fn columns<T: Pod, R: Reduction<T>>()
    -> Kernel<(Global<T>, R, columns::Job, GlobalMut<R::Output>)>;
}

/// Makes the engine's kernels for each pair of a [`Reduction`](crate::reduce::Reduction) and an item
/// type, and a unit struct that names them to the host. Use it once in a module.
///
/// ```
/// use warpsmith_std::{prelude::*, reduce::Reduction};
///
/// /// Counts the values above a threshold.
/// #[derive(Clone, Copy, Pod, Zeroable)]
/// #[repr(C)]
/// pub struct Above(pub f32);
///
/// impl Reduction<f32> for Above {
///     type State = u64;
///     type Output = u64;
///     fn identity(self) -> u64 { 0 }
///     fn load(self, item: f32, _: usize) -> u64 { (item > self.0).into() }
///     fn combine(self, left: u64, right: u64) -> u64 { left + right }
///     fn finish(self, count: u64, _: usize) -> u64 { count }
/// }
///
/// warpsmith_std::reduction_kernels!(pub struct Mine for [(Above, f32)]);
/// assert_eq!(reduce_long::<Above, f32>().symbol(), Some("reduce_long_above_f32"));
/// ```
#[macro_export]
macro_rules! reduction_kernels {
    ($visibility:vis struct $name:ident for $instances:tt) => {
        $crate::reduction_kernels!(@all $visibility $name $instances
            reduce_long long [
                max_threads = $crate::reduce::long::MAX_THREADS,
                min_blocks = $crate::reduce::long::min_blocks::<T, R>()
            ]
            reduce_short short [
                threads = $crate::reduce::short::THREADS,
                min_blocks = $crate::reduce::short::min_blocks::<T, R>()
            ]
            reduce_packed packed [
                threads = $crate::reduce::packed::THREADS,
                min_blocks = $crate::reduce::packed::min_blocks::<T, R>()
            ]
            reduce_columns columns [
                threads = $crate::reduce::columns::THREADS,
                min_blocks = $crate::reduce::columns::min_blocks::<T, R>()
            ]
        );
    };
    (@all $visibility:vis $name:ident $instances:tt $($kernel:ident $shape:ident [$($bounds:tt)*])*) => {
        $(
            #[doc = concat!("The engine's `", stringify!($shape), "` kernel.")]
            ///
            /// # Safety
            /// As for the function that it calls.
            #[$crate::kernel($($bounds)*, for (R, T) in $instances)]
            $visibility unsafe fn $kernel<R: $crate::reduce::Reduction<T>, T: $crate::Pod>(
                input: $crate::Global<T>,
                reduction: R,
                job: $crate::reduce::$shape::Job,
                output: $crate::GlobalMut<R::Output>,
            ) {
                // SAFETY: as the caller promises.
                unsafe { $crate::reduce::$shape::reduce(input, reduction, job, output) }
            }
        )*

        /// This module's reduction kernels.
        #[derive(Clone, Copy, Debug)]
        $visibility struct $name;

        #[cfg(not(target_arch = "nvptx64"))]
        // SAFETY: the kernels above only call the engine.
        unsafe impl $crate::reduce::Kernels for $name {$(
            fn $shape<T: $crate::Pod, R: $crate::reduce::Reduction<T>>() -> $crate::Kernel<(
                $crate::Global<T>, R, $crate::reduce::$shape::Job, $crate::GlobalMut<R::Output>,
            )> {
                $kernel::<R, T>()
            }
        )*}
    };
}
