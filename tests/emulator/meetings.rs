//! Barriers, shuffles and waits that would hang a GPU.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::{available_parallelism, yield_now};

use warpsmith::{FaultKind, Launch};
use warpsmith_std::atomic::{Acquire, Relaxed, Scope};
use warpsmith_std::prelude::*;

use crate::{always, fault, run};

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

#[test]
fn a_wait_for_a_block_that_is_still_at_work_is_not_reported() {
    static POLLS: AtomicU32 = AtomicU32::new(0);

    #[kernel]
    fn outlasts_the_patience(words: GlobalMut<u32>) {
        let word = |i| words.atomic(i, Scope::Device);
        if word(0).fetch_add(1, Relaxed) == 0 {
            // With one core, the other block has not started.
            let has_company = available_parallelism().is_ok_and(|cores| cores.get() > 1);
            while has_company && POLLS.load(Ordering::Relaxed) < 1 << 25 {
                yield_now();
            }
            // The emulator would give up on the other block within its next few polls.
            if has_company {
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
            word(1).store(1, Relaxed);
        } else {
            while word(1).load(Relaxed) == 0 {
                POLLS.fetch_add(1, Ordering::Relaxed);
            }
        }
    }
    assert_eq!(run(outlasts_the_patience(), Launch::new(2, 1), 0).unwrap()[..2], [2, 1]);
}
