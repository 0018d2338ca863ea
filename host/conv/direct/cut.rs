//! The ways to cut a convolution into blocks, and the shared memory that each takes.

use warpsmith_kernels::conv::direct::{Chunk, List, has_couples, position_table_bytes};
use warpsmith_std::memory::VECTOR_BYTES;

use super::grid::Reach;
use crate::Properties;
use crate::conv::{Element, Shape};

pub const LANES: usize = 32;
pub const SECTOR_BYTES: usize = 32;
pub const LINE_BYTES: usize = 128;
/// A multiprocessor holds this many warps of the kernel, at 64 registers for each thread.
const RESIDENT_WARPS: usize = 32;
/// Shared memory that the driver keeps for each block.
const RESERVED_BYTES: usize = 1024;
/// The most shared memory that is used. A [`List`] could not count the entries of longer segments.
const MOST_SHARED_BYTES: u32 = 1 << 20;

/// The least density at which couples are sought. It keeps a table of columns within 32 times a row's entries.
const COUPLED_DENSITY: f64 = 1.0 / 32.0;
/// The fewest common columns, on average, in a couple's list. On an H100, couples save 3% with 0.5, and cost 2%
/// with 0.1.
const COUPLED_ENTRIES: f64 = 0.4;
/// The bytes that a multiprocessor stages in a clock, while all others do too.
const STAGED_BYTES: f64 = 20.0;

/// What the element type decides.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// Images that share a cell.
    pub cell_images: usize,
    pub cell_bytes: usize,
    pub entry_bytes: usize,
    pub element_bytes: usize,
    /// The kernel's instances: the positions of a lane, and the most filters of a warp.
    pub instances: &'static [(usize, usize)],
}

impl Format {
    pub fn of<T: Element>() -> Self {
        let cell_bytes = size_of::<T::Accumulator>();
        macro_rules! sizes {
            ($images:literal, $vector:literal: $($instance:tt)*) => {
                ($images, [$($instance),*].as_slice())
            };
        }
        let (cell_images, instances) = with_instances!(T, sizes);
        Self {
            cell_images,
            cell_bytes,
            entry_bytes: 2 * cell_bytes,
            element_bytes: size_of::<T>(),
            instances,
        }
    }

    fn sector_cells(&self) -> usize {
        SECTOR_BYTES / self.cell_bytes
    }

    pub fn vector_cells(&self) -> usize {
        VECTOR_BYTES / self.cell_bytes
    }
}

/// A convolution to cut up.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub shape: Shape,
    pub reach: Reach,
    pub format: Format,
    pub entries: usize,
}

/// One way to cut a [`Job`]. The kernel's `Tiling` explains the words.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub job: Job,
    /// Positions for each lane.
    pub depth: usize,
    pub section_groups: usize,
    pub section_bands: usize,
    pub owners: usize,
    pub slots: usize,
    pub parts: usize,
    /// Whether couples of filters share the loads of their common columns.
    pub coupled: bool,
    /// How many times as long as the first chunk the others are.
    first: usize,
    /// Blocks on a multiprocessor at once, and the shared memory that each may then have.
    pub resident: usize,
    pub most_shared_bytes: usize,
    /// The chunks aimed at. Rounding their length may leave fewer.
    chunks: usize,
}

impl Job {
    /// The cuts worth weighing that are likely to fit in shared memory.
    pub fn cuts(&self, device: &Properties) -> Vec<Cut> {
        let (group_filters, mut cuts) = (self.shape.filters / self.shape.groups, Vec::new());
        let instances = self.format.instances.iter();
        for (&(depth, most_slots), resident) in
            instances.flat_map(|it| [1, 2, 4].map(|blocks| (it, blocks)))
        {
            let capacity = RESIDENT_WARPS / resident * most_slots;
            let groups = (capacity / group_filters).clamp(1, self.shape.groups);
            let (filters, sections) = (groups * group_filters, self.shape.groups.div_ceil(groups));
            // More bands than the fewest pay only where they fill a round of blocks.
            let blocks = self.tiles(self.shape.batch, depth).saturating_mul(sections);
            for rounds in 0..=4 {
                let filling = rounds * device.multiprocessors as usize / blocks;
                let bands = filters.div_ceil(filters.div_ceil(filling.max(1)).min(capacity));
                let cut = |slots| self.cut(device, depth, resident, [groups, bands], slots);
                cuts.extend((self.unit()..=most_slots).step_by(self.unit()).filter_map(cut));
            }
        }
        cuts
    }

    /// Neighbouring filters that stay together. Woven ones fill the same sectors, so one warp writes both.
    pub fn unit(&self) -> usize {
        self.reach.grid.weave.across as usize
    }

    pub fn density(&self) -> f64 {
        self.entries as f64 / self.shape.filter_len() as f64
    }

    pub fn tiles(&self, batch: usize, depth: usize) -> usize {
        (batch.div_ceil(self.format.cell_images) * self.reach.grid.plane.get())
            .div_ceil(LANES * depth)
    }

    fn cut(
        &self,
        device: &Properties,
        depth: usize,
        resident: usize,
        [section_groups, section_bands]: [usize; 2],
        slots: usize,
    ) -> Option<Cut> {
        let filters =
            (self.shape.filters / self.shape.groups * section_groups).div_ceil(section_bands);
        let owners = filters.div_ceil(slots);
        let all = device.max_shared_bytes.min(MOST_SHARED_BYTES) as usize;
        let share = (all + RESERVED_BYTES) / resident;
        let cut = Cut {
            job: *self,
            depth,
            section_groups,
            section_bands,
            owners,
            slots,
            parts: Some(RESIDENT_WARPS / resident / owners).filter(|&parts| parts > 0)?,
            coupled: has_couples(self.format.element_bytes, depth)
                && slots > 1
                && self.density() >= COUPLED_DENSITY,
            first: 2,
            resident,
            most_shared_bytes: share.checked_sub(RESERVED_BYTES)?,
            chunks: 1,
        };
        // The longest segment is longer than the mean.
        let entry_bytes = 1.2 * cut.band_entries() * self.format.entry_bytes as f64;
        let channel_bytes =
            cut.row_bytes().saturating_add(entry_bytes as usize / cut.section_channels());
        let room =
            cut.most_shared_bytes.checked_sub(cut.table_bytes() + 2 * cut.header_bytes())? / 2;
        let longest = Some(room / channel_bytes).filter(|&channels| channels > 0)?;
        let cut = cut.chunked(longest);
        // A couple's list must be long enough to pay for its upkeep.
        let common = cut.filter_entries() * self.density() / (cut.chunks() * cut.parts) as f64;
        let cut = Cut { coupled: cut.coupled && common >= COUPLED_ENTRIES, ..cut };
        (cut.shared_bytes(entry_bytes as usize / cut.chunks) <= cut.most_shared_bytes)
            .then_some(cut)
    }
}

impl Cut {
    /// The same cut, with chunks of at most `longest` channels.
    fn chunked(self, longest: usize) -> Self {
        let channels = self.section_channels();
        // On an H100, a stem of three channels takes 88 us in one chunk, and 100 in two.
        if channels <= 4.min(2 * longest) {
            return self.with_chunks(1);
        }
        let cut = self.with_chunks((channels + longest / 2).div_ceil(longest).max(2));
        // A short first chunk starts the sums early, but they must last until the second has arrived.
        let staging = channels as f64 * self.row_bytes() as f64 / STAGED_BYTES;
        let lasts = self.band_entries() * (self.depth + 1) as f64 >= 6.0 * staging;
        let mut shorter = (3..=8).rev().map(|first| Self { first, ..cut });
        shorter.find(|cut| lasts && cut.chunk_channels() <= longest).unwrap_or(cut)
    }

    /// The same cut, with about that many chunks.
    fn with_chunks(self, chunks: usize) -> Self {
        Self { chunks: chunks.min(self.section_channels()), ..self }
    }

    /// The same cut with shorter chunks, unless they are down to one channel.
    pub fn finer(self) -> Option<Self> {
        Some(self.with_chunks(self.chunks + self.chunks.div_ceil(4)))
            .filter(|finer| finer.chunks > self.chunks)
    }

    pub fn section_channels(&self) -> usize {
        self.job.shape.channels / self.job.shape.groups * self.section_groups
    }

    /// Channels in every chunk but the first.
    pub fn chunk_channels(&self) -> usize {
        let all = self.section_channels();
        if self.chunks == all {
            1
        } else {
            (self.first * all).div_ceil(self.first * (self.chunks - 1) + 1).min(all)
        }
    }

    /// What the first chunk is short by.
    pub fn head_start(&self) -> usize {
        let length = self.chunk_channels();
        (self.section_channels().next_multiple_of(length) - self.section_channels())
            .min(length * (self.first - 1) / self.first)
    }

    pub fn chunks(&self) -> usize {
        self.section_channels().div_ceil(self.chunk_channels())
    }

    pub fn bands(&self) -> usize {
        self.job.shape.groups.div_ceil(self.section_groups) * self.section_bands
    }

    /// The place of its kernel among the format's instances.
    pub fn instance(&self) -> usize {
        self.job.format.instances.partition_point(|&(depth, _)| depth < self.depth)
    }

    pub fn most_slots(&self) -> usize {
        self.job.format.instances[self.instance()].1
    }

    pub fn coupled_slots(&self) -> usize {
        if self.coupled { self.slots & !1 } else { 0 }
    }

    pub fn warps(&self) -> usize {
        self.owners * self.parts
    }

    /// The threads that copy. A few can ask for whole vectors fast enough, and the rest then never wait
    /// for memory. On 1024 channels under a 1x1 window, 4, 8 and 16 warps took 47.9, 39.4 and 40.4 us.
    pub fn copiers(&self) -> usize {
        LANES * if self.is_packed() { self.warps().min(8) } else { self.warps() }
    }

    pub fn is_packed(&self) -> bool {
        self.job.reach.is_packed(self.job.format.vector_cells())
    }

    /// Cells before the tile. A copy is slower where it moves the halves of a sector apart.
    pub fn lead(&self) -> usize {
        self.job.reach.before.next_multiple_of(self.job.format.sector_cells())
    }

    /// Cells in one phase of a row.
    pub fn span(&self) -> usize {
        let cells = self.lead() + LANES * self.depth + self.job.reach.after;
        cells.next_multiple_of(self.job.format.sector_cells())
    }

    pub fn pitch(&self) -> usize {
        self.span() * self.job.reach.phases()
    }

    pub fn row_bytes(&self) -> usize {
        self.pitch() * self.job.format.cell_bytes
    }

    /// The kernel's tables of positions, and a word for each share of the copying.
    pub fn table_bytes(&self) -> usize {
        let sources =
            size_of::<u64>() * (self.pitch() * (self.job.reach.skew + 1)).max(self.copiers());
        (position_table_bytes(self.depth) as usize + sources).next_multiple_of(LINE_BYTES)
    }

    pub fn header_bytes(&self) -> usize {
        size_of::<Chunk>() + self.lists() * size_of::<List>()
    }

    /// The lists of a segment: one for each slot of each warp, and then one for each couple of slots.
    pub fn lists(&self) -> usize {
        self.warps() * (self.most_slots() + if self.coupled { self.most_slots() / 2 } else { 0 })
    }

    /// The tables and the stages. Parts add up their sums where the cells were.
    pub fn shared_bytes(&self, segment_bytes: usize) -> usize {
        let Format { cell_images, cell_bytes, .. } = self.job.format;
        let cells = self.chunks().min(2) * self.chunk_channels() * self.row_bytes();
        let sums = LANES * self.warps() * self.slots * self.depth * cell_images * cell_bytes;
        self.table_bytes() + 2 * segment_bytes + cells.max(if self.parts > 1 { sums } else { 0 })
    }

    pub fn filter_entries(&self) -> f64 {
        self.job.entries as f64 / self.job.shape.filters as f64
    }

    pub fn band_entries(&self) -> f64 {
        self.job.entries as f64 / self.bands() as f64
    }
}
