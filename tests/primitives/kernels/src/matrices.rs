//! Tensor cores. Each kernel takes `a` by rows and `b` by columns.

use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup::{self, Format, Lines};

#[inline(always)]
fn write_product<T: Pod>(product: GlobalMut<T>, sums: [T; 4]) {
    let lane = warp::lane_id() as usize;
    unroll!(for i in 0..4 => product.write(i / 2 * 64 + 2 * lane + i % 2, sums[i]));
}

/// `a * b + 1` in TF32, `f16` and `bf16`, for a `format` of 0, 1 and 2. `b` has 8 spare columns.
#[kernel(threads = 32)]
pub fn multiply_words(
    format: u32,
    a: Global<mma::Row>,
    b: Global<mma::Row>,
    product: GlobalMut<f32>,
) {
    let (lane, rows) = (warp::lane_id() as usize, shared_array![mma::Row; 64]);
    rows.write(lane, a.read(lane));
    rows.write(32 + lane, b.read(lane));
    block::sync_threads();
    let a = mma::load_matrices(rows, lane % 16 * 2 + lane / 16);
    let [b0, _, b1, _] = mma::load_matrices(rows, 32 + lane % 16 * 2 + lane / 16);
    let sums = match format {
        0 => mma::multiply_tf32(a, [b0, b1], [1.0; 4]),
        1 => mma::multiply_f16(a, [b0, b1], [1.0; 4]),
        _ => mma::multiply_bf16(a, [b0, b1], [1.0; 4]),
    };
    write_product(product, sums);
}

/// `a * b + 1`.
#[kernel(threads = 32)]
pub fn multiply_doubles(a: Global<f64>, b: Global<f64>, product: GlobalMut<f64>) {
    let lane = warp::lane_id() as usize;
    let first = lane / 4 * 8 + lane % 4;
    let a = [a.read(first), a.read(first + 64), a.read(first + 4), a.read(first + 68)];
    write_product(product, mma::multiply_f64(a, [b.read(first), b.read(first + 4)], [1.0; 4]));
}

/// The same by a warpgroup, as `2 * a * b + 1`, and then `a * b` in `fresh`. Both operands have 128 lines,
/// and start at rows that are no multiple of 8.
#[kernel(threads = 128)]
pub fn multiply_lines(
    format: u32,
    a: Global<mma::Row>,
    b: Global<mma::Row>,
    kept: GlobalMut<[f32; 64]>,
    fresh: GlobalMut<[f32; 64]>,
) {
    let (rank, rows) = (block::rank() as usize, shared_array![mma::Row; 2 * 259]);
    for half in 0..2 {
        rows.write(259 * half + 1 + rank, a.read(2 * rank + half));
        rows.write(259 * half + 131 + rank, b.read(2 * rank + half));
    }
    warpgroup::fence_operands();
    block::sync_threads();
    let (operands, mut sums) = (|_| [1, 131].map(|first| Lines::new(rows, first, 259)), [1.0; 64]);
    let mut multiply = |count, keep| {
        // SAFETY: the lines lie in `rows`, and the wait follows at once.
        let mut begin =
            |format| unsafe { warpgroup::begin(format, count, operands, keep, &mut sums) };
        match format {
            0 => begin(Format::Tf32),
            1 => begin(Format::F16),
            _ => begin(Format::Bf16),
        }
        warpgroup::wait(&mut sums);
        sums
    };
    kept.write(rank, multiply(2, true));
    fresh.write(rank, multiply(1, false));
}

/// A warpgroup's product of `f16` operands of 1024 rows each, which the host has laid out.
///
/// `places` has the `first` and the `pitch` of each, and whether it is swizzled.
#[kernel(threads = 128, for ROWS in [false, true], for COLUMNS in [false, true])]
pub fn multiply_layouts<const ROWS: bool, const COLUMNS: bool>(
    places: [[u32; 3]; 2],
    operands: Global<mma::Row>,
    product: GlobalMut<[f32; 64]>,
) {
    let (rank, all) = (block::rank() as usize, shared_array![mma::Row; 2048 + 64]);
    let start = all.address().wrapping_neg() as usize % 1024 / size_of::<mma::Row>();
    for i in thread::strided(rank, 2048, 128) {
        all.write(start + i, operands.read(i));
    }
    warpgroup::fence_operands();
    block::sync_threads();
    let lines = |operand: usize| {
        let (rows, [first, pitch, swizzled]) =
            (all.slice(start + 1024 * operand..all.len()), places[operand]);
        match swizzled {
            0 => Lines::new(rows, first as usize, pitch as usize),
            _ => Lines::swizzled(rows, first as usize, pitch as usize),
        }
    };
    let (operands, mut sums) = ([lines(0), lines(1)], [0.0; 64]);
    // SAFETY: the host keeps the lines within their operands, and the wait follows at once.
    unsafe {
        warpgroup::begin_across::<ROWS, COLUMNS>(Format::F16, 1, |_| operands, false, &mut sums);
    }
    warpgroup::wait(&mut sums);
    product.write(rank, sums);
}

/// Packs pairs of `values`, with zeros past their end.
#[kernel(threads = 32)]
pub fn pack_pairs(values: Global<f32>, words: GlobalMut<u32>) {
    let lane = warp::lane_id() as usize;
    // SAFETY: only an index in bounds is wanted.
    let value = |i| unsafe { values.read_or_zero(i, i < values.len()) };
    words.write(lane, mma::pack_bf16(value(2 * lane), value(2 * lane + 1)));
}

/// Lane `i` reads `i - 2` of the values that lie three apart from number `i`, and then all or none of them.
#[kernel(threads = 12, for (T, W) in [(u16, u32), (u32, u32), (u64, u64)])]
pub fn read_thirds<T: Pod, W: Pod>(values: Global<T>, seen: GlobalMut<[W; 8]>) {
    let lane = warp::lane_id() as usize;
    let values = values.slice(0..lane + 22);
    // SAFETY: the slice has the eight values.
    unsafe {
        seen.write(lane, values.read_strided(lane, 3, lane as i32 - 2));
        seen.write(12 + lane, values.read_strided_or_zeros(lane, 3, lane > 4));
    }
}
