//! Brings a chunk of channels into shared memory: their pixels, and the entries that read them.

use core::ops::Range;

use warpsmith_std::memory::{Space, Span, VECTOR_BYTES};
use warpsmith_std::opaque;
use warpsmith_std::prelude::*;

use super::tiling::skip_bytes;
use super::{Chunk, Program, Tiling};
use crate::conv::Element;
use crate::conv::access::skip;

/// The rows of a share that are asked for together.
const BATCH: usize = 4;

/// Fills a block's stages.
///
/// A stage has a row of cells for each channel. A cell holds a pixel of each of `I` images, and `V`
/// cells make a vector. A *share* is one cell or vector of every `teams`-th row, so its place in the
/// images is found only once.
pub struct Stager<'a, T, const I: usize, const V: usize> {
    tiling: &'a Tiling,
    images: Global<T>,
    /// The index of each share's first pixel. Only the share's own thread uses it.
    sources: Shared<u64>,
}

impl<'a, T: Element, const I: usize, const V: usize> Stager<'a, T, I, V> {
    /// # Safety
    /// `sources` has room for the shares.
    #[inline(always)]
    pub unsafe fn new(
        tiling @ Tiling { layout, grid, .. }: &'a Tiling,
        images: Global<T>,
        sources: Shared<u64>,
        first_position: usize,
        band: u32,
    ) -> Self {
        // It wraps around before the first image.
        let origin = first_position.wrapping_sub(tiling.lead as usize);
        let first_channel = tiling.section_bands.quotient(band) * tiling.section_channels;
        for share in tiling.own_shares() {
            let (row, cell) = tiling.pitch.div_rem(share * tiling.copy_cells);
            let (phase, along) = tiling.span.div_rem(cell);
            let source =
                grid.pixel(layout, origin.wrapping_add(along as usize), phase, first_channel + row);
            // SAFETY: as the caller promises.
            unsafe { sources.write_unchecked(share as usize, source as u64) };
        }
        Self { tiling, images, sources }
    }

    /// Begins to fill `stage` with a chunk's pixels and its segment of the program.
    ///
    /// # Safety
    /// The chunk is one of the band's, and nothing reads the stage.
    #[inline(always)]
    pub unsafe fn begin(&self, program: Program, chunk: Chunk, stage: u32) {
        let (tiling, Chunk { start, vectors, first_channel, cells }) = (self.tiling, chunk);
        let skipped = first_channel as usize * tiling.layout.input_plane.get() as usize;
        for share in tiling.own_shares() {
            let to = opaque(share) * tiling.copy_cells;
            // SAFETY: the stage and the images have those rows, aligned as the copies need.
            unsafe {
                let from = self.sources.read_unchecked(share as usize) as usize + skipped;
                let from = from - (from.wrapping_sub(to as usize) & tiling.skew as usize);
                match tiling.copy_cells {
                    1 => self.copy_share::<1>(tiling.cells(stage), to..cells, from),
                    _ => self.copy_share::<V>(tiling.cells(stage), to..cells, from),
                }
            }
        }
        for i in thread::strided(tiling.copier(), vectors, tiling.copiers) {
            let i = opaque(i);
            let [to, from] = [i, start + i].map(|vector| vector as usize * (VECTOR_BYTES / 4));
            // SAFETY: a stage has room for the longest segment.
            unsafe { copy_words(tiling.segment(stage), to, program.words, from, 4, true) };
        }
        memory::commit_copies();
    }

    /// Waits for the thread's part of a stage, whose rows `end` at that cell. After a barrier, the stage can be read.
    ///
    /// A vector of pairs arrives as the pixels of one image and then the other's, and is woven here.
    #[inline(always)]
    pub fn finish(&self, stage: u32, end: u32) {
        let tiling = self.tiling;
        memory::wait_for_copies::<0>();
        if I == 1 || tiling.copy_cells == 1 {
            return;
        }
        let cells = tiling.cells::<T>(stage);
        for share in tiling.own_shares() {
            for cell in thread::strided(share * V as u32, end, tiling.teams * tiling.pitch.get()) {
                // SAFETY: it is a vector that this thread has copied.
                unsafe {
                    let at = skip_bytes(cells, cell * size_of::<[T; I]>() as u32);
                    let apart: [[T; V]; I] = retyped(at).read_vector_unchecked(0);
                    let mut woven = [[T::zeroed(); I]; V];
                    unroll!(for v in 0..V => unroll!(for i in 0..I => woven[v][i] = apart[i][v]));
                    retyped(at).write_vector_unchecked(0, woven);
                }
            }
        }
    }

    /// Copies `N` cells of every `teams`-th row. What lies outside the images becomes zero.
    #[inline(always)]
    unsafe fn copy_share<const N: usize>(
        &self,
        cells: Shared<[T; I]>,
        Range { start: mut to, end }: Range<u32>,
        from: usize,
    ) {
        let (Tiling { layout, grid, teams, pitch, .. }, images) = (self.tiling, self.images);
        let (step, source_step) =
            (teams * pitch.get(), *teams as usize * layout.input_plane.get() as usize);
        let partner = layout.plane_start(grid.images, 0);
        let exists: [bool; I] = core::array::from_fn(|i| from + i * partner < images.len());
        let mut source = skip(images, from);
        // SAFETY: as the caller promises. An aligned vector that starts in the images ends there.
        unsafe {
            if !exists[0] {
                for to in thread::strided(to, end, step) {
                    cells.write_vector_unchecked(opaque(to) as usize, [[T::zeroed(); I]; N]);
                }
            } else if const { size_of::<[T; N]>() >= 4 } {
                let words = size_of::<[T; N]>() / 4;
                while to < end {
                    unroll!(for _ in 0..BATCH => {
                        unroll!(for i in 0..I => {
                            let at = to as usize * (size_of::<[T; I]>() / 4) + i * words;
                            let source = retyped(if i == 0 { source } else { skip(source, partner) });
                            if to < end {
                                copy_words(retyped(cells), at, source, 0, words, i == 0 || exists[i]);
                            }
                        });
                        (to, source) = (opaque(to + step), skip(source, source_step));
                    });
                }
            } else {
                // Two bytes are too few for an asynchronous copy.
                while to < end {
                    let mut loaded = [[T::zeroed(); I]; BATCH];
                    unroll!(for b in 0..BATCH => {
                        unroll!(for i in 0..I => if exists[i] && to + b as u32 * step < end {
                            loaded[b][i] = source.read_unchecked(i * partner);
                        });
                        source = skip(source, source_step);
                    });
                    unroll!(for b in 0..BATCH => {
                        if to < end {
                            cells.write_vector_unchecked(to as usize, [loaded[b]]);
                        }
                        to = opaque(to + step);
                    });
                }
            }
        }
    }
}

/// `cast`, without its check of the alignment.
#[inline(always)]
unsafe fn retyped<T: Pod, U: Pod, S: Space>(view: Span<T, S>) -> Span<U, S> {
    // SAFETY: the caller vouches for the alignment, and any bytes are a `U`.
    unsafe { Span::from_raw_parts(view.address(), view.len() * size_of::<T>() / size_of::<U>()) }
}

/// `copy_async_unchecked`, for a `count` of 1, 2 or 4 that is a constant only once it is inlined.
#[inline(always)]
unsafe fn copy_words(
    target: Shared<u32>,
    to: usize,
    source: Global<u32>,
    from: usize,
    count: usize,
    wanted: bool,
) {
    // SAFETY: as the caller promises.
    unsafe {
        match count {
            1 => target.copy_async_unchecked::<1>(to, source, from, wanted),
            2 => target.copy_async_unchecked::<2>(to, source, from, wanted),
            _ => target.copy_async_unchecked::<4>(to, source, from, wanted),
        }
    }
}
