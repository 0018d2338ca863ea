//! Every kernel of tiles that ships, whether or not the cost model would choose it.

use fastrand::Rng;
use proptest::prelude::*;
use warpsmith::conv::{Geometry, Method, Options, Shape};
use warpsmith::{Gpu, Result, bf16, f16};
use warpsmith_kernels::conv::dense::forward::dense_sweep;
use warpsmith_kernels::conv::dense::gradient::dense_gradient;
use warpsmith_kernels::conv::dense::precision::Split;
use warpsmith_kernels::conv::dense::tiling::Small;

use crate::backward::differentiate;
use crate::common::{gpu, hopper, on, seeded};
use crate::dense::dense;
use crate::inputs::{Offset, shapes, symbols};
use crate::plan::{convolve_on, expected, forward};
use crate::reference::{HostCsr, Real, compare, random, weight_gradient};

/// Checks `symbol` on layers with ragged edges and two tiles each way, whole and shared among blocks.
fn check<T: Real>(symbol: &'static str, options: Options) -> Result<()> {
    let layers = match symbol.rsplit('_').next() {
        Some("pixels") => [
            (1, Geometry::new([3, 21, 8, 11], [133, 1, 1])),
            (12, Geometry::new([2, 530, 9, 8], [14, 1, 1]).groups(2)),
        ],
        Some("slices") => [
            (1, Geometry::new([3, 19, 8, 10], [133, 3, 3]).padding([1, 1])),
            (12, Geometry::new([1, 208, 9, 8], [16, 3, 3]).groups(2)),
        ],
        Some("dots") => [
            (1, Geometry::new([35, 2112, 1, 1], [38, 1, 1]).groups(2)),
            (12, Geometry::new([3, 77, 1, 1], [21, 1, 1])),
        ],
        _ => [
            (1, Geometry::new([2, 24, 8, 10], [136, 2, 3]).padding([1, 1])),
            (12, Geometry::new([2, 272, 9, 8], [16, 2, 2]).groups(2)),
        ],
    };
    for (seed, (multiprocessors, geometry)) in (0..).zip(layers) {
        let (shape, options) = (geometry.check()?, options.kernel(symbol));
        let capability = if symbol.contains("f64") && !symbol.contains("sm90") { 8 } else { 9 };
        let device =
            gpu().with_multiprocessors(multiprocessors).with_compute_capability((capability, 0));
        let filter = device.upload(&vec![T::from_f64(1.0); shape.filter_len()])?;
        let chosen = format!("symbol: Some({symbol:?})");
        if symbol.starts_with("dense_sweep") {
            assert!(
                format!("{:?}", device.conv2d_with(&shape, &filter, options)?).contains(&chosen)
            );
            convolve_on::<T>(&device, &shape, options, seed)?;
        } else {
            assert!(
                format!("{:?}", device.conv2d_backward_with(&shape, &filter, options)?)
                    .contains(&chosen)
            );
            on(Box::leak(Box::new(device)), || differentiate::<T>(&shape, options, seed))?;
        }
    }
    Ok(())
}

/// Checks each instance that the kernels list, so it fails for one that the host does not.
fn check_all<T: Real>(precision: &str, options: Options) -> Result<()> {
    let sweeps = symbols(dense_sweep::<Split, Small>(), precision);
    let gradients = symbols(dense_gradient::<Split, Small>(), precision);
    on(hopper(), || {
        sweeps.into_iter().chain(gradients).try_for_each(|symbol| check::<T>(symbol, options))
    })
}

#[test]
fn every_tiling_of_f32_is_right() -> Result<()> {
    check_all::<f32>("split", dense())
}

#[test]
fn every_tiling_of_tf32_is_right() -> Result<()> {
    check_all::<f32>("tf32", dense().tf32())
}

#[test]
fn every_tiling_of_f16_is_right() -> Result<()> {
    check_all::<f16>("f16", dense())
}

#[test]
fn every_tiling_of_bf16_is_right() -> Result<()> {
    check_all::<bf16>("bf16", dense())
}

#[test]
fn every_tiling_of_f64_is_right() -> Result<()> {
    check_all::<f64>("f64", dense())?;
    check_all::<f64>("f64_sm90", dense())
}

#[test]
fn pixels_are_copied_from_aligned_arrays_and_gathered_from_others() -> Result<()> {
    let shape = Geometry::new([3, 150, 8, 11], [70, 1, 1]).check()?;
    let rng = &mut Rng::with_seed(1);
    let [x, w] = [shape.input_len(), shape.filter_len()].map(|len| random::<f16>(rng, len, 0.0));
    on(hopper(), || {
        let (device, filter) = (gpu().with_multiprocessors(3), gpu().upload(&w)?);
        let plan =
            device.conv2d_with(&shape, &filter, dense().kernel("dense_sweep_f16_flat_pixels"))?;
        let features = expected(&plan, &x, &HostCsr::full(shape.filter_size(), &w));
        for skip in [8, 4] {
            assert_eq!(
                compare(&forward(&plan, Offset::upload(&x, skip)?.view())?, &features),
                Ok(())
            );
        }
        Ok(())
    })
}

/// Four narrow tiles hold the first layer's 896 cells, but not the second's 1024.
#[test]
fn slices_come_in_two_widths() -> Result<()> {
    on(hopper(), || {
        let (device, options) =
            (gpu().with_multiprocessors(4), dense().kernel("dense_sweep_f16_flat_slices"));
        for (width, columns) in [(13, 224), (15, 256)] {
            let shape = Geometry::new([4, 9, 15, width], [5, 3, 3]).padding([1, 1]).check()?;
            let plan = device.conv2d_with(&shape, &gpu().upload(&[f16::ONE; 405])?, options)?;
            assert!(format!("{plan:?}").contains(&format!("columns: {columns}")));
            convolve_on::<f16>(&device, &shape, options, 1)?;
        }
        Ok(())
    })
}

/// Sources that are aligned are read in vectors, and others one element at a time.
#[test]
fn streams_and_dots_take_any_alignment() -> Result<()> {
    fn check<T: Real>(symbol: &'static str, geometry: Geometry, options: Options) -> Result<()> {
        let (shape, rng) = (geometry.check()?, &mut Rng::with_seed(3));
        let [x, w] = [shape.input_len(), shape.filter_len()].map(|len| random::<T>(rng, len, 0.0));
        let device = gpu().with_multiprocessors(3);
        let plan = device.conv2d_with(&shape, &gpu().upload(&w)?, options.kernel(symbol))?;
        assert!(format!("{plan:?}").contains(symbol));
        let mut features = expected(&plan, &x, &HostCsr::full(shape.filter_size(), &w));
        features.iter_mut().for_each(|sum| sum.on_tensor_cores::<T>(options == options.tf32()));
        for skip in [0, 1] {
            let found = forward(&plan, Offset::upload(&x, skip)?.view())?;
            assert_eq!(compare(&found, &features), Ok(()), "{symbol}, {skip}");
        }
        Ok(())
    }
    let pointwise = Geometry::new([3, 150, 6, 10], [70, 1, 1]);
    on(hopper(), || {
        check::<f32>("dense_sweep_tf32_square_stream", pointwise, dense().tf32())?;
        check::<f64>("dense_sweep_f64_sm90_flat_stream", pointwise, dense())?;
        check::<f16>("dense_sweep_f16_dots", Geometry::new([5, 72, 1, 1], [20, 1, 1]), dense())
    })
}

/// The arrays are dense and aligned, and the one tile is so deep that blocks share it.
#[test]
fn shared_tiles_of_2_byte_gradients_are_joined() -> Result<()> {
    fn check<T: Real>(precision: &str) -> Result<()> {
        let (shape, rng) =
            (Geometry::new([7, 8, 16, 19], [8, 1, 1]).check()?, &mut Rng::with_seed(2));
        let [x, dy] = [shape.input_len(), shape.output_len()].map(|len| random::<T>(rng, len, 0.0));
        let mut weights: Vec<_> = (0..64).map(|i| weight_gradient(&shape, &x, &dy, i)).collect();
        weights.iter_mut().for_each(|sum| sum.on_tensor_cores::<T>(false));
        let device = gpu().with_multiprocessors(5);
        let (images, gradient) = (device.upload(&x)?, device.upload(&dy)?);
        for symbol in symbols(dense_gradient::<Split, Small>(), precision) {
            let backward =
                device.conv2d_backward_with(&shape, &device.zeros(64)?, dense().kernel(symbol))?;
            assert!(format!("{backward:?}").contains(&format!("{symbol:?}")));
            let mut found = Offset::poisoned(64, 1);
            backward.filter_gradient(&images, &gradient, found.view_mut())?;
            assert_eq!(compare(&found.download()?, &weights), Ok(()), "{symbol}");
        }
        Ok(())
    }
    on(hopper(), || check::<f16>("f16").and(check::<bf16>("bf16")))
}

#[test]
fn warpgroups_are_not_planned_for_other_gpus() -> Result<()> {
    let shape = Geometry::new([32, 64, 28, 28], [128, 3, 3]).check()?;
    let plan = |device: &Gpu| {
        device
            .conv2d(&shape, &device.upload(&vec![f16::ONE; shape.filter_len()])?)
            .map(|plan| format!("{plan:?}"))
    };
    assert!(plan(hopper())?.contains("warpgroups: true"));
    assert!(plan(&hopper().with_compute_capability((8, 9)))?.contains("warpgroups: false"));
    Ok(())
}

/// A few pixels and outputs, with a stride, a dilation and padding of up to 2^29 along one axis.
fn far_flung_shapes() -> impl Strategy<Value = Shape> {
    let far = || (0..=29_u32, 0..=1_usize).prop_map(|(bits, more)| (1_usize << bits) + more);
    (shapes(), 0..2_usize, far(), far(), [0..3_usize, 0..3]).prop_filter_map(
        "it must keep to the limits, and be small",
        |(shape, axis, stride, dilation, sides)| {
            let mut geometry = *shape;
            (geometry.stride[axis], geometry.dilation[axis]) = (stride, dilation);
            let span = (shape.window[axis] - 1) * dilation;
            geometry.padding[axis] = sides.map(|side| [0, stride, span][side]);
            geometry.check().ok().filter(|shape| shape.output_len() < 4000)
        },
    )
}

proptest! {
    #![proptest_config(seeded(40))]

    /// Every phase of a data gradient takes patches, whatever the layer's stride.
    #[test]
    fn patches_take_any_padding_and_dilation(shape in shapes(), seed: u64) {
        let options = dense().kernel("dense_sweep_f16_light_patch");
        let unstrided = shape.stride([1, 1]).check()?;
        let filter = hopper().upload(&vec![f16::ONE; shape.filter_len()])?;
        prop_assert_eq!(hopper().conv2d_with(&unstrided, &filter, options)?.method(), Method::Dense);
        // CSR images then go two at a time.
        let in_pieces = options.workspace_bytes(2 * size_of::<f16>() * shape.input_size()[1]);
        on(hopper(), || {
            convolve_on::<f16>(gpu(), &unstrided, in_pieces, seed)?;
            differentiate::<f16>(&shape, options, seed)
        })?;
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn slices_take_any_padding_and_dilation(shape in shapes(), seed: u64) {
        let options = dense().kernel("dense_sweep_f16_flat_slices");
        let mut geometry = shape.stride([1, 1]);
        (geometry.window, geometry.image) = ([3, 3], shape.image.map(|side| side + 6));
        let shape = geometry.check()?;
        let filter = hopper().upload(&vec![f16::ONE; shape.filter_len()])?;
        prop_assert_eq!(hopper().conv2d_with(&shape, &filter, options)?.method(), Method::Dense);
        on(hopper(), || {
            convolve_on::<f16>(gpu(), &shape, options, seed)?;
            differentiate::<f16>(&shape, options, seed)
        })?;
    }

    /// Where a patch would be too large, the scalar kernel runs.
    #[test]
    fn tiles_take_huge_strides_dilations_and_padding(shape in far_flung_shapes(), seed: u64) {
        let symbol = ["dense_sweep_f16_light_patch", "dense_sweep_f16_light_stem"][seed as usize % 2];
        on(hopper(), || {
            convolve_on::<f16>(gpu(), &shape, dense().kernel(symbol), seed)?;
            differentiate::<f16>(&shape, dense().kernel(symbol), seed)
        })?;
    }
}
