//! Reductions. docs/reduce.md has the grammar of the cases.

#[path = "../../../tests/reduce/calls.rs"]
mod calls;
mod cases;
mod list;
mod pool;
#[path = "../../../tests/reduce/reference.rs"]
mod reference;

use std::fmt::Debug;
use std::iter::successors;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use calls::{Calls, Shape};
pub use cases::DEFAULTS;
use pool::{Pool, time, time_waiting};
use rayon::prelude::*;
use reference::{Number, Summary};
use warpsmith::reduce::{ExactSum, Float, Matrix};
use warpsmith::{Buffer, Gpu, View, ViewMut, bf16, f16};

use crate::{Bench, Case, Timing};

/// The elements that one core checks at a time.
const CHUNK: usize = 1 << 16;
const SUMS: [&str; 2] = ["exact_sum", "exact_add"];
const PRODUCTS: [&str; 4] = ["dot", "exact_dot", "exact_sum_squares", "exact_add_products"];
const LISTS: [&str; 5] = ["sum_many", "norm_many", "max_abs_many", "scale_many", "clip_norm"];

pub fn run(bench: &Bench, case: &Case) -> Result<Option<Timing>> {
    let name = case.operation();
    if name == "segments" {
        return plan(bench, case).map(Some);
    }
    let floats_only = SUMS.contains(&name) || PRODUCTS.contains(&name) || LISTS.contains(&name);
    if !floats_only && !["any", "all"].contains(&name) && !f32::OPERATIONS.contains(&split(name).1)
    {
        return Ok(None);
    }
    let run = match (case.word(1, "a type")?, floats_only) {
        ("f16", false) => shaped::<f16>,
        ("bf16", false) => shaped::<bf16>,
        ("f32", false) => shaped::<f32>,
        ("f64", false) => shaped::<f64>,
        ("i32", false) => shaped::<i32>,
        ("u32", false) => shaped::<u32>,
        ("i64", false) => shaped::<i64>,
        ("u64", false) => shaped::<u64>,
        ("f16", true) => of_floats::<f16>,
        ("bf16", true) => of_floats::<bf16>,
        ("f32", true) => of_floats::<f32>,
        ("f64", true) => of_floats::<f64>,
        (other, _) => bail!("`{name}` has no type `{other}`"),
    };
    run(bench, case).map(Some)
}

/// The shape and the operation in a name such as `row_sum`.
fn split(name: &str) -> (&str, &str) {
    name.split_once('_')
        .filter(|(shape, _)| ["row", "col", "segment"].contains(shape))
        .unwrap_or(("", name))
}

fn pool<T: Number>(bench: &Bench, case: &Case, len: usize, fewest: usize) -> Result<Pool<T>> {
    let spread =
        if case.flag("wide") { if T::near(1e30).real().is_finite() { 90 } else { 14 } } else { 0 };
    Pool::new(bench, len, fewest, case.optional("offset")?.unwrap_or(0), spread)
}

/// The summary of `len` elements, on all cores if they are many.
fn summary<T: Number>(len: usize, element: impl Fn(usize) -> T + Sync) -> Summary {
    let chunk = |start: usize| Summary::of((start..len.min(start + CHUNK)).map(&element));
    if len <= CHUNK {
        return chunk(0);
    }
    (0..len).into_par_iter().step_by(CHUNK).map(chunk).reduce(Summary::default, Summary::then)
}

/// Segments that fill `n`: of `len`, or with that mean and a heavy tail, or after one `giant`.
fn offsets(case: &Case) -> Result<Vec<usize>> {
    let (n, len) = (case.number("n")?, case.number("len")?.max(1));
    let (uneven, giant, mut rng) = (case.flag("uneven"), case.flag("giant"), crate::rng(1, 0));
    let mut next = |start| match start {
        0 if giant => n.div_ceil(2),
        _ if uneven => (len as f64 / 3.0 * (1.0 - rng.f64()).powf(-2.0 / 3.0)).ceil() as usize,
        _ => len,
    };
    Ok(successors(Some(0), |&start| (start < n).then(|| n.min(start + next(start)))).collect())
}

/// The time to prepare segments.
fn plan(bench: &Bench, case: &Case) -> Result<Timing> {
    let (offsets, n) = (offsets(case)?, case.number("n")?);
    ensure!(case.flag("waiting"), "it always waits: add `/waiting`");
    let (timing, segments) = bench.time_waiting(case, || bench.gpu.segments(&offsets, n))?;
    bench.check(|| Ok(segments.len() + 1 == offsets.len()))?;
    Ok(timing)
}

fn shaped<T: Calls>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, n, (kind, operation)) = (&bench.gpu, case.number("n")?, split(case.operation()));
    ensure!(
        T::OPERATIONS.contains(&operation) || ["any", "all"].contains(&operation),
        "it is only for floats"
    );
    let size = || {
        let cols = case.number("cols")?;
        let stride = case.optional("stride")?.unwrap_or(cols).max(1);
        anyhow::Ok([n / stride, cols, stride])
    };
    let plan;
    let shape = match kind {
        "row" => Shape::Rows(size()?),
        "col" => Shape::Cols(size()?),
        "segment" => {
            let offsets = offsets(case)?;
            plan = (gpu.segments(&offsets, n)?, offsets);
            Shape::Segments(&plan.1, &plan.0)
        }
        _ => Shape::Whole(n),
    };

    let (pool, width) = (pool::<T>(bench, case, n, 1)?, T::result_bytes(operation));
    let (mut output, mut answer) = (bench.poisoned(shape.outputs() * width)?, None);
    let (timing, call) = if !case.flag("waiting") {
        time(bench, case, |call| {
            T::queue(gpu, operation, pool.view(call), shape, output.view_mut())
        })?
    } else if kind.is_empty() {
        let (timing, found) =
            time_waiting(bench, case, |call| T::wait(gpu, operation, pool.view(call)))?;
        answer = Some(found);
        (timing, 0)
    } else {
        ensure!(operation == "sum", "of the calls that allocate, only sums are timed");
        let (timing, sums) =
            time_waiting(bench, case, |call| allocated_sums(gpu, pool.view(call), shape))?;
        gpu.copy_into(sums.view().cast()?, &mut output)?;
        (timing, 0)
    };
    bench.check(|| {
        let (values, results) = (pool.values(call), gpu.download(&output)?);
        Ok(results.par_chunks(width).enumerate().all(|(i, bytes)| {
            let ((range, step), found) =
                (shape.run(i), answer.unwrap_or_else(|| T::result(operation, bytes)));
            summary(range.len().div_ceil(step), |i| values[range.start + i * step])
                .agrees::<T>(operation, found)
        }))
    })?;
    let read = match shape {
        Shape::Rows([rows, cols, _]) | Shape::Cols([rows, cols, _]) => rows * cols,
        _ => n,
    };
    Ok(timing.moving(read * size_of::<T>() + output.len()))
}

fn allocated_sums<T: Calls>(
    gpu: &Gpu,
    input: View<T>,
    shape: Shape,
) -> warpsmith::Result<Buffer<T::Sum>> {
    let matrix = |[rows, cols, stride]: [usize; 3]| Matrix::strided(input, rows, cols, stride);
    match shape {
        Shape::Whole(len) => gpu.row_sum(matrix([1, len, len])?),
        Shape::Rows(size) => gpu.row_sum(matrix(size)?),
        Shape::Cols(size) => gpu.col_sum(matrix(size)?),
        Shape::Segments(_, segments) => gpu.segment_sum(input, segments),
    }
}

fn of_floats<T: Float<Sum: Number + FromStr<Err: Debug>> + Number>(
    bench: &Bench,
    case: &Case,
) -> Result<Timing> {
    let (gpu, operation) = (&bench.gpu, case.operation());
    if LISTS.contains(&operation) {
        return list::run::<T>(bench, case);
    }
    let product = PRODUCTS.contains(&operation);
    ensure!(!product || operation == "dot" || size_of::<T>() == 4, "it is only for f32");
    let inputs = if product && operation != "exact_sum_squares" { 2 } else { 1 };
    let n = case.number("n")?;
    let pool = pool::<T>(bench, case, n, inputs)?;
    let (mut output, mut state) = (bench.poisoned::<T::Sum>(1)?, gpu.zeros::<ExactSum>(1)?);
    let views = |call: usize| (pool.view(inputs * call), pool.view(inputs * call + 1));
    let queue = |call: usize, output: ViewMut<T::Sum>, state: ViewMut<ExactSum>| {
        let (left, right) = views(call);
        match operation {
            "dot" => gpu.dot_into(left, right, output),
            "exact_dot" => gpu.exact_dot_into(left.cast()?, right.cast()?, output.cast()?),
            "exact_sum" => gpu.exact_sum_into(left, output),
            "exact_add" => gpu.exact_add_into(left, state),
            "exact_add_products" => gpu.exact_add_products_into(left.cast()?, right.cast()?, state),
            _ => gpu.exact_sum_squares_into(left.cast()?, output.cast()?),
        }
    };
    let adds = operation.starts_with("exact_add");
    let (timing, call, found) = if !adds && case.flag("waiting") {
        let (timing, found) = time_waiting(bench, case, |call| {
            let (left, right) = views(call);
            Ok(match operation {
                "dot" => gpu.dot(left, right)?.value(),
                "exact_dot" => gpu.exact_dot(left.cast()?, right.cast()?)?.value(),
                "exact_sum" => gpu.exact_sum(left)?.value(),
                _ => gpu.exact_sum_squares(left.cast()?)?.value(),
            })
        })?;
        (timing, 0, found)
    } else {
        let (timing, call) =
            time(bench, case, |call| queue(call, output.view_mut(), state.view_mut()))?;
        let mut found = gpu.download(&output)?[0];
        if adds {
            state.view_mut().fill_bytes(0)?;
            queue(call, output.view_mut(), state.view_mut())?;
            let sum = gpu.download(&state)?[0];
            found =
                Number::near(if size_of::<T>() == 8 { sum.to_f64() } else { sum.to_f32().into() });
        }
        (timing, call, found.value())
    };
    bench.check(|| {
        let (left, right) = (pool.values(inputs * call), pool.values(inputs * call + inputs - 1));
        let term = |i: usize| left[i].real() * if product { right[i].real() } else { 1.0 };
        if operation == "dot" {
            return Ok(summary(n, term).agrees_as_dot::<T>(found));
        }
        let chunk = |start: usize| reference::exact_sum((start..n.min(start + CHUNK)).map(term));
        let sum = (0..n).into_par_iter().step_by(CHUNK).map(chunk).sum();
        Ok(found == reference::nearest::<T::Sum>(&sum).value())
    })?;
    Ok(timing.moving(inputs * n * size_of::<T>()))
}
