//! The pieces of a lowering, each timed alone.

use anyhow::{Error, Result, ensure};
use rayon::prelude::*;
use warpsmith::conv::Shape;

use super::layer::{self, random};
use super::reference::{self, HostCsr, Real};
use crate::{Bench, Case, Timing};

pub fn im2col<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape) = (&bench.gpu, layer::shape(case)?);
    let images = random::<T>(1, shape.input_len(), 0.0);
    let (input, mut matrix) = (gpu.upload(&images)?, bench.poisoned(shape.matrix_len())?);
    let timing = bench.time(case, |_| gpu.im2col_into(&shape, &input, &mut matrix))?;
    check_matrix(&shape, &images, &gpu.download(&matrix)?)?;
    Ok(timing.moving(size_of::<T>() * (input.len() + matrix.len())))
}

pub fn im2col_csr<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape) = (&bench.gpu, layer::shape(case)?);
    let images = random::<T>(1, shape.input_len(), layer::zeros(case)?);
    let input = HostCsr::from_dense(shape.input_size(), &images).upload(gpu)?;
    let mut matrix = bench.poisoned(shape.matrix_len())?;
    let timing = bench.time(case, |_| gpu.im2col_csr_into(&shape, &input, &mut matrix))?;
    check_matrix(&shape, &images, &gpu.download(&matrix)?)?;
    Ok(timing.moving((size_of::<T>() + 4) * input.entries() + size_of::<T>() * matrix.len()))
}

fn check_matrix<T: Real>(shape: &Shape, images: &[T], matrix: &[T]) -> Result<()> {
    let is_right = |(row, found): (usize, &[T])| {
        let pixels = reference::matrix_row(shape, row);
        pixels.map(|pixel| pixel.map_or(T::zeroed(), |i| images[i])).eq(found.iter().copied())
    };
    let rows = matrix.par_chunks(shape.matrix_size()[1].max(1));
    ensure!(rows.enumerate().all(is_right), "the matrix differs from the CPU's");
    Ok(())
}

pub fn col2im<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape) = (&bench.gpu, layer::shape(case)?);
    let values = random::<T>(1, shape.matrix_len(), 0.0);
    let (matrix, mut images) = (gpu.upload(&values)?, bench.poisoned(shape.input_len())?);
    let timing = bench.time(case, |_| gpu.col2im_into(&shape, &matrix, &mut images))?;
    let check_plane = |(i, found): (usize, &[T])| {
        let plane = [i / shape.channels, i % shape.channels];
        reference::compare(found, &reference::col2im_plane(&shape, &values, plane))
    };
    let found = gpu.download(&images)?;
    found
        .par_chunks(shape.image.iter().product())
        .enumerate()
        .try_for_each(check_plane)
        .map_err(Error::msg)?;
    Ok(timing.moving(size_of::<T>() * (matrix.len() + images.len())))
}

pub fn csr_product<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape) = (&bench.gpu, layer::shape(case)?);
    let weights = random::<T>(2, shape.filter_len(), layer::zeros(case)?);
    let (sparse, dense) =
        (HostCsr::from_dense(shape.filter_size(), &weights), random(1, shape.matrix_len(), 0.0));
    let (filter, matrix) = (sparse.upload(gpu)?, gpu.upload(&dense)?);
    let mut product = bench.poisoned(shape.output_len())?;
    let timing =
        bench.time(case, |_| gpu.filter_product_into(&shape, &filter, &matrix, &mut product))?;
    let width = shape.matrix_size()[1];
    let check_row = |(k, found): (usize, &[T])| {
        let group = &dense[k / (shape.filters / shape.groups) * (dense.len() / shape.groups)..];
        reference::compare(found, &reference::product_row(&sparse, k, group, width))
    };
    gpu.download(&product)?
        .par_chunks(width.max(1))
        .enumerate()
        .try_for_each(check_row)
        .map_err(Error::msg)?;
    Ok(timing.moving(size_of::<T>() * (matrix.len() + product.len())))
}

pub fn reorg<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape, back) = (&bench.gpu, layer::shape(case)?, case.operation() == "reorg_back");
    let values = random::<T>(1, shape.output_len(), 0.0);
    let (source, mut target) = (gpu.upload(&values)?, bench.poisoned(values.len())?);
    let timing = bench.time(case, |_| match back {
        true => gpu.reorg_back_into(&shape, &source, &mut target),
        false => gpu.reorg_into(&shape, &source, &mut target),
    })?;
    let (n, k, plane) = (shape.batch, shape.filters, shape.output().iter().product());
    let expected = reference::swap_axes(&values, if back { [n, k, plane] } else { [k, n, plane] });
    ensure!(gpu.download(&target)? == expected, "the output differs from the CPU's");
    Ok(timing.moving(2 * size_of_val(&*values)))
}
