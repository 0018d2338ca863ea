//! Batch inversion by Montgomery's trick: invert the product of many elements, and get each one's
//! inverse from that with two more products.
//!
//! A thread multiplies a run of elements, and keeps the partial products. An inversion takes a warp as
//! long for one lane as for all, so one warp inverts for the block: each lane for that lane of every warp.

use warpsmith_std::bigint::{Field, Fp, P256Fp, RuntimeField, Secp256k1Fp};
use warpsmith_std::keep_rolled;
use warpsmith_std::prelude::*;

use super::Operands;

/// Threads in a block.
pub const THREADS: u32 = 128;
const WARPS: u32 = THREADS / warp::SIZE;
/// How far ahead a thread prefetches. On an H100, 2^24 elements took 1,061 us, against 1,146 without.
const AHEAD: u32 = 2 * THREADS;

/// Inverts `run` elements in each thread.
///
/// The partial products are in shared memory as far as its `rows` go, and then in the output.
///
/// # Safety
/// The block has dynamic shared memory for `rows` numbers for each thread: at least one, and `run` if the
/// input is the output. The output reaches into the grid's last block.
#[kernel(threads = THREADS, for F in [RuntimeField, Secp256k1Fp, P256Fp])]
pub unsafe fn field_invert<F: Field>(
    field: F,
    input: Operands<1>,
    run: u32,
    rows: u32,
    output: GlobalMut<U256>,
) {
    let (input, table) = (input.0[0], memory::dynamic_shared::<U256>());
    let first = grid::rank() * (run * THREADS) as usize;
    let len = (output.len() - first).min((run * THREADS) as usize) as u32;
    let (start, shared) = (block::rank(), rows * THREADS);
    let element = |i: u32| Fp::from_raw(input.at(first + i as usize));

    // A zero is left out of the products, and stays 0.
    let head = if start < len { element(start) } else { Fp::ZERO };
    let (mut product, mut i) = (Fp::select(head.is_zero(), field.one(), head), start + THREADS);
    while i < len {
        let a = element(i);
        if i + AHEAD < len {
            input.each.prefetch(first + (i + AHEAD) as usize);
        }
        // SAFETY: the place is this thread's, in the table or in the output.
        unsafe {
            match i < shared {
                true => table.write_unchecked(i as usize, product.raw()),
                false => output.write_unchecked(first + i as usize, product.raw()),
            }
        }
        if !a.is_zero() {
            product = field.mul(product, a);
        }
        i += THREADS;
    }

    // SAFETY: the table's first row is free.
    let mut inverse = unsafe { invert_together(&field, product, table) };

    while i > start + THREADS {
        i -= THREADS;
        let mut a = element(i);
        // SAFETY: the first loop wrote this place.
        let before = Fp::from_raw(unsafe {
            match i < shared {
                true => table.read_unchecked(i as usize),
                false => output.read_unchecked(first + i as usize),
            }
        });
        if let Some(soon) = i.checked_sub(AHEAD) {
            input.each.prefetch(first + soon as usize);
            if soon >= shared {
                output.prefetch(first + soon as usize);
            }
        }
        if !a.is_zero() {
            (a, inverse) = (field.mul(inverse, before), field.mul(inverse, a));
        }
        // SAFETY: as above.
        unsafe { output.write_unchecked(first + i as usize, a.raw()) };
    }
    if start < len {
        let result = Fp::select(head.is_zero(), Fp::ZERO, inverse);
        // SAFETY: it is in the output.
        unsafe { output.write_unchecked(first + start as usize, result.raw()) };
    }
}

/// The inverse of each thread's `own` element, which is not zero. The whole block calls it.
///
/// # Safety
/// `row` has a place for each thread.
#[inline(always)]
unsafe fn invert_together<F: Field>(field: &F, own: Fp<F>, row: Shared<U256>) -> Fp<F> {
    let rank = block::rank();
    // SAFETY: as the caller promises.
    let read = |i: u32| Fp::from_raw(unsafe { row.read_unchecked((i % THREADS) as usize) });
    // SAFETY: as above.
    let write = |i: u32, a: Fp<F>| unsafe { row.write_unchecked(i as usize, a.raw()) };

    write(rank, own);
    block::sync_threads();
    // Going round the warps ends with this one's, so the product before the last is that of the others.
    let (mut others, mut all) = (own, read(rank + warp::SIZE));
    for step in 2..WARPS + 1 {
        keep_rolled();
        (others, all) = (all, field.mul(all, read(rank + step * warp::SIZE)));
    }
    block::sync_threads();
    if rank < warp::SIZE {
        write(rank, field.invert(all).unwrap_or_default());
    }
    block::sync_threads();
    field.mul(read(rank % warp::SIZE), others)
}
