//! Cuts a matrix into tiles, for the two kernels that go through shared memory.
//!
//! Which thread gets an item depends on the matrix's size alone, so the bits cannot vary with the GPU
//! or the stride. Those only set how large a tile is.

use bytemuck::Pod;
use warpsmith_std::memory::VECTOR_BYTES;
use warpsmith_std::reduce::{Kernels, Layout, Reduction, columns, packed};

use super::{Matrix, Reducer};
use crate::device::Scratch;
use crate::{Argument, Gpu, Launch, Result, ViewMut};

// The times in this file are an H100's, for 256 MB.

/// Whether short rows of `len` go to the packed kernel.
///
/// The short kernel keeps rows of whole sectors, which would share banks. Sums of 40 `f16` took it 154 us,
/// against 97 packed. Above 2 KB it has too many steps: 1000 rows of 1000 `f32` took 7.2 us, against 3.7.
pub(super) fn packs_rows<T>(len: usize) -> bool {
    let bytes = len * size_of::<T>();
    bytes > 2048 || bytes != VECTOR_BYTES && !bytes.is_multiple_of(32)
}

/// Whether columns of `len` go to the packed kernel. For 150 `f16` it took 117 us, and strips took 113.
pub(super) fn packs_columns<T>(len: usize) -> bool {
    len <= (512 / size_of::<T>()).min(128)
}

impl Gpu {
    /// Queues the packed kernel for the rows of `matrix`, or for its `columns`.
    ///
    /// # Safety
    /// A run has at most 4 KB, or as a column 512 bytes. Each has a place in `output`.
    pub(super) unsafe fn reduce_packed<T: Pod, R: Reduction<T>, K: Kernels>(
        &self,
        reducer: &Reducer<K, R>,
        matrix: Matrix<T>,
        columns: bool,
        output: ViewMut<R::Output>,
    ) -> Result<()> {
        /// A lane's most. Argmaxes of 129 `f32` took 119 us with 64, and sums of 257 `f16` 141 with 256.
        const LANE_BYTES: usize = 128;
        /// Tiles of 8 KB and of 32 KB were within 8% of these, either way.
        const TILE_BYTES: usize = 16_384;

        let (rows, cols, stride, size) =
            (matrix.rows(), matrix.cols(), matrix.stride(), size_of::<T>());
        let (count, len) = if columns { (cols, rows) } else { (rows, cols) };
        // Without runs, their length may be anything.
        let len = if count == 0 { 1 } else { len };
        let lanes = (len * size).div_ceil(LANE_BYTES).next_power_of_two().min(32);
        // Pieces of an odd number of words start in different banks.
        let word = (4 / size).max(1);
        let piece = (len.div_ceil(lanes * word) | 1) * word;

        let groups = packed::THREADS as usize / lanes;
        let run_len =
            if columns { len.max(1) } else { Layout::new::<T>(cols, stride).pitch as usize };
        let spread = count / (groups * 8 * self.properties().multiprocessors as usize);
        let at_once = groups * (TILE_BYTES / (groups * run_len * size)).min(spread).max(1);
        let (height, width) = if columns { (len, at_once.min(cols)) } else { (at_once, len) };
        let layout = Layout::new::<T>(width, stride);

        let launch = Launch::new(count.div_ceil(at_once), packed::THREADS)
            .shared_bytes(layout.bytes::<T>(height));
        let [at_once, len, lanes, piece] = [at_once, len, lanes, piece].map(|it| it as u32);
        let job = packed::Job { layout, count, at_once, len, lanes, piece, columns };
        // SAFETY: the matrix lies in its view, and the launch has room for a tile.
        unsafe {
            let input = matrix.elements.lower(self, "matrix")?;
            let arguments = (input, reducer.reduction, job, output);
            self.enqueue(reducer.ptx, K::packed::<T, R>(), launch, arguments)
        }
    }

    /// Queues the kernel for long columns.
    ///
    /// # Safety
    /// `matrix` has rows and columns, and `output` has a place for each column.
    pub(super) unsafe fn reduce_strips<T: Pod, R: Reduction<T>, K: Kernels>(
        &self,
        reducer: &Reducer<K, R>,
        matrix: Matrix<T>,
        output: ViewMut<R::Output>,
    ) -> Result<()> {
        /// Two for each multiprocessor of an H100. 32 columns of `f32` took 93 us, against 95 with 396.
        const BLOCKS: usize = 264;
        /// A thread's part of a band. With 384 blocks, 32 columns of `f16` took 98 us, against 120 with 32.
        const THREAD_BYTES: usize = 64;
        /// A band, and a quarter more for the padding of its rows.
        const STAGE_BYTES: usize = THREAD_BYTES * columns::THREADS as usize * 5 / 4;

        let (rows, cols, size) = (matrix.rows(), matrix.cols(), size_of::<T>());
        // Wide strips take 150 rows of `f16` from 113 to 105 us. But the last block of a strip combines
        // its shares alone, so there must be several strips.
        let strip_bytes = if cols * size > 2048 { 512 } else { 256 };
        let even =
            cols.div_ceil(cols.div_ceil((strip_bytes / size).min(columns::THREADS as usize)));
        let width = even.next_multiple_of(VECTOR_BYTES / size).min(cols);
        let (strips, down) = (cols.div_ceil(width), columns::THREADS as usize / width);
        let blocks = BLOCKS.min(Scratch::BYTES / (width * size_of::<R::State>()));
        let band = THREAD_BYTES / size;
        let shares = (blocks / strips).clamp(1, rows.div_ceil(band * down));

        // Gaps between the rows can make a band too large for a stage.
        let layout = Layout::new::<T>(width, matrix.stride());
        let fits = |halvings: &u32| layout.bytes::<T>((band >> halvings) * down) <= STAGE_BYTES;
        let halvings = (0..band.ilog2()).find(fits).unwrap_or(band.ilog2());
        let turns = band >> halvings;
        let stage = layout.bytes::<T>(rows.min(turns * down));
        let tiles = rows.div_ceil(shares * band * down) << halvings;
        let launch = Launch::new([strips, shares], columns::THREADS)
            .shared_bytes(tiles.min(columns::STAGES as usize) * stage);
        let [width, down, turns, stage] = [width, down, turns, stage].map(|it| it as u32);
        let scratch = &mut *self.scratch();
        // SAFETY: the matrix lies in its view, and the cut keeps within the scratch and shared memory.
        unsafe {
            let counters = (&mut scratch.counters).lower(self, "scratch")?;
            let partials = (&mut scratch.bytes).lower(self, "scratch")?;
            let job = columns::Job {
                rows,
                cols,
                layout,
                halvings,
                width,
                down,
                turns,
                stage,
                counters,
                partials,
            };
            let input = matrix.elements.lower(self, "matrix")?;
            let arguments = (input, reducer.reduction, job, output);
            self.enqueue(reducer.ptx, K::columns::<T, R>(), launch, arguments)
        }
    }
}
