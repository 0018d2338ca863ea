//! A sweep without strides, restated for patches: its positions become the cells of the padded images.

use warpsmith_kernels::conv::dense::sweep::{Steps, Sweep, Track};
use warpsmith_kernels::conv::{Divisor, WideDivisor};

/// More cells than this, between a window's first tap and its last, fit no block's shared memory.
const MAX_SPAN: i64 = 1 << 12;

/// The same products over cells, unless the sweep has strides or its window spans too much.
pub fn of(sweep: &Sweep) -> Option<Sweep> {
    let ((y, rows), (x, columns)) = (widen(sweep.y)?, widen(sweep.x)?);
    let plane = y.positions.get() as usize * x.positions.get() as usize;
    let positions = (sweep.positions / sweep.plane.get()).checked_mul(plane)?;
    let fits = rows * i64::from(x.positions.get()) + columns <= MAX_SPAN && plane < 1 << 30;
    fits.then(|| Sweep { y, x, plane: WideDivisor::new(plane), positions, ..*sweep })
}

/// The track with its taps in rising order and a position for each cell, and the cells that its taps span.
fn widen(mut track: Track) -> Option<(Track, i64)> {
    let last = track.taps.get() - 1;
    if (track.reach as i32) < 0 {
        let from_last = |first: u32, step: u32| first.wrapping_add(last.wrapping_mul(step));
        track.source.first = from_last(track.source.first, track.reach);
        track.weight = Steps {
            first: from_last(track.weight.first, track.weight.step),
            step: track.weight.step.wrapping_neg(),
        };
        track.reach = track.reach.wrapping_neg();
    }
    let (first, span) =
        (i64::from(track.source.first as i32), i64::from(last) * i64::from(track.reach));
    let (outputs, side) = (i64::from(track.positions.get()), i64::from(track.source_side));
    // A tap may run on into the next row or image, if it finds padding there where it wants padding.
    let cells = (outputs + span).min(outputs.max(side - first).max(outputs + span + first));
    let farthest = i64::from(track.target.first) + cells * i64::from(track.target.step);
    let suits = track.source.step == 1 && span <= MAX_SPAN && i32::try_from(farthest).is_ok();
    suits.then(|| (Track { positions: Divisor::new(cells as u32), ..track }, span))
}
