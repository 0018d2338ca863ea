//! The device library of warpsmith: what a GPU kernel written in Rust stands on.
//!
//! Everything here compiles twice: to PTX, and to CPU code that runs on a checking emulator.
//!
//! ```
//! use warpsmith_std::prelude::*;
//!
//! /// Writes the largest value of each warp's part of `input`.
//! #[kernel(max_threads = 256)]
//! pub fn peak(input: Global<i32>, output: GlobalMut<i32>) {
//!     let i = thread::index_1d();
//!     let best = warp::reduce(input.get(i).unwrap_or(i32::MIN), Max);
//!     if warp::lane_id() == 0 && i < input.len() {
//!         output.write(i / 32, best);
//!     }
//! }
//! ```
//!
//! | module | holds |
//! |---|---|
//! | [`thread`] | indices and sizes |
//! | [`warp`], [`block`], [`grid`] | collectives, each layer built on the one before |
//! | [`op`] | the operators that they reduce and scan with |
//! | [`reduce`] | the engine that reduces whole arrays, rows, columns and segments |
//! | [`memory`], [`atomic`] | global and shared memory |
//! | [`math`] | arithmetic that gives the same bits on both devices |
//! | [`mma`], [`warpgroup`] | tensor cores |
//! | [`bigint`] | 256-bit integers and prime fields |

#![no_std]
#![cfg_attr(target_arch = "nvptx64", allow(internal_features))]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(allow_internal_unstable, asm_experimental_arch, link_llvm_intrinsics)
)]
#![cfg_attr(target_arch = "nvptx64", feature(const_eval_select, core_intrinsics))]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

mod arch;
pub mod atomic;
pub mod bigint;
pub mod block;
pub mod grid;
pub mod kernel;
pub mod math;
pub mod memory;
pub mod mma;
pub mod op;
mod print;
pub mod reduce;
pub mod thread;
mod unroll;
pub mod warp;
pub mod warpgroup;

pub use arch::hint::{keep_rolled, opaque};
pub use arch::parameter::from_first_parameter;
pub use bigint::U256;
pub use bytemuck::{Pod, Zeroable};
pub use half::{bf16, f16};
#[cfg(not(target_arch = "nvptx64"))]
pub use kernel::Kernel;
pub use kernel::Parameter;
pub use memory::{Global, GlobalMut, Shared};
/// Makes a function a GPU kernel.
///
/// On the GPU target the function becomes a PTX entry. On the CPU it becomes a function of no
/// arguments that returns a typed [`Kernel`], for the host to launch on either device.
///
/// | option | meaning |
/// |---|---|
/// | `threads = N` | Blocks are exactly `N` by 1 by 1. Collectives compile to their shortest form. |
/// | `max_threads = N` | Blocks have at most `N` threads, in any shape. |
/// | `min_blocks = N` | Use so few registers that `N` blocks fit on a multiprocessor. |
/// | `for T in [A, B]` | The instances of a generic kernel. Several clauses multiply. |
/// | `for (T, N) in [(A, 4), (B, 2)]` | The same, for parameters that vary together. |
///
/// The bounds are constant expressions, and may name the generic parameters.
///
/// ```
/// use warpsmith_std::prelude::*;
///
/// #[kernel(threads = 128, for T in [f32, f64])]
/// pub fn fill<T: Pod + Send + Sync>(output: GlobalMut<T>, value: T) {
///     for i in thread::grid_stride(output.len()) {
///         output.write(i, value);
///     }
/// }
///
/// assert_eq!(fill::<f64>().symbol(), Some("fill_f64"));
/// assert_eq!(fill::<u8>().symbol(), None);
/// ```
pub use warpsmith_macros::kernel;

/// What most kernels need.
pub mod prelude {
    pub use crate::op::{Max, Min, Operator, Sum};
    pub use crate::{Global, GlobalMut, Pod, Shared, U256, Zeroable, bf16, f16};
    pub use crate::{atomic, block, grid, math, memory, mma, thread, warp};
    pub use crate::{shared_array, unroll};
    pub use warpsmith_macros::kernel;
}

/// What this crate's macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use crate::arch::barrier::sync_in_asm;
    pub use crate::arch::console::print;
    #[cfg(target_arch = "nvptx64")]
    pub use crate::arch::entry::begin;
    pub use crate::memory::shared::static_array;
    pub use crate::unroll::unrolled;
}
