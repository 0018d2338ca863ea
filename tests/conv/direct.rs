//! The direct method, on shapes that bring out each way in which it cuts up the work.

use fastrand::Rng;
use proptest::prelude::*;
use warpsmith::conv::{Geometry, Method, Options};
use warpsmith::{Result, bf16, f16};
use warpsmith_kernels::conv::direct::direct_tiled;

use crate::common::{gpu, poisoned, seeded};
use crate::inputs::{shapes, symbols};
use crate::plan::{convolve_on, forward};
use crate::reference::{self, HostCsr, Real, compare, random};

pub fn direct() -> Options {
    Options::new().method(Method::Direct)
}

#[test]
fn every_kind_of_tile_convolves() -> Result<()> {
    let same = |input, filters| Geometry::new(input, [filters, 3, 3]).padding([1, 1]);
    let geometries = [
        // Tiles that cross images, copied in vectors and cell by cell.
        same([5, 6, 6, 6], 70),
        same([7, 5, 7, 7], 40),
        // Planes that start anywhere in a vector.
        same([6, 44, 7, 7], 6),
        // Long tiles.
        same([4, 16, 20, 20], 32),
        // Many chunks, and few filters, each shared among warps.
        same([1, 200, 8, 8], 3),
        // Phases, masked and padded.
        same([3, 4, 13, 14], 33).stride([2, 2]),
        Geometry::new([2, 2, 17, 15], [20, 5, 4]).stride([2, 3]).dilation([1, 2]).padding([2, 4]),
        Geometry::new([3, 40, 8, 8], [24, 1, 1]).stride([2, 2]),
        // Sections of several groups, of which the last is short.
        same([2, 74, 10, 10], 148).groups(37),
        // Rows with more cells than the block has threads.
        same([1, 2, 3, 601], 8),
    ];
    for (seed, geometry) in (0..).step_by(4).zip(geometries) {
        // The fewer the multiprocessors, the larger the tiles.
        let (shape, [small, large]) =
            (geometry.check()?, [1, 3].map(|n| gpu().with_multiprocessors(n)));
        convolve_on::<f32>(&small, &shape, direct(), seed)?;
        convolve_on::<f64>(&large, &shape, direct(), seed + 1)?;
        convolve_on::<f16>(&small, &shape, direct(), seed + 2)?;
        convolve_on::<bf16>(&large, &shape, direct(), seed + 3)?;
    }
    Ok(())
}

#[test]
fn every_instance_of_the_tiled_kernel_is_planned_and_right() -> Result<()> {
    fn check<T: Real>(kind: &str) -> Result<()> {
        let shape = Geometry::new([3, 5, 13, 12], [21, 3, 3]).padding([1, 1]).check()?;
        let filter = gpu().upload(&vec![T::from_f64(1.0); shape.filter_len()])?;
        let device = gpu().with_multiprocessors(1);
        for (seed, symbol) in (0..).zip(symbols(direct_tiled::<f32, 1, 4, 4, 2>(), kind)) {
            let (options, depth) = (direct().kernel(symbol), symbol.rsplit('_').next().unwrap());
            let plan = device.conv2d_with(&shape, &filter, options)?;
            assert!(format!("{plan:?}").contains(&format!(" depth: {depth},")), "{symbol}");
            convolve_on::<T>(&device, &shape, options, seed)?;
        }
        Ok(())
    }
    check::<f32>("f32")?;
    check::<f64>("f64")?;
    check::<f16>("f16")?;
    check::<bf16>("bf16")
}

proptest! {
    #![proptest_config(seeded(32))]

    /// Small filters are gathered, so the random shapes get more channels and filters.
    #[test]
    fn random_geometry_is_tiled_rightly(shape in shapes(), seed: u64) {
        let geometry = Geometry { channels: 4 * shape.channels, filters: 5 * shape.filters, ..*shape };
        for_each_type!(convolve_on(&gpu().with_multiprocessors(1), &geometry.check()?, direct(), seed));
    }
}

/// A segment's header has a list for each warp, and need not end where an entry could start.
#[test]
fn any_number_of_warps_convolves() -> Result<()> {
    (5..=12).try_for_each(|filters| {
        let shape = Geometry::new([3, 3, 11, 11], [filters, 3, 3]).padding([1, 1]).check()?;
        let weights = gpu().upload(&vec![1.0_f64; shape.filter_len()])?;
        let plan = gpu().with_multiprocessors(1).conv2d_with(&shape, &weights, direct())?;
        let mut features = poisoned(shape.output_len());
        plan.forward(&gpu().upload(&vec![1.0; shape.input_len()])?, &mut features)?;
        let taps = |along: usize| if along.is_multiple_of(10) { 2.0 } else { 3.0 };
        let expected = (0..features.len()).map(|i| 3.0 * taps(i % 11) * taps(i / 11 % 11));
        assert!(gpu().download(&features)?.into_iter().eq(expected), "{filters} filters");
        Ok(())
    })
}

#[test]
fn very_uneven_filters_repeat_bit_for_bit_without_workspace() -> Result<()> {
    let shape = Geometry::new([2, 96, 6, 6], [40, 3, 3]).padding([1, 1]).check()?;
    let rng = &mut Rng::with_seed(7);
    let images = random::<f32>(rng, shape.input_len(), 0.0);
    // Every entry is in the first channels, where they overfill a stage, and most are in a few rows.
    let row = |k: usize| (0..4000 / (k + 1)).map(|_| (rng.u32(..20 * 9), rng.f32())).collect();
    let filter = HostCsr::from_rows(shape.filter_size()[1], (0..shape.filters).map(row));
    let options = direct().workspace_bytes(0);
    let plan =
        gpu().with_multiprocessors(1).conv2d_with(&shape, &filter.upload(gpu())?, options)?;
    let (input, [mut first, mut second]) =
        (gpu().upload(&images)?, [(); 2].map(|()| poisoned(shape.output_len())));
    plan.forward(&input, &mut first)?;
    plan.forward(&input, &mut second)?;
    let found = gpu().download(&first)?;
    assert_eq!(compare(&found, &reference::conv2d(&shape, &images, &filter)), Ok(()));
    assert_eq!(found, gpu().download(&second)?);
    assert_eq!(plan.workspace_bytes(), 0);
    Ok(())
}

#[test]
fn filters_with_columns_in_common_share_their_reads() -> Result<()> {
    // A warp's two filters may be of different groups, where equal columns mean other channels.
    for (seed, (filters, groups)) in (0..).zip([(64, 1), (127, 1), (57, 3), (10, 1)]) {
        let geometry = Geometry::new([2, 12, 14, 14], [filters, 3, 3]).padding([1, 1]);
        let (shape, device) = (geometry.groups(groups).check()?, gpu().with_multiprocessors(1));
        let plan = device.conv2d_with(
            &shape,
            &gpu().upload(&vec![1.0_f32; shape.filter_len()])?,
            direct(),
        )?;
        assert!(format!("{plan:?}").contains("coupled: true"), "{shape:?}");
        convolve_on::<f32>(&device, &shape, direct(), seed)?;
    }
    Ok(())
}

#[test]
fn duplicates_that_overfill_any_stage_are_gathered() -> Result<()> {
    let shape = Geometry::new([1, 8, 8, 8], [2, 1, 1]).check()?;
    let row = |k: usize| vec![(3, 1.0_f32); 30_000 * k + 1];
    let filter = HostCsr::from_rows(8, (0..2).map(row)).upload(gpu())?;
    let plan = gpu().conv2d_with(&shape, &filter, direct())?;
    let found = forward(&plan, &gpu().upload(&[2.0; 512])?)?;
    assert_eq!(found, [[2.0; 64], [60_002.0; 64]].as_flattened());
    Ok(())
}

#[test]
fn csr_images_are_made_dense_within_the_budget() -> Result<()> {
    let shape = Geometry::new([5, 3, 6, 6], [8, 3, 3]).check()?;
    let options = direct().workspace_bytes(2 * 108 * 2).csr_images();
    let filter = gpu().upload(&[f16::ONE; 216])?;
    assert_eq!(gpu().conv2d_with(&shape, &filter, options)?.workspace_bytes(), 2 * 108 * 2);
    (0..8).try_for_each(|seed| convolve_on::<f16>(gpu(), &shape, options, seed))
}

/// Checks some planes of a convolution with more than 2^32 outputs.
fn convolve_huge(input: [usize; 4], filters: usize) -> Result<()> {
    let shape = Geometry::new(input, [filters, 1, 2]).padding_per_side([[0, 0], [0, 1]]).check()?;
    let rng = &mut Rng::with_seed(8);
    let [images, weights] =
        [shape.input_len(), shape.filter_len()].map(|len| random::<f16>(rng, len, 0.0));
    let plan = gpu().conv2d_with(&shape, &gpu().upload(&weights)?, direct())?;
    let mut features = poisoned(shape.output_len());
    plan.forward(&gpu().upload(&images)?, &mut features)?;
    let (filter, plane) = (HostCsr::from_dense(shape.filter_size(), &weights), input[2] * input[3]);
    for [n, k] in [[0, 0], [shape.batch / 2, 1], [shape.batch - 1, filters - 1]] {
        let found = gpu().download(features.slice((n * filters + k) * plane..)?.slice(..plane)?)?;
        let sums = reference::conv2d_plane(&shape, &images, &filter, [n, k]);
        assert_eq!(compare(&found, &sums), Ok(()));
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn huge_outputs_are_written() -> Result<()> {
    convolve_huge([33, 2, 256, 256], 2048)?;
    // So many for each image that no tile may cross from one to the next.
    convolve_huge([2, 2, 511, 513], 16_400)
}
