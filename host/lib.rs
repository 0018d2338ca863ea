//! GPU building blocks written in Rust and nothing else.
//!
//! ```
//! use warpsmith::Gpu;
//!
//! let gpu = Gpu::from_env()?; // `Gpu::new(0)` insists on a real GPU
//! let samples = gpu.upload(&[3.0_f32, 4.0])?;
//! assert_eq!(gpu.norm(&samples)?, 5.0);
//! # Ok::<(), warpsmith::Error>(())
//! ```
//!
//! The calls are methods of [`Gpu`]. [`reduce`], [`bigint`] and [`conv`] hold their families' types.
//!
//! | on a CPU | here |
//! |---|---|
//! | a thread that runs calls in order | [`Gpu`]: one stream on one device |
//! | `Vec<T>` | [`Buffer<T>`] |
//! | `&[T]` and `&mut [T]` | [`View<T>`] and [`ViewMut<T>`] |
//! | memory that both sides reach | [`Pinned<T>`] |
//! | a function | a [`Kernel`], for [`Gpu::launch`] |
//!
//! A call whose name ends in `_into` is *queued*: it neither waits nor allocates, and is fit for a
//! CUDA graph. So are a convolution plan's passes. Without `_into`, a call waits for its one value, or
//! returns a new [`Buffer`]. Outputs come last. Bad input gets an [`Error`] before anything is
//! launched or written.

#[macro_use]
mod example;

pub mod bigint;
mod collective;
pub mod conv;
mod device;
mod error;
mod launch;
mod memory;
pub mod reduce;

pub use bytemuck::Pod;
pub use collective::Votes;
#[cfg(feature = "cuda")]
pub use cust;
pub use device::{Emulation, Gpu, Graph, Properties};
pub use error::{Error, Result};
pub use half::{bf16, f16};
pub use launch::{Argument, Arguments, Extent, Launch, Ptx};
pub use memory::{Buffer, Pinned, View, ViewMut};
pub use warpsmith_emulator::{Fault, FaultKind};
pub use warpsmith_std::{Kernel, U256};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/collective.md")]
#[doc = include_str!("../docs/reduce.md")]
#[doc = include_str!("../docs/bigint.md")]
#[doc = include_str!("../docs/conv.md")]
#[doc = include_str!("../docs/dense.md")]
#[doc = include_str!("../docs/lowering.md")]
struct Pages;

/// The library's own kernels.
#[cfg(feature = "cuda")]
static PTX: Ptx = include_ptx!("gpu-kernels");
#[cfg(not(feature = "cuda"))]
static PTX: Ptx = Ptx::NONE;
