//! Reductions: right on every shape, the same bits everywhere, and exact on request.

mod bits;
mod calls;
#[path = "../common/mod.rs"]
mod common;
mod exact;
mod hostile;
mod huge;
mod lists;
mod reference;
mod refusals;
mod shapes;
mod values;

use calls::{Calls, Shape};
use reference::Number;
use warpsmith::{Gpu, Result, View};

fn random<T: Number>(len: usize, spread: i32) -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| reference::random(&mut rng, spread)).collect()
}

/// The bytes that a queued call leaves in a poisoned output.
fn queued<T: Calls>(gpu: &Gpu, operation: &str, input: View<T>, shape: Shape) -> Result<Vec<u8>> {
    let mut output = gpu.upload(&vec![0xFF; shape.outputs() * T::result_bytes(operation)])?;
    T::queue(gpu, operation, input, shape, output.view_mut())?;
    gpu.download(&output)
}

/// Offsets that start at `first`, for segments of these lengths.
fn offsets_of(first: usize, lens: impl IntoIterator<Item = usize>) -> Vec<usize> {
    lens.into_iter().fold(vec![first], |mut offsets, len| {
        offsets.push(offsets[offsets.len() - 1] + len);
        offsets
    })
}

/// Makes a module of tests, one for each type, from a generic function.
macro_rules! for_types {
    ($test:ident: $($type:ident)*) => {
        mod $test {$(
            #[test]
            fn $type() -> warpsmith::Result<()> {
                #[allow(unused_imports, reason = "the other types are built in")]
                use warpsmith::{bf16, f16};
                super::$test::<$type>()
            }
        )*}
    };
}
use for_types;
