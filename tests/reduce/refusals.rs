//! Bad input gets an error that names it, and the output stays as it was.

use warpsmith::Result;
use warpsmith::reduce::{ExactSum, Matrix};

use crate::common::{assert_refused, gpu, poisoned};

#[test]
fn wrong_lengths_are_refused() -> Result<()> {
    let (gpu, input, mut output) = (gpu(), gpu().zeros::<f32>(6000)?, poisoned::<f32>(4));
    let (short, segments) = (input.slice(1..)?, gpu.segments(&[0, 1, 6000], 6000)?);
    assert_refused(gpu.sum_squares_into(&input, &mut output), "output");
    assert_refused(gpu.exact_sum_into(&input, &mut output), "output");
    assert_refused(gpu.exact_add_into(&input, &mut poisoned::<ExactSum>(2)), "state");
    assert_refused(gpu.dot_into(&input, short, output.slice_mut(..1)?), "right");
    assert_refused(gpu.exact_dot_into(&input, short, output.slice_mut(..1)?), "right");
    for matrix in [Matrix::new(&input, 2, 3000)?, Matrix::new(&input, 3000, 2)?] {
        assert_refused(gpu.row_sum_into(matrix, &mut output), "output");
        assert_refused(gpu.col_sum_into(matrix, &mut output), "output");
    }
    assert_refused(gpu.segment_sum_into(&input, &segments, &mut output), "output");
    assert_refused(gpu.segment_sum_into(short, &segments, output.slice_mut(..2)?), "input");

    let mut list = gpu.list([gpu.upload(&[5.0_f32])?])?;
    assert_refused(gpu.norm_many_into(&list, &mut output), "output");
    assert_refused(gpu.scale_many_into(&mut list, &input), "factor");
    assert_refused(gpu.clip_norm_into(&mut list, 1.0, &mut output), "norm");
    assert_refused(gpu.clip_norm_into(&mut list, -1.0, output.slice_mut(..1)?), "limit");
    assert_refused(gpu.clip_norm_into(&mut list, f64::NAN, output.slice_mut(..1)?), "limit");
    assert_refused(list.get_mut(1), "index");
    assert_eq!(gpu.download(list.get(0)?)?, [5.0]);
    assert_eq!(gpu.download(output.view().cast::<i32>()?)?, [-1; 4]);
    Ok(())
}

#[test]
fn a_matrix_must_lie_in_its_memory() -> Result<()> {
    let input = gpu().zeros::<f32>(10)?;
    assert_refused(Matrix::new(&input, 3, 3), "elements");
    assert_refused(Matrix::new(&input, (1 << 63) + 5, 2), "elements");
    assert_refused(Matrix::strided(&input, 3, 3, 4), "elements");
    assert_refused(Matrix::strided(&input, 3, 1, 1 << 63), "elements");
    assert_refused(Matrix::strided(&input, 2, 3, 2), "stride");
    // A stride that is never taken may be anything.
    let (row, empty) =
        (Matrix::strided(&input, 1, 2, usize::MAX)?, Matrix::strided(&input, 2, 0, usize::MAX)?);
    for sums in [gpu().col_sum(row)?, gpu().row_sum(empty)?] {
        assert_eq!(gpu().download(&sums)?, [0.0; 2]);
    }
    assert_eq!(gpu().download(&gpu().row_sum(row)?)?, [0.0]);
    let no_rows = Matrix::strided(&input, 0, usize::MAX, usize::MAX)?;
    assert!(gpu().row_sum(no_rows)?.is_empty());
    Ok(())
}

#[test]
fn offsets_must_not_decrease_or_pass_the_end() {
    for offsets in [&[][..], &[0, 5, 4], &[0, 11], &[11], &[-1, 3], &[0, -1]] {
        assert_refused(gpu().segments::<i32>(offsets, 10), "offsets");
    }
    let message = gpu().segments(&[0, 5, 4], 10).unwrap_err().to_string();
    assert!(message.contains("4 at entry 2"), "{message}");
}

#[test]
fn nothing_has_no_extreme() -> Result<()> {
    let (gpu, nothing, mut output) = (gpu(), gpu().zeros::<i32>(0)?, poisoned::<i32>(2));
    assert_refused(gpu.min(&nothing), "input");
    assert_refused(gpu.argmax(&nothing), "input");
    assert_refused(gpu.row_max_into(Matrix::new(&nothing, 2, 0)?, &mut output), "matrix");
    assert_refused(gpu.col_min_into(Matrix::new(&nothing, 0, 2)?, &mut output), "matrix");
    let segments = gpu.segments(&[0, 3, 3], 3)?;
    assert_refused(gpu.segment_min_into(&gpu.zeros::<i32>(3)?, &segments, &mut output), "segments");
    assert_eq!(gpu.download(&output)?, [-1; 2]);
    Ok(())
}
