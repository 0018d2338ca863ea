//! How each element type goes through tensor cores.
//!
//! A *unit* is 8 elements that follow one another in depth. In shared memory it is one to four *parts*
//! of 16 bytes, each a row for `mma::load_matrices`.

use bytemuck::cast;
use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;

use crate::conv::Element;

/// The elements in a unit.
pub const UNIT: usize = 8;

/// A lane's words of 16 lines by two units, from as many loads as a unit has parts.
pub type Fragment = [[u32; 4]; 4];

/// What a precision keeps sums in.
pub type Sum<P> = <<P as Precision>::Element as Element>::Accumulator;

/// A way to multiply elements on tensor cores.
pub trait Precision: 'static {
    /// What it multiplies.
    type Element: Element;
    /// The parts of a unit.
    const PARTS: usize;
    /// The units in a stage of the pipeline.
    const UNITS: usize = 4;
    /// The clocks that 4096 products add to a stage, as fitted to 3 by 3 layers on an H100.
    const CLOCKS: f64;
    /// Whether its kernels are shipped in every tiling, and not in two at most.
    const ALL_TILINGS: bool = false;

    /// The parts of `unit`. Those past [`Self::PARTS`] mean nothing.
    fn encode(unit: [Self::Element; UNIT]) -> [Row; 4];

    /// Where the pieces of a unit's element `i` lie, as a part and a byte within it.
    fn pieces(i: usize) -> [(usize, usize); 2];

    /// Writes one element's pieces, each to row `line` of its own view.
    ///
    /// # Safety
    /// The views start at the [pieces](Self::pieces) of line 0, and hold that line.
    unsafe fn scatter(value: Self::Element, pieces: [Shared<u16>; 2], line: usize);

    /// The part, the unit and the first line of a `matrix` of one `load` of a [`Fragment`], of the
    /// `left` operand or the right. Each is a term in `load` plus a term in `matrix`.
    #[inline(always)]
    fn matrix(left: bool, load: usize, matrix: usize) -> [usize; 3] {
        if left { [load, matrix / 2, matrix % 2 * 8] } else { [load, matrix % 2, matrix / 2 * 8] }
    }

    /// Adds to `sums` the products of 16 rows, `a`, with twice 16 columns, `b`.
    fn multiply(a: &Fragment, b: &[Fragment; 2], sums: &mut [[Sum<Self>; 4]; 4]);
}

/// Writes `value` as many rows past the start of `piece` as `line` says.
///
/// # Safety
/// That place is in bounds, and aligned.
#[inline(always)]
unsafe fn put<const N: usize>(piece: Shared<u16>, line: usize, value: [u16; N]) {
    // SAFETY: as the caller promises.
    unsafe { piece.write_vector_unchecked(line * size_of::<Row>() / 2, value) }
}

/// Columns `8 * n..8 * n + 8` of part `part`.
#[inline(always)]
fn columns(b: &[Fragment; 2], n: usize, part: usize) -> [u32; 2] {
    [b[n / 2][part][n % 2 * 2], b[n / 2][part][n % 2 * 2 + 1]]
}

/// `f32` rounded to the 11 bits of TF32.
pub struct Tf32;

/// The TF32 nearest to `value`, which is at most [`LARGEST`] in size.
#[inline(always)]
fn round(value: f32) -> u32 {
    value.to_bits().wrapping_add(0x1000) & !0x1FFF
}

/// The largest TF32 that rounds to a finite `bf16`.
const LARGEST: f32 = f32::from_bits(0x7F7F_6000);

impl Tf32 {
    /// Rounding must not make a finite value infinite, and a NaN needs a bit that is not ignored.
    #[inline(always)]
    fn word(value: f32) -> u32 {
        let extreme = if value.is_nan() { f32::NAN } else { value };
        if value.abs() < LARGEST { round(value) } else { extreme.to_bits() }
    }
}

impl Precision for Tf32 {
    type Element = f32;
    const PARTS: usize = 2;
    const CLOCKS: f64 = 9.6;

    #[inline(always)]
    fn encode(unit: [f32; UNIT]) -> [Row; 4] {
        let mut parts = [[0; 4]; 4];
        unroll!(for i in 0..UNIT => parts[i / 4][i % 4] = Self::word(unit[i]));
        parts
    }

    #[inline(always)]
    fn pieces(i: usize) -> [(usize, usize); 2] {
        [(i / 4, i % 4 * 4); 2]
    }

    #[inline(always)]
    unsafe fn scatter(value: f32, pieces: [Shared<u16>; 2], line: usize) {
        // SAFETY: as the caller promises.
        unsafe { put::<2>(pieces[0], line, cast(Self::word(value))) }
    }

    #[inline(always)]
    fn multiply(a: &Fragment, b: &[Fragment; 2], sums: &mut [[f32; 4]; 4]) {
        unroll!(for part in 0..2 => unroll!(for n in 0..4 => {
            sums[n] = mma::multiply_tf32(a[part], columns(b, n, part), sums[n]);
        }));
    }
}

/// `f32` at its full accuracy, as a TF32 and a `bf16` remainder.
///
/// The leading product is TF32's. The two with a remainder are 2^-11 of it, so `bf16` does for them,
/// at twice the rate. All three cost as much as two in TF32.
pub struct Split;

impl Split {
    /// The leading part is always finite. An infinity or a NaN is all remainder, and so meets only
    /// the other factor's leading part, which has the right sign and is zero only if that factor is.
    #[inline(always)]
    fn split(value: f32) -> (u32, f32) {
        let leading = round(math::max(math::min(value, LARGEST), -LARGEST));
        (leading, value - f32::from_bits(leading))
    }

    /// The leading parts as `bf16`, in the remainders' order.
    #[inline(always)]
    fn coarse<const N: usize>(low: [u32; N], high: [u32; N]) -> [u32; N] {
        let mut words = [0; N];
        unroll!(for i in 0..N => words[i] = mma::pack_bf16(cast(low[i]), cast(high[i])));
        words
    }
}

impl Precision for Split {
    type Element = f32;
    const PARTS: usize = 3;
    const CLOCKS: f64 = 17.0;
    const ALL_TILINGS: bool = true;

    #[inline(always)]
    fn encode(unit: [f32; UNIT]) -> [Row; 4] {
        let mut parts = [[0; 4]; 4];
        unroll!(for i in 0..4 => {
            let (low, high) = (Self::split(unit[i]), Self::split(unit[i + 4]));
            (parts[0][i], parts[1][i], parts[2][i]) = (low.0, high.0, mma::pack_bf16(low.1, high.1));
        });
        parts
    }

    #[inline(always)]
    fn pieces(i: usize) -> [(usize, usize); 2] {
        [(i / 4, i % 4 * 4), (2, i % 4 * 4 + i / 4 * 2)]
    }

    #[inline(always)]
    unsafe fn scatter(value: f32, pieces: [Shared<u16>; 2], line: usize) {
        let (leading, remainder) = Self::split(value);
        // SAFETY: as the caller promises.
        unsafe {
            put::<2>(pieces[0], line, cast(leading));
            put(pieces[1], line, [mma::pack_bf16(remainder, 0.0) as u16]);
        }
    }

    #[inline(always)]
    fn multiply(a: &Fragment, b: &[Fragment; 2], sums: &mut [[f32; 4]; 4]) {
        // Tensor cores cut sums off, and a long chain would drift. So each is short and starts
        // with its small terms, and plain additions, which round, join them.
        let (coarse, mut chain) = (Self::coarse(a[0], a[1]), [[0.0; 4]; 4]);
        unroll!(for n in 0..4 => {
            chain[n] = mma::multiply_bf16(a[2], Self::coarse(columns(b, n, 0), columns(b, n, 1)), chain[n]);
        });
        unroll!(for n in 0..4 => chain[n] = mma::multiply_bf16(coarse, columns(b, n, 2), chain[n]));
        Tf32::multiply(a, b, &mut chain);
        unroll!(for i in 0..16 => sums[i / 4][i % 4] += chain[i / 4][i % 4]);
    }
}

macro_rules! halves {
    ($($type:ident: $multiply:path;)*) => {$(
        impl Precision for $type {
            type Element = Self;
            const PARTS: usize = 1;
            const UNITS: usize = 8;
            const CLOCKS: f64 = 2.0;

            #[inline(always)]
            fn encode(unit: [Self; UNIT]) -> [Row; 4] {
                [cast(unit); 4]
            }

            #[inline(always)]
            fn pieces(i: usize) -> [(usize, usize); 2] {
                [(0, 2 * i); 2]
            }

            #[inline(always)]
            unsafe fn scatter(value: Self, pieces: [Shared<u16>; 2], line: usize) {
                // SAFETY: as the caller promises.
                unsafe { put(pieces[0], line, [value.to_bits()]) }
            }

            #[inline(always)]
            fn multiply(a: &Fragment, b: &[Fragment; 2], sums: &mut [[f32; 4]; 4]) {
                unroll!(for n in 0..4 => sums[n] = $multiply(a[0], columns(b, n, 0), sums[n]));
            }
        }
    )*};
}

halves! {
    f16: mma::multiply_f16;
    bf16: mma::multiply_bf16;
}

/// `f64` by the instruction of compute capability 9.0, which has twice the rate there.
pub struct F64Sm90;

macro_rules! doubles {
    ($($type:ident: $multiply:path, $clocks:literal;)*) => {$(
        /// Low words go in the even parts and high words in the odd ones, since a lane loads words.
        impl Precision for $type {
            type Element = f64;
            const PARTS: usize = 4;
            const CLOCKS: f64 = $clocks;

            #[inline(always)]
            fn encode(unit: [f64; UNIT]) -> [Row; 4] {
                let mut parts = [[0; 4]; 4];
                unroll!(for i in 0..UNIT => {
                    [parts[i / 4 * 2][i % 4], parts[i / 4 * 2 + 1][i % 4]] = cast(unit[i]);
                });
                parts
            }

            #[inline(always)]
            fn pieces(i: usize) -> [(usize, usize); 2] {
                [0, 1].map(|word| (i / 4 * 2 + word, i % 4 * 4))
            }

            #[inline(always)]
            unsafe fn scatter(value: f64, pieces: [Shared<u16>; 2], line: usize) {
                let words: [[u16; 2]; 2] = cast(value);
                // SAFETY: as the caller promises.
                unroll!(for word in 0..2 => unsafe { put(pieces[word], line, words[word]) });
            }

            /// Each two matrices are the low and the high words of the same values.
            #[inline(always)]
            fn matrix(left: bool, load: usize, matrix: usize) -> [usize; 3] {
                match left {
                    true => [load % 2 * 2 + matrix % 2, load / 2, matrix / 2 * 8],
                    false => [matrix, load / 2, load % 2 * 8],
                }
            }

            #[inline(always)]
            fn multiply(a: &Fragment, b: &[Fragment; 2], sums: &mut [[f64; 4]; 4]) {
                unroll!(for unit in 0..2 => unroll!(for n in 0..4 => {
                    let a = cast([a[2 * unit], a[2 * unit + 1]]);
                    sums[n] = $multiply(a, cast(b[n / 2][2 * unit + n % 2]), sums[n]);
                }));
            }
        }
    )*};
}

doubles! {
    f64: mma::multiply_f64, 58.0;
    F64Sm90: mma::multiply_f64_sm90, 29.0;
}
