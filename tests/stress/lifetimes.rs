//! Things are dropped under queued work, or handed to the wrong `Gpu`.

use fastrand::Rng;
use warpsmith::bigint::{Bn254Fr, Fp};
use warpsmith::conv::{Fused, Geometry, Method, Options};
use warpsmith::reduce::Matrix;
use warpsmith::{Buffer, Gpu, Result, U256};

use crate::common::{assert_refused, gpu, hold_up};
use crate::conv::{self, HostCsr};
use crate::turn;

#[test]
fn work_that_is_queued_outlives_its_inputs_its_plans_and_its_gpu() -> Result<()> {
    let (_turn, rng) = (turn(), &mut Rng::with_seed(1));
    let shape = Geometry::new([2, 2, 6, 6], [3, 3, 3]).check()?;
    let [images, weights] =
        [shape.input_len(), shape.filter_len()].map(|len| conv::random::<f64>(rng, len, 0.3));
    let sums = conv::conv2d(&shape, &images, &HostCsr::from_dense(shape.filter_size(), &weights));
    for &method in Method::ALL {
        let own = gpu().new_stream()?;
        let plan =
            own.conv2d_with(&shape, &own.upload(&weights)?, Options::new().method(method))?;
        let (x, ones) = (own.upload(&images)?, own.upload(&[1.0; 3000])?);
        let (segments, list) = (own.segments(&[0, 10, 3000], 3000)?, own.list([&ones, &ones])?);
        let (mut features, mut totals) = (own.pinned(shape.output_len())?, own.pinned(4)?);
        // SAFETY: the stream is this test's own, and the one launch comes before anything is dropped.
        let graph = unsafe { own.capture(|| own.sum_into(&ones, totals.slice_mut(3..)?)) }?;

        hold_up(&own)?;
        plan.forward(&x, &mut features)?;
        own.segment_sum_into(&ones, &segments, totals.slice_mut(..2)?)?;
        own.sum_many_into(&list, totals.slice_mut(2..3)?)?;
        graph.launch()?;
        drop((graph, list, segments, plan));
        drop((x, ones));
        // These get the memory that was just freed.
        let heirs: [Buffer<f64>; 2] = [own.zeros(images.len())?, own.zeros(3000)?];
        drop((own, heirs));
        conv::compare(features.read()?, &sums).unwrap();
        assert_eq!(totals.read()?, [10.0, 2990.0, 6000.0, 3000.0]);
    }
    Ok(())
}

#[test]
fn a_plan_works_on_after_its_gpu_is_dropped() -> Result<()> {
    let (_turn, own) = (turn(), Gpu::from_env()?);
    let plan =
        own.conv2d(&Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?, &own.upload(&[1.0, 10.0])?)?;
    let (images, mut features) = (own.upload(&[1.0_f64, 2.0, 3.0])?, own.pinned(2)?);
    drop(own);
    plan.forward(&images, &mut features)?;
    drop((plan, images));
    assert_eq!(features.read()?, [21.0, 32.0]);
    Ok(())
}

#[test]
fn a_plans_first_sparse_batch_can_be_captured() -> Result<()> {
    let (_turn, own) = (turn(), gpu().new_stream()?);
    let plan =
        own.conv2d(&Geometry::new([1, 1, 1, 3], [1, 1, 2]).check()?, &own.upload(&[1.0, 10.0])?)?;
    let (images, mut features) =
        (own.upload_csr([1, 3], &[0, 1], &[1], &[2.0_f64])?, own.zeros(2)?);
    // SAFETY: the stream is this test's own, and all that the call uses outlives the graph.
    let graph = unsafe { own.capture(|| plan.forward(&images, &mut features)) }?;
    graph.launch()?;
    graph.launch()?;
    assert_eq!(own.download(&features)?, [20.0, 2.0]);
    Ok(())
}

#[test]
fn every_family_refuses_what_another_gpu_made() -> Result<()> {
    let (_turn, gpu) = (turn(), gpu());
    let shape = Geometry::new([1, 1, 1, 1], [1, 1, 1]).check()?;
    let (x, mut out) = (gpu.upload(&[1.0_f64])?, gpu.upload(&[7.0])?);
    let (mut plan, backward) = (gpu.conv2d(&shape, &x)?, gpu.conv2d_backward(&shape, &x)?);
    for other in [gpu.new_stream()?, Gpu::from_env()?, Gpu::emulated()] {
        let mut alien = other.upload(&[1.0_f64])?;
        assert_refused(gpu.sum(&alien), "input");
        assert_refused(gpu.sum_into(&x, &mut alien), "output");
        assert_refused(gpu.exact_sum_into(&x, &mut alien), "output");
        assert_refused(gpu.dot(&x, &alien), "right");
        assert_refused(gpu.row_sum(Matrix::new(&alien, 1, 1)?), "matrix");
        assert_refused(gpu.col_sum(Matrix::new(&alien, 1, 1)?), "matrix");
        assert_refused(
            gpu.segment_sum_into(&x, &other.segments(&[0, 1], 1)?, &mut out),
            "segments",
        );
        // Positions in runs of one need no kernel.
        assert_refused(gpu.col_argmax(Matrix::new(&alien, 1, 1)?), "matrix");
        assert_refused(gpu.row_argmax_into(Matrix::new(&x, 1, 1)?, &mut other.zeros(1)?), "output");
        assert_refused(gpu.segment_argmin(&alien, &gpu.segments(&[0, 1], 1)?), "input");
        assert_refused(gpu.segment_argmin(&x, &other.segments(&[0, 1], 1)?), "segments");
        assert_refused(gpu.list([&x, &alien]), "members");
        assert_refused(gpu.sum_many(&other.list([&alien])?), "list");
        assert_refused(gpu.u256_sum(&other.zeros::<U256>(1)?), "a");
        assert_refused(gpu.field_mul(Bn254Fr, Fp::ONE, &other.zeros(1)?), "b");
        assert_refused(gpu.to_csr([1, 1], &alien), "dense");
        assert_refused(gpu.to_dense_into(&other.to_csr([1, 1], &alien)?, &mut out), "sparse");
        assert_refused(gpu.im2col(&shape, &alien), "images");
        assert_refused(gpu.conv2d(&shape, &alien), "filter");
        assert_refused(plan.update_values(&alien), "values");
        assert_refused(plan.forward(&alien, &mut out), "images");
        assert_refused(plan.forward_fused(&x, Fused::new().bias(&alien), &mut out), "bias");
        assert_refused(plan.forward(&x, &mut alien), "features");
        assert_refused(backward.filter_gradient(&x, &alien, &mut out), "gradient");
        assert_refused(backward.data_gradient(&x, &mut alien), "of_images");
        assert_eq!((gpu.download(&out)?, other.download(&alien)?), (vec![7.0], vec![1.0]));
    }
    Ok(())
}
