//! Barriers, shuffles and waits that would hang a GPU.

use warpsmith::{FaultKind, Launch};
use warpsmith_std::atomic::{Acquire, Scope};
use warpsmith_std::prelude::*;

use crate::{always, fault};

#[test]
fn a_barrier_that_a_thread_never_reaches_is_reported() {
    #[kernel]
    fn leaves_early(_: GlobalMut<u32>) {
        if block::rank() != 40 {
            block::sync_threads(); // bug
        }
    }
    let detail = always(leaves_early(), FaultKind::Divergence).detail;
    assert_eq!(
        detail,
        "it waits in `sync_threads` for thread [40, 0, 0], which has left the kernel"
    );
}

#[test]
fn barriers_at_two_places_are_reported() {
    #[kernel]
    fn one_in_each_arm(words: GlobalMut<u32>) {
        if block::rank() < 32 {
            block::sync_threads(); // bug
            words.write(0, 1);
        } else {
            block::sync_threads(); // bug
        }
    }
    let detail = always(one_in_each_arm(), FaultKind::Divergence).detail;
    assert!(detail.contains("which waits in `sync_threads` at tests"), "{detail}");
}

#[test]
fn a_collective_under_a_condition_is_blamed_on_its_caller() {
    #[kernel]
    fn reduces_half(_: GlobalMut<u32>) {
        if block::rank() < 32 {
            block::reduce(1.0_f32, Sum); // bug
        }
    }
    always(reduces_half(), FaultKind::Divergence);
}

#[test]
fn a_shuffle_that_a_lane_never_reaches_is_reported() {
    #[kernel]
    fn skips_a_lane(_: GlobalMut<u32>) {
        if block::rank() != 7 {
            warp::shuffle_xor(1, 1); // bug
        }
        block::sync_threads();
    }
    let detail = always(skips_a_lane(), FaultKind::Divergence).detail;
    assert!(
        detail.contains("`shuffle_xor` for thread [7, 0, 0], which waits in `sync_threads`"),
        "{detail}"
    );
}

#[test]
fn shuffles_at_two_places_are_reported() {
    #[kernel]
    fn one_in_each_arm(words: GlobalMut<u32>) {
        if warp::lane_id() < 16 {
            words.write(0, warp::shuffle_down(1, 1)); // bug
        } else {
            warp::shuffle_down(1, 1); // bug
        }
    }
    always(one_in_each_arm(), FaultKind::Divergence);
}

#[test]
fn a_wait_that_nothing_ends_is_reported() {
    #[kernel]
    fn waits_for_ever(words: GlobalMut<u32>) {
        let flag = |i| words.atomic(i, Scope::Device);
        while flag(0).load(Acquire) + flag(1).load(Acquire) == 0 {} // bug
    }
    fault(waits_for_ever(), Launch::new(3, 2), 0, FaultKind::Stall);
}
