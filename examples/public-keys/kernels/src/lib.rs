//! The code that runs on the GPU. The host uses the same curve to build the kernel's table.

#![no_std]

pub mod curve;

use curve::{Affine, Projective};
use warpsmith_std::prelude::*;

/// Threads in a block.
pub const THREADS: u32 = 128;

/// Multiplies the generator by each scalar, with one addition for each byte and no doubling.
///
/// Entry `256 * place + byte` of `table` is the generator times `byte * 256^place`.
#[kernel(threads = THREADS)]
pub fn derive(table: Global<Affine>, scalars: Global<U256>, points: GlobalMut<Affine>) {
    let i = thread::index_1d();
    let Some(mut rest) = scalars.get(i) else { return };
    let mut sum = Projective::INFINITY;
    for place in 0..32 {
        let byte = rest.to_limbs()[0] as usize % 256;
        if byte != 0 {
            sum = sum.plus(table.read(256 * place + byte));
        }
        rest >>= 8;
    }
    points.write(i, sum.to_affine());
}
