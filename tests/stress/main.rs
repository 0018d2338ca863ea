//! Long, crowded and starved use. Each test has a quick form, and a full one for a GPU.
//!
//! The tests take turns, since some count the process's memory. Those named `alone_` count or fill the
//! whole card's, so no other process may be using it.

#[path = "../bigint/reference.rs"]
mod bigint;
#[path = "../collective/reference.rs"]
mod collective;
#[path = "../common/mod.rs"]
mod common;
#[path = "../conv/reference.rs"]
mod conv;
mod heap;
mod jobs;
mod lifetimes;
mod memory;
mod repeats;
mod threads;

/// Waits until no other test is running.
fn turn() -> parking_lot::MutexGuard<'static, ()> {
    static TURN: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    TURN.lock()
}
