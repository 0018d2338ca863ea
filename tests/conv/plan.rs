//! Whole convolutions, by every method.

use std::sync::LazyLock;

use fastrand::Rng;
use proptest::prelude::*;
use warpsmith::conv::{Fused, Geometry, Method, Operand, Options, Plan, Shape};
use warpsmith::{Emulation, Gpu, Result, f16};

use crate::common::{assert_refused, gpu, on, poisoned, seeded};
use crate::inputs::{Offset, awkward_shapes, shapes, untidy};
use crate::reference::{self, HostCsr, Real, Sum, compare, random};

pub fn forced() -> impl Iterator<Item = Options> {
    Method::ALL.iter().map(|&method| Options::new().method(method))
}

pub fn forward<'a, T: Real>(plan: &Plan<T>, images: impl Into<Operand<'a, T>>) -> Result<Vec<T>> {
    let mut features = poisoned(plan.shape().output_len());
    plan.forward(images.into(), &mut features)?;
    gpu().download(&features)
}

/// The sums that `plan` should give, with the allowance for its method.
pub fn expected<T: Real>(plan: &Plan<T>, images: &[T], filter: &HostCsr<T>) -> Vec<Sum> {
    let mut sums = reference::conv2d(plan.shape(), images, filter);
    if plan.method() == Method::Dense {
        sums.iter_mut().for_each(|sum| sum.on_tensor_cores::<T>(false));
    }
    sums
}

/// Checks one convolution. The seed also draws the operands' forms, their offsets and the fused steps.
pub fn convolve<T: Real>(shape: &Shape, options: Options, seed: u64) -> Result<()> {
    convolve_on::<T>(gpu(), shape, options, seed)
}

/// [`convolve`], planned for the size of `device`.
pub fn convolve_on<T: Real>(
    device: &Gpu,
    shape: &Shape,
    options: Options,
    seed: u64,
) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let [csr_filter, csr_images, has_bias, has_residual, relu] = [(); 5].map(|()| rng.bool());
    let (skip, zeros) = (rng.usize(..2), rng.f64());
    let weights = random::<T>(rng, shape.filter_len(), zeros);
    let filter = match csr_filter {
        true => untidy(rng, shape.filter_size()),
        false => HostCsr::from_dense(shape.filter_size(), &weights),
    };
    let plan = match csr_filter {
        true => device.conv2d_with(shape, &filter.upload(gpu())?, options)?,
        false => device.conv2d_with(shape, Offset::upload(&weights, skip)?.view(), options)?,
    };

    let [mut images, bias, residual] = [shape.input_len(), shape.filters, shape.output_len()]
        .map(|len| random::<T>(rng, len, 0.0));
    let (on_bias, on_residual) = (Offset::upload(&bias, skip)?, Offset::upload(&residual, skip)?);
    let mut fused = if relu { Fused::new().relu() } else { Fused::new() };
    fused = if has_bias { fused.bias(on_bias.view()) } else { fused };
    fused = if has_residual { fused.residual(on_residual.view()) } else { fused };
    let mut features = Offset::poisoned(shape.output_len(), skip);
    if csr_images {
        let sparse = untidy(rng, shape.input_size());
        plan.forward_fused(&sparse.upload(gpu())?, fused, features.view_mut())?;
        images = sparse.to_dense();
    } else {
        plan.forward_fused(Offset::upload(&images, skip)?.view(), fused, features.view_mut())?;
    }

    let plane: usize = shape.output().iter().product();
    let mut sums = expected(&plan, &images, &filter);
    for (i, sum) in sums.iter_mut().enumerate() {
        if plan.method() == Method::Lowering {
            // It rounds its product to `T` before the fused steps.
            sum.magnitude *= 2.0;
        }
        if options == options.tf32() {
            sum.on_tensor_cores::<T>(true);
        }
        sum.add(if has_bias { bias[i / plane % shape.filters].to_f64() } else { 0.0 });
        sum.add(if has_residual { residual[i].to_f64() } else { 0.0 });
        sum.value = if relu { sum.value.max(0.0) } else { sum.value };
    }
    assert_eq!(compare(&features.download()?, &sums), Ok(()), "{shape:?}, {options:?}, {seed}");
    Ok(())
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn every_method_convolves(shape in shapes(), seed: u64) {
        for options in forced() {
            for_each_type!(convolve(&shape, options, seed));
        }
    }
}

#[test]
fn awkward_shapes_are_convolved_rightly() -> Result<()> {
    for (seed, shape) in (0..).zip(&awkward_shapes()) {
        convolve::<f32>(shape, Options::new(), seed)?;
        convolve::<f16>(shape, Options::new(), 100 + seed)?;
    }
    Ok(())
}

#[test]
fn padding_on_one_side_gives_four_outputs() -> Result<()> {
    let shape =
        Geometry::new([1, 1, 1, 4], [1, 1, 2]).padding_per_side([[0, 0], [0, 1]]).check()?;
    for options in forced() {
        let plan = gpu().conv2d_with(&shape, &gpu().upload(&[1.0_f32, 10.0])?, options)?;
        assert_eq!(forward(&plan, &gpu().upload(&[1.0, 2.0, 3.0, 4.0])?)?, [21.0, 32.0, 43.0, 4.0]);
    }
    Ok(())
}

#[test]
fn an_empty_operand_leaves_the_bias() -> Result<()> {
    let shape = Geometry::new([2, 1, 2, 2], [2, 2, 1]).check()?;
    let empty = |size| gpu().upload_csr::<f32>(size, &[0; 3], &[0; 0], &[]);
    let (no_images, no_filter) = (empty(shape.input_size())?, empty(shape.filter_size())?);
    let (nan_images, nan_filter, zero_filter) = (poisoned(8), poisoned(4), gpu().zeros(4)?);
    let pairs: [(Operand<f32>, Operand<f32>); _] = [
        ((&nan_images).into(), (&no_filter).into()),
        ((&nan_images).into(), (&zero_filter).into()),
        ((&no_images).into(), (&nan_filter).into()),
    ];
    let bias = gpu().upload(&[3.0, -4.0])?;
    for options in forced() {
        for (images, filter) in pairs {
            let (plan, mut features) = (gpu().conv2d_with(&shape, filter, options)?, poisoned(8));
            assert_eq!(forward(&plan, images)?, [0.0; 8]);
            plan.forward_fused(images, Fused::new().bias(&bias), &mut features)?;
            assert_eq!(gpu().download(&features)?, [3.0, 3.0, -4.0, -4.0, 3.0, 3.0, -4.0, -4.0]);
        }
    }
    Ok(())
}

#[test]
fn values_change_without_planning_again() -> Result<()> {
    fn update<T: Real>(shape: &Shape, options: Options) -> Result<()> {
        let rng = &mut Rng::with_seed(5);
        let (mut filter, images) =
            (untidy::<T>(rng, shape.filter_size()), random(rng, shape.input_len(), 0.0));
        let mut plan = gpu().conv2d_with(shape, &filter.upload(gpu())?, options)?;
        // Stored zeros take new values too.
        filter.values.reverse();
        plan.update_values(Offset::upload(&filter.values, 1)?.view())?;
        assert_refused(plan.update_values(&poisoned(filter.values.len() + 1)), "values");
        let found = forward(&plan, &gpu().upload(&images)?)?;
        assert_eq!(compare(&found, &expected(&plan, &images, &filter)), Ok(()));
        Ok(())
    }
    let shape = Geometry::new([2, 12, 6, 7], [9, 3, 3]).padding([1, 1]).check()?;
    for options in forced() {
        for_each_type!(update(&shape, options));
    }
    Ok(())
}

#[test]
fn the_workspace_stays_inside_its_budget() -> Result<()> {
    let shape = Geometry::new([5, 2, 4, 4], [3, 3, 3]).check()?;
    let (filter, image_bytes) = (gpu().upload(&[1.0_f32; 54])?, 4 * (18 + 3) * 4);
    let within = |bytes| Options::new().method(Method::Lowering).workspace_bytes(bytes);
    for (budget, images) in [(image_bytes, 1), (3 * image_bytes - 1, 2), (usize::MAX, 5)] {
        let plan = gpu().conv2d_with(&shape, &filter, within(budget))?;
        assert_eq!(plan.workspace_bytes(), images * image_bytes);
        (0..8).try_for_each(|seed| convolve::<f32>(&shape, within(budget), seed))?;
    }
    assert_refused(gpu().conv2d_with(&shape, &filter, within(image_bytes - 1)), "workspace_bytes");
    Ok(())
}

/// Checks a convolution of images that have a few pixels that are not finite, and lie among NaNs.
pub fn spoil<T: Real>(shape: &Shape, options: Options, seed: u64) -> Result<()> {
    let (rng, len) = (&mut Rng::with_seed(seed), shape.input_len());
    let mut images = random::<T>(rng, len, 0.0);
    // Corners and edges lie next to the padding, and to other rows and images.
    let row_end = rng.usize(1..=len).next_multiple_of(shape.image[1]) - 1;
    for (i, value) in [(0, f64::NAN), (row_end, f64::INFINITY), (len - 1, f64::NAN)] {
        images[i] = T::from_f64(value);
    }
    let weights = random::<T>(rng, shape.filter_len(), 0.7);
    let plan = gpu().conv2d_with(shape, &gpu().upload(&weights)?, options)?;
    let filter = match plan.method() {
        Method::Dense | Method::Scalar if plan.filter().entries() > 0 => {
            HostCsr::full(shape.filter_size(), &weights)
        }
        _ => HostCsr::from_dense(shape.filter_size(), &weights),
    };
    let found = forward(&plan, Offset::upload(&images, [0, 1, 2, 4, 8][rng.usize(..5)])?.view())?;
    assert_eq!(compare(&found, &expected(&plan, &images, &filter)), Ok(()), "{shape:?}, {seed}");
    Ok(())
}

#[test]
fn a_nan_spoils_the_outputs_that_read_it_and_no_others() -> Result<()> {
    static SMALL: LazyLock<Gpu> = LazyLock::new(|| gpu().with_multiprocessors(1));
    for stride in [1, 2] {
        let geometry = Geometry::new([3, 8, 5, 6], [40, 3, 3]).padding([1, 1]).stride([stride; 2]);
        for options in forced() {
            on(&SMALL, || -> Result<()> {
                for_each_type!(spoil(&geometry.check()?, options, stride as u64));
                Ok(())
            })?;
        }
    }
    Ok(())
}

#[test]
fn host_threads_share_a_plan_and_its_workspace() -> Result<()> {
    let shape = Geometry::new([4, 2, 4, 4], [3, 3, 3]).check()?;
    let options = Options::new().method(Method::Lowering).workspace_bytes(4 * (18 + 3) * 4);
    let plan = &gpu().conv2d_with(&shape, &gpu().upload(&[1.0_f32; 54])?, options)?;
    std::thread::scope(|scope| {
        for pixel in [1.0, 2.0, 3.0] {
            scope.spawn(move || {
                let images = gpu().upload(&[pixel; 128]).unwrap();
                (0..10)
                    .for_each(|_| assert_eq!(forward(plan, &images).unwrap(), [18.0 * pixel; 48]));
            });
        }
    });
    Ok(())
}

#[test]
fn relu_keeps_a_nan() -> Result<()> {
    let shape = Geometry::new([1, 1, 1, 3], [1, 1, 1]).check()?;
    let (images, mut features) = (gpu().upload(&[f32::NAN, -1.0, 1.0])?, gpu().zeros(3)?);
    for options in forced() {
        let plan = gpu().conv2d_with(&shape, &gpu().upload(&[2.0])?, options)?;
        plan.forward_fused(&images, Fused::new().relu(), &mut features)?;
        assert_eq!(format!("{:?}", gpu().download(&features)?), "[NaN, 0.0, 2.0]");
    }
    Ok(())
}

#[test]
fn bad_operands_are_refused_and_nothing_is_written() -> Result<()> {
    let shape = Geometry::new([2, 1, 3, 3], [2, 2, 2]).check()?;
    let ones = |len| gpu().upload(&vec![1.0_f32; len]).unwrap();
    let misfit = gpu().upload_csr::<f32>([2, 5], &[0; 3], &[0; 0], &[])?;
    let other = gpu().new_stream()?;
    assert_refused(gpu().conv2d(&shape, &ones(7)), "filter");
    assert_refused(gpu().conv2d(&shape, &misfit), "filter");
    assert_refused(gpu().conv2d(&shape, &other.zeros::<f32>(8)?), "filter");
    let (images, mut features) = (ones(18), poisoned(16));
    for options in forced() {
        let mut plan = gpu().conv2d_with(&shape, &ones(8), options)?;
        assert_refused(plan.update_values(&other.zeros(8)?), "values");
        assert_refused(plan.forward(&ones(17), &mut features), "images");
        assert_refused(plan.forward(&misfit, &mut features), "images");
        assert_refused(plan.forward(&other.zeros(18)?, &mut features), "images");
        assert_refused(plan.forward(&images, &mut ones(15)), "features");
        assert_refused(plan.forward(&images, &mut other.zeros(16)?), "features");
        let mut fuse = |steps: Fused<f32>| plan.forward_fused(&images, steps, &mut features);
        assert_refused(fuse(Fused::new().bias(&ones(0))), "bias");
        assert_refused(fuse(Fused::new().bias(&other.zeros(2)?)), "bias");
        assert_refused(fuse(Fused::new().residual(&ones(15))), "residual");
    }
    assert!(gpu().download(&features)?.iter().all(|value| value.is_nan()));
    Ok(())
}

/// By arithmetic alone, each would take the other method.
#[test]
fn the_choice_of_a_method_counts_memory_traffic() -> Result<()> {
    let emulation = Emulation { max_shared_bytes: 227 << 10, ..Emulation::default() };
    let h100 = Gpu::emulated_with(emulation).with_multiprocessors(132);
    let layers =
        [([32, 64, 56, 56], 64, 0.98, Method::Direct), ([1, 2048, 7, 7], 512, 0.93, Method::Dense)];
    for (input, filters, zeros, method) in layers {
        let shape = Geometry::new(input, [filters, 1, 1]).check()?;
        let filter =
            h100.upload(&random::<f32>(&mut Rng::with_seed(6), shape.filter_len(), zeros))?;
        assert_eq!(h100.conv2d(&shape, &filter)?.method(), method, "{shape:?}");
    }
    Ok(())
}
