//! The gradients of a convolution.

use anyhow::{Error, Result};
use rayon::prelude::*;
use warpsmith::Buffer;
use warpsmith::conv::{Backward, Shape};

use super::layer::{self, random};
use super::plan::options;
use super::reference::{self, HostCsr, Real, Sum};
use crate::{Bench, Case, Timing};

/// About so many planes or weights are compared with the CPU's. The rest must be finite.
const CHECKED: usize = 300;

struct Layer<T: Real> {
    shape: Shape,
    weights: Vec<T>,
    gradient: Vec<T>,
    on_gradient: Buffer<T>,
    backward: Backward<T>,
}

impl<T: Real> Layer<T> {
    fn new(bench: &Bench, case: &Case) -> Result<Self> {
        let (gpu, shape) = (&bench.gpu, layer::shape(case)?);
        let weights = random(2, shape.filter_len(), layer::zeros(case)?);
        let gradient = random(3, shape.output_len(), 0.0);
        let backward = gpu.conv2d_backward_with(&shape, &gpu.upload(&weights)?, options(case)?)?;
        Ok(Self { shape, weights, on_gradient: gpu.upload(&gradient)?, gradient, backward })
    }
}

/// Holds `found`, in pieces of `len`, against the sums that `expected` gives for a piece.
fn check<T: Real>(
    case: &Case,
    found: &[T],
    len: usize,
    expected: impl Fn(usize) -> Vec<Sum> + Sync,
) -> Result<()> {
    let (every, tf32) = ((found.len() / len / CHECKED) | 1, case.flag("tf32"));
    let check_piece = |(i, piece): (usize, &[T])| {
        if i % every != 0 {
            let is_written = piece.iter().all(|value| value.to_f64().is_finite());
            return is_written.then_some(()).ok_or_else(|| format!("piece {i} is not finite"));
        }
        let mut sums = expected(i);
        sums.iter_mut().for_each(|sum| sum.on_tensor_cores::<T>(tf32));
        reference::compare(piece, &sums)
    };
    found.par_chunks(len).enumerate().try_for_each(check_piece).map_err(Error::msg)
}

pub fn data<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let Layer::<T> { shape, weights, gradient, on_gradient, backward } = Layer::new(bench, case)?;
    let mut out = bench.poisoned(shape.input_len())?;
    let timing = bench.time(case, |_| backward.data_gradient(&on_gradient, &mut out))?;
    let filter = HostCsr::from_dense(shape.filter_size(), &weights);
    check(case, &bench.gpu.download(&out)?, shape.image.iter().product(), |i| {
        reference::data_gradient_plane(
            &shape,
            &gradient,
            &filter,
            [i / shape.channels, i % shape.channels],
        )
    })?;
    Ok(timing)
}

/// The whole filter's gradient or, as `conv_backward_values`, that of its nonzeros.
pub fn filter<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let Layer::<T> { shape, weights, gradient, on_gradient, backward } = Layer::new(bench, case)?;
    let (images, is_whole) =
        (random(1, shape.input_len(), 0.0), case.operation() == "conv_backward_filter");
    let places: Vec<_> =
        (0..weights.len()).filter(|&i| is_whole || weights[i].is_nonzero()).collect();
    let (on_images, mut out) = (bench.gpu.upload(&images)?, bench.poisoned(places.len())?);
    let timing = bench.time(case, |_| match is_whole {
        true => backward.filter_gradient(&on_images, &on_gradient, &mut out),
        false => backward.values_gradient(&on_images, &on_gradient, &mut out),
    })?;
    check(case, &bench.gpu.download(&out)?, 1, |i| {
        vec![reference::weight_gradient(&shape, &images, &gradient, places[i])]
    })?;
    Ok(timing)
}

pub fn bias<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let Layer::<T> { shape, gradient, on_gradient, backward, .. } = Layer::new(bench, case)?;
    let mut out = bench.poisoned(shape.filters)?;
    let timing = bench.time(case, |_| backward.bias_gradient(&on_gradient, &mut out))?;
    check(case, &bench.gpu.download(&out)?, 1, |k| {
        vec![reference::bias_gradient(&shape, &gradient, k)]
    })?;
    Ok(timing.moving(size_of_val(&gradient[..])))
}
