//! Deals a filter's rows out to bands and warps, and writes its entries in the order they are read.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter::repeat;
use std::ops::Range;

use warpsmith_kernels::conv::Divisor;
use warpsmith_kernels::conv::direct::{Chunk, List, NO_FILTER, SHIFT_BITS, mask_depth};
use warpsmith_std::memory::VECTOR_BYTES;

use super::cut::Cut;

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

    /// Deals out `filters`, the longest first, each to the hand that has the fewest entries so far.
    fn deal(&self, mut filters: Vec<u32>, hands: usize, capacity: usize) -> Vec<Vec<u32>> {
        filters.sort_by_key(|&filter| Reverse(self.row(filter).len()));
        let mut dealt = vec![Vec::new(); hands];
        let mut open: BinaryHeap<_> = (0..hands).map(|hand| Reverse((0, hand))).collect();
        for filter in filters {
            let Reverse((load, hand)) = open.pop().expect("the hands have room for every filter");
            dealt[hand].push(filter);
            if dealt[hand].len() < capacity {
                open.push(Reverse((load + self.row(filter).len() + 1, hand)));
            }
        }
        dealt
    }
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
            let section = first as u32..shape.filters.min(first + section_filters) as u32;
            let channels =
                section.len() / (shape.filters / shape.groups) * (shape.channels / shape.groups);
            for band in pattern.deal(section.collect(), cut.section_bands, cut.owners * cut.slots) {
                let fill = |own: Vec<u32>| own.into_iter().chain(repeat(NO_FILTER)).take(slots);
                let filters: Vec<_> =
                    pattern.deal(band, cut.owners, cut.slots).into_iter().flat_map(fill).collect();
                program.write_band(cut, pattern, &tap_codes, &filters, channels);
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
        // Each entry, the list that it is in, and its code.
        let mut entries = Vec::new();
        let mut next = vec![0; cut.chunks() * slots.len()];
        for (slot, &filter) in slots.iter().enumerate().filter(|(_, filter)| **filter != NO_FILTER)
        {
            let group = filter as usize / group_filters;
            let [first_channel, group_start] =
                [group % cut.section_groups, group].map(|group| (group * group_channels) as u32);
            entries.extend(pattern.row(filter).map(|entry| {
                let (channel, tap) = taps.div_rem(pattern.columns[entry]);
                let skew = (group_start + channel) & cut.job.reach.skew as u32;
                let channel = first_channel + channel;
                let (chunk, row) = chunk_channels.div_rem(channel + head_start);
                let cell = row.min(channel) * pitch + skew;
                let list = chunk as usize * slots.len() + slot;
                next[list] += 1;
                (entry, list, cell * cell_code + tap_codes[tap as usize])
            }));
        }

        let mut previous = None;
        for (chunk, counts) in next.chunks_mut(slots.len()).enumerate() {
            let mut lists = vec![
                List { start: 0, end: 0, finishes: NO_FILTER };
                cut.warps() * cut.most_slots()
            ];
            let start = self.words.len();
            let first = start / entry_words;
            let mut free =
                cut.header_bytes().div_ceil(cut.job.format.entry_bytes).next_multiple_of(2);
            for (slot, count) in counts.iter_mut().enumerate() {
                let (end, share) = (free + *count, usize::div_ceil(*count, 2 * cut.parts) * 2);
                for part in 0..cut.parts {
                    let list = &mut lists[part * slots.len() + slot];
                    [list.start, list.end] =
                        [part, part + 1].map(|part| end.min(free + part * share) as u16);
                }
                if chunk + 1 == cut.chunks() {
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
