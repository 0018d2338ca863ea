//! What the direct kernels take, in clocks of the busiest multiprocessor.
//!
//! The constants are fitted to some 3,000 times on an H100: ResNet-50's layers and seven others, at batch 1
//! to 32, with 50% to 99% zeros, in `f32`, `f64` and `f16`. The model's typical error there is 10%.

use super::cut::{Cut, Job, LANES, LINE_BYTES, SECTOR_BYTES};
use crate::Properties;
use crate::conv::Shape;
use crate::conv::traffic::overlap;

/// `streaming` is the time of the images' and the output's trip through memory.
pub fn gathering(device: &Properties, shape: &Shape, entries: usize, streaming: f64) -> f64 {
    let warps = shape.matrix_size()[1].div_ceil(LANES) as f64 / f64::from(device.multiprocessors);
    let busy = warps * (14.0 * entries as f64 + 42.0 * shape.filters as f64);
    let alone = 370.0 * (entries / shape.filters) as f64;
    overlap([busy, alone, streaming]) + 5000.0
}

/// `streaming` is as for [`gathering`].
pub fn tiled(device: &Properties, cut: &Cut, streaming: f64) -> f64 {
    let blocks = cut.job.tiles(cut.job.shape.batch, cut.depth).saturating_mul(cut.bands());
    let turns = blocks.div_ceil(device.multiprocessors as usize);
    let rounds = turns.div_ceil(cut.resident) as f64;
    let fetching = fetching(cut, blocks) / f64::from(device.multiprocessors);
    let working = overlap([turns as f64 * busy(cut), rounds * alone(cut), streaming, fetching]);
    // Blocks that share a multiprocessor hide some of each other's waits.
    let waits = 3400.0 + 910.0 * cut.chunks() as f64 + if cut.parts > 1 { 1200.0 } else { 0.0 };
    let exposed = if turns.min(cut.resident) > 1 { 0.5 * rounds.max(2.0) } else { rounds };
    // Woven outputs leave in half sectors, at some 24 bytes a clock.
    let outputs = LANES * cut.depth * cut.owners * cut.slots * cut.job.format.cell_bytes;
    let weaving = if cut.job.unit() > 1 { outputs as f64 / 24.0 } else { 0.0 };
    working + exposed * (waits + weaving) + 1000.0
}

/// How long one block keeps the multiprocessor's units busy.
fn busy(cut: &Cut) -> f64 {
    let format = cut.job.format;
    let [depth, warps, slots, chunks] =
        [cut.depth, cut.warps(), cut.slots, cut.chunks()].map(|n| n as f64);
    // An entry is bound by its loads, or by its instructions on the busiest of four schedulers.
    // What couples save shows only where copying keeps out of the way.
    let coupled = if cut.is_packed() { cut.coupled_slots() as f64 / slots } else { 0.0 };
    let shared = 0.45 * cut.job.density().min(1.0) * coupled;
    let loads = (depth + 1.2) * (1.0 - shared) * (format.cell_bytes / 4) as f64;
    let instructions = 8.0 + depth * if format.cell_images == 1 { 2.0 } else { 5.0 };
    let uneven = cut.warps().next_multiple_of(4) as f64 / warps;
    let entries = cut.band_entries() * loads.max(instructions / 3.5 * uneven);
    let (channels, pitch) = (cut.section_channels() as f64, cut.pitch() as f64);
    let lines = channels * (cut.row_bytes() as f64 / LINE_BYTES as f64);
    // A cell that is copied by itself must first be found.
    let staging = match (cut.is_packed(), format.cell_images) {
        (true, 1) => 1.4 * lines,
        (true, _) => 6.2 * lines,
        (false, images) => pitch * (1.9 + channels * images as f64 * 6.5 / LANES as f64),
    };
    entries + staging + warps * (21.0 + slots * (7.4 + 8.2 * chunks))
}

/// How long one warp takes if only the latency of its entries holds it up.
fn alone(cut: &Cut) -> f64 {
    cut.filter_entries() * cut.slots as f64 / cut.parts as f64 * (42.0 + 9.9 * cut.depth as f64)
}

/// How long the L2 cache takes to give all `blocks` their rows, times the multiprocessors.
fn fetching(cut: &Cut, blocks: usize) -> f64 {
    let Job { shape, reach, format, .. } = &cut.job;
    let plane = reach.grid.plane.get() - reach.skew;
    let span = cut.span().min(plane * shape.batch.div_ceil(format.cell_images)) as f64;
    // A stride across the image skips no sectors.
    let pixels = span * f64::from(reach.grid.y.phases.get()) * shape.stride[1].min(8) as f64;
    let lines = pixels * format.cell_bytes as f64 / LINE_BYTES as f64;
    let channel = if !cut.is_packed() || format.cell_images > 1 {
        blocks as f64 * 5.5 * lines
    } else if (plane * format.cell_bytes).is_multiple_of(SECTOR_BYTES) {
        0.0
    } else {
        // Vectors that split sectors are slow, above all when many bands ask for the same ones.
        blocks as f64 * (5.2 * lines + 1.4 * span / plane as f64) + 15.0 * cut.bands() as f64
    };
    cut.section_channels() as f64 * channel
}
