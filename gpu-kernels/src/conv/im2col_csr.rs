//! Unfolds a batch that has a CSR row for each image into the matrix `[C * R * S, N * P * Q]`.
//!
//! A block builds a tile of the matrix in shared memory: zeros first, and then each entry in every place
//! that holds it. The pixel that a tap reads rises with the output, so those entries lie together.

use core::ops::Range;

use warpsmith_std::keep_rolled;
use warpsmith_std::prelude::*;

use super::csr::Merged;
use super::{Axis, Divisor, Element, Layout};

/// Threads in a block.
pub const THREADS: u32 = 128;
/// The bytes that memory is written in.
pub const SECTOR: usize = 32;

/// How one side of something is cut into pieces.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cut {
    /// The length of every piece but the last.
    pub len: u32,
    /// Their number.
    pub pieces: Divisor,
}

impl Cut {
    /// Takes the last digit off a tile's `number`, and gives that piece of `0..whole`.
    #[inline(always)]
    fn piece(self, number: &mut u32, whole: u32) -> Range<u32> {
        let piece;
        (*number, piece) = self.pieces.div_rem(*number);
        piece * self.len..whole.min((piece + 1) * self.len)
    }
}

/// How the matrix is cut into tiles. A tile's rows are neighbours, and so are its columns.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Tiling {
    /// Of `P * Q`.
    pub outputs: Cut,
    /// Of `N`, in powers of two up to the number of warps. A tile has several only if they are whole.
    pub images: Cut,
    /// Of `S`.
    pub across: Cut,
    /// Of `R`. A tile has several only if they are whole.
    pub down: Cut,
    /// Of `C`. A tile has several only if their windows are whole.
    pub channels: Cut,
    /// The distance between rows in shared memory. It differs from the matrix's width by whole sectors, so
    /// every row is aligned there as it is in the matrix.
    pub pitch: u32,
    /// The vectors of the sectors that a row can touch.
    pub vectors: Divisor,
}

/// One block's part of the matrix.
struct Tile<T> {
    outputs: Range<u32>,
    images: Range<u32>,
    across: Range<u32>,
    down: Range<u32>,
    channels: Range<u32>,
    cells: Shared<T>,
}

/// Unfolds one tile in each block.
///
/// # Safety
/// The sizes fit `layout`, and so does `tiling`. The grid has a block for each tile, with whole sectors of
/// shared memory for its rows and one more.
#[kernel(threads = THREADS, min_blocks = 12, for (T, V) in [(f32, 4), (f64, 2), (f16, 8), (bf16, 8)])]
pub unsafe fn im2col_csr<T: Element, const V: usize>(
    layout: Layout,
    tiling: Tiling,
    images: Merged<T>,
    matrix: GlobalMut<T>,
) {
    let number = &mut thread::block_idx_x();
    let tile = Tile {
        outputs: tiling.outputs.piece(number, layout.output_plane.get()),
        images: tiling.images.piece(number, layout.batch.get()),
        across: tiling.across.piece(number, layout.x.taps.get()),
        down: tiling.down.piece(number, layout.y.taps.get()),
        channels: tiling.channels.piece(number, layout.channels),
        cells: memory::dynamic_shared(),
    };
    let first_row = tile.channels.start * layout.taps.get() + tile.first_tap(&layout);
    let first = first_row as usize * layout.width()
        + layout.first_column(tile.images.start)
        + tile.outputs.start as usize;
    let lead = (matrix.address() as usize / size_of::<T>() + first) % (SECTOR / size_of::<T>());
    // SAFETY: as the caller promises.
    unsafe {
        for i in thread::strided(block::rank(), (tile.cells.len() / V) as u32, THREADS) {
            tile.cells.write_vector_unchecked(i as usize * V, [T::zeroed(); V]);
        }
        tile.scatter(&layout, &tiling, &images, lead as u32);
        block::sync_threads();
        tile.write::<V>(&layout, &tiling, lead as u32, first, matrix);
    }
}

#[inline(always)]
fn len(range: &Range<u32>) -> u32 {
    range.end - range.start
}

/// The first of `taps` that meets `pixel` at some output, which may not exist, or else their end.
#[inline(always)]
fn first_reader(axis: &Axis, pixel: u32, taps: &Range<u32>) -> (u32, u32) {
    let (mut tap, dilation) = (taps.start, axis.dilation.get());
    let mut rest = (pixel + axis.before).wrapping_sub(tap * dilation) as i32;
    if axis.stride.get() == 1 || dilation == 1 {
        let (output, miss) = axis.stride.div_rem(rest.max(0) as u32);
        return (if rest < 0 { taps.end } else { taps.end.min(tap + miss) }, output);
    }
    while tap < taps.end && rest >= 0 {
        keep_rolled();
        if let (output, 0) = axis.stride.div_rem(rest as u32) {
            return (tap, output);
        }
        (tap, rest) = (tap + 1, rest - dilation as i32);
    }
    (taps.end, 0)
}

impl<T: Element> Tile<T> {
    #[inline(always)]
    fn first_tap(&self, layout: &Layout) -> u32 {
        self.down.start * layout.x.taps.get() + self.across.start
    }

    /// The pixels of an image that lie from the first that the tile reads to the last.
    #[inline(always)]
    fn pixels(&self, Layout { y, x, input_plane, .. }: &Layout) -> Range<u32> {
        let before = |channel: u32, output: u32, r: u32, s: u32, more: u32| {
            let (p, q) = x.output.div_rem(output);
            let row = p * y.stride.get() + r * y.dilation.get();
            let column = q * x.stride.get() + s * x.dilation.get() + more;
            let rows = row.saturating_sub(y.before).min(y.input.get());
            let is_real = row.wrapping_sub(y.before) < y.input.get();
            let columns =
                if is_real { column.saturating_sub(x.before).min(x.input.get()) } else { 0 };
            channel * input_plane.get() + rows * x.input.get() + columns
        };
        let Self { channels, outputs, down, across, .. } = self;
        before(channels.start, outputs.start, down.start, across.start, 0)
            ..before(channels.end - 1, outputs.end - 1, down.end - 1, across.end - 1, 1)
    }

    /// Puts the entries in the cells, from `lead` on, after a barrier. The images share out the warps.
    ///
    /// # Safety
    /// As for [`im2col_csr`].
    #[inline(always)]
    unsafe fn scatter(&self, layout: &Layout, tiling: &Tiling, images: &Merged<T>, lead: u32) {
        let (Layout { y, x, .. }, warp) = (layout, warp::warp_id());
        let (member, shift) = (warp & (tiling.images.len - 1), tiling.images.len.trailing_zeros());
        let (image, pixels) = (self.images.start + member, self.pixels(layout));
        // SAFETY: there is a row for each image.
        let entries =
            unsafe { images.row_from(image.min(self.images.end - 1) as usize, pixels.start) };
        let fetch = |entry: usize| match entry < entries.end && image < self.images.end {
            // SAFETY: the entry is in the row.
            true => unsafe { (images.matrix.columns.read_unchecked(entry), images.value(entry)) },
            false => (u32::MAX, T::zeroed()),
        };
        let mut entry = entries.start + ((warp >> shift) * warp::SIZE + warp::lane_id()) as usize;
        let (mut next, first_cell) = (fetch(entry), lead + member * tiling.outputs.len);
        block::sync_threads();
        while next.0 < pixels.end {
            let (pixel, value) = next;
            entry += (THREADS >> shift) as usize;
            next = fetch(entry);
            let (channel, pixel) = layout.input_plane.div_rem(pixel);
            let (row, column) = x.input.div_rem(pixel);
            let (mut r, mut p) = first_reader(y, row, &self.down);
            let (first_s, first_q) = first_reader(x, column, &self.across);
            let first_row = ((channel - self.channels.start) * layout.taps.get() + first_s)
                .wrapping_sub(self.first_tap(layout));
            let step = x.period.wrapping_mul(tiling.pitch);
            while r < self.down.end {
                keep_rolled();
                // The outputs of row `p` that are the tile's, as a range of `q`.
                let row_start = p.wrapping_mul(x.output.get());
                let from = self.outputs.start.saturating_sub(row_start);
                let count = self
                    .outputs
                    .end
                    .saturating_sub(row_start)
                    .min(x.output.get())
                    .saturating_sub(from);
                if p < y.output.get() && count > 0 {
                    let (mut s, mut q) = (first_s, first_q.wrapping_sub(from));
                    let mut cell = first_row
                        .wrapping_add(r * x.taps.get())
                        .wrapping_mul(tiling.pitch)
                        .wrapping_add(first_cell + row_start.saturating_sub(self.outputs.start));
                    while s < self.across.end {
                        keep_rolled();
                        if q < count {
                            // SAFETY: the tile has that row and column, and no other entry is for them.
                            unsafe { self.cells.write_unchecked((cell + q) as usize, value) };
                        }
                        (s, q, cell) = (
                            s + x.period,
                            q.wrapping_sub(x.output_period),
                            cell.wrapping_add(step),
                        );
                    }
                }
                (r, p) = (r + y.period, p.wrapping_sub(y.output_period));
            }
        }
    }

    /// Copies the cells from `lead` on to the matrix from `first` on.
    ///
    /// # Safety
    /// As for [`im2col_csr`].
    #[inline(always)]
    unsafe fn write<const V: usize>(
        &self,
        layout: &Layout,
        tiling: &Tiling,
        lead: u32,
        first: usize,
        matrix: GlobalMut<T>,
    ) {
        let rows = len(&self.channels) * len(&self.down) * len(&self.across);
        let columns = len(&self.images) * len(&self.outputs);
        for i in thread::strided(block::rank(), rows * tiling.vectors.get(), THREADS) {
            let (row, vector) = tiling.vectors.div_rem(i);
            let start = lead + row * tiling.pitch;
            let column = (vector * V as u32).wrapping_sub(start % (SECTOR / size_of::<T>()) as u32);
            let index =
                (first + row as usize * layout.width()).wrapping_add_signed(column as i32 as isize);
            let has = |j: usize| column.wrapping_add(j as u32) < columns;
            if column as i32 >= columns as i32 {
                continue;
            }
            // SAFETY: the vector is in a sector of the row, and aligned on both sides.
            unsafe {
                let values =
                    self.cells.read_vector_unchecked::<V>(start.wrapping_add(column) as usize);
                if has(0) && has(V - 1) {
                    matrix.write_vector_unchecked(index, values);
                } else {
                    unroll!(for j in 0..V => if has(j) {
                        matrix.write_unchecked(index.wrapping_add(j), values[j]);
                    });
                }
            }
        }
    }
}
