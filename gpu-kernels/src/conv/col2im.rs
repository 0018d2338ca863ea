//! Folds a matrix `[C * R * S, N * P * Q]` back into images: the adjoint of im2col.

use warpsmith_std::prelude::*;

use super::{Axis, Element, Layout, WideDivisor};

/// Threads in a block.
pub const THREADS: u32 = 128;
/// Planes in which a thread sums the same pixel. They share the search for its taps.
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
}

impl Iterator for Readers {
    type Item = (u32, u32);

    #[inline(always)]
    fn next(&mut self) -> Option<(u32, u32)> {
        let reader = (self.tap <= self.last_tap).then_some((self.tap, self.output))?;
        self.tap += self.tap_step;
        self.output = self.output.wrapping_sub(self.output_step);
        Some(reader)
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
/// A thread's [`PLANES`] planes follow one another `along` one direction.
///
/// # Safety
/// The lengths and both directions fit `layout`, and `pixels` is `H * W`.
#[kernel(threads = THREADS, min_blocks = 6, for T in [f32, f64, f16, bf16])]
pub unsafe fn col2im<T: Element>(
    layout: Layout,
    pixels: WideDivisor,
    along: Direction,
    across: Direction,
    matrix: Global<T>,
    images: GlobalMut<T>,
) {
    let (stack, pixel) = pixels.div_rem(thread::index_1d());
    let (stack, side) = across.planes.div_rem(stack);
    let first = stack * PLANES;
    let planes = along.planes.get().saturating_sub(first).min(PLANES) as u32;
    if planes == 0 {
        return;
    }
    let source = first * along.in_matrix + side * across.in_matrix;
    let (y, x) = layout.x.input.div_rem(pixel as u32);
    let in_row = Readers::new(&layout.x, x);
    let mut sums = [T::Accumulator::zeroed(); PLANES];
    for (r, p) in Readers::new(&layout.y, y) {
        for (s, q) in in_row {
            let (tap, output) = (r * layout.x.taps.get() + s, p * layout.x.output.get() + q);
            let mut entry = source + tap as usize * layout.width() + output as usize;
            let mut terms = [T::zeroed(); PLANES];
            unroll!(for i in 0..PLANES => {
                // SAFETY: the plane, the tap and the output exist. The last plane stands in for any after it.
                terms[i] = unsafe { matrix.read_unchecked(entry) };
                entry += if i as u32 + 1 < planes { along.in_matrix } else { 0 };
            });
            unroll!(for i in 0..PLANES => sums[i] = sums[i] + terms[i].widen());
        }
    }
    let target = first * along.in_images + side * across.in_images + pixel;
    unroll!(for i in 0..PLANES => if (i as u32) < planes {
        // SAFETY: the plane and the pixel exist.
        unsafe { images.write_unchecked(target + i * along.in_images, T::narrow(sums[i])) };
    });
}
