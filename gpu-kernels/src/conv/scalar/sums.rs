//! The gradients that are sums over the whole batch: the filter's and the bias's.

use warpsmith_std::prelude::*;

use super::ladder::{Ladders, RUNGS};
use super::{THREADS, resident};
use crate::conv::{Divisor, Element, WideDivisor};

/// The vectors that a thread of [`plane_sums`] has in flight.
pub const VECTORS: usize = 8;
/// The most taps along each side of a job. On an H100, depthwise layers of 3 by 3 and 7 by 7 take
/// 13 and 95 us. With 4 they take 20 and 66.
pub const MAX_SIDE: usize = 3;
const WARPS: u32 = THREADS / warp::SIZE;

/// The blocks that share each *job*, which is a few sums. Those of one job follow one another.
struct Team<A> {
    blocks: Divisor,
    partials: GlobalMut<A>,
    counters: GlobalMut<u32>,
}

impl<A: Pod + math::Float> Team<A> {
    /// The block's job, and its place in the team.
    #[inline(always)]
    fn place(&self) -> (u32, u32) {
        self.blocks.div_rem(thread::block_idx_x())
    }

    /// Adds up `count` sums, and has one thread of the team `finish` each. Every thread has a `term` of each.
    ///
    /// # Safety
    /// `count` is at most 64, and the block has shared memory for all terms. If `blocks` is more than 1,
    /// each block has room for its sums in `partials`, and each job has a counter that is zero.
    #[inline(always)]
    unsafe fn add(&self, count: usize, term: impl Fn(usize) -> A, finish: impl Fn(u32, A)) {
        let ((job, member), blocks) = (self.place(), self.blocks.get());
        let (table, rank) = (memory::dynamic_shared::<A>(), block::rank() as usize);
        let slot = |i: u32, member: u32| ((job * count as u32 + i) * blocks + member) as usize;
        // SAFETY: as the caller promises. The barrier and `arrives_last` order writes and reads.
        unsafe {
            unroll!(for i in 0..64 => if i < count {
                table.write_unchecked(i * THREADS as usize + rank, term(i));
            });
            block::sync_threads();
            by_warps(
                count as u32,
                THREADS,
                |i, thread| table.read_unchecked((i * THREADS + thread) as usize),
                |i, sum| match blocks {
                    1 => finish(i, sum),
                    _ => self.partials.write_unchecked(slot(i, member), sum),
                },
            );
            let job = job as usize;
            if blocks > 1 && grid::arrives_last(self.counters.slice_unchecked(job..job + 1), blocks)
            {
                let partial = |i, member| self.partials.read_unchecked(slot(i, member));
                by_warps(count as u32, blocks, partial, finish);
            }
        }
    }
}

/// Has the warps add up `count` sums of so many `terms` each, and one lane `finish` each sum.
#[inline(always)]
fn by_warps<A: Pod + math::Float>(
    count: u32,
    terms: u32,
    term: impl Fn(u32, u32) -> A,
    finish: impl Fn(u32, A),
) {
    let (warp, lane) = (block::rank() / warp::SIZE, block::rank() % warp::SIZE);
    for first in thread::strided(0, count, WARPS) {
        let (i, mut sum) = (first + warp, A::zeroed());
        for start in thread::strided(0, terms, warp::SIZE) {
            let own = term(i.min(count - 1), (start + lane).min(terms - 1));
            sum = if start + lane < terms { sum + own } else { sum };
        }
        let sum = warp::reduce(sum, |left, right| left + right);
        if lane == 0 && i < count {
            finish(i, sum);
        }
    }
}

/// How [`scalar_gradient`] numbers its jobs: by filter, channel, and piece of the window.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Jobs {
    /// The jobs of a filter.
    pub filter: WideDivisor,
    /// The pieces of a window.
    pub pieces: Divisor,
    /// The pieces across it.
    pub across: Divisor,
    /// The threads that take each ladder, in every so many images.
    pub crew: u32,
    /// The images that each takes, at most.
    pub images: u32,
}

/// Writes the gradient of `weights`. A job is `SIDE` chains of `SIDE` taps, of one filter.
///
/// If there are `places`, `SIDE` is 1, and job `i` is the weight at `places[i]` in the filter, which goes to
/// `weights[i]`. Otherwise `weights` is the whole filter.
///
/// # Safety
/// The arrays and `jobs` fit `ladders`, a forward pass with bands of one row. A block has shared memory for
/// each thread's sums. If several `blocks` share a job, each has room for its sums in `partials`, and
/// each job has a counter that is zero.
#[kernel(
    threads = THREADS, min_blocks = resident::<T>(SIDE * SIDE),
    for T in [f32, f64, f16, bf16], for SIDE in [1, 3]
)]
#[allow(clippy::too_many_arguments, reason = "most are arrays")]
pub unsafe fn scalar_gradient<T: Element, const SIDE: usize>(
    ladders: Ladders,
    jobs: Jobs,
    blocks: Divisor,
    places: Global<u64>,
    source: Global<T>,
    gradient: Global<T>,
    weights: GlobalMut<T>,
    partials: GlobalMut<T::Accumulator>,
    counters: GlobalMut<u32>,
) {
    let team = Team { blocks, partials, counters };
    let (Ladders { y, x, chains, .. }, (job, member)) = (ladders, team.place());
    let place = if SIDE == 1 { places.get(job as usize) } else { None }.unwrap_or(job.into());
    let (row, piece) = jobs.filter.div_rem(place as usize);
    let (row, (channel, piece)) = (row as u32, jobs.pieces.div_rem(piece as u32));
    let (down, across) = jobs.across.div_rem(piece);
    let (link, chain) = chains.div_rem(down);
    let (r, s) = (link * SIDE as u32 * chains.get() + chain, across * SIDE as u32);
    let len = chains.quotient_up(y.taps.saturating_sub(r)).min(SIDE as u32);
    let plane = ladders.rows.quotient(row) * ladders.channels.get() + channel;

    let (mut sums, crew) = ([[T::Accumulator::zeroed(); SIDE]; SIDE], jobs.crew as usize);
    let count = if len == 0 { 0 } else { crew * ladders.plane.get() };
    for start in
        thread::strided((member * THREADS) as usize, count, (blocks.get() * THREADS) as usize)
    {
        let (first, index) = ladders.plane.div_rem(start + block::rank() as usize);
        let ladder = ladders.ladder(index as u32);
        let top = y.place(ladder.y.min(y.outputs.get() - 1), r);
        let mut pixels = ladders
            .pixels(top, ladder.rungs + len - 1)
            .moved(ladders.source_start(first, plane), true);
        let mut outputs = ladders.outputs(ladder, first, row);
        let mut image = if first < crew { first } else { ladders.batch };
        for _ in 0..jobs.images {
            let wanted = image < ladders.batch;
            // SAFETY: it reads the rungs that exist.
            let [factors] = unsafe { outputs.read::<T, 1, RUNGS>(gradient, [0], [wanted]) };
            unroll!(for column in 0..SIDE => if column == 0 || s + (column as u32) < x.taps {
                let pixel = x.place(ladder.x, s + column as u32) as u32;
                // SAFETY: the column lies in the image, and the mask keeps to its rows.
                let [values] = unsafe { pixels.read::<T, 1, { RUNGS + MAX_SIDE - 1 }>(source, [pixel as usize], [wanted & (pixel < x.pixels)]) };
                // A rung past the end would make a NaN of a pixel that the tap never reads.
                unroll!(for i in 0..RUNGS => if (i as u32) < ladder.rungs {
                    unroll!(for j in 0..SIDE => sums[column][j] = math::fma(factors[i], values[i + j], sums[column][j]));
                });
            });
            image += crew;
            pixels = pixels.moved(ladders.source_start(crew, 0), true);
            outputs = outputs.moved(
                crew * (ladders.groups * ladders.rows.get()) as usize * ladders.target_plane(),
                true,
            );
        }
    }

    let finish = |i: u32, sum| {
        let (s, j) = (s + i / SIDE as u32, i % SIDE as u32);
        if j < len && s < x.taps {
            let whole = ladders.weight(row, channel, (r + j * chains.get(), s));
            // SAFETY: the filter has that weight.
            unsafe {
                weights
                    .write_unchecked(if SIDE == 1 { job as usize } else { whole }, T::narrow(sum));
            }
        }
    };
    // SAFETY: as the caller promises.
    unsafe { team.add(SIDE * SIDE, |i| sums[i / SIDE][i % SIDE], finish) }
}

/// Sets each of `sums` to the sum of that filter's planes of `gradient`. A filter is a job.
///
/// # Safety
/// `gradient` has `batch` images, each with a `plane` of aligned vectors of `V` for each of `sums`.
/// Shared memory, `partials` and `counters` are as for [`scalar_gradient`].
#[kernel(
    threads = THREADS, min_blocks = 6,
    for (T, V) in [(f32, 1), (f32, 4), (f64, 1), (f16, 1), (f16, 4), (bf16, 1), (bf16, 4)]
)]
pub unsafe fn plane_sums<T: Element, const V: usize>(
    batch: usize,
    plane: WideDivisor,
    blocks: Divisor,
    gradient: Global<T>,
    sums: GlobalMut<T>,
    partials: GlobalMut<T::Accumulator>,
    counters: GlobalMut<u32>,
) {
    let team = Team { blocks, partials, counters };
    let ((filter, member), span) = (team.place(), VECTORS * THREADS as usize);
    let (count, mut mine) = (batch * plane.get(), [T::Accumulator::zeroed(); V]);
    let (own, others) = (filter as usize * plane.get(), (sums.len() - 1) * plane.get());
    let (images, vectors) = plane.div_rem(THREADS as usize);
    for start in thread::strided(member as usize * span, count, blocks.get() as usize * span) {
        let first = start + block::rank() as usize;
        let (image, within) = plane.div_rem(first);
        let (mut index, mut within) = (own + first + image * others, within as u32);
        let (left, mut values) =
            (count.saturating_sub(first).min(span) as u32, [[T::zeroed(); V]; VECTORS]);
        unroll!(for i in 0..VECTORS => {
            // SAFETY: the filter has that vector.
            values[i] = unsafe { gradient.read_vector_unchecked(if (i as u32) * THREADS < left { index } else { own } * V) };
            (index, within) = (index + THREADS as usize + images * others, within + vectors as u32);
            if within >= plane.get() as u32 {
                (index, within) = (index + others, within - plane.get() as u32);
            }
        });
        unroll!(for i in 0..VECTORS => if (i as u32) * THREADS < left {
            unroll!(for j in 0..V => mine[j] = mine[j] + values[i][j].widen());
        });
    }
    let sum = mine.into_iter().fold(Zeroable::zeroed(), |left: T::Accumulator, right| left + right);
    // SAFETY: as the caller promises.
    unsafe { team.add(1, |_| sum, |_, sum| sums.write_unchecked(filter as usize, T::narrow(sum))) }
}
