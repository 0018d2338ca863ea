//! The time that memory takes, which bounds every method, in an H100's clocks.

use super::Shape;
use crate::Properties;

/// Bytes that memory moves in a clock, for each multiprocessor.
const BANDWIDTH: f64 = 12.0;
/// Arrays of fewer bytes stay in the L2 cache, and move quicker in proportion.
pub const CACHED_BYTES: f64 = 18e6;

/// Reading and writing `len` elements in all.
pub fn moving<T>(device: &Properties, len: usize) -> f64 {
    let bytes = len as f64 * size_of::<T>() as f64;
    uncached(device, bytes) * (bytes / CACHED_BYTES).min(1.0)
}

/// Moving `bytes` that no cache holds.
pub fn uncached(device: &Properties, bytes: f64) -> f64 {
    bytes / (BANDWIDTH * f64::from(device.multiprocessors))
}

/// Reading the rows of the images that a window covers, and writing the output.
pub fn convolving<T>(device: &Properties, shape: &Shape) -> f64 {
    let read = shape.input_len() / shape.stride[0] * shape.window[0].min(shape.stride[0]);
    moving::<T>(device, read + shape.output_len())
}

/// The time of a kernel with all these `limits`. Those that are close to one another overlap only in part.
pub fn overlap<const N: usize>(limits: [f64; N]) -> f64 {
    limits.iter().map(|clocks| clocks.powi(3)).sum::<f64>().cbrt()
}
