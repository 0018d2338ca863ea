//! Room for the images and the gradient with their channels in units, which tiles can copy from.

use warpsmith_kernels::conv::WideDivisor;
use warpsmith_kernels::conv::dense::blocks::{BLOCK_THREADS, Planes, block_channels};
use warpsmith_kernels::conv::dense::precision::UNIT;
use warpsmith_kernels::conv::dense::sweep::Sweep;
use warpsmith_std::mma::Row;

use crate::{Buffer, Gpu, Launch, Pod, Result, View};

/// The source's planes, and the target's.
fn planes(sweep: &Sweep) -> [Planes; 2] {
    let (Sweep { y, x, .. }, batch) = (sweep, sweep.positions / sweep.plane.get());
    let sizes = [
        (sweep.channels, y.source_side * x.source_side),
        (sweep.rows, y.target_side * x.target_side),
    ];
    sizes.map(|(channels, pixels)| {
        let (channels, pixels) = (channels.get() as usize, pixels as usize);
        let units = channels.div_ceil(UNIT);
        let len = batch * sweep.groups as usize * units * pixels;
        Planes { pixels: WideDivisor::new(pixels), units: WideDivisor::new(units), channels, len }
    })
}

/// The rows that both take.
pub fn len(sweep: &Sweep) -> usize {
    planes(sweep).iter().map(|planes| planes.len).sum()
}

/// Queues a copy of `source` and `target` into `room`, and returns where they will be.
///
/// # Safety
/// Both fit `sweep`, and have elements of 2 bytes. `room` has [`len`] rows.
pub unsafe fn fill<'a, T: Pod>(
    gpu: &Gpu,
    sweep: &Sweep,
    [source, target]: [View<T>; 2],
    room: &'a mut Buffer<Row>,
) -> Result<[View<'a, T>; 2]> {
    let ([first, second], launch) = (planes(sweep), Launch::covering(room.len(), BLOCK_THREADS));
    let arguments = (first, second, source.cast()?, target.cast()?, &mut *room);
    // SAFETY: as the caller promises.
    unsafe { gpu.run(block_channels(), launch, arguments) }?;
    Ok([room.slice(..first.len)?.cast()?, room.slice(first.len..)?.cast()?])
}
