//! Gathers a tile's rows from the images, straight into the registers that tensor cores multiply.
//!
//! A pixel's index is a term of its weight plus a term of its position, and it is padding if two such
//! masks share a bit. A thread keeps those of its two weights. A *table* has those of the positions.

use warpsmith_std::mma::Row;
use warpsmith_std::prelude::*;
use warpsmith_std::warpgroup;

use super::strips::Operand;
use super::{Layer, Rows, STEPS, Sizes, retype};
use crate::conv::Divisor;
use crate::conv::dense::precision::{Precision, UNIT};
use crate::conv::dense::schedule::Place;
use crate::conv::dense::sweep::{Sweep, Track};

/// The positions in each half of the table. One half is written while the other is read.
const HALF: u32 = 256;
/// The table's rows of 16 bytes, which begin the block's shared memory.
pub const TABLE_LEN: usize = 2 * HALF as usize * size_of::<[u32; 2]>() / size_of::<Row>();

pub(super) struct Windows<'a, P: Precision> {
    layer: &'a Layer,
    group: u32,
    source: Operand,
    /// The block's first stage.
    start: u32,
    /// Each weight's term, and a bit for its tap along each side.
    weights: [(usize, u32); 2],
    /// Each step's elements, in the order of `mma`'s `a`.
    held: [[P::Word; UNIT]; STEPS],
}

/// A bit for each tap that reads padding at `position`.
#[inline(always)]
fn padding(track: &Track, dilation: Divisor, position: u32) -> u32 {
    let (first, span) = (track.source.at(position) as i32, (track.taps.get() - 1) * track.reach);
    let before = |pixel: i32| {
        let distance = pixel.wrapping_sub(first).min(span as i32 + 1);
        if distance > 0 { (2 << dilation.quotient(distance as u32 - 1)) - 1 } else { 0 }
    };
    before(0) | (before(track.source_side as i32) ^ ((1 << track.taps.get()) - 1))
}

impl<'a, P: Precision> Windows<'a, P> {
    /// The positions in a stage, and the pairs of them that a thread takes in each step.
    const DEPTH: u32 = (2 * STEPS * size_of::<Row>() / size_of::<P::Element>()) as u32;
    const PAIRS: usize = 4 / size_of::<P::Element>();

    #[inline(always)]
    pub fn new(sizes: Sizes, layer: &'a Layer, place: Place, source: Operand, start: u32) -> Self {
        let (rank, sweep @ Sweep { y, x, .. }) = (block::rank(), &layer.sweep);
        let first = place.down * sizes.weights as u32 + rank / 32 * 16 + rank % 32 / 4;
        let mut weights = [(0, 0); 2];
        unroll!(for i in 0..2 => {
            // Rows past the end repeat the last, and are not written.
            let (channel, (r, s)) = sweep.run((first + 8 * i as u32).min(sweep.row_pitch as u32 - 1), 1);
            let shift = |track: &Track, tap: u32| track.source.first.wrapping_add(tap * track.reach) as i32 as isize;
            let pixel = shift(y, r) * x.source_side as isize + shift(x, s);
            weights[i] = ((channel as usize * sweep.source_plane()).wrapping_add_signed(pixel), 1 << r | 1 << (y.taps.get() + s));
        });
        Self { layer, group: place.group, source, start, weights, held: Zeroable::zeroed() }
    }

    /// Writes a half of the table, if the block's stage number `stage` is the first in it.
    ///
    /// # Safety
    /// No thread is reading that half, and the block has a thread for each of its positions.
    #[inline(always)]
    pub unsafe fn tabulate(&self, stage: u32) {
        if !stage.is_multiple_of(HALF / Self::DEPTH) || block::rank() >= HALF {
            return;
        }
        let (Layer { sweep: Sweep { y, x, channels, .. }, dilation, .. }, planes) =
            (self.layer, self.source.planes);
        let own = stage * Self::DEPTH + block::rank();
        let position = self.start * Self::DEPTH + own;
        let (image, within) = planes.plane.div_rem(position);
        let (row, column) = x.positions.div_rem(within);
        // The terms of positions past the end may wrap around.
        let plane = image.wrapping_mul(planes.lines).wrapping_add(self.group * channels.get());
        let line = plane.wrapping_mul(y.source_side).wrapping_add(row * y.source.step);
        let term = line.wrapping_mul(x.source_side).wrapping_add(column * x.source.step);
        let mask = padding(y, dilation[0], row) | padding(x, dilation[1], column) << y.taps.get();
        // Each 8 entries are a pair for each of four lanes, of the positions that they multiply together.
        let index = if Self::PAIRS == 2 { own } else { own & !7 | (own & 3) << 1 | (own >> 2 & 1) };
        let entry = [term, if position < self.source.end { mask } else { u32::MAX }];
        // SAFETY: the table has both halves.
        unsafe {
            memory::dynamic_shared()
                .write_vector_unchecked(2 * (index % (2 * HALF)) as usize, entry)
        };
    }

    /// Reads the thread's elements of the block's stage number `stage`.
    ///
    /// # Safety
    /// The table has that stage, and the source fits the sweep.
    #[inline(always)]
    pub unsafe fn fetch(&mut self, stage: u32) {
        let first = (stage * Self::DEPTH % (2 * HALF) + block::rank() % 4 * 2) as usize;
        let mut pairs = [[0_u32; 4]; 2 * STEPS];
        // SAFETY: as the caller promises. A tap that does not read padding reads a pixel of the group.
        unsafe {
            let source: Global<P::Element> = retype(self.source.array);
            each!(for pair in 0..Self::DEPTH as usize / 8 => {
                pairs[pair] = memory::dynamic_shared().read_vector_unchecked(2 * (first + 8 * pair));
            });
            each!(for pair in 0..Self::DEPTH as usize / 8 => unroll!(for i in 0..4 => {
                let (weight, position) = if Self::PAIRS == 2 { (i / 2, i % 2) } else { (i % 2, i / 2) };
                let ((first, bits), [term, mask]) = (self.weights[weight], pairs[pair].as_chunks().0[position]);
                self.held[pair / Self::PAIRS][pair % Self::PAIRS * 4 + i] = source.read_unless(first, term, mask & bits);
            }));
        }
    }

    /// What it last read, which is zeros at first.
    #[inline(always)]
    pub fn encode(&self) -> Rows {
        let mut rows = Rows::default();
        unroll!(for step in 0..STEPS => {
            let parts = P::encode(self.held[step]);
            warpgroup::settle(parts[0]);
            if P::SPLIT {
                warpgroup::settle(parts[2]);
            }
            rows[step] = [parts[0], parts[2]];
        });
        rows
    }
}
