//! The engine behind every reduction, generic over a [`Source`] of items and a [`Reduction`].
//!
//! The order in which items combine depends on the shape alone, and never on the grid, the address or
//! the schedule. So the bits do not either.

mod parts;
mod source;

use bytemuck::Pod;
pub use parts::{Cut, MAX_THREADS, reduce_parts};
pub use source::{Source, TILE_BYTES, for_each_item};

use crate::Parameter;

/// What to compute: a load step, an operator, and a last step.
///
/// The value is passed to the kernel, so its fields can be settings that the host chooses.
pub trait Reduction: Parameter {
    /// What the input holds.
    type Item: Pod;
    /// What is known of some of the items.
    type State: Pod;
    /// The result.
    type Output: Pod;

    /// The state of no items. Combining with it must leave every bit of a state as it is.
    fn identity(self) -> Self::State;

    /// The state of one item, which is at `index` of its array, row, column or segment.
    fn load(self, item: Self::Item, index: usize) -> Self::State;

    /// The state of two sets of items. Rounding aside, it must be associative and commutative.
    fn combine(self, left: Self::State, right: Self::State) -> Self::State;

    /// The result for all `count` items.
    fn finish(self, state: Self::State, count: usize) -> Self::Output;

    /// Takes in an item whose index is above all in `state`. Override it where that saves work.
    #[inline(always)]
    fn absorb(self, state: Self::State, item: Self::Item, index: usize) -> Self::State {
        self.combine(state, self.load(item, index))
    }
}
