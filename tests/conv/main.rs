//! Convolution and sparse matrices.

#[path = "../common/mod.rs"]
mod common;
#[macro_use]
mod inputs;
mod backward;
mod convert;
mod csr;
mod dense;
mod direct;
mod held;
mod hostile;
mod large;
mod lowering;
mod narrow;
mod onnx;
mod phases;
mod plan;
mod reference;
mod scalar;
mod shape;
mod sizes;
mod tiles;
