//! Folds a matrix `[C * R * S, N * P * Q]` back into images: the adjoint of im2col.

use warpsmith_std::prelude::*;

use super::access::{element, skip};
use super::{Axis, Element, Layout, WideDivisor};

/// Threads in a block.
pub const THREADS: u32 = 128;
/// Planes in which a thread sums the same pixel at once.
pub const PLANES: usize = 8;

/// The taps that read one pixel along one axis, each with the output that it does so for.
#[derive(Clone, Copy)]
struct Readers {
    tap: u32,
    output: u32,
    last_tap: u32,
    tap_step: u32,
    output_step: u32,
}

impl Readers {
    #[inline(always)]
    fn new(axis: &Axis, pixel: u32) -> Self {
        let padded = pixel + axis.before;
        let last_corner = (axis.output.get() - 1) * axis.stride.get();
        let last_tap = axis.dilation.quotient(padded).min(axis.taps.get() - 1);
        let mut tap = axis.dilation.quotient_up(padded.saturating_sub(last_corner));
        let mut output = 0;
        while tap <= last_tap {
            let miss;
            (output, miss) = axis.stride.div_rem(padded - tap * axis.dilation.get());
            if miss == 0 {
                break;
            }
            tap += 1;
        }
        Self { tap, output, last_tap, tap_step: axis.period, output_step: axis.output_period }
    }

    /// Visits each tap, with its output.
    #[inline(always)]
    fn for_each(mut self, mut visit: impl FnMut(u32, u32)) {
        while self.tap <= self.last_tap {
            visit(self.tap, self.output);
            self.tap += self.tap_step;
            self.output = self.output.wrapping_sub(self.output_step);
        }
    }
}

/// One of the two ways from a plane to the next: through the channels, or through the images.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Direction {
    /// `C` or `N`.
    pub planes: WideDivisor,
    /// The distance between planes in the matrix.
    pub in_matrix: usize,
    /// The distance between planes in the images.
    pub in_images: usize,
}

/// Each pixel gathers the entries that hold it, and adds them in the order of their rows.
///
/// A thread has `planes`, which follow one another `along` one direction and share the search for its taps.
///
/// # Safety
/// The lengths and both directions fit `layout`, and `pixels` is `H * W`.
#[kernel(threads = THREADS, min_blocks = 6, for T in [f32, f64, f16, bf16])]
pub unsafe fn col2im<T: Element>(
    layout: Layout,
    pixels: WideDivisor,
    planes: u32,
    along: Direction,
    across: Direction,
    matrix: Global<T>,
    images: GlobalMut<T>,
) {
    let (stack, pixel) = pixels.div_rem(thread::index_1d());
    let (stack, side) = across.planes.div_rem(stack);
    let first = stack * planes as usize;
    let mut left = along.planes.get().saturating_sub(first).min(planes as usize) as i32;
    let (y, x) = layout.x.input.div_rem(pixel as u32);
    let (in_column, in_row) = (Readers::new(&layout.y, y), Readers::new(&layout.x, x));
    let mut source = skip(matrix, first * along.in_matrix + side * across.in_matrix);
    let mut target = skip(images, first * along.in_images + side * across.in_images + pixel);
    while left > 0 {
        let mut sums = [T::Accumulator::zeroed(); PLANES];
        let mut add = |[r, s]: [u32; 2], [p, q]: [u32; 2]| {
            let (tap, output) = (r * layout.x.taps.get() + s, p * layout.x.output.get() + q);
            let mut entry = skip(source, tap as usize * layout.width() + output as usize);
            let mut terms = [[Zeroable::zeroed()]; PLANES];
            unroll!(for i in 0..PLANES => {
                // SAFETY: the plane, the tap and the output exist.
                terms[i] = unsafe { entry.read_masked(0, 0, ((i as i32) < left).into()) };
                entry = skip(entry, along.in_matrix);
            });
            unroll!(for i in 0..PLANES => sums[i] = sums[i] + element::<T>(terms[i][0]).widen());
        };
        in_column.for_each(|r, p| in_row.for_each(|s, q| add([r, s], [p, q])));
        unroll!(for i in 0..PLANES => {
            // SAFETY: the plane and the pixel exist.
            unsafe { target.write_masked(0, 0, ((i as i32) < left).into(), [T::narrow(sums[i])]) };
            target = skip(target, along.in_images);
        });
        (source, left) = (skip(source, PLANES * along.in_matrix), left - PLANES as i32);
    }
}
