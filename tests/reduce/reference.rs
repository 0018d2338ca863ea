//! Reductions in plain Rust.

/// The sum of squares, in `f64`.
pub fn sum_squares(values: &[f32]) -> f64 {
    values.iter().map(|&value| f64::from(value).powi(2)).sum()
}
