//! Convolution and its pieces as nested loops, and CSR matrices on the host.

#![allow(dead_code, reason = "tests, benchmarks and examples each use a part")]

use warpsmith::conv::{Csr, Element, Shape};
use warpsmith::{Gpu, bf16, f16};

/// An element that converts to and from `f64`.
pub trait Real: Element {
    /// The relative error of one rounding.
    const ROUNDING: f64;
    /// The same, for the type that it accumulates in.
    const SUM_ROUNDING: f64;

    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;

    /// The most that a sum of `terms` products may be off, if their absolute values add to `magnitude`.
    ///
    /// It allows as much again for the reference, and for `f16`'s subnormals.
    fn tolerance(terms: usize, magnitude: f64) -> f64 {
        let underflow = if size_of::<Self>() == 2 { 2_f64.powi(-24) } else { 0.0 };
        (2.0 * terms as f64 * Self::SUM_ROUNDING + Self::ROUNDING) * magnitude + underflow
    }
}

macro_rules! reals {
    ($($type:ident in $sum:ident: $from:expr;)*) => {$(
        impl Real for $type {
            const ROUNDING: f64 = 1.0 / (1_u64 << $type::MANTISSA_DIGITS) as f64;
            const SUM_ROUNDING: f64 = $sum::ROUNDING;

            fn from_f64(value: f64) -> Self {
                $from(value)
            }

            fn to_f64(self) -> f64 {
                self.into()
            }
        }
    )*};
}

reals! {
    f32 in f32: |value| value as f32;
    f64 in f64: std::convert::identity;
    f16 in f32: f16::from_f64;
    bf16 in f32: bf16::from_f64;
}

pub fn to_f64<T: Real>(values: &[T]) -> Vec<f64> {
    values.iter().map(|&value| value.to_f64()).collect()
}

/// `len` values in `-1..1`, each of which is zero with probability `zeros`.
pub fn random<T: Real>(rng: &mut fastrand::Rng, len: usize, zeros: f64) -> Vec<T> {
    let mut value = || if zeros > 0.0 && rng.f64() < zeros { 0.0 } else { 2.0 * rng.f64() - 1.0 };
    (0..len).map(|_| T::from_f64(value())).collect()
}

/// A CSR matrix on the host.
#[derive(Clone, Debug, PartialEq)]
pub struct HostCsr<T> {
    pub size: [usize; 2],
    pub offsets: Vec<u64>,
    pub columns: Vec<u32>,
    pub values: Vec<T>,
}

impl<T: Real> HostCsr<T> {
    /// The matrix whose rows have these columns and values.
    pub fn from_rows(width: usize, rows: impl Iterator<Item = Vec<(u32, T)>>) -> Self {
        let (mut offsets, mut entries) = (vec![0], Vec::new());
        for row in rows {
            entries.extend(row);
            offsets.push(entries.len() as u64);
        }
        let (columns, values) = entries.into_iter().unzip();
        Self { size: [offsets.len() - 1, width], offsets, columns, values }
    }

    /// The nonzeros of `dense`.
    pub fn from_dense([rows, width]: [usize; 2], dense: &[T]) -> Self {
        let row = |i: usize| {
            let entries = (0..).zip(dense[i * width..][..width].iter().copied());
            entries.filter(|(_, value)| value.to_f64() != 0.0).collect()
        };
        Self::from_rows(width, (0..rows).map(row))
    }

    /// Every element of `dense`, zeros too.
    pub fn full([rows, width]: [usize; 2], dense: &[T]) -> Self {
        let row = |i: usize| (0..).zip(dense[i * width..][..width].iter().copied()).collect();
        Self::from_rows(width, (0..rows).map(row))
    }

    /// The columns and values of row `i`.
    pub fn row(&self, i: usize) -> impl Iterator<Item = (u32, T)> {
        (self.offsets[i] as usize..self.offsets[i + 1] as usize)
            .map(|j| (self.columns[j], self.values[j]))
    }

    /// The dense matrix, with duplicates added.
    pub fn to_dense(&self) -> Vec<T> {
        let [rows, width] = self.size;
        let mut dense = vec![0.0; rows * width];
        for i in 0..rows {
            self.row(i).for_each(|(j, value)| dense[i * width + j as usize] += value.to_f64());
        }
        dense.into_iter().map(T::from_f64).collect()
    }

    pub fn upload(&self, gpu: &Gpu) -> warpsmith::Result<Csr<T>> {
        gpu.upload_csr(self.size, &self.offsets, &self.columns, &self.values)
    }

    pub fn download(gpu: &Gpu, matrix: &Csr<T>) -> warpsmith::Result<Self> {
        Ok(Self {
            size: matrix.size(),
            offsets: gpu.download(matrix.offsets())?,
            columns: gpu.download(matrix.columns())?,
            values: gpu.download(matrix.values())?,
        })
    }
}

/// The index of the pixel that tap `[r, s]` of output `[p, q]` reads in channel `c` of image `n`.
pub fn pixel(
    shape: &Shape,
    [n, c]: [usize; 2],
    output: [usize; 2],
    tap: [usize; 2],
) -> Option<usize> {
    let along = |axis: usize| {
        let padded = output[axis] * shape.stride[axis] + tap[axis] * shape.dilation[axis];
        padded.checked_sub(shape.padding[axis][0]).filter(|&pixel| pixel < shape.image[axis])
    };
    Some(((n * shape.channels + c) * shape.image[0] + along(0)?) * shape.image[1] + along(1)?)
}

/// For each entry of one row of the im2col matrix, the pixel that it holds.
pub fn matrix_row(shape: &Shape, row: usize) -> impl Iterator<Item = Option<usize>> {
    let ([r, s], [p, q]) = (shape.window, shape.output());
    let (c, tap) = (row / (r * s), [row / s % r, row % s]);
    (0..shape.batch).flat_map(move |n| {
        (0..p).flat_map(move |y| (0..q).map(move |x| pixel(shape, [n, c], [y, x], tap)))
    })
}

pub fn im2col<T: Real>(shape: &Shape, images: &[T]) -> Vec<T> {
    let pixels = (0..shape.matrix_size()[0]).flat_map(|row| matrix_row(shape, row));
    pixels.map(|pixel| pixel.map_or(T::zeroed(), |i| images[i])).collect()
}

/// `[a, b, run]` as `[b, a, run]`.
pub fn swap_axes<T: Copy>(values: &[T], [a, b, run]: [usize; 3]) -> Vec<T> {
    let runs = (0..b).flat_map(|j| (0..a).map(move |i| &values[(i * b + j) * run..][..run]));
    runs.flatten().copied().collect()
}

/// An exact result, near enough, and the sum of its terms' absolute values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub value: f64,
    pub magnitude: f64,
    pub terms: usize,
}

impl Sum {
    pub fn add(&mut self, term: f64) {
        self.value += term;
        self.magnitude += term.abs();
        self.terms += 1;
    }

    /// Allows for `f32` products that are off by about 2^-19 at worst, or by 2^-10 in `tf32`.
    pub fn on_tensor_cores<T: Real>(&mut self, tf32: bool) {
        if size_of::<T>() == 4 {
            self.terms += if tf32 { 1 << 13 } else { 1 << 4 };
        }
    }

    /// Whether rounding explains `found`. A sum that is not finite admits only what is not finite.
    pub fn admits<T: Real>(&self, found: T) -> bool {
        let (found, epsilon) = (found.to_f64(), T::tolerance(self.terms, self.magnitude));
        match self.value.is_finite() {
            true => approx::abs_diff_eq!(found, self.value, epsilon = epsilon),
            false => !found.is_finite(),
        }
    }
}

/// Describes the first of `found` that its sum does not admit.
pub fn compare<T: Real>(found: &[T], sums: &[Sum]) -> Result<(), String> {
    if found.len() != sums.len() {
        return Err(format!("there are {} elements, not {}", found.len(), sums.len()));
    }
    let wrong = found.iter().zip(sums).position(|(&found, sum)| !sum.admits(found));
    wrong.map_or(Ok(()), |i| Err(format!("element {i} is {:?}, not {:?}", found[i], sums[i])))
}

/// Channel `c` of image `n`, as the sum of the entries of `matrix` that hold each pixel.
pub fn col2im_plane<T: Real>(shape: &Shape, matrix: &[T], [n, c]: [usize; 2]) -> Vec<Sum> {
    let ([r, s], [p, q]) = (shape.window, shape.output());
    let mut sums = vec![Sum::default(); shape.image.iter().product()];
    for tap in 0..r * s {
        let entries = &matrix[((c * r * s + tap) * shape.batch + n) * p * q..];
        for y in 0..p {
            for x in 0..q {
                if let Some(i) = pixel(shape, [0, 0], [y, x], [tap / s, tap % s]) {
                    sums[i].add(entries[y * q + x].to_f64());
                }
            }
        }
    }
    sums
}

/// Row `i` of `sparse` times `dense`, which has `width` columns.
pub fn product_row<T: Real>(sparse: &HostCsr<T>, i: usize, dense: &[T], width: usize) -> Vec<Sum> {
    let mut sums = vec![Sum::default(); width];
    for (column, weight) in sparse.row(i) {
        for (sum, value) in sums.iter_mut().zip(&dense[column as usize * width..]) {
            sum.add(weight.to_f64() * value.to_f64());
        }
    }
    sums
}

/// Output plane `k` of image `n`. Only the filter's stored entries take part.
pub fn conv2d_plane<T: Real>(
    shape: &Shape,
    images: &[T],
    filter: &HostCsr<T>,
    [n, k]: [usize; 2],
) -> Vec<Sum> {
    let ([r, s], [p, q]) = (shape.window, shape.output());
    let first_channel = k / (shape.filters / shape.groups) * (shape.channels / shape.groups);
    let mut sums = vec![Sum::default(); p * q];
    for (column, weight) in filter.row(k) {
        let column = column as usize;
        let (c, tap) = (first_channel + column / (r * s), [column / s % r, column % s]);
        for y in 0..p {
            for x in 0..q {
                let value = pixel(shape, [n, c], [y, x], tap).map_or(0.0, |i| images[i].to_f64());
                sums[y * q + x].add(weight.to_f64() * value);
            }
        }
    }
    sums
}

/// The whole output, `[N, K, P, Q]`.
pub fn conv2d<T: Real>(shape: &Shape, images: &[T], filter: &HostCsr<T>) -> Vec<Sum> {
    let planes = (0..shape.batch).flat_map(|n| (0..shape.filters).map(move |k| [n, k]));
    planes.flat_map(|plane| conv2d_plane(shape, images, filter, plane)).collect()
}

/// The gradient of plane `c` of image `n`, from the output's `gradient` and a dense `filter`.
pub fn data_gradient_plane<T: Real>(
    shape: &Shape,
    gradient: &[T],
    filter: &HostCsr<T>,
    [n, c]: [usize; 2],
) -> Vec<Sum> {
    let ([r, s], [p, q]) = (shape.window, shape.output());
    let (filters, channels) = (shape.filters / shape.groups, shape.channels / shape.groups);
    let mut sums = vec![Sum::default(); shape.image[0] * shape.image[1]];
    for k in (0..filters).map(|k| c / channels * filters + k) {
        let own = filter.row(k).filter(|entry| entry.0 as usize / (r * s) == c % channels);
        for (column, weight) in own {
            let (tap, weight) = (column as usize % (r * s), weight.to_f64());
            for output in 0..p * q {
                if let Some(i) = pixel(shape, [0, 0], [output / q, output % q], [tap / s, tap % s])
                {
                    sums[i]
                        .add(weight * gradient[(n * shape.filters + k) * p * q + output].to_f64());
                }
            }
        }
    }
    sums
}

pub fn data_gradient<T: Real>(shape: &Shape, gradient: &[T], filter: &HostCsr<T>) -> Vec<Sum> {
    let planes = (0..shape.batch).flat_map(|n| (0..shape.channels).map(move |c| [n, c]));
    planes.flat_map(|plane| data_gradient_plane(shape, gradient, filter, plane)).collect()
}

/// The gradient of element `index` of a dense filter.
pub fn weight_gradient<T: Real>(shape: &Shape, images: &[T], gradient: &[T], index: usize) -> Sum {
    let (width, plane) = (shape.filter_size()[1], shape.output()[0] * shape.output()[1]);
    let (k, mut sum) = (index / width, Sum::default());
    let row = k / (shape.filters / shape.groups) * width + index % width;
    for (i, pixel) in matrix_row(shape, row).enumerate() {
        let factor = gradient[(i / plane * shape.filters + k) * plane + i % plane].to_f64();
        sum.add(factor * pixel.map_or(0.0, |pixel| images[pixel].to_f64()));
    }
    sum
}

/// The gradient of filter `k`'s bias.
pub fn bias_gradient<T: Real>(shape: &Shape, gradient: &[T], k: usize) -> Sum {
    let (planes, mut sum) =
        (gradient.chunks(shape.output()[0] * shape.output()[1]), Sum::default());
    planes.skip(k).step_by(shape.filters).flatten().for_each(|value| sum.add(value.to_f64()));
    sum
}
