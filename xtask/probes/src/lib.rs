//! Small kernels that are compiled and read, and never run.

#![no_std]

pub mod duplication;
pub mod listings;
