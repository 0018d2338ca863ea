//! Strided data gradients on tiles: phases that share a launch, and zeros that are written with the sums.

use fastrand::Rng;
use warpsmith::conv::{Geometry, Options};
use warpsmith::{Result, f16};
use warpsmith_kernels::conv::Divisor;
use warpsmith_kernels::conv::dense::schedule::Schedule;

use crate::common::{gpu, hopper, on};
use crate::dense::dense;
use crate::inputs::Offset;
use crate::reference::{HostCsr, Real, compare, data_gradient, random};

/// Checks the data gradient by the kernel `symbol`, into poisoned targets that start after so many `skips`.
fn check<T: Real>(
    symbol: &'static str,
    geometry: Geometry,
    options: Options,
    skips: &[usize],
) -> Result<()> {
    let (shape, rng) = (geometry.check()?, &mut Rng::with_seed(1));
    let [w, dy] = [shape.filter_len(), shape.output_len()].map(|len| random::<T>(rng, len, 0.0));
    let mut sums = data_gradient(&shape, &dy, &HostCsr::full(shape.filter_size(), &w));
    sums.iter_mut().for_each(|sum| sum.on_tensor_cores::<T>(options == options.tf32()));
    on(hopper(), || {
        let device = gpu().with_multiprocessors(24);
        let backward =
            device.conv2d_backward_with(&shape, &gpu().upload(&w)?, options.kernel(symbol))?;
        assert!(format!("{backward:?}").contains(symbol));
        for &skip in skips {
            let mut found = Offset::poisoned(shape.input_len(), skip);
            backward.data_gradient(&gpu().upload(&dy)?, found.view_mut())?;
            assert_eq!(compare(&found.download()?, &sums), Ok(()), "{symbol}, {shape:?}, {skip}");
        }
        Ok(())
    })
}

/// There are 4, 3 and 6 phases. Those of the first differ in size, and are so deep that blocks share their tiles.
#[test]
fn phases_share_a_launch() -> Result<()> {
    let layers = [
        Geometry::new([1, 3, 9, 7], [384, 3, 3]).stride([2, 2]).padding([1, 1]),
        Geometry::new([2, 4, 3, 10], [16, 1, 4]).stride([1, 3]).groups(2),
        Geometry::new([1, 3, 8, 9], [8, 2, 3]).stride([2, 3]),
    ];
    layers.into_iter().try_for_each(|layer| {
        check::<f32>("dense_sweep_split_flat", layer, dense(), &[0])?;
        check::<f16>("dense_sweep_f16_deep_patch", layer, dense(), &[0])
    })
}

/// Only even sides and an aligned target let the tiles write the zeros.
#[test]
fn pixels_that_a_stride_skips_become_zero() -> Result<()> {
    [[8, 12], [7, 12], [8, 11]].into_iter().try_for_each(|[height, width]| {
        let layer = Geometry::new([1, 37, height, width], [8, 1, 1]).stride([2, 2]);
        check::<f32>("dense_sweep_split_flat", layer, dense(), &[0, 1])?;
        check::<f32>("dense_sweep_tf32_square_stream", layer, dense().tf32(), &[0])?;
        check::<f64>("dense_sweep_f64_sm90_flat_stream", layer, dense(), &[0])?;
        check::<f16>("dense_sweep_f16_flat_pixels", layer, dense(), &[0, 1])
    })
}

/// A phase of few long shares runs beside one of many whole tiles, whose block numbers would wrap its stages around.
#[test]
fn blocks_past_the_end_of_a_phase_take_nothing() {
    let schedule =
        Schedule { share: Divisor::new(1 << 14), total: 20_000, ..bytemuck::Zeroable::zeroed() };
    assert_eq!(schedule.stretch(1), 1 << 14..20_000);
    assert!([2, 1 << 18, u32::MAX].iter().all(|&block| schedule.stretch(block).is_empty()));
}
