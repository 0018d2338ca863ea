//! A ResNet on warpsmith: its convolutions as plans, and its pooling as kernels of this project's own.

mod network;
mod weights;

pub use network::Network;
pub use weights::Weights;
