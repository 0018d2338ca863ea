//! The planes, tiles and patches of a layer.

use warpsmith_kernels::conv::Divisor;
use warpsmith_kernels::conv::narrow::patch::{Patch, Planes, Tiles};
use warpsmith_kernels::conv::narrow::{LINES, QUAD};
use warpsmith_kernels::conv::scalar::ladder::Ladders;
use warpsmith_std::memory::VECTOR_BYTES;
use warpsmith_std::{Zeroable, warp};

pub fn planes(batch: usize, channels: usize, [height, width]: [usize; 2]) -> Planes {
    let [batch, channels, height, width] = [batch, channels, height, width].map(|it| it as u32);
    Planes { batch, channels, height, width, pitch: width, skew: 0, len: height * width }
}

/// The source's planes, and the target's.
pub fn of_ladders(&Ladders { y, x, batch, groups, channels, rows, .. }: &Ladders) -> [Planes; 2] {
    [(channels, [y.pixels, x.pixels]), (rows, [y.outputs.get(), x.outputs.get()])].map(
        |(each, sides)| planes(batch, (groups * each.get()) as usize, sides.map(|it| it as usize)),
    )
}

/// `planes` of one row, folded to fill a single row of `tiles`.
pub fn folded(planes: Planes, tiles: &Tiles) -> Planes {
    Planes { height: tiles.height, pitch: 0, skew: tiles.across.get() * tiles.width, ..planes }
}

/// Cuts planes of `size` into tiles of so many images, rows and columns.
pub fn tiles(size: [u32; 2], [images, height, width]: [u32; 3]) -> Tiles {
    let [down, across] = [size[0].div_ceil(height), size[1].div_ceil(width)].map(Divisor::new);
    Tiles { across, down, images, height, width }
}

/// The tiles of `batch` images.
pub fn count(tiles: &Tiles, batch: u32) -> usize {
    batch.div_ceil(tiles.images) as usize * (tiles.down.get() * tiles.across.get()) as usize
}

/// A patch of so many `channels` that starts so far above and before its tile, and has so many lines and columns `more`.
///
/// It starts a quad earlier if that allows wider copies. It is ready for an aligned array, and a block of so many `warps`.
pub fn around<T>(
    planes: Planes,
    tiles: &Tiles,
    [above, before]: [i32; 2],
    more: [u32; 2],
    [channels, warps]: [u32; 2],
) -> Patch {
    let whole = (VECTOR_BYTES / size_of::<T>()).max(QUAD as usize) as u32;
    let apart = if tiles.across.get() > 1 { tiles.width } else { 0 };
    let is_wide =
        (planes.width | planes.skew | apart).is_multiple_of(whole) && before % QUAD as i32 == 0;
    let (unit, extra) =
        if is_wide { (whole, (-before).rem_euclid(whole as i32)) } else { (QUAD, 0) };
    let (lines, pitch) =
        (tiles.height + more[0], (tiles.width + more[1] + extra as u32).next_multiple_of(unit));
    let before = before + extra;
    let patch = Patch {
        planes,
        channels,
        images: Divisor::new(tiles.images),
        lines,
        pitch,
        // Lanes read 4 quads each of 4 channels at once, which this puts in different banks.
        spacing: ((tiles.images * lines * pitch).div_ceil(4 * QUAD) | 1) * 4 * QUAD,
        above: above as u32,
        before: before as u32,
        bytes: unit * size_of::<T>() as u32,
        ..Zeroable::zeroed()
    };
    at::<T>(patch, planes.batch, 0, warps)
}

/// `patch`, with the widest copies that suit an array of `batch` images at `address`.
pub fn at<T>(patch: Patch, batch: u32, address: u64, warps: u32) -> Patch {
    let (size, planes) = (size_of::<T>() as u32, Planes { batch, ..patch.planes });
    let edges = (planes.width | patch.before).wrapping_mul(size) | patch.bytes;
    let bytes = 1 << (edges | address as u32 | VECTOR_BYTES as u32).trailing_zeros();
    let copies = patch.pitch * size / bytes;
    let crew =
        (warps * warp::SIZE / (copies * patch.images.get() * patch.channels)).clamp(1, patch.lines);
    Patch { planes, bytes, copies: Divisor::new(copies), crew: Divisor::new(crew), ..patch }
}

/// The places of lines that lie `pitch` apart.
pub fn lines(pitch: u32) -> [u32; LINES] {
    std::array::from_fn(|i| i as u32 * pitch)
}
