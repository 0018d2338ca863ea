//! Sums and dot products, on the reduction engine.

use core::ops::Range;

use warpsmith_std::Parameter;
use warpsmith_std::bigint::{Field, Fp, RuntimeField};
use warpsmith_std::prelude::*;
use warpsmith_std::reduce::{DEPTH, Reduction, Source, long};

/// Where the numbers are added and multiplied.
pub trait Ring: Parameter {
    /// `a + b`.
    fn plus(self, a: U256, b: U256) -> U256;
    /// The sum of the pairs' products.
    fn dot<const N: usize>(self, pairs: [[U256; 2]; N]) -> U256;
}

/// The integers modulo 2^256.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Wrapping;

impl Ring for Wrapping {
    #[inline(always)]
    fn plus(self, a: U256, b: U256) -> U256 {
        a + b
    }

    #[inline(always)]
    fn dot<const N: usize>(self, pairs: [[U256; 2]; N]) -> U256 {
        let mut sum = U256::ZERO;
        unroll!(for i in 0..N => sum += pairs[i][0] * pairs[i][1]);
        sum
    }
}

impl Ring for RuntimeField {
    #[inline(always)]
    fn plus(self, a: U256, b: U256) -> U256 {
        self.add(Fp::from_raw(a), Fp::from_raw(b)).raw()
    }

    #[inline(always)]
    fn dot<const N: usize>(self, pairs: [[U256; 2]; N]) -> U256 {
        self.sum_of_products(pairs.map(|[a, b]| (Fp::from_raw(a), Fp::from_raw(b)))).raw()
    }
}

/// The terms of a sum: the elements of the first array, or their `PRODUCTS` with the second's.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Terms<R, const PRODUCTS: bool>(pub [Global<U256>; 2], pub R);

/// The sum in a ring.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Total<R>(pub R);

// SAFETY: it is `#[repr(C)]`, and made of parameters.
unsafe impl<R: Ring, const PRODUCTS: bool> Parameter for Terms<R, PRODUCTS> {}
// SAFETY: as above.
unsafe impl<R: Ring> Parameter for Total<R> {}

impl<R: Ring, const PRODUCTS: bool> Terms<R, PRODUCTS> {
    /// The sum of `N` terms, a warp's width apart, which must be in bounds.
    #[inline(always)]
    unsafe fn sum<const N: usize>(self, first: usize) -> U256 {
        let (Self([left, right], ring), mut pairs) = (self, [[U256::ZERO; 2]; N]);
        unroll!(for k in 0..N => {
            let i = first + k * warp::SIZE as usize;
            // SAFETY: as the caller promises.
            pairs[k] = unsafe {
                [left.read_unchecked(i), if PRODUCTS { right.read_unchecked(i) } else { U256::ZERO }]
            };
        });
        if PRODUCTS {
            return ring.dot(pairs);
        }
        let mut sum = pairs[0][0];
        unroll!(for k in 0..N => if k > 0 {
            sum = ring.plus(sum, pairs[k][0]);
        });
        sum
    }
}

/// A lane's terms of one tile count as their sum and then zeros, so their products share a reduction.
impl<R: Ring, const PRODUCTS: bool> Source for Terms<R, PRODUCTS> {
    type Item = U256;
    type Vectors = U256;
    const ITEMS: usize = 1;

    #[inline(always)]
    unsafe fn part(self, range: Range<usize>) -> Self {
        // SAFETY: as the caller promises.
        Self(self.0.map(|array| unsafe { array.slice_unchecked(range.clone()) }), self.1)
    }

    #[inline(always)]
    unsafe fn item(self, index: usize) -> U256 {
        // SAFETY: as the caller promises.
        unsafe { self.sum::<1>(index) }
    }

    #[inline(always)]
    unsafe fn vectors(self, first: usize) -> U256 {
        // SAFETY: as the caller promises.
        unsafe { self.sum::<DEPTH>(first) }
    }

    #[inline(always)]
    fn pick(sum: &U256, vector: usize, _: usize) -> U256 {
        if vector == 0 { *sum } else { U256::ZERO }
    }
}

impl<R: Ring> Reduction<U256> for Total<R> {
    type State = U256;
    type Output = U256;

    #[inline(always)]
    fn identity(self) -> U256 {
        U256::ZERO
    }

    #[inline(always)]
    fn load(self, term: U256, _: usize) -> U256 {
        term
    }

    #[inline(always)]
    fn combine(self, left: U256, right: U256) -> U256 {
        self.0.plus(left, right)
    }

    #[inline(always)]
    fn finish(self, sum: U256, _: usize) -> U256 {
        sum
    }

    /// The test vanishes for the zeros that [`Terms`] pads with.
    #[inline(always)]
    fn absorb(self, sum: U256, term: U256, _: usize) -> U256 {
        if term.is_zero() { sum } else { self.0.plus(sum, term) }
    }
}

/// A sum or a dot product.
///
/// # Safety
/// As for [`long::reduce`], with both arrays of one length.
#[kernel(
    max_threads = long::MAX_THREADS,
    min_blocks = 1,
    for R in [Wrapping, RuntimeField],
    for PRODUCTS in [false, true],
)]
pub unsafe fn u256_total<R: Ring, const PRODUCTS: bool>(
    terms: Terms<R, PRODUCTS>,
    total: Total<R>,
    job: long::Job,
    output: GlobalMut<U256>,
) {
    // SAFETY: as the caller promises.
    unsafe { long::reduce(terms, total, job, output) }
}
