//! A few neighbouring columns of a row-major matrix, shared out among lanes.

use warpsmith_std::prelude::*;

/// One lane's `V` columns of a strip that some lanes hold.
///
/// If `PACKED`, they are neighbours and move as one vector, so every row must be aligned for vectors.
/// Otherwise the lanes take turns, which coalesces at any alignment.
#[derive(Clone, Copy)]
pub struct Strip<const V: usize, const PACKED: bool> {
    first: usize,
    /// The distance between the lane's columns.
    step: usize,
    width: usize,
}

impl<const V: usize, const PACKED: bool> Strip<V, PACKED> {
    /// What `lane` of `lanes` has of strip number `index`, in a matrix of `width` columns.
    #[inline(always)]
    pub fn new(index: usize, lane: u32, lanes: u32, width: usize) -> Self {
        let (lane, lanes) = (lane as usize, lanes as usize);
        let (offset, step) = if PACKED { (lane * V, 1) } else { (lane, lanes) };
        Self { first: index * lanes * V + offset, step, width }
    }

    /// The lane's column `i`.
    #[inline(always)]
    pub fn column(self, i: usize) -> usize {
        self.first + i * self.step
    }

    /// Whether the lane's column `i` is in the matrix.
    #[inline(always)]
    pub fn has(self, i: usize) -> bool {
        self.column(if PACKED { 0 } else { i }) < self.width
    }

    /// Has bit `i` set if the lane's column `i` is in the matrix.
    #[inline(always)]
    pub fn mask(self) -> u32 {
        let mut mask = 0;
        unroll!(for i in 0..V => mask |= u32::from(self.has(i)) << i);
        mask
    }

    /// The lane's vector of `row`, in a packed strip. Past the matrix's edge it is the row's first.
    ///
    /// # Safety
    /// `matrix` has that row, aligned for vectors, and it is not empty.
    #[inline(always)]
    pub unsafe fn read<T: Pod>(self, matrix: Global<T>, row: usize) -> [T; V] {
        let column = if self.has(0) { self.first } else { 0 };
        // SAFETY: the caller vouches for the row, and `has` for the column.
        unsafe { matrix.read_vector_unchecked(row * self.width + column) }
    }

    /// Sets the lane's part of `row`.
    ///
    /// # Safety
    /// `matrix` has that row, aligned as `PACKED` asks.
    #[inline(always)]
    pub unsafe fn write<T: Pod>(self, matrix: GlobalMut<T>, row: usize, values: [T; V]) {
        let start = row * self.width + self.first;
        // SAFETY: the caller vouches for the row, and `has` for the columns.
        unsafe {
            if !PACKED {
                unroll!(for i in 0..V => if self.has(i) {
                    matrix.write_unchecked(start + i * self.step, values[i]);
                });
            } else if self.has(0) {
                matrix.write_vector_unchecked(start, values);
            }
        }
    }
}
