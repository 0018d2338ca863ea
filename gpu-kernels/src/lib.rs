//! The kernels of warpsmith, written on the public API of `warpsmith-std` alone.
//!
//! The `warpsmith` crate launches them, and checks their arguments first: none of them traps.

#![no_std]

pub mod bigint;
pub mod collective;
pub mod conv;
pub mod reduce;
