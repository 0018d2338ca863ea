//! Lays the line of positions over a geometry, and finds where on it each tap reads.

use warpsmith_kernels::conv::direct::{Grid, GridAxis, Weave};
use warpsmith_kernels::conv::{Axis, Divisor, WideDivisor};

use crate::conv::{MAX_EXTENT, Shape};

/// Windows of up to this many taps are masked. A lane's masks have 64 bits for all its positions.
const MASKED_TAPS: usize = 9;

/// A [`Grid`], and how its taps lie on it.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    pub grid: Grid,
    axes: [Axis; 2],
    /// Positions that the taps reach before an output's own, and after it.
    pub before: usize,
    pub after: usize,
    /// The low bits of a channel's number that say how far into a vector its plane starts.
    pub skew: usize,
}

impl Reach {
    /// `None` if the kernel's 31 bits would not hold a position's pixels.
    pub fn new(shape: &Shape, weave: Weave) -> Option<Self> {
        let (layout, masked) = (shape.layout(), shape.window[0] * shape.window[1] <= MASKED_TAPS);
        let axes = [layout.y, layout.x];
        if axes.iter().any(|axis| (axis.padded.get() + axis.stride.get()) as usize > MAX_EXTENT) {
            return None;
        }
        let [y, x] = axes.map(|axis| {
            let (before, stride) = (if masked { 0 } else { axis.before }, axis.stride.get());
            let (outputs, last_shift) =
                (axis.output.get(), shift(&axis, before, axis.taps.get() - 1));
            let reached = outputs.saturating_add_signed(last_shift as i32);
            let filled = if masked { axis.input.get().div_ceil(stride) } else { reached };
            GridAxis {
                len: Divisor::new(outputs.max(reached.min(filled))),
                phases: Divisor::new(axis.period.min(axis.taps.get())),
                first_phase: (stride - (axis.before - before) % stride) % stride,
                before,
            }
        });
        let plane = WideDivisor::new(y.len.get() as usize * x.len.get() as usize);
        let grid = Grid { y, x, plane, images: 0, masked: masked.into(), weave };
        let reach = Self { grid, axes, before: 0, after: 0, skew: 0 };
        let [first, last] = [0, layout.taps.get() - 1].map(|tap| reach.tap(tap).1);
        Some(Self { before: (-first).max(0) as usize, after: last.max(0) as usize, ..reach })
    }

    pub fn phases(&self) -> usize {
        (self.grid.y.phases.get() * self.grid.x.phases.get()) as usize
    }

    /// The phase that `tap` reads, and how many positions after its output's.
    pub fn tap(&self, tap: u32) -> (usize, isize) {
        let (Grid { y, x, .. }, (r, s)) = (self.grid, self.axes[1].taps.div_rem(tap));
        let phase = r % y.phases.get() * x.phases.get() + s % x.phases.get();
        let [down, across] = [shift(&self.axes[0], y.before, r), shift(&self.axes[1], x.before, s)];
        (phase as usize, down * x.len.get() as isize + across)
    }

    /// Whether the positions are the images' pixels as they lie in memory.
    fn is_plain(&self) -> bool {
        let is_plain = |(grid, axis): (GridAxis, Axis)| {
            axis.stride.get() == 1 && grid.before == 0 && grid.len == axis.input
        };
        [self.grid.y, self.grid.x].into_iter().zip(self.axes).all(is_plain)
    }

    /// Whether a row can be copied in vectors of `cells`.
    pub fn is_packed(&self, cells: usize) -> bool {
        self.is_plain() && self.grid.plane.get().is_multiple_of(cells)
    }

    /// The same, made fit for vectors where a plane is one pixel past them, as every odd square is.
    ///
    /// Each plane gets spare positions, and is copied from the start of the vector that it starts in.
    /// The entries of its channel then read that much further on.
    pub fn skewed(self, cells: usize, channels: usize) -> Option<Self> {
        let (skew, plane) = (cells - 1, self.grid.plane.get());
        let grid = Grid { plane: WideDivisor::new(plane + skew), ..self.grid };
        (self.is_plain() && plane % cells == 1 && channels.is_multiple_of(cells)).then_some(Self {
            grid,
            after: self.after + skew,
            skew,
            ..self
        })
    }
}

/// How many positions after its output's `tap` reads, if `before` pixels of padding have positions.
fn shift(axis: &Axis, before: u32, tap: u32) -> isize {
    let pixels = (tap * axis.dilation.get() + before) as isize - axis.before as isize;
    pixels.div_euclid(axis.stride.get() as isize)
}
