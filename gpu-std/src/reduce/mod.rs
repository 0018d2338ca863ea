//! The engine behind every reduction, generic over a [`Source`] of items and a [`Reduction`].
//!
//! The order in which items combine depends on the shape alone, and never on the GPU, the address or
//! the schedule. So the bits do not either. A *run* is what yields one result: a whole array, a row or
//! a segment. Four kernels cover all shapes:
//!
//! | kernel | takes |
//! |---|---|
//! | [`long`] | long runs, each shared by one or more blocks |
//! | [`short`] | short runs, each shared by 1 to 32 lanes |
//! | [`packed`] | short rows that are not whole vectors, and short columns |
//! | [`columns`] | long columns |
//!
//! [`reduction_kernels!`](crate::reduction_kernels) makes all four for your own reduction, and
//! `warpsmith::reduce::Reducer` launches them.

pub mod columns;
mod instances;
pub mod long;
pub mod mail;
pub mod packed;
pub mod short;
mod source;
mod tile;
mod visit;

use bytemuck::Pod;
#[cfg(not(target_arch = "nvptx64"))]
pub use instances::Kernels;
pub use source::{DEPTH, Pair, Source, each_place, tile_len};
pub use tile::Layout;
pub use visit::{Share, for_each_item, for_each_leftover, tiles};

use crate::{Parameter, warp};

/// The largest [`Reduction::State`].
pub const MAX_STATE_BYTES: usize = 32;

/// What to compute from items of type `T`: a load step, an operator, and a last step.
///
/// The value is passed to the kernel, so its fields can be settings that the host chooses.
pub trait Reduction<T>: Parameter {
    /// What is known of some of the items: whole 32-bit words, at most [`MAX_STATE_BYTES`].
    type State: Pod;
    /// The result.
    type Output: Pod;

    /// Whether no items have no result, so that the host refuses an empty run.
    const NEEDS_ITEMS: bool = false;

    /// Whether the result for any one item is all zero bits, as its index is. The host then fills the
    /// output for rows, columns or segments of one item, and reads nothing.
    const ZERO_FOR_ONE_ITEM: bool = false;

    /// The state of no items. Combining with it must leave every bit of a state as it is.
    fn identity(self) -> Self::State;

    /// The state of one item, which is at `index` of its array, row, column or segment.
    fn load(self, item: T, index: usize) -> Self::State;

    /// The state of two sets of items. Rounding aside, it must be associative and commutative.
    fn combine(self, left: Self::State, right: Self::State) -> Self::State;

    /// The result for all `count` items.
    fn finish(self, state: Self::State, count: usize) -> Self::Output;

    /// Takes in an item whose index is above all in `state`. Override it where that saves work.
    #[inline(always)]
    fn absorb(self, state: Self::State, item: T, index: usize) -> Self::State {
        self.combine(state, self.load(item, index))
    }

    /// [`Self::absorb`] if `wanted`. Otherwise `item` lies past the end of its run, and may be anything.
    ///
    /// Behind a branch, the work on each item waits for the one before. Override it to avoid that.
    #[inline(always)]
    fn absorb_if(self, wanted: bool, state: Self::State, item: T, index: usize) -> Self::State {
        if wanted { self.absorb(state, item, index) } else { state }
    }
}

/// Combines the states of each `2 * step` lanes into the first, at halving distances. The whole warp calls it.
#[inline(always)]
#[track_caller]
fn fold_lanes<T, R: Reduction<T>>(reduction: R, mut state: R::State, mut step: u32) -> R::State {
    while step > 0 {
        state = reduction.combine(state, warp::shuffle_down(state, step));
        step /= 2;
    }
    state
}
