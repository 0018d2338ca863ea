//! The gradients of the images, the filter and the bias.

use fastrand::Rng;
use proptest::prelude::*;
use warpsmith::conv::{Csr, Geometry, Method, Operand, Options, Shape};
use warpsmith::{Result, ViewMut, f16};

use crate::common::{assert_refused, gpu, poisoned, seeded, vectors};
use crate::dense::tiled_shapes;
use crate::inputs::{Offset, awkward_shapes, shapes, untidy};
use crate::plan::forward;
use crate::reference::{self, HostCsr, Real, Sum, compare, random};

/// What `write` leaves in a poisoned array that starts at an odd address.
fn output<T: Real>(len: usize, write: impl FnOnce(ViewMut<T>) -> Result<()>) -> Result<Vec<T>> {
    let mut array = Offset::poisoned(len, 1);
    write(array.view_mut())?;
    array.download()
}

/// A random matrix, which the device holds dense or as an untidy CSR one.
struct Matrix<T: Real> {
    values: Vec<T>,
    dense: Offset<T>,
    csr: Option<Csr<T>>,
}

impl<T: Real> Matrix<T> {
    fn new(rng: &mut Rng, size: [usize; 2]) -> Result<Self> {
        let sparse = (rng.u8(..3) == 0).then(|| untidy::<T>(rng, size));
        let values =
            sparse.as_ref().map_or_else(|| random(rng, size[0] * size[1], 0.1), HostCsr::to_dense);
        let csr = sparse.map(|sparse| sparse.upload(gpu())).transpose()?;
        Ok(Self { dense: Offset::upload(&values, rng.usize(..2))?, values, csr })
    }

    fn operand(&self) -> Operand<'_, T> {
        self.csr.as_ref().map_or_else(|| self.dense.view().into(), Operand::from)
    }
}

pub fn differentiate<T: Real>(shape: &Shape, options: Options, seed: u64) -> Result<()> {
    let (rng, plane) = (&mut Rng::with_seed(seed), shape.output()[0] * shape.output()[1]);
    let images = Matrix::<T>::new(rng, shape.input_size())?;
    let gradient = Matrix::<T>::new(rng, [shape.batch, shape.filters * plane])?;
    let mut backward = gpu().conv2d_backward_with(
        shape,
        Matrix::new(rng, shape.filter_size())?.operand(),
        options,
    )?;
    // New values, in eighths so that duplicates add exactly, and of one sign so that they don't cancel.
    let mut filter = HostCsr::download(gpu(), backward.filter())?;
    filter.values.fill_with(|| T::from_f64(f64::from(rng.u8(..9)) / 8.0));
    backward.update_values(&gpu().upload(&filter.values)?)?;
    let check = |what: &str, found: Vec<T>, mut sums: Vec<Sum>| {
        if options != Options::new().method(Method::Scalar) {
            sums.iter_mut().for_each(|sum| sum.on_tensor_cores::<T>(false));
        }
        assert_eq!(compare(&found, &sums), Ok(()), "{what}: {shape:?}, {options:?}, {seed}");
    };

    let (x, dy, weights) = (&images.values, &gradient.values, filter.to_dense());
    let planes = (0..shape.batch).flat_map(|n| (0..shape.channels).map(move |c| [n, c]));
    let sums = planes.flat_map(|plane| reference::data_gradient_plane(shape, dy, &weights, plane));
    let (images, gradient) = (images.operand(), gradient.operand());
    check("data", output(x.len(), |out| backward.data_gradient(gradient, out))?, sums.collect());

    let whole: Vec<_> =
        (0..weights.len()).map(|i| reference::weight_gradient(shape, x, dy, i)).collect();
    let places = (0..shape.filters)
        .flat_map(|k| filter.row(k).map(move |(j, _)| k * filter.size[1] + j as usize));
    let sums: Vec<_> = places.map(|place| whole[place]).collect();
    check(
        "values",
        output(sums.len(), |out| backward.values_gradient(images, gradient, out))?,
        sums,
    );
    check(
        "filter",
        output(whole.len(), |out| backward.filter_gradient(images, gradient, out))?,
        whole,
    );

    let sums = (0..shape.filters).map(|k| reference::bias_gradient(shape, dy, k)).collect();
    check("bias", output(shape.filters, |out| backward.bias_gradient(gradient, out))?, sums);
    Ok(())
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn gradients_match_nested_loops(shape in shapes(), seed: u64) {
        let options = Options::new().method([Method::Dense, Method::Scalar][seed as usize % 2]);
        for_each_type!(differentiate(&shape, options, seed));
    }

    #[test]
    fn gradients_are_the_adjoints_of_the_forward_pass(shape in shapes(), seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let [x, w, dy] = [shape.input_len(), shape.filter_len(), shape.output_len()].map(|len| random::<f64>(rng, len, 0.0));
        let (images, filter, gradient) = (gpu().upload(&x)?, gpu().upload(&w)?, gpu().upload(&dy)?);
        let loss = dot(&forward(&gpu().conv2d(&shape, &filter)?, &images)?, &dy);
        let backward = gpu().conv2d_backward(&shape, &filter)?;
        let dx = output(x.len(), |out| backward.data_gradient(&gradient, out))?;
        let dw = output(w.len(), |out| backward.filter_gradient(&images, &gradient, out))?;
        prop_assert!((dot(&dx, &x) - loss).abs() < 1e-10 && (dot(&dw, &w) - loss).abs() < 1e-10);
    }
}

#[test]
fn awkward_shapes_have_right_gradients() -> Result<()> {
    (0..)
        .zip(&awkward_shapes())
        .try_for_each(|(seed, shape)| differentiate::<f32>(shape, Options::new(), seed))
}

#[test]
fn layers_of_several_tiles_have_right_gradients() -> Result<()> {
    let (options, shapes) = (Options::new().method(Method::Dense), tiled_shapes());
    (0..).zip(&shapes).try_for_each(|(seed, shape)| differentiate::<f32>(shape, options, seed))?;
    differentiate::<f64>(&shapes[0], options, 5)?;
    differentiate::<f16>(&shapes[1], options, 6)
}

#[test]
fn many_blocks_can_share_a_filter_gradient() -> Result<()> {
    // Small whole numbers add exactly, in any order.
    let shape = Geometry::new([3, 2, 60, 59], [3, 1, 1]).check()?;
    let numbers = |len: usize| (0..len).map(|i| (i * i % 7) as f32).collect::<Vec<_>>();
    let (x, dy) = (numbers(shape.input_len()), numbers(shape.output_len()));
    let sums = (0..6).map(|i| reference::weight_gradient(&shape, &x, &dy, i).value as f32);
    let (expected, images, gradient) =
        (sums.collect::<Vec<_>>(), gpu().upload(&x)?, gpu().upload(&dy)?);
    for method in [Method::Dense, Method::Scalar] {
        let (h100, options) = (gpu().with_multiprocessors(132), Options::new().method(method));
        let backward = h100.conv2d_backward_with(&shape, &h100.zeros(6)?, options)?;
        assert_eq!(output(6, |out| backward.filter_gradient(&images, &gradient, out))?, expected);
    }
    Ok(())
}

#[test]
fn every_method_gives_the_data_gradient_of_a_layer_without_strides() -> Result<()> {
    let geometry = Geometry::new([2, 6, 7, 6], [4, 3, 2]).dilation([1, 2]).groups(2);
    let shape = geometry.padding_per_side([[0, 2], [1, 0]]).check()?;
    for &method in Method::ALL {
        let (options, filter) = (Options::new().method(method), gpu().upload(&[1.0_f32; 72])?);
        assert_eq!(gpu().conv2d_backward_with(&shape, &filter, options)?.method(), method);
        (0..3).try_for_each(|seed| differentiate::<f32>(&shape, options, seed))?;
    }
    Ok(())
}

#[test]
fn columns_that_no_window_reads_have_a_zero_gradient() -> Result<()> {
    let shape = Geometry::new([1, 1, 1, 1603], [1, 1, 4]).stride([1, 4]).check()?;
    let backward = gpu().conv2d_backward(&shape, &gpu().upload(&[1.0_f32, 2.0, 3.0, 4.0])?)?;
    let gradient = gpu().upload(&[1.0; 400])?;
    let found = output(1603, |out| backward.data_gradient(&gradient, out))?;
    assert_eq!(found, [[1.0, 2.0, 3.0, 4.0].repeat(400), vec![0.0; 3]].concat());
    Ok(())
}

#[test]
fn an_empty_operand_gives_zeros() -> Result<()> {
    let shape = Geometry::new([2, 1, 2, 2], [2, 2, 1]).check()?;
    let empty = |size| gpu().upload_csr::<f32>(size, &[0; 3], &[0; 0], &[]);
    let (nothing, nans) = (empty([2, 4])?, poisoned::<f32>(8));
    let backward = gpu().conv2d_backward(&shape, &poisoned(4))?;
    assert_eq!(output(8, |out| backward.data_gradient(&nothing, out))?, [0.0; 8]);
    assert_eq!(output(4, |out| backward.filter_gradient(&nothing, &nans, out))?, [0.0; 4]);
    assert_eq!(output(4, |out| backward.values_gradient(&nans, &nothing, out))?, [0.0; 4]);
    assert_eq!(output(2, |out| backward.bias_gradient(&nothing, out))?, [0.0; 2]);
    let no_filter = gpu().conv2d_backward(&shape, &empty([2, 2])?)?;
    assert_eq!(output(8, |out| no_filter.data_gradient(&nans, out))?, [0.0; 8]);
    let (no_batch, none) =
        (gpu().conv2d_backward(&shape.with_batch(0)?, &poisoned(4))?, poisoned::<f32>(0));
    assert_eq!(output(4, |out| no_batch.filter_gradient(&none, &none, out))?, [0.0; 4]);
    Ok(())
}

#[test]
fn bad_operands_are_refused_and_nothing_is_written() -> Result<()> {
    let shape = Geometry::new([2, 1, 3, 3], [2, 2, 2]).check()?;
    let ones = |len| gpu().upload(&vec![1.0_f32; len]).unwrap();
    let other = gpu().new_stream()?;
    assert_refused(gpu().conv2d_backward(&shape, &ones(7)), "filter");
    let mut backward = gpu().conv2d_backward(&shape, &ones(8))?;
    let (images, gradient, mut out) = (ones(18), ones(16), poisoned(8));
    assert_refused(backward.data_gradient(&gradient, &mut out), "of_images");
    assert_refused(backward.data_gradient(&gradient, &mut other.zeros(18)?), "of_images");
    assert_refused(backward.filter_gradient(&gradient, &gradient, &mut out), "images");
    assert_refused(backward.filter_gradient(&images, &images, &mut out), "gradient");
    assert_refused(backward.filter_gradient(&images, &other.zeros(16)?, &mut out), "gradient");
    assert_refused(backward.filter_gradient(&images, &gradient, &mut ones(9)), "of_filter");
    assert_refused(backward.values_gradient(&images, &gradient, &mut ones(9)), "of_values");
    assert_refused(backward.bias_gradient(&gradient, &mut out), "of_bias");
    assert_refused(backward.update_values(&images), "values");
    assert!(gpu().download(&out)?.iter().all(|value| value.is_nan()));
    Ok(())
}

#[test]
#[ignore = "needs WARPSMITH_VECTORS"]
fn the_onnx_conv_transpose_cases_pass() -> Result<()> {
    let cases: Vec<serde_json::Value> = serde_json::from_str(&vectors("onnx_conv.json")).unwrap();
    let cases: Vec<_> = cases.iter().filter(|case| case["op"] == "ConvTranspose").collect();
    assert!(!cases.is_empty());
    for case in cases {
        let size =
            |value: &serde_json::Value, absent| value.as_u64().map_or(absent, |size| size as usize);
        let sides = |array: &serde_json::Value| [0, 1, 2, 3].map(|i| size(&array["shape"][i], 1));
        let data = |array: &serde_json::Value| {
            serde_json::from_value::<Vec<f32>>(array["data"].clone()).unwrap()
        };
        let (given, gradient, filter) =
            (&case["attributes"], &case["inputs"][0], &case["inputs"][1]);
        let ([k, _, r, s], images) = (sides(filter), sides(&case["output"]));
        let [stride, dilation] =
            ["strides", "dilations"].map(|key| [0, 1].map(|i| size(&given[key][i], 1)));
        // The padding after the image is whatever makes the last window fit.
        let padding = [0, 1].map(|i| {
            let span = (sides(gradient)[2 + i] - 1) * stride[i] + ([r, s][i] - 1) * dilation[i] + 1;
            let before = size(&given["pads"][i], 0);
            [before, span.saturating_sub(before + images[2 + i])]
        });
        let geometry = Geometry::new(images, [k, r, s]).stride(stride).dilation(dilation);
        let shape = geometry.padding_per_side(padding).groups(size(&given["group"], 1)).check()?;
        let (gradient, filter) = (gpu().upload(&data(gradient))?, gpu().upload(&data(filter))?);
        for &method in Method::ALL {
            let backward =
                gpu().conv2d_backward_with(&shape, &filter, Options::new().method(method))?;
            let found = output(shape.input_len(), |out| backward.data_gradient(&gradient, out))?;
            assert_eq!(found, data(&case["output"]), "{}", case["name"]);
        }
    }
    Ok(())
}
