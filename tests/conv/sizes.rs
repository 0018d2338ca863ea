//! Devices of several sizes. Shared memory and the number of multiprocessors decide the tilings.

use std::sync::LazyLock;

use fastrand::Rng;
use warpsmith::conv::{Geometry, MAX_EXTENT, Method, Options, Shape};
use warpsmith::{Emulation, Gpu, Result};

use crate::backward::differentiate;
use crate::common::on;
use crate::dense::dense;
use crate::direct::direct;
use crate::plan::{convolve, spoil};
use crate::reference::HostCsr;

fn emulator(kilobytes: u32, multiprocessors: u32) -> Gpu {
    Gpu::emulated_with(Emulation { max_shared_bytes: kilobytes << 10, ..Emulation::default() })
        .with_multiprocessors(multiprocessors)
}

/// An H100's size, and the least shared memory of any GPU.
///
/// A small job on one multiprocessor is cut as a large one is on all 132.
static DEVICES: LazyLock<[Gpu; 4]> =
    LazyLock::new(|| [emulator(227, 132), emulator(227, 1), emulator(99, 132), emulator(99, 1)]);

/// A shape of at most `work` products, whose sizes are mostly ordinary and now and then far from it.
fn lopsided(rng: &mut Rng, work: usize) -> Shape {
    loop {
        let mut size = |usual: usize, most: usize| {
            let most = if rng.u8(..6) == 0 { most } else { usual };
            (most as f64 + 1.0).powf(rng.f64()) as usize
        };
        let (groups, same) = (size(1, 2000), size(3, 3) == 1);
        let [channels, filters] = [size(64, 3000), size(150, 3000)].map(|each| groups * each);
        let input = [size(9, 300), channels, size(15, 200), size(30, 2000)];
        let window = [size(3, 12), size(4, 40)];
        let mut geometry = Geometry::new(input, [filters, window[0], window[1]]).groups(groups);
        geometry = match same {
            true => geometry.padding_per_side(window.map(|taps| [(taps - 1) / 2, taps / 2])),
            false => geometry
                .stride([size(2, 300), size(2, 300)])
                .dilation([size(1, 100), size(2, 300)])
                .padding_per_side([(); 2].map(|()| [size(3, 200) - 1, size(3, 200) - 1])),
        };
        let fits = |shape: &Shape| {
            let products = shape.filter_len() * shape.matrix_size()[1];
            products.max(10 * shape.input_len()).max(20 * shape.output_len()) <= work
        };
        if let Some(shape) = geometry.check().ok().filter(fits) {
            return shape;
        }
    }
}

/// Runs both checks on `device`, in the element types that `seed` picks.
fn check(device: &'static Gpu, shape: &Shape, seed: u64) -> Result<()> {
    on(device, || {
        for_one_type!(seed, convolve(shape, direct(), seed));
        for_one_type!(seed / 4 + seed, spoil(shape, direct(), seed));
        Ok(())
    })
}

#[test]
fn lopsided_shapes_convolve_on_every_size() -> Result<()> {
    let rng = &mut Rng::with_seed(9);
    (0..48).try_for_each(|seed| check(&DEVICES[seed as usize / 12], &lopsided(rng, 400_000), seed))
}

#[test]
fn lopsided_shapes_have_right_dense_passes_on_every_size() -> Result<()> {
    let rng = &mut Rng::with_seed(10);
    (0..12).try_for_each(|seed| {
        let shape = lopsided(rng, 30_000);
        let options = if seed % 3 == 0 || shape.groups > 4 { Options::new() } else { dense() };
        on(&DEVICES[seed as usize / 3], || {
            for_one_type!(seed, convolve(&shape, options, seed));
            for_one_type!(seed, differentiate(&shape, options, seed));
            Ok(())
        })
    })
}

/// Planes of 7 by 7 start anywhere in a vector, and long sections of them fill the largest stages.
#[test]
fn deep_layers_convolve_on_an_h100() -> Result<()> {
    let layer = |input, filters| Geometry::new(input, [filters, 3, 3]).padding([1, 1]).check();
    for seed in 0..4 {
        check(&DEVICES[0], &layer([1, 64, 7, 7], 24)?, seed)?;
        check(&DEVICES[1], &layer([7, 128, 7, 7], 4)?, seed)?;
    }
    Ok(())
}

/// A list counts its entries in 16 bits, and here a stage could hold more than that.
#[test]
fn any_amount_of_shared_memory_will_do() -> Result<()> {
    static ROOMY: LazyLock<Gpu> = LazyLock::new(|| emulator(16 << 10, 1));
    let shape = Geometry::new([4, 400, 4, 4], [128, 3, 3]).padding([1, 1]).check()?;
    on(&ROOMY, || spoil::<f32>(&shape, direct(), 1))
}

#[test]
fn steps_and_padding_near_the_limit_convolve() -> Result<()> {
    let (tall, wide, far) = ([3, 9, 3, 1], [3, 9, 1, 3], (MAX_EXTENT - 3) / 2);
    let geometries = [
        Geometry::new(tall, [20, 3, 1]).dilation([far, 1]).padding([far, 0]),
        Geometry::new(wide, [20, 1, 2]).stride([MAX_EXTENT, far]).padding([0, far]),
        Geometry::new(wide, [20, 1, 3]).stride([1, far / 4]).padding([0, far / 2]),
    ];
    for (seed, geometry) in (0..).zip(geometries) {
        let shape = geometry.check()?;
        for options in [direct(), dense(), Options::new().method(Method::Scalar)] {
            on(&DEVICES[1], || convolve::<f32>(&shape, options, seed))?;
            on(&DEVICES[1], || differentiate::<f32>(&shape, options, seed))?;
        }
    }
    Ok(())
}

/// By time alone, the tensor cores would win here.
#[test]
fn a_large_and_nearly_empty_filter_is_not_made_dense() -> Result<()> {
    let geometry = Geometry::new([3, 9630, 3, 11_560_042], [52_965, 2, 3]).groups(535);
    let shape = geometry.stride([3032, 3]).dilation([2, 2]).padding([1, 170_084]).check()?;
    let rows = (0..shape.filters).map(|k| vec![(0, 1.0_f32); usize::from(k < 5134)]);
    let filter = HostCsr::from_rows(shape.filter_size()[1], rows);
    for device in &*DEVICES {
        assert_eq!(device.conv2d(&shape, &filter.upload(device)?)?.method(), Method::Direct);
    }
    Ok(())
}
