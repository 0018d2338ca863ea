//! Reductions. docs/reduce.md has the grammar of the cases.

#[path = "../../../tests/reduce/calls.rs"]
mod calls;
mod cases;
mod pool;
#[path = "../../../tests/reduce/reference.rs"]
mod reference;

use std::fmt::Debug;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use calls::{Calls, Shape};
pub use cases::DEFAULTS;
use pool::{CHUNK, Pool};
use rayon::prelude::*;
use reference::{Number, Summary};
use warpsmith::reduce::Float;
use warpsmith::{bf16, f16};

use crate::{Bench, Case, Timing};

const PRODUCTS: [&str; 3] = ["dot", "exact_dot", "exact_sum_squares"];
const LISTS: [&str; 4] = ["sum_many", "norm_many", "max_abs_many", "scale_many"];

pub fn run(bench: &Bench, case: &Case) -> Result<Option<Timing>> {
    let name = case.operation();
    let floats_only = name == "exact_sum" || PRODUCTS.contains(&name) || LISTS.contains(&name);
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

/// Segments of `len`, or with that mean and a heavy tail, until they fill `n`.
fn offsets(n: usize, len: usize, uneven: bool) -> Vec<usize> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut next = || {
        if uneven {
            (len as f64 / 3.0 * (1.0 - rng.f64()).powf(-2.0 / 3.0)).ceil() as usize
        } else {
            len
        }
    };
    std::iter::successors(Some(0), |&start| (start < n).then(|| n.min(start + next()))).collect()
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
            let offsets = offsets(n, case.number("len")?.max(1), case.flag("uneven"));
            plan = (gpu.segments(&offsets, n)?, offsets);
            Shape::Segments(&plan.1, &plan.0)
        }
        _ => Shape::Whole(n),
    };
    let waits = kind.is_empty() && case.flag("wait");
    ensure!(!waits || case.flag("stream"), "a graph cannot wait: add `/stream`");

    let (pool, width) = (pool::<T>(bench, case, n, 1)?, T::result_bytes(operation));
    let (mut output, mut last, mut answer) = (bench.poisoned(shape.outputs() * width)?, 0, None);
    let timing = bench.time(case, |call| {
        last = call;
        match waits {
            true => T::wait(gpu, operation, pool.view(call)).map(|found| answer = Some(found)),
            false => T::queue(gpu, operation, pool.view(call), shape, output.view_mut()),
        }
    })?;
    let (values, results) = (pool.values(last), gpu.download(&output)?);
    let wrong = results.par_chunks(width).enumerate().position_any(|(i, bytes)| {
        let ((range, step), found) =
            (shape.run(i), answer.unwrap_or_else(|| T::result(operation, bytes)));
        !summary(range.len().div_ceil(step), |i| values[range.start + i * step])
            .agrees::<T>(operation, found)
    });
    ensure!(wrong.is_none(), "output {wrong:?} differs from the CPU's");
    let read = match shape {
        Shape::Rows([rows, cols, _]) | Shape::Cols([rows, cols, _]) => rows * cols,
        _ => n,
    };
    Ok(timing.moving(read * size_of::<T>() + results.len()))
}

fn of_floats<T: Float<Sum: Number + FromStr<Err: Debug>> + Number>(
    bench: &Bench,
    case: &Case,
) -> Result<Timing> {
    let (gpu, operation) = (&bench.gpu, case.operation());
    if LISTS.contains(&operation) {
        return list::<T>(bench, case);
    }
    ensure!(
        !operation.starts_with("exact_") || operation == "exact_sum" || size_of::<T>() == 4,
        "it is only for f32"
    );
    let (n, inputs) = (case.number("n")?, if operation.ends_with("dot") { 2 } else { 1 });
    let (pool, mut output, mut last) = (pool::<T>(bench, case, n, inputs)?, bench.poisoned(1)?, 0);
    let timing = bench.time(case, |call| {
        last = inputs * call;
        let (left, right, output) = (pool.view(last), pool.view(last + 1), output.view_mut());
        match operation {
            "dot" => gpu.dot_into(left, right, output),
            "exact_dot" => gpu.exact_dot_into(left.cast()?, right.cast()?, output.cast()?),
            "exact_sum" => gpu.exact_sum_into(left, output),
            _ => gpu.exact_sum_squares_into(left.cast()?, output.cast()?),
        }
    })?;
    let (left, right, found) =
        (pool.values(last), pool.values(last + inputs - 1), gpu.download(&output)?[0].value());
    let product = PRODUCTS.contains(&operation);
    let term = |i: usize| left[i].real() * if product { right[i].real() } else { 1.0 };
    let right = if operation == "dot" {
        summary(n, term).agrees_as_dot::<T>(found)
    } else {
        let chunk = |start: usize| reference::exact_sum((start..n.min(start + CHUNK)).map(term));
        found
            == reference::nearest::<T::Sum>(&(0..n).into_par_iter().step_by(CHUNK).map(chunk).sum())
                .value()
    };
    ensure!(right, "{found:?} differs from the CPU's");
    Ok(timing.moving(inputs * n * size_of::<T>()))
}

/// The sizes of ResNet-50's 161 parameter tensors.
fn resnet50() -> Vec<usize> {
    let (mut lens, mut channels) = (Vec::new(), 64);
    // A convolution's weights, and the scale and shift of its batch normalisation.
    let mut layer = |inputs: usize, filters: usize, side: usize| {
        lens.extend([filters * inputs * side * side, filters, filters])
    };
    layer(3, 64, 7);
    for (width, blocks) in [(64, 3), (128, 4), (256, 6), (512, 3)] {
        for block in 0..blocks {
            layer(channels, width, 1);
            layer(width, width, 3);
            layer(width, 4 * width, 1);
            if block == 0 {
                layer(channels, 4 * width, 1);
            }
            channels = 4 * width;
        }
    }
    [lens, vec![1000 * channels, 1000]].concat()
}

fn list<T: Float<Sum: Number> + Number>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, operation) = (&bench.gpu, case.operation());
    let offsets = match case.flag("resnet50") {
        true => resnet50()
            .iter()
            .fold(vec![0], |ends, len| [&ends[..], &[ends[ends.len() - 1] + len]].concat()),
        false => offsets(case.number("n")?, case.number("len")?.max(1), case.flag("uneven")),
    };
    let n = offsets[offsets.len() - 1];
    let pool = pool::<T>(bench, case, n, 1)?;
    let copy = |call| {
        let member = |ends: &[usize]| gpu.upload(&pool.values(call)[ends[0]..ends[1]]);
        gpu.list(offsets.windows(2).map(member).collect::<Result<Vec<_>, _>>()?)
    };
    let copies = if bench.timed { 4 } else { 1 };
    let mut lists = (0..copies).map(copy).collect::<Result<Vec<_>, _>>()?;
    let (mut sum, mut largest, mut last) = (bench.poisoned(1)?, bench.poisoned(1)?, 0);
    let factor = gpu.upload(&[Number::near(-1.0)])?;
    let timing = bench.time(case, |call| {
        last = call % copies;
        match operation {
            "sum_many" => gpu.sum_many_into(&lists[last], &mut sum),
            "norm_many" => gpu.norm_many_into(&lists[last], &mut sum),
            "max_abs_many" => gpu.max_abs_many_into(&lists[last], &mut largest),
            _ => gpu.scale_many_into(&mut lists[last], &factor),
        }
    })?;
    let values = pool.values(last);
    let (expected, bytes) = (summary(n, |i| values[i]), n * size_of::<T>());
    let right = match operation {
        "max_abs_many" => expected.agrees::<T>("max_abs", gpu.download(&largest)?[0].value()),
        "scale_many" => {
            // The signs have changed an unknown number of times, so change them once more.
            let before = gpu.sum_many(&lists[last])?.real();
            gpu.scale_many_into(&mut lists[last], &factor)?;
            gpu.sum_many(&lists[last])?.real() == -before
                && expected.agrees::<T>("norm", gpu.norm_many(&lists[last])?.value())
        }
        _ => expected
            .agrees::<T>(operation.trim_end_matches("_many"), gpu.download(&sum)?[0].value()),
    };
    ensure!(right, "the output differs from the CPU's");
    Ok(timing.moving(if operation == "scale_many" { 2 * bytes } else { bytes }))
}
