//! The scalar kernels, on layers with several ladders and long chains.

use warpsmith::conv::{Geometry, Method, Options};
use warpsmith::{Result, bf16, f16};
use warpsmith_kernels::conv::scalar::sums::scalar_gradient;
use warpsmith_kernels::conv::scalar::sweep::scalar_sweep;

use crate::backward::differentiate;
use crate::common::{gpu, on};
use crate::inputs::symbols;
use crate::plan::{convolve, spoil};
use crate::reference::Real;

fn layers() -> [Geometry; 6] {
    [
        Geometry::new([3, 6, 19, 5], [6, 7, 2]).padding([3, 1]).groups(6),
        Geometry::new([2, 4, 41, 6], [10, 9, 4]).stride([2, 3]).padding([4, 2]).groups(2),
        Geometry::new([2, 3, 61, 4], [2, 5, 2]).stride([2, 1]).dilation([3, 2]).padding([5, 0]),
        Geometry::new([2, 3, 1, 700], [3, 1, 5]).stride([1, 2]).padding([0, 2]).groups(3),
        Geometry::new([9, 2, 70, 3], [5, 1, 3]).stride([3, 1]).padding([2, 1]),
        Geometry::new([2, 5, 1, 30], [5, 1, 4]).padding([0, 3]).groups(5),
    ]
}

fn scalar(symbol: &'static str) -> Options {
    Options::new().method(Method::Scalar).kernel(symbol)
}

/// Checks each instance that the kernels list, so it fails for one that the host does not.
fn check<T: Real>(kind: &str, seed: u64) -> Result<()> {
    let shape = layers()[seed as usize].check()?;
    let filter = gpu().upload(&vec![T::from_f64(1.0); shape.filter_len()])?;
    let sweeps = [scalar_sweep::<T>().symbol().unwrap()];
    for (symbol, later) in sweeps.iter().zip((10..).step_by(30)) {
        convolve::<T>(&shape, scalar(symbol), seed + later)?;
        spoil::<T>(&shape, scalar(symbol), seed)?;
    }
    for symbol in sweeps.into_iter().chain(symbols(scalar_gradient::<f32, 1>(), kind)) {
        // The kernel for single weights is left out: it is the same under any options.
        let backward =
            format!("{:?}", gpu().conv2d_backward_with(&shape, &filter, scalar(symbol))?);
        assert!(
            backward.split("of_entries").next().unwrap().contains(&format!("{symbol:?}")),
            "{symbol}"
        );
        differentiate::<T>(&shape, scalar(symbol), seed)?;
    }
    Ok(())
}

#[test]
fn every_scalar_kernel_is_right() -> Result<()> {
    let small = Box::leak(Box::new(gpu().with_multiprocessors(1)));
    (0..6).try_for_each(|seed| {
        check::<f32>("f32", seed)?;
        on(small, || check::<f16>("f16", seed))
    })?;
    check::<f64>("f64", 0)?;
    check::<bf16>("bf16", 0)
}

#[test]
fn a_nan_spoils_the_gradients_of_the_taps_that_read_it_and_no_others() -> Result<()> {
    let shape = Geometry::new([1, 1, 5, 4], [1, 3, 3]).check()?;
    let mut pixels = [1.0_f32; 20];
    pixels[19] = f32::NAN;
    let (images, gradient) = (gpu().upload(&pixels)?, gpu().upload(&[1.0; 6])?);
    for kernel in ["scalar_gradient_f32_3", "column_gradient_f32_4_3"] {
        let backward = gpu().conv2d_backward_with(&shape, &gpu().zeros(9)?, scalar(kernel))?;
        let mut found = gpu().zeros(9)?;
        backward.filter_gradient(&images, &gradient, &mut found)?;
        let found = gpu().download(&found)?;
        assert!(found[..8] == [6.0; 8] && found[8].is_nan(), "{found:?}");
    }
    Ok(())
}

#[test]
fn blocks_share_the_sums_of_a_bias() -> Result<()> {
    for plane in [[50, 44], [7, 3]] {
        let shape =
            Geometry::new([12_000 / (plane[0] * plane[1]), 1, plane[0], plane[1]], [3, 1, 1])
                .check()?;
        // Small whole numbers add exactly, in any order.
        let values: Vec<_> = (0..shape.output_len()).map(|i| (i * i % 11) as f32).collect();
        let sums =
            [0, 1, 2].map(|k| crate::reference::bias_gradient(&shape, &values, k).value as f32);
        let backward = gpu().with_multiprocessors(132).conv2d_backward(&shape, &gpu().zeros(3)?)?;
        let mut found = gpu().zeros(3)?;
        backward.bias_gradient(&gpu().upload(&values)?, &mut found)?;
        assert_eq!(gpu().download(&found)?, sums);
    }
    Ok(())
}
