//! Spreads a grid's blocks over the cores.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::thread;

use fastrand::Rng;

use crate::fault::{Fault, watch_panics};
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

/// Calls `kernel` once for every thread of `launch`, and stops at the first fault.
pub fn run(launch: &Launch, kernel: &(dyn Fn() + Sync)) -> Result<(), Box<Fault>> {
    static CORES: LazyLock<u64> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get() as u64));
    /// A prime above any count of blocks: its multiples visit each block once, in a scattered order.
    const SCATTER: u128 = (1 << 64) - 59;

    watch_panics();
    let blocks: u64 = launch.grid.map(u64::from).iter().product();
    let start = u128::from(Rng::with_seed(launch.seed).u64(..));
    let turns = AtomicU64::new(0);
    let first_fault = OnceLock::new();
    let work = || {
        let mut scheduler = Scheduler::new(launch, kernel);
        let next = || Some(turns.fetch_add(1, Ordering::Relaxed)).filter(|&turn| turn < blocks);
        while let Some(turn) = next()
            && first_fault.get().is_none()
        {
            let rank = (start + u128::from(turn) * SCATTER) % u128::from(blocks);
            if let Err(fault) = scheduler.run_block(rank as u64) {
                first_fault.get_or_init(|| fault);
            }
        }
    };
    // Scoped threads inherit a test's captured output, which a global pool would lose.
    thread::scope(|scope| {
        for _ in 1..blocks.min(*CORES) {
            scope.spawn(work);
        }
        work();
    });
    first_fault.into_inner().map_or(Ok(()), Err)
}
