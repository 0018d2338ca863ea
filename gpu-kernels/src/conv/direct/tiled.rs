//! The fast form of the direct method: pixels in shared memory, and sums in registers.

use warpsmith_std::math::Float;
use warpsmith_std::prelude::*;
use warpsmith_std::{keep_rolled, opaque};

use super::stage::Stager;
use super::tiling::{shared_from, skip_bytes};
use super::{List, NO_FILTER, Program, SHIFT_BITS, Tiling, has_couples, mask_depth};
use crate::conv::Element;
use crate::conv::access::skip;
use crate::conv::fused::Fused;

const LANES: usize = warp::SIZE as usize;

/// A lane's sums for one filter: `X` positions a warp apart, each of `I` images.
type Sums<T, const I: usize, const X: usize> = [[<T as Element>::Accumulator; I]; X];

/// Bit `t * mask_depth(X) + j` of a mask says whether tap `t` takes part at its position `j`.
type Masks = [u64; 2];

/// Convolves a tile of `32 * X` positions with a band of filters, `F` of them for each warp.
///
/// Shared memory's bandwidth is the limit: an entry costs a warp one broadcast and `X` loads, which
/// have no bank conflicts. The two filters of a *couple* share the loads of the columns that both have. One
/// stage fills while the other is read.
///
/// # Safety
/// The launch, the program and the lengths fit the tiling.
#[kernel(
    max_threads = 1024,
    min_blocks = 1,
    for (T, I, V, F, X) in [
        (f32, 1, 4, 4, 2), (f32, 1, 4, 4, 4), (f32, 1, 4, 4, 5), (f32, 1, 4, 4, 6),
        (f32, 1, 4, 4, 7), (f32, 1, 4, 2, 12),
        (f64, 1, 2, 2, 2), (f64, 1, 2, 2, 4), (f64, 1, 2, 2, 5), (f64, 1, 2, 2, 6), (f64, 1, 2, 1, 12),
        (f16, 2, 4, 2, 2), (f16, 2, 4, 2, 4), (f16, 2, 4, 2, 6),
        (bf16, 2, 4, 2, 2), (bf16, 2, 4, 2, 4), (bf16, 2, 4, 2, 6),
    ],
)]
pub unsafe fn direct_tiled<
    T: Element,
    const I: usize,
    const V: usize,
    const F: usize,
    const X: usize,
>(
    tiling: Tiling,
    program: Program,
    images: Global<T>,
    fused: Fused<T>,
    features: GlobalMut<T>,
) {
    let (tile, band) = tiling.bands.div_rem(thread::block_idx_x());
    let first_position = tile as usize * LANES * X;
    // SAFETY: the host made the program for this tiling. A barrier lies between the filling of a
    // stage and its reading, and another before it is filled again.
    unsafe {
        let mut begun = program.firsts.read_unchecked(band as usize);
        let sources = shared_from(position_table_bytes(X));
        let stager = Stager::<T, I, V>::new(&tiling, images, sources, first_position, band);
        stager.begin(program, begun, 0);
        let tables = Tables::<X>::fill(&tiling, first_position);
        let mut sums = [[[Zeroable::zeroed(); I]; X]; F];
        block::sync_threads();
        let open = tables.open_taps();
        for chunk in 0..tiling.chunks {
            let stage = chunk % 2;
            stager.finish(stage, begun.cells);
            block::sync_threads();
            if chunk + 1 < tiling.chunks && tiling.copier() < tiling.copiers {
                begun = tiling.segment(stage).read_unchecked(0);
                stager.begin(program, begun, 1 - stage);
            }
            unroll!(for slot in 0..F => if slot == 0 || (slot as u32) < tiling.slots {
                if has_couples(size_of::<T>(), X) && slot % 2 == 0 && (slot as u32) < tiling.coupled {
                    let list = tiling.first_couple + warp() * (F / 2) as u32 + (slot / 2) as u32;
                    let list = tiling.lists(stage).read_unchecked(list as usize);
                    add_common::<T, I, X>(&tiling, stage, list, open, &mut sums[slot..]);
                }
                let list = tiling.lists(stage).read_unchecked(warp() as usize * F + slot);
                add_list::<T, I, X>(&tiling, stage, list, open, &mut sums[slot]);
                // A filter's outputs leave as soon as they are whole, while other sums go on.
                if list.finishes != NO_FILTER && tiling.parts == 1 {
                    write_outputs(&tiling, tables, list.finishes, sums[slot], fused, features);
                }
            });
        }
        if tiling.parts > 1 {
            join_parts(&tiling, tables, sums, fused, features);
        }
    }
}

#[inline(always)]
fn lane() -> usize {
    thread::thread_idx_x() as usize % LANES
}

#[inline(always)]
fn warp() -> u32 {
    opaque(thread::thread_idx_x()) / warp::SIZE
}

/// The shared memory that holds what is known of the `32 * depth` positions of a tile.
#[must_use]
pub const fn position_table_bytes(depth: usize) -> u32 {
    (LANES * depth * (size_of::<u64>() + size_of::<u32>()) + size_of::<usize>()) as u32
}

/// What all warps need to know of the tile's positions, worked out once, by a thread for each.
#[derive(Clone, Copy)]
struct Tables<const X: usize>;

impl<const X: usize> Tables<X> {
    /// For each position its open taps, then for each its output, then where the outputs count from.
    const OUTPUTS: u32 = size_of::<[[u64; LANES]; X]>() as u32;
    const FIRST: u32 = Self::OUTPUTS + size_of::<[[u32; LANES]; X]>() as u32;

    /// A barrier must follow.
    #[inline(always)]
    unsafe fn fill(Tiling { layout, grid, image_outputs, .. }: &Tiling, first: usize) -> Self {
        for i in thread::strided(thread::thread_idx_x(), (LANES * X) as u32, thread::block_dim_x())
        {
            let (i, first_image) = (i as usize, grid.image(first));
            let open = grid.open_taps(layout, first + i, mask_depth(X) as u32)
                << (i / LANES % mask_depth(X));
            let output = grid.output(layout, first + i).map_or(u32::MAX, |(image, within)| {
                (image - first_image) * *image_outputs as u32 + within
            });
            // SAFETY: the tables have these places.
            unsafe {
                shared_from(0).write_unchecked(i, open);
                shared_from(Self::OUTPUTS).write_unchecked(i, output);
                if i == 0 {
                    shared_from(Self::FIRST)
                        .write_unchecked(0, first_image as usize * image_outputs);
                }
            }
        }
        Self
    }

    /// The table's value for the lane's position `j`.
    #[inline(always)]
    fn read<U: Pod>(table: u32, j: usize) -> U {
        // SAFETY: as in `fill`.
        unsafe { shared_from(table).read_unchecked(j * LANES + lane()) }
    }

    #[inline(always)]
    fn open_taps(self) -> Masks {
        let mut masks = [0; 2];
        unroll!(for j in 0..X => masks[j / mask_depth(X)] |= Self::read::<u64>(0, j));
        masks
    }

    /// Where the tile's first image starts in the output.
    #[inline(always)]
    fn first_output(self) -> usize {
        // SAFETY: as in `fill`.
        unsafe { shared_from(Self::FIRST).read_unchecked(0) }
    }

    /// How far from there the first filter's output at position `j` is, or `u32::MAX` if it has none.
    #[inline(always)]
    fn output(self, j: usize) -> u32 {
        Self::read(Self::OUTPUTS, j)
    }
}

/// Adds the products of one list of entries to `sums`.
#[inline(always)]
unsafe fn add_list<T: Element, const I: usize, const X: usize>(
    tiling: &Tiling,
    stage: u32,
    list: List,
    open: Masks,
    sums: &mut Sums<T, I, X>,
) {
    let cells = skip_bytes(tiling.cells::<T>(stage), (lane() * size_of::<[T; I]>()) as u32);
    let entries = tiling.segment::<[T::Accumulator; 2]>(stage);
    let (mut next, end) = (u32::from(list.start), u32::from(list.end));
    // SAFETY: the list is in the segment, and starts at an even entry.
    unsafe {
        let read = |next: u32| entries.read_vector_unchecked::<2>(next as usize);
        if const { size_of::<[[T; I]; X]>() > 28 } {
            // One entry has loads enough: putting them a turn ahead took 58.4 us against 57.9.
            while next < end & !1 {
                keep_rolled();
                let pair = read(next);
                unroll!(for i in 0..2 => Term::<T, I, X>::read(cells, pair[i], open).add_to(sums));
                next += 2;
            }
        } else if next < end & !1 {
            // A turn ends with the loads for the next. Within one turn, ptxas would put each load
            // just before its use, and wait for them one by one: 81 us against 75 on 7x7 images.
            let mut terms = read(next).map(|entry| Term::<T, I, X>::read(cells, entry, open));
            next += 2;
            while next < end & !1 {
                keep_rolled();
                let pair = read(next);
                unroll!(for i in 0..2 => terms[i].add_to(sums));
                terms = pair.map(|entry| Term::read(cells, entry, open));
                next += 2;
            }
            unroll!(for i in 0..2 => terms[i].add_to(sums));
        }
        if next < end {
            let [entry] = entries.read_vector_unchecked(next as usize);
            Term::<T, I, X>::read(cells, entry, open).add_to(sums);
        }
    }
}

/// Adds a list whose entries come in twos that read the same pixels: one for each of the first two `sums`.
#[inline(always)]
unsafe fn add_common<T: Element, const I: usize, const X: usize>(
    tiling: &Tiling,
    stage: u32,
    list: List,
    open: Masks,
    sums: &mut [Sums<T, I, X>],
) {
    let cells = skip_bytes(tiling.cells::<T>(stage), (lane() * size_of::<[T; I]>()) as u32);
    let (mut next, end) = (u32::from(list.start), u32::from(list.end));
    // SAFETY: the list is in the segment, and starts at an even entry.
    let read = |next: u32| unsafe {
        let [first, [weight, _]] =
            tiling.segment::<[T::Accumulator; 2]>(stage).read_vector_unchecked(next as usize);
        (Term::<T, I, X>::read(cells, first, open), weight)
    };
    let mut add = |(term, weight): (Term<T, I, X>, _)| {
        term.add_to(&mut sums[0]);
        Term { weight, ..term }.add_to(&mut sums[1]);
    };
    // As in `add_list`, a turn ends with the loads for the next.
    if next < end {
        let mut both = read(next);
        next += 2;
        while next < end {
            keep_rolled();
            add(both);
            both = read(next);
            next += 2;
        }
        add(both);
    }
}

/// One entry's weight, and the lane's pixels under it.
struct Term<T: Element, const I: usize, const X: usize> {
    weight: T::Accumulator,
    cells: [[T; I]; X],
    /// The masks, shifted down to the entry's tap.
    open: [u32; 2],
}

impl<T: Element, const I: usize, const X: usize> Term<T, I, X> {
    /// Whether a closed tap skips its load, and not its sum. ptxas predicates no sum of `f64`.
    const MASKS_LOADS: bool = size_of::<T>() == 8;

    /// # Safety
    /// `first` starts at the lane's first cell in the entry's stage.
    #[inline(always)]
    unsafe fn read(first: Shared<T>, [weight, code]: [T::Accumulator; 2], open: Masks) -> Self {
        let code = bytemuck::cast_slice::<_, u32>(&[code])[0];
        let (row, open) = (
            skip_bytes(first, code >> SHIFT_BITS),
            open.map(|mask| mask.wrapping_shr(code) as u32),
        );
        let mut term = Self { weight, cells: [[T::zeroed(); I]; X], open };
        unroll!(for j in 0..X => if !Self::MASKS_LOADS || term.open_bit(j) != 0 {
            // SAFETY: a row has the cells that any tap reaches from the tile.
            term.cells[j] = unsafe { row.read_vector_unchecked(j * LANES * I) };
        });
        term
    }

    /// One instruction turns a mask's bits into predicates, so a closed tap costs nothing more.
    #[inline(always)]
    fn open_bit(&self, j: usize) -> u32 {
        self.open[j / mask_depth(X)] & 1 << (j % mask_depth(X))
    }

    #[inline(always)]
    fn add_to(&self, sums: &mut Sums<T, I, X>) {
        unroll!(for j in 0..X => unroll!(for i in 0..I => {
            let (pixel, sum) = (self.cells[j][i].widen(), &mut sums[j][i]);
            *sum = match Self::MASKS_LOADS {
                true => math::fma(self.weight, pixel, *sum),
                false => self.weight.fma_if(pixel, *sum, self.open_bit(j)),
            };
        }));
    }
}

/// Adds up the parts of each filter's sums in a fixed order, where the cells were, and writes them.
#[inline(always)]
unsafe fn join_parts<T: Element, const I: usize, const F: usize, const X: usize>(
    tiling: &Tiling,
    tables: Tables<X>,
    sums: [Sums<T, I, X>; F],
    fused: Fused<T>,
    features: GlobalMut<T>,
) {
    let (warp, warps) = (warp(), tiling.owners * tiling.parts);
    let (all, lists) = (tiling.cells::<T::Accumulator>(0), tiling.lists((tiling.chunks - 1) % 2));
    let place = |slot: u32, warp: u32, j: usize| {
        (((slot * warps + warp) as usize * X + j) * LANES + lane()) * I
    };
    block::sync_threads();
    // SAFETY: the cells have room for every thread's sums, and are no longer read.
    unsafe {
        unroll!(for slot in 0..F => if (slot as u32) < tiling.slots {
            unroll!(for j in 0..X => all.write_vector_unchecked(place(slot as u32, warp, j), sums[slot][j]));
        });
        block::sync_threads();
        for duty in thread::strided(warp, tiling.owners * F as u32, warps) {
            let (filter, mut total) =
                (lists.read_unchecked(duty as usize).finishes, [[Zeroable::zeroed(); I]; X]);
            if filter == NO_FILTER {
                continue;
            }
            for part in thread::strided(duty / F as u32, warps, tiling.owners) {
                unroll!(for j in 0..X => {
                    let sums = all.read_vector_unchecked::<I>(place(duty % F as u32, part, j));
                    unroll!(for i in 0..I => total[j][i] = sums[i] + total[j][i]);
                });
            }
            write_outputs(tiling, tables, filter, total, fused, features);
        }
    }
}

#[inline(always)]
unsafe fn write_outputs<T: Element, const I: usize, const X: usize>(
    Tiling { layout, grid, image_outputs, .. }: &Tiling,
    tables: Tables<X>,
    filter: u32,
    sums: Sums<T, I, X>,
    fused: Fused<T>,
    features: GlobalMut<T>,
) {
    let (first, bias) = (tables.first_output(), fused.bias(filter));
    let plane = grid.weave.plane(layout, filter);
    unroll!(for i in 0..I => {
        let first = first + i * grid.images as usize * image_outputs;
        if i > 0 && first >= features.len() {
            return;
        }
        // The last image of an odd batch has no partner.
        let end = if i == 0 { u32::MAX } else { (features.len() - first).min(u32::MAX as usize) as u32 };
        let start = first + plane;
        // SAFETY: an image that has the first filter's output has every filter's, and the residual is
        // as long as the output.
        unsafe {
            let features = skip(features, start);
            unroll!(for half in 0..2 => if half * mask_depth(X) < X {
                let is_due = |j: usize| j / mask_depth(X) == half;
                let (mut outputs, mut residuals) = ([u32::MAX; X], [T::zeroed(); X]);
                unroll!(for j in 0..X => if is_due(j) { outputs[j] = tables.output(j) });
                // The loads all go before the stores, so that they are in flight together.
                if !fused.residual.is_empty() {
                    let residual = skip(fused.residual, start);
                    unroll!(for j in 0..X => if outputs[j] < end {
                        residuals[j] = residual.read_unchecked(outputs[j] as usize);
                    });
                }
                unroll!(for j in 0..X => {
                    let output = fused.activate(sums[j][i] + bias + residuals[j].widen());
                    if outputs[j] < end {
                        features.write_unchecked(outputs[j] as usize, output);
                    }
                });
            });
        }
    });
}
