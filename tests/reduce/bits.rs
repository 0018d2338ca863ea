//! For one operation and shape, the bits are always the same.
//!
//! The data are of very different sizes, and most cancel, so that a change of order shows in their sum.

use std::thread;

use warpsmith::reduce::Matrix;
use warpsmith::{Emulation, Gpu, Result};

use crate::calls::{Calls, Shape};
use crate::common::gpu;
use crate::reference::{Summary, Value};
use crate::{offsets_of, queued, random};

const LEN: usize = 70_001;

/// What the emulator and an H100 both give.
const PINNED: ([[u32; 6]; 3], [u64; 2]) = (
    [
        [0xA54A31B7, 0x661095BB, 0xCF291E3D, 0x98D5EDAE, 0x6C6FE69C, 0xFA786E09],
        [0x62A6A034, 0x4ABFBB63, 0x97B3FAD4, 0x8B21C6B9, 0x78EB485A, 0x6EB57BFC],
        [0xA6CE00A0, 0x41829BE6, 0x033CAFE1, 0x9BE17165, 0x2F5B9B1D, 0x8212C037],
    ],
    [0x414C8BEDF00C3CF8, 0x40DB7DDEBE1B8919],
);

/// An FNV-1a hash of the results of `operation` in each shape, with the data `skip` elements into a buffer.
fn fingerprints<T: Calls>(
    gpu: &Gpu,
    operation: &str,
    values: impl Fn(Shape) -> Vec<T>,
    skip: usize,
) -> Result<[u32; 6]> {
    let offsets = offsets_of(1, [5, 100, 0, 2000, 3000, 40_000, 33]);
    let segments = gpu.segments(&offsets, LEN)?;
    let shapes = [
        Shape::Whole(LEN),
        Shape::Rows([300, 20, 20]),
        Shape::Rows([20, 500, 501]),
        Shape::Rows([2, 35_000, 35_000]),
        Shape::Cols([3000, 20, 20]),
        Shape::Segments(&offsets, &segments),
    ];
    let mut hashes = [0x811C_9DC5; 6];
    for (hash, shape) in hashes.iter_mut().zip(shapes) {
        let buffer = gpu.upload(&[vec![T::near(1.0); skip], values(shape)].concat())?;
        for byte in queued(gpu, operation, buffer.slice(skip..)?, shape)? {
            *hash = (*hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        }
    }
    Ok(hashes)
}

/// Values that cancel within each run of `shape`, so that a sum is nothing but its rounding errors.
fn cancelling<T: Calls>(shape: Shape) -> Vec<T> {
    let len = if let Shape::Whole(len) = shape { len } else { LEN };
    let (mut values, mut rng) = (random::<T>(len, 40), fastrand::Rng::with_seed(1));
    for (range, step) in (0..shape.outputs()).map(|i| shape.run(i)) {
        let mut places: Vec<_> = range.step_by(step).collect();
        rng.shuffle(&mut places);
        for pair in places.chunks(2) {
            values[pair[0]] = T::near(pair.get(1).map_or(0.0, |&other| -values[other].real()));
        }
    }
    values
}

fn doubles(_: Shape) -> Vec<f64> {
    random(LEN, 10)
}

#[test]
fn every_device_gives_these_bits() -> Result<()> {
    let input = gpu().upload(&doubles(Shape::Whole(LEN)))?;
    let list = gpu().list([input.slice(50_000..)?, input.slice(3..50_000)?])?;
    let shapes = [
        fingerprints(gpu(), "sum", doubles, 0)?,
        fingerprints(gpu(), "norm", doubles, 0)?,
        fingerprints(gpu(), "mean", cancelling::<f32>, 0)?,
    ];
    let others = [gpu().dot(input.slice(1..)?, input.slice(..LEN - 1)?)?, gpu().sum_many(&list)?];
    assert_eq!((shapes, others.map(f64::to_bits)), PINNED);
    Ok(())
}

#[test]
fn the_data_show_a_change_of_order_in_every_shape() -> Result<()> {
    fn check<T: Calls>(values: fn(Shape) -> Vec<T>) -> Result<()> {
        let reversed = |shape: Shape| {
            let mut values = values(shape);
            for (range, step) in (0..shape.outputs()).map(|i| shape.run(i)) {
                let places: Vec<_> = range.step_by(step).collect();
                let ends = places.iter().zip(places.iter().rev()).take(places.len() / 2);
                ends.for_each(|(&front, &back)| values.swap(front, back));
            }
            values
        };
        let before = fingerprints(gpu(), "sum", values, 0)?;
        let after = fingerprints(gpu(), "sum", reversed, 0)?;
        assert!(before.iter().zip(&after).all(|(old, new)| old != new), "{before:x?} {after:x?}");
        Ok(())
    }
    check(cancelling::<f64>)?;
    check(cancelling::<f32>)?;
    check(cancelling::<warpsmith::bf16>)
}

#[test]
fn the_address_does_not_matter() -> Result<()> {
    fn check<T: Calls>(values: fn(Shape) -> Vec<T>, skips: &[usize]) -> Result<()> {
        let expected = fingerprints(gpu(), "sum", values, 0)?;
        for &skip in skips {
            assert_eq!(fingerprints(gpu(), "sum", values, skip)?, expected, "{skip} elements in");
        }
        Ok(())
    }
    check(cancelling::<f64>, &[1, 2])?;
    check(cancelling::<f32>, &[1, 2, 3])?;
    check(cancelling::<warpsmith::bf16>, &[1, 2, 7])
}

#[test]
fn the_grid_the_stream_and_the_schedule_do_not_matter() -> Result<()> {
    let expected = fingerprints(gpu(), "sum", cancelling::<f64>, 0)?;
    let emulator = |seed| Gpu::emulated_with(Emulation { seed, ..Emulation::default() });
    let sized = |count| gpu().with_multiprocessors(count);
    for other in [sized(1), sized(1000), gpu().new_stream()?, emulator(1), emulator(2)] {
        assert_eq!(fingerprints(&other, "sum", cancelling::<f64>, 0)?, expected);
    }
    Ok(())
}

#[test]
fn an_array_of_more_than_one_wave_of_blocks_gives_the_same_bits() -> Result<()> {
    let values = cancelling::<f64>(Shape::Whole(1_700_001));
    let sum = |gpu: Gpu, skip: usize| {
        gpu.sum(gpu.upload(&[&values[..skip], &values].concat())?.slice(skip..)?)
    };
    let expected = sum(Gpu::emulated_with(Emulation { seed: 3, ..Emulation::default() }), 0)?;
    assert!(Summary::of(values.iter().copied()).agrees::<f64>("sum", Value::Real(expected)));
    assert_eq!(sum(gpu().with_multiprocessors(1), 1)?, expected);
    Ok(())
}

#[test]
fn a_row_does_not_depend_on_how_many_there_are() -> Result<()> {
    let input = gpu().upload(&random::<f64>(LEN, 10))?;
    for (rows, cols) in [(900, 7), (70, 100), (9, 1000), (3, 20_000)] {
        let sums = |first: usize, rows| {
            gpu().download(&gpu().row_sum(Matrix::strided(
                input.slice(first * cols..)?,
                rows,
                cols,
                cols,
            )?)?)
        };
        assert_eq!(sums(0, rows)?[2..3], sums(2, 1)?);
    }
    Ok(())
}

#[test]
fn the_stride_does_not_matter() -> Result<()> {
    for [rows, cols] in [[300, 7], [9000, 1], [2500, 3], [20, 301], [400, 45]] {
        let values = random::<f64>(rows * cols, 10);
        let sums = |stride: usize| -> Result<_> {
            let pad = |row: &[f64]| [row, &vec![f64::NAN; stride - cols]].concat();
            let input = gpu().upload(&values.chunks(cols).flat_map(pad).collect::<Vec<_>>())?;
            let matrix = Matrix::strided(&input, rows, cols, stride)?;
            Ok([gpu().download(&gpu().row_sum(matrix)?)?, gpu().download(&gpu().col_sum(matrix)?)?])
        };
        let expected = sums(cols)?;
        for gap in [1, 4, 9] {
            assert_eq!(sums(cols + gap)?, expected, "{rows} x {cols}, gap {gap}");
        }
    }
    Ok(())
}

#[test]
fn a_segment_does_not_depend_on_its_neighbours() -> Result<()> {
    let input = gpu().upload(&random::<f64>(LEN, 10))?;
    let offsets =
        offsets_of(0, [1, 2, 3, 4, 5, 8, 17, 32, 33, 60, 64, 65, 128, 1500, 3000, 40_000]);
    let sums = |offsets: &[usize]| {
        gpu().download(&gpu().segment_sum(&input, &gpu().segments(offsets, LEN)?)?)
    };
    let alone: Vec<_> = offsets.windows(2).map(sums).collect::<Result<_>>()?;
    assert_eq!(sums(&offsets)?, alone.concat());
    Ok(())
}

#[test]
fn a_graph_replays_every_shape_on_new_data() -> Result<()> {
    let gpu = gpu().new_stream()?;
    let (mut input, segments) =
        (gpu.zeros::<f32>(60_000)?, gpu.segments(&[0, 10, 60_000], 60_000)?);
    let mut outputs = gpu.zeros::<f32>(9)?;
    let work = || {
        let matrix = Matrix::new(&input, 20_000, 3)?;
        gpu.sum_into(&input, outputs.slice_mut(0..1)?)?;
        gpu.exact_sum_into(&input, outputs.slice_mut(1..2)?)?;
        gpu.row_sum_into(Matrix::new(&input, 2, 30_000)?, outputs.slice_mut(2..4)?)?;
        gpu.col_sum_into(matrix, outputs.slice_mut(4..7)?)?;
        gpu.segment_sum_into(&input, &segments, outputs.slice_mut(7..9)?)
    };
    // SAFETY: the stream is this test's own, `work` only queues, and all it uses outlives the graph.
    let graph = unsafe { gpu.capture(work) }?;
    for value in [1.0, 2.0] {
        gpu.upload_to(&vec![value; 60_000], &mut input)?;
        graph.launch()?;
        let counts = [6e4, 6e4, 3e4, 3e4, 2e4, 2e4, 2e4, 10.0, 59_990.0];
        assert_eq!(gpu.download(&outputs)?, counts.map(|count| count * value));
    }
    Ok(())
}

#[test]
fn threads_on_one_stream_and_on_several_do_not_disturb_one_another() -> Result<()> {
    let sum_often = |gpu: Gpu, value: f32| {
        let input = gpu.upload(&vec![value; 40_000])?;
        (0..8).try_for_each(|_| gpu.sum(&input).map(|sum| assert_eq!(sum, 40_000.0 * value)))
    };
    let streams = [gpu().clone(), gpu().clone(), gpu().new_stream()?, gpu().new_stream()?];
    thread::scope(|scope| {
        let spawn = |(gpu, value)| scope.spawn(move || sum_often(gpu, value));
        let threads: Vec<_> = streams.into_iter().zip([1.0, 2.0, 3.0, 4.0]).map(spawn).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}
