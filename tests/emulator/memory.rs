//! Bad accesses, unwritten reads and races.

use warpsmith::{FaultKind, Launch};
use warpsmith_std::atomic::{Relaxed, Scope};
use warpsmith_std::prelude::*;

use crate::{always, fault, run};

fn me() -> usize {
    block::rank() as usize
}

/// The same words, as a source for asynchronous copies.
fn read_only(words: GlobalMut<u32>) -> Global<u32> {
    // SAFETY: the kernels that call this write no global memory.
    unsafe { Global::from_raw_parts(words.address(), words.len()) }
}

#[test]
fn an_unchecked_access_past_the_end_names_its_block_and_thread() {
    #[kernel]
    fn one_too_far(words: GlobalMut<u32>) {
        // SAFETY: none, for the last thread.
        unsafe { words.write_unchecked(grid::rank() * 8 + me() + 1, 7) }; // bug
    }
    let fault = fault(one_too_far(), Launch::new([2, 4], [4, 1, 2]), 0, FaultKind::OutOfBounds);
    assert_eq!((fault.block, fault.thread), ([1, 3, 0], [3, 0, 1]));
    assert_eq!(fault.detail, "elements 64..65 of a view of 64");
}

#[test]
fn a_shared_array_ends_before_its_neighbour() {
    #[kernel]
    fn into_the_next(_: GlobalMut<u32>) {
        let (short, _next) = (shared_array![u32; 62], shared_array![u32; 64]);
        // SAFETY: none: the vector's last half is outside.
        unsafe { short.write_vector_unchecked(60, [0; 4]) }; // bug
    }
    always(into_the_next(), FaultKind::OutOfBounds);
}

#[test]
fn a_misaligned_vector_or_cast_is_reported() {
    #[kernel]
    fn odd_vector(words: GlobalMut<u32>) {
        // SAFETY: none: the address is a multiple of 8 only.
        unsafe { words.read_vector_unchecked::<4>(2) }; // bug
    }
    #[kernel]
    fn odd_cast(_: GlobalMut<u32>) {
        shared_array![u32; 8].slice(1..5).cast::<f64>(); // bug
    }
    always(odd_vector(), FaultKind::Misaligned);
    always(odd_cast(), FaultKind::Misaligned);
}

#[test]
fn reading_shared_memory_that_nothing_wrote_is_reported() {
    #[kernel]
    fn skips_the_last(words: GlobalMut<u32>) {
        let slots = shared_array![u32; 64];
        if me() < 63 {
            slots.write(me(), 1);
        }
        block::sync_threads();
        words.write(me(), slots.read(63 - me())); // bug
    }
    #[kernel]
    fn writes_half_a_word(_: GlobalMut<u32>) {
        let slots = shared_array![u32; 64];
        slots.cast::<u16>().write(2 * me(), 1);
        slots.read(me()); // bug
    }
    #[kernel]
    fn counts_from_nothing(_: GlobalMut<u32>) {
        shared_array![u32; 1].atomic(0, Scope::Block).fetch_add(1, Relaxed); // bug
    }
    assert_eq!(always(skips_the_last(), FaultKind::UnwrittenRead).thread, [0, 0, 0]);
    always(writes_half_a_word(), FaultKind::UnwrittenRead);
    always(counts_from_nothing(), FaultKind::UnwrittenRead);
}

#[test]
fn what_an_earlier_block_left_in_shared_memory_counts_as_unwritten() {
    #[kernel]
    fn inherits(_: GlobalMut<u32>) {
        let slot = shared_array![u32; 1];
        if grid::rank() != 77 {
            slot.write(0, 1);
        }
        slot.read(0); // bug
    }
    assert_eq!(
        fault(inherits(), Launch::new(500, 1), 0, FaultKind::UnwrittenRead).block,
        [77, 0, 0]
    );
}

/// An array that every thread has written its own element of, with a barrier since.
#[track_caller]
fn prepared() -> Shared<u32> {
    let slots = shared_array![u32; 64];
    slots.write(me(), 0);
    block::sync_threads();
    slots
}

#[test]
fn a_missing_barrier_is_a_race_that_names_both_accesses() {
    #[kernel]
    fn reads_too_soon(_: GlobalMut<u32>) {
        let slots = prepared();
        slots.write(me(), 1); // bug
        slots.read(me() ^ 1); // bug
    }
    #[kernel]
    fn all_write_one_word(_: GlobalMut<u32>) {
        prepared().write(0, 1); // bug
    }
    let detail = always(reads_too_soon(), FaultKind::Race).detail;
    assert!(
        detail.contains("after the read by thread [") && detail.contains("memory.rs:"),
        "{detail}"
    );
    always(all_write_one_word(), FaultKind::Race);
}

#[test]
fn a_warp_barrier_orders_nothing_between_warps() {
    #[kernel]
    fn one_reader_elsewhere(_: GlobalMut<u32>) {
        let slots = prepared();
        if me() <= 32 {
            slots.read(0); // bug
        }
        warp::sync_warp();
        if me() == 0 {
            slots.write(0, 1); // bug
        }
    }
    always(one_reader_elsewhere(), FaultKind::Race);
}

#[test]
fn a_shuffle_orders_no_memory() {
    #[kernel]
    fn trusts_a_shuffle(_: GlobalMut<u32>) {
        let slots = prepared();
        slots.write(me(), 1);
        warp::shuffle(0, 0);
        slots.read(me() ^ 1); // bug
    }
    always(trusts_a_shuffle(), FaultKind::Race);
}

#[test]
fn an_atomic_races_with_a_plain_read() {
    #[kernel]
    fn peeks(_: GlobalMut<u32>) {
        let slots = prepared();
        slots.atomic(0, Scope::Block).fetch_add(1, Relaxed); // bug
        if me() == 5 {
            slots.read(0); // bug
        }
    }
    always(peeks(), FaultKind::Race);
}

#[test]
fn neighbouring_bytes_do_not_race() {
    #[kernel]
    fn a_byte_each(words: GlobalMut<u32>) {
        let slots = prepared();
        slots.cast::<u8>().write(me(), me() as u8);
        block::sync_threads();
        words.write(me(), slots.read(me()));
    }
    assert_eq!(run(a_byte_each(), Launch::new(1, 64), 0).unwrap()[1], 0x0706_0504);
}

#[test]
fn an_asynchronous_copy_must_be_committed_and_awaited() {
    #[kernel]
    fn barrier_alone(words: GlobalMut<u32>) {
        let slots = prepared();
        slots.copy_async::<1>(me(), read_only(words), me());
        memory::commit_copies();
        memory::wait_for_copies::<1>();
        block::sync_threads();
        slots.read(me()); // bug
    }
    #[kernel]
    fn wait_alone(words: GlobalMut<u32>) {
        let slots = prepared();
        slots.copy_async::<1>(me(), read_only(words), me()); // bug
        memory::commit_copies();
        memory::wait_for_copies::<0>();
        slots.read(me() ^ 1); // bug
    }
    always(barrier_alone(), FaultKind::Race);
    always(wait_alone(), FaultKind::Race);
}

#[test]
fn static_arrays_past_48_kb_are_reported() {
    #[kernel]
    fn greedy(_: GlobalMut<u32>) {
        let _first = shared_array![u8; 40 << 10];
        let _second = shared_array![u8; 9 << 10]; // bug
    }
    always(greedy(), FaultKind::SharedMemoryFull);
}
