//! Tensor cores. Each kernel is one warp, and takes `a` by rows and `b` by columns.

use warpsmith_std::prelude::*;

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

/// Packs pairs of `values`, with zeros past their end.
#[kernel(threads = 32)]
pub fn pack_pairs(values: Global<f32>, words: GlobalMut<u32>) {
    let lane = warp::lane_id() as usize;
    // SAFETY: only an index in bounds is wanted.
    let value = |i| unsafe { values.read_or_zero(i, i < values.len()) };
    words.write(lane, mma::pack_bf16(value(2 * lane), value(2 * lane + 1)));
}

/// Lane `i` reads `i - 2` of the values that lie three apart from number `i`.
#[kernel(threads = 12, for T in [u16, u32, u64])]
pub fn read_thirds<T: Pod>(values: Global<T>, seen: GlobalMut<[T; 8]>) {
    let lane = warp::lane_id() as usize;
    // SAFETY: the slice has the eight values.
    seen.write(lane, unsafe { values.slice(0..lane + 22).read_strided(lane, 3, lane as i32 - 2) });
}
