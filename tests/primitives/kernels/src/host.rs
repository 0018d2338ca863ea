//! What passes between a kernel and its host: arguments, text and panics.

use warpsmith_std::prelude::*;
use warpsmith_std::{Parameter, println};

/// A struct parameter that holds a view.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Scaled {
    /// The elements.
    pub values: Global<u32>,
    /// What to multiply them by.
    pub factor: u16,
}

// SAFETY: it is a `#[repr(C)]` struct of parameters.
unsafe impl Parameter for Scaled {}

/// Writes back arguments of awkward sizes, one of which has none.
#[kernel(threads = 1)]
pub fn echo(
    byte: u8,
    _nothing: (),
    wide: u128,
    odd: [u8; 3],
    real: f64,
    scaled: Scaled,
    seen: GlobalMut<[u64; 6]>,
) {
    let odd = u64::from_le_bytes([odd[0], odd[1], odd[2], 0, 0, 0, 0, 0]);
    let product = u64::from(scaled.values.read(1)) * u64::from(scaled.factor);
    seen.write(0, [byte.into(), wide as u64, (wide >> 64) as u64, odd, real as u64, product]);
}

/// Compares neighbouring arrays, for which rustc calls `memcmp`.
#[kernel]
pub fn compare(arrays: Global<[u8; 100]>, equal: GlobalMut<u8>) {
    let i = thread::index_1d();
    equal.write(i, (arrays.read(i) == arrays.read(i + 1)).into());
}

/// Prints a line from every thread, and a long one from the first.
#[kernel]
pub fn greet(value: f32) {
    println!("thread {:02} has 100% of {value} and {:?}", block::rank(), Some([block::rank(); 2]));
    block::sync_threads();
    if block::rank() == 0 {
        println!("{:->600}", "end");
    }
}

/// The line of the assertion in [`insist`].
pub const INSIST_LINE: u32 = line!() + 6;

/// Panics unless every value is below `limit`.
#[kernel]
pub fn insist(values: Global<u32>, limit: u32) {
    let value = values.read(thread::index_1d());
    assert!(value < limit, "{value} is too large");
}
