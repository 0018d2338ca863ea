//! Batch inversion by Montgomery's trick: a thread inverts the product of a run of elements, and
//! gets each one's inverse from that with two more products.

use warpsmith_std::bigint::{Field, Fp, P256Fp, RuntimeField, Secp256k1Fp};
use warpsmith_std::memory::{Span, Writable};
use warpsmith_std::prelude::*;

use super::{Operand, Operands};

/// Threads in a block.
pub const THREADS: u32 = 64;
/// The longest run of [`field_invert_in_place`], whose partial products fill shared memory.
pub const IN_PLACE_RUN: usize = 15;

/// Inverts `run` elements in each thread. The output holds the partial products meanwhile.
///
/// # Safety
/// The input does not overlap `output`, which reaches into the grid's last block.
#[kernel(threads = THREADS, for F in [RuntimeField, Secp256k1Fp, P256Fp])]
pub unsafe fn field_invert<F: Field>(
    field: F,
    input: Operands<1>,
    run: u32,
    output: GlobalMut<U256>,
) {
    // SAFETY: as the caller promises.
    unsafe {
        let (first, tile) = tile(output, run);
        invert_tile(&field, input.0[0], first, tile, tile);
    }
}

/// The same, where the input may be the output.
///
/// # Safety
/// `run` is at most [`IN_PLACE_RUN`], and `output` reaches into the grid's last block.
#[kernel(threads = THREADS, for F in [RuntimeField, Secp256k1Fp, P256Fp])]
pub unsafe fn field_invert_in_place<F: Field>(
    field: F,
    input: Operands<1>,
    run: u32,
    output: GlobalMut<U256>,
) {
    let partials = shared_array![U256; IN_PLACE_RUN * THREADS as usize];
    // SAFETY: as the caller promises.
    unsafe {
        let (first, tile) = tile(output, run);
        invert_tile(&field, input.0[0], first, partials, tile);
    }
}

/// Where the block's part of `output` starts, and that part.
///
/// # Safety
/// It starts within `output`.
#[inline(always)]
unsafe fn tile(output: GlobalMut<U256>, run: u32) -> (usize, GlobalMut<U256>) {
    let len = run as usize * THREADS as usize;
    let first = grid::rank() * len;
    // SAFETY: the range starts within `output`, and is cut at its end.
    (first, unsafe { output.slice_unchecked(first..output.len().min(first + len)) })
}

/// Inverts the inputs from `first` on into `tile`. A zero counts as 1 in the products, and stays 0.
///
/// # Safety
/// `partials` is no shorter than `tile`.
#[inline(always)]
unsafe fn invert_tile<F: Field, S: Writable>(
    field: &F,
    input: Operand,
    first: usize,
    partials: Span<U256, S>,
    tile: GlobalMut<U256>,
) {
    let element = |i: usize| Fp::from_raw(input.at(first + i));
    let nonzero = |a: Fp<F>| Fp::select(a.is_zero(), field.one(), a);
    let (start, step) = (block::rank() as usize, THREADS as usize);

    let (mut product, mut i) = (field.one(), start);
    while i < tile.len() {
        let a = element(i);
        // SAFETY: `i` is within the tile.
        unsafe { partials.write_unchecked(i, product.raw()) };
        (product, i) = (field.mul(product, nonzero(a)), i + step);
    }

    let mut inverse = field.invert(product).unwrap_or_default();
    while i > start {
        i -= step;
        // SAFETY: the first loop wrote this index.
        let (a, before) = (element(i), Fp::from_raw(unsafe { partials.read_unchecked(i) }));
        let result = Fp::select(a.is_zero(), Fp::ZERO, field.mul(inverse, before));
        // SAFETY: as above.
        unsafe { tile.write_unchecked(i, result.raw()) };
        inverse = field.mul(inverse, nonzero(a));
    }
}
