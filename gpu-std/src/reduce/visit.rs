//! Which thread gets which items. That depends on their indices, and never on their address.

use core::ops::Range;

use bytemuck::Pod;

use super::source::{DEPTH, LANES, Source, each_place, tile_len};
use crate::{thread, unroll, warp};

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
