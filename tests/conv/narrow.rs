//! The kernels that stage patches of narrow layers.

use std::sync::LazyLock;

use fastrand::Rng;
use warpsmith::conv::{Geometry, Method, Options, Shape};
use warpsmith::{Gpu, Result, bf16, f16};
use warpsmith_kernels::conv::narrow::columns::column_sweep;
use warpsmith_kernels::conv::narrow::sums::column_gradient;

use crate::common::{gpu, on, poisoned};
use crate::inputs::{Offset, symbols};
use crate::plan::{convolve, spoil};
use crate::reference::{self, HostCsr, Real, compare, random};

/// A window, and the stride and the dilation along both sides.
type Kind = ([usize; 2], usize, usize);

/// A few groups of few channels. Half of all layers have any padding, and the rest rows of whole vectors.
fn layer(rng: &mut Rng, (window, stride, dilation): Kind) -> Shape {
    let draw = || {
        let [channels, filters] = rng.choice([[1, 1], [1, 2], [2, 3], [4, 4], [9, 3], [3, 10]])?;
        let (groups, is_row) =
            (rng.usize(1..=10 / channels.max(filters)), window[0] == 1 && rng.bool());
        let (h, mut w) =
            if is_row { (1, rng.usize(1..300)) } else { (rng.usize(1..17), rng.usize(1..40)) };
        let mut padding =
            window.map(|side| [(); 2].map(|()| rng.usize(..=side - usize::from(is_row))));
        if rng.bool() {
            w = w.next_multiple_of(4 * stride);
            padding = window.map(|side| [side / 2 * dilation, (side - 1) / 2 * dilation]);
        }
        let geometry = Geometry::new(
            [rng.usize(1..4), groups * channels, h, w],
            [groups * filters, window[0], window[1]],
        );
        geometry
            .padding_per_side(padding)
            .stride([stride; 2])
            .dilation([dilation; 2])
            .groups(groups)
            .check()
            .ok()
    };
    std::iter::repeat_with(draw).flatten().next().unwrap()
}

/// Runs `check` under the kernel `symbol`, on so many layers of each kind. Every other one is planned for a small GPU.
fn each_layer(
    symbol: &'static str,
    kinds: &[Kind],
    count: usize,
    check: fn(&Shape, Options, &str, u64) -> Result<()>,
) -> Result<()> {
    static SMALL: LazyLock<Gpu> = LazyLock::new(|| gpu().with_multiprocessors(1));
    let (rng, options) = (
        &mut Rng::with_seed(symbol.bytes().map(u64::from).sum()),
        Options::new().method(Method::Scalar).kernel(symbol),
    );
    kinds.iter().flat_map(|&kind| std::iter::repeat_n(kind, count)).enumerate().try_for_each(
        |(i, kind)| {
            let (shape, seed) = (layer(rng, kind), rng.u64(..));
            on(if i % 2 == 0 { &SMALL } else { gpu() }, || check(&shape, options, symbol, seed))
        },
    )
}

/// Random values, at an aligned address or an odd one. Half the time the last is infinite.
fn operand<T: Real>(rng: &mut Rng, len: usize, may_spoil: bool) -> Result<(Vec<T>, Offset<T>)> {
    let mut values = random(rng, len, 0.0);
    if may_spoil && rng.bool() {
        values[len - 1] = T::from_f64(f64::INFINITY);
    }
    let array = Offset::upload(&values, [0, 0, 1, 2][rng.usize(..4)])?;
    Ok((values, array))
}

fn sweeps<T: Real>(shape: &Shape, options: Options, symbol: &str, seed: u64) -> Result<()> {
    convolve::<T>(shape, options, seed)?;
    spoil::<T>(shape, options, seed)?;

    let rng = &mut Rng::with_seed(seed);
    let (weights, filter) = operand::<T>(rng, shape.filter_len(), false)?;
    let (values, gradient) = operand::<T>(rng, shape.output_len(), true)?;
    let plan = gpu().conv2d_with(shape, filter.view(), options)?;
    let backward = gpu().conv2d_backward_with(shape, filter.view(), options)?;
    assert!(
        [format!("{plan:?}"), format!("{backward:?}")]
            .iter()
            .all(|it| it.contains(&format!("{symbol:?}"))),
        "{shape:?}"
    );
    let mut found = poisoned(shape.input_len());
    backward.data_gradient(gradient.view(), &mut found)?;
    let sums =
        reference::data_gradient(shape, &values, &HostCsr::full(shape.filter_size(), &weights));
    assert_eq!(compare(&gpu().download(&found)?, &sums), Ok(()), "{symbol}, {shape:?}, {seed}");
    Ok(())
}

fn correlates<T: Real>(shape: &Shape, options: Options, symbol: &str, seed: u64) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let (pixels, images) = operand::<T>(rng, shape.input_len(), true)?;
    let (values, gradient) = operand::<T>(rng, shape.output_len(), false)?;
    let backward =
        gpu().conv2d_backward_with(shape, &gpu().zeros::<T>(shape.filter_len())?, options)?;
    assert!(format!("{backward:?}").contains(&format!("{symbol:?}")), "{symbol}, {shape:?}");
    let mut found = poisoned(shape.filter_len());
    backward.filter_gradient(images.view(), gradient.view(), &mut found)?;
    let sums: Vec<_> =
        (0..found.len()).map(|i| reference::weight_gradient(shape, &pixels, &values, i)).collect();
    assert_eq!(compare(&gpu().download(&found)?, &sums), Ok(()), "{symbol}, {shape:?}, {seed}");
    Ok(())
}

const SWEEPS: &[Kind] = &[
    ([3, 3], 1, 1),
    ([1, 5], 1, 1),
    ([7, 7], 1, 1),
    ([3, 3], 2, 1),
    ([9, 2], 2, 1),
    ([2, 3], 1, 2),
    ([3, 2], 2, 2),
];

#[test]
fn banded_products_are_right_and_spoil_only_what_they_read() -> Result<()> {
    each_layer("banded_sweep_f16", SWEEPS, 4, sweeps::<f16>)?;
    each_layer("banded_sweep_bf16", SWEEPS, 1, sweeps::<bf16>)
}

#[test]
fn columns_are_right_and_spoil_only_what_they_read() -> Result<()> {
    let kernel = column_sweep::<f32, 4, 7, 3>();
    symbols(kernel, "f32")
        .into_iter()
        .try_for_each(|it| each_layer(it, SWEEPS, 1, sweeps::<f32>))?;
    symbols(kernel, "f64").into_iter().try_for_each(|it| each_layer(it, SWEEPS, 1, sweeps::<f64>))
}

#[test]
fn shifted_products_give_the_filters_gradient() -> Result<()> {
    let kernels: [(_, &[Kind]); _] = [
        ("shifted_gradient_1_4", &[([1, 5], 1, 1), ([1, 8], 1, 1)]),
        ("shifted_gradient_3_2", &[([3, 3], 1, 1), ([3, 3], 2, 1), ([2, 4], 2, 1)]),
        ("shifted_gradient_7_4", &[([7, 7], 1, 1), ([5, 2], 1, 1)]),
    ];
    kernels.into_iter().try_for_each(|(symbol, kinds)| {
        each_layer(symbol, kinds, 4, correlates::<f16>)?;
        each_layer(symbol, kinds, 1, correlates::<bf16>)
    })
}

#[test]
fn columns_give_the_filters_gradient() -> Result<()> {
    let (kernel, kinds) = (
        column_gradient::<f32, 4, 3>(),
        &[([3, 3], 1, 1), ([1, 8], 1, 1), ([7, 5], 1, 1), ([5, 3], 2, 1)],
    );
    symbols(kernel, "f32")
        .into_iter()
        .try_for_each(|it| each_layer(it, kinds, 2, correlates::<f32>))?;
    symbols(kernel, "f64")
        .into_iter()
        .try_for_each(|it| each_layer(it, kinds, 1, correlates::<f64>))
}

#[test]
fn long_steps_unequal_sides_and_wide_padding_are_right() -> Result<()> {
    let layer =
        |window: [usize; 2]| Geometry::new([2, 4, 23, 18], [6, window[0], window[1]]).groups(2);
    let scalar = |symbol| Options::new().method(Method::Scalar).kernel(symbol);
    for (seed, geometry) in (0..).zip([
        layer([5, 3]).stride([4, 3]).padding([2, 1]),
        layer([3, 4]).stride([3, 1]).dilation([2, 1]).padding([31, 0]),
        layer([4, 2]).stride([4, 2]).dilation([2, 1]).padding_per_side([[0, 9], [31, 2]]),
    ]) {
        convolve::<f32>(&geometry.check()?, scalar("column_sweep_f32_4_7_3"), seed)?;
        correlates::<f32>(
            &geometry.check()?,
            scalar("column_gradient_f32_4_3"),
            "column_gradient_f32_4_3",
            seed,
        )?;
    }
    let shape = layer([3, 3]).stride([1, 2]).dilation([3, 5]).padding([7, 31]).check()?;
    sweeps::<f32>(&shape, scalar("column_sweep_f32_1_14_7"), "column_sweep_f32_1_14_7", 3)?;
    let shape = layer([3, 3]).dilation([3, 5]).padding([31, 12]).check()?;
    sweeps::<f16>(&shape, scalar("banded_sweep_f16"), "banded_sweep_f16", 4)?;
    let shape = layer([3, 3]).padding([9, 31]).check()?;
    correlates::<f16>(&shape, scalar("shifted_gradient_3_2"), "shifted_gradient_3_2", 5)
}
