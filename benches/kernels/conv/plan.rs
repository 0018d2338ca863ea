//! Whole convolutions, through a plan.

use anyhow::{Context, Error, Result, ensure};
use rayon::prelude::*;
use warpsmith::conv::{Fused, Method, Options, Shape};

use super::layer::{self, random};
use super::reference::{self, HostCsr, Real};
use crate::{Bench, Case, Timing};

/// The planes of each filter that are compared with the CPU's. They move through the batch.
const CHECKED_IMAGES: usize = 3;

pub fn forward<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape, is_fused) = (&bench.gpu, layer::shape(case)?, case.flag("fused"));
    let (weights, images) = (weights::<T>(case, &shape)?, random::<T>(1, shape.input_len(), 0.0));
    let plan = gpu.conv2d_with(&shape, &gpu.upload(&weights)?, options(case)?)?;
    let addend = |seed, len| random::<T>(seed, if is_fused { len } else { 0 }, 0.0);
    let (bias, residual) = (addend(3, shape.filters), addend(4, shape.output_len()));
    let (input, on_bias, on_residual) =
        (gpu.upload(&images)?, gpu.upload(&bias)?, gpu.upload(&residual)?);
    let steps = Fused::new();
    let steps = if is_fused { steps.bias(&on_bias).residual(&on_residual).relu() } else { steps };
    let mut features = bench.poisoned(shape.output_len())?;
    let timing = bench.time(case, |_| plan.forward_fused(&input, steps, &mut features))?;

    let (filter, plane) =
        (HostCsr::from_dense(shape.filter_size(), &weights), shape.output().iter().product());
    let tf32 = case.flag("tf32");
    let check_plane = |(i, found): (usize, &[T])| {
        let (n, k) = (i / shape.filters, i % shape.filters);
        if (n + k) % shape.batch >= CHECKED_IMAGES {
            let is_written = found.iter().all(|value| value.to_f64().is_finite());
            return is_written.then_some(()).ok_or_else(|| format!("plane {i} is not finite"));
        }
        let mut sums = reference::conv2d_plane(&shape, &images, &filter, [n, k]);
        for (sum, residual) in sums.iter_mut().zip(residual.iter().skip(i * plane)) {
            sum.add(bias[k].to_f64());
            sum.add(residual.to_f64());
            sum.value = sum.value.max(0.0);
        }
        if plan.method() == Method::Dense {
            sums.iter_mut().for_each(|sum| sum.on_tensor_cores::<T>(tf32));
        }
        reference::compare(found, &sums)
    };
    gpu.download(&features)?
        .par_chunks(plane)
        .enumerate()
        .try_for_each(check_plane)
        .map_err(Error::msg)?;
    Ok(timing)
}

/// Times the planning itself, with the filter on the device.
pub fn prepare<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape, options) = (&bench.gpu, layer::shape(case)?, options(case)?);
    let weights = weights::<T>(case, &shape)?;
    let (filter, nonzeros) =
        (gpu.upload(&weights)?, weights.iter().filter(|it| it.is_nonzero()).count());
    let (timing, plan) = bench.time_waiting(case, || gpu.conv2d_with(&shape, &filter, options))?;
    ensure!(plan.filter().entries() == nonzeros, "the plan's filter lacks some nonzeros");
    Ok(timing)
}

pub fn options(case: &Case) -> Result<Options> {
    let options = if case.flag("tf32") { Options::new().tf32() } else { Options::new() };
    let Some(name) = case.text("method") else { return Ok(options) };
    let method = Method::ALL.iter().find(|method| format!("{method:?}").eq_ignore_ascii_case(name));
    Ok(options.method(*method.with_context(|| format!("`{name}` is none of {:?}", Method::ALL))?))
}

/// Random weights, or those of `filter=NAME`: the file `NAME.npy` in the folder `WARPSMITH_FILTERS`.
fn weights<T: Real>(case: &Case, shape: &Shape) -> Result<Vec<T>> {
    let Some(name) = case.text("filter") else {
        return Ok(random(2, shape.filter_len(), layer::zeros(case)?));
    };
    let folder =
        std::env::var_os("WARPSMITH_FILTERS").context("WARPSMITH_FILTERS names no folder")?;
    let path = std::path::Path::new(&folder).join(format!("{name}.npy"));
    let bytes = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let (header, data) =
        bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1));
    let sides = (shape.filters, shape.channels / shape.groups, shape.window[0], shape.window[1]);
    let expected = format!("'descr': '<f4', 'fortran_order': False, 'shape': {sides:?}");
    ensure!(
        String::from_utf8_lossy(header).contains(&expected),
        "{} lacks {expected}",
        path.display()
    );
    Ok(data
        .as_chunks()
        .0
        .iter()
        .map(|&weight| T::from_f64(f32::from_le_bytes(weight).into()))
        .collect())
}
