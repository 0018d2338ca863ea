//! Calls on lists of buffers.

use anyhow::Result;
use warpsmith::reduce::Float;

use super::reference::Number;
use super::{offsets, pool, summary, time, time_waiting};
use crate::{Bench, Case, Timing};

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

pub fn run<T: Float<Sum: Number> + Number>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, operation) = (&bench.gpu, case.operation());
    let offsets = match case.flag("resnet50") {
        true => resnet50()
            .iter()
            .fold(vec![0], |ends, len| [&ends[..], &[ends[ends.len() - 1] + len]].concat()),
        false => offsets(case)?,
    };
    let n = offsets[offsets.len() - 1];
    let pool = pool::<T>(bench, case, n, 1)?;
    let copy = |call| {
        let member = |ends: &[usize]| {
            let mut member = gpu.zeros(ends[1] - ends[0])?;
            gpu.copy_into(pool.view(call).slice(ends[0]..ends[1])?, &mut member).map(|()| member)
        };
        gpu.list(offsets.windows(2).map(member).collect::<Result<Vec<_>, _>>()?)
    };
    let copies = if bench.timed { 4 } else { 1 };
    let mut lists = (0..copies).map(copy).collect::<Result<Vec<_>, _>>()?;
    let (writes, bytes) = (matches!(operation, "scale_many" | "clip_norm"), n * size_of::<T>());
    let agrees = |call, operation: &str, found| {
        let values = pool.values(call);
        summary(n, |i| values[i]).agrees::<T>(operation.trim_end_matches("_many"), found)
    };

    if !writes && case.flag("waiting") {
        let (timing, found) = time_waiting(bench, case, |call| match operation {
            "sum_many" => gpu.sum_many(&lists[call % copies]).map(Number::value),
            "norm_many" => gpu.norm_many(&lists[call % copies]).map(Number::value),
            _ => gpu.max_abs_many(&lists[call % copies]).map(Number::value),
        })?;
        bench.check(|| Ok(agrees(0, operation, found)))?;
        return Ok(timing.moving(bytes));
    }

    let (mut sum, mut largest) = (bench.poisoned(1)?, bench.poisoned(1)?);
    let factor = gpu.upload(&[Number::near(-1.0)])?;
    let (timing, call) = time(bench, case, |call| {
        let list = &mut lists[call % copies];
        match operation {
            "sum_many" => gpu.sum_many_into(list, &mut sum),
            "norm_many" => gpu.norm_many_into(list, &mut sum),
            "max_abs_many" => gpu.max_abs_many_into(list, &mut largest),
            // A lower limit would scale the list in the first call only. `scale_many` times that.
            "clip_norm" => gpu.clip_norm_into(list, f64::MAX, &mut sum),
            _ => gpu.scale_many_into(list, &factor),
        }
    })?;
    let (call, list) = (call % copies, &mut lists[call % copies]);
    bench.check(|| {
        Ok(match operation {
            "max_abs_many" => agrees(call, operation, gpu.download(&largest)?[0].value()),
            "clip_norm" => agrees(call, "norm", gpu.download(&sum)?[0].value()),
            "scale_many" => {
                // The signs have changed an unknown number of times, so change them once more.
                let before = gpu.sum_many(list)?.real();
                gpu.scale_many_into(list, &factor)?;
                gpu.sum_many(list)?.real() == -before
                    && agrees(call, "norm", gpu.norm_many(list)?.value())
            }
            _ => agrees(call, operation, gpu.download(&sum)?[0].value()),
        })
    })?;
    Ok(timing.moving(if operation == "scale_many" { 2 * bytes } else { bytes }))
}
