//! Lists of separate buffers.

use warpsmith::reduce::Float;
use warpsmith::{Buffer, Result};

use crate::common::{gpu, poisoned};
use crate::reference::{Number, Summary};
use crate::{for_types, random};

const LENS: [usize; 7] = [64, 0, 1, 40_001, 3, 5000, 0];

fn a_list_is_reduced_as_one_array_while_its_buffers_change<T: Float<Sum: Number> + Number>()
-> Result<()> {
    let buffers: Vec<Buffer<T>> =
        LENS.iter().map(|&len| gpu().zeros(len)).collect::<Result<_>>()?;
    let mut list = gpu().list(buffers)?;
    for spread in [0, 3] {
        let members = LENS.map(|len| random::<T>(len, spread));
        members
            .iter()
            .enumerate()
            .try_for_each(|(i, values)| gpu().upload_to(values, list.get_mut(i)?))?;
        let summary = Summary::of(members.concat());
        assert!(summary.agrees::<T>("sum", gpu().sum_many(&list)?.value()));
        assert!(summary.agrees::<T>("norm", gpu().norm_many(&list)?.value()));
        assert!(summary.agrees::<T>("max_abs", gpu().max_abs_many(&list)?.value()));
    }
    Ok(())
}
for_types!(a_list_is_reduced_as_one_array_while_its_buffers_change: f16 bf16 f32 f64);

fn scaling_reaches_each_element_once_and_nothing_between<T: Float<Sum: Number> + Number>()
-> Result<()> {
    let mut values = random::<T>(50_000, 0);
    let mut buffer = gpu().upload(&values)?;
    let (mut rest, mut start, mut members) = (buffer.view_mut(), 0, Vec::new());
    for len in LENS {
        let (member, after) = rest.slice(1..)?.split_at(len)?;
        values[start + 1..][..len]
            .iter_mut()
            .for_each(|value| *value = T::near(-0.75 * value.real()));
        members.push(member);
        (rest, start) = (after, start + 1 + len);
    }
    gpu().scale_many_into(&mut gpu().list(members)?, &gpu().upload(&[Number::near(-0.75)])?)?;
    let bytes = |values: &[T]| bytemuck::cast_slice::<T, u8>(values).to_vec();
    assert!(bytes(&gpu().download(&buffer)?) == bytes(&values));
    Ok(())
}
for_types!(scaling_reaches_each_element_once_and_nothing_between: f16 bf16 f32 f64);

#[test]
fn clipping_only_shrinks_and_can_be_captured() -> Result<()> {
    let gpu = gpu().new_stream()?;
    let (mut first, mut second, mut norm) = (gpu.zeros::<f32>(1)?, gpu.zeros(2)?, gpu.zeros(1)?);
    let mut list = gpu.list([&mut first, &mut second])?;
    // SAFETY: the stream is this test's own, the call only queues, and all it uses outlives the graph.
    let graph = unsafe { gpu.capture(|| gpu.clip_norm_into(&mut list, 10.0, &mut norm)) }?;
    for (scale, clipped) in [(8.0, 2.0), (1.0, 1.0), (0.0, 0.0)] {
        gpu.upload_to(&[3.0 * scale], list.get_mut(0)?)?;
        gpu.upload_to(&[0.0, -4.0 * scale], list.get_mut(1)?)?;
        graph.launch()?;
        assert_eq!(gpu.download(&norm)?, [5.0 * scale]);
        assert_eq!(gpu.download(list.get(0)?)?, [3.0 * clipped]);
        assert_eq!(gpu.download(list.get(1)?)?, [0.0, -4.0 * clipped]);
    }
    Ok(())
}

#[test]
fn a_list_without_elements_gives_zeros() -> Result<()> {
    for members in [vec![], vec![gpu().zeros::<f32>(0)?]] {
        let (mut list, mut norm) = (gpu().list(members)?, poisoned(1));
        gpu().clip_norm_into(&mut list, 1.0, &mut norm)?;
        gpu().scale_many_into(&mut list, &norm)?;
        assert_eq!(
            [gpu().sum_many(&list)?, gpu().max_abs_many(&list)?, gpu().download(&norm)?[0]],
            [0.0; 3]
        );
    }
    Ok(())
}

#[test]
fn a_nan_is_the_largest_magnitude_and_stops_clipping() -> Result<()> {
    let mut list =
        gpu().list([gpu().upload(&[f32::NEG_INFINITY, 7.0])?, gpu().upload(&[f32::NAN])?])?;
    assert!(gpu().max_abs_many(&list)?.is_nan());
    gpu().clip_norm_into(&mut list, 1.0, &mut poisoned(1))?;
    assert_eq!(gpu().download(list.get(0)?)?, [f32::NEG_INFINITY, 7.0]);
    Ok(())
}

#[test]
fn an_infinite_norm_clips_by_a_factor_of_zero() -> Result<()> {
    let (mut list, mut norm) = (gpu().list([gpu().upload(&[f32::MAX; 2])?])?, poisoned(1));
    gpu().clip_norm_into(&mut list, 1.0, &mut norm)?;
    assert_eq!(gpu().download(&norm)?, [f32::INFINITY]);
    assert_eq!(gpu().download(list.get(0)?)?, [0.0; 2]);
    Ok(())
}

#[test]
fn more_members_than_the_last_block_collects_at_once_all_count() -> Result<()> {
    let values = gpu().upload(&(1..=600).map(f64::from).collect::<Vec<_>>())?;
    let list = gpu().list((0..600).map(|i| values.slice(i..=i)).collect::<Result<Vec<_>>>()?)?;
    // States of two sizes take turns in the list's mail.
    for _ in 0..2 {
        assert_eq!(gpu().norm_many(&list)?, f64::from(600 * 601 * 1201 / 6).sqrt());
        assert_eq!(gpu().sum_many(&list)?, f64::from(600 * 601 / 2));
    }
    Ok(())
}
