//! im2col, the product and reorg: each alone, and together as a convolution.

use fastrand::Rng;
use proptest::prelude::*;
use warpsmith::Result;
use warpsmith::conv::{Geometry, Shape};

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
    for images in [tidy, untidy(rng, shape.input_size())] {
        let mut matrix = Offset::poisoned(shape.matrix_len(), skip);
        gpu().im2col_csr_into(shape, &images.upload(gpu())?, matrix.view_mut())?;
        assert_eq!(matrix.download()?, reference::im2col(shape, &images.to_dense()), "{shape:?}");
    }
    Ok(())
}

#[test]
fn awkward_shapes_are_lowered_rightly() -> Result<()> {
    for shape in &awkward_shapes() {
        lower::<f32>(shape, 1, 0)?;
        lower::<warpsmith::f16>(shape, 2, 1)?;
        unfold_sparse::<f64>(shape, 3, 0)?;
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
        for_each_type!(lower(&shape, seed, skip));
    }

    #[test]
    fn a_sparse_batch_unfolds_as_its_dense_form_does(shape in shapes(), seed: u64, skip in 0..2_usize) {
        for_each_type!(unfold_sparse(&shape, seed, skip));
    }
}
