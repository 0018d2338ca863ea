//! How a lane's sums reach the target.

use bytemuck::cast;
use warpsmith_std::math::Float;
use warpsmith_std::prelude::*;
use warpsmith_std::{keep_rolled, opaque};

use super::ROWS;
use crate::conv::fused::Fused;
use crate::conv::narrow::is_bf16;
use crate::conv::narrow::patch::{Planes, Point};
use crate::conv::scalar::ladder::{Ladders, Side};
use crate::conv::{Divisor, Element};

/// A lane's outputs: pairs that lie `spread` rows apart, in one `row` of the target.
pub(super) struct Strip {
    pub planes: Planes,
    pub top: Point,
    pub spread: u32,
    pub row: u32,
}

impl Strip {
    /// # Safety
    /// The target and the residual fit the planes, in whole and aligned pairs. They have the first.
    #[inline(always)]
    pub(super) unsafe fn write_pairs<T: Element>(
        &self,
        mut sums: [[f32; 2]; ROWS],
        descent: Divisor,
        fused: Fused<T>,
        target: GlobalMut<T>,
    ) {
        let (first, [place, _, limit]) =
            (self.planes.index(self.top, self.row), self.planes.descent(self.top));
        let pitch = self.spread * (self.planes.pitch + self.planes.skew);
        let mask = (2 << descent.quotient(limit - place - 1).min(ROWS as u32)) - 1;
        // SAFETY: the arrays are whole words, and the mask keeps to the plane.
        unsafe {
            if !fused.residual.is_empty() {
                let words = Global::<u32>::from_raw_parts(
                    fused.residual.address(),
                    fused.residual.len() / 2,
                );
                let residual = words.read_masked::<u32, ROWS>(first / 2, pitch / 2, mask);
                unroll!(for i in 0..ROWS => unroll!(for j in 0..2 => {
                    let half = cast::<_, T>((residual[i] >> (16 * j)) as u16);
                    sums[i][j] += cast::<_, f32>(half.widen());
                }));
            }
            if fused.relu != 0 {
                keep_rolled();
                unroll!(for i in 0..ROWS => sums[i] = sums[i].map(|sum| sum.max_or_nan(0.0)));
            }
            let pack =
                |a, b| if is_bf16::<T>() { mma::pack_bf16(a, b) } else { mma::pack_f16(a, b) };
            let mut outputs = [0; ROWS];
            unroll!(for i in 0..ROWS => outputs[i] = pack(sums[i][0], sums[i][1]));
            GlobalMut::from_raw_parts(target.address(), target.len() / 2).write_masked(
                first / 2,
                pitch / 2,
                mask,
                outputs,
            );
        }
    }

    /// Writes one output at a time, and sums `again` for each NaN.
    ///
    /// # Safety
    /// The target and the residual fit the planes.
    #[inline(always)]
    pub(super) unsafe fn write_each<T: Element>(
        &self,
        mut sums: [[f32; 2]; ROWS],
        fused: Fused<T>,
        target: GlobalMut<T>,
        again: impl Fn(u32, u32) -> f32,
    ) {
        for i in 0..opaque(2 * ROWS as u32) {
            let point =
                Point { y: self.top.y + i / 2 * self.spread, x: self.top.x + i % 2, ..self.top };
            if self.planes.holds(point) {
                let (y, index) = (
                    if self.planes.skew == 0 { point.y } else { 0 },
                    self.planes.index(point, self.row),
                );
                let sum = if sums[0][0].is_nan() {
                    again(y, self.planes.column(point))
                } else {
                    sums[0][0]
                };
                // SAFETY: the output exists.
                unsafe { target.write_vector_unchecked(index, fused.finish(index, [cast(sum)])) };
            }
            unroll!(for i in 0..ROWS => sums[i] = [sums[i][1], sums[(i + 1) % ROWS][0]]);
        }
    }
}

/// One output's sum, of its own products alone.
///
/// # Safety
/// The arrays fit `ladders`, and the target has that output.
#[inline(always)]
pub(super) unsafe fn exact_sum<T: Element>(
    ladders: &Ladders,
    filter: Global<T>,
    source: Global<T>,
    (image, row): (u32, u32),
    [y, x]: [u32; 2],
) -> f32 {
    let pixel = |side: &Side, output, tap| {
        let (place, spread) = (side.place(output, tap) as u32, side.spread.get());
        let pixel = place >> (spread - 1);
        (place & (spread - 1) == 0 && pixel < side.pixels).then_some(pixel)
    };
    let first = ladders.rows.quotient(row) * ladders.channels.get();
    let (mut sum, mut channel, mut r, mut s) = (0.0_f32, 0, 0, 0);
    while channel < ladders.channels.get() && !sum.is_nan() {
        if let (Some(y), Some(x)) = (pixel(&ladders.y, y, r), pixel(&ladders.x, x, s)) {
            let index = ladders.source_start(image as usize, first + channel)
                + (y * ladders.x.pixels + x) as usize;
            // SAFETY: the pixel and the weight exist.
            let factors = unsafe {
                [
                    source.read_unchecked(index),
                    filter.read_unchecked(ladders.weight(row, channel, (r, s))),
                ]
            };
            sum = math::fma(cast(factors[0].widen()), cast(factors[1].widen()), sum);
        }
        (r, s) = if s + 1 < ladders.x.taps { (r, s + 1) } else { (r + 1, 0) };
        (channel, r) = if r < ladders.y.taps { (channel, r) } else { (channel + 1, 0) };
    }
    sum
}
