//! A convolution and its data gradient, as the ladders that the scalar kernels take.

use warpsmith_kernels::conv::scalar::ladder::{Ladders, RUNGS, Side};
use warpsmith_kernels::conv::scalar::sweep::Packing;
use warpsmith_kernels::conv::{Axis, Divisor, WideDivisor};

use crate::conv::Shape;

/// Which way a layer is run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// Cuts the layer's target into ladders and bands of `rows`. Those may cross groups.
pub fn of(shape: &Shape, direction: Direction, rows: usize) -> Ladders {
    let layout = shape.layout();
    // A single row of pixels lies in memory as a single column does, and only that has rungs.
    let axes = if layout.y.padded.get() == 1 { [layout.x, layout.y] } else { [layout.y, layout.x] };
    along(axes, shape, direction, rows, true)
}

/// Ladders for a patch. Their rungs are neighbours, but for a spread, and their bands keep to groups.
pub fn upright(shape: &Shape, direction: Direction, rows: usize) -> Ladders {
    let ladders @ Ladders { y, .. } =
        along([shape.layout().y, shape.layout().x], shape, direction, rows, false);
    let landing = y.taps.div_ceil(y.period.get());
    let chains =
        if y.stride.is_multiple_of(y.reach.get()) { y.stride / y.reach.get() } else { landing };
    Ladders { chains: Divisor::new(chains.min(landing)), ..ladders }
}

/// The order of the packed weights.
pub fn packing(&Ladders { y, chains, .. }: &Ladders) -> Packing {
    let hop = (chains.get() * y.period.get()).min(y.taps);
    Packing { hop: Divisor::new(hop), links: y.taps.div_ceil(hop) }
}

fn along(
    [down, across]: [Axis; 2],
    shape: &Shape,
    direction: Direction,
    rows: usize,
    mixed: bool,
) -> Ladders {
    let forward = direction == Direction::Forward;
    let [y, x] = [down, across].map(|axis| side(axis, forward));
    let (height, width, rungs) = (y.outputs.get(), x.outputs.get(), RUNGS as u32);

    let landing = y.taps.div_ceil(y.period.get());
    // Rungs share no pixels if they move apart, but the lanes of a narrow image then read neighbours.
    let abreast = (32 / width).min(height / rungs / y.spread.get()).max(1);
    let (apart, step, chains) = match (down.period < y.taps && abreast < 16, forward) {
        (true, true) => (down.output_period, down.period * y.dilation, down.period),
        (true, false) => (down.period * y.dilation, down.output_period, 1),
        (false, _) => (abreast * y.spread.get(), abreast * y.stride, landing),
    };
    // Rungs that lie farther apart than a side are alone, and never use the distance.
    let (apart, step) = (apart.min(height), step.min(down.padded.get()));
    let flights = height.div_ceil(apart).div_ceil(rungs);

    let [filters, channels] = [shape.filters, shape.channels].map(|all| all / shape.groups);
    let (targets, sources) = if forward { (filters, channels) } else { (channels, filters) };
    let (sections, section) =
        if mixed { (1, shape.groups * targets) } else { (shape.groups, targets) };
    let bands = section.div_ceil(rows);
    Ladders {
        y,
        x,
        plane: WideDivisor::new((flights * apart * width) as usize),
        all_bands: WideDivisor::new(sections * bands),
        batch: shape.batch,
        apart: Divisor::new(apart),
        step: Divisor::new(step),
        chains: Divisor::new(chains),
        bands: Divisor::new(bands as u32),
        channels: Divisor::new(sources as u32),
        rows: Divisor::new(targets as u32),
        band: rows as u32,
        section: section as u32,
        groups: shape.groups as u32,
        mirrored: u32::from(!forward),
    }
}

fn side(axis: Axis, forward: bool) -> Side {
    let (one, taps, dilation) = (Divisor::new(1), axis.taps.get(), axis.dilation.get());
    let side = Side {
        outputs: axis.output,
        pixels: axis.input.get(),
        taps,
        stride: axis.stride.get(),
        dilation,
        before: axis.before,
        spread: one,
        period: one,
        reach: axis.dilation,
    };
    if forward {
        return side;
    }
    Side {
        outputs: axis.input,
        pixels: axis.output.get(),
        stride: 1,
        before: ((taps - 1) * dilation).wrapping_sub(axis.before),
        spread: axis.stride,
        period: Divisor::new(axis.period),
        reach: Divisor::new(axis.output_period),
        ..side
    }
}

/// The pieces of at most `len` taps that a column of the window is cut into, along its chains.
pub fn pieces(ladders: &Ladders, len: usize) -> u32 {
    let (landing, chains) = (ladders.y.taps.div_ceil(ladders.y.period.get()), ladders.chains.get());
    chains * landing.div_ceil(chains).div_ceil(len as u32)
}
