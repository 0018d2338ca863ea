//! Every primitive of `warpsmith-std`, on either device, against expectations worked out on slices.

mod atomics;
mod blocks;
#[path = "../../common/mod.rs"]
mod common;
mod floats;
mod host;
mod matrices;
mod numbers;
#[path = "../../bigint/reference.rs"]
mod reference;
mod views;
mod warps;

use common::gpu;
use warpsmith::{Arguments, Buffer, Kernel, Launch, Pod, Ptx, Result};

static PTX: Ptx = warpsmith::include_ptx!("kernels");

fn try_launch<P: Copy + Send + Sync + 'static>(
    kernel: Kernel<P>,
    launch: Launch,
    arguments: impl Arguments<P>,
) -> Result<()> {
    // SAFETY: the test kernels keep to their arrays, and no two of their threads write one element.
    unsafe { gpu().launch(&PTX, kernel, launch, arguments) }
}

#[track_caller]
fn launch<P: Copy + Send + Sync + 'static>(
    kernel: Kernel<P>,
    launch: Launch,
    arguments: impl Arguments<P>,
) {
    try_launch(kernel, launch, arguments).unwrap();
}

fn upload<T: Pod>(values: &[T]) -> Buffer<T> {
    gpu().upload(values).unwrap()
}

/// The `len` values that `write` leaves in a poisoned buffer.
fn output<T: Pod>(len: usize, write: impl FnOnce(&mut Buffer<T>)) -> Vec<T> {
    let mut buffer = common::poisoned(len);
    write(&mut buffer);
    gpu().download(&buffer).unwrap()
}

/// `len` values of random bits: the same ones for the same length.
fn noise<T: Pod>(len: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    fastrand::Rng::with_seed(len as u64).fill(bytemuck::cast_slice_mut(&mut values));
    values
}

/// Random maps. Their scales are odd, so that a composition forgets none of them.
fn maps(len: usize) -> Vec<primitive_kernels::Affine> {
    noise::<[u32; 2]>(len).into_iter().map(|[scale, shift]| [scale | 1, shift]).collect()
}
