//! Puts each pixel's channels in units, so that tiles can [copy](super::copied) any window.

use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;

use super::precision::{Precision, UNIT};
use crate::conv::WideDivisor;

/// Threads in a block of [`block_channels`].
pub const BLOCK_THREADS: u32 = 256;

/// An array of groups of planes, as [`block_channels`] takes it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Planes {
    /// The pixels in a plane.
    pub pixels: WideDivisor,
    /// The units that a group's channels take.
    pub units: WideDivisor,
    /// Those channels.
    pub channels: usize,
    /// The units of all pixels, groups and images.
    pub len: usize,
}

/// Copies two arrays from `[groups, channels, pixels]` to `[groups, units, pixels, 8]`, one after the other.
///
/// Channels past a group's end become zeros.
///
/// # Safety
/// The arrays fit their planes. `blocks` has room for both, and is aligned.
#[kernel(threads = BLOCK_THREADS)]
pub unsafe fn block_channels(
    first_planes: Planes,
    second_planes: Planes,
    first: Global<u16>,
    second: Global<u16>,
    blocks: GlobalMut<Row>,
) {
    let index = thread::index_1d();
    let copy = |planes: &Planes, array: Global<u16>, own: usize| {
        let (unit, pixel) = planes.pixels.div_rem(own);
        let (group, unit) = planes.units.div_rem(unit);
        let (channel, pixels) = (unit * UNIT, planes.pixels.get());
        let from = (group * planes.channels + channel) * pixels + pixel;
        // SAFETY: it reads channels of the group, and `blocks` has the row.
        unsafe {
            let words = array.read_strided(from, pixels as u32, (planes.channels - channel) as i32);
            blocks.write_vector_unchecked(index, [f16::encode(words)[0]]);
        }
    };
    if index < first_planes.len {
        copy(&first_planes, first, index);
    } else if index < blocks.len() {
        copy(&second_planes, second, index - first_planes.len);
    }
}
