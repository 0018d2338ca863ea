//! Weaves the phases of a stride back into whole planes.

use warpsmith_std::prelude::*;

use super::WideDivisor;

/// Threads in a block.
pub const THREADS: u32 = 256;
/// Planes in which a thread moves the same pixel.
pub const PLANES: usize = 8;
/// The place of a row or column that is in no phase. Two of them add up without overflow.
pub const ABSENT: u64 = 1 << 62;

/// Sets pixel `(y, x)` of each plane of `target` to element `rows[y] + columns[x]` of that plane's
/// `pitch` elements of `source`, or to zero if there is no such element.
///
/// # Safety
/// `width` is the number of `columns`, and `pixels` is that times the `rows`. Both arrays hold `planes`.
#[kernel(threads = THREADS, for T in [u16, u32, u64])]
#[allow(clippy::too_many_arguments, reason = "half are arrays")]
pub unsafe fn interleave<T: Pod + Send + Sync>(
    planes: usize,
    pixels: WideDivisor,
    width: WideDivisor,
    pitch: usize,
    rows: Global<u64>,
    columns: Global<u64>,
    source: Global<T>,
    target: GlobalMut<T>,
) {
    let (stack, pixel) = pixels.div_rem(thread::index_1d());
    let ((y, x), first) = (width.div_rem(pixel), stack * PLANES);
    let (count, mut values) = (planes.saturating_sub(first).min(PLANES), [T::zeroed(); PLANES]);
    // SAFETY: the pixel is in a plane, and each access is to a plane that exists.
    unsafe {
        let place = (rows.read_unchecked(y) + columns.read_unchecked(x)) as usize;
        unroll!(for i in 0..PLANES => if i < count && place < pitch {
            values[i] = source.read_unchecked((first + i) * pitch + place);
        });
        unroll!(for i in 0..PLANES => if i < count {
            target.write_unchecked((first + i) * pixels.get() + pixel, values[i]);
        });
    }
}
