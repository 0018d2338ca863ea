//! A stream's working memory, made with the stream so that queued calls need not allocate.

use std::ptr;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::MutexGuard;

use super::{Gpu, Stream};
use crate::{Buffer, Result, ViewMut};

pub(crate) struct Scratch {
    /// For `grid::arrives_last`. They are zero between launches.
    pub counters: Buffer<u32>,
    /// For sums and mail between the blocks of a launch. They are zero between launches.
    pub zeros: Buffer<u64>,
    /// Holds nothing from one call to the next.
    pub bytes: Buffer<u8>,
    /// Like `bytes`, for the partial sums of matrix products. Empty until [`Gpu::reserve_tiles`].
    pub tiles: Buffer<u8>,
    /// Those not in use. There are as many as threads have ever waited at once.
    trays: Vec<Tray>,
}

impl Scratch {
    pub const COUNTERS: usize = 4096;
    pub const ZEROS: usize = 1 << 17;
    pub const BYTES: usize = 1 << 20;
    pub const TILE_BYTES: usize = 32 << 20;

    pub(super) fn new(stream: &Arc<Stream>) -> Result<Self> {
        Ok(Self {
            counters: Buffer::zeroed(stream, Self::COUNTERS)?,
            zeros: Buffer::zeroed(stream, Self::ZEROS)?,
            bytes: Buffer::zeroed(stream, Self::BYTES)?,
            tiles: Buffer::zeroed(stream, 0)?,
            trays: Vec::new(),
        })
    }
}

/// Host memory that a kernel writes a small result to, which saves a copy after it.
struct Tray {
    stream: Arc<Stream>,
    address: u64,
}

impl Tray {
    const BYTES: usize = 1024;

    fn new(stream: &Arc<Stream>) -> Result<Self> {
        let address = stream.run(|backend| backend.allocate_mapped(Self::BYTES))?;
        Ok(Self { stream: stream.clone(), address })
    }
}

impl Drop for Tray {
    fn drop(&mut self) {
        // SAFETY: this is the whole allocation, and no view of it is left.
        unsafe { self.stream.free_mapped(self.address, Self::BYTES) };
    }
}

impl Gpu {
    /// Waits for the one value that `write` queues a kernel to set.
    pub(crate) fn wait_for<T: Pod>(
        &self,
        write: impl FnOnce(ViewMut<T>) -> Result<()>,
    ) -> Result<T> {
        const { assert!(size_of::<T>() <= Tray::BYTES && align_of::<T>() <= 256) };
        let spare = self.scratch().trays.pop();
        let tray = spare.map_or_else(|| Tray::new(&self.stream), Ok)?;
        // SAFETY: the tray is this call's alone, and has room for the value.
        let queued = write(unsafe { ViewMut::from_raw_parts(self, tray.address, 1) });
        let value = queued.and_then(|()| self.synchronize()).map(|()| {
            // SAFETY: the kernel has written it, and has ended.
            unsafe { ptr::with_exposed_provenance::<T>(tray.address as usize).read_volatile() }
        });
        self.scratch().trays.push(tray);
        value
    }

    /// Hold this until the last operation that uses it is queued. The stream's order does the rest.
    pub(crate) fn scratch(&self) -> MutexGuard<'_, Scratch> {
        self.scratch.lock()
    }

    /// Makes [`Scratch::tiles`], once. It never moves, so a captured graph may go on using it.
    pub(crate) fn reserve_tiles(&self) -> Result<()> {
        let mut scratch = self.scratch();
        if scratch.tiles.is_empty() {
            scratch.tiles = self.zeros(Scratch::TILE_BYTES)?;
        }
        Ok(())
    }
}
