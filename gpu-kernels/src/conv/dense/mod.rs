//! Dense convolution and its gradients, as matrix products whose operands are gathered on the fly.
//!
//! | module | holds |
//! |---|---|
//! | [`sweep`] | the geometry, which describes a forward pass and a data gradient alike |
//! | [`precision`] | how each element type is laid out for tensor cores, and multiplied |
//! | [`tiling`], [`tile`] | the sizes of tiles, and their layout in shared memory |
//! | `pipeline`, [`patch`], [`copied`] | three ways for a block to multiply one tile |
//! | [`slices`], [`streamed`], `dots` | three more, for sweeps alone |
//! | `totals` | a warpgroup's part in `pipeline` and `patch` |
//! | [`schedule`] | how blocks share the tiles |
//! | `output` | how a sweep writes its tiles |
//! | [`forward`], [`gradient`] | the two kernels made of those |
//! | [`held`], [`flat`] | a filter gradient whose windows skip shared memory, and a layout that it copies from |
//! | [`join`] | the sums of a filter gradient's shared tiles |

/// `unroll!` for a count of at most 16 that comes from associated constants, which `unroll!` cannot take.
macro_rules! each {
    (for $index:pat in 0..$count:expr => $body:expr) => {
        each!(@turns $count, $crate::conv::dense::body(#[inline(always)] |$index| $body),
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    (@turns $count:expr, $body:expr, $($turn:literal)*) => {{
        // A constant assertion would also fail in the branches that are for other tilings.
        assert!($count <= 16);
        let mut body = $body;
        // A loop keeps the emulator's build short.
        if const { cfg!(target_arch = "nvptx64") } {
            $(if const { $turn < $count } { body($turn) })*
        } else {
            (0..$count).for_each(body);
        }
    }};
}

/// Lets the closure of `each!` carry an attribute, as only an argument may.
#[inline(always)]
fn body(turn: impl FnMut(usize)) -> impl FnMut(usize) {
    turn
}

pub mod copied;
mod dots;
pub mod flat;
pub mod forward;
pub mod gradient;
pub mod held;
pub mod join;
mod output;
pub mod patch;
mod pipeline;
pub mod precision;
pub mod schedule;
pub mod slices;
pub mod streamed;
pub mod sweep;
pub mod tile;
pub mod tiling;
mod totals;
