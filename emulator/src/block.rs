//! The state of the block that this core is running, which kernel and scheduler both reach.

use std::cell::RefCell;

use corosensei::Yielder;

use crate::grid::{Launch, coordinates};
use crate::shared::SharedMemory;
use crate::{Site, WARP_SIZE};

/// A barrier or warp collective, at one place in the source.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Meeting {
    pub name: &'static str,
    pub site: Site,
    pub kind: MeetingKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MeetingKind {
    /// A warp swaps values, and orders no memory.
    Exchange,
    WarpBarrier,
    BlockBarrier,
}

/// Why a thread hands control to the scheduler.
pub(crate) enum Pause {
    Meet(Meeting),
    Poll,
}

/// The most that one lane can bring to a warp collective.
pub(crate) const MAX_LANE_BYTES: usize = 64;

/// The values that the lanes of a warp bring to one meeting.
#[derive(Clone, Copy)]
#[repr(align(16))]
pub(crate) struct Table(pub [u8; WARP_SIZE * MAX_LANE_BYTES]);

pub(crate) struct Thread {
    pub index: [u32; 3],
    pub yielder: *const Yielder<(), Pause>,
    /// Which of its warp's two tables the thread uses next.
    pub table: usize,
    /// The address, operand and result of each.
    pub recent_atomics: Vec<[u64; 3]>,
    /// The address and bytes of each result that the thread has yet to wait for.
    pub withheld: Vec<(usize, Vec<u8>)>,
}

pub(crate) struct Block {
    pub launch: Launch,
    pub index: [u32; 3],
    /// The rank of the thread that is running.
    pub running: usize,
    pub threads: Vec<Thread>,
    /// Two for each warp: a lane can be one meeting ahead of a lane that is still reading.
    pub tables: Vec<[Table; 2]>,
    /// True predicates brought to the barrier that is filling, and to the last one that opened.
    pub votes: u32,
    pub last_votes: u32,
    pub shared: SharedMemory,
}

thread_local! {
    static CURRENT: RefCell<Option<Block>> = const { RefCell::new(None) };
}

impl Block {
    /// Gives this core the state for blocks of `launch`, or takes it away.
    pub fn install(launch: Option<&Launch>) {
        CURRENT.set(launch.map(Self::new));
    }

    #[inline]
    pub fn with<R>(action: impl FnOnce(&mut Block) -> R) -> R {
        CURRENT
            .with_borrow_mut(|block| action(block.as_mut().expect("only a kernel can call this")))
    }

    fn new(launch: &Launch) -> Self {
        let count = launch.block.iter().product::<u32>() as usize;
        let thread = |rank| Thread {
            index: coordinates(rank as u64, launch.block),
            yielder: std::ptr::null(),
            table: 0,
            recent_atomics: Vec::new(),
            withheld: Vec::new(),
        };
        Self {
            launch: *launch,
            index: [0; 3],
            running: 0,
            threads: (0..count).map(thread).collect(),
            tables: vec![[Table([0; _]); 2]; count.div_ceil(WARP_SIZE)],
            votes: 0,
            last_votes: 0,
            shared: SharedMemory::new(launch, count),
        }
    }

    /// Forgets the previous block.
    pub fn start(&mut self, rank: u64) {
        self.index = coordinates(rank, self.launch.grid);
        for thread in &mut self.threads {
            thread.recent_atomics.clear();
            thread.withheld.clear();
        }
        self.shared.clear();
    }
}
