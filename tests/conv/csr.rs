//! Making and checking CSR matrices.

use fastrand::Rng;
use warpsmith::Result;

use crate::common::{assert_refused, gpu};
use crate::inputs::{Offset, untidy};
use crate::reference::HostCsr;

#[test]
fn entries_stay_as_given_whatever_their_index_type() -> Result<()> {
    let given = untidy::<f32>(&mut Rng::with_seed(1), [30, 50]);
    let offsets: Vec<_> = given.offsets.iter().map(|&offset| offset as i32).collect();
    let columns: Vec<_> = given.columns.iter().map(|&column| i64::from(column)).collect();
    let (offsets, columns) = (Offset::upload(&offsets, 1)?, Offset::upload(&columns, 3)?);
    let values = Offset::upload(&given.values, 1)?;
    let matrix = gpu().csr(given.size, offsets.view(), columns.view(), values.view())?;
    assert_eq!(HostCsr::download(gpu(), &matrix)?, given);
    Ok(())
}

#[test]
fn offsets_and_columns_out_of_range_are_refused() {
    let make = |offsets: &[i64], columns: &[i64]| {
        gpu().upload_csr([2, 3], offsets, columns, &[1.0_f32; 2])
    };
    assert!(make(&[0, 1, 2], &[2, 0]).is_ok());
    for offsets in [&[1, 1, 2][..], &[0, 3, 2], &[0, -1, 2], &[0, 1, 1], &[0, 1, 3], &[0, 2], &[]] {
        assert_refused(make(offsets, &[2, 0]), "offsets");
    }
    for column in [3, -1, 1 << 32, i64::MIN] {
        assert_refused(make(&[0, 1, 2], &[0, column]), "columns");
    }
    assert_refused(make(&[0, 1, 1], &[0]), "values");
    assert_refused(gpu().upload_csr([3, 3], &[0, 2, 1, 2], &[0, 1], &[1.0_f32; 2]), "offsets");
    assert_refused(gpu().upload_csr([1, 3], &[0, 1], &[-1], &[1.0_f32]), "columns");
    assert_refused(gpu().upload_csr([usize::MAX, 3], &[0], &[0], &[1.0_f32]), "size");
}

#[test]
fn a_refusal_names_the_first_bad_index() {
    let error = gpu().upload_csr([1, 5], &[0, 3], &[4, -7, 9], &[1.0_f32; 3]).unwrap_err();
    assert_eq!(error.to_string(), "`columns` is -7 at index 1, but a column must be in 0..5");
}
