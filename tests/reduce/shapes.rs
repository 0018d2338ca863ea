//! Every operation, type and shape against the reference.

use proptest::prelude::*;
use warpsmith::reduce::Float;
use warpsmith::{Buffer, Result};

use crate::calls::{Calls, Shape};
use crate::common::{gpu, seeded};
use crate::reference::{Number, Summary};
use crate::{for_types, offsets_of, queued, random};

struct Data<T> {
    values: Vec<T>,
    buffer: Buffer<T>,
}

impl<T: Calls> Data<T> {
    fn new(len: usize) -> Result<Self> {
        let values = random(len, 0);
        Ok(Self { buffer: gpu().upload(&values)?, values })
    }

    /// Checks the `operations` that have a result for `shape`, on `len` elements after the first `skip`.
    fn check(&self, operations: &[&str], skip: usize, len: usize, shape: Shape) -> Result<()> {
        let (values, input) = (&self.values[skip..][..len], self.buffer.slice(skip..skip + len)?);
        let runs: Vec<_> = (0..shape.outputs()).map(|i| shape.run(i)).collect();
        let has_empty = runs.iter().any(|run| run.0.is_empty());
        let summary =
            |(range, step)| Summary::of(Iterator::step_by(range, step).map(|i: usize| values[i]));
        let summaries: Vec<_> = runs.into_iter().map(summary).collect();
        for &operation in operations {
            if has_empty && (operation.ends_with("min") || operation.ends_with("max")) {
                continue;
            }
            let output = queued(gpu(), operation, input, shape)?;
            for (i, (bytes, summary)) in
                output.chunks(T::result_bytes(operation)).zip(&summaries).enumerate()
            {
                let found = T::result(operation, bytes);
                assert!(
                    summary.agrees::<T>(operation, found),
                    "{operation} {i} of {shape:?} at {skip}: {found:?} for {summary:?}"
                );
            }
        }
        Ok(())
    }

    /// Checks rows or columns of a matrix that ends where the view does.
    fn check_matrix(&self, operations: &[&str], skip: usize, shape: Shape) -> Result<()> {
        let (Shape::Rows([rows, cols, stride]) | Shape::Cols([rows, cols, stride])) = shape else {
            unreachable!()
        };
        self.check(operations, skip, (rows * stride + cols).saturating_sub(stride), shape)
    }

    fn check_segments(&self, operations: &[&str], skip: usize, offsets: &[usize]) -> Result<()> {
        let len = offsets[offsets.len() - 1];
        self.check(operations, skip, len, Shape::Segments(offsets, &gpu().segments(offsets, len)?))
    }
}

fn whole_arrays<T: Calls>() -> Result<()> {
    let (data, operations) = (Data::<T>::new(50_000)?, [T::OPERATIONS, &["any", "all"]].concat());
    for (skip, len) in [(0, 0), (3, 1), (0, 1024), (1, 3001), (2, 2100), (5, 40_003)] {
        data.check(&operations, skip, len, Shape::Whole(len))?;
    }
    let summary = Summary::of(data.values[..300].iter().copied());
    for operation in operations {
        assert!(
            summary.agrees::<T>(operation, T::wait(gpu(), operation, data.buffer.slice(..300)?)?)
        );
    }
    Ok(())
}
for_types!(whole_arrays: f16 bf16 f32 f64 i32 u32 i64 u64);

fn rows<T: Calls>() -> Result<()> {
    let data = Data::<T>::new(80_000)?;
    let sizes = [[0, 5, 5], [3, 0, 0], [700, 3, 3], [70, 32, 32], [19, 301, 304], [3, 2500, 2501]];
    sizes
        .into_iter()
        .try_for_each(|size| data.check_matrix(T::OPERATIONS, 0, Shape::Rows(size)))?;
    data.check_matrix(&["sum", "argmax"], 1, Shape::Rows([2, 35_000, 35_003]))
}
for_types!(rows: f16 bf16 f32 f64 i32 u32 i64 u64);

fn columns<T: Calls>() -> Result<()> {
    let data = Data::<T>::new(80_000)?;
    let sizes = [[0, 5, 5], [3, 0, 0], [9000, 3, 3], [580, 136, 136], [3, 2500, 2501]];
    sizes.into_iter().try_for_each(|size| data.check_matrix(T::OPERATIONS, 0, Shape::Cols(size)))
}
for_types!(columns: f16 bf16 f32 f64 i32 u32 i64 u64);

fn segments<T: Calls>() -> Result<()> {
    let data = Data::<T>::new(60_000)?;
    let lens = [1, 32, 32, 7, 40_000, 2, 300, 1024, 1025, 5, 129];
    data.check_segments(T::OPERATIONS, 0, &offsets_of(7, lens))?;
    data.check_segments(T::OPERATIONS, 1, &offsets_of(0, [0, 0, 9, 0, 3000, 0]))?;
    data.check_segments(T::OPERATIONS, 0, &[0, 0])?;
    data.check_segments(T::OPERATIONS, 0, &[4])
}
for_types!(segments: f16 bf16 f32 f64 i32 u32 i64 u64);

fn dot_products<T: Calls + Float>() -> Result<()> {
    let Data { values, buffer } = Data::<T>::new(50_000)?;
    for (left, right, len) in [(0, 0, 0), (0, 8, 2048), (1, 0, 777), (2, 7, 40_001)] {
        let found =
            gpu().dot(buffer.slice(left..left + len)?, buffer.slice(right..right + len)?)?;
        let products = (0..len).map(|i| values[left + i].real() * values[right + i].real());
        assert!(
            Summary::of(products).agrees_as_dot::<T>(found.value()),
            "{len} elements gave {found:?}"
        );
    }
    Ok(())
}
for_types!(dot_products: f16 bf16 f32 f64);

/// Tiles are copied in aligned vectors, which reach past both ends of a row and of the view.
fn tiles_at_any_address_and_stride<T: Calls>() -> Result<()> {
    let data = Data::<T>::new(60_000)?;
    let sizes =
        [[1, 1, 1], [140, 1, 29], [33, 37, 37], [150, 9, 30], [5, 131, 200], [131, 131, 133]];
    for (skip, size) in (1..8).cycle().step_by(2).zip(sizes.into_iter().cycle().take(12)) {
        data.check_matrix(&["sum", "argmax"], skip, Shape::Rows(size))?;
        data.check_matrix(&["sum", "argmax"], skip, Shape::Cols(size))?;
    }
    Ok(())
}
for_types!(tiles_at_any_address_and_stride: f16 f32 u64);

#[test]
fn columns_end_anywhere_in_a_band() -> Result<()> {
    // Two threads share each column, so a band has 32 rows.
    let data = Data::<warpsmith::f16>::new(30_000)?;
    (190..=194).try_for_each(|rows| {
        data.check_matrix(&["sum", "argmin"], 3, Shape::Cols([rows, 128, 131]))
    })
}

#[test]
fn very_many_short_columns_go_by_strips() -> Result<()> {
    Data::<f32>::new(1_700_100)?.check_matrix(&["argmax"], 1, Shape::Cols([17, 100_003, 100_003]))
}

#[test]
fn the_position_in_runs_of_one_element_is_zero() -> Result<()> {
    let (data, operations) = (Data::<f32>::new(300)?, ["argmin", "argmax", "max"]);
    data.check_matrix(&operations, 1, Shape::Rows([70, 1, 3]))?;
    data.check_matrix(&operations, 1, Shape::Cols([1, 70, 70]))?;
    data.check_segments(&operations, 1, &offsets_of(2, [1; 70]))?;
    data.check_segments(&operations, 1, &offsets_of(0, [1, 40, 1]))
}

#[test]
fn more_segments_than_one_window_holds_keep_their_places() -> Result<()> {
    let offsets = offsets_of(0, (0..70_000).map(|i| if i == 66_000 { 2500 } else { i % 3 }));
    Data::<i32>::new(80_000)?.check_segments(&["sum"], 0, &offsets)
}

#[test]
fn short_segments_over_more_elements_than_one_window_keep_their_places() -> Result<()> {
    let offsets = offsets_of(3, [5, 1 << 20, 7, 300, 0, 1024]);
    Data::<i32>::new(1_060_000)?.check_segments(&["sum"], 0, &offsets)
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn matrices_of_any_size_stride_and_offset(
        rows in 1..200_usize, cols in 1..300_usize, gap in 0..5_usize, skip in 0..8_usize,
    ) {
        let (size, data) = ([rows, cols, cols + gap], Data::<f32>::new(rows * (cols + gap) + skip)?);
        data.check_matrix(&["sum", "argmin"], skip, Shape::Rows(size))?;
        data.check_matrix(&["sum", "argmin"], skip, Shape::Cols(size))?;
    }

    #[test]
    fn segments_of_very_uneven_lengths(
        lens in prop::collection::vec((0..13_u32).prop_flat_map(|power| 0..1_usize << power), 0..80),
        skip in 0..8_usize,
    ) {
        let offsets = offsets_of(skip, lens);
        let data = Data::<warpsmith::f16>::new(offsets[offsets.len() - 1] + skip)?;
        data.check_segments(&["sum", "count_nonzero"], skip, &offsets)?;
    }
}
