//! Unfolds a dense batch of images into the matrix `[C * R * S, N * P * Q]`.
//!
//! Each entry is written once, padding included, so nothing is zeroed first.

use warpsmith_std::prelude::*;

use super::strip::Strip;
use super::{Layout, WideDivisor};

/// Threads in a block.
pub const THREADS: u32 = 128;
/// Rows of the matrix that one warp of [`im2col`] writes. On an H100, `n32c128h28r3s1` takes 46.7 us
/// in `f32` and 28.8 in `f16`; with 8 it takes 47.5 and 33.3.
pub const ROWS: usize = 4;

/// The corner of the window that one column of the matrix holds.
#[derive(Clone, Copy, Default)]
struct Corner {
    /// As [`Axis::origin`](super::Axis::origin) gives them.
    y: u32,
    x: u32,
    /// Its index in the batch, in channel 0. This too may wrap around.
    index: usize,
}

impl Corner {
    /// The corner for `output` of `image`. `output` may run on into later images.
    #[inline(always)]
    fn new(layout: &Layout, image: u32, output: u32) -> Self {
        let (later, output) = layout.output_plane.div_rem(output);
        let (p, q) = layout.x.output.div_rem(output);
        let (y, x) = (layout.y.origin(p), layout.x.origin(q));
        let pixel = y.wrapping_mul(layout.x.input.get()).wrapping_add(x) as i32;
        let index = layout.plane_start(image + later, 0).wrapping_add_signed(pixel as isize);
        Self { y, x, index }
    }
}

/// Gathers from a dense batch. A warp writes [`ROWS`] rows of a strip of `32 * V` columns.
///
/// # Safety
/// The lengths fit `layout`. `strips` is the number of strips in a row, and `plane` is `P * Q`. If
/// `PACKED`, each row of `matrix` is aligned for vectors.
#[kernel(
    threads = THREADS,
    for (T, V) in [(u16, 8), (u32, 4), (u64, 2)],
    for PACKED in [false, true],
)]
pub unsafe fn im2col<T: Pod + Send + Sync, const V: usize, const PACKED: bool>(
    layout: Layout,
    strips: WideDivisor,
    plane: WideDivisor,
    images: Global<T>,
    matrix: GlobalMut<T>,
) {
    let (band, strip) = strips.div_rem(thread::index_1d() / warp::SIZE as usize);
    let strip = Strip::<V, PACKED>::new(strip, warp::lane_id(), warp::SIZE, layout.width());
    if band * ROWS >= layout.rows() as usize || !strip.has(0) {
        return;
    }
    let (image, output) = plane.div_rem(strip.column(0));
    let mut corners = [Corner::default(); V];
    unroll!(for i in 0..V => {
        let output = (output + strip.column(i) - strip.column(0)) as u32;
        corners[i] = Corner::new(&layout, image as u32, output);
    });

    // All loads come before the first store, so that they are in flight together.
    let row = |i: usize| (band * ROWS + i) as u32;
    let mut values = [[T::zeroed(); V]; ROWS];
    unroll!(for i in 0..ROWS => {
        let (channel, tap) = layout.taps.div_rem(row(i).min(layout.rows() - 1));
        let (down, right) = layout.reach(tap);
        let offset = layout.plane_start(0, channel) + (down * layout.x.input.get() + right) as usize;
        unroll!(for j in 0..V => {
            let Corner { y, x, index } = corners[j];
            let inside = (y.wrapping_add(down) < layout.y.input.get())
                & (x.wrapping_add(right) < layout.x.input.get());
            if inside & strip.has(j) {
                // SAFETY: the image, the channel and the pixel all exist.
                values[i][j] = unsafe { images.read_unchecked(index.wrapping_add(offset)) };
            }
        });
    });
    unroll!(for i in 0..ROWS => if row(i) < layout.rows() {
        // SAFETY: the matrix has the row, and the caller vouches for its alignment.
        unsafe { strip.write(matrix, row(i) as usize, values[i]) };
    });
}
