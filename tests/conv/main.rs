//! Convolution and sparse matrices.

#[path = "../common/mod.rs"]
mod common;
#[macro_use]
mod inputs;
mod csr;
mod lowering;
mod plan;
mod reference;
mod shape;
