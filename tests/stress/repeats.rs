//! Every reduction gives the same bits, however often it runs.

use fastrand::Rng;
use warpsmith::bigint::Bn254Fr;
use warpsmith::reduce::Matrix;
use warpsmith::{Gpu, Pod, Result, U256, ViewMut};

use crate::common::gpu;
use crate::turn;

/// Queues `call` so many `times`, each into `len` poisoned elements of its own.
fn repeat<T: Pod>(
    (gpu, times): (&Gpu, usize),
    name: &str,
    len: usize,
    call: impl Fn(ViewMut<T>) -> Result<()>,
) -> Result<()> {
    let mut results = gpu.zeros(times * len)?;
    results.view_mut().fill_bytes(0xFF)?;
    (0..times).try_for_each(|i| call(results.slice_mut(i * len..(i + 1) * len)?))?;
    let bytes = gpu.download(results.view().cast::<u8>()?)?;
    let first = &bytes[..len * size_of::<T>()];
    assert!(
        first.chunks(size_of::<T>()).all(|it| it.iter().any(|&byte| byte != 0xFF)),
        "{name} left poison"
    );
    assert_eq!(bytes.chunks(first.len()).position(|other| other != first), None, "{name}");
    Ok(())
}

/// Inputs of `len` take several blocks. They are `f64` of many sizes, whose last bits show any other order.
fn repeat_all(on @ (gpu, _): (&Gpu, usize), len: usize) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let values: Vec<_> = (0..len).map(|_| (rng.f64() - 0.5) * 2_f64.powi(rng.i32(-9..9))).collect();
    let x = gpu.upload(&values)?;
    let (wide, tall) = (Matrix::new(&x, 2, len / 2)?, Matrix::new(&x, len / 4, 4)?);
    let segments = gpu.segments(&[0, 5, 300, len], len)?;
    macro_rules! shapes {
        ($($whole:ident $row:ident $col:ident $segment:ident;)*) => {$(
            repeat(on, stringify!($whole), 1, |out| gpu.$whole(&x, out))?;
            repeat(on, stringify!($row), 2, |out| gpu.$row(wide, out))?;
            repeat(on, stringify!($col), 4, |out| gpu.$col(tall, out))?;
            repeat(on, stringify!($segment), 3, |out| gpu.$segment(&x, &segments, out))?;
        )*};
    }
    shapes! {
        sum_into row_sum_into col_sum_into segment_sum_into;
        mean_into row_mean_into col_mean_into segment_mean_into;
        min_into row_min_into col_min_into segment_min_into;
        max_into row_max_into col_max_into segment_max_into;
        argmin_into row_argmin_into col_argmin_into segment_argmin_into;
        argmax_into row_argmax_into col_argmax_into segment_argmax_into;
        norm_into row_norm_into col_norm_into segment_norm_into;
        sum_squares_into row_sum_squares_into col_sum_squares_into segment_sum_squares_into;
        count_nonzero_into row_count_nonzero_into col_count_nonzero_into segment_count_nonzero_into;
    }

    let list = gpu.list([x.slice(..9)?, x.slice(9..)?])?;
    let y = gpu.upload(&values.iter().map(|&value| value as f32).collect::<Vec<_>>())?;
    let numbers = x.view().cast::<U256>()?;
    let mut elements = gpu.zeros(numbers.len())?;
    gpu.to_montgomery_into(Bn254Fr, numbers, &mut elements)?;
    macro_rules! wholes {
        ($($call:ident($($input:expr),*))*) => {$(
            repeat(on, stringify!($call), 1, |out| gpu.$call($($input,)* out))?;
        )*};
    }
    wholes! {
        any_into(&x) all_into(&x) dot_into(&x, &x)
        sum_many_into(&list) norm_many_into(&list) max_abs_many_into(&list)
        exact_sum_into(&x) exact_sum_squares_into(&y) exact_dot_into(&y, &y)
        u256_sum_into(numbers) u256_dot_into(numbers, numbers)
        field_sum_into(Bn254Fr, &elements) field_dot_into(Bn254Fr, &elements, &elements)
    }
    Ok(())
}

#[test]
fn every_reduction_repeats_its_bits() -> Result<()> {
    let _turn = turn();
    repeat_all((gpu(), 3), 20_000)
}

#[test]
#[ignore = "needs a GPU"]
fn every_reduction_repeats_its_bits_ten_thousand_times() -> Result<()> {
    let _turn = turn();
    repeat_all((&Gpu::new(0)?, 10_000), 300_000)
}
