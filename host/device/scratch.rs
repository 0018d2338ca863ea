//! A stream's working memory, made with the stream so that queued calls need not allocate.

use std::sync::Arc;

use parking_lot::MutexGuard;

use super::{Gpu, Stream};
use crate::{Buffer, Result};

pub(crate) struct Scratch {
    /// For `grid::arrives_last`. They are zero between launches.
    pub counters: Buffer<u32>,
    /// Holds nothing from one call to the next.
    pub bytes: Buffer<u8>,
}

impl Scratch {
    pub const COUNTERS: usize = 4096;
    pub const BYTES: usize = 1 << 20;

    pub(super) fn new(stream: &Arc<Stream>) -> Result<Self> {
        Ok(Self {
            counters: Buffer::zeroed(stream, Self::COUNTERS)?,
            bytes: Buffer::zeroed(stream, Self::BYTES)?,
        })
    }
}

impl Gpu {
    /// Hold this until the last operation that uses it is queued. The stream's order does the rest.
    pub(crate) fn scratch(&self) -> MutexGuard<'_, Scratch> {
        self.scratch.lock()
    }
}
