//! The library's calls by name, so that one loop can cover every operation, type and shape.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use std::ops::Range;

use warpsmith::reduce::{Element, Matrix, Segments};
use warpsmith::{Gpu, Result, View, ViewMut, bf16, f16};

use super::reference::{Number, Value};

#[derive(Clone, Copy, Debug)]
pub enum Shape<'a> {
    Whole(usize),
    /// Rows, columns and stride.
    Rows([usize; 3]),
    Cols([usize; 3]),
    Segments(&'a [usize], &'a Segments),
}

impl Shape<'_> {
    pub fn outputs(self) -> usize {
        match self {
            Self::Whole(_) => 1,
            Self::Rows([count, ..]) | Self::Cols([_, count, _]) => count,
            Self::Segments(_, segments) => segments.len(),
        }
    }

    /// Where the elements behind output `i` lie: in a range, a step apart.
    pub fn run(self, i: usize) -> (Range<usize>, usize) {
        match self {
            Self::Whole(len) => (0..len, 1),
            Self::Rows([_, cols, stride]) => (i * stride..i * stride + cols, 1),
            Self::Cols([0, ..]) => (0..0, 1),
            Self::Cols([rows, _, stride]) => (i..i + (rows - 1) * stride + 1, stride),
            Self::Segments(offsets, _) => (offsets[i]..offsets[i + 1], 1),
        }
    }
}

pub trait Calls: Element<Sum: Number> + Number {
    /// Those that come in every shape.
    const OPERATIONS: &[&str];

    /// The size of one result.
    fn result_bytes(operation: &str) -> usize;

    fn result(operation: &str, bytes: &[u8]) -> Value;

    fn queue(
        gpu: &Gpu,
        operation: &str,
        input: View<Self>,
        shape: Shape,
        output: ViewMut<u8>,
    ) -> Result<()>;

    /// The waiting call on a whole array.
    fn wait(gpu: &Gpu, operation: &str, input: View<Self>) -> Result<Value>;
}

macro_rules! calls {
    ($($type:ty),*: $table:tt) => { $(calls!(@one $type, $table);)* };
    (@one $type:ty, [$($extra:tt)*]) => {
        calls!(@impl $type,
            sum: Self::Sum = sum_into row_sum_into col_sum_into segment_sum_into;
            min: Self = min_into row_min_into col_min_into segment_min_into;
            max: Self = max_into row_max_into col_max_into segment_max_into;
            argmin: u64 = argmin_into row_argmin_into col_argmin_into segment_argmin_into;
            argmax: u64 = argmax_into row_argmax_into col_argmax_into segment_argmax_into;
            count_nonzero: u64 =
                count_nonzero_into row_count_nonzero_into col_count_nonzero_into segment_count_nonzero_into;
            $($extra)*
        );
    };
    (@impl $type:ty, $($name:ident: $result:ty = $whole:ident $row:ident $col:ident $segment:ident;)*) => {
        impl Calls for $type {
            const OPERATIONS: &[&str] = &[$(stringify!($name)),*];

            fn result_bytes(operation: &str) -> usize {
                match operation {
                    $(stringify!($name) => size_of::<$result>(),)*
                    _ => size_of::<u64>(),
                }
            }

            fn result(operation: &str, bytes: &[u8]) -> Value {
                match operation {
                    $(stringify!($name) => bytemuck::pod_read_unaligned::<$result>(bytes).value(),)*
                    _ => bytemuck::pod_read_unaligned::<u64>(bytes).value(),
                }
            }

            fn queue(gpu: &Gpu, operation: &str, input: View<Self>, shape: Shape, output: ViewMut<u8>) -> Result<()> {
                let matrix = |[rows, cols, stride]: [usize; 3]| Matrix::strided(input, rows, cols, stride);
                match (operation, shape) {
                    $(
                        (stringify!($name), Shape::Whole(_)) => gpu.$whole(input, output.cast()?),
                        (stringify!($name), Shape::Rows(size)) => gpu.$row(matrix(size)?, output.cast()?),
                        (stringify!($name), Shape::Cols(size)) => gpu.$col(matrix(size)?, output.cast()?),
                        (stringify!($name), Shape::Segments(_, plan)) => gpu.$segment(input, plan, output.cast()?),
                    )*
                    ("any", Shape::Whole(_)) => gpu.any_into(input, output.cast()?),
                    ("all", Shape::Whole(_)) => gpu.all_into(input, output.cast()?),
                    _ => panic!("there is no `{operation}` of that type and shape"),
                }
            }

            fn wait(gpu: &Gpu, operation: &str, input: View<Self>) -> Result<Value> {
                Ok(match operation {
                    $(stringify!($name) => gpu.$name(input)?.value(),)*
                    "any" => Value::Whole(gpu.any(input)?.into()),
                    "all" => Value::Whole(gpu.all(input)?.into()),
                    _ => panic!("there is no `{operation}` of that type"),
                })
            }
        }
    };
}

calls!(i32, u32, i64, u64: []);
calls!(f16, bf16, f32, f64: [
    mean: Self::Sum = mean_into row_mean_into col_mean_into segment_mean_into;
    norm: Self::Sum = norm_into row_norm_into col_norm_into segment_norm_into;
    sum_squares: Self::Sum = sum_squares_into row_sum_squares_into col_sum_squares_into segment_sum_squares_into;
]);
