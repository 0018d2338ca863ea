//! Long runs: each block reduces one part, and the last block to arrive combines the parts.

use bytemuck::{Pod, Zeroable};

use super::mail::{self, Ticket};
use super::{Reduction, Share, Source, fold_lanes, for_each_item};
use crate::{Global, GlobalMut, Parameter, block, shared_array, thread, unroll, warp};

/// The most threads in a block.
pub const MAX_THREADS: u32 = 512;
const MAX_WARPS: usize = (MAX_THREADS / warp::SIZE) as usize;

/// The blocks of that size that fit on a multiprocessor without spilling a register.
#[must_use]
pub const fn min_blocks<T: Pod, R: Reduction<T>>() -> u32 {
    if size_of::<T>() >= 4 && size_of::<R::State>() <= 8 { 3 } else { 2 }
}

/// One block's work.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Part {
    /// Where its items start in the input.
    pub start: usize,
    /// How many they are.
    pub len: usize,
    /// Where they start in the run.
    pub origin: usize,
    /// Items in the whole run.
    pub run_len: usize,
    /// The run's place in the output.
    pub run: usize,
    /// The part's place in the run.
    pub index: u32,
    /// Parts in the run.
    pub parts: u32,
    /// Where the run's slots start in the mail. It has one for each part, unless it has only one part.
    pub slot: u32,
    /// The run's counter, likewise.
    pub counter: u32,
}

/// Runs of one length. The grid has a block along x for each part, and along y for each row.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Rows {
    /// The row of the first block.
    pub first: usize,
    /// Items in a row.
    pub len: usize,
    /// From the start of one row to the next.
    pub stride: usize,
}

/// What a launch is to do.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Job {
    /// The runs, if `parts` is empty.
    pub rows: Rows,
    /// A part for each block.
    pub parts: Global<Part>,
    /// Zero before and after.
    pub counters: GlobalMut<u32>,
    /// Zero before and after.
    pub mail: GlobalMut<u64>,
}

// SAFETY: a `#[repr(C)]` struct of parameters.
unsafe impl Parameter for Job {}

impl Job {
    /// This block's part, and its share of that part's items.
    #[inline(always)]
    fn mine(self) -> (Part, Share) {
        let (index, row, parts) =
            (thread::block_idx_x(), thread::block_idx_y(), thread::grid_dim_x());
        if let Some(part) = self.parts.get(index as usize) {
            return (part, Share { index: 0, of: 1 });
        }
        let Rows { first, len, stride } = self.rows;
        let (run, slot) = (first + row as usize, row * parts);
        let start = run * stride;
        let part =
            Part { start, len, origin: 0, run_len: len, run, index, parts, slot, counter: row };
        (part, Share { index, of: parts })
    }
}

/// Writes each run's result to `output`.
///
/// # Safety
/// The job's runs lie in `source`, and have their places in `output` and in the job's own views.
/// Blocks are one-dimensional and of whole warps.
#[inline(always)]
pub unsafe fn reduce<S: Source, R: Reduction<S::Item>>(
    source: S,
    reduction: R,
    job: Job,
    output: GlobalMut<R::Output>,
) {
    let ((part, share), leads) = (job.mine(), thread::thread_idx_x() == 0);
    // SAFETY: a run of several parts has a counter.
    let ticket = unsafe { Ticket::draw(job.counters, part.counter, part.parts) };
    let mut state = reduction.identity();
    // SAFETY: the part lies in the source.
    unsafe {
        for_each_item(
            source.part(part.start..part.start + part.len),
            part.len,
            share,
            #[inline(always)]
            |item, i| state = reduction.absorb(state, item, part.origin + i),
        );
    }
    let (mut state, is_last) = block_total(reduction, state, ticket);

    if part.parts > 1 {
        let letters = |slot: u32| slot as usize * mail::letters::<R::State>();
        // SAFETY: the run has a slot for each part.
        let slots = unsafe {
            job.mail.slice_unchecked(letters(part.slot)..letters(part.slot + part.parts))
        };
        if leads {
            // SAFETY: as above.
            unsafe { mail::post(slots, part.index, state) };
        }
        if !is_last {
            return;
        }
        state = reduction.identity();
        // SAFETY: every part's block has drawn its ticket.
        unsafe {
            mail::collect(slots, part.parts, |other| state = reduction.combine(state, other))
        };
        block::sync_threads();
        (state, _) = block_total(reduction, state, ticket);
    }
    if leads {
        // SAFETY: the run has a place.
        unsafe { output.write_unchecked(part.run, reduction.finish(state, part.run_len)) };
    }
}

/// Combines a block's states into its first thread, and tells all threads whether the block came last.
///
/// A barrier must come before the next call.
#[inline(always)]
fn block_total<T, R: Reduction<T>>(
    reduction: R,
    mut state: R::State,
    ticket: Ticket,
) -> (R::State, bool) {
    let totals = shared_array![R::State; MAX_WARPS];
    let (rank, warps) = (thread::thread_idx_x(), thread::block_dim_x() / warp::SIZE);
    unroll!(for i in 0..5 => state = reduction.combine(state, warp::shuffle_down(state, 16 >> i)));
    if rank % warp::SIZE == 0 {
        // SAFETY: each warp has a place.
        unsafe { totals.write_unchecked((rank / warp::SIZE) as usize, state) };
    }
    let is_last = ticket.sync_is_last();
    // A vote shows the assembler that whole warps take the branch.
    if warp::any(rank == 0) {
        state = reduction.identity();
        if rank < warps {
            // SAFETY: as above.
            state = unsafe { totals.read_unchecked(rank as usize) };
        }
        state = fold_lanes(reduction, state, warps.next_power_of_two() / 2);
    }
    (state, is_last)
}
