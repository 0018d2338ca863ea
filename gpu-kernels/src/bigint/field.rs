//! The operations of a [`Field`], element by element, on Montgomery forms.
//!
//! Every kernel takes a [`RuntimeField`], which serves any modulus. One that the multiplier limits
//! also has instances for primes whose form saves multiplications.

use warpsmith_std::atomic::{Relaxed, Scope};
use warpsmith_std::bigint::{Bn254Fr, Field, Fp, P256Fp, Products, RuntimeField, Secp256k1Fp};
use warpsmith_std::prelude::*;

use super::{MAX_THREADS, Operands, THREADS};

/// The most terms in an element of [`field_sum_of_products`].
pub const MAX_TERMS: usize = 8;

/// What [`field`] does to each element.
pub trait Operation: 'static {
    /// How many operands it reads: 1 or 2.
    const INPUTS: usize;

    /// The result. An operation with one input ignores `b`.
    fn apply<F: Field>(field: &F, a: Fp<F>, b: Fp<F>) -> Fp<F>;
}

macro_rules! operations {
    ($($name:ident: $inputs:literal, |$field:ident, $a:ident, $b:pat_param| $result:expr;)*) => {$(
        #[doc = concat!("`", stringify!($result), "`")]
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl Operation for $name {
            const INPUTS: usize = $inputs;

            #[inline(always)]
            fn apply<F: Field>($field: &F, $a: Fp<F>, $b: Fp<F>) -> Fp<F> {
                $result
            }
        }
    )*};
}

operations! {
    Add: 2, |field, a, b| field.add(a, b);
    Sub: 2, |field, a, b| field.sub(a, b);
    Mul: 2, |field, a, b| field.mul(a, b);
    Square: 1, |field, a, _| field.square(a);
    InvertAdd: 2, |field, a, b| field.add(field.invert(a).unwrap_or_default(), b);
}

#[inline(always)]
fn inputs<O: Operation, F>(operands: &Operands, index: usize) -> (Fp<F>, Fp<F>) {
    let [a, b] = if O::INPUTS == 1 { [operands.0[0].at(index); 2] } else { operands.at(index) };
    (Fp::from_raw(a), Fp::from_raw(b))
}

/// Applies an operation to each element.
///
/// [`Mul`] takes any number for one of its factors, which is how values enter Montgomery form.
#[kernel(max_threads = MAX_THREADS, for O in [Add, Sub, Mul, Square])]
pub fn field<O: Operation>(field: RuntimeField, operands: Operands, output: GlobalMut<U256>) {
    let i = thread::index_1d();
    if i < output.len() {
        let (a, b) = inputs::<O, _>(&operands, i);
        output.write(i, O::apply(&field, a, b).raw());
    }
}

/// Applies an operation `count` times to each element, in registers.
#[kernel(
    threads = THREADS,
    for F in [RuntimeField, Bn254Fr, Secp256k1Fp, P256Fp],
    for O in [Mul, Square, InvertAdd],
)]
pub fn field_iterate<F: Field, O: Operation>(
    field: F,
    operands: Operands,
    count: u32,
    output: GlobalMut<U256>,
) {
    let i = thread::index_1d();
    if i < output.len() {
        let (mut a, b) = inputs::<O, F>(&operands, i);
        for _ in 0..count {
            a = O::apply(&field, a, b);
        }
        output.write(i, a.raw());
    }
}

/// Sums the products of the first `terms` pairs of operands, with one reduction for each element.
#[kernel(threads = THREADS)]
pub fn field_sum_of_products(
    field: RuntimeField,
    operands: Operands<{ 2 * MAX_TERMS }>,
    terms: u32,
    output: GlobalMut<U256>,
) {
    let i = thread::index_1d();
    if i < output.len() {
        let mut sum = Products::ZERO;
        unroll!(for term in 0..MAX_TERMS => if (term as u32) < terms {
            let (a, b) = (operands.0[2 * term].at(i), operands.0[2 * term + 1].at(i));
            sum = sum.plus(Products::of(Fp::from_raw(a), Fp::from_raw(b)), &field);
        });
        output.write(i, sum.reduce(&field).raw());
    }
}

/// Lowers `first[0]` to the index of each value that is not below `modulus`.
#[kernel(threads = THREADS)]
pub fn field_check(values: Global<U256>, modulus: U256, first: GlobalMut<u64>) {
    let i = thread::index_1d();
    if values.get(i).is_some_and(|value| value >= modulus) && !first.is_empty() {
        first.atomic(0, Scope::Device).fetch_min(i as u64, Relaxed);
    }
}
