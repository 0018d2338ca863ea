//! Spreads a grid's blocks over the cores.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::thread;

use fastrand::Rng;
use num_integer::gcd;

use crate::fault::{Fault, watch_panics};
use crate::patience;
use crate::scheduler::Scheduler;

/// One launch of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// The kernel's name, for reports.
    pub kernel: &'static str,
    /// Blocks in the grid.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory for each block.
    pub dynamic_shared_bytes: u32,
    /// The most shared memory that a block may have, static and dynamic together.
    pub max_shared_bytes: u32,
    /// Chooses the order of the blocks, and of the threads in each.
    pub seed: u64,
}

/// The place of the `rank`th point of a box, with x varying fastest.
pub(crate) fn coordinates(rank: u64, size: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = size.map(u64::from);
    [rank % width, rank / width % height, rank / width / height].map(|axis| axis as u32)
}

/// An order of `0..count` that the seed chooses: steps of one length, which shares no factor with it.
fn scattered(count: u64, seed: u64) -> impl Fn(u64) -> u64 {
    let (mut rng, count) = (Rng::with_seed(seed), count.max(1));
    let (start, mut step) = (rng.u64(..count), rng.u64(..count));
    while gcd(step, count) != 1 {
        step += 1;
    }
    move |turn| {
        ((u128::from(start) + u128::from(turn) * u128::from(step)) % u128::from(count)) as u64
    }
}

/// Calls `kernel` once for every thread of `launch`, and stops at the first fault.
pub fn run(launch: &Launch, kernel: &(dyn Fn() + Sync)) -> Result<(), Box<Fault>> {
    static CORES: LazyLock<u64> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get() as u64));

    watch_panics();
    let blocks: u64 = launch.grid.map(u64::from).iter().product();
    let order = scattered(blocks, launch.seed);
    let turns = AtomicU64::new(0);
    let first_fault = OnceLock::new();
    let run_blocks = || {
        let mut scheduler = Scheduler::new(launch, kernel);
        let next = || Some(turns.fetch_add(1, Ordering::Relaxed)).filter(|&turn| turn < blocks);
        while let Some(turn) = next()
            && first_fault.get().is_none()
        {
            if let Err(fault) = scheduler.run_block(order(turn)) {
                first_fault.get_or_init(|| fault);
            }
        }
    };
    let cores = blocks.clamp(1, *CORES);
    let working = Arc::new(AtomicU64::new(cores));
    let work = || patience::as_one_of(&working, run_blocks);
    // Scoped threads inherit a test's captured output, which a global pool would lose.
    thread::scope(|scope| {
        for _ in 1..cores {
            scope.spawn(work);
        }
        work();
    });
    first_fault.into_inner().map_or(Ok(()), Err)
}

/// Runs `body` as one block of `threads`, for examples and tests of device code that need no `Gpu`.
///
/// ```
/// # use std::sync::atomic::{AtomicU32, Ordering};
/// let calls = AtomicU32::new(0);
/// warpsmith_emulator::in_block(40, || _ = calls.fetch_add(1, Ordering::Relaxed));
/// assert_eq!(calls.into_inner(), 40);
/// ```
///
/// # Panics
/// If a thread panics, or breaks a rule.
#[track_caller]
pub fn in_block(threads: u32, body: impl Fn() + Sync) {
    let launch = Launch {
        kernel: "in_block",
        grid: [1; 3],
        block: [threads, 1, 1],
        dynamic_shared_bytes: 0,
        max_shared_bytes: 48 << 10,
        seed: 0,
    };
    if let Err(fault) = run(&launch, &body) {
        panic!("{fault}");
    }
}
