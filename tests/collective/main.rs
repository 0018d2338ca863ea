//! The butterfly maximum and the barrier's reductions.

#[path = "../common/mod.rs"]
mod common;
mod reference;

use common::{assert_refused, gpu, poisoned, seeded};
use proptest::collection::vec;
use proptest::prelude::*;
use warpsmith::Result;

#[test]
fn the_maximum_reaches_all_lanes_from_any_lane() -> Result<()> {
    // Warp `w` holds its one peak in lane `w`.
    let values: Vec<i32> =
        (0..1024).map(|i| if i / 32 == i % 32 { i / 32 - 100 } else { -1000 - i }).collect();
    let peaks = gpu().download(&gpu().butterfly_max(&gpu().upload(&values)?)?)?;
    assert_eq!(peaks, (0..1024).map(|i| i / 32 - 100).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn one_dissenter_in_any_place_changes_the_votes() -> Result<()> {
    for block in [1, 33, 180] {
        for majority in [0, 7] {
            let flag = |i: u32| if i / block == i % block { 7 - majority } else { majority };
            let flags: Vec<u8> = (0..block * (block + 1)).map(flag).collect();
            let votes = gpu().block_votes(&gpu().upload(&flags)?, block)?;
            assert_eq!(gpu().download(&votes)?, reference::block_votes(&flags, block));
        }
    }
    Ok(())
}

#[test]
fn threads_past_the_end_abstain() -> Result<()> {
    for flags in [[0; 70], [1; 70]] {
        let votes = gpu().block_votes(&gpu().upload(&flags)?, 64)?;
        assert_eq!(gpu().download(&votes)?, reference::block_votes(&flags, 64));
    }
    Ok(())
}

#[test]
fn very_many_runs_are_counted_alike() -> Result<()> {
    let vectors = (1..4).map(|skip| (16, 17_600, skip));
    for (block, len, skip) in vectors.chain([(1_u32, 1025_u32, 1), (3, 4001, 1), (70, 77_001, 1)]) {
        // Runs of zeros, runs without any, and mixed ones.
        let flag = |i: u32| [0, 128, (i % 7 % 3) as u8][(i / block % 3) as usize];
        let flags: Vec<u8> = (0..len + skip).map(|i| flag(i.saturating_sub(skip))).collect();
        let (mut votes, skip) = (poisoned(len.div_ceil(block) as usize), skip as usize);
        gpu().block_votes_into(gpu().upload(&flags)?.slice(skip..)?, block, &mut votes)?;
        assert_eq!(gpu().download(&votes)?, reference::block_votes(&flags[skip..], block));
    }
    Ok(())
}

#[test]
fn empty_inputs_give_empty_outputs() -> Result<()> {
    let (values, flags) = (gpu().zeros(0)?, gpu().zeros(0)?);
    assert!(gpu().butterfly_max(&values)?.is_empty());
    assert!(gpu().block_reverse(&values, 64)?.is_empty());
    assert!(gpu().block_votes(&flags, 64)?.is_empty());
    Ok(())
}

#[test]
fn bad_arguments_are_refused_and_nothing_is_written() -> Result<()> {
    let (values, flags, mut output) = (gpu().zeros(10)?, gpu().zeros(10)?, poisoned(9));
    assert_refused(gpu().butterfly_max_into(&values, &mut output), "output");
    assert_refused(gpu().block_reverse_into(&values, 4, &mut output), "output");
    assert_refused(gpu().block_votes_into(&flags, 4, &mut poisoned(2)), "votes");
    assert_refused(gpu().block_votes(&flags, 0), "block");
    assert_refused(gpu().block_reverse(&values, 1025), "block");
    assert_eq!(gpu().download(&output)?, [-1; 9]);
    Ok(())
}

#[test]
fn votes_refuse_another_streams_memory_by_its_name_at_any_size() -> Result<()> {
    let other = gpu().new_stream()?;
    for len in [10, 5000] {
        assert_refused(gpu().block_votes(&other.zeros(len)?, 1), "flags");
        assert_refused(
            gpu().block_votes_into(&gpu().zeros(len)?, 1, &mut other.zeros(len)?),
            "votes",
        );
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn each_group_gets_its_maximum(values in vec(any::<i32>(), 3..1500), skip in 0..3_usize) {
        let mut peaks = poisoned(values.len() - skip);
        gpu().butterfly_max_into(gpu().upload(&values)?.slice(skip..)?, &mut peaks)?;
        prop_assert_eq!(gpu().download(&peaks)?, reference::butterfly_max(&values[skip..]));
    }

    #[test]
    fn votes_are_counted_in_blocks_of_any_size(flags in vec(0..3_u8, 1..3000), block in 1..=1024_u32) {
        let mut votes = poisoned(flags.len().div_ceil(block as usize));
        gpu().block_votes_into(&gpu().upload(&flags)?, block, &mut votes)?;
        prop_assert_eq!(gpu().download(&votes)?, reference::block_votes(&flags, block));
    }

    #[test]
    fn the_barrier_publishes_what_every_thread_wrote(values in vec(any::<i32>(), 1..3000), block in 1..=1024_u32) {
        let mut reversed = poisoned(values.len());
        gpu().block_reverse_into(&gpu().upload(&values)?, block, &mut reversed)?;
        prop_assert_eq!(gpu().download(&reversed)?, reference::block_reverse(&values, block));
    }
}
