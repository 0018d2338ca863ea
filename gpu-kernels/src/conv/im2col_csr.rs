//! Unfolds a batch that has a CSR row for each image into the matrix `[C * R * S, N * P * Q]`.
//!
//! A block makes a tile of the padded images dense in shared memory, and writes all entries that read
//! it. The pixel that a tap reads rises with the output, so for each tap those are one range of outputs.

use core::ops::Range;

use warpsmith_std::prelude::*;

use super::csr::Merged;
use super::{Divisor, Element, Layout};

/// Threads in a block.
pub const THREADS: u32 = 128;
/// The most pixels in a tile. On an H100, `f32/n32c512h7r3s1` takes 14.1 us, and 15.2 with 2048.
pub const TILE: u32 = 4096;
/// Outputs that a thread takes through the taps together. `f16/n32c128h28r3s1` takes 27.3 us, and 31.1
/// with 2.
const OUTPUTS: usize = 4;

/// The bytes that memory is written in.
pub const SECTOR: usize = 32;
/// A corner from which no tap reaches a tile.
const NOWHERE: u32 = 1 << 31;

/// How the padded images are cut into tiles: several whole planes, or a piece of one.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Tiling {
    /// Images in a tile: 1, or for whole planes up to one for each warp, in powers of two.
    pub images: u32,
    /// Tiles that it takes to cover the batch at one place.
    pub crowds: Divisor,
    /// Planes of each image in a tile.
    pub planes: u32,
    /// Tiles in a plane.
    pub pieces: Divisor,
    /// Pixels of each image in a tile.
    pub pixels: u32,
    /// The threads given to the `images * P * Q` entries that one plane has in a row of the matrix.
    /// Where those start within a sector, a few threads stay idle, so that warps write whole sectors.
    pub run: Divisor,
    /// Taps that are taken together: all, a row, or one. They share the work of finding an output, but
    /// each is tested at all outputs for which any of them reads the tile.
    pub taps: u32,
}

/// One block's tile. Its padded pixels and its outputs count from the start of `channel`.
struct Tile<T> {
    image: u32,
    channel: u32,
    padded: Range<u32>,
    pixels: Shared<T>,
}

/// Unfolds one tile in each block.
///
/// # Safety
/// The sizes fit `layout`, and so does `tiling`, whose tiles have at most [`TILE`] pixels. The grid has
/// a block for each tile.
#[kernel(threads = THREADS, for T in [f32, f64, f16, bf16])]
pub unsafe fn im2col_csr<T: Element>(
    layout: Layout,
    tiling: Tiling,
    images: Merged<T>,
    matrix: GlobalMut<T>,
) {
    let (place, crowd) = tiling.crowds.div_rem(thread::block_idx_x());
    let (stack, piece) = tiling.pieces.div_rem(place);
    let (channel, start) = (stack * tiling.planes, piece * tiling.pixels);
    let planes = tiling.planes.min(layout.channels - channel);
    let end = (start + tiling.pixels).min(planes * layout.padded_plane.get());
    let pixels = shared_array![T; TILE as usize];
    let tile = Tile { image: crowd * tiling.images, channel, padded: start..end, pixels };
    // SAFETY: as the caller promises.
    unsafe {
        tile.load(&layout, &tiling, &images);
        block::sync_threads();
        for tap in thread::strided(0, layout.taps.get(), tiling.taps) {
            tile.unfold(&layout, &tiling, tap..tap + tiling.taps, matrix);
        }
    }
}

impl<T: Element> Tile<T> {
    /// Fills the tile. Each image has an equal share of the warps.
    ///
    /// # Safety
    /// As for [`im2col_csr`].
    #[inline(always)]
    unsafe fn load(&self, layout: &Layout, tiling: &Tiling, images: &Merged<T>) {
        let Layout { y, x, input_plane, padded_plane, .. } = *layout;
        let Range { start, end } = self.padded;
        for i in thread::strided(block::rank(), tiling.images * tiling.pixels, THREADS) {
            // SAFETY: the tile has that many pixels.
            unsafe { self.pixels.write_unchecked(i as usize, T::zeroed()) };
        }
        let member = warp::warp_id() & (tiling.images - 1);
        let shift = tiling.images.trailing_zeros();
        let rank = (warp::warp_id() >> shift) * warp::SIZE + warp::lane_id();
        let image = (self.image + member).min(layout.batch.get() - 1);
        let first_pixel = self.channel * input_plane.get();
        let [from, to] = [start, end].map(|padded| first_pixel + pixels_before(layout, padded));
        // SAFETY: there is a row for each image.
        let entries = unsafe { images.row_from(image as usize, from) };
        block::sync_threads();
        for entry in
            thread::strided(entries.start + rank as usize, entries.end, (THREADS >> shift) as usize)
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
            let place = member * tiling.pixels + padded - start;
            // SAFETY: the pixels of `from..to` are those of the tile, and merged entries are distinct.
            unsafe { self.pixels.write_unchecked(place as usize, images.value(entry)) };
        }
    }

    /// Writes the entries for which `taps` read the tile.
    ///
    /// # Safety
    /// As for [`im2col_csr`], and the taps exist.
    #[inline(always)]
    unsafe fn unfold(
        &self,
        layout: &Layout,
        tiling: &Tiling,
        taps: Range<u32>,
        matrix: GlobalMut<T>,
    ) {
        let Layout { y, x, padded_plane, output_plane, .. } = *layout;
        let Range { start, end } = self.padded;
        let reach = |tap| {
            let (down, right) = layout.reach(tap);
            down * x.padded.get() + right
        };
        let first_column = layout.first_column(self.image);
        let lead = (first_column % (SECTOR / size_of::<T>())) as u32;
        let outputs = |padded: u32, tap| {
            let (planes, outputs) = outputs_before(layout, padded.saturating_sub(reach(tap)));
            planes * tiling.run.get() + lead + tiling.images * outputs
        };
        let columns = tiling.images.min(layout.batch.get() - self.image) * output_plane.get();
        let len = (tiling.images - 1) * tiling.pixels + end - start;
        let (first, last) = (outputs(start, taps.end - 1) / 32 * 32, outputs(end, taps.start));
        for output in thread::strided(first + block::rank(), last, THREADS * OUTPUTS as u32) {
            // For each output: where its window's corner lies in the tile, and its first entry.
            let mut windows = [(0, 0); OUTPUTS];
            unroll!(for i in 0..OUTPUTS => {
                let output = output + i as u32 * THREADS;
                let (plane, column) = tiling.run.div_rem(output);
                let column = column.wrapping_sub(lead);
                let exists = output < last && column < columns;
                let (plane, column) = if exists { (plane, column) } else { (0, 0) };
                let (member, position) = output_plane.div_rem(column);
                let (p, q) = x.output.div_rem(position);
                let corner = member * tiling.pixels
                    + plane * padded_plane.get()
                    + p * y.stride.get() * x.padded.get()
                    + q * x.stride.get();
                let row = (self.channel + plane) * layout.taps.get() + taps.start;
                let entry = row as usize * layout.width() + first_column + column as usize;
                windows[i] = (if exists { corner.wrapping_sub(start) } else { NOWHERE }, entry);
            });
            let (mut offset, mut s) = (reach(taps.start), 0);
            let mut left = tiling.taps;
            while left > 0 {
                unroll!(for i in 0..OUTPUTS => {
                    let (corner, entry) = &mut windows[i];
                    let place = corner.wrapping_add(offset);
                    if place < len {
                        // SAFETY: the place is in the tile, and the tap and the output exist.
                        unsafe { matrix.write_unchecked(*entry, self.pixels.read_unchecked(place as usize)) };
                    }
                    *entry = entry.wrapping_add(layout.width());
                });
                (offset, s, left) = (offset.wrapping_add(x.dilation.get()), s + 1, left - 1);
                if s == x.taps.get() {
                    let down = y.dilation.get().wrapping_mul(x.padded.get());
                    (offset, s) = (offset.wrapping_add(down).wrapping_sub(s * x.dilation.get()), 0);
                }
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

/// The windows that have their corner before a position in a stack of padded planes: how many whole
/// planes of them, and how many more.
#[inline(always)]
fn outputs_before(layout: &Layout, padded: u32) -> (u32, u32) {
    let Layout { y, x, .. } = layout;
    let (plane, row, column) = locate(layout, padded);
    let rows = y.stride.quotient_up(row).min(y.output.get());
    let has_corners = rows < y.output.get() && rows * y.stride.get() == row;
    let columns = if has_corners { x.stride.quotient_up(column).min(x.output.get()) } else { 0 };
    (plane, rows * x.output.get() + columns)
}
