//! Coroutine stacks, pooled for the whole process: mapping one costs far more than running a thread.

use corosensei::stack::DefaultStack;
use parking_lot::{Condvar, Mutex};

/// Room to print a panic's backtrace. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 512 << 10;

/// A stack takes two of the 65,530 mappings that Linux allows a process by default.
const MAX_STACKS: usize = 16 << 10;

struct Pool {
    idle: Vec<DefaultStack>,
    promised: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { idle: Vec::new(), promised: 0 });
static RETURNED: Condvar = Condvar::new();

/// The right to a stack for every thread of a block.
pub(crate) struct Stacks {
    idle: Vec<DefaultStack>,
    promised: usize,
}

impl Stacks {
    /// Waits until the process can afford `count` more stacks.
    pub fn reserve(count: usize) -> Self {
        let mut pool = POOL.lock();
        RETURNED.wait_while(&mut pool, |pool| pool.promised + count > MAX_STACKS);
        pool.promised += count;
        let others = pool.idle.len().saturating_sub(count);
        Self { idle: pool.idle.split_off(others), promised: count }
    }

    pub fn take(&mut self) -> DefaultStack {
        let fresh = || DefaultStack::new(STACK_BYTES).expect("the host has no memory for a stack");
        self.idle.pop().unwrap_or_else(fresh)
    }

    pub fn put_back(&mut self, stack: DefaultStack) {
        self.idle.push(stack);
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        let mut pool = POOL.lock();
        pool.promised -= self.promised;
        pool.idle.append(&mut self.idle);
        let room = MAX_STACKS - pool.promised;
        pool.idle.truncate(room);
        RETURNED.notify_all();
    }
}
