//! Passes states between blocks without a fence, which saves half a microsecond on an H100.
//!
//! Each 32-bit word of a state travels in a 64-bit atomic *letter*, together with the mark that says it
//! is there. No flag vouches for other memory, so there is nothing to release or acquire: a reader sees
//! a whole word or none. Letters are zero between launches.

use bytemuck::Pod;

use super::{DEPTH, MAX_STATE_BYTES};
use crate::atomic::{Atomic, Relaxed, Scope};
use crate::{GlobalMut, block, thread, unroll};

/// The most [`letters`] of any state.
pub const MAX_LETTERS: usize = MAX_STATE_BYTES / 4;
const MAX_IN_FLIGHT: usize = 12;
const MARK: u64 = 1 << 32;

/// A block's place in the order in which the blocks of a group started.
///
/// The last to arrive knows that all others are running, so it alone can safely wait for their mail.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    number: u32,
    last: u32,
}

impl Ticket {
    /// Draws the ticket. Do so first of all, and the round trip hides behind the block's work.
    ///
    /// # Safety
    /// Unless `blocks` is one, `counters[index]` exists. It is zero at first, and again at the end.
    #[inline(always)]
    #[must_use]
    pub unsafe fn draw(counters: GlobalMut<u32>, index: u32, blocks: u32) -> Self {
        let mut ticket = Self { number: u32::MAX, last: blocks - 1 };
        if thread::thread_idx_x() == 0 && blocks > 1 {
            // SAFETY: as the caller promises.
            let counter = unsafe { counters.atomic_unchecked(index as usize, Scope::Device) };
            ticket.number = counter.fetch_increment(ticket.last, Relaxed);
        }
        ticket
    }

    /// A barrier, which also tells the whole block whether it came last of several.
    #[inline(always)]
    #[track_caller]
    #[must_use]
    pub fn sync_is_last(self) -> bool {
        block::sync_threads_or(self.number == self.last)
    }
}

/// The letters that one state takes.
#[inline(always)]
#[must_use]
pub const fn letters<T>() -> usize {
    const {
        assert!(align_of::<T>() >= 4 && size_of::<T>() > 0, "a state is made of 32-bit words");
        assert!(size_of::<T>() <= MAX_STATE_BYTES, "a state has at most 32 bytes");
    }
    size_of::<T>() / 4
}

/// Calls `body` for each letter of state `slot`, which must be in bounds.
#[inline(always)]
unsafe fn each_letter<T>(
    mail: GlobalMut<u64>,
    slot: u32,
    mut body: impl FnMut(usize, Atomic<u64>),
) {
    unroll!(for i in 0..MAX_LETTERS => if i < letters::<T>() {
        // SAFETY: as the caller promises.
        body(i, unsafe { mail.atomic_unchecked(slot as usize * letters::<T>() + i, Scope::Device) });
    });
}

/// Sends `state` to whoever collects `slot`, which must be in bounds.
#[inline(always)]
pub(super) unsafe fn post<T: Pod>(mail: GlobalMut<u64>, slot: u32, state: T) {
    let words = (&raw const state).cast::<u32>();
    // SAFETY: the caller vouches for the slot, and a state has a word for each letter.
    unsafe {
        each_letter::<T>(mail, slot, |i, letter| {
            letter.store(MARK | u64::from(words.add(i).read()), Relaxed);
        });
    }
}

/// Waits for the first `slots` states, and deals them out to the block's threads in turn.
///
/// # Safety
/// They are in bounds, and each is posted by a block that is already running.
#[inline(always)]
pub(super) unsafe fn collect<T: Pod>(mail: GlobalMut<u64>, slots: u32, mut visit: impl FnMut(T)) {
    // As many states in flight as leave registers to spare.
    let (depth, threads) = ((MAX_IN_FLIGHT / letters::<T>()).min(DEPTH), thread::block_dim_x());
    for first in thread::strided(thread::thread_idx_x(), slots, depth as u32 * threads) {
        let slot = |k: usize| first + k as u32 * threads;
        let wanted = |k: usize| k < depth && slot(k) < slots;
        let mut held = [[0; MAX_LETTERS]; DEPTH];
        let mut missing = [false; DEPTH];
        unroll!(for k in 0..DEPTH => missing[k] = wanted(k));
        while missing[0] | missing[1] | missing[2] | missing[3] {
            unroll!(for k in 0..DEPTH => if k < depth && missing[k] {
                // SAFETY: the slot is in bounds.
                unsafe { each_letter::<T>(mail, slot(k), |i, letter| held[k][i] = letter.load(Relaxed)) };
            });
            unroll!(for k in 0..DEPTH => {
                let mut marks = MARK;
                unroll!(for i in 0..MAX_LETTERS => if i < letters::<T>() {
                    marks &= held[k][i];
                });
                missing[k] &= marks == 0;
            });
        }
        unroll!(for k in 0..DEPTH => if wanted(k) {
            let mut state = T::zeroed();
            // SAFETY: the slot is in bounds, and a state has a word for each letter.
            unsafe {
                each_letter::<T>(mail, slot(k), |i, letter| {
                    (&raw mut state).cast::<u32>().add(i).write(held[k][i] as u32);
                    letter.store(0, Relaxed);
                });
            }
            visit(state);
        });
    }
}
