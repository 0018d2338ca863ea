//! Between a product's order, `[K, N * P * Q]`, and a batch's, `[N, K * P * Q]`.

use warpsmith_kernels::conv::reorg::{self as kernels, RUNS, SIDE, THREADS, VECTORS};
use warpsmith_kernels::conv::{Divisor, WideDivisor};

use super::{Element, Shape};
use crate::error::check_len;
use crate::{Buffer, Gpu, Launch, Pod, Result, View, ViewMut};

impl Gpu {
    /// Reorders `product`, `[K, N * P * Q]`, into features of `[N, K, P, Q]`.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// // Two images of one pixel, and three filters.
    /// let shape = Geometry::new([2, 1, 1, 1], [3, 1, 1]).check()?;
    /// let features = gpu.reorg(&shape, &gpu.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0])?)?;
    /// assert_eq!(gpu.download(&features)?, [1.0, 3.0, 5.0, 2.0, 4.0, 6.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn reorg<'a, T: Element>(
        &self,
        shape: &Shape,
        product: impl Into<View<'a, T>>,
    ) -> Result<Buffer<T>> {
        let product = product.into();
        self.produce(product.len(), |features| self.reorg_into(shape, product, features))
    }

    /// Queues [`Self::reorg`].
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// // Two images of one pixel, and two filters.
    /// let shape = Geometry::new([2, 1, 1, 1], [2, 1, 1]).check()?;
    /// let mut features = gpu.zeros(shape.output_len())?;
    /// gpu.reorg_into(&shape, &gpu.upload(&[1.0_f32, 2.0, 3.0, 4.0])?, &mut features)?;
    /// assert_eq!(gpu.download(&features)?, [1.0, 3.0, 2.0, 4.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn reorg_into<'a, T: Element>(
        &self,
        shape: &Shape,
        product: impl Into<View<'a, T>>,
        features: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let outer = [shape.filters, shape.batch];
        self.swap_axes(shape, outer, ("product", product.into()), ("features", features.into()))
    }

    /// Undoes [`Self::reorg`]: `features`, `[N, K, P, Q]`, become `[K, N * P * Q]`.
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// // Two images of one pixel, and three filters.
    /// let shape = Geometry::new([2, 1, 1, 1], [3, 1, 1]).check()?;
    /// let product = gpu.reorg_back(&shape, &gpu.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0])?)?;
    /// assert_eq!(gpu.download(&product)?, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn reorg_back<'a, T: Element>(
        &self,
        shape: &Shape,
        features: impl Into<View<'a, T>>,
    ) -> Result<Buffer<T>> {
        let features = features.into();
        self.produce(features.len(), |product| self.reorg_back_into(shape, features, product))
    }

    /// Queues [`Self::reorg_back`].
    ///
    /// ```
    /// # use warpsmith::conv::Geometry;
    /// # let gpu = warpsmith::Gpu::from_env()?;
    /// // Two images of one pixel, and two filters.
    /// let shape = Geometry::new([2, 1, 1, 1], [2, 1, 1]).check()?;
    /// let mut product = gpu.zeros(shape.output_len())?;
    /// gpu.reorg_back_into(&shape, &gpu.upload(&[1.0_f32, 2.0, 3.0, 4.0])?, &mut product)?;
    /// assert_eq!(gpu.download(&product)?, [1.0, 3.0, 2.0, 4.0]);
    /// # Ok::<(), warpsmith::Error>(())
    /// ```
    pub fn reorg_back_into<'a, T: Element>(
        &self,
        shape: &Shape,
        features: impl Into<View<'a, T>>,
        product: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let outer = [shape.batch, shape.filters];
        self.swap_axes(shape, outer, ("features", features.into()), ("product", product.into()))
    }

    /// Moves whole output planes, in the widest vectors that they are aligned for.
    fn swap_axes<T: Element>(
        &self,
        shape: &Shape,
        outer: [usize; 2],
        (source_name, source): (&'static str, View<T>),
        (target_name, target): (&'static str, ViewMut<T>),
    ) -> Result<()> {
        for (name, view) in [(source_name, source), (target_name, target.view())] {
            view.check_owner(name, self)?;
            check_len(name, view.len(), shape.output_len())?;
        }
        if outer.contains(&1) {
            return self.copy_into(source, target);
        }
        let bytes = shape.layout().output_plane.get() as usize * size_of::<T>();
        // A tile that is mostly empty would cost more than the sectors that it saves.
        let fills_tiles = outer[0].min(outer[1]) >= SIDE / 4;
        let swap =
            match (source.address() | target.view().address() | bytes as u64).trailing_zeros() {
                1 if bytes == 2 && fills_tiles => transpose::<T, u16>,
                2 if bytes == 4 && fills_tiles => transpose::<T, u32>,
                3 if bytes == 8 && fills_tiles => transpose::<T, u64>,
                1 => swap_elements::<T, u16>,
                2 => swap_elements::<T, u32>,
                3 => swap_vectors::<T, u32, 2>,
                _ => swap_vectors::<T, u32, 4>,
            };
        // SAFETY: the lengths fit, and the vector's size divides both addresses and a plane.
        unsafe { swap(self, outer, bytes, source, target) }
    }
}

/// # Safety
/// Both views hold `a * b` runs of `bytes`, each aligned for `[U; V]`.
unsafe fn swap_vectors<T: Pod, U: Pod + Send + Sync, const V: usize>(
    gpu: &Gpu,
    [a, b]: [usize; 2],
    bytes: usize,
    source: View<T>,
    target: ViewMut<T>,
) -> Result<()> {
    let run = bytes / size_of::<[U; V]>();
    let launch = Launch::covering((a * b * run).div_ceil(VECTORS), THREADS);
    let arguments =
        (WideDivisor::new(a), b, WideDivisor::new(run), source.cast::<U>()?, target.cast::<U>()?);
    // SAFETY: as the caller promises.
    unsafe { gpu.run(kernels::swap_axes::<U, V>(), launch, arguments) }
}

/// # Safety
/// Both views hold `a * b` runs of `bytes`, each aligned for `U`.
unsafe fn swap_elements<T: Pod, U: Pod + Send + Sync>(
    gpu: &Gpu,
    [a, b]: [usize; 2],
    bytes: usize,
    source: View<T>,
    target: ViewMut<T>,
) -> Result<()> {
    let run = bytes / size_of::<U>();
    let launch = Launch::covering(b.div_ceil(RUNS) * a * run, THREADS);
    let [row, run] = [a * run, run].map(WideDivisor::new);
    // SAFETY: as the caller promises.
    unsafe {
        gpu.run(
            kernels::swap_elements::<U>(),
            launch,
            (b, row, run, source.cast::<U>()?, target.cast::<U>()?),
        )
    }
}

/// # Safety
/// Both views hold `a * b` runs, each one aligned `U`.
unsafe fn transpose<T: Pod, U: Pod + Send + Sync>(
    gpu: &Gpu,
    [a, b]: [usize; 2],
    _bytes: usize,
    source: View<T>,
    target: ViewMut<T>,
) -> Result<()> {
    let [down, across] = [a, b].map(|side| side.div_ceil(SIDE));
    let arguments = (a, b, Divisor::new(across as u32), source.cast::<U>()?, target.cast::<U>()?);
    // SAFETY: as the caller promises.
    unsafe { gpu.run(kernels::transpose::<U>(), Launch::new(down * across, THREADS), arguments) }
}
