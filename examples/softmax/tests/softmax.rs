//! These run on a GPU where there is one, and on the emulator elsewhere.

use softmax::softmax;
use warpsmith::{Gpu, Result};

fn run(matrix: &[f32], columns: usize) -> Result<Vec<f32>> {
    let gpu = Gpu::from_env()?;
    gpu.download(&softmax(&gpu, &gpu.upload(matrix)?, columns)?)
}

#[test]
fn rows_of_any_length_match_the_definition() -> Result<()> {
    for columns in [1, 7, 256, 1000] {
        let matrix: Vec<f32> = (0..5 * columns).map(|i| (i as f32).sin() * 4.0).collect();
        for (row, seen) in matrix.chunks(columns).zip(run(&matrix, columns)?.chunks(columns)) {
            let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
            for (&x, &seen) in row.iter().zip(seen) {
                let expected = f64::from(x).exp() / total;
                assert!(
                    (f64::from(seen) - expected).abs() < 2e-6 * expected,
                    "{seen} for {expected}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn large_values_do_not_overflow() -> Result<()> {
    assert_eq!(run(&[1e30, 1e30, f32::NEG_INFINITY], 3)?, [0.5, 0.5, 0.0]);
    Ok(())
}

#[test]
fn a_ragged_matrix_is_refused() {
    assert!(run(&[0.0; 5], 2).unwrap_err().to_string().starts_with("`columns` is 2"));
    assert!(run(&[0.0; 5], 0).is_err());
}
