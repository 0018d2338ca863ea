//! What is particular to tensor cores: shared tiles, the accuracy of `f32`, and the plan's choice.

use std::sync::LazyLock;

use fastrand::Rng;
use warpsmith::conv::{Geometry, Method, Options, Shape};
use warpsmith::{Gpu, Result, bf16, f16};

use crate::common::{gpu, hopper, on};
use crate::plan::{convolve, expected, forward};
use crate::reference::{self, HostCsr, compare, random};

pub fn dense() -> Options {
    Options::new().method(Method::Dense)
}

/// Layers of several tiles, with ragged edges, and rows that do and do not take vectors.
pub fn tiled_shapes() -> [Shape; 4] {
    let geometries = [
        Geometry::new([3, 40, 13, 13], [125, 1, 1]),
        Geometry::new([5, 14, 10, 10], [60, 3, 3]).padding([1, 1]),
        Geometry::new([2, 3, 44, 44], [35, 5, 5]).stride([2, 2]).padding([2, 2]),
        Geometry::new([1, 120, 5, 5], [140, 3, 3]).groups(2),
    ];
    geometries.map(|geometry| geometry.check().unwrap())
}

#[test]
fn layers_of_several_tiles_are_convolved_rightly() -> Result<()> {
    for (seed, shape) in (0..).zip(&tiled_shapes()) {
        for_each_type!(convolve(shape, dense(), seed));
        convolve::<f32>(shape, dense(), 10 + seed)?;
    }
    Ok(())
}

#[test]
fn threads_take_turns_at_the_partial_sums() -> Result<()> {
    static H100: LazyLock<Gpu> = LazyLock::new(|| gpu().with_multiprocessors(132));
    let shape = Geometry::new([2, 40, 6, 7], [20, 3, 3]).padding([1, 1]).check()?;
    std::thread::scope(|scope| {
        let run = |seed| scope.spawn(move || on(&H100, || convolve::<f32>(&shape, dense(), seed)));
        [1, 2, 3].map(run).into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn blocks_that_share_tiles_give_the_same_bits_each_time() -> Result<()> {
    let shape = Geometry::new([2, 100, 6, 7], [20, 3, 3]).padding([1, 1]).check()?;
    let rng = &mut Rng::with_seed(1);
    let [images, weights] =
        [shape.input_len(), shape.filter_len()].map(|len| random::<f32>(rng, len, 0.0));
    let (on_images, on_weights) = (gpu().upload(&images)?, gpu().upload(&weights)?);
    for multiprocessors in [1, 3, 13, 132] {
        let plan = gpu().with_multiprocessors(multiprocessors).conv2d_with(
            &shape,
            &on_weights,
            dense(),
        )?;
        let found = forward(&plan, &on_images)?;
        let filter = HostCsr::full(shape.filter_size(), &weights);
        assert_eq!(compare(&found, &expected(&plan, &images, &filter)), Ok(()));
        assert_eq!(found, forward(&plan, &on_images)?);
    }
    Ok(())
}

/// What is done to random pixels, and to random weights.
type Changes = [fn(f32) -> f32; 2];

/// The norm of the error over that of the result.
fn relative_error(options: Options, change: Changes) -> Result<f64> {
    let shape = Geometry::new([1, 512, 4, 4], [16, 3, 3]).check()?;
    let mut rng = Rng::with_seed(2);
    let mut draw = |len, change| {
        random::<f32>(&mut rng, len, 0.0).into_iter().map(change).collect::<Vec<f32>>()
    };
    let (images, weights) =
        (draw(shape.input_len(), change[0]), draw(shape.filter_len(), change[1]));
    // With one multiprocessor a single block has the whole depth, where sums drift the most.
    let plan =
        gpu().with_multiprocessors(1).conv2d_with(&shape, &gpu().upload(&weights)?, options)?;
    assert_eq!(plan.method(), Method::Dense);
    let sums = reference::conv2d(&shape, &images, &HostCsr::full(shape.filter_size(), &weights));
    let (mut error, mut norm) = (0.0_f64, 0.0_f64);
    for (found, sum) in forward(&plan, &gpu().upload(&images)?)?.into_iter().zip(sums) {
        (error, norm) = (error.hypot(f64::from(found) - sum.value), norm.hypot(sum.value));
    }
    Ok(error / norm)
}

/// Runs `check` with the options for a tiling of warps, and for one of warpgroups.
fn by_both_engines(check: impl Fn(Options) -> Result<()>) -> Result<()> {
    check(dense().kernel("dense_sweep_split_small"))?;
    on(hopper(), || check(dense().kernel("dense_sweep_split_stem")))
}

#[test]
fn f32_keeps_its_accuracy_at_every_scale() -> Result<()> {
    // In the last two, half of the small factors are subnormal.
    let changes: [(Changes, f64); _] = [
        ([|x| x, |w| w], 1e-6),
        ([f32::abs, f32::abs], 1e-6),
        ([|x| x * f32::MAX, |w| w * 1e-36], 1e-6),
        ([|x| x * 2.0 * f32::MIN_POSITIVE, |w| w * f32::MAX], 2e-6),
        ([|x| x * f32::MAX, |w| w * 2.0 * f32::MIN_POSITIVE], 2e-6),
    ];
    by_both_engines(|options| {
        for (change, bound) in changes {
            let error = relative_error(options, change)?;
            println!("relative error {error:.2e}");
            assert!(error < bound, "{error:e}");
        }
        Ok(())
    })
}

/// Each of `weights` times each of `pixels`.
fn products(options: Options, weights: &[f32], pixels: &[f32]) -> Result<Vec<f32>> {
    let shape = Geometry::new([1, 1, 1, pixels.len()], [weights.len(), 1, 1]).check()?;
    let plan = gpu().conv2d_with(&shape, &gpu().upload(weights)?, options)?;
    assert_eq!(plan.method(), Method::Dense);
    forward(&plan, &gpu().upload(pixels)?)
}

#[test]
fn one_f32_product_is_close_from_the_smallest_factors_to_the_largest() -> Result<()> {
    let rng = &mut Rng::with_seed(4);
    let mut draw = |exponents: [u32; 3]| -> Vec<f32> {
        let edges = [0, 1, 0x1FFF, 0x2001, 0x3FFF, 0x7F_FFFF];
        let fractions: Vec<_> =
            edges.into_iter().chain((0..30).map(|_| rng.u32(..1 << 23))).collect();
        exponents
            .iter()
            .flat_map(|exponent| {
                fractions.iter().map(move |fraction| f32::from_bits(exponent << 23 | fraction))
            })
            .collect()
    };
    let (small, large) = (draw([1, 3, 100]), draw([154, 250, 254]));
    by_both_engines(|options| {
        for (weights, pixels) in [(&small, &large), (&large, &small)] {
            let pairs = weights.iter().flat_map(|&w| pixels.iter().map(move |&x| (w, x)));
            for (found, (w, x)) in products(options, weights, pixels)?.into_iter().zip(pairs) {
                let error = (f64::from(found) / (f64::from(w) * f64::from(x)) - 1.0).abs();
                let bound = if w.min(x) < 4.0 * f32::MIN_POSITIVE { 3.5e-6 } else { 2.2e-6 };
                assert!(error < bound, "{found:e} for {w:e} * {x:e}");
            }
        }
        Ok(())
    })
}

/// Both factors have the largest remainders, which are scaled up.
#[test]
fn f32_products_near_the_largest_value_stay_finite() -> Result<()> {
    let (weight, pixel) = (f32::from_bits(0x3F80_0001), f32::from_bits(0x7F7E_0001));
    let pixels = [pixel, f32::from_bits(0x7F00_0001), f32::from_bits(0x7F00_3FFF)];
    assert!(pixel > 0.99 * f32::MAX);
    by_both_engines(|options| {
        for (found, pixel) in products(options, &[weight], &pixels)?.into_iter().zip(pixels) {
            assert!((found / (weight * pixel) - 1.0).abs() < 2.2e-6, "{found:e}");
        }
        Ok(())
    })
}

#[test]
fn tf32_is_had_by_asking() -> Result<()> {
    let error = relative_error(dense().tf32(), [|x| x * f32::MAX, |w| w * 1e-30])?;
    assert!((1e-4..4e-4).contains(&error), "{error:e}");
    let shape = tiled_shapes()[0];
    let plan = gpu().conv2d_with(
        &shape,
        &gpu().upload(&vec![0.5_f32; shape.filter_len()])?,
        dense().tf32(),
    )?;
    assert!(
        forward(&plan, &gpu().upload(&vec![3.0; shape.input_len()])?)?
            .iter()
            .all(|&sum| sum == 60.0)
    );
    convolve::<f16>(&tiled_shapes()[3], dense().tf32(), 1)?;
    convolve::<bf16>(&tiled_shapes()[3], dense().tf32(), 2)
}

#[test]
fn infinities_keep_their_sign_and_every_nan_survives() -> Result<()> {
    let check = |options: Options, finite: &[f32]| {
        let wild = [
            f32::INFINITY,
            f32::NEG_INFINITY,
            f32::from_bits(0x7F80_0001),
            f32::from_bits(u32::MAX),
        ];
        let others = [&wild, finite].concat();
        for (weights, pixels) in [(&wild[..], &others[..]), (&others, &wild)] {
            let exact: Vec<_> =
                weights.iter().flat_map(|w| pixels.iter().map(move |x| w * x)).collect();
            assert_eq!(format!("{:?}", products(options, weights, pixels)?), format!("{exact:?}"));
        }
        Ok(())
    };
    let finite = [
        f32::from_bits(1),
        0.0,
        2.0,
        -0.5,
        12_345.678,
        -0.999_999_9e30,
        f32::MAX,
        -f32::MIN_POSITIVE,
    ];
    by_both_engines(|options| check(options, &finite))?;
    // TF32 rounds the first to zero.
    check(dense().tf32(), &finite[1..])
}

#[test]
fn the_plan_chooses_by_cost_and_not_by_storage() -> Result<()> {
    let layer = Geometry::new([32, 128, 28, 28], [128, 3, 3]).padding([1, 1]);
    let (h100, rng) = (gpu().with_multiprocessors(132), &mut Rng::with_seed(3));
    let choose = |geometry: Geometry, zeros, rng: &mut Rng| -> Result<Method> {
        let shape = geometry.check()?;
        let weights = random::<f32>(rng, shape.filter_len(), zeros);
        let method = h100.conv2d(&shape, &h100.upload(&weights)?)?.method();
        let stored = HostCsr::from_dense(shape.filter_size(), &weights).upload(&h100)?;
        assert_eq!(h100.conv2d(&shape, &stored)?.method(), method);
        Ok(method)
    };
    assert_eq!(choose(layer, 0.3, rng)?, Method::Dense);
    assert_eq!(choose(layer, 0.97, rng)?, Method::Direct);
    assert_ne!(choose(layer.groups(128), 0.0, rng)?, Method::Dense);
    Ok(())
}

/// Tiles would be a little quicker here, with 400 MB of packed weights for a filter of 4 MB.
#[test]
fn many_groups_of_one_row_are_not_packed_for_tiles() -> Result<()> {
    let geometry = Geometry::new([32, 1 << 12, 1, 1], [1 << 20, 1, 1]).groups(1 << 12);
    // So much padding makes the sparse method slow.
    let shape = geometry.stride([2, 2]).padding([40, 40]).check()?;
    let (h100, weights) = (gpu().with_multiprocessors(132), vec![1.0_f32; shape.filter_len()]);
    let filter = HostCsr::full(shape.filter_size(), &weights).upload(&h100)?;
    assert_eq!(h100.conv2d_backward(&shape, &filter)?.method(), Method::Scalar);
    Ok(())
}
