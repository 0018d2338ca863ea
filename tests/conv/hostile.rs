//! Geometry and CSR arrays drawn from the edges of their types.

use fastrand::Rng;
use num_bigint::BigUint;
use proptest::prelude::*;
use warpsmith::conv::{Geometry, Index, MAX_EXTENT, Method, Options, Shape};
use warpsmith::{Error, Result};

use crate::common::{gpu, hostile, poisoned, seeded};
use crate::inputs::untidy;
use crate::reference::{self, HostCsr, compare, random};

/// A small geometry in which about `wild` of the fifteen sizes are hostile.
fn geometry(rng: &mut Rng, wild: u8) -> Geometry {
    let mut size = |least| match rng.u8(..15) < wild {
        true if rng.u8(..4) == 0 => MAX_EXTENT + rng.usize(..3) - 1,
        true => hostile(rng),
        false => least + rng.usize(..3),
    };
    let groups = size(0).max(size(0));
    let [channels, filters] = [size(1), size(1)].map(|each| each.wrapping_mul(groups));
    Geometry::new([size(1), channels, size(2), size(2)], [filters, size(1), size(1)])
        .stride([size(1), size(1)])
        .dilation([size(1), size(1)])
        .padding_per_side([[size(0), size(0)], [size(0), size(0)]])
        .groups(groups)
}

/// The output's sides, and the lengths of the images, filters, matrix and output, if the rules hold.
fn sizes(it: &Geometry) -> Option<([usize; 2], [usize; 4])> {
    let within = |limit: usize, factors: &[usize]| {
        let product: BigUint = factors.iter().map(|&factor| BigUint::from(factor)).product();
        usize::try_from(product).ok().filter(|&product| product <= limit)
    };
    let Geometry {
        batch: n,
        channels: c,
        image: [h, w],
        filters: k,
        window: [r, s],
        groups: g,
        ..
    } = *it;
    let positive = [[c, k], [g, g], it.image, it.window, it.stride, it.dilation].concat();
    let mut all = positive.iter().chain(it.padding.as_flattened()).chain([&n]);
    if positive.contains(&0) || all.any(|&size| size > MAX_EXTENT) || c % g != 0 || k % g != 0 {
        return None;
    }
    let padded = [0, 1].map(|i| it.padding[i][0] + it.image[i] + it.padding[i][1]);
    within(MAX_EXTENT, &padded).and(within(MAX_EXTENT, &[c, r, s]))?;
    let starts =
        |i: usize| padded[i].checked_sub((it.window[i] - 1) * it.dilation[i]).filter(|&it| it > 0);
    let [p, q] = [starts(0)?.div_ceil(it.stride[0]), starts(1)?.div_ceil(it.stride[1])];
    let len = |sides: &[usize]| within((1 << 60) - 1, sides);
    Some((
        [p, q],
        [
            len(&[n, c, h, w])?,
            len(&[k, c / g, r, s])?,
            len(&[c, r, s, n, p, q])?,
            len(&[n, k, p, q])?,
        ],
    ))
}

fn lens(shape: &Shape) -> [usize; 4] {
    [shape.input_len(), shape.filter_len(), shape.matrix_len(), shape.output_len()]
}

/// A shape with small arrays, but a stride, dilation or padding of a million or more.
pub fn stretched(rng: &mut Rng) -> Shape {
    let is_stretched = |shape: &Shape| {
        let steps = [shape.stride, shape.dilation, shape.padding[0], shape.padding[1]];
        lens(shape).iter().all(|len| (1..2000).contains(len))
            && steps.concat().iter().any(|&step| step >= 1 << 20)
    };
    let is_padded = rng.bool();
    let mut draw = || {
        let mut geometry = geometry(rng, 1);
        if is_padded {
            let (axis, most) = (rng.usize(..2), MAX_EXTENT >> rng.u32(1..8));
            let far = rng.usize(1 << 20..=most);
            geometry.padding[axis][rng.usize(..2)] = far;
            let steps = if rng.bool() { &mut geometry.stride } else { &mut geometry.dilation };
            steps[axis] = far / rng.usize(1..=2);
        }
        geometry.check().ok().filter(is_stretched)
    };
    std::iter::repeat_with(&mut draw).flatten().next().unwrap()
}

fn convolve(shape: &Shape, rng: &mut Rng) -> Result<()> {
    let [images, weights, gradient] = [shape.input_len(), shape.filter_len(), shape.output_len()]
        .map(|len| random::<f64>(rng, len, 0.2));
    let (gpu, filter) = (gpu(), HostCsr::from_dense(shape.filter_size(), &weights));
    let (x, w, dy) = (gpu.upload(&images)?, gpu.upload(&weights)?, gpu.upload(&gradient)?);
    let check = |what: &str, found: &_, sums: Vec<_>| {
        compare::<f64>(&gpu.download(found).unwrap(), &sums)
            .unwrap_or_else(|why| panic!("{what} of {shape:?}: {why}"));
    };
    let matrix = gpu.im2col(shape, &x)?;
    let unfolded = reference::im2col(shape, &images);
    assert!(gpu.download(&matrix)? == unfolded, "{shape:?}");
    let sparse = gpu.to_csr(shape.input_size(), &x)?;
    assert!(gpu.download(&gpu.im2col_csr(shape, &sparse)?)? == unfolded, "{shape:?}");
    let planes = (0..shape.batch).flat_map(|n| (0..shape.channels).map(move |c| [n, c]));
    let folded =
        planes.flat_map(|plane| reference::col2im_plane(shape, &unfolded, plane)).collect();
    check("col2im", &gpu.col2im(shape, &matrix)?, folded);
    for &method in Method::ALL {
        let (options, name) = (Options::new().method(method), format!("{method:?}"));
        let (mut y, mut dx, mut dw) =
            (poisoned(gradient.len()), poisoned(images.len()), poisoned(weights.len()));
        gpu.conv2d_with(shape, &w, options)?.forward(&x, &mut y)?;
        check(&name, &y, reference::conv2d(shape, &images, &filter));
        let backward = match gpu.conv2d_backward_with(shape, &w, options) {
            Err(Error::InvalidArgument { name: "shape", .. })
                if matches!(method, Method::Direct | Method::Lowering) =>
            {
                continue;
            }
            planned => planned?,
        };
        backward.data_gradient(&dy, &mut dx)?;
        check(&name, &dx, reference::data_gradient(shape, &gradient, &filter));
        backward.filter_gradient(&x, &dy, &mut dw)?;
        check(
            &name,
            &dw,
            (0..weights.len())
                .map(|i| reference::weight_gradient(shape, &images, &gradient, i))
                .collect(),
        );
    }
    Ok(())
}

/// Spoils a few numbers of a good matrix, whose indices `narrow` then makes into an `I`.
fn import<I: Index + Into<i128>>(rng: &mut Rng, narrow: fn(u64) -> I) -> Result<()> {
    let mut size = [rng.usize(..6), rng.usize(..6)];
    let HostCsr { mut offsets, columns, mut values, .. } = untidy::<f32>(rng, size);
    let mut columns: Vec<_> = columns.into_iter().map(u64::from).collect();
    for _ in 0..rng.u8(..3) {
        let (array, wild) = (if rng.bool() { &mut offsets } else { &mut columns }, hostile(rng));
        match (rng.u8(..8), rng.choice(0..array.len())) {
            (0, _) => size[rng.usize(..2)] = wild,
            (1, _) => _ = array.pop(),
            (2, _) => values.push(1.0),
            (3 | 4, Some(i)) => array[i] = array[i].wrapping_add(wild as u64),
            (_, Some(i)) => array[i] = wild as u64,
            (_, None) => array.push(wild as u64),
        }
    }
    let [offsets, columns] =
        [offsets, columns].map(|all| all.into_iter().map(narrow).collect::<Vec<_>>());
    let outcome = gpu().upload_csr(size, &offsets, &columns, &values);

    let [offsets, columns] =
        [offsets, columns].map(|all| all.into_iter().map(I::into).collect::<Vec<i128>>());
    let is_good = size.iter().all(|&side| side <= MAX_EXTENT)
        && (offsets.len(), values.len()) == (size[0] + 1, columns.len())
        && (offsets[0], offsets[size[0]]) == (0, columns.len() as i128)
        && offsets.is_sorted()
        && columns.iter().all(|column| (0..size[1] as i128).contains(column));
    let story = format!("{size:?}, {offsets:?}, {columns:?}, {} values: {outcome:?}", values.len());
    let matrix = match outcome {
        Err(Error::InvalidArgument { .. }) if !is_good => return Ok(()),
        Ok(matrix) if is_good => matrix,
        _ => panic!("{story}"),
    };
    let rises = |&[start, end]: &[i128; 2]| {
        columns[start as usize..end as usize].is_sorted_by(|a, b| a < b)
    };
    assert_eq!(matrix.is_sorted(), offsets.array_windows().all(rises), "{story}");
    let (offsets, columns) = (
        offsets.iter().map(|&it| it as u64).collect(),
        columns.iter().map(|&it| it as u32).collect(),
    );
    let given = HostCsr { size, offsets, columns, values };
    assert_eq!(HostCsr::download(gpu(), &matrix)?, given);
    if size[1] < 1000 {
        assert_eq!(gpu().download(&gpu().to_dense(&matrix)?)?, given.to_dense(), "{story}");
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(20_000))]

    #[test]
    fn a_geometry_passes_exactly_if_it_keeps_the_rules(seed: u64, wild in 0..6_u8) {
        let geometry = geometry(&mut Rng::with_seed(seed), wild);
        let found = geometry.check().ok().map(|shape| (shape.output(), lens(&shape)));
        prop_assert_eq!(found, sizes(&geometry), "{:?}", geometry);
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_matrix_passes_exactly_if_it_keeps_the_rules(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        import(rng, |index| index as i32)?;
        import(rng, |index| index as u32)?;
        import(rng, |index| index as i64)?;
        import(rng, |index| index)?;
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(12) })]

    #[test]
    fn steps_and_padding_at_the_limits_convolve_right(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        convolve(&stretched(rng), rng)?;
    }
}
