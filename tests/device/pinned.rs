//! Pinned host memory, and copies that do not wait.

use warpsmith::conv::Geometry;
use warpsmith::{Error, Gpu, Launch, Pinned, Pod, Ptx, Result, U256};
use warpsmith_kernels::collective::butterfly_max;

use crate::common::{assert_refused, gpu, hold_up, poisoned};

fn pinned<T: Pod>(gpu: &Gpu, values: &[T]) -> Result<Pinned<T>> {
    let mut pinned = gpu.pinned(values.len())?;
    pinned.write()?.copy_from_slice(values);
    Ok(pinned)
}

#[test]
fn pinned_memory_starts_as_zeros() -> Result<()> {
    for len in [0, 1, 1001] {
        drop(pinned(gpu(), &vec![-1; len])?);
        assert_eq!(gpu().pinned::<i32>(len)?.read()?, vec![0; len]);
    }
    Ok(())
}

#[test]
fn the_host_waits_for_queued_copies_before_it_reads_or_writes() -> Result<()> {
    let (mut source, mut target) = (pinned(gpu(), &[1, 2, 3])?, gpu().pinned(4)?);
    let mut buffer = poisoned(3);
    hold_up(gpu())?;
    gpu().copy_into(&source, &mut buffer)?;
    source.write()?.fill(9);
    hold_up(gpu())?;
    gpu().copy_into(&buffer, target.slice_mut(1..)?)?;
    assert_eq!(target.read()?, [0, 1, 2, 3]);
    Ok(())
}

#[test]
fn every_call_takes_pinned_memory_in_the_streams_order() -> Result<()> {
    let (input, mut output, mut copy) =
        (pinned(gpu(), &[1, 2, 3])?, gpu().pinned(3)?, gpu().pinned(3)?);
    hold_up(gpu())?;
    gpu().block_reverse_into(&input, 3, &mut output)?;
    output.slice_mut(..1)?.fill_bytes(0)?;
    gpu().copy_into(&output, &mut copy)?;
    assert_eq!(copy.read()?, [0, 2, 1]);
    hold_up(gpu())?;
    gpu().block_reverse_into(&copy, 3, &mut output)?;
    assert_eq!(gpu().download(&output)?, [1, 2, 0]);
    hold_up(gpu())?;
    gpu().block_reverse_into(&output, 3, &mut copy)?;
    gpu().upload_to(&[7, 8], output.slice_mut(1..)?)?;
    assert_eq!((copy.read()?, gpu().sum(&output)?), (&[0, 2, 1][..], 16));
    Ok(())
}

#[test]
fn pinned_memory_serves_as_an_operand_and_a_member_of_a_list() -> Result<()> {
    let numbers = pinned(gpu(), &[U256::from_u64(2)])?;
    assert_eq!(gpu().download(&gpu().u256_add(&numbers, U256::ONE)?)?, [U256::from_u64(3)]);

    let (mut image, filter) = (pinned(gpu(), &[3.0_f32, 4.0])?, pinned(gpu(), &[2.0_f32])?);
    let shape = Geometry::new([1, 1, 1, 2], [1, 1, 1]).check()?;
    let mut features = poisoned(2);
    gpu().conv2d(&shape, &filter)?.forward(&image, &mut features)?;
    assert_eq!(gpu().download(&features)?, [6.0, 8.0]);

    assert_eq!(gpu().sum_many(&gpu().list([&image, &filter])?)?, 9.0);
    gpu().scale_many_into(&mut gpu().list([&mut image])?, &filter)?;
    assert_eq!(image.read()?, [6.0, 8.0]);
    Ok(())
}

#[test]
fn pinned_memory_can_be_a_kernels_argument() -> Result<()> {
    let gpu = Gpu::emulated();
    let (input, mut output) = (pinned(&gpu, &[4, 8])?, gpu.pinned(2)?);
    let launch = Launch::new(1, 256);
    // SAFETY: the lengths agree, and each thread writes an element of its own.
    unsafe { gpu.launch(&Ptx::NONE, butterfly_max(), launch, (&input, &mut output)) }?;
    assert_eq!(output.read()?, [8, 8]);
    Ok(())
}

#[test]
fn pinned_memory_can_be_dropped_or_forgotten_under_a_queued_copy() -> Result<()> {
    for get_rid_of in [drop, std::mem::forget] {
        let (source, mut buffer) = (pinned(gpu(), &[5; 100])?, poisoned(100));
        hold_up(gpu())?;
        gpu().copy_into(&source, &mut buffer)?;
        get_rid_of(source);
        let _in_its_place = pinned(gpu(), &[6; 100])?;
        assert_eq!(gpu().download(&buffer)?, [5; 100]);
    }
    Ok(())
}

#[test]
fn pinned_memory_outlives_its_gpu_and_is_refused_by_any_other() -> Result<()> {
    let own = gpu().new_stream()?;
    let (mut target, buffer) = (own.pinned(2)?, own.upload(&[1, 2])?);
    assert_refused(gpu().copy_into(&gpu().zeros(2)?, &mut target), "target");
    assert_refused(gpu().copy_into(&target, &mut poisoned(2)), "source");
    hold_up(&own)?;
    own.copy_into(&buffer, &mut target)?;
    drop((own, buffer));
    assert_eq!(target.read()?, [1, 2]);
    Ok(())
}

#[test]
fn lack_of_pinned_memory_is_an_error() {
    let error = gpu().pinned::<u8>(1 << 50).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { .. }), "{error}");
}
