//! How each element type goes through tensor cores.
//!
//! A *unit* is 8 elements that follow one another in depth. In shared memory it is one to four *parts*
//! of 16 bytes, each a row for `mma::load_matrices`.

use bytemuck::cast;
use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup::Format;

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
    /// An element as a register holds it.
    type Word: Pod;
    /// The parts of a unit.
    const PARTS: usize;
    /// The units in a stage of the pipeline.
    const UNITS: usize = 4;
    /// The clocks that 4096 products by warps add to a stage, as fitted on an H100.
    const CLOCKS: f64;
    /// What its words are to a warpgroup, if one can multiply them.
    const FORMAT: Option<Format> = None;
    /// Whether the second half of its parts are remainders, as [`Split`] describes.
    const SPLIT: bool = false;

    /// The parts of `unit`. Those past [`Self::PARTS`] mean nothing.
    fn encode(unit: [Self::Word; UNIT]) -> [Row; 4];

    /// Where the pieces of a unit's element `i` lie, as a part and a byte within it.
    fn pieces(i: usize) -> [(usize, usize); 2];

    /// Writes one element's pieces, each to row `line` of its own view.
    ///
    /// # Safety
    /// The views start at the [pieces](Self::pieces) of line 0, and hold that line.
    unsafe fn scatter(value: Self::Word, pieces: [Shared<u16>; 2], line: usize);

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

/// [`put`] for each of two words.
///
/// # Safety
/// As for that.
#[inline(always)]
unsafe fn put_words(pieces: [Shared<u16>; 2], line: usize, words: [u32; 2]) {
    // SAFETY: as the caller promises.
    unroll!(for i in 0..2 => unsafe { put::<2>(pieces[i], line, cast(words[i])) });
}

/// Columns `8 * n..8 * n + 8` of part `part`.
#[inline(always)]
fn columns(b: &[Fragment; 2], n: usize, part: usize) -> [u32; 2] {
    [b[n / 2][part][n % 2 * 2], b[n / 2][part][n % 2 * 2 + 1]]
}

/// `f32` rounded to the 11 bits of TF32.
pub struct Tf32;

/// The bits of an `f32` that TF32 lacks.
const DROPPED: u32 = 0x1FFF;

impl Tf32 {
    /// The nearest TF32. A finite value stays finite, and a NaN gets a bit that is not ignored.
    #[inline(always)]
    fn word(value: f32) -> u32 {
        let extreme = if value.is_nan() { f32::NAN } else { value };
        let rounded = value.to_bits().wrapping_add(DROPPED.div_ceil(2));
        if value.abs() < f32::from_bits(f32::MAX.to_bits() & !DROPPED) {
            rounded
        } else {
            extreme.to_bits()
        }
    }
}

impl Precision for Tf32 {
    type Element = f32;
    type Word = f32;
    const PARTS: usize = 2;
    const CLOCKS: f64 = 10.1;
    const FORMAT: Option<Format> = Some(Format::Tf32);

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

/// `f32` at its full accuracy, as a leading TF32 and a remainder. A product is three of TF32's.
///
/// Tensor cores cut sums off, and a long chain of them would drift. So chains are short, and plain
/// additions, which round, join them. Products with a remainder have chains of their own.
pub struct Split;

impl Split {
    /// Remainders are kept this many times too large, or the smallest values would lose theirs.
    ///
    /// Any more, and the two cross terms could exceed their product, and overflow where it does not.
    pub(super) const SCALE: f32 = 512.0;

    /// The leading part is rounded to odd. So it never overflows, and is zero only if the value is.
    ///
    /// An infinity or a NaN leads with its sign alone. As a remainder it meets only the other factor's
    /// leading part, and so gives what the whole product would.
    #[inline(always)]
    fn split(value: f32) -> [u32; 2] {
        let (bits, sign) = (value.to_bits(), (-1.0_f32).to_bits());
        let kept = if value.abs() <= f32::MAX { !DROPPED } else { sign };
        let leading = (bits | ((bits & DROPPED) + DROPPED)) & kept;
        [leading, ((value - f32::from_bits(leading)) * Self::SCALE).to_bits()]
    }
}

impl Precision for Split {
    type Element = f32;
    type Word = f32;
    const PARTS: usize = 4;
    const CLOCKS: f64 = 22.9;
    const FORMAT: Option<Format> = Some(Format::Tf32);
    const SPLIT: bool = true;

    #[inline(always)]
    fn encode(unit: [f32; UNIT]) -> [Row; 4] {
        let mut parts = [[0; 4]; 4];
        unroll!(for i in 0..UNIT => [parts[i / 4][i % 4], parts[2 + i / 4][i % 4]] = Self::split(unit[i]));
        parts
    }

    #[inline(always)]
    fn pieces(i: usize) -> [(usize, usize); 2] {
        [0, 2].map(|part| (part + i / 4, i % 4 * 4))
    }

    #[inline(always)]
    unsafe fn scatter(value: f32, pieces: [Shared<u16>; 2], line: usize) {
        // SAFETY: as the caller promises.
        unsafe { put_words(pieces, line, Self::split(value)) }
    }

    #[inline(always)]
    fn multiply(a: &Fragment, b: &[Fragment; 2], sums: &mut [[f32; 4]; 4]) {
        let mut chain = [[0.0; 4]; 4];
        unroll!(for part in 0..4 => unroll!(for n in 0..4 => {
            chain[n] = mma::multiply_tf32(a[part], columns(b, n, part ^ 2), chain[n]);
        }));
        unroll!(for i in 0..16 => chain[i / 4][i % 4] *= Self::SCALE.recip());
        Tf32::multiply(a, b, &mut chain);
        unroll!(for i in 0..16 => sums[i / 4][i % 4] += chain[i / 4][i % 4]);
    }
}

macro_rules! halves {
    ($($type:ident: $multiply:path, $format:ident;)*) => {$(
        impl Precision for $type {
            type Element = Self;
            type Word = u32;
            const PARTS: usize = 1;
            const UNITS: usize = 8;
            const CLOCKS: f64 = 2.87;
            const FORMAT: Option<Format> = Some(Format::$format);

            #[inline(always)]
            fn encode(unit: [u32; UNIT]) -> [Row; 4] {
                [[0, 2, 4, 6].map(|i| unit[i] + (unit[i + 1] << 16)); 4]
            }

            #[inline(always)]
            fn pieces(i: usize) -> [(usize, usize); 2] {
                [(0, 2 * i); 2]
            }

            #[inline(always)]
            unsafe fn scatter(value: u32, pieces: [Shared<u16>; 2], line: usize) {
                // SAFETY: as the caller promises.
                unsafe { put(pieces[0], line, [value as u16]) }
            }

            #[inline(always)]
            fn multiply(a: &Fragment, b: &[Fragment; 2], sums: &mut [[f32; 4]; 4]) {
                unroll!(for n in 0..4 => sums[n] = $multiply(a[0], columns(b, n, 0), sums[n]));
            }
        }
    )*};
}

halves! {
    f16: mma::multiply_f16, F16;
    bf16: mma::multiply_bf16, Bf16;
}

/// `f64` by the instruction of compute capability 9.0, which has twice the rate there.
pub struct F64Sm90;

macro_rules! doubles {
    ($($type:ident: $multiply:path, $clocks:literal;)*) => {$(
        /// Low words go in the even parts and high words in the odd ones, since a lane loads words.
        impl Precision for $type {
            type Element = f64;
            type Word = f64;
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
                // SAFETY: as the caller promises.
                unsafe { put_words(pieces, line, cast(value)) }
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
    f64: mma::multiply_f64, 64.4;
    F64Sm90: mma::multiply_f64_sm90, 32.2;
}
