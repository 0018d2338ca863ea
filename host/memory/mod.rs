//! Device memory: buffers own it, and views borrow it.

mod buffer;
mod transfer;
mod view;

pub use buffer::Buffer;
pub use view::{View, ViewMut};
