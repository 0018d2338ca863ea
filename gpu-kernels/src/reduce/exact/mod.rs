//! Sums with no rounding but the last.
//!
//! A thread adds its items to a [`Tally`], the block adds those to a long integer in shared memory, and
//! the grid adds those to one in global memory. Integers add in any order, so the grid may be any.

mod ledger;
mod state;
mod tally;

use ledger::Ledger;
pub use state::ExactSum;
use state::{SPECIALS, Words};
pub use tally::{Bins, Plain, Product, Square, Tally, Window};
use warpsmith_std::atomic::{Relaxed, Scope};
use warpsmith_std::prelude::*;
use warpsmith_std::reduce::mail::Ticket;

use super::Wide;
use warpsmith_std::reduce::{DEPTH, Share, Source, each_place, for_each_leftover, tiles};

/// Threads in a block of [`exact`].
pub const THREADS: u32 = 256;
/// Blocks take turns among this many copies of the grid's sum, so that their atomics seldom collide.
const COPIES: usize = 8;
/// The most blocks in a launch.
pub const MAX_BLOCKS: u32 = 4096;
const COUNT_BITS: u32 = (2 * MAX_BLOCKS).ilog2() + 1;
const WORDS: usize = ExactSum::WORDS;
/// From one copy to the next: whole cache lines.
const PITCH: usize = WORDS.next_multiple_of(16);

/// The dynamic shared memory that [`exact`] takes.
#[must_use]
pub const fn shared_bytes<T: Tally>() -> usize {
    ledger::bytes(T::EXPONENTS)
}

/// Adds `len` items to `state` if it has words, and rounds their sum to `output[0]` if there is one.
///
/// Each block takes `rounds` shares of the input, one after the other.
///
/// # Safety
/// `input` has that many items, and no thread's share passes the tally's capacity. `counter[0]` and the
/// first thousand `totals` are zero, as they are afterwards. The launch has [`shared_bytes`], and at most
/// [`MAX_BLOCKS`]. A lone block has one round.
#[kernel(
    threads = THREADS,
    min_blocks = T::MIN_BLOCKS,
    for T in [Plain, Bins<bf16>, Bins<f32>, Window<f64>, Window<Square>, Window<Product>]
)]
pub unsafe fn exact<T: Tally>(
    input: T::Source,
    len: usize,
    rounds: u32,
    counter: GlobalMut<u32>,
    totals: GlobalMut<u64>,
    state: GlobalMut<i64>,
    output: GlobalMut<T::Output>,
) {
    let (blocks, slot) = (thread::grid_dim_x(), thread::thread_idx_x() as usize);
    let ledger = Ledger::new(T::EXPONENTS);
    // SAFETY: as the caller promises.
    unsafe {
        let ticket = Ticket::draw(counter, 0, blocks);
        let (mut low, mut high, mut is_last) = (0, 0, false);
        for index in thread::strided(thread::block_idx_x(), rounds * blocks, blocks) {
            ledger.clear();
            add_share::<T>(input, len, Share { index, of: rounds * blocks }, ledger);
            block::sync_threads();
            let total = ledger.total(slot, T::DEPOSITS);
            low += total & 0xFFFF_FFFF;
            (low, high) = (low & 0xFFFF_FFFF, high + (total >> 32) + (low >> 32));
            is_last = ticket.sync_is_last();
        }

        let total = if blocks == 1 {
            low + (high << 32)
        } else {
            // The upper half goes to the next slot, so that no word can overflow.
            if slot < ledger.slots() {
                contribute(totals, slot, low);
                contribute(totals, slot + 1, high);
            }
            if !is_last {
                return;
            }
            let halves = u32::from(slot < ledger.slots()) + u32::from(slot > 0);
            if slot <= ledger.slots() { collect(totals, slot, halves * blocks) } else { 0 }
        };
        finish(ledger, total, state, output);
    }
}

/// Adds this block's `share` of `len` items to the ledger.
///
/// # Safety
/// `input` has that many items, the ledger has been cleared, and no thread passes the tally's capacity.
#[inline(always)]
unsafe fn add_share<T: Tally>(input: T::Source, len: usize, share: Share, ledger: Ledger) {
    let (mut tally, zero) = (T::new(), T::Rest::zeroed());
    // SAFETY: as the caller promises.
    unsafe {
        for first in tiles::<T::Source>(len, share) {
            let vectors = input.vectors(first);
            // One branch for each vector, so that its items overlap.
            unroll!(for k in 0..DEPTH => {
                let (mut rests, mut any) = ([zero; memory::VECTOR_BYTES], 0);
                each_place::<T::Source>(#[inline(always)] |i| {
                    rests[i] = tally.absorb(T::Source::pick(&vectors, k, i));
                    any |= rests[i].bits();
                });
                if T::Rest::with_bits(any) != zero {
                    each_place::<T::Source>(#[inline(always)] |i| tally.spill(rests[i], ledger));
                }
            });
        }
        for_each_leftover(
            input,
            len,
            share,
            #[inline(always)]
            |item, _| {
                let rest = tally.absorb(item);
                if rest != zero {
                    tally.spill(rest, ledger);
                }
            },
        );
        tally.flush(ledger);
    }
}

/// Adds `value` to a word of the grid's sum, which must exist.
///
/// The word's low bits count its contributions. It thus says itself when it is whole, with no fence.
#[inline(always)]
unsafe fn contribute(totals: GlobalMut<u64>, slot: usize, value: i64) {
    let copy = thread::block_idx_x() as usize % COPIES;
    // SAFETY: as the caller promises.
    let word = unsafe { totals.atomic_unchecked(copy * PITCH + slot, Scope::Device) };
    word.fetch_add((value << COUNT_BITS | 1) as u64, Relaxed);
}

/// Waits until a word has had `contributions` from running blocks, and takes their sum out of it.
///
/// # Safety
/// Every copy in `totals` has the word.
#[inline(always)]
unsafe fn collect(totals: GlobalMut<u64>, slot: usize, contributions: u32) -> i64 {
    // SAFETY: each copy has the word.
    let word = |copy| unsafe { totals.atomic_unchecked(copy * PITCH + slot, Scope::Device) };
    let mut total = 0_u64;
    while total % (1 << COUNT_BITS) != contributions.into() {
        total = 0;
        unroll!(for copy in 0..COPIES => total = total.wrapping_add(word(copy).load(Relaxed)));
    }
    unroll!(for copy in 0..COPIES => word(copy).store(0, Relaxed));
    total as i64 >> COUNT_BITS
}

/// A whole state in shared memory.
#[derive(Clone, Copy)]
struct Staged(Shared<i64>);

impl Words for Staged {
    #[inline(always)]
    fn load(self, index: usize) -> i64 {
        // SAFETY: the trait's callers stay below `WORDS`.
        unsafe { self.0.read_unchecked(index) }
    }

    #[inline(always)]
    fn store(self, index: usize, word: i64) {
        // SAFETY: as above.
        unsafe { self.0.write_unchecked(index, word) }
    }
}

/// Ends the sum, of which thread `i` holds slot `i`. `state` is empty or has all of its words.
#[inline(always)]
unsafe fn finish<F: Wide>(ledger: Ledger, total: i64, state: GlobalMut<i64>, output: GlobalMut<F>) {
    let (words, rank) = (Staged(shared_array![i64; WORDS]), thread::thread_idx_x() as usize);
    if rank < WORDS {
        // The threads past the last slot hold zeros, and wrap around to the digits that were left out.
        let word = ledger.word(rank);
        let word = if word < WORDS { word } else { word - WORDS + SPECIALS };
        words.store(word, total.wrapping_add(state.get(word).unwrap_or(0)));
    }
    block::sync_threads();
    if warp::any(rank == 0) {
        // One thread carries and rounds, so the warp first finds the few digits that are in use.
        let (mut first, mut end) = (WORDS as u32, 0);
        unroll!(for turn in 0..WORDS.div_ceil(32) => {
            let index = (SPECIALS + 32 * turn + rank).min(WORDS - 1);
            if words.load(index) != 0 {
                (first, end) = (first.min(index as u32), index as u32 + 1);
            }
        });
        let used = warp::reduce(first, Min) as usize..warp::reduce(end, Max) as usize;
        warp::sync_warp();
        if rank == 0 {
            let used = state::settle(words, used);
            if !output.is_empty() {
                output.write(0, state::round(words, used));
            }
        }
    }
    block::sync_threads();
    if rank < state.len() {
        state.write(rank, words.load(rank));
    }
}
