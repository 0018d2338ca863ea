//! Tensor cores: `mma.sync`, and `ldmatrix`, which feeds it.
//!
//! These collectives are `asm!`, since Rust cannot spell the types of all their intrinsics.

#[cfg(not(target_arch = "nvptx64"))]
use warpsmith_emulator::{shared, thread::exchange};

#[cfg(not(target_arch = "nvptx64"))]
use super::wgmma::Format;

macro_rules! products {
    ($($(#[$doc:meta])* $name:ident: $shape:literal, $format:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        #[track_caller]
        #[must_use]
        pub fn $name(a: [u32; 4], b: [u32; 2], c: [f32; 4]) -> [f32; 4] {
            twins! {
                gpu: {
                    let mut d = c;
                    convergent!(
                        concat!(
                            "mma.sync.aligned.", $shape,
                            ".f32 {{{0},{1},{2},{3}}}, {{{4},{5},{6},{7}}}, {{{8},{9}}}, {{{10},{11},{12},{13}}};"
                        ),
                        out(reg32) d[0], out(reg32) d[1], out(reg32) d[2], out(reg32) d[3],
                        in(reg32) a[0], in(reg32) a[1], in(reg32) a[2], in(reg32) a[3],
                        in(reg32) b[0], in(reg32) b[1],
                        in(reg32) c[0], in(reg32) c[1], in(reg32) c[2], in(reg32) c[3],
                        options(nomem, nostack),
                    );
                    d
                },
                cpu: emulate(stringify!($name), Format::$format, [a[0], a[1], a[2], a[3], b[0], b[1]], c),
            }
        }
    )*};
}

products! {
    /// `a * b + c` with a depth of 8. A word is an `f32`, whose low 13 bits are ignored.
    multiply_tf32: "m16n8k8.row.col.f32.tf32.tf32", Tf32;
    /// `a * b + c` with a depth of 16. A word is two `f16`.
    multiply_f16: "m16n8k16.row.col.f32.f16.f16", F16;
    /// `a * b + c` with a depth of 16. A word is two `bf16`.
    multiply_bf16: "m16n8k16.row.col.f32.bf16.bf16", Bf16;
}

/// The two values in a word. A TF32 has zero for its second.
#[cfg(not(target_arch = "nvptx64"))]
#[inline]
pub(super) fn values(format: Format, word: u32) -> [f32; 2] {
    match format {
        Format::Tf32 => [f32::from_bits(word & !0x1FFF), 0.0],
        Format::F16 => bytemuck::cast::<_, [half::f16; 2]>(word).map(half::f16::to_f32),
        Format::Bf16 => [f32::from_bits(word << 16), f32::from_bits(word & !0xFFFF)],
    }
}

/// `start` plus the products of `row` and `column`, which are not rounded.
#[cfg(not(target_arch = "nvptx64"))]
#[inline]
pub(super) fn dot(start: f32, row: &[f32; 16], column: &[f32; 16]) -> f32 {
    let mut sums = [f64::from(start), 0.0, 0.0, 0.0];
    for i in 0..16 {
        sums[i % 4] += f64::from(row[i]) * f64::from(column[i]);
    }
    (sums[0] + sums[1] + (sums[2] + sums[3])) as f32
}

/// A product of 16 by 8, from each lane's four words of `a` and two of `b`.
#[cfg(not(target_arch = "nvptx64"))]
#[track_caller]
fn emulate(name: &'static str, format: Format, words: [u32; 6], c: [f32; 4]) -> [f32; 4] {
    exchange(name, words.map(|word| values(format, word)), |lanes, lane| {
        let line = |group: usize, low: usize, high: usize| -> [f32; 16] {
            let [a, b, c, d] = [0, 1, 2, 3].map(|t| &lanes[4 * group + t]);
            bytemuck::cast([a[low], b[low], c[low], d[low], a[high], b[high], c[high], d[high]])
        };
        let rows = [line(lane / 4, 0, 2), line(lane / 4, 1, 3)];
        let columns = [line(lane % 4 * 2, 4, 5), line(lane % 4 * 2 + 1, 4, 5)];
        core::array::from_fn(|i| dot(c[i], &rows[i / 2], &columns[i % 2]))
    })
}

/// `a * b + c` in `f64`, with a depth of 8. Each "word" of the layout is an `f64`.
#[inline(always)]
#[track_caller]
#[must_use]
pub fn multiply_f64(a: [f64; 4], b: [f64; 2], c: [f64; 4]) -> [f64; 4] {
    twins! {
        gpu: {
            let mut d = c;
            crate::unroll!(for i in 0..4 => convergent!(
                "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {{{0},{1}}}, {{{2}}}, {{{3}}}, {{{0},{1}}};",
                inout(reg64) d[i % 2 * 2], inout(reg64) d[i % 2 * 2 + 1], in(reg64) a[i], in(reg64) b[i / 2],
                options(nomem, nostack),
            ));
            d
        },
        cpu: emulate_f64(a, b, c),
    }
}

/// [`multiply_f64`] in one instruction, which an H100 runs at twice the rate.
///
/// A kernel that calls it needs compute capability 9.0.
#[inline(always)]
#[track_caller]
#[must_use]
pub fn multiply_f64_sm90(a: [f64; 4], b: [f64; 2], c: [f64; 4]) -> [f64; 4] {
    twins! {
        gpu: {
            let mut d = c;
            convergent!(
                "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {{{0},{1},{2},{3}}}, {{{4},{5},{6},{7}}}, {{{8},{9}}}, {{{0},{1},{2},{3}}};",
                inout(reg64) d[0], inout(reg64) d[1], inout(reg64) d[2], inout(reg64) d[3],
                in(reg64) a[0], in(reg64) a[1], in(reg64) a[2], in(reg64) a[3],
                in(reg64) b[0], in(reg64) b[1],
                options(nomem, nostack),
            );
            d
        },
        cpu: emulate_f64(a, b, c),
    }
}

#[cfg(not(target_arch = "nvptx64"))]
#[track_caller]
fn emulate_f64(a: [f64; 4], b: [f64; 2], c: [f64; 4]) -> [f64; 4] {
    exchange("multiply_f64", [a[0], a[1], a[2], a[3], b[0], b[1]], |lanes, lane| {
        core::array::from_fn(|i| {
            let (row, column) = (&lanes[lane / 4 * 4..], &lanes[(lane % 4 * 2 + i % 2) * 4..]);
            (0..8)
                .fold(c[i], |sum, k| sum + row[k % 4][i / 2 + k / 4 * 2] * column[k % 4][4 + k / 4])
        })
    })
}

/// `ldmatrix.x4`.
///
/// # Safety
/// The 16 bytes at `row` are aligned, and lie in a view of shared memory.
#[inline(always)]
#[track_caller]
pub unsafe fn load_matrices(row: u32) -> [u32; 4] {
    twins! {
        gpu: {
            let mut words = [0; 4];
            convergent!(
                "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {{{},{},{},{}}}, [{}];",
                out(reg32) words[0], out(reg32) words[1], out(reg32) words[2], out(reg32) words[3],
                in(reg32) row,
                options(readonly, nostack),
            );
            words
        },
        cpu: exchange("load_matrices", shared::read::<[u32; 4]>(row), |rows, lane| {
            core::array::from_fn(|matrix| rows[8 * matrix + lane / 4][lane % 4])
        }),
    }
}

/// The nearest `bf16` to each of two values, as one word. `low` takes the low half.
#[inline(always)]
#[must_use]
pub fn pack_bf16(low: f32, high: f32) -> u32 {
    twins! {
        gpu: pure!("cvt.rn.bf16x2.f32 {}, {}, {};", reg32, in(reg32) high, in(reg32) low),
        cpu: bytemuck::cast([low, high].map(half::bf16::from_f32)),
    }
}

/// The nearest `f16` to each of two values, as one word. `low` takes the low half.
#[inline(always)]
#[must_use]
pub fn pack_f16(low: f32, high: f32) -> u32 {
    twins! {
        gpu: pure!("cvt.rn.f16x2.f32 {}, {}, {};", reg32, in(reg32) high, in(reg32) low),
        cpu: bytemuck::cast([low, high].map(half::f16::from_f32)),
    }
}
