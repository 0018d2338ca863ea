//! A warp's shuffles and a block's barrier reductions, each at its plainest.

use warpsmith_std::prelude::*;
use warpsmith_std::reduce::Reduction;

/// Threads in a block of [`butterfly_max`] and of [`block_reverse`].
pub const THREADS: u32 = 256;
/// The elements that each thread of [`block_reverse`] has in flight.
const DEPTH: usize = 8;
/// The most elements in a block of [`block_reverse`].
pub const TILE: u32 = DEPTH as u32 * THREADS;

/// Gives every element the maximum of its group of 32, by five exchanges at halving distances.
#[kernel(threads = THREADS)]
pub fn butterfly_max(input: Global<i32>, output: GlobalMut<i32>) {
    let i = thread::index_1d();
    let mut best = input.get(i).unwrap_or(i32::MIN);
    for distance in [16, 8, 4, 2, 1] {
        best = best.max(warp::shuffle_xor(best, distance));
    }
    if i < output.len() {
        output.write(i, best);
    }
}

/// What the threads of one block said.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Votes {
    /// How many predicates hold.
    pub count: u32,
    /// 1 if any holds, else 0.
    pub any: u32,
    /// 1 if all hold, else 0.
    pub all: u32,
}

/// Tallies the nonzero `flags` of each block in the barrier itself. Threads past the end abstain.
#[kernel]
pub fn block_votes(flags: Global<u8>, votes: GlobalMut<Votes>) {
    let vote = flags.get(thread::index_1d()).map(|flag| flag != 0);
    let tally = Votes {
        count: block::sync_threads_count(vote == Some(true)),
        any: block::sync_threads_or(vote == Some(true)).into(),
        all: block::sync_threads_and(vote != Some(false)).into(),
    };
    let block = thread::block_idx_x() as usize;
    if thread::thread_idx_x() == 0 && block < votes.len() {
        votes.write(block, tally);
    }
}

/// The same tally as a reduction of rows, where a thread takes many flags.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Ballots;

impl Reduction<u8> for Ballots {
    type State = u32;
    type Output = Votes;

    #[inline(always)]
    fn identity(self) -> u32 {
        0
    }

    #[inline(always)]
    fn load(self, flag: u8, _: usize) -> u32 {
        u32::from(flag).min(1)
    }

    #[inline(always)]
    fn combine(self, left: u32, right: u32) -> u32 {
        left + right
    }

    #[inline(always)]
    fn finish(self, count: u32, flags: usize) -> Votes {
        Votes { count, any: (count > 0).into(), all: (count as usize == flags).into() }
    }
}

/// Reverses each `run` of elements through shared memory, which takes a plain barrier.
///
/// # Safety
/// Each block takes `tile` elements: whole runs, and at most [`TILE`]. `input` and `output` have one
/// length, which reaches into the grid's last block.
#[kernel(threads = THREADS)]
pub unsafe fn block_reverse(input: Global<i32>, run: u32, tile: u32, output: GlobalMut<i32>) {
    let (staged, first) = (shared_array![i32; TILE as usize], grid::rank() * tile as usize);
    let count = (input.len() - first).min(tile as usize) as u32;
    let (mine, mut values) = (|k: usize| k as u32 * THREADS + block::rank(), [0; DEPTH]);
    // SAFETY: `count` keeps all indices within the block's elements.
    unsafe {
        unroll!(for k in 0..DEPTH => values[k] = input.read_unchecked(first + mine(k).min(count - 1) as usize));
        unroll!(for k in 0..DEPTH => staged.write_unchecked(mine(k) as usize, values[k]));
        block::sync_threads();
        unroll!(for k in 0..DEPTH => if mine(k) < count {
            let past = mine(k).checked_rem(run).unwrap_or(0);
            let mirror = (mine(k) - past + run).min(count) - 1 - past;
            output.write_unchecked(first + mine(k) as usize, staged.read_unchecked(mirror as usize));
        });
    }
}
