//! Deals a filter's rows out to bands and warps, and writes its entries in the order they are read.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter::{repeat, zip};
use std::ops::Range;

use warpsmith_kernels::conv::Divisor;
use warpsmith_kernels::conv::direct::{Chunk, List, NO_FILTER, SHIFT_BITS, mask_depth};
use warpsmith_std::memory::VECTOR_BYTES;

use super::cut::Cut;
use crate::conv::Shape;

const VECTOR_WORDS: usize = VECTOR_BYTES / size_of::<u32>();

/// A filter's pattern, on the host.
pub struct Pattern {
    pub offsets: Vec<u64>,
    pub columns: Vec<u32>,
}

impl Pattern {
    fn row(&self, filter: u32) -> Range<usize> {
        self.offsets[filter as usize] as usize..self.offsets[filter as usize + 1] as usize
    }

    /// Deals out `filters` by `unit`s, the longest first, each to the hand that has the fewest entries so far.
    fn deal(&self, filters: &[u32], unit: usize, hands: usize, capacity: usize) -> Vec<Vec<u32>> {
        let len =
            |unit: &[u32]| unit.iter().map(|&filter| self.row(filter).len() + 1).sum::<usize>();
        let mut units: Vec<_> = filters.chunks(unit).collect();
        units.sort_by_key(|unit| Reverse(len(unit)));
        let mut dealt = vec![Vec::new(); hands];
        let mut open: BinaryHeap<_> = (0..hands).map(|hand| Reverse((0, hand))).collect();
        for unit in units {
            let Reverse((load, hand)) = open.pop().expect("the hands have room for every filter");
            dealt[hand].extend(unit);
            if dealt[hand].len() < capacity {
                open.push(Reverse((load + len(unit), hand)));
            }
        }
        dealt
    }

    /// A bit for each of `width` columns: whether `filter` has an entry there.
    fn mask(&self, filter: u32, width: usize) -> Vec<u64> {
        let mut mask = vec![0; width.div_ceil(64)];
        for &column in &self.columns[self.row(filter)] {
            mask[column as usize / 64] |= 1 << (column % 64);
        }
        mask
    }

    /// Trades second filters among `couples`, so that each has many columns in common.
    fn trade(&self, shape: &Shape, couples: &mut [[u32; 2]]) {
        let mut whole: Vec<_> =
            couples.iter_mut().filter(|[_, second]| *second != NO_FILTER).collect();
        let mask = |filter| self.mask(filter, shape.filter_size()[1]);
        let mut free: Vec<_> = whole.iter().map(|couple| (couple[1], mask(couple[1]))).collect();
        for (i, [first, second]) in whole.drain(..).enumerate() {
            let (own, len) = (mask(*first), self.row(free[i].0).len());
            let common =
                |&j: &usize| zip(&own, &free[j].1).map(|(a, b)| (a & b).count_ones()).sum::<u32>();
            // A filter of about the same length keeps the warps' loads even.
            let suits = |&j: &usize| {
                group(shape, free[j].0) == group(shape, *first)
                    && self.row(free[j].0).len().abs_diff(len) <= len / 4
            };
            let best = (i..free.len()).filter(suits).max_by_key(common).unwrap_or(i);
            free.swap(i, best);
            *second = free[i].0;
        }
    }

    /// For each couple, the entries that read the same pixels: in twos, one from each filter.
    fn common(&self, shape: &Shape, couples: &[[u32; 2]]) -> Vec<Vec<usize>> {
        let column = |entry: usize| self.columns[entry] as usize;
        let mut entry_at = vec![None; shape.filter_size()[1]];
        let common = |&[first, second]: &[u32; 2]| {
            if second == NO_FILTER || group(shape, first) != group(shape, second) {
                return Vec::new();
            }
            self.row(first).for_each(|entry| entry_at[column(entry)] = Some(entry));
            let pair = |entry| Some([entry_at[column(entry)].take()?, entry]);
            let common = self.row(second).filter_map(pair).flatten().collect();
            self.row(first).for_each(|entry| entry_at[column(entry)] = None);
            common
        };
        couples.iter().map(common).collect()
    }
}

fn group(shape: &Shape, filter: u32) -> usize {
    filter as usize / (shape.filters / shape.groups)
}

/// The kernel's `Program` without its weights, and the entry of it that each weight goes to.
pub struct HostProgram {
    pub words: Vec<u32>,
    pub firsts: Vec<Chunk>,
    pub longest_segment_bytes: usize,
    pub places: Vec<u32>,
}

impl HostProgram {
    pub fn new(cut: &Cut, pattern: &Pattern) -> Self {
        let (shape, slots) = (&cut.job.shape, cut.most_slots());
        let places = vec![0; pattern.columns.len()];
        let mut program =
            Self { words: Vec::new(), firsts: Vec::new(), longest_segment_bytes: 0, places };
        let (section_filters, tap_codes) =
            (shape.filters / shape.groups * cut.section_groups, tap_codes(cut));

        for first in (0..shape.filters).step_by(section_filters) {
            let section: Vec<_> =
                (first as u32..shape.filters.min(first + section_filters) as u32).collect();
            let channels =
                section.len() / (shape.filters / shape.groups) * (shape.channels / shape.groups);
            for band in
                pattern.deal(&section, cut.job.unit(), cut.section_bands, cut.owners * cut.slots)
            {
                let fill = |own: Vec<u32>| own.into_iter().chain(repeat(NO_FILTER)).take(slots);
                let mut filters: Vec<_> = pattern
                    .deal(&band, cut.job.unit(), cut.owners, cut.slots)
                    .into_iter()
                    .flat_map(fill)
                    .collect();
                let (couples, _) = filters.as_chunks_mut();
                if cut.coupled && cut.job.unit() == 1 {
                    pattern.trade(shape, couples);
                }
                let common = if cut.coupled { pattern.common(shape, couples) } else { Vec::new() };
                program.write_band(cut, pattern, &tap_codes, &filters, &common, channels);
            }
        }
        program
    }

    /// Appends the segments of the band whose owners have these `slots`: a counting sort.
    fn write_band(
        &mut self,
        cut: &Cut,
        pattern: &Pattern,
        tap_codes: &[u32],
        slots: &[u32],
        common: &[Vec<usize>],
        channels: usize,
    ) {
        let (shape, entry_words) = (&cut.job.shape, cut.job.format.entry_bytes / size_of::<u32>());
        let (taps, chunk_channels) =
            (shape.layout().taps, Divisor::new(cut.chunk_channels() as u32));
        let head_start = cut.head_start() as u32;
        let (pitch, cell_code) =
            (cut.pitch() as u32, (cut.job.format.cell_bytes as u32) << SHIFT_BITS);
        let (group_filters, group_channels) =
            (shape.filters / shape.groups, shape.channels / shape.groups);
        let own_lists = cut.lists() / cut.parts;
        // Each entry, the list that it is in, and its code.
        let mut entries = Vec::new();
        let mut next = vec![0; cut.chunks() * own_lists];
        let mut add = |filter: u32, list: usize, own: &mut dyn Iterator<Item = usize>| {
            let group = filter as usize / group_filters;
            let [first_channel, group_start] =
                [group % cut.section_groups, group].map(|group| (group * group_channels) as u32);
            entries.extend(own.map(|entry| {
                let (channel, tap) = taps.div_rem(pattern.columns[entry]);
                let skew = (group_start + channel) & cut.job.reach.skew as u32;
                let channel = first_channel + channel;
                let (chunk, row) = chunk_channels.div_rem(channel + head_start);
                let cell = row.min(channel) * pitch + skew;
                let list = chunk as usize * own_lists + list;
                next[list] += 1;
                (entry, list, cell * cell_code + tap_codes[tap as usize])
            }));
        };
        // Until they have their places, the entries of couples are marked there.
        for (couple, shared) in common.iter().enumerate() {
            add(slots[2 * couple], slots.len() + couple, &mut shared.iter().copied());
            shared.iter().for_each(|&entry| self.places[entry] = u32::MAX);
        }
        for (slot, &filter) in slots.iter().enumerate().filter(|(_, filter)| **filter != NO_FILTER)
        {
            add(filter, slot, &mut pattern.row(filter).filter(|&entry| self.places[entry] == 0));
        }

        let mut previous = None;
        for (chunk, counts) in next.chunks_mut(own_lists).enumerate() {
            let mut lists = vec![List { start: 0, end: 0, finishes: NO_FILTER }; cut.lists()];
            let start = self.words.len();
            let first = start / entry_words;
            let mut free =
                cut.header_bytes().div_ceil(cut.job.format.entry_bytes).next_multiple_of(2);
            for (slot, count) in counts.iter_mut().enumerate() {
                let (end, share) = (free + *count, usize::div_ceil(*count, 2 * cut.parts) * 2);
                for part in 0..cut.parts {
                    let list = &mut lists[match slot.checked_sub(slots.len()) {
                        None => part * slots.len() + slot,
                        Some(couple) => (2 * cut.parts + part) * slots.len() / 2 + couple,
                    }];
                    [list.start, list.end] =
                        [part, part + 1].map(|part| end.min(free + part * share) as u16);
                }
                if chunk + 1 == cut.chunks() && slot < slots.len() {
                    lists[slot].finishes = slots[slot];
                }
                (*count, free) = (first + free, end.next_multiple_of(2));
            }
            self.words.extend([0; VECTOR_WORDS].iter().chain(bytemuck::cast_slice(&lists)));
            self.words.resize((first + free) * entry_words, 0);
            let words = self.words.len() - start;
            self.longest_segment_bytes = self.longest_segment_bytes.max(words * size_of::<u32>());

            let [first_channel, end] = [chunk, chunk + 1].map(|chunk| {
                (chunk * cut.chunk_channels()).saturating_sub(cut.head_start()).min(channels) as u32
            });
            let [at, vectors] = [start, words].map(|words| (words / VECTOR_WORDS) as u32);
            let chunk =
                Chunk { start: at, vectors, first_channel, cells: (end - first_channel) * pitch };
            match previous.replace(start) {
                Some(header) => self.words[header..][..VECTOR_WORDS]
                    .copy_from_slice(bytemuck::cast_slice(&[chunk])),
                None => self.firsts.push(chunk),
            }
        }

        for (entry, list, code) in entries {
            self.places[entry] = next[list] as u32;
            self.words[next[list] * entry_words + entry_words / 2] = code;
            next[list] += 1;
        }
    }
}

/// The code of each tap in a chunk's first channel.
fn tap_codes(cut: &Cut) -> Vec<u32> {
    let (reach, cell_bytes) = (&cut.job.reach, cut.job.format.cell_bytes);
    let code = |tap| {
        let (phase, distance) = reach.tap(tap);
        let cell = (phase * cut.span() + cut.lead()).strict_add_signed(distance);
        let shift = reach.grid.masked * tap * mask_depth(cut.depth) as u32;
        (((cell * cell_bytes) as u32) << SHIFT_BITS) | shift
    };
    (0..cut.job.shape.layout().taps.get()).map(code).collect()
}
