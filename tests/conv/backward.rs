//! The gradients of the images, the filter and the bias.

use fastrand::Rng;
use proptest::prelude::*;
use warpsmith::conv::{Csr, Geometry, MAX_EXTENT, Method, Operand, Options, Shape};
use warpsmith::{Buffer, Gpu, Result, ViewMut, f16};

use crate::common::{assert_refused, gpu, poisoned, seeded, vectors};
use crate::dense::tiled_shapes;
use crate::inputs::{Offset, awkward_shapes, shapes, untidy};
use crate::plan::{forced, forward};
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
    if rng.bool() {
        filter.values.fill_with(|| T::from_f64(f64::from(rng.u8(..9)) / 8.0));
        backward.update_values(Offset::upload(&filter.values, 1)?.view())?;
    }
    let check = |what: &str, found: Vec<T>, mut sums: Vec<Sum>| {
        if options != options.method(Method::Scalar) {
            sums.iter_mut().for_each(|sum| sum.on_tensor_cores::<T>(options == options.tf32()));
        }
        assert_eq!(compare(&found, &sums), Ok(()), "{what}: {shape:?}, {options:?}, {seed}");
    };

    let (x, dy) = (&images.values, &gradient.values);
    let sums = reference::data_gradient(shape, dy, &filter);
    let (images, gradient) = (images.operand(), gradient.operand());
    check("data", output(x.len(), |out| backward.data_gradient(gradient, out))?, sums);

    let whole: Vec<_> =
        (0..shape.filter_len()).map(|i| reference::weight_gradient(shape, x, dy, i)).collect();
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
        let options = Options::new().method(Method::ALL[seed as usize % Method::ALL.len()]);
        let backward = gpu().conv2d_backward_with(&shape, &filter, options)?;
        let dx = output(x.len(), |out| backward.data_gradient(&gradient, out))?;
        let dw = output(w.len(), |out| backward.filter_gradient(&images, &gradient, out))?;
        prop_assert!((dot(&dx, &x) - loss).abs() < 1e-10 && (dot(&dw, &w) - loss).abs() < 1e-10);
    }
}

/// Checks the data gradient by a sparse `method`, before and after the values change.
///
/// The gradient has a NaN, which may spoil only the pixels that an entry takes it to.
fn transpose<T: Real>(device: &Gpu, shape: &Shape, method: Method, seed: u64) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let mut filter = untidy::<T>(rng, shape.filter_size());
    let mut gradient = random::<T>(rng, shape.output_len(), 0.0);
    if let Some(value) = gradient.get_mut(rng.usize(..=shape.output_len())) {
        *value = T::from_f64(f64::NAN);
    }
    let options = Options::new().method(method);
    let mut backward = device.conv2d_backward_with(shape, &filter.upload(device)?, options)?;
    assert_eq!(backward.method(), method);
    for _ in 0..2 {
        let on_device = device.upload(&gradient)?;
        let found = output(shape.input_len(), |out| backward.data_gradient(&on_device, out))?;
        let sums = reference::data_gradient(shape, &gradient, &filter);
        assert_eq!(compare(&found, &sums), Ok(()), "{shape:?}, {method:?}, {seed}");
        filter.values.reverse();
        backward.update_values(&device.upload(&filter.values)?)?;
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(48))]

    /// Small filters are gathered, so the direct method also gets more channels and filters.
    #[test]
    fn sparse_data_gradients_match_nested_loops(shape in shapes(), seed: u64) {
        for_one_type!(seed, transpose(gpu(), &shape, Method::Lowering, seed));
        for_one_type!(seed / 4, transpose(gpu(), &shape, Method::Direct, seed));
        let wider = Geometry { channels: 3 * shape.channels, filters: 4 * shape.filters, ..*shape };
        let small = gpu().with_multiprocessors(1);
        for_one_type!(seed / 16, transpose(&small, &wider.check()?, Method::Direct, seed));
    }
}

#[test]
fn phases_that_fill_the_images_are_woven_as_they_are_written() -> Result<()> {
    let geometries = [
        Geometry::new([3, 21, 12, 16], [10, 3, 3]).stride([2, 2]).padding([1, 1]),
        // Warps share its few filters.
        Geometry::new([2, 1, 16, 12], [48, 7, 7]).stride([2, 2]).padding([3, 3]),
        Geometry::new([2, 6, 9, 10], [12, 3, 2]).stride([3, 2]).groups(3),
        Geometry::new([2, 9, 8, 9], [8, 4, 3]).stride([2, 1]).padding([1, 1]),
        // It is small enough to be gathered.
        Geometry::new([1, 1, 4, 4], [1, 2, 2]).stride([2, 2]),
    ];
    for (seed, geometry) in (0..).zip(geometries) {
        let (shape, small) = (geometry.check()?, gpu().with_multiprocessors(1));
        for_each_type!(transpose(&small, &shape, Method::Direct, seed));
        let filter = gpu().upload(&vec![1.0_f32; shape.filter_len()])?;
        let plan =
            small.conv2d_backward_with(&shape, &filter, Options::new().method(Method::Direct))?;
        assert!(format!("{plan:?}").contains("phases: None"), "{shape:?}");
    }
    Ok(())
}

#[test]
fn awkward_shapes_have_right_gradients() -> Result<()> {
    for (seed, shape) in (0..).zip(&awkward_shapes()) {
        differentiate::<f32>(shape, Options::new(), seed)?;
        transpose::<f32>(gpu(), shape, Method::Direct, seed)?;
    }
    Ok(())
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
fn every_method_gives_the_gradients_of_grouped_strided_and_padded_layers() -> Result<()> {
    let plain = Geometry::new([2, 6, 7, 6], [4, 3, 2]).dilation([1, 2]).groups(2);
    let padded = plain.padding_per_side([[0, 2], [1, 0]]);
    for geometry in [padded, padded.stride([2, 3]), plain.padding([4, 3])] {
        let shape = geometry.check()?;
        for &method in Method::ALL {
            let (options, filter) = (Options::new().method(method), gpu().upload(&[1.0_f32; 72])?);
            assert_eq!(gpu().conv2d_backward_with(&shape, &filter, options)?.method(), method);
            (0..2).try_for_each(|seed| differentiate::<f32>(&shape, options, seed))?;
        }
    }
    Ok(())
}

#[test]
fn the_data_gradient_is_sparse_where_that_is_quicker() -> Result<()> {
    let (h100, rng) = (gpu().with_multiprocessors(132), &mut Rng::with_seed(3));
    for stride in [1, 2] {
        let geometry = Geometry::new([16, 64, 28, 28], [128, 3, 3]).padding([1, 1]);
        let shape = geometry.stride([stride; 2]).check()?;
        for (zeros, method) in [(0.1, Method::Dense), (0.97, Method::Direct)] {
            let filter = h100.upload(&random::<f32>(rng, shape.filter_len(), zeros))?;
            assert_eq!(h100.conv2d_backward(&shape, &filter)?.method(), method, "{shape:?}");
        }
    }
    Ok(())
}

/// No device could hold its 2^38 weights.
#[test]
fn a_huge_and_nearly_empty_filter_has_gradients() -> Result<()> {
    let geometry = Geometry::new([1, 1 << 12, 1, 1], [1 << 12, 128, 128]).stride([2, 2]);
    let shape = geometry.padding_per_side([[0, 127]; 2]).check()?;
    let row = |k| if k == 5 { vec![(7 << 14, 3.0_f32), (1, 1.0)] } else { Vec::new() };
    let filter = HostCsr::from_rows(shape.filter_size()[1], (0..shape.filters).map(row));
    let backward = gpu().conv2d_backward(&shape, &filter.upload(gpu())?)?;
    let counting = gpu().upload(&(0..1 << 12).map(|i| i as f32).collect::<Vec<_>>())?;
    let of_images = output(1 << 12, |out| backward.data_gradient(&counting, out))?;
    assert!(of_images.into_iter().eq((0..1 << 12).map(|c| if c == 7 { 15.0 } else { 0.0 })));
    assert_eq!(output(2, |out| backward.values_gradient(&counting, &counting, out))?, [35.0, 0.0]);
    Ok(())
}

/// Tiles would be quicker here, but would write the whole filter's gradient. Only products that are
/// taken one by one are rounded once.
#[test]
fn the_values_of_a_large_and_nearly_empty_filter_are_summed_one_by_one() -> Result<()> {
    let shape = Geometry::new([1, 2080, 1, 1], [2048, 1, 1]).check()?;
    let rng = &mut Rng::with_seed(4);
    let [x, dy] = [shape.channels, shape.filters].map(|len| random::<f32>(rng, len, 0.0));
    let rows = (0..2048).map(|k| (k..k + 3).map(|c| (c, 1.0_f32)).collect());
    let filter = HostCsr::from_rows(shape.channels, rows).upload(gpu())?;
    let (backward, images, gradient) =
        (gpu().conv2d_backward(&shape, &filter)?, gpu().upload(&x)?, gpu().upload(&dy)?);
    let found = output(3 * 2048, |out| backward.values_gradient(&images, &gradient, out))?;
    assert!(found.into_iter().eq((0..3 * 2048).map(|i| dy[i / 3] * x[i / 3 + i % 3])));
    Ok(())
}

#[test]
fn gradients_repeat_bit_for_bit_and_replay_in_a_graph() -> Result<()> {
    let geometry = Geometry::new([3, 2, 40, 37], [3, 3, 3]).stride([2, 1]).padding([1, 1]);
    let (shape, rng) = (geometry.check()?, &mut Rng::with_seed(5));
    let h100 = gpu().new_stream()?.with_multiprocessors(132);
    let mut draw = |len, zeros| h100.upload(&random::<f32>(rng, len, zeros));
    let (images, gradient) = (draw(shape.input_len(), 0.0)?, draw(shape.output_len(), 0.0)?);
    let filter = draw(shape.filter_len(), 0.8)?;
    for options in forced() {
        let backward = h100.conv2d_backward_with(&shape, &filter, options)?;
        let lens = [images.len(), filter.len(), backward.filter().entries(), shape.filters];
        let queue = |[data, whole, values, bias]: &mut [Buffer<f32>; 4]| {
            backward.data_gradient(&gradient, data)?;
            backward.filter_gradient(&images, &gradient, whole)?;
            backward.values_gradient(&images, &gradient, values)?;
            backward.bias_gradient(&gradient, bias)
        };
        let [mut first, mut second] = [(); 2].map(|()| lens.map(|len| h100.zeros(len).unwrap()));
        queue(&mut first)?;
        // SAFETY: the stream is this test's own, and `queue` has already made the room that it needs.
        unsafe { h100.capture(|| queue(&mut second)) }?.launch()?;
        for (first, second) in first.iter().zip(&second) {
            assert_eq!(h100.download(first)?, h100.download(second)?, "{options:?}");
        }
    }
    Ok(())
}

#[test]
fn columns_that_no_window_reads_have_a_zero_gradient() -> Result<()> {
    let shape = Geometry::new([1, 1, 1, 1603], [1, 1, 4]).stride([1, 4]).check()?;
    let (filter, gradient) = (gpu().upload(&[1.0_f32, 2.0, 3.0, 4.0])?, gpu().upload(&[1.0; 400])?);
    for options in forced() {
        let backward = gpu().conv2d_backward_with(&shape, &filter, options)?;
        let found = output(1603, |out| backward.data_gradient(&gradient, out))?;
        assert_eq!(found, [[1.0, 2.0, 3.0, 4.0].repeat(400), vec![0.0; 3]].concat());
        assert_refused(backward.data_gradient(&gradient, &mut poisoned(1600)), "of_images");
    }
    Ok(())
}

#[test]
fn an_empty_operand_gives_zeros() -> Result<()> {
    let shape = Geometry::new([2, 1, 2, 2], [2, 1, 2]).stride([1, 2]).check()?;
    let empty = |size| gpu().upload_csr::<f32>(size, &[0; 3], &[0; 0], &[]);
    let (nothing, nans, none) = (empty([2, 4])?, poisoned::<f32>(8), poisoned::<f32>(0));
    for options in forced() {
        let backward = gpu().conv2d_backward_with(&shape, &poisoned(4), options)?;
        assert_eq!(output(8, |out| backward.data_gradient(&nothing, out))?, [0.0; 8]);
        assert_eq!(output(4, |out| backward.filter_gradient(&nothing, &nans, out))?, [0.0; 4]);
        assert_eq!(output(4, |out| backward.values_gradient(&nans, &nothing, out))?, [0.0; 4]);
        assert_eq!(output(2, |out| backward.bias_gradient(&nothing, out))?, [0.0; 2]);
        let mut no_filter = gpu().conv2d_backward_with(&shape, &empty([2, 2])?, options)?;
        no_filter.update_values(&none)?;
        assert_eq!(output(8, |out| no_filter.data_gradient(&nans, out))?, [0.0; 8]);
        assert_eq!(output(0, |out| no_filter.values_gradient(&nans, &nans, out))?, [0.0; 0]);
        let no_batch = gpu().conv2d_backward_with(&shape.with_batch(0)?, &poisoned(4), options)?;
        assert_eq!(output(0, |out| no_batch.data_gradient(&none, out))?, [0.0; 0]);
        assert_eq!(output(4, |out| no_batch.filter_gradient(&none, &none, out))?, [0.0; 4]);
        assert_eq!(output(4, |out| no_batch.values_gradient(&none, &none, out))?, [0.0; 4]);
        assert_eq!(output(2, |out| no_batch.bias_gradient(&none, out))?, [0.0; 2]);
    }
    Ok(())
}

#[test]
fn bad_operands_are_refused_and_nothing_is_written() -> Result<()> {
    let shape = Geometry::new([2, 1, 4, 5], [2, 2, 2]).stride([2, 2]).check()?;
    let ones = |len| gpu().upload(&vec![1.0_f32; len]).unwrap();
    let misfit = gpu().upload_csr::<f32>([2, 5], &[0; 3], &[0; 0], &[])?;
    let other = gpu().new_stream()?;
    assert_refused(gpu().conv2d_backward(&shape, &ones(7)), "filter");
    assert_refused(gpu().conv2d_backward(&shape, &misfit), "filter");
    assert_refused(gpu().conv2d_backward(&shape, &other.zeros::<f32>(8)?), "filter");
    let (images, gradient, mut data, mut out) = (ones(40), ones(16), poisoned(40), poisoned(8));
    for options in forced() {
        let mut backward = gpu().conv2d_backward_with(&shape, &ones(8), options)?;
        assert_refused(backward.data_gradient(&gradient, &mut out), "of_images");
        assert_refused(backward.data_gradient(&gradient, &mut other.zeros(40)?), "of_images");
        assert_refused(backward.data_gradient(&images, &mut data), "gradient");
        assert_refused(backward.data_gradient(&misfit, &mut data), "gradient");
        assert_refused(backward.filter_gradient(&gradient, &gradient, &mut out), "images");
        assert_refused(backward.filter_gradient(&misfit, &gradient, &mut out), "images");
        assert_refused(backward.values_gradient(&other.zeros(40)?, &gradient, &mut out), "images");
        assert_refused(backward.filter_gradient(&images, &images, &mut out), "gradient");
        assert_refused(backward.filter_gradient(&images, &other.zeros(16)?, &mut out), "gradient");
        assert_refused(backward.filter_gradient(&images, &gradient, &mut data), "of_filter");
        assert_refused(backward.values_gradient(&images, &gradient, &mut data), "of_values");
        assert_refused(backward.bias_gradient(&gradient, &mut out), "of_bias");
        assert_refused(backward.bias_gradient(&misfit, out.slice_mut(..2)?), "gradient");
        assert_refused(backward.update_values(&images), "values");
        assert_refused(backward.update_values(&other.zeros(8)?), "values");
    }
    assert!([gpu().download(&data)?, gpu().download(&out)?].concat().into_iter().all(f32::is_nan));
    Ok(())
}

#[test]
fn shapes_past_the_limits_of_a_gradient_are_refused() -> Result<()> {
    let filter = gpu().upload(&[1.0_f32; 2])?;
    let many = Geometry::new([0, 1, 1, 2], [MAX_EXTENT, 1, 2]).check()?;
    assert_refused(gpu().conv2d_backward(&many, &filter), "filters");
    // Mirrored, this image would be padded to nearly twice the limit.
    let wide =
        Geometry::new([0, 1, 1, MAX_EXTENT], [1, 1, 2]).dilation([1, MAX_EXTENT - 1]).check()?;
    let direct = Options::new().method(Method::Direct);
    assert_refused(gpu().conv2d_backward_with(&wide, &filter, direct), "shape");
    assert_ne!(gpu().conv2d_backward(&wide, &filter)?.method(), Method::Direct);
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
