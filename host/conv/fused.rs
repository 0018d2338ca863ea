//! Bias, residual and ReLU, done on a convolution's way out.

use std::ops::Range;

use warpsmith_kernels::conv::WideDivisor;
use warpsmith_kernels::conv::fused::{self as kernels, THREADS};
use warpsmith_std::Global;

use super::{Element, Shape};
use crate::error::check_len;
use crate::{Argument, Gpu, Launch, Result, View, ViewMut};

/// The steps that follow a convolution in the same kernel: `relu(sum + bias + residual)`.
///
/// ```
/// # use warpsmith::conv::{Fused, Geometry};
/// # let gpu = warpsmith::Gpu::from_env()?;
/// let shape = Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?;
/// let plan = gpu.conv2d(&shape, &gpu.upload(&[1.0_f32, 1.0])?)?;
/// let (image, skip) = (gpu.upload(&[1.0, 2.0, 3.0])?, gpu.upload(&[-10.0, 10.0])?);
/// let mut features = gpu.zeros(shape.output_len())?;
/// plan.forward_fused(&image, Fused::new().residual(&skip).relu(), &mut features)?;
/// assert_eq!(gpu.download(&features)?, [0.0, 15.0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Fused<'a, T: Element> {
    pub(super) bias: Option<View<'a, T>>,
    pub(super) residual: Option<View<'a, T>>,
    relu: bool,
}

impl<T: Element> Default for Fused<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, T: Element> Fused<'a, T> {
    /// No steps.
    pub fn new() -> Self {
        Self { bias: None, residual: None, relu: false }
    }

    /// Adds `bias`, which has a value for each filter.
    pub fn bias(self, bias: impl Into<View<'a, T>>) -> Self {
        Self { bias: Some(bias.into()), ..self }
    }

    /// Adds `residual`, which has the output's shape.
    pub fn residual(self, residual: impl Into<View<'a, T>>) -> Self {
        Self { residual: Some(residual.into()), ..self }
    }

    /// Makes negative results zero. A NaN stays a NaN.
    pub fn relu(self) -> Self {
        Self { relu: true, ..self }
    }

    /// Refuses arrays that do not fit `shape`, or are not `gpu`'s.
    pub(super) fn check(&self, gpu: &Gpu, shape: &Shape) -> Result<()> {
        let arrays =
            [("bias", self.bias, shape.filters), ("residual", self.residual, shape.output_len())];
        for (name, array, len) in arrays {
            if let Some(array) = array {
                array.check_owner(name, gpu)?;
                check_len(name, array.len(), len)?;
            }
        }
        Ok(())
    }

    /// The same steps for the `outputs` of some whole images.
    pub(super) fn part(self, outputs: Range<usize>) -> Result<Self> {
        Ok(Self { residual: self.residual.map(|all| all.slice(outputs)).transpose()?, ..self })
    }
}

impl<T: Element> Argument<kernels::Fused<T>> for Fused<'_, T> {
    unsafe fn lower(self, gpu: &Gpu, name: &'static str) -> Result<kernels::Fused<T>> {
        // SAFETY: as the caller promises.
        let lower = |array: Option<View<T>>| unsafe {
            array.map_or(Ok(Global::empty()), |array| array.lower(gpu, name))
        };
        let (bias, residual) = (lower(self.bias)?, lower(self.residual)?);
        Ok(kernels::Fused { bias, residual, relu: self.relu.into() })
    }
}

impl Gpu {
    /// Queues the fused steps alone, on `sums` of `[K, N * P * Q]`. Empty `sums` stand for zeros.
    pub(super) fn finish_outputs<T: Element>(
        &self,
        shape: &Shape,
        sums: View<T>,
        fused: Fused<T>,
        features: ViewMut<T>,
    ) -> Result<()> {
        fused.check(self, shape)?;
        check_len("features", features.len(), shape.output_len())?;
        let [filters, plane] =
            [shape.filters, shape.output().iter().product()].map(WideDivisor::new);
        let launch = Launch::covering(features.len().div_ceil(4).min(1 << 30), THREADS);
        let arguments = (shape.batch, filters, plane, sums, fused, features);
        // SAFETY: the lengths fit the shape, and the kernel checks its reads of `sums`.
        unsafe { self.run(kernels::finish_outputs::<T>(), launch, arguments) }
    }
}
