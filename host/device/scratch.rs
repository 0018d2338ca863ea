//! A stream's working memory, made with the stream so that queued calls need not allocate.

use std::sync::Arc;

use bytemuck::Pod;

use super::exclusive::Held;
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
        })
    }
}

impl Gpu {
    /// Waits for the one value that `write` queues a kernel to set.
    pub(crate) fn wait_for<T: Pod>(
        &self,
        write: impl FnOnce(ViewMut<T>) -> Result<()>,
    ) -> Result<T> {
        const TRAY_BYTES: usize = 1024;
        const { assert!(size_of::<T>() <= TRAY_BYTES && align_of::<T>() <= 256) };
        self.trays.lend(self, TRAY_BYTES, |tray| {
            write(tray.slice_mut(..size_of::<T>())?.cast()?)?;
            Ok(bytemuck::pod_read_unaligned(&tray.read()?[..size_of::<T>()]))
        })
    }

    pub(crate) fn scratch(&self) -> Held<'_, Scratch> {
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
