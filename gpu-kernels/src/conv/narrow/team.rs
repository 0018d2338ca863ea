//! How blocks share the sums of a filter gradient. Each *member* of a team takes every so many tiles.

use bytemuck::cast;
use warpsmith_std::opaque;
use warpsmith_std::prelude::*;

use super::MAX_THREADS;
use super::patch::{Patch, Point, Tiles, pipeline};
use crate::conv::{Divisor, Element};

/// The tiles of all teams, and what a member reads of each.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Team {
    /// The tiles of the gradient.
    pub tiles: Tiles,
    /// What one reads of the images.
    pub images: Patch,
    /// What it reads of the gradient, which follows in shared memory.
    pub gradient: Patch,
    /// The number of teams.
    pub teams: Divisor,
    /// The members of each.
    pub members: Divisor,
    /// The tiles in all.
    pub count: u32,
    /// The weights of the whole filter.
    pub weights: u32,
}

impl Team {
    /// The block's place in its team, and that team.
    #[inline(always)]
    pub(super) fn place(&self) -> (u32, u32) {
        self.teams.div_rem(thread::block_idx_x())
    }

    /// The elements of one turn in shared memory.
    #[inline(always)]
    #[must_use]
    pub fn size(&self) -> u32 {
        self.images.size() + self.gradient.size()
    }

    /// Has the block `work` on each of its tiles, given the corner and the patches, and then waits for it.
    ///
    /// Each of the `parts` is an array's first channel, and the real ones from there.
    ///
    /// # Safety
    /// The arrays fit the patches and have those channels, and the block has shared memory for two turns.
    #[inline(always)]
    pub(super) unsafe fn run<T: Element>(
        &self,
        [images, gradient]: [Global<T>; 2],
        parts: [[u32; 2]; 2],
        stride: [u32; 2],
        mut work: impl FnMut(Point, Shared<T>),
    ) {
        let (member, _) = self.place();
        let corner = |turn| self.tiles.corner(member + turn * self.members.get());
        // SAFETY: as the caller promises.
        unsafe {
            let stage = |turn, room: Shared<T>| {
                let corner = corner(turn);
                let under = Point { y: corner.y * stride[0], x: corner.x * stride[1], ..corner };
                // As a loop, this has one copy of the staging.
                for i in 0..opaque(2_u32) {
                    let words =
                        [self.images, self.gradient].map(cast::<_, [u32; size_of::<Patch>() / 4]>);
                    let mut patch = words[0];
                    unroll!(for j in 0..size_of::<Patch>() / 4 => patch[j] = if i == 0 { words[0][j] } else { words[1][j] });
                    let (array, corner, part) = if i == 0 {
                        (images, under, parts[0])
                    } else {
                        (gradient, corner, parts[1])
                    };
                    let start = i * self.images.size();
                    cast::<_, Patch>(patch).stage(
                        room.slice_unchecked(start as usize..room.len()),
                        array,
                        corner,
                        part,
                    );
                }
            };
            let turns = self.members.quotient_up(self.count - member);
            pipeline([turns, self.size()], false, stage, |turn, room| work(corner(turn), room));
        }
        block::sync_threads();
    }
}

/// Sets `weights` to the sum of the filters in `partials`, in a fixed order. `2^shift` threads share each weight.
///
/// # Safety
/// `partials` is a whole number of filters, and shorter than 2^31. Those threads are at most a block.
#[kernel(threads = MAX_THREADS, for T in [f32, f64, f16, bf16])]
pub unsafe fn add_partials<T: Element>(
    shift: u32,
    partials: Global<T::Accumulator>,
    weights: GlobalMut<T>,
) {
    let (rank, len, table) =
        (block::rank(), weights.len() as u32, shared_array![T::Accumulator; MAX_THREADS as usize]);
    let (each, mut sum) = (MAX_THREADS >> shift, T::Accumulator::zeroed());
    let (crew, weight) =
        (rank << shift >> MAX_THREADS.ilog2(), thread::block_idx_x() * each + (rank & (each - 1)));
    // SAFETY: the indices are in bounds, and the barrier orders the table's writes and reads.
    unsafe {
        for start in thread::strided(
            weight.min(len - 1) + crew * len,
            partials.len() as u32,
            (4 * len) << shift,
        ) {
            unroll!(for i in 0..4 => {
                let index = (start + ((i as u32 * len) << shift)) as usize;
                sum = sum + partials.read_or_zero(index, index < partials.len());
            });
        }
        table.write_unchecked(rank as usize, sum);
        block::sync_threads();
        if crew == 0 && weight < len {
            for other in 1..1 << shift {
                sum = sum + table.read_unchecked((rank + other * each) as usize);
            }
            weights.write_unchecked(weight as usize, T::narrow(sum));
        }
    }
}
