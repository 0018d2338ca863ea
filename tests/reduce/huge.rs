//! Sizes that only a GPU gets through, and what of them can be checked without one.

use warpsmith::Result;
use warpsmith::reduce::Matrix;
use warpsmith_kernels::reduce::{Order, Position};
use warpsmith_std::reduce::Reduction;

use crate::common::gpu;

#[test]
fn a_position_has_64_bits() {
    fn winner<R: Reduction<f32>>(reduction: R, [left, right]: [(f32, usize); 2]) -> R::Output {
        let [left, right] = [left, right].map(|(item, index)| reduction.load(item, index));
        reduction.finish(reduction.combine(left, right), usize::MAX)
    }
    let (argmax, far) = (Position(Order::NATURAL), (5 << 32) + 1);
    assert_eq!(winner(argmax, [(1.0, 7), (2.0, far)]), far as u64);
    assert_eq!(winner(argmax, [(2.0, far), (2.0, 7)]), 7);
}

#[test]
#[ignore = "needs a GPU"]
fn elements_past_2_to_the_32_count() -> Result<()> {
    let (gpu, far) = (gpu(), (1 << 32) + 999);
    let len = (1 << 32) + 1024;
    let mut input = gpu.zeros::<f32>(len)?;
    gpu.upload_to(&[3.0], input.slice_mut(5..6)?)?;
    gpu.upload_to(&[4.0], input.slice_mut(far..far + 1)?)?;
    assert_eq!((gpu.sum_squares(&input)?, gpu.dot(&input, &input)?), (25.0, 25.0));
    assert_eq!((gpu.exact_sum(&input)?, gpu.exact_sum_squares(&input)?), (7.0, 25.0));
    assert_eq!((gpu.argmax(&input)?, gpu.count_nonzero(&input)?), (far, 2));
    assert_eq!(gpu.norm_many(&gpu.list([&input])?)?, 5.0);

    let segments = gpu.segments(&[0, far - 1, far + 1, len], len)?;
    assert_eq!(gpu.download(&gpu.segment_sum(&input, &segments)?)?, [3.0, 4.0, 0.0]);
    assert_eq!(
        gpu.download(&gpu.segment_argmax(&input, &gpu.segments(&[0, len], len)?)?)?,
        [far as u64]
    );
    let narrow = Matrix::new(&input, len / 4, 4)?;
    assert_eq!(gpu.download(&gpu.col_argmax(narrow)?)?, [0, 1, 0, far as u64 / 4]);
    assert_eq!(gpu.argmax(&gpu.row_sum(narrow)?)?, far / 4);

    input.view_mut().fill_bytes(1)?;
    assert_eq!(gpu.count_nonzero(&input)?, len);
    assert_eq!(gpu.sum(input.view().cast::<u32>()?)?, len as u64 * 0x0101_0101);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn more_long_rows_than_one_launch_takes() -> Result<()> {
    for (rows, cols) in [(70_000, 3000), (5000, 70_000)] {
        let mut input = gpu().zeros::<u32>(rows * cols)?;
        input.view_mut().fill_bytes(1)?;
        gpu().upload_to(&[0], input.slice_mut(rows * cols - 1..)?)?;
        let counts = gpu().download(&gpu().row_count_nonzero(Matrix::new(&input, rows, cols)?)?)?;
        assert!(
            counts
                .into_iter()
                .eq((0..rows).map(|row| (cols - usize::from(row == rows - 1)) as u64))
        );
    }
    Ok(())
}
