//! Narrow layers of ordinary geometry, from patches in shared memory.

mod banded;
mod columns;
mod cost;
mod gradient;
mod patch;

pub(super) use banded::Banded;
pub(super) use columns::Columns;
pub(super) use gradient::Teams;
use warpsmith_kernels::conv::narrow::{MAX_THREADS, QUAD};
use warpsmith_kernels::conv::scalar::ladder::Side;
use warpsmith_std::warp;

use super::{Method, Options, Shape};

const MAX_WARPS: u32 = MAX_THREADS / warp::SIZE;

/// The fewest columns of a tile that is not a whole row. Fewer would read and write parts of sectors.
const NARROWEST: u32 = 16;

/// The most channels or filters of a narrow group. Tiles are far quicker on wider ones, so those are not estimated.
const WIDEST: usize = 32;

/// Whether these kernels are worth an estimate. A window's patch is then small, and every count far from 2^31.
pub(super) fn suits(shape: &Shape, options: Options) -> bool {
    let is_narrow = shape.channels.min(shape.filters) / shape.groups <= WIDEST;
    let sides = [shape.image, shape.output()];
    let sizes = [shape.filter_len(), shape.channels, shape.filters, shape.batch];
    (is_narrow || options.method == Some(Method::Scalar))
        && shape.batch > 0
        && sides.iter().all(|[height, width]| height * width < 1 << 24)
        && sizes.iter().all(|&size| size < 1 << 20)
        && shape.padding.as_flattened().iter().all(|&zeros| zeros < 32)
        && (0..2).all(|i| shape.stride[i] <= 4 && shape.window[i] * shape.dilation[i] <= 64)
}

/// The lengths, at most `most`, that cut `len` into pieces with little left over.
fn cuts(len: u32, most: u32) -> impl Iterator<Item = u32> + Clone {
    (1..=most.min(len)).filter(move |&piece| len.div_ceil(len.div_ceil(piece)) == piece)
}

/// The [`cuts`] of a row of `len`, in whole quads unless it stays whole.
fn widths(len: u32, most: u32) -> impl Iterator<Item = u32> {
    let widths = cuts(len.div_ceil(QUAD), most / QUAD).map(move |quads| len.min(quads * QUAD));
    widths.filter(move |&width| width >= len.min(NARROWEST))
}

/// The divisors of `len`, up to `most`.
fn divisors(len: u32, most: u32) -> impl Iterator<Item = u32> {
    (1..=most).filter(move |&it| len.is_multiple_of(it))
}

/// The first and the last pixel that the first so many `outputs` read.
fn span(side: &Side, outputs: u32) -> [i32; 2] {
    let (first, spread) = (-(side.before as i32), side.spread.get() as i32);
    let last = first + ((outputs - 1) * side.stride + (side.taps - 1) * side.dilation) as i32;
    [-(-first).div_euclid(spread), last.div_euclid(spread)]
}

/// The one of `all` that should take the fewest clocks.
fn quickest<K>(all: impl Iterator<Item = K>, clocks: impl Fn(&K) -> f64) -> Option<K> {
    all.min_by(|a, b| clocks(a).total_cmp(&clocks(b)))
}
