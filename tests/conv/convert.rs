//! Dense to CSR and back, and counts of nonzeros.

use fastrand::Rng;
use proptest::prelude::*;
use warpsmith::{Gpu, Result, f16};

use crate::common::{assert_refused, gpu, poisoned, seeded};
use crate::inputs::{Offset, untidy};
use crate::reference::{HostCsr, Real, random};

fn round_trip<T: Real>(gpu: &Gpu, size: [usize; 2], zeros: f64, skip: usize) -> Result<()> {
    let dense = random::<T>(&mut Rng::with_seed(1), size[0] * size[1], zeros);
    let (expected, input) = (HostCsr::from_dense(size, &dense), Offset::upload(&dense, skip)?);
    let sparse = gpu.to_csr(size, input.view())?;
    assert!(HostCsr::download(gpu, &sparse)? == expected, "{size:?}");
    let mut back = Offset::poisoned(dense.len(), skip);
    gpu.to_dense_into(&sparse, back.view_mut())?;
    assert!(back.download()? == dense, "{size:?}");
    Ok(())
}

fn merge<T: Real>(size: [usize; 2], seed: u64) -> Result<()> {
    let given = untidy::<T>(&mut Rng::with_seed(seed), size);
    let (sparse, dense) = (given.upload(gpu())?, given.to_dense());
    assert_eq!(gpu().download(&gpu().to_dense(&sparse)?)?, dense);
    assert_eq!(gpu().count_nonzero_csr(&sparse)?, HostCsr::from_dense(size, &dense).values.len());
    Ok(())
}

#[test]
fn matrices_of_any_proportions_go_to_csr_and_back() -> Result<()> {
    for size in [[0, 0], [0, 5], [5, 0], [1, 9000], [9000, 1], [2, 2048], [1, 4095], [3, 5000]] {
        round_trip::<f32>(gpu(), size, 0.7, 0)?;
        round_trip::<f16>(gpu(), size, 0.0, 1)?;
    }
    round_trip::<f32>(gpu(), [70, 70], 1.0, 3)?;
    round_trip::<f64>(gpu(), [301, 503], 0.9, 1)?;
    // It takes two launches.
    round_trip::<f16>(&gpu().with_multiprocessors(1), [1451, 1453], 0.95, 1)
}

#[test]
fn a_nan_and_a_subnormal_are_nonzero_and_minus_zero_is_not() -> Result<()> {
    let dense = gpu().upload(&[-0.0, f32::NAN, 0.0, f32::from_bits(1), f32::NEG_INFINITY])?;
    assert_eq!(gpu().count_nonzero(&dense)?, 3);
    assert_eq!(gpu().download(gpu().to_csr([1, 5], &dense)?.columns())?, [1, 3, 4]);
    Ok(())
}

#[test]
fn queued_compression_fills_what_room_it_has() -> Result<()> {
    let dense = gpu().upload(&[1.0_f32, 0.0, 2.0, 0.0, 0.0, 0.0, 0.0, 3.0, 0.0])?;
    for (room, expected) in [(2, &[0, 2][..]), (4, &[0, 2, 1, u32::MAX])] {
        let (mut offsets, mut columns) = (poisoned(4), Offset::poisoned(room, 1));
        let mut values = Offset::poisoned(room, 1);
        gpu().to_csr_into([3, 3], &dense, &mut offsets, columns.view_mut(), values.view_mut())?;
        assert_eq!(gpu().download(&offsets)?, [0, 2, 2, 3]);
        assert_eq!(columns.download()?, expected);
        assert_eq!(values.download()?[..2], [1.0, 2.0]);
    }
    Ok(())
}

#[test]
fn duplicates_add_in_their_stored_order_and_follow_new_values() -> Result<()> {
    let mut sparse =
        gpu().upload_csr([1, 2], &[0, 4], &[1, 0, 1, 1], &[1e8_f32, 5.0, 1.0, -1e8])?;
    assert_eq!(gpu().download(&gpu().to_dense(&sparse)?)?, [5.0, 0.0]);
    assert_eq!((sparse.entries(), gpu().count_nonzero_csr(&sparse)?), (4, 1));
    gpu().upload_to(&[1e8, 6.0, -1e8, 1.0], sparse.values_mut())?;
    assert_eq!(gpu().download(&gpu().to_dense(&sparse)?)?, [6.0, 1.0]);
    Ok(())
}

#[test]
fn only_a_descent_within_a_row_makes_a_matrix_unsorted() -> Result<()> {
    let is_sorted = |offsets: &[i32], columns: &[i32]| {
        gpu().upload_csr([3, 4], offsets, columns, &[0.0_f32; 4]).map(|matrix| matrix.is_sorted())
    };
    assert!(is_sorted(&[0, 2, 2, 4], &[1, 3, 0, 2])?);
    assert!(!is_sorted(&[0, 2, 2, 4], &[1, 3, 2, 0])?);
    assert!(!is_sorted(&[0, 2, 2, 4], &[1, 1, 2, 3])?);
    Ok(())
}

#[test]
fn wrong_sizes_and_foreign_memory_are_refused() -> Result<()> {
    let (dense, mut offsets) = (gpu().zeros::<f32>(6)?, poisoned(3));
    let sparse = gpu().to_csr([2, 3], &dense)?;
    assert_refused(gpu().to_csr([2, 4], &dense), "dense");
    assert_refused(gpu().to_csr([usize::MAX, 2], &dense), "size");
    let mut compress = |size, room| {
        gpu().to_csr_into(size, &dense, &mut offsets, &mut poisoned(2), &mut poisoned(room))
    };
    assert_refused(compress([3, 2], 2), "offsets");
    assert_refused(compress([2, 3], 1), "values");
    assert_refused(gpu().to_dense_into(&sparse, &mut poisoned(5)), "dense");
    assert_refused(gpu().count_nonzero_csr_into(&sparse, &mut offsets), "count");
    assert_refused(gpu().new_stream()?.to_dense(&sparse), "sparse");
    assert_eq!(gpu().download(&offsets)?, [u64::MAX; 3]);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn a_matrix_goes_to_csr_and_back(size in [1..120_usize, 1..120], zeros in 0.0..1.0, skip in 0..8_usize) {
        for_each_type!(round_trip(gpu(), size, zeros, skip));
    }

    #[test]
    fn untidy_rows_merge(size in [1..120_usize, 1..120], seed: u64) {
        for_each_type!(merge(size, seed));
    }
}
