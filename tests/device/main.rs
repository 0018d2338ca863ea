//! Devices, memory and launches.

#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "cuda")]
mod cuda;
mod launch;
mod memory;
mod pinned;
mod streams;
