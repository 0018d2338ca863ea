//! Which thread gets which items. That depends on their indices, and never on their address.

use core::ops::Range;

use bytemuck::Pod;

use super::source::{DEPTH, LANES, Source, Vector, each_place, read_vectors, tile_len};
use crate::{Global, thread, unroll, warp};

/// Which of the blocks that share some items this one is. Blocks are one-dimensional, of whole warps.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// Counted from zero.
    pub index: u32,
    /// How many there are.
    pub of: u32,
}

/// Deals `len` items out to threads, each of which visits its own in rising order, with their indices.
///
/// # Safety
/// `source` has that many items.
#[inline(always)]
pub unsafe fn for_each_item<S: Source>(
    source: S,
    len: usize,
    share: Share,
    mut visit: impl FnMut(S::Item, usize),
) {
    // SAFETY: as the caller promises.
    unsafe {
        for first in tiles::<S>(len, share) {
            let vectors = source.vectors(first);
            unroll!(for k in 0..DEPTH => each_place::<S>(
                #[inline(always)]
                |i| visit(S::pick(&vectors, k, i), first + k * LANES * S::ITEMS + i)
            ));
        }
        for_each_leftover(source, len, share, visit);
    }
}

/// Where this thread's [`Source::vectors`] start, as warps take the whole tiles of `len` items in turn.
#[inline(always)]
pub fn tiles<S: Source>(len: usize, share: Share) -> impl Iterator<Item = usize> {
    let (rank, warps, tile) =
        (thread::thread_idx_x(), thread::block_dim_x() / warp::SIZE, tile_len::<S>());
    let (my_warp, lane) = (share.index * warps + rank / warp::SIZE, rank % warp::SIZE);
    let mine = my_warp as usize * tile + lane as usize * S::ITEMS;
    thread::strided(mine, len - len % tile, (share.of * warps) as usize * tile)
}

/// Deals out the items after the last whole tile, from the last thread down: those have the fewest tiles.
///
/// # Safety
/// `source` has `len` items.
#[inline(always)]
pub unsafe fn for_each_leftover<S: Source>(
    source: S,
    len: usize,
    share: Share,
    mut visit: impl FnMut(S::Item, usize),
) {
    let (threads, tiled) = (thread::block_dim_x(), len - len % tile_len::<S>());
    let count = if share.index + 1 == share.of { (len - tiled) as u32 } else { 0 };
    gather::<DEPTH, _>(
        threads - 1 - thread::thread_idx_x()..count,
        threads,
        // SAFETY: the index is below `len`.
        #[inline(always)]
        |i| unsafe { source.item(tiled + i as usize) },
        #[inline(always)]
        |item, i| visit(item, tiled + i as usize),
    );
}

/// Visits what `read` gives for `range.step_by(step)`, with `N` reads in flight.
#[inline(always)]
pub(super) fn gather<const N: usize, T: Pod>(
    Range { start, end }: Range<u32>,
    step: u32,
    read: impl Fn(u32) -> T,
    mut visit: impl FnMut(T, u32),
) {
    for first in thread::strided(start, end, N as u32 * step) {
        let mut values = [T::zeroed(); N];
        // Reads past the end repeat the last one: under a condition each would wait for the one before.
        unroll!(for k in 0..N => values[k] = read((first + k as u32 * step).min(end - 1)));
        unroll!(for k in 0..N => if first + k as u32 * step < end {
            visit(values[k], first + k as u32 * step);
        });
    }
}

/// Visits up to one vector's worth of items at each of several places, with all reads in flight.
///
/// `visit` gets `(item, k, i)` for the item at `starts[k] + i`, where `i` is below `counts[k]`.
/// `aligned` should be the same in the whole warp, or its two kinds of load will run one after the other.
///
/// # Safety
/// Those items are in bounds. If `aligned`, so are they and `input` itself.
#[inline(always)]
pub(super) unsafe fn for_each_scattered<T: Pod>(
    input: Global<T>,
    mut starts: [usize; DEPTH],
    counts: [u32; DEPTH],
    aligned: bool,
    mut visit: impl FnMut(T, usize, usize),
) {
    let (mut all_whole, mut all_inside) = (true, true);
    unroll!(for k in 0..DEPTH => all_whole &= counts[k] as usize >= Global::<T>::ITEMS);
    // Whole vectors are read even where few items count, unless they would pass the input's end.
    if !all_whole {
        unroll!(for k in 0..DEPTH => {
            starts[k] = if counts[k] == 0 { 0 } else { starts[k] };
            all_inside &= starts[k] + Global::<T>::ITEMS <= input.len();
        });
    }
    // SAFETY: as the caller promises, and as just tested.
    let vectors = unsafe {
        if all_inside {
            read_vectors(input, starts, aligned)
        } else {
            read_items(input, starts, counts)
        }
    };
    if all_whole {
        unroll!(for k in 0..DEPTH => each_place::<Global<T>>(
            #[inline(always)]
            |i| visit(Global::pick(&vectors, k, i), k, i)
        ));
    } else {
        unroll!(for k in 0..DEPTH => each_place::<Global<T>>(
            #[inline(always)]
            |i| if (i as u32) < counts[k] {
                visit(Global::pick(&vectors, k, i), k, i);
            }
        ));
    }
}

/// The first `counts` items of the vectors at `starts`, which must be in bounds, one at a time.
#[inline(always)]
unsafe fn read_items<T: Pod>(
    input: Global<T>,
    starts: [usize; DEPTH],
    counts: [u32; DEPTH],
) -> [Vector; DEPTH] {
    let mut vectors = [[0; 4]; DEPTH];
    unroll!(for k in 0..DEPTH => if let Some(last) = counts[k].checked_sub(1) {
        let places = vectors[k].as_mut_ptr().cast::<T>();
        each_place::<Global<T>>(
            // SAFETY: the item is in bounds, and the place is in the vector.
            #[inline(always)]
            |i| unsafe { places.add(i).write_unaligned(input.item(starts[k] + last.min(i as u32) as usize)) },
        );
    });
    vectors
}
