//! A convolution and its data gradient, as the sweeps that the dense kernels take.

use warpsmith_kernels::conv::dense::sweep::{Steps, Sweep, Track};
use warpsmith_kernels::conv::{Axis, Divisor, WideDivisor};

use crate::conv::Shape;

const EVERY: Steps = Steps { first: 0, step: 1 };

/// The forward pass.
pub fn forward(shape: &Shape) -> Sweep {
    let track = |axis: Axis| Track {
        positions: axis.output,
        taps: axis.taps,
        source: Steps { first: axis.before.wrapping_neg(), step: axis.stride.get() },
        target: EVERY,
        weight: EVERY,
        reach: axis.dilation.get(),
        source_side: axis.input.get(),
        target_side: axis.output.get(),
        weight_side: axis.taps.get(),
    };
    let (layout, [filters, channels]) = (shape.layout(), planes(shape));
    sweep(shape, [layout.y, layout.x].map(track), filters, channels)
}

/// The data gradient, as one sweep for each set of pixels that the same taps read.
///
/// So a stride costs no products with zeros. No sweep reaches a pixel that no tap can read.
pub fn backward(shape: &Shape) -> Vec<Sweep> {
    let (layout, [filters, channels]) = (shape.layout(), planes(shape));
    let pairs = phases(layout.y).flat_map(|y| phases(layout.x).map(move |x| [y, x]));
    pairs.map(|tracks| sweep(shape, tracks, channels, filters)).collect()
}

/// How many sweeps [`backward`] makes.
pub fn backward_count(shape: &Shape) -> usize {
    phases(shape.layout().y).count() * phases(shape.layout().x).count()
}

/// Taps a period apart read the same pixels, from outputs that lie `apart`.
fn phases(axis: Axis) -> impl Iterator<Item = Track> {
    let [side, stride, dilation, taps] =
        [axis.input, axis.stride, axis.dilation, axis.taps].map(|size| i64::from(size.get()));
    let period = i64::from(axis.period);
    let apart = period * dilation / stride;
    (0..taps.min(period)).filter_map(move |tap| {
        let offset = tap * dilation - i64::from(axis.before);
        let first = offset.rem_euclid(stride);
        (first < side).then(|| Track {
            positions: Divisor::new(((side - first - 1) / stride + 1) as u32),
            taps: Divisor::new(((taps - tap - 1) / period + 1) as u32),
            source: Steps { first: -offset.div_euclid(stride) as u32, step: 1 },
            target: Steps { first: first as u32, step: stride as u32 },
            weight: Steps { first: tap as u32, step: axis.period },
            reach: -apart as u32,
            source_side: axis.output.get(),
            target_side: axis.input.get(),
            weight_side: axis.taps.get(),
        })
    })
}

/// The filters and the channels, each as their number in all groups and their pitch in the filter.
fn planes(shape: &Shape) -> [(usize, usize); 2] {
    [(shape.filters, shape.filter_size()[1]), (shape.channels, shape.window[0] * shape.window[1])]
}

/// Rows and channels are each one of the [`planes`].
fn sweep(
    shape: &Shape,
    [y, x]: [Track; 2],
    (rows, row_pitch): (usize, usize),
    (channels, channel_pitch): (usize, usize),
) -> Sweep {
    let plane = y.positions.get() as usize * x.positions.get() as usize;
    Sweep {
        y,
        x,
        plane: WideDivisor::new(plane),
        positions: shape.batch * plane,
        row_pitch,
        channel_pitch,
        taps: Divisor::new(y.taps.get() * x.taps.get()),
        rows: Divisor::new((rows / shape.groups) as u32),
        channels: Divisor::new((channels / shape.groups) as u32),
        groups: shape.groups as u32,
    }
}
