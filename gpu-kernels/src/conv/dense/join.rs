//! Adds up the tiles of a filter gradient that blocks have shared.

use warpsmith_std::prelude::*;

use super::precision::UNIT;
use super::schedule::{Place, Schedule, slot};
use super::sweep::Sweep;
use crate::conv::{Divisor, Element, WideDivisor};

/// Threads in a block of [`join_tiles`].
pub const JOIN_THREADS: u32 = 256;
/// The blocks' sums that one of them has in flight.
pub const JOINED: usize = 8;

/// How a tile lies in the partial sums: as lines of vectors of four.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cut {
    /// The lines.
    pub rows: Divisor,
    /// The vectors in each.
    pub vectors: Divisor,
    /// As in [`Stage`](super::tile::Stage), if a line is a filter. Otherwise it is [`Self::FRAGMENTS`].
    pub run: u32,
}

impl Cut {
    /// The `run` of [`held_gradient`](super::held::held_gradient)'s tiles. A line is a *piece* of eight
    /// filters, with a vector for each thread.
    pub const FRAGMENTS: u32 = 0;

    /// The channel and the tap of a tile's `column`, and how many lines the filter has of it.
    #[inline(always)]
    pub(super) fn column(self, sweep: &Sweep, place: Place, column: u32) -> (u32, (u32, u32), u32) {
        let unit = place.across * (self.vectors.get() / 2) + column / UNIT as u32;
        let (channel, tap) = sweep.element(unit, column % UNIT as u32, self.run);
        let lines = (sweep.rows.get() - place.down * self.rows.get()).min(self.rows.get());
        (channel, tap, if channel < sweep.channels.get() { lines } else { 0 })
    }
}

/// Writes what the thread of this `rank` has of a `piece`, in a tile of `size` weights by filters.
///
/// # Safety
/// `weights` fits `sweep`, whose product has that tile.
#[inline(always)]
pub(super) unsafe fn write_fragment<T: Pod>(
    sweep: &Sweep,
    place: Place,
    size: [u32; 2],
    [piece, rank]: [u32; 2],
    values: [T; 4],
    weights: GlobalMut<T>,
) {
    let weight = place.down * size[0] + rank / 32 * 16 + rank % 32 / 4;
    let filter = place.across * size[1] + 8 * piece + rank % 4 * 2;
    let first =
        (place.group * sweep.rows.get() + filter) as usize * sweep.row_pitch + weight as usize;
    unroll!(for i in 0..4 => if (filter + (i as u32 % 2) < sweep.rows.get()) & (weight + (i as u32 / 2 * 8) < sweep.row_pitch as u32) {
        // SAFETY: the group has that filter, and the filter that weight.
        unsafe { weights.write_unchecked(first + i % 2 * sweep.row_pitch + i / 2 * 8, values[i]) };
    });
}

/// The threads that add the same sums: `2^shift` lanes, at most 16, which take turns at the blocks.
struct Team {
    shift: u32,
}

impl Team {
    /// The team's number in the grid, and the thread's in the team.
    #[inline(always)]
    fn place(&self) -> (u32, u32) {
        let (thread, lane, abreast) =
            (thread::index_1d() as u32, block::rank() % warp::SIZE, warp::SIZE >> self.shift);
        (thread / warp::SIZE * abreast + (lane & (abreast - 1)), lane >> (5 - self.shift))
    }

    /// Adds `N` sums from each slot of so many `members`, from the `first` on. `index` finds them in a slot.
    ///
    /// # Safety
    /// The members have written those.
    #[inline(always)]
    unsafe fn add<A: Pod + math::Float, const N: usize>(
        &self,
        partials: Global<A>,
        [first, members]: [u32; 2],
        index: impl Fn(u32) -> u32,
    ) -> [A; N] {
        let (mut sums, parts) = ([A::zeroed(); N], 1 << self.shift);
        for start in thread::strided(self.place().1, members, JOINED as u32 * parts) {
            let (member, mut terms) = (|i: usize| start + i as u32 * parts, [sums; JOINED]);
            unroll!(for i in 0..JOINED => {
                let index = index(slot(first, member(i).min(members - 1)) as u32);
                // SAFETY: as the caller promises.
                terms[i] = unsafe { partials.read_vector_unchecked(index as usize) };
            });
            unroll!(for i in 0..JOINED => if member(i) < members {
                unroll!(for j in 0..N => sums[j] = sums[j] + terms[i][j]);
            });
        }
        for step in thread::strided(0, self.shift, 1) {
            sums = sums.map(|sum| sum + warp::shuffle_xor(sum, warp::SIZE >> self.shift << step));
        }
        sums
    }
}

/// Writes the `weights` of the tiles that a filter gradient left in `partials`.
///
/// `2^shift` lanes, at most 16, share each four weights.
///
/// # Safety
/// The other arguments are that launch's, and the grid has exactly those lanes for all of its tiles.
#[kernel(threads = JOIN_THREADS, min_blocks = 16 / size_of::<T::Accumulator>(), for T in [f32, f64, f16, bf16])]
pub unsafe fn join_tiles<T: Element>(
    sweep: Sweep,
    schedule: Schedule,
    cut: Cut,
    shift: u32,
    partials: Global<T::Accumulator>,
    weights: GlobalMut<T>,
) {
    let (team, size) = (Team { shift }, [cut.vectors.get() / 2, 8 * cut.rows.get()]);
    let (line, vector) = cut.vectors.div_rem(team.place().0);
    let (tile, line) = cut.rows.div_rem(line);
    let (place, [first, last]) = (schedule.place(tile), schedule.sharers(tile));
    let (channel, tap, lines) = match cut.run {
        Cut::FRAGMENTS => (0, (0, 0), (sweep.rows.get() - place.across * size[1]).div_ceil(8)),
        _ => cut.column(&sweep, place, 4 * vector),
    };
    let members = if first < last && line < lines { last - first + 1 } else { 0 };
    let index = |slot| 4 * ((slot * cut.rows.get() + line) * cut.vectors.get() + vector);
    // SAFETY: each block that shares the tile has written this vector of its slot.
    let sums = unsafe { team.add::<_, 4>(partials, [first, members], index) }.map(T::narrow);
    if team.place().1 > 0 || members == 0 {
        return;
    }
    if cut.run == Cut::FRAGMENTS {
        // SAFETY: the tile is the product's.
        return unsafe { write_fragment(&sweep, place, size, [line, vector], sums, weights) };
    }
    let first = sweep.weight(place.group, place.down * cut.rows.get() + line, channel, tap);
    unroll!(for j in 0..4 => if channel + (j as u32) < sweep.channels.get() {
        // SAFETY: the row and the channel are the group's. A run has four channels or more.
        unsafe { weights.write_unchecked(first + j * sweep.channel_pitch, sums[j]) };
    });
}

/// [`join_tiles`] of [fragments](Cut::FRAGMENTS), for only the weights at `places`, which go to `values`.
///
/// A filter has `pitch` weights and a group so many `filters`. A tile has `size` weights by filters.
///
/// # Safety
/// Blocks shared every tile. `values` is as long as `places`, which lie in the filter and are not
/// empty. The grid has fewer than 2^31 threads.
#[kernel(threads = JOIN_THREADS, for T in [f32, f16, bf16])]
pub unsafe fn join_values<T: Element>(
    schedule: Schedule,
    pitch: WideDivisor,
    [filters, height, width]: [Divisor; 3],
    shift: u32,
    places: Global<u64>,
    partials: Global<T::Accumulator>,
    values: GlobalMut<T>,
) {
    let team = Team { shift };
    let (entry, part) = (team.place().0 as usize, team.place().1);
    // SAFETY: there is such a place.
    let (filter, weight) =
        pitch.div_rem(unsafe { places.read_unchecked(entry.min(places.len() - 1)) } as usize);
    let ((group, filter), (down, weight)) =
        (filters.div_rem(filter as u32), height.div_rem(weight as u32));
    let (across, filter) = width.div_rem(filter);
    let [first, last] =
        schedule.sharers((group * schedule.across.get() + across) * schedule.down.get() + down);
    let rank = weight / 16 * 32 + weight % 8 * 4 + filter % 8 / 2;
    let own = filter / 8 * 8 * height.get() + 4 * rank + weight / 8 % 2 * 2 + filter % 2;
    let index = |slot| slot * height.get() * width.get() + own;
    // SAFETY: each block that shares the tile has written all of its slot, and `values` has the entry.
    unsafe {
        let [sum] = team.add(partials, [first, last - first + 1], index);
        if part == 0 && entry < values.len() {
            values.write_unchecked(entry, T::narrow(sum));
        }
    }
}
