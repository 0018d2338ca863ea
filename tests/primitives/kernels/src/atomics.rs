//! Atomic operations and fences.

use warpsmith_std::atomic::{AcqRel, Acquire, Atomic, Integer, Relaxed, Release, Scope};
use warpsmith_std::prelude::*;

/// Applies each operation once to a cell that holds `old`. Reports what it returned and what it left.
#[inline(always)]
fn each_operation<T: Integer>(cell: Atomic<T>, [old, new]: [T; 2], seen: GlobalMut<[T; 2]>) {
    let unwrap = |(Ok(value) | Err(value)): Result<T, T>| value;
    unroll!(for operation in 0..9 => {
        cell.store(old, Relaxed);
        let returned = match operation {
            0 => cell.swap(new, Relaxed),
            1 => cell.fetch_add(new, Acquire),
            2 => cell.fetch_min(new, Release),
            3 => cell.fetch_max(new, AcqRel),
            4 => cell.fetch_and(new, Relaxed),
            5 => cell.fetch_or(new, Relaxed),
            6 => cell.fetch_xor(new, Relaxed),
            7 => cell.compare_exchange(old, new, AcqRel).unwrap_or(new),
            _ => unwrap(cell.compare_exchange(new, T::zeroed(), Relaxed)),
        };
        seen.write(operation, [returned, cell.load(Relaxed)]);
    });
}

/// Each operation in global memory at each scope, then in shared memory.
#[kernel(threads = 1, for T in [u32, i32, u64, i64])]
pub fn operate<T: Integer + Send + Sync>(
    operands: [T; 2],
    cell: GlobalMut<T>,
    seen: GlobalMut<[T; 2]>,
) {
    each_operation(cell.atomic(0, Scope::Block), operands, seen.slice(0..9));
    each_operation(cell.atomic(0, Scope::Device), operands, seen.slice(9..18));
    each_operation(cell.atomic(0, Scope::System), operands, seen.slice(18..27));
    each_operation(shared_array![T; 1].atomic(0, Scope::Block), operands, seen.slice(27..36));
}

/// Every thread counts itself into `counts[0]` by way of shared memory, and into `counts[1]` modulo 7.
#[kernel]
pub fn contend(counts: GlobalMut<u32>) {
    let local = shared_array![u32; 1];
    if block::rank() == 0 {
        local.write(0, 0);
    }
    block::sync_threads();
    local.atomic(0, Scope::Block).fetch_add(1, Relaxed);
    counts.atomic(1, Scope::Device).fetch_increment(6, Relaxed);
    block::sync_threads();
    if block::rank() == 0 {
        counts.atomic(0, Scope::Device).fetch_add(local.read(0), Relaxed);
    }
}

/// Every thread adds one to `total` with plain accesses, under a lock. Odd blocks order with fences.
#[kernel]
pub fn add_under_lock(lock: GlobalMut<u32>, total: GlobalMut<u32>) {
    let lock = lock.atomic(0, Scope::Device);
    if grid::rank().is_multiple_of(2) {
        while lock.compare_exchange(0, 1, Acquire).is_err() {}
        total.write(0, total.read(0) + 1);
        lock.store(0, Release);
    } else {
        while lock.swap(1, Relaxed) == 1 {}
        atomic::fence(Scope::Device);
        total.write(0, total.read(0) + 1);
        atomic::fence_seq_cst(Scope::System);
        lock.store(0, Relaxed);
    }
}

/// Two warps take turns to append a digit to `message[0]`. One waits by loading, and the other as on
/// a semaphore, whose every attempt changes the value.
#[kernel(threads = 64)]
pub fn take_turns(flags: GlobalMut<i32>, message: GlobalMut<u32>) {
    let [turn, tickets] = [0, 1].map(|i| flags.atomic(i, Scope::Block));
    for round in 0..3 {
        if block::rank() == 0 {
            while turn.load(Acquire) != round {}
            message.write(0, message.read(0) * 10 + 1);
            tickets.fetch_add(1, Release);
        } else if block::rank() == 32 {
            while tickets.fetch_add(-1, Acquire) <= 0 {
                tickets.fetch_add(1, Relaxed);
            }
            message.write(0, message.read(0) * 10 + 2);
            turn.store(round + 1, Release);
        }
    }
}
