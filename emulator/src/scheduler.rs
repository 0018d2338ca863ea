//! Runs the threads of a block in turn, and opens a meeting when all who belong to it are there.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use corosensei::{Coroutine, CoroutineResult};
use fastrand::Rng;

use crate::WARP_SIZE;
use crate::block::{Block, Meeting, MeetingKind, Pause};
use crate::fault::{Fault, FaultKind, Finding};
use crate::grid::Launch;
use crate::stacks::Stacks;

/// A finding, and the rank of the thread to blame.
type Blame = (usize, Finding);

pub(crate) struct Scheduler<'a> {
    launch: &'a Launch,
    kernel: &'a (dyn Fn() + Sync),
    stacks: Stacks,
    /// Threads that have begun and not ended. Those that never wait all get by on one stack.
    coroutines: Vec<Option<Coroutine<(), Pause, ()>>>,
    waiting: Vec<Option<Meeting>>,
    /// How many wait at a warp collective, for each warp, and how many at the barrier.
    at_collective: Vec<usize>,
    at_barrier: usize,
    /// The last runs next, so a warp gets as far ahead of the others as it can.
    ready: VecDeque<usize>,
    rng: Rng,
}

impl<'a> Scheduler<'a> {
    pub fn new(launch: &'a Launch, kernel: &'a (dyn Fn() + Sync)) -> Self {
        let threads = launch.block.iter().product::<u32>() as usize;
        Block::install(Some(launch));
        Self {
            launch,
            kernel,
            stacks: Stacks::reserve(threads),
            coroutines: (0..threads).map(|_| None).collect(),
            waiting: vec![None; threads],
            at_collective: vec![0; threads.div_ceil(WARP_SIZE)],
            at_barrier: 0,
            ready: VecDeque::with_capacity(threads),
            rng: Rng::with_seed(0),
        }
    }

    /// Runs a block to its end. After a fault the scheduler is good for nothing more.
    pub fn run_block(&mut self, rank: u64) -> Result<(), Box<Fault>> {
        self.rng.seed(self.launch.seed.rotate_left(32) ^ rank);
        Block::with(|block| block.start(rank));
        self.run_threads().map_err(|(rank, Finding { kind, file, line, detail })| {
            let (block, thread) = Block::with(|block| (block.index, block.threads[rank].index));
            Box::new(Fault { kind, kernel: self.launch.kernel, block, thread, file, line, detail })
        })
    }

    fn run_threads(&mut self) -> Result<(), Blame> {
        self.release(0..self.waiting.len());
        while let Some(rank) = self.ready.pop_back() {
            match self.resume(rank)? {
                Some(Pause::Meet(meeting)) => self.arrive(rank, meeting)?,
                Some(Pause::Poll) => self.ready.push_front(rank),
                None => {}
            }
        }
        // Nothing can run, so whoever still waits would wait for ever.
        let stuck = self.waiting.iter().enumerate().filter_map(|(rank, &at)| Some((rank, at?)));
        match stuck.min_by_key(|(_, meeting)| meeting.kind) {
            Some((rank, meeting)) => self.all_present(rank, meeting),
            None => Ok(()),
        }
    }

    /// Runs a thread until it pauses, or ends with `None`.
    fn resume(&mut self, rank: usize) -> Result<Option<Pause>, Blame> {
        Block::with(|block| block.running = rank);
        let kernel = self.kernel;
        let mut coroutine = self.coroutines[rank].take().unwrap_or_else(|| {
            let body = move |yielder: &_, ()| {
                Block::with(|block| block.threads[rank].yielder = yielder);
                kernel();
            };
            // SAFETY: the coroutine is dropped with `self`, which `kernel` outlives.
            unsafe { Coroutine::with_stack_unchecked(self.stacks.take(), body) }
        });
        match catch_unwind(AssertUnwindSafe(|| coroutine.resume(()))) {
            Ok(CoroutineResult::Yield(pause)) => {
                self.coroutines[rank] = Some(coroutine);
                Ok(Some(pause))
            }
            Ok(CoroutineResult::Return(())) => {
                self.stacks.put_back(coroutine.into_stack());
                Ok(None)
            }
            Err(payload) => Err((rank, Finding::from_unwind(payload))),
        }
    }

    fn arrive(&mut self, rank: usize, meeting: Meeting) -> Result<(), Blame> {
        self.waiting[rank] = Some(meeting);
        let members = self.members(rank, meeting);
        let arrived = match meeting.kind {
            MeetingKind::BlockBarrier => &mut self.at_barrier,
            _ => &mut self.at_collective[rank / WARP_SIZE],
        };
        *arrived += 1;
        if *arrived == members.len() {
            *arrived = 0;
            self.all_present(rank, meeting)?;
            Block::with(|block| match meeting.kind {
                MeetingKind::Exchange => {}
                MeetingKind::WarpBarrier => block.shared.shadow.order_warp(rank / WARP_SIZE),
                MeetingKind::BlockBarrier => {
                    block.last_votes = std::mem::take(&mut block.votes);
                    block.shared.shadow.order_block();
                }
            });
            self.release(members);
        }
        Ok(())
    }

    /// The threads that must come to the meeting at which `rank` waits.
    fn members(&self, rank: usize, meeting: Meeting) -> Range<usize> {
        let threads = self.waiting.len();
        let first = rank - rank % WARP_SIZE;
        match meeting.kind {
            MeetingKind::BlockBarrier => 0..threads,
            _ => first..threads.min(first + WARP_SIZE),
        }
    }

    fn all_present(&self, rank: usize, meeting: Meeting) -> Result<(), Blame> {
        let is_absent = |&other: &usize| self.waiting[other] != Some(meeting);
        let Some(absent) = self.members(rank, meeting).find(is_absent) else { return Ok(()) };
        let instead = match self.waiting[absent] {
            Some(other) => format!("waits in `{}` at {}", other.name, other.site),
            None => "has left the kernel".to_owned(),
        };
        let index = Block::with(|block| block.threads[absent].index);
        let detail =
            format!("it waits in `{}` for thread {index:?}, which {instead}", meeting.name);
        Err((rank, Finding::new(FaultKind::Divergence, meeting.site, detail)))
    }

    /// Makes `threads` ready, in an order that the seed chooses.
    fn release(&mut self, threads: Range<usize>) {
        let first = self.ready.len();
        for rank in threads {
            self.waiting[rank] = None;
            self.ready.push_back(rank);
            let last = self.ready.len() - 1;
            self.ready.swap(last, self.rng.usize(first..=last));
        }
    }
}

impl Drop for Scheduler<'_> {
    fn drop(&mut self) {
        // Threads that a fault left waiting unwind here, and may still look at their block.
        self.coroutines.clear();
        Block::install(None);
    }
}
