//! Device memory: buffers own it, and views borrow it.

mod buffer;
mod pinned;
mod staging;
mod transfer;
mod view;

pub use buffer::Buffer;
pub use pinned::Pinned;
pub(crate) use pinned::Pool;
pub use view::{View, ViewMut};
