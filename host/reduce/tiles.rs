//! Cuts a matrix into tiles for the packed kernel, or into strips for the one for long columns.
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

/// Whether columns go to the packed kernel.
pub(super) fn packs_columns<T>(rows: usize, cols: usize) -> bool {
    // Strips of 37 `f32` took 97 us, against 105 packed, and of 12 took 119, against 102. Strips of 37
    // `f16` took 118, against 107. 2000 columns of 50 `f32` took 3.1, against 2.2.
    let suits_strips = size_of::<T>() >= 4 && rows >= 16 && cols >= 100_000;
    rows <= (512 / size_of::<T>()).min(128) && !suits_strips
}

/// The columns in a strip, if a `wave` of blocks runs at once.
fn strip_width<T>(rows: usize, cols: usize, wave: usize) -> usize {
    const SECTOR_BYTES: usize = 32;

    let (size, threads) = (size_of::<T>(), columns::THREADS as usize);
    // The error bound for `f64` needs four threads in a long column.
    let widest = (if size == 8 && rows > 1024 { 512 } else { 1024 } / size).min(threads);
    let most = match cols * size {
        // The last block of a strip combines its shares alone, so there must be several strips.
        ..=2048 => 256 / size,
        bytes if bytes <= 512 * wave => 512 / size,
        // A few blocks would be left to run alone: 140,000 columns of `f32` took 107 us, against 94.
        _ if (wave + 1..3 * wave).contains(&cols.div_ceil(widest)) => 256 / size,
        // 447,392 took 92 us, against 95 with half the width.
        _ => widest,
    };
    let strips = cols.div_ceil(most.min(threads));
    cols.div_ceil(strips).next_multiple_of(SECTOR_BYTES / size).min(cols)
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
        let (rows, cols, stride) = (matrix.rows(), matrix.cols(), matrix.stride());
        // The blocks that an H100 runs at once. The GPU at hand must have no say.
        let wave = 132 * columns::min_blocks::<T, R>() as usize;
        let width = strip_width::<T>(rows, cols, wave);
        let (strips, down) = (cols.div_ceil(width), columns::THREADS as usize / width);
        let blocks = wave.min(Scratch::BYTES / (width * size_of::<R::State>()));
        let shares = (blocks / strips).clamp(1, rows.div_ceil(columns::depth::<T>() * down));

        let launch = Launch::new([strips, shares], columns::THREADS);
        let (width, down, scratch) = (width as u32, down as u32, &mut *self.scratch());
        // SAFETY: the matrix lies in its view, and the cut keeps within the scratch memory.
        unsafe {
            let counters = (&mut scratch.counters).lower(self, "scratch")?;
            let partials = (&mut scratch.bytes).lower(self, "scratch")?;
            let job = columns::Job { rows, cols, stride, width, down, counters, partials };
            let input = matrix.elements.lower(self, "matrix")?;
            let arguments = (input, reducer.reduction, job, output);
            self.enqueue(reducer.ptx, K::columns::<T, R>(), launch, arguments)
        }
    }
}
