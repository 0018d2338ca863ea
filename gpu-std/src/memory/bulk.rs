//! Copies of whole arrays from global to shared memory, by the copy engine of compute capability 9.0.

use super::{Global, Shared};
use crate::arch::bulk as arch;
use crate::block;
use crate::mma::Row;

/// A block's queue of bulk copies, which land in their order. A kernel that has one needs compute capability 9.0.
///
/// Every thread of the block makes each call, and the last does the work. Tensor cores may read
/// what was copied without a [fence](crate::warpgroup::fence_operands).
///
/// ```
/// # use warpsmith_std::prelude::*;
/// /// Stages the first 256 rows.
/// fn stage(input: Global<mma::Row>) -> Shared<mma::Row> {
///     let tile = shared_array![mma::Row; 256];
///     // SAFETY: there is one queue and one copy, and the block's threads are all here.
///     unsafe {
///         let mut copies = memory::BulkCopies::new();
///         copies.begin(tile, input.slice(0..256));
///         copies.wait();
///     }
///     block::sync_threads();
///     tile
/// }
/// ```
#[derive(Debug)]
pub struct BulkCopies {
    barriers: u32,
    begun: u32,
    landed: u32,
}

impl BulkCopies {
    /// The most copies that may be on their way.
    pub const MOST: u32 = 8;
    /// The static shared memory that a queue takes. It leaves the dynamic part aligned to a row of banks.
    pub const SHARED_BYTES: usize = 128;

    /// An empty queue.
    ///
    /// # Safety
    /// A block makes only one.
    #[inline(always)]
    #[must_use]
    pub unsafe fn new() -> Self {
        let barriers = crate::shared_array![u8; BulkCopies::SHARED_BYTES].address();
        if block::rank() < Self::MOST {
            // SAFETY: the array has that barrier.
            unsafe { arch::prepare(barriers + block::rank() * arch::BARRIER_BYTES) };
        }
        block::sync_threads();
        Self { barriers, begun: 0, landed: 0 }
    }

    /// Begins to copy all of `from` to the start of `to`.
    ///
    /// # Safety
    /// Both are aligned to 16 bytes. `from` has from 1 to 2^15 rows, and `to` no fewer, which no thread
    /// touches until the copy has landed. Fewer than [`Self::MOST`] are on their way. The block
    /// waits for each before it ends.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn begin(&mut self, to: Shared<Row>, from: Global<Row>) {
        if block::rank() == block::threads() - 1 {
            let (size, bytes) = (size_of::<Row>(), (from.len() * size_of::<Row>()) as u32);
            let (to, from) = (to.address_of::<1>(0, size), from.address_of::<1>(0, size));
            // SAFETY: as the caller promises.
            unsafe { arch::begin(self.barrier(self.begun), to, from, bytes) };
        }
        self.begun = self.begun.wrapping_add(1);
    }

    /// Waits for the oldest copy. Its rows are there for all threads after the next barrier.
    ///
    /// # Safety
    /// One is on its way.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn wait(&mut self) {
        if block::rank() == block::threads() - 1 {
            // SAFETY: as the caller promises.
            unsafe { arch::wait(self.barrier(self.landed), self.landed / Self::MOST % 2) };
        }
        self.landed = self.landed.wrapping_add(1);
    }

    #[inline(always)]
    fn barrier(&self, copy: u32) -> u32 {
        self.barriers + copy % Self::MOST * arch::BARRIER_BYTES
    }
}
