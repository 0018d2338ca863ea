//! Short runs: a group of 1 to 32 lanes reduces each, and works on several at once.
//!
//! The lanes of a group take the run's vectors in turn, and then combine at halving distances. How many
//! they are depends on the power of two that the run's length rounds up to, and on nothing else.

use core::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};

use super::source::{DEPTH, Source, each_place, is_aligned, read_vectors};
use super::{MAX_STATE_BYTES, Reduction, fold_lanes, mail};
use crate::{Global, GlobalMut, Parameter, keep_rolled, opaque, thread, unroll, warp};

/// Threads in a block.
pub const THREADS: u32 = 128;

/// The blocks that fit on a multiprocessor without spilling a register.
#[must_use]
pub const fn min_blocks<T: Pod, R: Reduction<T>>() -> u32 {
    match (size_of::<T>(), size_of::<R::State>()) {
        (4.., ..=8) => 8,
        (4.., ..=16) => 6,
        _ => 5,
    }
}

/// The lanes that share a run of `len` items.
#[inline(always)]
fn lanes<T: Pod>(len: u32) -> u32 {
    let vectors = len.div_ceil(Global::<T>::ITEMS as u32).next_power_of_two();
    // On an H100, two vectors for each lane took 2^19 argmaxes of 128 `f32` from 116 to 93 us. But a
    // group should read whole cache lines: with four lanes, sums of 32 went from 93 to 100 us.
    (vectors / 2).clamp(vectors.min(8), warp::SIZE)
}

/// The runs of `len` items that a block works on at once.
#[inline(always)]
#[must_use]
pub fn at_once<T: Pod>(len: u32) -> u32 {
    DEPTH as u32 * (THREADS >> lanes::<T>(len).trailing_zeros())
}

/// One block's work: runs whose lengths round up to one power of two, or are at most 4.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Batch {
    /// The item that each [`Run::offset`] counts from.
    pub start: usize,
    /// The place in the output that each [`Run::place`] counts from.
    pub place: usize,
    /// Its first entry in [`Job::runs`].
    pub first: usize,
    /// The low bits of the bitwise or of where its runs start, which shows whether all are aligned.
    pub starts: u32,
    /// The items in the shortest.
    pub shortest: u32,
    /// How many runs it has.
    pub count: u32,
    /// The items in the longest.
    pub longest: u32,
}

/// A run of a [`Batch`].
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Run {
    /// Where its items start.
    pub offset: u32,
    /// How many they are.
    pub len: u16,
    /// Where its result goes.
    pub place: u16,
}

/// Runs of one length, of which each block takes [`at_once`].
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Rows {
    /// How many there are.
    pub count: usize,
    /// From the start of one to the next.
    pub stride: usize,
    /// Items in each.
    pub len: u32,
}

/// What a launch is to do.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Job {
    /// The runs, if `batches` is empty.
    pub rows: Rows,
    /// A batch for each block.
    pub batches: Global<Batch>,
    /// The runs of all batches.
    pub runs: Global<Run>,
}

// SAFETY: a `#[repr(C)]` struct of parameters.
unsafe impl Parameter for Job {}

/// Where the runs that a group works on at once are, relative to their batch.
#[derive(Default)]
struct Turn {
    offsets: [usize; DEPTH],
    lens: [u32; DEPTH],
    places: [u32; DEPTH],
}

impl Job {
    #[inline(always)]
    fn batch<T: Pod>(self) -> Batch {
        let (block, Rows { count, stride, len }) = (thread::block_idx_x() as usize, self.rows);
        self.batches.get(block).unwrap_or_else(|| {
            let row = block * at_once::<T>(len) as usize;
            let count = (count - row).min(at_once::<T>(len) as usize) as u32;
            let (start, starts) = (row * stride, stride as u32);
            Batch { start, place: row, first: 0, starts, count, shortest: len, longest: len }
        })
    }

    /// The runs `first`, `first + step` and so on of this block's batch. Past its end, its last run.
    ///
    /// # Safety
    /// `batch` is one of this job's.
    #[inline(always)]
    unsafe fn turn(self, batch: Batch, first: u32, step: u32) -> Turn {
        let (mut turn, index) =
            (Turn::default(), |k| (first + k as u32 * step).min(batch.count - 1));
        if self.batches.is_empty() {
            unroll!(for k in 0..DEPTH => {
                turn.offsets[k] = index(k) as usize * self.rows.stride;
                (turn.lens[k], turn.places[k]) = (batch.longest, index(k));
            });
        } else {
            unroll!(for k in 0..DEPTH => {
                // SAFETY: the run is one of the batch's.
                let run = unsafe { self.runs.read_unchecked(batch.first + index(k) as usize) };
                turn.offsets[k] = run.offset as usize;
                (turn.lens[k], turn.places[k]) = (run.len.into(), run.place.into());
            });
        }
        turn
    }
}

/// `if condition { chosen } else { other }`, a word at a time so that both stay in registers.
#[inline(always)]
fn select<S: Pod>(condition: bool, chosen: S, mut other: S) -> S {
    let (from, to) = ((&raw const chosen).cast::<u32>(), (&raw mut other).cast::<u32>());
    unroll!(for i in 0..MAX_STATE_BYTES / 4 => if i < mail::letters::<S>() {
        // SAFETY: a state is made of that many words.
        unsafe { to.add(i).write(select_unpredictable(condition, *from.add(i), *to.add(i))) };
    });
    other
}

/// Takes in the vector that is `at` items into each run of `turn`, as far as that run goes.
///
/// # Safety
/// The runs are the batch's, and lie in `input` in rising order. If `whole`, none ends before its vector.
#[inline(always)]
unsafe fn absorb<T: Pod, R: Reduction<T>>(
    input: Global<T>,
    reduction: R,
    batch: Batch,
    turn: &Turn,
    (at, whole): (u32, bool),
    states: &mut [R::State; DEPTH],
) {
    let (mut starts, mut counts) = ([0; DEPTH], [0; DEPTH]);
    unroll!(for k in 0..DEPTH => {
        counts[k] = turn.lens[k].saturating_sub(at);
        starts[k] = batch.start + turn.offsets[k] + if counts[k] > 0 { at as usize } else { 0 };
    });
    let index = |i: usize| (at + i as u32) as usize;
    let with = |state, item, k: usize, i| {
        reduction.absorb_if((i as u32) < counts[k], state, item, index(i))
    };

    // Whole vectors are read even where few items count, unless the last would pass the input's end.
    if starts[DEPTH - 1] + Global::<T>::ITEMS > input.len() {
        for i in thread::strided(0, Global::<T>::ITEMS as u32, 1) {
            keep_rolled();
            let (mut items, i) = ([T::zeroed(); DEPTH], i as usize);
            unroll!(for k in 0..DEPTH => items[k] = input.get(starts[k] + i).unwrap_or(items[k]));
            unroll!(for k in 0..DEPTH => states[k] = with(states[k], items[k], k, i));
        }
        return;
    }
    // SAFETY: as just tested, and each vector is aligned if every run is.
    let mut vectors =
        unsafe { read_vectors(input, starts, is_aligned(input, batch.starts as usize)) };
    if whole {
        unroll!(for k in 0..DEPTH => each_place::<Global<T>>(
            #[inline(always)]
            |i| states[k] = reduction.absorb(states[k], Global::pick(&vectors, k, i), index(i))
        ));
    } else {
        // LLVM would lift what the two arms share above them, where it fuses with neither.
        unroll!(for i in 0..4 * DEPTH => vectors[i / 4][i % 4] = opaque(vectors[i / 4][i % 4]));
        unroll!(for k in 0..DEPTH => each_place::<Global<T>>(
            #[inline(always)]
            |i| states[k] = with(states[k], Global::pick(&vectors, k, i), k, i)
        ));
    }
}

/// Writes each run's result to `output`.
///
/// # Safety
/// The job's runs lie in `input`, and have their places in `output`. Each block has at least one run, and
/// its runs are in rising order.
#[inline(always)]
pub unsafe fn reduce<T: Pod, R: Reduction<T>>(
    input: Global<T>,
    reduction: R,
    job: Job,
    output: GlobalMut<R::Output>,
) {
    let (batch, rank, items) =
        (job.batch::<T>(), thread::thread_idx_x(), Global::<T>::ITEMS as u32);
    let lanes = lanes::<T>(batch.longest);
    let shift = lanes.trailing_zeros();
    let (groups, group, lane) = (THREADS >> shift, rank >> shift, rank & (lanes - 1));
    // Up to here every lane has a whole vector of every run.
    let whole = match batch.shortest == batch.longest && batch.longest.is_multiple_of(items) {
        true => batch.longest,
        false => batch.shortest & (lanes * items).wrapping_neg(),
    };

    for first in thread::strided(0, batch.count, DEPTH as u32 * groups) {
        // SAFETY: the batch is this block's.
        let turn = unsafe { job.turn(batch, first + group, groups) };
        let mut states = [reduction.identity(); DEPTH];
        for at in thread::strided(lane * items, batch.longest, lanes * items) {
            // SAFETY: the runs lie in the input, in rising order, and `starts` covers them all.
            unsafe { absorb(input, reduction, batch, &turn, (at, at < whole), &mut states) };
        }
        let Turn { mut lens, mut places, .. } = turn;
        // While a lane has several states, each step hands half of them to its partner. So there are
        // fewer shuffles, and more lanes finish at once.
        let (mut step, mut held, mut run) = (lanes / 2, DEPTH, first + group);
        unroll!(for round in 0..DEPTH.ilog2() as usize => if step > 0 {
            let (upper, half) = (lane & step != 0, DEPTH >> (round + 1));
            unroll!(for k in 0..DEPTH / 2 => if k < half {
                let (low, high) = (states[k], states[k + half]);
                let other = warp::shuffle_xor(select(upper, low, high), step);
                states[k] = reduction.combine(select(upper, other, low), select(upper, high, other));
                lens[k] = select(upper, lens[k + half], lens[k]);
                places[k] = select(upper, places[k + half], places[k]);
            });
            run += if upper { half as u32 * groups } else { 0 };
            (step, held) = (step / 2, half);
        });
        let leads = lane & (2 * step).saturating_sub(1) == 0;
        states[0] = fold_lanes(reduction, states[0], step);
        unroll!(for k in 0..DEPTH => if k < held && leads && run + k as u32 * groups < batch.count {
            let result = reduction.finish(states[k], lens[k] as usize);
            // SAFETY: the run has a place.
            unsafe { output.write_unchecked(batch.place + places[k] as usize, result) };
        });
        // This keeps the warp together for the next turn's shuffles.
        warp::sync_warp();
    }
}
