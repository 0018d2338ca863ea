//! The filter gradient whose windows are held in registers, and the joins of shared tiles.

use fastrand::Rng;
use proptest::prelude::*;
use warpsmith::conv::{Backward, Geometry, Options, Shape};
use warpsmith::{Gpu, Result, bf16, f16};
use warpsmith_kernels::conv::dense::held::held_gradient;
use warpsmith_kernels::conv::dense::precision::Split;

use crate::common::{gpu, hopper, on, seeded};
use crate::dense::dense;
use crate::hostile::stretched;
use crate::inputs::{Offset, shapes, symbols};
use crate::reference::{Real, compare, random, weight_gradient};

const WINDOWS: &str = "held_gradient_f16_3_1_false";
const POINTWISE: &str = "held_gradient_f16_1_2_true";

fn is_planned<T: Real>(backward: &Backward<T>, symbol: &str) -> bool {
    format!("{backward:?}").contains(&format!("{symbol:?}"))
}

/// Checks the gradients of the filter and of a few of its weights, from images and a gradient that
/// start so many elements into their arrays. It says whether the kernel of the `options` was planned.
fn check<T: Real>(
    device: &Gpu,
    shape: &Shape,
    (options, symbol): (Options, &'static str),
    skips: [usize; 2],
) -> Result<bool> {
    let rng = &mut Rng::with_seed(shape.input_len() as u64);
    let [x, dy] = [shape.input_len(), shape.output_len()].map(|len| random::<T>(rng, len, 0.0));
    let filter = random::<T>(rng, shape.filter_len(), 0.9);
    let backward =
        device.conv2d_backward_with(shape, &device.upload(&filter)?, options.kernel(symbol))?;
    let mut whole: Vec<_> = (0..filter.len()).map(|i| weight_gradient(shape, &x, &dy, i)).collect();
    whole.iter_mut().for_each(|sum| sum.on_tensor_cores::<T>(options == options.tf32()));
    let some: Vec<_> =
        (0..filter.len()).filter(|&i| filter[i].is_nonzero()).map(|i| whole[i]).collect();

    let (images, gradient) = (Offset::upload(&x, skips[0])?, Offset::upload(&dy, skips[1])?);
    let (mut weights, mut values) =
        (Offset::poisoned(whole.len(), 1), Offset::poisoned(some.len(), 1));
    backward.filter_gradient(images.view(), gradient.view(), weights.view_mut())?;
    assert_eq!(compare(&weights.download()?, &whole), Ok(()), "{symbol}: {shape:?}");
    backward.values_gradient(images.view(), gradient.view(), values.view_mut())?;
    assert_eq!(compare(&values.download()?, &some), Ok(()), "{symbol}: {shape:?}");
    Ok(is_planned(&backward, symbol))
}

/// Checks each instance on ragged tiles that are whole, two each way, on deep ones that blocks share,
/// and on planes of half units.
fn check_all<T: Real>(precision: &str, options: Options) -> Result<()> {
    for symbol in symbols(held_gradient::<Split, 2, 2, false>(), precision) {
        let layers = match symbol.ends_with("true") {
            false => [
                (4, Geometry::new([1, 33, 3, 4], [261, 2, 3]).padding([1, 1])),
                (5, Geometry::new([7, 6, 8, 9], [10, 2, 2]).padding([1, 0]).groups(2)),
                (1, Geometry::new([5, 2, 6, 6], [70, 2, 2]).padding([1, 1]).dilation([2, 2])),
            ],
            true => [
                (4, Geometry::new([1, 69, 3, 7], [133, 1, 1])),
                (5, Geometry::new([17, 6, 9, 8], [10, 1, 1]).groups(2)),
                (1, Geometry::new([5, 20, 6, 6], [70, 1, 1])),
            ],
        };
        for (multiprocessors, geometry) in layers {
            let (device, shape) =
                (hopper().with_multiprocessors(multiprocessors), geometry.check()?);
            assert!(on(hopper(), || check::<T>(&device, &shape, (options, symbol), [0, 0]))?);
        }
    }
    Ok(())
}

#[test]
fn every_instance_for_4_bytes_is_right() -> Result<()> {
    check_all::<f32>("split", dense())?;
    check_all::<f32>("tf32", dense().tf32())
}

#[test]
fn every_instance_for_2_bytes_is_right_in_both_types() -> Result<()> {
    check_all::<f16>("f16", dense())?;
    check_all::<bf16>("f16", dense())
}

#[test]
fn arrays_that_are_not_aligned_are_flattened() -> Result<()> {
    let shape = Geometry::new([3, 10, 4, 6], [7, 1, 1]).check()?;
    for (symbol, skips) in [
        (POINTWISE, [8, 0]),
        (POINTWISE, [4, 0]),
        (POINTWISE, [0, 1]),
        (WINDOWS, [1, 0]),
        (WINDOWS, [0, 4]),
    ] {
        assert!(on(hopper(), || check::<f16>(gpu(), &shape, (dense(), symbol), skips))?);
    }
    Ok(())
}

/// Stretches begin and end within tiles, and the last tile has more blocks than one thread adds.
#[test]
fn blocks_share_tiles_unevenly_and_in_teams() -> Result<()> {
    for (multiprocessors, geometry) in [
        (2, Geometry::new([9, 6, 12, 16], [6, 2, 1]).groups(3)),
        (11, Geometry::new([11, 1, 24, 16], [2, 2, 1])),
    ] {
        let (device, shape) = (hopper().with_multiprocessors(multiprocessors), geometry.check()?);
        assert!(on(hopper(), || check::<f16>(&device, &shape, (dense(), WINDOWS), [0, 0]))?);
    }
    Ok(())
}

/// One block sums all 3000 products, so the chain of remainders is long.
#[test]
fn f32_keeps_its_accuracy_and_its_infinities() -> Result<()> {
    let shape = Geometry::new([3, 4, 25, 41], [4, 1, 2]).check()?;
    let (device, rng) = (hopper().with_multiprocessors(1), &mut Rng::with_seed(3));
    let options = dense().kernel("held_gradient_split_2_2_false");
    let backward = device.conv2d_backward_with(&shape, &device.zeros::<f32>(32)?, options)?;
    for scale in [1.0, 2_f32.powi(-120), 2_f32.powi(110)] {
        let [mut x, dy] = [(shape.input_len(), scale), (shape.output_len(), 1.0)]
            .map(|(len, scale)| (0..len).map(|_| scale * (0.5 + rng.f32())).collect::<Vec<_>>());
        x[0] = f32::NEG_INFINITY;
        let mut found = device.zeros(32)?;
        backward.filter_gradient(&device.upload(&x)?, &device.upload(&dy)?, &mut found)?;
        for (i, found) in device.download(&found)?.into_iter().enumerate() {
            let (found, exact) = (f64::from(found), weight_gradient(&shape, &x, &dy, i).value);
            assert!(found == exact || (found / exact - 1.0).abs() < 1e-6, "{i}: {found}, {exact}");
        }
    }
    Ok(())
}

#[test]
fn the_sides_of_a_window_add_up_to_32_at_most() -> Result<()> {
    for (window, is_held) in [([1, 31], true), ([31, 1], true), ([2, 31], false)] {
        let shape = Geometry::new([1, 1, 3, 3], [2, window[0], window[1]])
            .padding(window.map(|side| side / 2))
            .check()?;
        assert_eq!(
            on(hopper(), || check::<f16>(gpu(), &shape, (dense(), WINDOWS), [0, 0]))?,
            is_held
        );
    }
    Ok(())
}

#[test]
fn flat_lines_keep_to_the_workspace() -> Result<()> {
    let shape = Geometry::new([8, 16, 7, 7], [16, 3, 3]).padding([1, 1]).check()?;
    let filter = hopper().upload(&vec![f16::ONE; shape.filter_len()])?;
    let bytes = 2 * 16 * (8 * 7 * 7_usize).next_multiple_of(64);
    for (limit, fits) in [(bytes, true), (bytes - 1, false)] {
        let options = dense().kernel(WINDOWS).workspace_bytes(limit);
        assert_eq!(
            is_planned(&hopper().conv2d_backward_with(&shape, &filter, options)?, WINDOWS),
            fits
        );
    }
    Ok(())
}

/// Planes of half units make flattening the quicker way here, even for aligned arrays.
#[test]
fn the_first_call_on_aligned_arrays_allocates_nothing() -> Result<()> {
    let shape = Geometry::new([128, 8, 6, 6], [8, 1, 1]).check()?;
    let device = hopper().with_multiprocessors(1);
    let backward = device.conv2d_backward(&shape, &device.zeros::<f16>(64)?)?;
    let (ones, mut found) = (device.upload(&vec![f16::ONE; shape.input_len()])?, device.zeros(64)?);
    let planned = format!("{backward:?}");
    backward.filter_gradient(&ones, &ones, &mut found)?;
    assert!(format!("{backward:?}") == planned, "a buffer of the plan has changed");
    assert_eq!(device.download(&found)?, [f16::from_f32(128.0 * 36.0); 64]);
    Ok(())
}

#[test]
fn host_threads_share_the_flat_lines() -> Result<()> {
    let shape = Geometry::new([2, 3, 5, 5], [4, 3, 3]).check()?;
    let device = hopper();
    let backward = &device.conv2d_backward_with(
        &shape,
        &device.zeros::<f16>(108)?,
        dense().kernel(WINDOWS),
    )?;
    let images = &device.upload(&[f16::ONE; 150])?;
    std::thread::scope(|scope| {
        for value in [1.0, 2.0, 3.0] {
            scope.spawn(move || {
                let gradient = device.upload(&[f16::from_f32(value); 72]).unwrap();
                let mut found = device.zeros(108).unwrap();
                for _ in 0..4 {
                    backward.filter_gradient(images, &gradient, &mut found).unwrap();
                    assert_eq!(
                        device.download(&found).unwrap(),
                        [f16::from_f32(18.0 * value); 108]
                    );
                }
            });
        }
    });
    Ok(())
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn windows_and_flat_lines_take_any_geometry(shape in shapes(), seed: u64) {
        let far = stretched(&mut Rng::with_seed(seed));
        let point = Geometry { window: [1, 1], ..*shape }.check()?;
        on(hopper(), || -> Result<()> {
            assert!(check::<f16>(gpu(), &shape, (dense(), WINDOWS), [1, 1])?);
            assert!(check::<f16>(gpu(), &point, (dense(), POINTWISE), [0, 0])?);
            // Those beyond its reach take the scalar kernel.
            check::<f16>(gpu(), &far, (dense(), WINDOWS), [0, 0]).map(drop)
        })?;
    }
}
