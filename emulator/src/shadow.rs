//! Remembers who touched each word of shared memory, to find races and reads of unwritten memory.

use std::ops::Range;

use crate::grid::coordinates;
use crate::{FaultKind, Site, WARP_SIZE};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Read,
    /// A read that sees only the writes that were fenced before the last barrier.
    FencedRead,
    Write,
    Atomic,
    AtomicStore,
    BeginCopy,
}

#[derive(Clone, Copy)]
struct Access {
    site: Site,
    time: u32,
    thread: u16,
    action: Action,
}

impl Access {
    fn warp(&self) -> usize {
        usize::from(self.thread) / WARP_SIZE
    }

    fn noun(&self) -> &'static str {
        match self.action {
            Action::Read | Action::FencedRead => "read",
            Action::Write => "write",
            Action::Atomic | Action::AtomicStore => "atomic operation",
            Action::BeginCopy => "asynchronous copy",
        }
    }
}

/// When the last barriers opened.
struct Clock {
    now: u32,
    block: u32,
    warps: Vec<u32>,
    /// Each thread's last fence, and its last before the block's barrier.
    fences: Vec<u32>,
    shown_fences: Vec<u32>,
}

impl Clock {
    #[inline]
    fn orders(&self, earlier: &Access, later: &Access) -> bool {
        let same_warp = earlier.warp() == later.warp();
        earlier.action != Action::BeginCopy
            && (earlier.thread == later.thread
                || earlier.time < self.block
                || same_warp && earlier.time < self.warps[later.warp()])
    }
}

/// Accesses that any number of threads may make at once. Two are enough to witness every race with
/// another kind, if they come from two warps whenever two warps took part.
#[derive(Clone, Copy, Default)]
struct Witnesses([Option<Access>; 2]);

impl Witnesses {
    #[inline]
    fn add(&mut self, access: Access, clock: &Clock) {
        for slot in &mut self.0 {
            slot.take_if(|earlier| clock.orders(earlier, &access));
        }
        match self.0 {
            [None, _] => self.0[0] = Some(access),
            [Some(first), Some(_)] if first.warp() == access.warp() => {}
            _ => self.0[1] = Some(access),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    written: bool,
    write: Option<Access>,
    reads: Witnesses,
    atomics: Witnesses,
}

impl Cell {
    #[inline]
    fn race(&self, access: &Access, clock: &Clock) -> Option<Access> {
        let unordered = |slots: &[Option<Access>]| {
            slots.iter().flatten().copied().find(|earlier| !clock.orders(earlier, access))
        };
        unordered(&[self.write]).or_else(|| match access.action {
            Action::Read | Action::FencedRead => unordered(&self.atomics.0),
            Action::Atomic | Action::AtomicStore => unordered(&self.reads.0),
            Action::Write | Action::BeginCopy => {
                unordered(&self.reads.0).or(unordered(&self.atomics.0))
            }
        })
    }
}

pub(crate) struct Shadow {
    cells: Vec<Cell>,
    /// A cell stands for `1 << grain` bytes: a word, until an access is narrower than that.
    grain: u32,
    clock: Clock,
    block_dim: [u32; 3],
}

impl Shadow {
    pub fn new(bytes: usize, block_dim: [u32; 3]) -> Self {
        let threads = block_dim.iter().product::<u32>() as usize;
        let (warps, fences) = (vec![0; threads.div_ceil(WARP_SIZE)], vec![0; threads]);
        let clock = Clock { now: 0, block: 0, warps, shown_fences: fences.clone(), fences };
        let mut shadow = Self { cells: Vec::new(), grain: 2, clock, block_dim };
        shadow.grow(bytes);
        shadow
    }

    pub fn grow(&mut self, bytes: usize) {
        self.cells.resize(bytes.div_ceil(1 << self.grain), Cell::default());
    }

    pub fn clear(&mut self) {
        self.cells.fill(Cell::default());
        for times in [&mut self.clock.warps, &mut self.clock.fences, &mut self.clock.shown_fences] {
            times.fill(0);
        }
        (self.clock.now, self.clock.block) = (0, 0);
    }

    pub fn order_block(&mut self) {
        self.clock.now += 1;
        self.clock.block = self.clock.now;
        self.clock.shown_fences.copy_from_slice(&self.clock.fences);
    }

    pub fn fence(&mut self, thread: usize) {
        self.clock.now += 1;
        self.clock.fences[thread] = self.clock.now;
    }

    pub fn order_warp(&mut self, warp: usize) {
        self.clock.now += 1;
        self.clock.warps[warp] = self.clock.now;
    }

    pub fn record(
        &mut self,
        bytes: Range<usize>,
        thread: usize,
        action: Action,
        site: Site,
    ) -> Result<(), (FaultKind, String)> {
        let access = Access { site, time: self.clock.now, thread: thread as u16, action };
        let cells = self.cells_of(&bytes);
        for cell in &mut self.cells[cells] {
            if let Some(earlier) = cell.race(&access, &self.clock) {
                return Err((FaultKind::Race, self.describe_race(&earlier, &access)));
            }
            if !cell.written && matches!(action, Action::Read | Action::FencedRead | Action::Atomic)
            {
                let detail = format!("no thread has written all of bytes {bytes:?} yet");
                return Err((FaultKind::UnwrittenRead, detail));
            }
            if action == Action::FencedRead
                && let Some(write) = cell.write
                && write.time >= self.clock.shown_fences[usize::from(write.thread)]
            {
                let race = self.describe_race(&write, &access);
                return Err((
                    FaultKind::Race,
                    format!("{race}, which needs a fence before the barrier"),
                ));
            }
            cell.written = true;
            match action {
                Action::Read | Action::FencedRead => cell.reads.add(access, &self.clock),
                Action::Atomic | Action::AtomicStore => cell.atomics.add(access, &self.clock),
                Action::Write | Action::BeginCopy => cell.write = Some(access),
            }
        }
        Ok(())
    }

    /// Turns an asynchronous copy into a write that its thread has just made.
    pub fn land_copy(&mut self, bytes: Range<usize>) {
        let cells = self.cells_of(&bytes);
        for copy in self.cells[cells].iter_mut().flat_map(|cell| &mut cell.write) {
            (copy.action, copy.time) = (Action::Write, self.clock.now);
        }
    }

    fn cells_of(&mut self, bytes: &Range<usize>) -> Range<usize> {
        while (bytes.start | bytes.end).trailing_zeros() < self.grain {
            self.cells = self.cells.iter().flat_map(|&cell| [cell; 2]).collect();
            self.grain -= 1;
        }
        bytes.start >> self.grain..bytes.end >> self.grain
    }

    #[cold]
    fn describe_race(&self, earlier: &Access, later: &Access) -> String {
        let thread = coordinates(earlier.thread.into(), self.block_dim);
        let (first, second, site) = (earlier.noun(), later.noun(), earlier.site);
        format!("nothing orders this {second} after the {first} by thread {thread:?} at {site}")
    }
}
