//! Mean and variance in one pass, as an instance of warpsmith's reduction engine.

#![no_std]

use warpsmith_std::prelude::*;
use warpsmith_std::reduce::Reduction;

/// The result.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Moments {
    pub mean: f32,
    pub variance: f32,
}

/// What is known of some of the values.
///
/// Deviations are from their own mean, so a large mean does not drown a small variance.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Sample {
    count: f64,
    mean: f64,
    squared_deviations: f64,
}

/// The reduction, with its one setting.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct MeanAndVariance {
    /// The variance divides by the count less this: 0 for a whole population, 1 for a sample.
    pub correction: f64,
}

impl Reduction<f32> for MeanAndVariance {
    type State = Sample;
    type Output = Moments;
    const NEEDS_ITEMS: bool = true;

    fn identity(self) -> Sample {
        Sample::zeroed()
    }

    fn load(self, item: f32, _index: usize) -> Sample {
        Sample { count: 1.0, mean: item.into(), squared_deviations: 0.0 }
    }

    fn combine(self, left: Sample, right: Sample) -> Sample {
        let (count, gap) = (left.count + right.count, right.mean - left.mean);
        let shift = gap * (right.count / count.max(1.0));
        let between = gap * shift * left.count;
        let squared_deviations = left.squared_deviations + right.squared_deviations + between;
        Sample { count, mean: left.mean + shift, squared_deviations }
    }

    fn finish(self, all: Sample, _count: usize) -> Moments {
        let variance = all.squared_deviations / (all.count - self.correction);
        Moments { mean: all.mean as f32, variance: variance as f32 }
    }
}

warpsmith_std::reduction_kernels!(pub struct Kernels for [(MeanAndVariance, f32)]);
