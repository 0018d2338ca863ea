//! What the direct kernels take, in clocks of the busiest multiprocessor.
//!
//! The constants are fitted to an H100. On ResNet-50's 3x3 layers at batch 32, with 90% or 98% zeros,
//! the tiled kernel's time in `f32` is within 12% of the model's.

use super::cut::{Cut, Job, LANES, LINE_BYTES};
use crate::Properties;
use crate::conv::Shape;

/// A launch that does nothing, and the last stores of one that does.
const LAUNCH: f64 = 3000.0;
/// Bytes that memory moves in a clock, for each multiprocessor.
const BANDWIDTH: f64 = 11.0;

pub fn gathering(device: &Properties, shape: &Shape, entries: usize) -> f64 {
    let warps = shape.matrix_size()[1].div_ceil(LANES) as f64 / f64::from(device.multiprocessors);
    let busy = warps * (18.0 * entries as f64 + 80.0 * shape.filters as f64);
    let alone = 300.0 * (entries / shape.filters) as f64;
    busy.max(alone) + 2000.0 + LAUNCH
}

pub fn tiled(device: &Properties, cut: &Cut) -> f64 {
    let Job { shape, format, .. } = &cut.job;
    let blocks = cut.job.tiles(shape.batch, cut.depth).saturating_mul(cut.bands());
    let turns = blocks.div_ceil(device.multiprocessors as usize);
    let rounds = turns.div_ceil(cut.resident) as f64;
    let bytes = (shape.input_len() + shape.output_len()) as f64
        * (format.cell_bytes / format.cell_images) as f64;
    let streaming = bytes / (BANDWIDTH * f64::from(device.multiprocessors));
    // Limits that are close to one another overlap only in part.
    let limits = [turns as f64 * busy(cut), rounds * alone(cut), streaming];
    let overlapped = limits.iter().map(|clocks| clocks.powi(3)).sum::<f64>().cbrt();
    // Blocks that share a multiprocessor hide some of each other's waits.
    let waits = 2500.0 + 700.0 * cut.chunks() as f64 + if cut.parts > 1 { 500.0 } else { 0.0 };
    let exposed = if turns.min(cut.resident) > 1 { 0.4 * rounds.max(2.0) } else { rounds };
    overlapped + exposed * waits + LAUNCH
}

/// How long one block keeps the multiprocessor's units busy.
fn busy(cut: &Cut) -> f64 {
    let format = cut.job.format;
    let [depth, warps, slots, chunks, images] =
        [cut.depth, cut.warps(), cut.slots, cut.chunks(), format.cell_images].map(|n| n as f64);
    // An entry is bound by its loads, or by its instructions on the busiest of four schedulers.
    let loads = (depth + 1.2) * (format.cell_bytes / 4) as f64;
    let instructions = 8.0 + depth * if format.cell_images == 1 { 2.0 } else { 5.0 };
    let uneven = cut.warps().next_multiple_of(4) as f64 / warps;
    let entries = cut.band_entries() * loads.max(instructions / 3.5 * uneven);
    let lines = (cut.section_channels() * cut.row_bytes() / LINE_BYTES) as f64;
    let staging = lines * images * if cut.is_packed() { 1.8 * images } else { 6.5 };
    entries + staging + warps * (40.0 + slots * (20.0 + 8.0 * chunks))
}

/// How long one warp takes if only the latency of its entries holds it up.
fn alone(cut: &Cut) -> f64 {
    let filter_entries = cut.job.entries as f64 / cut.job.shape.filters as f64;
    filter_entries * cut.slots as f64 / cut.parts as f64 * (64.0 + 5.0 * cut.depth as f64)
}
