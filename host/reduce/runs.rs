//! Launches the long kernel for runs of one length: a whole array, or the rows of a matrix.

use warpsmith_std::reduce::{DEPTH, Reduction, Source, long, mail, tile_len};
use warpsmith_std::{Global, GlobalMut, warp};

use crate::device::Scratch;
use crate::error::check_len;
use crate::{Argument, Gpu, Kernel, Launch, Ptx, Result, ViewMut};

const MAX_GRID_ROWS: usize = 65_535;

pub(super) type Long<S, R, O> = Kernel<(S, R, long::Job, GlobalMut<O>)>;

#[derive(Clone, Copy)]
pub(crate) enum Runs {
    /// A whole array of this length.
    Whole(usize),
    Rows {
        count: usize,
        len: usize,
        stride: usize,
    },
}

/// The longest row that one warp takes. On an H100, 256 MB in rows of 4 KB took 89 us that way, and 88
/// in the long kernel, which however reads the end of a row one item at a time.
pub(super) const SHORT_ROW_BYTES: usize = 4096;

impl Runs {
    /// The warps of a block, and the blocks that share a run.
    ///
    /// Neither the GPU nor the number of rows has a say, so the bits cannot vary with them. The times
    /// are an H100's, for sums of `f32`.
    fn cut<S: Source, State>(self, min_blocks: usize) -> (usize, usize) {
        let (Self::Whole(len) | Self::Rows { len, .. }) = self;
        let (tile, max_warps) = (tile_len::<S>(), (long::MAX_THREADS / warp::SIZE) as usize);
        let tiles = len.div_ceil(tile);
        match (self, tiles) {
            // One block: 1.9 us at 2^13, against 2.0 for four. Leftover items get warps of their own.
            (Self::Whole(_), ..=16) => {
                let helpers = (len % tile).div_ceil(DEPTH * warp::SIZE as usize);
                ((len / tile + helpers).clamp(1, max_warps), 1)
            }
            // 4.15 us at 2^20, against 4.21 with 8 warps and 5.19 with 2.
            (Self::Whole(_), ..=2048) => (4, tiles.div_ceil(4)),
            // One wave: 23.97 us at 2^24 with 768 blocks, against 24.11 with 512 and 24.19 with 1024.
            (Self::Whole(_), ..=65_536) => (8, tiles.div_ceil(8).min(256 * min_blocks)),
            // 339.5 us at 2^28, against 344 with 8 warps. Large states cost more to collect.
            (Self::Whole(_), _) => {
                (max_warps, (tiles / 128).min(if size_of::<State>() <= 8 { 2048 } else { 1024 }))
            }
            // Rows fill the GPU together. Two tiles for each warp took rows of 1500 from 98 to 87 us.
            (Self::Rows { .. }, ..=32) => (tiles.div_ceil(2).max(1), 1),
            (Self::Rows { .. }, _) => (8, tiles.div_ceil(16).min(512)),
        }
    }
}

impl Gpu {
    /// # Safety
    /// `kernel` is [`long::reduce`] in `ptx`, and the runs lie in `source`.
    pub(crate) unsafe fn reduce_long<S: Source, R: Reduction<S::Item>>(
        &self,
        ptx: &'static Ptx,
        kernel: Long<S, R, R::Output>,
        source: S,
        reduction: R,
        runs: Runs,
        mut output: ViewMut<R::Output>,
    ) -> Result<()> {
        let (count, len, stride) = match runs {
            Runs::Whole(len) => (1, len, 0),
            Runs::Rows { count, len, stride } => (count, len, stride),
        };
        check_len("output", output.len(), count)?;
        let (warps, parts) = runs.cut::<S, R::State>(kernel.bounds().min_blocks as usize);
        let at_once = match parts {
            1 => MAX_GRID_ROWS,
            _ => Scratch::COUNTERS.min(Scratch::ZEROS / (parts * mail::letters::<R::State>())),
        };
        let scratch = &mut *self.scratch();
        (0..count).step_by(at_once).try_for_each(|first| {
            let launch =
                Launch::new([parts, at_once.min(count - first)], warps * warp::SIZE as usize);
            // SAFETY: each row of the launch has a counter, its slots, and a place in the output.
            unsafe {
                let job = long::Job {
                    rows: long::Rows { first, len, stride },
                    parts: Global::empty(),
                    counters: (&mut scratch.counters).lower(self, "scratch")?,
                    mail: (&mut scratch.zeros).lower(self, "scratch")?,
                };
                self.enqueue(ptx, kernel, launch, (source, reduction, job, &mut output))
            }
        })
    }
}
