//! Runs GPU kernels written in Rust on the CPU, and checks them as they run.
//!
//! Each GPU thread is a coroutine. Barriers and warp collectives are meeting points, and blocks are
//! spread over the cores. The emulator knows no particular kernel or instruction: `warpsmith-std`
//! builds the CPU twin of each instruction from [`thread`], [`global`] and [`shared`], and
//! `warpsmith` calls [`run`].
//!
//! [`FaultKind`] lists what it reports. It cannot see weak memory ordering, a race on global
//! memory, or an endless loop that polls no atomic.

mod block;
mod fault;
pub mod global;
mod grid;
mod patience;
mod scheduler;
mod shadow;
pub mod shared;
mod stacks;
pub mod thread;

pub use fault::{Fault, FaultKind, report};
pub use grid::{Launch, in_block, run};

/// Threads in a whole warp.
const WARP_SIZE: usize = 32;

/// A place in a kernel's source.
type Site = &'static std::panic::Location<'static>;
