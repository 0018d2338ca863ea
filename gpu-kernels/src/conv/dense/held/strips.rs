//! The stages in shared memory, where each line is a swizzled strip of positions.

use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup::{Lines, STRIP, swizzle};

use super::windows::TABLE_LEN;
use super::{Rows, STEPS, Sizes, retype};
use crate::conv::dense::flat::Planes;
use crate::conv::dense::tile::skip;

/// The buffers start at a multiple of so many bytes, as swizzled operands must.
pub const ALIGNMENT: usize = 1024;

/// The lines of an array that a tile takes.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub array: Global<u8>,
    pub planes: Planes,
    first: u32,
    /// The lines that the group has from the first on.
    count: i32,
    /// The end of the block's positions.
    pub end: u32,
}

impl Operand {
    /// From line `first` of a group that has `len`.
    #[inline(always)]
    pub fn new(
        array: Global<u8>,
        planes: Planes,
        group: u32,
        (first, len): (u32, u32),
        end: u32,
    ) -> Self {
        Self { array, planes, first: group * len + first, count: len as i32 - first as i32, end }
    }

    /// Has the block begin to copy a `stage` of its first `lines` to `strips`, each thread a `V` at a time.
    ///
    /// # Safety
    /// There are strips for those, which no thread is reading, and the planes are whole and aligned `V`.
    #[inline(always)]
    unsafe fn copy<V: Pod>(self, sizes: Sizes, stage: u32, lines: usize, strips: Shared<Row>) {
        let (elements, in_row) =
            (size_of::<V>() / sizes.element, size_of::<Row>() / size_of::<V>());
        let lanes = STRIP * in_row;
        let (line, lane) = (block::rank() as usize / lanes, block::rank() as usize % lanes);
        let position = (stage * lanes as u32 + lane as u32) * elements as u32;
        let count = if position < self.end { self.count - line as i32 } else { 0 };
        let (first, apart) = (self.first + line as u32, sizes.threads() / lanes);
        let plane = self.planes.plane.get() as usize;
        // Lines of `f32` are flat, and so need no division.
        let first = match sizes.element {
            4 => first as usize * plane + position as usize,
            _ => self.planes.index(first, position),
        };
        // SAFETY: it copies lines of the group, at positions in the batch.
        unsafe {
            let to = skip(
                retype::<_, V, _>(strips),
                swizzle(line, lane / in_row) * in_row + lane % in_row,
            );
            let mut from = self.array.address().wrapping_add((first * sizes.element) as u64);
            unroll!(for i in 0..16 => if (i + 1) * apart <= lines || (i * apart < lines && line + i * apart < lines) {
                let wanted = ((i * apart) as i32) < count;
                to.copy_async_unchecked::<1>(i * apart * lanes, Global::from_raw_parts(from, wanted.into()), 0, wanted);
                from += (apart * plane * sizes.element) as u64;
            });
        }
    }
}

/// One stage: the columns, and then their remainders or the rows.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    strips: Shared<Row>,
    sizes: Sizes,
}

impl Buffer {
    /// That of the stage that `round` requests.
    ///
    /// # Safety
    /// The block has its shared memory, and that stage.
    #[inline(always)]
    pub unsafe fn of(sizes: Sizes, round: u32) -> Self {
        let all = memory::dynamic_shared::<Row>();
        let gap = all.address().wrapping_neg() as usize % ALIGNMENT / size_of::<Row>();
        let first = (round % sizes.buffers() as u32) as usize * sizes.buffer_len();
        // SAFETY: as the caller promises.
        Self { strips: unsafe { skip(all, TABLE_LEN + gap + first) }, sizes }
    }

    /// One step of the columns from `line` on.
    #[inline(always)]
    pub fn columns(self, line: usize, step: usize) -> Lines {
        Lines::swizzled(self.strips, line * STRIP + 2 * step, 1)
    }

    /// # Safety
    /// The stage has rows.
    #[inline(always)]
    pub unsafe fn rows(self) -> Rows {
        let (rank, mut rows) = (block::rank() as usize, Rows::default());
        let line = self.sizes.filters + rank / 32 * 16 + rank % 16;
        unroll!(for step in 0..STEPS => {
            // SAFETY: as the caller promises.
            rows[step][0] = unsafe { mma::load_matrices_unchecked(self.strips, swizzle(line, 2 * step + rank / 16 % 2)) };
        });
        rows
    }

    /// Begins to copy `stage` here, in rows or, if elements have 2 bytes, perhaps `by_halves`.
    ///
    /// # Safety
    /// No thread is reading the buffer, and the operands suit the sizes.
    #[inline(always)]
    pub unsafe fn request(self, stage: u32, operands: [Operand; 2], by_halves: bool) {
        // SAFETY: as the caller promises.
        unsafe {
            match self.sizes.element == 2 && by_halves {
                true => self.fill::<u64>(stage, operands),
                false => self.fill::<u128>(stage, operands),
            }
        }
    }

    /// # Safety
    /// As for [`Self::request`].
    #[inline(always)]
    unsafe fn fill<V: Pod>(self, stage: u32, [columns, rows]: [Operand; 2]) {
        let Self { strips, sizes } = self;
        // SAFETY: as the caller promises.
        unsafe {
            columns.copy::<V>(sizes, stage, sizes.filters, strips);
            if sizes.split {
                let remainders = Operand { first: columns.first + columns.planes.lines, ..columns };
                remainders.copy::<V>(
                    sizes,
                    stage,
                    sizes.filters,
                    skip(strips, sizes.filters * STRIP),
                );
            } else if sizes.pointwise {
                rows.copy::<V>(sizes, stage, sizes.weights, skip(strips, sizes.filters * STRIP));
            }
        }
    }
}
