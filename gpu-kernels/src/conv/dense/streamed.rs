//! A sweep's product from pixels that *stream* into shared memory as they are, several stages ahead.
//!
//! That takes elements of 4 or 8 bytes, which can be copied one at a time. The product is transposed:
//! each warp reads 16 columns into registers, encodes them there, and multiplies them by all the rows.

use core::ops::Range;

use bytemuck::cast;
use warpsmith_std::memory::BulkCopies;
use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup::{self, Format, Lines};

use super::precision::{Fragment, Precision, UNIT};
use super::sweep::{Sweep, Window};
use super::tile::{Stage, Sums, skip};
use super::tiling::{Gather, Tiling};

/// The pixels from one depth to the next. The padding gives each of a fragment's four depths its own banks.
const fn pitch<P: Precision, S: Tiling>() -> usize {
    S::COLUMNS + 32 / size_of::<P::Element>()
}

/// The rows of a buffer: a stage's weights, and then its pixels.
pub(super) const fn buffer_rows<P: Precision, S: Tiling>() -> usize {
    let pixels = Stage::<P, S>::DEPTH * pitch::<P, S>() * size_of::<P::Element>();
    Stage::<P, S>::PLANES * S::ROWS + pixels / size_of::<Row>()
}

/// The stages in shared memory, 3 or 4, of which all but one are on their way.
const fn buffers<S: Tiling>() -> u32 {
    if let Gather::Streams(buffers) = S::GATHER { buffers as u32 } else { 1 }
}

/// The products over `stages` of the `packed` weights, and the columns from position `first` on.
///
/// # Safety
/// The block has [`Stage::SHARED_BYTES`]. `packed` has those stages, and `source` fits `sweep`. If it
/// copies `vectors`, the positions are the pixels, and each plane is aligned for them. None of the `copies` is on its way.
#[inline(always)]
pub(super) unsafe fn product<P: Precision, S: Tiling>(
    sweep: &Sweep,
    (packed, copies): (Global<Row>, &mut BulkCopies),
    (source, vectors): (Global<P::Element>, bool),
    (group, first): (u32, usize),
    stages: Range<u32>,
) -> Sums<P> {
    let (rank, width) = (block::rank() as usize, size_of::<Row>() / size_of::<P::Element>());
    let column = if vectors { rank * width } else { rank } % S::COLUMNS;
    let mut window = sweep.window(group, first + column);
    window.channels = if first + column < sweep.positions { window.channels } else { 0 };
    let (weight_rows, ahead) = (Stage::<P, S>::PLANES * S::ROWS, buffers::<S>() - 1);
    let mut sums: Sums<P> = Zeroable::zeroed();
    // SAFETY: a barrier lies between the reads of each buffer and the writes to it, both ways.
    unsafe {
        let buffer = |stage: u32| {
            let first = ((stage - stages.start) % buffers::<S>()) as usize * buffer_rows::<P, S>();
            let weights = Stage::<P, S>::at(first, S::ROWS);
            // A cast would test the alignment, which rows have.
            let pixels = skip(weights.rows, weight_rows).address();
            (weights, Shared::from_raw_parts(pixels, Stage::<P, S>::DEPTH * pitch::<P, S>()))
        };
        for next in stages.start..stages.end + ahead {
            warpsmith_std::keep_rolled();
            let ready = next >= stages.start + ahead;
            let (weights, pixels) = buffer(if ready { next - ahead } else { next });
            if ready {
                match ahead {
                    2 => memory::wait_for_copies::<1>(),
                    _ => memory::wait_for_copies::<2>(),
                }
                copies.wait();
                block::sync_threads();
                if const { P::FORMAT.is_some() } {
                    by_warpgroups(weights, pixels, &mut sums);
                }
            }
            if next < stages.end {
                let ((weights, pixels), first) = (buffer(next), next as usize * weight_rows);
                copies.begin(weights.rows, packed.slice_unchecked(first..first + weight_rows));
                match vectors {
                    true => copy_vectors::<P, S>(skip(pixels, column), sweep, source, window, next),
                    false => {
                        copy_scalars::<P, S>(skip(pixels, column), sweep, source, window, next)
                    }
                }
            }
            memory::commit_copies();
            if const { P::FORMAT.is_some() } {
                warpgroup::wait(bytemuck::cast_slice_mut(&mut sums));
            } else if ready {
                by_warps(weights, pixels, &mut sums);
            }
        }
    }
    block::sync_threads();
    sums
}

/// Begins to copy the thread's vectors of `stage` to its `column`.
///
/// # Safety
/// As for [`product`], and no thread is reading the buffer.
#[inline(always)]
unsafe fn copy_vectors<P: Precision, S: Tiling>(
    column: Shared<P::Element>,
    sweep: &Sweep,
    source: Global<P::Element>,
    window: Window,
    stage: u32,
) {
    let (lanes, plane) =
        (S::COLUMNS * size_of::<P::Element>() / size_of::<Row>(), sweep.source_plane());
    let depth = block::rank() as usize / lanes;
    let channel = stage as usize * Stage::<P, S>::DEPTH + depth;
    let first = sweep.pixel(window, (0, 0)).0 + channel * plane;
    each!(for i in 0..Stage::<P, S>::DEPTH * size_of::<P::Element>() / 32 => {
        let later = i * S::THREADS / lanes;
        let (to, from) = ((depth + later) * pitch::<P, S>(), first + later * plane);
        let wanted = ((channel + later) as u32) < window.channels;
        // SAFETY: as the caller promises. It copies channels of the group.
        unsafe {
            match size_of::<P::Element>() {
                4 => column.cast::<u32>().copy_async_unchecked::<4>(to, source.cast(), from, wanted),
                _ => words(column).copy_async_unchecked::<2>(to, words(source), from, wanted),
            }
        }
    });
}

/// [`copy_vectors`], for any window. The thread copies half of its column.
///
/// # Safety
/// As for that.
#[inline(always)]
unsafe fn copy_scalars<P: Precision, S: Tiling>(
    column: Shared<P::Element>,
    sweep: &Sweep,
    source: Global<P::Element>,
    window: Window,
    stage: u32,
) {
    let (runs, plane) = (Stage::<P, S>::DEPTH / UNIT / 2, sweep.source_plane());
    let half = warp::shuffle(block::rank() / S::COLUMNS as u32, 0);
    // SAFETY: the buffer has that depth.
    let column = unsafe { skip(column, half as usize * runs * UNIT * pitch::<P, S>()) };
    each!(for run in 0..Stage::<P, S>::DEPTH / UNIT / 2 => {
        let (channel, tap) = sweep.run((2 * stage + half) * runs as u32 + run as u32, UNIT as u32);
        let (pixel, inside) = sweep.pixel(window, tap);
        let count = if inside { window.channels as i32 - channel as i32 } else { 0 };
        let first = warpsmith_std::opaque(pixel + channel as usize * plane);
        unroll!(for i in 0..UNIT => {
            let to = (run * UNIT + i) * pitch::<P, S>();
            let (from, wanted) = (first + i * plane, count > i as i32);
            // SAFETY: as the caller promises. It copies pixels of an image, in the group's channels.
            unsafe {
                match size_of::<P::Element>() {
                    4 => column.cast::<u32>().copy_async_unchecked::<1>(to, source.cast(), from, wanted),
                    _ => words(column).copy_async_unchecked::<1>(to, words(source), from, wanted),
                }
            }
        });
    });
}

/// The elements of 8 bytes, as a type whose copies the compiler can see to be of a size that exists.
#[inline(always)]
fn words<T: Pod, M: memory::Space>(view: memory::Span<T, M>) -> memory::Span<u64, M> {
    view.cast()
}

/// The lane's elements of two units from `unit` on, as two of `mma`'s `a`. Its two rows are neighbouring columns.
///
/// # Safety
/// The buffer has those units.
#[inline(always)]
unsafe fn read_columns<P: Precision, S: Tiling>(
    pixels: Shared<P::Element>,
    unit: usize,
) -> [P::Word; UNIT] {
    let (rank, mut pairs) = (block::rank() as usize, [[P::Word::zeroed(); 2]; 4]);
    // SAFETY: as the caller promises.
    unsafe {
        let mine = skip(pixels, rank % 4 * pitch::<P, S>() + rank / 4 * 2).cast::<P::Word>();
        unroll!(for i in 0..4 => pairs[i] = mine.read_vector_unchecked((unit * UNIT + 4 * i) * pitch::<P, S>()));
    }
    core::array::from_fn(|i| pairs[i / 2][i % 2])
}

/// Adds a stage's products to `sums`, in `f64`.
///
/// # Safety
/// The buffer is full.
#[inline(always)]
unsafe fn by_warps<P: Precision, S: Tiling>(
    weights: Stage<P, S>,
    pixels: Shared<P::Element>,
    sums: &mut Sums<P>,
) {
    // SAFETY: as the caller promises.
    each!(for step in 0..Stage::<P, S>::UNITS / 2 => unsafe {
        let (columns, weights): (Fragment, _) = (cast(read_columns::<P, S>(pixels, 2 * step)), weights.from(2 * step, 0));
        each!(for strip in 0..S::STRIPS => {
            let rows = [weights.fragment(false, 0, 32 * strip), weights.fragment(false, 0, 32 * strip + 16)];
            P::multiply(&columns, &rows, &mut sums[strip]);
        });
    });
}

/// Begins to add a stage's products to `sums`, in TF32.
///
/// # Safety
/// The buffer is full, and the warpgroup goes on to wait.
#[inline(always)]
unsafe fn by_warpgroups<P: Precision, S: Tiling>(
    weights: Stage<P, S>,
    pixels: Shared<P::Element>,
    sums: &mut Sums<P>,
) {
    let units = Stage::<P, S>::UNITS;
    // SAFETY: as the caller promises.
    unsafe {
        let held = [
            P::encode(read_columns::<P, S>(pixels, 0)),
            P::encode(read_columns::<P, S>(pixels, 2)),
        ];
        let step = |unit: usize| {
            (
                held[unit / 2][unit % 2],
                Lines::new(weights.rows, weights.index(0, unit, 0), units * S::ROWS),
            )
        };
        warpgroup::begin_held(Format::Tf32, units, step, true, bytemuck::cast_slice_mut(sums));
    }
}
