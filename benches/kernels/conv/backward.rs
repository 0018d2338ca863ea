//! The gradients of a convolution.

use anyhow::Result;
use warpsmith::conv::{Backward, Shape};

use super::array::Array;
use super::layer::{self, percent};
use super::lowering::compare;
use super::plan::options;
use super::reference::{self, HostCsr, Real, Sum};
use crate::{Bench, Case, Timing};

/// About so many planes or weights are compared with the CPU's. The rest must be finite.
const CHECKED: usize = 300;

struct Layer<T: Real> {
    shape: Shape,
    weights: Array<T>,
    gradient: Array<T>,
    backward: Backward<T>,
}

impl<T: Real> Layer<T> {
    fn new(bench: &Bench, case: &Case) -> Result<Self> {
        let shape = layer::shape(case)?;
        let weights = Array::random(bench, case, 2, shape.filter_len(), percent(case, "zeros")?)?;
        let gradient = Array::random(bench, case, 3, shape.output_len(), 0.0)?;
        let backward = bench.gpu.conv2d_backward_with(&shape, weights.view(), options(case)?)?;
        Ok(Self { shape, weights, gradient, backward })
    }
}

/// [`compare`] of a sample of the pieces.
fn sample<T: Real>(
    case: &Case,
    found: &[T],
    len: usize,
    expected: impl Fn(usize) -> Vec<Sum> + Sync,
) -> Result<bool> {
    let (every, tf32) = ((found.len() / len / CHECKED) | 1, case.flag("tf32"));
    compare(found, len, |i| {
        let mut sums = (i % every == 0).then(|| expected(i))?;
        sums.iter_mut().for_each(|sum| sum.on_tensor_cores::<T>(tf32));
        Some(sums)
    })
}

pub fn data<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let Layer::<T> { shape, weights, gradient, backward } = Layer::new(bench, case)?;
    let mut out = Array::poisoned(bench, case, shape.input_len())?;
    let timing = bench.time(case, |_| backward.data_gradient(gradient.view(), out.view_mut()))?;
    bench.check(|| {
        let filter = HostCsr::from_dense(shape.filter_size(), &weights.download(bench)?);
        let (gradient, channels) = (gradient.download(bench)?, shape.channels);
        sample(case, &out.download(bench)?, shape.image.iter().product(), |i| {
            reference::data_gradient_plane(&shape, &gradient, &filter, [i / channels, i % channels])
        })
    })?;
    Ok(timing)
}

/// The whole filter's gradient or, as `conv_backward_values`, that of its nonzeros.
pub fn filter<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let Layer::<T> { shape, weights, gradient, backward } = Layer::new(bench, case)?;
    let images = Array::random(bench, case, 1, shape.input_len(), 0.0)?;
    let is_whole = case.operation() == "conv_backward_filter";
    let len = if is_whole { shape.filter_len() } else { backward.filter().entries() };
    let mut out = Array::poisoned(bench, case, len)?;
    let timing = bench.time(case, |_| match is_whole {
        true => backward.filter_gradient(images.view(), gradient.view(), out.view_mut()),
        false => backward.values_gradient(images.view(), gradient.view(), out.view_mut()),
    })?;
    bench.check(|| {
        let (weights, images, gradient) =
            (weights.download(bench)?, images.download(bench)?, gradient.download(bench)?);
        let places: Vec<_> =
            (0..weights.len()).filter(|&i| is_whole || weights[i].is_nonzero()).collect();
        sample(case, &out.download(bench)?, 1, |i| {
            vec![reference::weight_gradient(&shape, &images, &gradient, places[i])]
        })
    })?;
    Ok(timing)
}

pub fn bias<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let Layer::<T> { shape, gradient, backward, .. } = Layer::new(bench, case)?;
    let mut out = Array::poisoned(bench, case, shape.filters)?;
    let timing = bench.time(case, |_| backward.bias_gradient(gradient.view(), out.view_mut()))?;
    bench.check(|| {
        let gradient = gradient.download(bench)?;
        sample(case, &out.download(bench)?, 1, |k| {
            vec![reference::bias_gradient(&shape, &gradient, k)]
        })
    })?;
    Ok(timing.moving(gradient.bytes()))
}
