//! Buffers, views and transfers.

use warpsmith::{Error, Result};

use crate::common::{assert_refused, gpu, poisoned};

#[test]
fn a_download_returns_what_was_uploaded() -> Result<()> {
    for len in [0, 1, 1001] {
        let values: Vec<u16> = (0..len).collect();
        assert_eq!(gpu().download(&gpu().upload(&values)?)?, values);
    }
    Ok(())
}

#[test]
fn a_transfer_in_pieces_moves_every_byte_to_its_place() -> Result<()> {
    for len in [256 << 10, 1_000_003, 2 << 20, (5 << 20) + 1, (21 << 20) + 3] {
        let (mut values, mut buffer) = (vec![0_u8; len], poisoned(len + 2));
        fastrand::Rng::with_seed(1).fill(&mut values);
        gpu().upload_to(&values, buffer.slice_mut(1..=len)?)?;
        assert!(gpu().download(&buffer)? == [&[0xFF], &values[..], &[0xFF]].concat());
        // Small downloads take another way, so they would show a fault that both directions share.
        for (i, piece) in values.chunks(1 << 17).enumerate() {
            assert!(gpu().download(buffer.slice(1 + (i << 17)..)?.slice(..piece.len())?)? == piece);
        }
    }
    Ok(())
}

#[test]
fn zeros_are_zero_in_memory_that_was_used_before() -> Result<()> {
    drop(poisoned::<u64>(333));
    assert_eq!(gpu().download(&gpu().zeros::<u64>(333)?)?, [0; 333]);
    Ok(())
}

#[test]
fn writes_through_a_view_touch_its_elements_alone() -> Result<()> {
    let mut buffer = gpu().upload(&[0_u8, 1, 2, 3, 4, 5, 6, 7])?;
    gpu().upload_to(&[10, 20], buffer.slice_mut(1..=2)?)?;
    let (front, back) = buffer.view_mut().split_at(5)?;
    gpu().copy_into(front.view().slice(1..3)?, back.slice(1..)?)?;
    buffer.slice_mut(3..4)?.fill_bytes(99)?;
    assert_eq!(gpu().download(&buffer)?, [0, 10, 20, 99, 4, 5, 10, 20]);
    Ok(())
}

#[test]
#[expect(clippy::reversed_empty_ranges)]
fn ranges_that_leave_the_view_are_refused() -> Result<()> {
    let buffer = gpu().zeros::<f32>(8)?;
    assert!(buffer.slice(8..)?.is_empty());
    assert_refused(buffer.slice(..9), "range");
    assert_refused(buffer.slice(5..4), "range");
    assert_refused(buffer.slice(..=usize::MAX), "range");
    assert_refused(buffer.slice(2..6)?.slice(..5), "range");
    Ok(())
}

#[test]
fn a_cast_needs_whole_aligned_elements() -> Result<()> {
    let bytes = gpu().upload(&[1_u8, 0, 0, 0, 2, 0, 0, 0])?;
    assert_eq!(gpu().download(bytes.view().cast::<u32>()?)?, [1, 2]);
    assert_refused(bytes.slice(..7)?.cast::<u32>(), "view");
    assert_refused(bytes.slice(1..5)?.cast::<u32>(), "view");
    Ok(())
}

#[test]
fn transfers_of_unequal_length_are_refused() -> Result<()> {
    let (three, mut four) = (gpu().zeros::<u32>(3)?, gpu().zeros(4)?);
    assert_refused(gpu().upload_to(&[1, 2, 3], &mut four), "target");
    assert_refused(gpu().copy_into(&three, &mut four), "target");
    assert_refused(gpu().download_to(&three, &mut [0; 4]), "values");
    Ok(())
}

#[test]
fn lack_of_memory_is_an_error_that_the_gpu_survives() -> Result<()> {
    let error = gpu().zeros::<u8>(1 << 50).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { bytes, .. } if bytes == 1 << 50), "{error}");
    assert!(error.to_string().contains("Drop some buffers"));
    assert_refused(gpu().zeros::<u64>(usize::MAX / 4), "len");
    assert_eq!(gpu().download(&gpu().upload(&[5])?)?, [5]);
    Ok(())
}
