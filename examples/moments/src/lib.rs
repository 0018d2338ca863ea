//! The host's side: the kernels' PTX, joined to the reduction.

pub use moments_kernels::Moments;
use moments_kernels::{Kernels, MeanAndVariance};
use warpsmith::Ptx;
use warpsmith::reduce::Reducer;

static PTX: Ptx = warpsmith::include_ptx!("kernels");

/// The mean and the population variance, for `Gpu::reduce` and its kin.
// SAFETY: build.rs made `PTX` from the crate of `Kernels`, and the reduction only computes.
pub static MOMENTS: Reducer<Kernels, MeanAndVariance> =
    unsafe { Reducer::new(&PTX, Kernels, MeanAndVariance { correction: 0.0 }) };
