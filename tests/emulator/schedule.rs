//! The seed, and the order that it gives threads and blocks.

use std::collections::HashSet;

use warpsmith::{Error, Launch};
use warpsmith_std::atomic::{Relaxed, Scope};
use warpsmith_std::prelude::*;

use crate::run;

/// Threads write their ranks in the order in which they run.
#[kernel]
fn queue_up(words: GlobalMut<u32>) {
    let turn = words.atomic(63, Scope::Device).fetch_add(1, Relaxed);
    words.write(turn as usize, thread::index_1d() as u32);
}

#[test]
fn a_seed_fixes_the_order_of_threads_and_another_changes_it() {
    let order = |seed| run(queue_up(), Launch::new(1, 63), seed).unwrap();
    assert_eq!(order(5), order(5));
    assert_eq!((0..10).map(order).collect::<HashSet<_>>().len(), 10);
}

#[test]
fn every_block_runs_once_and_seeds_change_which_goes_first() {
    for blocks in [59, 60, 63] {
        let mut firsts = HashSet::new();
        for seed in 0..20 {
            let mut order = run(queue_up(), Launch::new(blocks, 1), seed).unwrap();
            order.truncate(blocks as usize);
            firsts.insert(order[0]);
            order.sort_unstable();
            assert_eq!(order, (0..blocks).collect::<Vec<u32>>());
        }
        assert!(firsts.len() > 8, "{firsts:?}");
    }
}

#[test]
fn more_large_blocks_at_once_than_there_are_stacks_take_turns() {
    #[kernel]
    fn meet(words: GlobalMut<u32>) {
        words.write(0, block::sync_threads_count(true));
    }
    std::thread::scope(|scope| {
        for _ in 0..40 {
            scope.spawn(|| assert_eq!(run(meet(), Launch::new(2, 1024), 0).unwrap()[0], 1024));
        }
    });
}

#[test]
fn a_panic_unwinds_the_threads_that_wait() {
    #[kernel]
    fn overflows(words: GlobalMut<u32>) {
        block::sync_threads();
        words.write(0, 40_u32.checked_sub(block::rank()).expect("a rank up to 40"));
        block::sync_threads();
    }
    let Err(Error::KernelFault(fault)) = run(overflows(), Launch::new(1, 42), 0) else { panic!() };
    assert_eq!((fault.thread, fault.detail.as_str()), ([41, 0, 0], "a rank up to 40"));
}

#[test]
fn a_block_arrives_only_when_all_of_its_threads_are_there() {
    #[kernel]
    fn looks_first(words: GlobalMut<u32>) {
        if words.read(0) != 0 {
            words.write(1, 1);
        }
        _ = grid::arrives_last(words, 2);
    }
    for seed in 0..4 {
        assert_eq!(run(looks_first(), Launch::new(1, 64), seed).unwrap()[..2], [1, 0]);
    }
}
