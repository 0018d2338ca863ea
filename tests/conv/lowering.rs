//! im2col, col2im, the product and reorg: each alone, and together as a convolution.

use fastrand::Rng;
use proptest::prelude::*;
use warpsmith::conv::{Geometry, Shape};
use warpsmith::{Emulation, Gpu, Result};

use crate::common::{assert_refused, gpu, poisoned, seeded};
use crate::inputs::{Offset, awkward_shapes, shapes, untidy};
use crate::reference::{self, HostCsr, Real, compare, random};

/// Runs the three steps on arrays `skip` elements into their buffers, and checks each.
fn lower<T: Real>(shape: &Shape, seed: u64, skip: usize) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let (images, filter) =
        (random::<T>(rng, shape.input_len(), 0.0), untidy(rng, shape.filter_size()));
    let mut matrix = Offset::poisoned(shape.matrix_len(), skip);
    let [mut product, mut features, mut back] =
        [(); 3].map(|()| Offset::poisoned(shape.output_len(), skip));

    gpu().im2col_into(shape, Offset::upload(&images, skip)?.view(), matrix.view_mut())?;
    assert_eq!(matrix.download()?, reference::im2col(shape, &images), "{shape:?}");
    gpu().filter_product_into(shape, &filter.upload(gpu())?, matrix.view(), product.view_mut())?;
    gpu().reorg_into(shape, product.view(), features.view_mut())?;
    assert_eq!(
        compare(&features.download()?, &reference::conv2d(shape, &images, &filter)),
        Ok(()),
        "{shape:?}"
    );
    gpu().reorg_back_into(shape, features.view(), back.view_mut())?;
    assert_eq!(back.download()?, product.download()?, "{shape:?}");
    Ok(())
}

fn unfold_sparse<T: Real>(shape: &Shape, seed: u64, skip: usize) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let tidy = HostCsr::from_dense(shape.input_size(), &random::<T>(rng, shape.input_len(), 0.6));
    // The fewer multiprocessors, the larger the tiles.
    for (images, multiprocessors) in
        [(tidy, 1), (untidy(rng, shape.input_size()), 1 + (seed >> 60) as u32)]
    {
        let mut matrix = Offset::poisoned(shape.matrix_len(), skip);
        let gpu = &gpu().with_multiprocessors(multiprocessors);
        gpu.im2col_csr_into(shape, &images.upload(gpu)?, matrix.view_mut())?;
        assert_eq!(matrix.download()?, reference::im2col(shape, &images.to_dense()), "{shape:?}");
    }
    Ok(())
}

fn fold<T: Real>(shape: &Shape, seed: u64, skip: usize) -> Result<()> {
    let matrix = random::<T>(&mut Rng::with_seed(seed), shape.matrix_len(), 0.0);
    let mut images = Offset::poisoned(shape.input_len(), skip);
    gpu().col2im_into(shape, Offset::upload(&matrix, skip)?.view(), images.view_mut())?;
    let planes = (0..shape.batch).flat_map(|n| (0..shape.channels).map(move |c| [n, c]));
    let sums: Vec<_> =
        planes.flat_map(|plane| reference::col2im_plane(shape, &matrix, plane)).collect();
    assert_eq!(compare(&images.download()?, &sums), Ok(()), "{shape:?}");
    Ok(())
}

fn multiply<T: Real>(size @ [rows, depth]: [usize; 2], width: usize, skip: usize) -> Result<()> {
    let rng = &mut Rng::with_seed(5);
    let (sparse, dense) = (untidy::<T>(rng, size), random(rng, depth * width, 0.0));
    let mut product = Offset::poisoned(rows * width, skip);
    let factor = Offset::upload(&dense, skip)?;
    gpu().csr_product_into(&sparse.upload(gpu())?, factor.view(), width, product.view_mut())?;
    let sums: Vec<_> =
        (0..rows).flat_map(|i| reference::product_row(&sparse, i, &dense, width)).collect();
    assert_eq!(compare(&product.download()?, &sums), Ok(()), "{size:?} by {width}");
    Ok(())
}

#[test]
fn products_of_any_proportions_are_right() -> Result<()> {
    for (size, width) in [
        ([0, 4], 8),
        ([4, 0], 8),
        ([4, 4], 0),
        ([3, 300], 1),
        ([5, 700], 3),
        ([6, 500], 8),
        ([4, 400], 13),
        ([5, 300], 24),
        ([150, 90], 72),
    ] {
        for skip in 0..2 {
            for_each_type!(multiply(size, width, skip));
        }
    }
    // These are large enough that fewer lanes share a row.
    multiply::<f64>([130, 100], 520, 0)?;
    multiply::<f64>([40, 200], 6600, 0)?;
    multiply::<f64>([300, 20], 2001, 0)
}

#[test]
fn short_planes_are_reordered() -> Result<()> {
    for plane in [1, 2, 4] {
        let shape = Geometry::new([67, 1, 1, plane], [70, 1, 1]).check()?;
        lower::<warpsmith::f16>(&shape, 1, 0)?;
        lower::<f32>(&shape, 2, plane % 2)?;
    }
    Ok(())
}

#[test]
fn padding_that_no_window_reads_costs_a_sparse_batch_nothing() -> Result<()> {
    // Two thousand padded planes of 2^30 pixels each, for nine outputs.
    let geometry =
        Geometry::new([4, 500, 2, 2], [1, 2, 2]).padding([1 << 14; 2]).stride([1 << 14; 2]);
    unfold_sparse::<f32>(&geometry.check()?, 1, 0)
}

#[test]
fn awkward_shapes_are_lowered_rightly() -> Result<()> {
    for shape in &awkward_shapes() {
        lower::<f32>(shape, 1, 0)?;
        lower::<warpsmith::f16>(shape, 2, 1)?;
        unfold_sparse::<f64>(shape, 3, 0)?;
        fold::<f32>(shape, 4, 1)?;
    }
    Ok(())
}

#[test]
fn a_nan_reaches_only_the_outputs_that_read_it() -> Result<()> {
    let shape = Geometry::new([2, 2, 5, 5], [9, 3, 3]).padding([1, 1]).check()?;
    let rng = &mut Rng::with_seed(4);
    let mut images = random::<f32>(rng, shape.input_len(), 0.0);
    (images[0], images[74]) = (f32::NAN, f32::INFINITY);
    let filter = HostCsr::from_dense(shape.filter_size(), &random(rng, shape.filter_len(), 0.7));
    let matrix = gpu().im2col(&shape, &gpu().upload(&images)?)?;
    let product = gpu().filter_product(&shape, &filter.upload(gpu())?, &matrix)?;
    let features = gpu().download(&gpu().reorg(&shape, &product)?)?;
    assert_eq!(compare(&features, &reference::conv2d(&shape, &images, &filter)), Ok(()));
    Ok(())
}

fn repeat<T: Real>() -> Result<()> {
    let shape = Geometry::new([2, 12, 6, 6], [10, 3, 3]).padding([1, 1]).check()?;
    let rng = &mut Rng::with_seed(6);
    let mut filter = untidy::<T>(rng, shape.filter_size());
    filter.values = random(rng, filter.values.len(), 0.0);
    let matrix = random::<T>(rng, shape.matrix_len(), 0.0);
    let sums = |gpu: &Gpu, skip: usize| -> Result<_> {
        let (filter, buffer) =
            (filter.upload(gpu)?, gpu.upload(&[&[T::zeroed()][..skip], &matrix].concat())?);
        let matrix = buffer.slice(skip..)?;
        let results = [
            gpu.filter_product(&shape, &filter, matrix)?,
            gpu.col2im(&shape, matrix)?,
            gpu.to_dense(&filter)?,
        ];
        results
            .iter()
            .map(|result| gpu.download(result.view().cast::<u8>()?))
            .collect::<Result<Vec<_>>>()
    };
    let other = Gpu::emulated_with(Emulation { seed: 7, ..Emulation::default() });
    assert_eq!(sums(gpu(), 0)?, sums(&other, 1)?);
    Ok(())
}

#[test]
fn sums_have_the_same_bits_on_every_device_and_at_every_address() -> Result<()> {
    for_each_type!(repeat());
    Ok(())
}

#[test]
fn wrong_sizes_are_refused_and_nothing_is_written() -> Result<()> {
    let shape = Geometry::new([2, 1, 3, 3], [2, 2, 2]).check()?;
    let zeros = |len| gpu().zeros::<f32>(len).unwrap();
    let empty = |size @ [rows, _]: [usize; 2]| {
        gpu().upload_csr::<f32>(size, &vec![0; rows + 1], &[0; 0], &[])
    };
    let (mut matrix, mut output) = (poisoned(32), poisoned(16));
    assert_refused(gpu().im2col_into(&shape, &zeros(17), &mut matrix), "images");
    assert_refused(gpu().im2col_into(&shape, &zeros(18), &mut output), "matrix");
    assert_refused(gpu().im2col_csr_into(&shape, &empty([3, 9])?, &mut matrix), "images");
    assert_refused(gpu().im2col_csr_into(&shape, &empty([2, 9])?, &mut output), "matrix");
    assert_refused(gpu().col2im_into(&shape, &zeros(31), &mut poisoned(18)), "matrix");
    assert_refused(gpu().col2im_into(&shape, &zeros(32), &mut output), "images");
    let filter = empty([2, 4])?;
    assert_refused(
        gpu().filter_product_into(&shape, &empty([2, 5])?, &zeros(32), &mut output),
        "filter",
    );
    assert_refused(gpu().filter_product_into(&shape, &filter, &zeros(31), &mut output), "matrix");
    assert_refused(gpu().filter_product_into(&shape, &filter, &zeros(32), &mut matrix), "product");
    assert_refused(gpu().csr_product_into(&filter, &zeros(31), 8, &mut output), "dense");
    assert_refused(gpu().csr_product_into(&filter, &zeros(32), 8, &mut matrix), "product");
    assert_refused(gpu().csr_product(&filter, &zeros(32), usize::MAX), "width");
    assert_refused(gpu().reorg_into(&shape, &zeros(15), &mut output), "product");
    assert_refused(gpu().reorg_back_into(&shape, &zeros(16), &mut matrix), "product");
    for untouched in [matrix, output] {
        assert!(gpu().download(&untouched)?.iter().all(|value| value.is_nan()));
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn lowering_is_convolution(shape in shapes(), seed: u64, skip in 0..2_usize) {
        for_one_type!(seed, lower(&shape, seed, skip));
    }

    #[test]
    fn each_pixel_sums_the_entries_that_hold_it(shape in shapes(), seed: u64, skip in 0..2_usize) {
        for_one_type!(seed, fold(&shape, seed, skip));
    }

    #[test]
    fn a_sparse_batch_unfolds_as_its_dense_form_does(shape in shapes(), seed: u64, skip in 0..2_usize) {
        for_one_type!(seed, unfold_sparse(&shape, seed, skip));
    }
}
