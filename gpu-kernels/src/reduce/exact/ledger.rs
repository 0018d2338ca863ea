//! A block's long integer in shared memory, which any thread can add an `f64` to.

use core::ops::Range;

use warpsmith_std::atomic::{Relaxed, Scope};
use warpsmith_std::prelude::*;

use super::THREADS;
use super::state::{BIAS, SPECIALS};

const LANES: usize = warp::SIZE as usize;

/// The additions that each thread may make. One adds at most 2^20 to an `i32` that 8 threads share.
pub(super) const CAPACITY: usize = (1 << 11) / (THREADS as usize / LANES);

/// Two rows for each word of a state, 16 bits apart, since only 32-bit shared atomics are fast.
///
/// Each lane has a column of its own, so no two lanes meet in a bank whatever the data. Digits that the
/// terms cannot reach are left out. The *slots* are the words that remain.
#[derive(Clone, Copy)]
pub struct Ledger {
    cells: Shared<i32>,
    digits: (usize, usize),
}

/// The digits that multiples of `2^exponents.start` below `2^exponents.end` can reach.
const fn digits(exponents: &Range<i32>) -> (usize, usize) {
    const fn row(exponent: i32) -> usize {
        let normal = if exponent < f64::MIN_EXP { f64::MIN_EXP - 1 } else { exponent };
        (normal - 52 + BIAS) as usize / 16
    }
    (row(exponents.start) / 2, (row(exponents.end - 1) + 3) / 2 + 1)
}

/// The dynamic shared memory that a ledger for terms within `exponents` takes.
pub(super) const fn bytes(exponents: Range<i32>) -> usize {
    let (first, end) = digits(&exponents);
    (SPECIALS + end - first) * 2 * LANES * size_of::<i32>()
}

/// The row that counts the NaN or the infinity with these bits.
#[inline(always)]
fn special_row(bits: i64) -> u32 {
    2 * if bits & ((1 << 52) - 1) != 0 { 0 } else { 1 + u32::from(bits < 0) }
}

impl Ledger {
    #[inline(always)]
    pub(super) fn new(exponents: Range<i32>) -> Self {
        Self { cells: memory::dynamic_shared(), digits: digits(&exponents) }
    }

    /// Makes it zero. The whole block must call this first, with [`bytes`] of dynamic shared memory.
    #[inline(always)]
    pub(super) unsafe fn clear(self) {
        for i in thread::strided(thread::thread_idx_x(), (self.slots() * LANES / 2) as u32, THREADS)
        {
            // SAFETY: each slot has `LANES / 2` vectors.
            unsafe { self.cells.write_vector_unchecked(4 * i as usize, [0; 4]) };
        }
        block::sync_threads();
    }

    #[inline(always)]
    pub(super) fn slots(self) -> usize {
        SPECIALS + self.digits.1 - self.digits.0
    }

    /// The word of a state that `slot` stands for.
    #[inline(always)]
    pub(super) fn word(self, slot: usize) -> usize {
        if slot < SPECIALS { slot } else { slot + self.digits.0 }
    }

    /// Adds `term`.
    ///
    /// # Safety
    /// It is an infinity, a NaN, zero, or a number within the ledger's exponents.
    #[inline(always)]
    pub(super) unsafe fn add(self, term: f64) {
        if term == 0.0 {
            return;
        }
        let bits = term.to_bits() as i64;
        let (field, fraction) = ((bits >> 52) as u32 & 0x7FF, bits & ((1 << 52) - 1));
        let magnitude = fraction | i64::from(field != 0) << 52;
        let position = field.max(1) + (BIAS - 1075) as u32;
        let mut row = self.row(position);
        let (mut value, mut shift) = (if bits < 0 { -magnitude } else { magnitude }, position % 16);
        if field == 0x7FF {
            (row, value, shift) = (special_row(bits), 1, 0);
        }
        // SAFETY: as the caller promises.
        unsafe { self.deposit(row, value << shift, (value >> (48 - shift)) as i32) };
    }

    /// [`Self::add`] in fewer instructions, for a product of two `f32`, or for some of its bits.
    ///
    /// # Safety
    /// As for that, but it is not zero. The ledger's exponents leave 5 to spare above it.
    #[inline(always)]
    pub(super) unsafe fn add_product(self, term: f64) {
        let bits = term.to_bits();
        // It is normal and has 48 bits, so as a whole number it fits an `i64` even when shifted by 15.
        let position = ((bits >> 52) as u32 & 0x7FF) + (BIAS - 1023 - 47) as u32;
        let scaled = bits & !(0x7FF << 52) | u64::from(1023 + 47 + position % 16) << 52;
        // SAFETY: `scaled` is finite and below 2^63, and the caller vouches for the rows.
        unsafe {
            if !term.is_finite() {
                return self.deposit(special_row(bits as i64), 1, 0);
            }
            let value: i64 = f64::from_bits(scaled).to_int_unchecked();
            self.deposit(self.row(position), value, (value >> 48) as i32);
        }
    }

    /// The row that holds bit `position` of the long integer.
    #[inline(always)]
    fn row(self, position: u32) -> u32 {
        position / 16 + 2 * SPECIALS as u32 - 2 * self.digits.0 as u32
    }

    /// Adds 48 `low` bits to the three rows from `row` on, and `top` to the next. All must exist.
    #[inline(always)]
    unsafe fn deposit(self, row: u32, low: i64, top: i32) {
        let piece = |i: u32| (low >> (16 * i)) as i32 & 0xFFFF;
        let pieces = [piece(0), piece(1), piece(2), top];
        let cell = (row * warp::SIZE + warp::lane_id()) as usize;
        unroll!(for i in 0..4 => {
            // SAFETY: the caller vouches for the rows.
            unsafe { self.cells.atomic_unchecked(cell + i * LANES, Scope::Block) }.fetch_add(pieces[i], Relaxed);
        });
    }

    /// The value of `slot`, or zero past the last. A barrier must have followed all additions.
    ///
    /// No thread made more than `deposits` of them. Where that is few, a row's sum fits 32 bits.
    #[inline(always)]
    pub(super) fn total(self, slot: usize, deposits: usize) -> i64 {
        let mut totals = [0_i64; 2];
        if slot < self.slots() {
            unroll!(for half in 0..2 => unroll!(for i in 0..LANES / 4 => {
                // Neighbouring threads start in different banks.
                let cell = (2 * slot + half) * LANES + 4 * (i + slot) % LANES;
                // SAFETY: the vector is in one of the slot's rows.
                let [a, b, c, d]: [i32; 4] = unsafe { self.cells.read_vector_unchecked(cell) };
                totals[half] = match deposits < CAPACITY / LANES {
                    true => (totals[half] as i32 + a + b + c + d).into(),
                    false => totals[half] + i64::from(a) + i64::from(b) + i64::from(c) + i64::from(d),
                };
            }));
        }
        totals[0] + (totals[1] << 16)
    }
}
