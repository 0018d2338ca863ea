//! Atomic operations and fences.

use primitive_kernels::atomics::*;
use warpsmith::Launch;

use crate::{gpu, launch, output, upload};

#[test]
fn each_operation_returns_the_old_value_and_leaves_the_new() {
    macro_rules! check {
        ($($type:ty),*) => {$(
            for [old, new] in [[12, 10], [5, !6], [!0, 3], [<$type>::MAX, <$type>::MIN], [7, 7]] {
                let operands: [$type; 2] = [old, new];
                let seen = output(36, |seen| launch(operate::<$type>(), Launch::new(1, 1), (operands, &mut upload(&[0]), seen)));
                let exchanged = if old == new { 0 } else { old };
                let left = [new, old.wrapping_add(new), old.min(new), old.max(new), old & new, old | new, old ^ new, new, exchanged];
                assert_eq!(seen, left.map(|left| [old, left]).repeat(4), "{} on {operands:?}", stringify!($type));
            }
        )*};
    }
    check!(u32, i32, u64, i64);
}

#[test]
fn no_update_is_lost_under_contention() {
    let mut counts = upload(&[0, 0]);
    launch(contend(), Launch::new(90, 333), (&mut counts,));
    assert_eq!(gpu().download(&counts).unwrap(), [90 * 333, 90 * 333 % 7]);
}

#[test]
fn a_lock_made_of_orderings_or_fences_guards_plain_memory() {
    let (mut lock, mut total) = (upload(&[0]), upload(&[0]));
    launch(add_under_lock(), Launch::new(40, 5), (&mut lock, &mut total));
    assert_eq!(gpu().download(&total).unwrap(), [200]);
}

#[test]
fn a_thread_that_waits_for_a_flag_lets_the_others_run() {
    let mut message = upload(&[0]);
    launch(take_turns(), Launch::new(1, 64), (&mut upload(&[0, 0]), &mut message));
    assert_eq!(gpu().download(&message).unwrap(), [121_212]);
}
