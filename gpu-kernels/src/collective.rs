//! A warp's shuffles and a block's barrier reductions, each at its plainest.

use warpsmith_std::prelude::*;

/// Threads in a block of [`butterfly_max`].
pub const BUTTERFLY_THREADS: u32 = 256;

/// Gives every element the maximum of its group of 32, by five exchanges at halving distances.
#[kernel(threads = BUTTERFLY_THREADS)]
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

/// Reverses each block's elements through shared memory, which takes a plain barrier.
///
/// # Safety
/// `input` and `output` have one length, which reaches into the grid's last block.
#[kernel]
pub unsafe fn block_reverse(input: Global<i32>, output: GlobalMut<i32>) {
    let staged = shared_array![i32; 1024];
    let (i, mine) = (thread::index_1d(), thread::thread_idx_x() as usize);
    let count = (input.len() - (i - mine)).min(thread::block_dim_x() as usize);
    if let Some(value) = input.get(i) {
        staged.write(mine, value);
    }
    block::sync_threads();
    if mine < count {
        // SAFETY: `count` keeps both indices within the block's elements.
        unsafe { output.write_unchecked(i, staged.read_unchecked(count - 1 - mine)) };
    }
}
