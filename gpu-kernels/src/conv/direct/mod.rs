//! Convolution straight from the images, with a sparse filter. No im2col matrix is written.

mod grid;
mod stage;
mod tiled;
mod tiling;

pub use grid::{Grid, GridAxis, Weave};
pub use tiled::{direct_tiled, position_table_bytes};
pub use tiling::{Chunk, List, NO_FILTER, Program, SHIFT_BITS, Tiling, has_couples, mask_depth};
use warpsmith_std::prelude::*;

use super::csr::Sparse;
use super::fused::Fused;
use super::{Divisor, Element, Layout, WideDivisor};

/// Threads in a block of the kernels that are not tiled.
pub const THREADS: u32 = 256;

/// Puts each of a filter's `values` at its place in a [`Program`]'s entries.
///
/// # Safety
/// There is a place for each value, and each is another entry of `entries`.
#[kernel(threads = THREADS, for T in [f32, f64, f16, bf16])]
pub unsafe fn direct_weights<T: Element>(
    values: Global<T>,
    places: Global<u32>,
    entries: GlobalMut<T::Accumulator>,
) {
    let i = thread::index_1d();
    if let Some(value) = values.get(i) {
        // SAFETY: as the caller promises.
        unsafe { entries.write_unchecked(2 * places.read_unchecked(i) as usize, value.widen()) };
    }
}

/// The sizes that [`direct_gather`] needs beside the layout.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Outputs {
    /// `K`.
    pub filters: WideDivisor,
    /// `P * Q`.
    pub plane: WideDivisor,
    /// `K / G`.
    pub group_filters: Divisor,
    /// `C / G`.
    pub group_channels: u32,
    /// Where they go.
    pub weave: Weave,
}

/// Gives each output a thread, which reads its pixels from global memory.
///
/// It takes what tiles do not suit: windows too wide for shared memory, and filters so sparse that
/// most staged pixels would never be read.
///
/// # Safety
/// The lengths fit the layout and the outputs.
#[kernel(threads = THREADS, for T in [f32, f64, f16, bf16])]
pub unsafe fn direct_gather<T: Element>(
    layout: Layout,
    outputs: Outputs,
    filter: Sparse<T>,
    images: Global<T>,
    fused: Fused<T>,
    features: GlobalMut<T>,
) {
    let Outputs { filters, plane, group_filters, group_channels, weave } = outputs;
    let (height, width) = (layout.y.input.get(), layout.x.input.get());
    for index in thread::grid_stride(features.len()) {
        let (outer, within) = plane.div_rem(index);
        let ((image, k), (p, q)) = (filters.div_rem(outer), layout.x.output.div_rem(within as u32));
        let first_channel = group_filters.quotient(k as u32) * group_channels;
        let mut sum = fused.bias(k as u32);
        let index = (outer - k) * plane.get()
            + weave.plane(&layout, k as u32)
            + weave.output(&layout, p, q) as usize;
        // SAFETY: the filter has row `k`, its columns are in range, and pixels are checked.
        unsafe {
            for entry in filter.row(k) {
                let (channel, tap) = layout.taps.div_rem(filter.columns.read_unchecked(entry));
                let (down, across) = layout.reach(tap);
                let y = layout.y.origin(p).wrapping_add(down);
                let x = layout.x.origin(q).wrapping_add(across);
                if y < height && x < width {
                    let start = layout.plane_start(image as u32, first_channel + channel);
                    let pixel = images.read_unchecked(start + (y * width + x) as usize);
                    sum =
                        math::fma(filter.values.read_unchecked(entry).widen(), pixel.widen(), sum);
                }
            }
            features.write_vector_unchecked(index, fused.finish(index, [sum]));
        }
    }
}
