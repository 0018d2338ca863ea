//! What a thread adds its items to without error, so that few of them need reach the ledger.

use core::marker::PhantomData;
use core::ops::Range;

use warpsmith_std::prelude::*;
use warpsmith_std::reduce::{Pair, Source};

use super::THREADS;
use super::ledger::{self, Ledger};
use crate::reduce::real::{Real, Wide, power_of_two};

/// One thread's running sum.
///
/// # Safety
/// All that it gives the ledger lies within `EXPONENTS`, as long as it gets at most `CAPACITY` items.
pub unsafe trait Tally: 'static {
    /// Where the items come from.
    type Source: Source;
    /// The type that the sum is rounded to.
    type Output: Wide;
    /// What is left of an item.
    type Rest: Wide;
    /// Its sums are multiples of `2^start`, below `2^end`.
    const EXPONENTS: Range<i32>;
    /// The most items that it can take.
    const CAPACITY: usize;
    /// The most additions that it makes to the ledger.
    const DEPOSITS: usize;
    /// The blocks that fit on a multiprocessor without spilling a register.
    const MIN_BLOCKS: u32 = 4;

    /// A sum of nothing.
    fn new() -> Self;
    /// Adds what it can of an item without a branch, and returns the rest, which is mostly zero.
    fn absorb(&mut self, item: <Self::Source as Source>::Item) -> Self::Rest;
    /// Adds what [`Self::absorb`] left.
    ///
    /// # Safety
    /// The ledger was made for `EXPONENTS`.
    unsafe fn spill(&mut self, rest: Self::Rest, ledger: Ledger);
    /// Hands what it holds to the ledger. The whole block must call it.
    ///
    /// # Safety
    /// As for [`Self::spill`].
    unsafe fn flush(self, ledger: Ledger);
}

/// One `f64`. Every `f16` is a multiple of 2^-24 below 2^16, which leaves 13 bits for carries.
pub struct Plain(f64);

// SAFETY: as the type's description says.
unsafe impl Tally for Plain {
    type Source = Global<f16>;
    type Output = f32;
    type Rest = f32;
    const EXPONENTS: Range<i32> = -24..16 + 13;
    const CAPACITY: usize = 1 << 13;
    const DEPOSITS: usize = 1;

    #[inline(always)]
    fn new() -> Self {
        Self(0.0)
    }

    #[inline(always)]
    fn absorb(&mut self, item: f16) -> f32 {
        self.0 += item.double();
        0.0
    }

    #[inline(always)]
    unsafe fn spill(&mut self, _: f32, _: Ledger) {}

    #[inline(always)]
    unsafe fn flush(self, ledger: Ledger) {
        // SAFETY: as the caller promises.
        unsafe { ledger.add(self.0) };
    }
}

const BINS: usize = 16;
/// The threads that empty one bin together.
const EMPTIERS: u32 = THREADS / BINS as u32;

/// A register for items of everyday size, and an `f64` in shared memory for every 16 exponents.
///
/// The items of one bin span 39 bits. That leaves 10 for a thread's carries, and 4 for its emptier's.
pub struct Bins<T> {
    everyday: f64,
    bins: Shared<f64>,
    used: bool,
    items: PhantomData<T>,
}

impl<T: Real> Bins<T> {
    /// The register takes magnitudes from `2^-4 / REACH` up to `2^-4 * REACH`, which span 43 bits.
    const REACH: f32 = power_of_two((44 - T::PRECISION as i32) / 2) as f32;

    #[inline(always)]
    fn place(bin: u32) -> usize {
        (bin * THREADS + thread::thread_idx_x()) as usize
    }
}

// SAFETY: as the type's description says.
unsafe impl<T: Real<Wide = f32>> Tally for Bins<T> {
    type Source = Global<T>;
    type Output = f32;
    type Rest = f32;
    const EXPONENTS: Range<i32> = f32::LEAST..f32::LIMIT + 14;
    const CAPACITY: usize = 1 << 10;
    const DEPOSITS: usize = 2;
    const MIN_BLOCKS: u32 = if size_of::<T>() == 4 { 4 } else { 3 };

    #[inline(always)]
    fn new() -> Self {
        let bins = shared_array![f64; BINS * THREADS as usize];
        // SAFETY: each thread has a place in each bin.
        unroll!(for bin in 0..BINS => unsafe { bins.write_unchecked(Self::place(bin as u32), 0.0) });
        Self { everyday: 0.0, bins, used: false, items: PhantomData }
    }

    #[inline(always)]
    fn absorb(&mut self, item: T) -> f32 {
        // On the bits, where doubling drops the sign, this takes half as many instructions.
        let [least, limit] =
            const { [(0.0625 / Self::REACH).to_bits(), (0.0625 * Self::REACH).to_bits()] };
        let bits = item.widen().to_bits();
        let kept = if (bits << 1).wrapping_sub(2 * least) < 2 * (limit - least) { bits } else { 0 };
        self.everyday += f64::from(f32::from_bits(kept));
        f32::from_bits(bits ^ kept)
    }

    #[inline(always)]
    unsafe fn spill(&mut self, rest: f32, _: Ledger) {
        let place = Self::place(rest.to_bits() >> 27 & 15);
        // SAFETY: each thread has a place in each bin.
        unsafe {
            self.bins.write_unchecked(place, self.bins.read_unchecked(place) + f64::from(rest))
        };
        self.used = true;
    }

    #[inline(always)]
    unsafe fn flush(self, ledger: Ledger) {
        // SAFETY: as the caller promises.
        unsafe { ledger.add(self.everyday) };
        if block::sync_threads_or(self.used) {
            let (rank, mut sums) = (thread::thread_idx_x(), [0.0; 2]);
            let first = (rank / EMPTIERS * THREADS + rank % EMPTIERS) as usize;
            // SAFETY: the places are all in one bin, and the caller vouches for the ledger.
            unsafe {
                unroll!(for i in 0..BINS => sums[i % 2] += self.bins.read_unchecked(first + i * EMPTIERS as usize));
                ledger.add(sums[0] + sums[1]);
            }
        }
    }
}

/// Items that each give one exact `f64` to add.
pub trait Terms: 'static {
    /// Where the items come from.
    type Source: Source;
    /// The type that the sum is rounded to.
    type Output: Wide;
    /// Terms are multiples of `2^start`, below `2^end`.
    const EXPONENTS: Range<i32>;
    /// The most bits that a term has.
    const PRECISION: u32;

    /// The item's term.
    fn term(item: <Self::Source as Source>::Item) -> f64;
}

macro_rules! terms {
    ($($name:ty: $factors:literal of $float:ident from $source:ty, |$item:pat_param| $term:expr;)*) => {$(
        impl Terms for $name {
            type Source = $source;
            type Output = $float;
            const EXPONENTS: Range<i32> = $factors * $float::LEAST..$factors * $float::LIMIT;
            const PRECISION: u32 = $factors * $float::MANTISSA_DIGITS;

            #[inline(always)]
            fn term($item: <$source as Source>::Item) -> f64 {
                $term
            }
        }
    )*};
}

/// The squares of `f32` items.
pub struct Square;
/// The products of pairs of `f32`.
pub struct Product;

terms! {
    f64: 1 of f64 from Global<f64>, |item| item;
    Square: 2 of f32 from Global<f32>, |item| item.double() * item.double();
    Product: 2 of f32 from Pair<f32>, |[left, right]| left.double() * right.double();
}

const LEVELS: usize = 3;
/// The bits of a term that one level of a [`Window`] takes.
const LEVEL_BITS: i32 = 43;

/// A fixed-point number of three registers, placed around the thread's first nonzero term.
///
/// Each level starts at an *anchor* so large that its exponent never changes. Adding a term to it
/// then takes the term's upper bits exactly, and leaves the rest for the next level. What lies above
/// or below the window goes to the ledger.
pub struct Window<T> {
    /// Terms below this power of two fit. It is zero until the window is placed.
    limit: f64,
    levels: [f64; LEVELS],
    terms: PhantomData<T>,
}

impl<T: Terms> Window<T> {
    /// 256 terms below the limit move a level by less than a third of its anchor.
    #[inline(always)]
    fn anchor(&self, level: usize) -> f64 {
        self.limit * (1.5 * power_of_two(10 - LEVEL_BITS * level as i32))
    }

    #[inline(always)]
    fn place_around(&mut self, term: f64) {
        let spare = LEVEL_BITS * LEVELS as i32 - T::PRECISION as i32;
        let exponent = (term.to_bits() >> 52 & 0x7FF) as i32 - 1023;
        // Every anchor must be a normal number.
        self.limit = power_of_two((exponent + spare / 2).clamp(-900, 1000));
        unroll!(for level in 0..LEVELS => self.levels[level] = self.anchor(level));
    }
}

// SAFETY: a level holds at most twice the sum of 256 terms, and is finite.
unsafe impl<T: Terms> Tally for Window<T> {
    type Source = T::Source;
    type Output = T::Output;
    type Rest = f64;
    const EXPONENTS: Range<i32> = T::EXPONENTS.start..if T::EXPONENTS.end < f64::LIMIT {
        T::EXPONENTS.end + 9
    } else {
        f64::LIMIT
    };
    const CAPACITY: usize = ledger::CAPACITY - LEVELS;
    const DEPOSITS: usize = ledger::CAPACITY;
    const MIN_BLOCKS: u32 = if size_of::<T::Source>() == size_of::<Global<f32>>() { 4 } else { 3 };

    #[inline(always)]
    fn new() -> Self {
        const { assert!(Self::CAPACITY <= 256) };
        Self { limit: 0.0, levels: [0.0; LEVELS], terms: PhantomData }
    }

    #[inline(always)]
    fn absorb(&mut self, item: <T::Source as Source>::Item) -> f64 {
        let term = T::term(item);
        let fits = term.abs() < self.limit;
        let mut rest = if fits { term } else { 0.0 };
        unroll!(for level in 0..LEVELS => {
            let sum = self.levels[level] + rest;
            rest -= sum - self.levels[level];
            self.levels[level] = sum;
        });
        if fits { rest } else { term }
    }

    #[inline(always)]
    unsafe fn spill(&mut self, rest: f64, ledger: Ledger) {
        if rest != 0.0 {
            // SAFETY: as the caller promises, and the window's exponents reach past those of products.
            unsafe { if T::PRECISION == 48 { ledger.add_product(rest) } else { ledger.add(rest) } };
            if self.limit == 0.0 {
                self.place_around(rest);
            }
        }
    }

    #[inline(always)]
    unsafe fn flush(self, ledger: Ledger) {
        unroll!(for level in 0..LEVELS => {
            // SAFETY: as the caller promises.
            unsafe { ledger.add(self.levels[level] - self.anchor(level)) };
        });
    }
}
