//! Whole convolutions, through a plan.

use anyhow::{Context, Result, ensure};
use warpsmith::conv::{Fused, Method, Operand, Options, Shape};

use super::array::Array;
use super::layer::{self, percent};
use super::lowering::compare;
use super::reference::{self, HostCsr, Real};
use crate::{Bench, Case, Timing};

/// The planes of each filter that are compared with the CPU's. They move through the batch.
const CHECKED_IMAGES: usize = 3;

pub fn forward<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape, is_fused) = (&bench.gpu, layer::shape(case)?, case.flag("fused"));
    let weights = weights::<T>(bench, case, &shape)?;
    let images = Array::random(bench, case, 1, shape.input_len(), percent(case, "csr_images")?)?;
    let sparse = case.text("csr_images").map(|_| gpu.to_csr(shape.input_size(), images.view()));
    let sparse = sparse.transpose()?;
    let input = sparse.as_ref().map_or_else(|| images.view().into(), Operand::from);
    let plan = gpu.conv2d_with(&shape, weights.view(), options(case)?)?;
    let addend = |seed, len| Array::random(bench, case, seed, if is_fused { len } else { 0 }, 0.0);
    let (bias, residual) = (addend(3, shape.filters)?, addend(4, shape.output_len())?);
    let steps = match is_fused {
        true => Fused::new().bias(bias.view()).residual(residual.view()).relu(),
        false => Fused::new(),
    };
    let mut features = Array::poisoned(bench, case, shape.output_len())?;
    let timing = bench.time(case, |_| plan.forward_fused(input, steps, features.view_mut()))?;

    bench.check(|| {
        let filter = HostCsr::from_dense(shape.filter_size(), &weights.download(bench)?);
        let (images, bias, residual) =
            (images.download(bench)?, bias.download(bench)?, residual.download(bench)?);
        let (plane, tf32) = (shape.output().iter().product(), case.flag("tf32"));
        compare(&features.download(bench)?, plane, |i| {
            let (n, k) = (i / shape.filters, i % shape.filters);
            let mut sums = ((n + k) % shape.batch < CHECKED_IMAGES)
                .then(|| reference::conv2d_plane(&shape, &images, &filter, [n, k]))?;
            for (sum, residual) in sums.iter_mut().zip(residual.iter().skip(i * plane)) {
                sum.add(bias[k].to_f64());
                sum.add(residual.to_f64());
                sum.value = sum.value.max(0.0);
            }
            if plan.method() == Method::Dense {
                sums.iter_mut().for_each(|sum| sum.on_tensor_cores::<T>(tf32));
            }
            Some(sums)
        })
    })?;
    Ok(timing)
}

/// Times the planning itself, with the filter on the device.
pub fn prepare<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape, options) = (&bench.gpu, layer::shape(case)?, options(case)?);
    let weights = weights::<T>(bench, case, &shape)?;
    let (timing, plan) =
        bench.time_waiting(case, || gpu.conv2d_with(&shape, weights.view(), options))?;
    bench.check(|| {
        let nonzeros = HostCsr::from_dense(shape.filter_size(), &weights.download(bench)?);
        Ok(HostCsr::download(gpu, plan.filter())? == nonzeros)
    })?;
    Ok(timing)
}

/// Times a change of the weights.
pub fn update<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape) = (&bench.gpu, layer::shape(case)?);
    let weights = weights::<T>(bench, case, &shape)?;
    let mut plan = gpu.conv2d_with(&shape, weights.view(), options(case)?)?;
    let values = Array::random(bench, case, 5, plan.filter().entries(), 0.0)?;
    let timing = bench.time(case, |_| plan.update_values(values.view()))?;
    bench.check(|| Ok(gpu.download(plan.filter().values())? == values.download(bench)?))?;
    Ok(timing)
}

pub fn options(case: &Case) -> Result<Options> {
    let options = if case.flag("tf32") { Options::new().tf32() } else { Options::new() };
    let Some(name) = case.text("method") else { return Ok(options) };
    let method = Method::ALL.iter().find(|method| format!("{method:?}").eq_ignore_ascii_case(name));
    Ok(options.method(*method.with_context(|| format!("`{name}` is none of {:?}", Method::ALL))?))
}

/// Random weights, or those of `filter=NAME`: the file `NAME.npy` in the folder `WARPSMITH_FILTERS`.
fn weights<T: Real>(bench: &Bench, case: &Case, shape: &Shape) -> Result<Array<T>> {
    let Some(name) = case.text("filter") else {
        return Array::random(bench, case, 2, shape.filter_len(), percent(case, "zeros")?);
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
    let widen = |&weight| T::from_f64(f32::from_le_bytes(weight).into());
    Array::upload(bench, &data.as_chunks().0.iter().map(widen).collect::<Vec<_>>())
}
