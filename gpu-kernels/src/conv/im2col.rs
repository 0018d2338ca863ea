//! Unfolds a batch of images into the matrix `[C * R * S, N * P * Q]`.
//!
//! Both kernels write each entry once, padding included, so nothing is zeroed first.

use warpsmith_std::prelude::*;

use super::csr::Merged;
use super::strip::Strip;
use super::{Divisor, Element, Layout, WideDivisor, warp_index};

/// Threads in a block of either kernel.
pub const THREADS: u32 = 128;
/// Rows of the matrix that one warp of [`im2col`] writes. On an H100, `n32c128h28r3s1` takes 46.7 us
/// in `f32` and 28.8 in `f16`; with 8 it takes 47.5 and 33.3.
pub const ROWS: usize = 4;
/// The most pixels in a tile of [`im2col_csr`].
pub const TILE: usize = 2048;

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
    let (band, strip) = strips.div_rem(warp_index());
    let strip = Strip::<V, 32, PACKED>::new(strip, layout.width());
    if band * ROWS >= layout.rows() as usize || !strip.has(0) {
        return;
    }
    let (image, output) = plane.div_rem(strip.first());
    let mut corners = [Corner::default(); V];
    unroll!(for i in 0..V => {
        let output = (output + i * Strip::<V, 32, PACKED>::STEP) as u32;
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

/// How [`im2col_csr`] cuts a padded image into tiles: several whole planes, or a piece of one.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Tiling {
    /// Planes in a tile.
    pub planes: u32,
    /// Tiles in a plane.
    pub pieces: Divisor,
    /// Pixels in a tile: at most [`TILE`].
    pub pixels: u32,
    /// The rows and columns of taps that are taken together: all, a row, or one. They share the work
    /// of finding an output, but each is tested at all outputs for which any reads the tile.
    pub taps: [u32; 2],
}

/// Unfolds a batch that has a CSR row for each image.
///
/// A block makes a tile of one padded image dense in shared memory, and writes all that reads it. The
/// pixel that a tap reads rises with the output, so for each tap that is one range of outputs.
///
/// # Safety
/// The sizes fit `layout`, and the grid has a block for each tile of each image.
#[kernel(threads = THREADS, for T in [f32, f64, f16, bf16])]
pub unsafe fn im2col_csr<T: Element>(
    layout: Layout,
    tiling: Tiling,
    images: Merged<T>,
    matrix: GlobalMut<T>,
) {
    let tile = shared_array![T; TILE];
    let Layout { y, x, input_plane, padded_plane, output_plane, .. } = layout;
    let (place, image) = layout.batch.div_rem(thread::block_idx_x());
    let (stack, piece) = tiling.pieces.div_rem(place);
    // Padded pixels and outputs count from the start of this channel.
    let channel = stack * tiling.planes;
    let start = piece * tiling.pixels;
    let planes = tiling.planes.min(layout.channels - channel);
    let end = (start + tiling.pixels).min(planes * padded_plane.get());

    for i in thread::strided(block::rank(), end - start, THREADS) {
        // SAFETY: a tile has at most `TILE` pixels.
        unsafe { tile.write_unchecked(i as usize, T::zeroed()) };
    }
    let first_pixel = channel * input_plane.get();
    let [from, to] = [start, end].map(|padded| first_pixel + pixels_before(&layout, padded));
    // SAFETY: there is a row for each image.
    let entries = unsafe { images.row_from(image as usize, from) };
    block::sync_threads();
    for entry in thread::strided(entries.start + block::rank() as usize, entries.end, THREADS as _)
    {
        // SAFETY: the entry is in the row.
        let pixel = unsafe { images.matrix.columns.read_unchecked(entry) };
        if pixel >= to {
            break;
        }
        let (plane, pixel) = input_plane.div_rem(pixel - first_pixel);
        let (row, column) = x.input.div_rem(pixel);
        let padded =
            plane * padded_plane.get() + (row + y.before) * x.padded.get() + column + x.before;
        // SAFETY: the pixels of `from..to` are those of the tile, and merged entries are distinct.
        unsafe { tile.write_unchecked((padded - start) as usize, images.value(entry)) };
    }
    block::sync_threads();

    let [rows, columns] = tiling.taps;
    let reach = |tap| {
        let (down, right) = layout.reach(tap);
        down * x.padded.get() + right
    };
    for tap in thread::strided(0, layout.taps.get(), rows * columns) {
        // The outputs for which any of these taps reads the tile.
        let first = outputs_before(&layout, start.saturating_sub(reach(tap + rows * columns - 1)));
        let last = outputs_before(&layout, end.saturating_sub(reach(tap)));
        for output in thread::strided(first + block::rank(), last, THREADS) {
            let (plane, output) = output_plane.div_rem(output);
            let (p, q) = x.output.div_rem(output);
            let corner = plane * padded_plane.get()
                + p * y.stride.get() * x.padded.get()
                + q * x.stride.get();
            let row = ((channel + plane) * layout.taps.get() + tap) as usize;
            let mut entry = row * layout.width() + layout.first_column(image) + output as usize;
            let mut place = (corner + reach(tap)).wrapping_sub(start);
            for _ in 0..rows {
                let below = place.wrapping_add(y.dilation.get().wrapping_mul(x.padded.get()));
                let mut left = columns;
                while left > 0 {
                    if place < end - start {
                        // SAFETY: the place is in the tile, and the tap and the output exist.
                        unsafe {
                            matrix.write_unchecked(entry, tile.read_unchecked(place as usize))
                        };
                    }
                    (place, entry, left) =
                        (place.wrapping_add(x.dilation.get()), entry + layout.width(), left - 1);
                }
                place = below;
            }
        }
    }
}

/// A position in a stack of padded planes, as plane, row and column.
#[inline(always)]
fn locate(layout: &Layout, padded: u32) -> (u32, u32, u32) {
    let (plane, padded) = layout.padded_plane.div_rem(padded);
    let (row, column) = layout.x.padded.div_rem(padded);
    (plane, row, column)
}

/// How many real pixels lie before a position in a stack of padded planes.
#[inline(always)]
fn pixels_before(layout: &Layout, padded: u32) -> u32 {
    let Layout { y, x, .. } = layout;
    let (plane, row, column) = locate(layout, padded);
    let rows = row.saturating_sub(y.before).min(y.input.get());
    let is_real = row.wrapping_sub(y.before) < y.input.get();
    let columns = if is_real { column.saturating_sub(x.before).min(x.input.get()) } else { 0 };
    plane * layout.input_plane.get() + rows * x.input.get() + columns
}

/// How many windows have their corner before a position in a stack of padded planes.
#[inline(always)]
fn outputs_before(layout: &Layout, padded: u32) -> u32 {
    let Layout { y, x, .. } = layout;
    let (plane, row, column) = locate(layout, padded);
    let rows = y.stride.quotient_up(row).min(y.output.get());
    let has_corners = rows < y.output.get() && rows * y.stride.get() == row;
    let columns = if has_corners { x.stride.quotient_up(column).min(x.output.get()) } else { 0 };
    plane * layout.output_plane.get() + rows * x.output.get() + columns
}
