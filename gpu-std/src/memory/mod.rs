//! Views of global and shared memory.
//!
//! A view is `Copy`, and moves values in and out: it never hands out a reference, since other threads
//! may be writing. A checked access panics when it is wrong. An unchecked one is `unsafe`, and only
//! the emulator checks it.

mod bulk;
mod copy_async;
mod predicated;
pub(crate) mod shared;
mod span;

pub use bulk::BulkCopies;
pub use copy_async::{commit_copies, wait_for_copies};
pub use shared::dynamic_shared;
pub use span::Span;

pub use crate::arch::memory::{BlockShared, ReadOnly, ReadWrite, Space, Writable};

/// Global memory that nothing writes while the kernel runs. Reads take the read-only cache.
pub type Global<T> = Span<T, ReadOnly>;

/// Global memory that the kernel may read and write.
pub type GlobalMut<T> = Span<T, ReadWrite>;

/// Memory that a block shares, from [`shared_array!`](crate::shared_array) or [`dynamic_shared`].
pub type Shared<T> = Span<T, BlockShared>;

/// The widest single access, in bytes.
pub const VECTOR_BYTES: usize = 16;

// SAFETY: a span is a `#[repr(C)]` pair of integers, and these address global memory.
unsafe impl<T: bytemuck::Pod> crate::Parameter for Global<T> {}
// SAFETY: as above.
unsafe impl<T: bytemuck::Pod> crate::Parameter for GlobalMut<T> {}
