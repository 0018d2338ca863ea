//! The pieces of a lowering, each timed alone.

use anyhow::{Error, Result};
use rayon::prelude::*;
use warpsmith::conv::Shape;

use super::array::Array;
use super::layer::{self, percent};
use super::reference::{self, HostCsr, Real, Sum};
use crate::{Bench, Case, Timing};

pub fn im2col<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape) = (&bench.gpu, layer::shape(case)?);
    let images = Array::<T>::random(bench, case, 1, shape.input_len(), 0.0)?;
    let (matrix, timing) = Array::made_by(
        (bench, case),
        shape.matrix_len(),
        |out| gpu.im2col_into(&shape, images.view(), out),
        || gpu.im2col(&shape, images.view()),
    )?;
    bench.check(|| Ok(unfolds(&shape, &images.download(bench)?, &matrix.download(bench)?)))?;
    Ok(timing.moving(images.bytes() + matrix.bytes()))
}

pub fn im2col_csr<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape) = (&bench.gpu, layer::shape(case)?);
    let images = Array::<T>::random(bench, case, 1, shape.input_len(), percent(case, "zeros")?)?;
    let input = gpu.to_csr(shape.input_size(), images.view())?;
    let (matrix, timing) = Array::made_by(
        (bench, case),
        shape.matrix_len(),
        |out| gpu.im2col_csr_into(&shape, &input, out),
        || gpu.im2col_csr(&shape, &input),
    )?;
    bench.check(|| Ok(unfolds(&shape, &images.download(bench)?, &matrix.download(bench)?)))?;
    Ok(timing.moving((size_of::<T>() + 4) * input.entries() + matrix.bytes()))
}

fn unfolds<T: Real>(shape: &Shape, images: &[T], matrix: &[T]) -> bool {
    let is_right = |(row, found): (usize, &[T])| {
        let pixels = reference::matrix_row(shape, row);
        pixels.map(|pixel| pixel.map_or(T::zeroed(), |i| images[i])).eq(found.iter().copied())
    };
    matrix.par_chunks(shape.matrix_size()[1].max(1)).enumerate().all(is_right)
}

/// Holds `found`, in pieces of `len`, against the sums that `expected` gives for a piece.
/// A piece for which it gives none must be finite.
pub fn compare<T: Real>(
    found: &[T],
    len: usize,
    expected: impl Fn(usize) -> Option<Vec<Sum>> + Sync,
) -> Result<bool> {
    let check = |(i, piece): (usize, &[T])| match expected(i) {
        Some(sums) => reference::compare(piece, &sums),
        None if piece.iter().all(|value| value.to_f64().is_finite()) => Ok(()),
        None => Err(format!("piece {i} is not finite")),
    };
    found.par_chunks(len.max(1)).enumerate().try_for_each(check).map_err(Error::msg)?;
    Ok(true)
}

pub fn col2im<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape) = (&bench.gpu, layer::shape(case)?);
    let matrix = Array::<T>::random(bench, case, 1, shape.matrix_len(), 0.0)?;
    let (images, timing) = Array::made_by(
        (bench, case),
        shape.input_len(),
        |out| gpu.col2im_into(&shape, matrix.view(), out),
        || gpu.col2im(&shape, matrix.view()),
    )?;
    bench.check(|| {
        let (values, channels) = (matrix.download(bench)?, shape.channels);
        compare(&images.download(bench)?, shape.image.iter().product(), |i| {
            Some(reference::col2im_plane(&shape, &values, [i / channels, i % channels]))
        })
    })?;
    Ok(timing.moving(matrix.bytes() + images.bytes()))
}

pub fn csr_product<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape) = (&bench.gpu, layer::shape(case)?);
    let weights = Array::<T>::random(bench, case, 2, shape.filter_len(), percent(case, "zeros")?)?;
    let filter = gpu.to_csr(shape.filter_size(), weights.view())?;
    let matrix = Array::<T>::random(bench, case, 1, shape.matrix_len(), 0.0)?;
    let (product, timing) = Array::made_by(
        (bench, case),
        shape.output_len(),
        |out| gpu.filter_product_into(&shape, &filter, matrix.view(), out),
        || gpu.filter_product(&shape, &filter, matrix.view()),
    )?;
    bench.check(|| {
        let sparse = HostCsr::from_dense(shape.filter_size(), &weights.download(bench)?);
        let (dense, width) = (matrix.download(bench)?, shape.matrix_size()[1]);
        compare(&product.download(bench)?, width, |k| {
            let group = &dense[k / (shape.filters / shape.groups) * (dense.len() / shape.groups)..];
            Some(reference::product_row(&sparse, k, group, width))
        })
    })?;
    Ok(timing.moving(matrix.bytes() + product.bytes()))
}

pub fn reorg<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, shape, back) = (&bench.gpu, layer::shape(case)?, case.operation() == "reorg_back");
    let source = Array::<T>::random(bench, case, 1, shape.output_len(), 0.0)?;
    let (target, timing) = Array::made_by(
        (bench, case),
        shape.output_len(),
        |out| match back {
            true => gpu.reorg_back_into(&shape, source.view(), out),
            false => gpu.reorg_into(&shape, source.view(), out),
        },
        || match back {
            true => gpu.reorg_back(&shape, source.view()),
            false => gpu.reorg(&shape, source.view()),
        },
    )?;
    let (n, k, plane) = (shape.batch, shape.filters, shape.output().iter().product());
    let sides = if back { [n, k, plane] } else { [k, n, plane] };
    bench.check(|| {
        Ok(target.download(bench)? == reference::swap_axes(&source.download(bench)?, sides))
    })?;
    Ok(timing.moving(2 * source.bytes()))
}
