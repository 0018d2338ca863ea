use moments::{MOMENTS, Moments};
use warpsmith::reduce::Matrix;
use warpsmith::{Error, Gpu, Result};

/// Compares with two passes in `f64`.
#[track_caller]
fn check<'a>(found: Moments, values: impl Iterator<Item = &'a f32> + Clone) {
    let (count, values) = (values.clone().count() as f64, values.map(|&value| f64::from(value)));
    let mean = values.clone().sum::<f64>() / count;
    let variance = values.map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    for (found, expected) in [(found.mean, mean), (found.variance, variance)] {
        assert!((f64::from(found) - expected).abs() <= 1e-7 * expected, "{found} for {expected}");
    }
}

#[test]
fn every_shape_keeps_a_small_variance_beside_a_large_mean() -> Result<()> {
    let values: Vec<f32> = (0..60_000).map(|i| 1e6 + (i * 7919 % 101) as f32 / 16.0).collect();
    let gpu = Gpu::from_env()?;
    let input = gpu.upload(&values)?;
    check(gpu.reduce(&MOMENTS, input.slice(1..)?)?, values[1..].iter());

    let matrix = Matrix::new(&input, 2000, 30)?;
    let rows = gpu.download(&gpu.reduce_rows(&MOMENTS, matrix)?)?;
    rows.into_iter().zip(values.chunks(30)).for_each(|(found, row)| check(found, row.iter()));
    for (i, found) in gpu.download(&gpu.reduce_cols(&MOMENTS, matrix)?)?.into_iter().enumerate() {
        check(found, values[i..].iter().step_by(30));
    }

    let offsets = [0, 1, 500, 60_000];
    let segments = gpu.reduce_segments(&MOMENTS, &input, &gpu.segments(&offsets, 60_000)?)?;
    for (found, ends) in gpu.download(&segments)?.into_iter().zip(offsets.windows(2)) {
        check(found, values[ends[0]..ends[1]].iter());
    }
    Ok(())
}

#[test]
fn no_values_are_refused() -> Result<()> {
    let gpu = Gpu::from_env()?;
    let outcome = gpu.reduce(&MOMENTS, &gpu.zeros::<f32>(0)?);
    assert!(matches!(outcome, Err(Error::InvalidArgument { name: "input", .. })));
    Ok(())
}
