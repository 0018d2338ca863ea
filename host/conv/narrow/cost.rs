//! What the kernels on patches should take on an H100, in its clocks.

use warpsmith_kernels::conv::narrow::patch::Patch;
use warpsmith_std::warp;

use crate::Gpu;
use crate::conv::traffic;

/// The shared memory of a multiprocessor, and what each block costs besides its own.
const SHARED_BYTES: [u32; 2] = [228 << 10, 1 << 10];

/// A kernel's costs. Those below are fitted to 1,500 timings: 30 tiles each, of 50 layers and passes.
pub struct Costs {
    /// Of a busy multiprocessor, for an instruction of the products, one of the staging, and a staged byte.
    issue: [f64; 3],
    /// The share that each warp of a block adds to those.
    crowding: f64,
    /// Of a warp that is alone, for an instruction of the products, one of the staging, and a turn.
    latency: [f64; 3],
    /// Of the launch, and of each byte of shared memory that its first blocks wait for.
    start: [f64; 2],
}

pub const BANDED: Costs = Costs {
    issue: [0.29, 0.26, 0.026],
    crowding: 0.018,
    latency: [7.0, 0.0, 400.0],
    start: [1900.0, 0.05],
};
pub const SHIFTED: Costs = Costs {
    issue: [0.34, 0.23, 0.007],
    crowding: 0.038,
    latency: [3.2, 3.2, 2600.0],
    start: [7100.0, 0.002],
};
pub const COLUMNS: Costs = Costs {
    issue: [0.3, 0.145, 0.008],
    crowding: 0.022,
    latency: [3.3, 4.5, 130.0],
    start: [3600.0, 0.02],
};
pub const COLUMN_SUMS: Costs = Costs {
    issue: [0.26, 0.24, 0.006],
    crowding: 0.051,
    latency: [2.4, 1.7, 2900.0],
    start: [7900.0, 0.018],
};
/// Of a multiprocessor, for each partial sum of a filter gradient.
pub const PARTIAL: f64 = 2.0;

/// A launch.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub blocks: usize,
    pub warps: u32,
    pub shared_bytes: u32,
    /// The warps that a multiprocessor has registers for.
    pub resident: u32,
    /// The instructions of one warp, apart from the staging.
    pub instructions: f64,
    /// The times that a block stages its patches.
    pub turns: u32,
}

/// The blocks that a multiprocessor holds at once.
pub fn room(warps: u32, resident: u32, shared_bytes: u32) -> u32 {
    (resident / warps).min(SHARED_BYTES[0] / (shared_bytes + SHARED_BYTES[1])).max(1)
}

/// The instructions that all warps spend on staging a patch, and its bytes.
fn staging(patch: &Patch) -> [f64; 2] {
    let (planes, crew) = (patch.channels * patch.images.get(), patch.crew.get());
    let each = if patch.bytes == 2 { 30 } else { 18 };
    let passes = (planes * crew * patch.copies.get()).div_ceil(warp::SIZE);
    // A line that is only part of a row wastes sectors at both ends.
    let ends = if patch.pitch < patch.planes.width { 3 * planes * patch.lines } else { 0 };
    let bytes = planes * patch.lines * patch.copies.get() * patch.bytes;
    [passes * (90 + each * patch.lines.div_ceil(crew)) + ends, bytes].map(f64::from)
}

impl Work {
    /// `None` if the GPU cannot launch it. `streaming` is the time that memory takes.
    pub fn clocks(
        &self,
        gpu: &Gpu,
        costs: &Costs,
        patches: &[Patch],
        streaming: f64,
    ) -> Option<f64> {
        let (device, Costs { issue, crowding, latency, start }) = (gpu.properties(), costs);
        if self.shared_bytes > device.max_shared_bytes || self.blocks >= 1 << 31 {
            return None;
        }
        let [copying, bytes] =
            patches.iter().map(staging).fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        let [warps, turns, shared_bytes] =
            [self.warps, self.turns, self.shared_bytes].map(f64::from);
        let queued = self.blocks.div_ceil(device.multiprocessors as usize) as f64;
        let room = f64::from(room(self.warps, self.resident, self.shared_bytes));
        let busy =
            issue[0] * warps * self.instructions + turns * (issue[1] * copying + issue[2] * bytes);
        let alone =
            latency[0] * self.instructions + turns * (latency[1] * copying / warps + latency[2]);
        let limits =
            [queued * busy * (1.0 + crowding * warps), (queued / room).ceil() * alone, streaming];
        Some(start[0] + start[1] * queued.min(room) * shared_bytes + traffic::overlap(limits))
    }
}
