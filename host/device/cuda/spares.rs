//! The device memory that a stream freed last, kept for its next buffers of the same sizes.
//!
//! Only that stream ever reaches the memory, so its order puts a new buffer's work after the old one's,
//! and neither side waits. Sizes match exactly, which keeps compute-sanitizer's bounds exact.

use std::collections::VecDeque;

const MAX_COUNT: usize = 64;
/// A stream keeps at most this part of its device's memory.
const SHARE: usize = 64;

pub struct Spares {
    /// Addresses and sizes, oldest first.
    kept: VecDeque<(u64, usize)>,
    max_bytes: usize,
}

impl Spares {
    pub fn new(memory_bytes: usize) -> Self {
        Self { kept: VecDeque::new(), max_bytes: memory_bytes / SHARE }
    }

    /// The newest allocation of this size, which is the likeliest to be in the cache.
    pub fn take(&mut self, bytes: usize) -> Option<u64> {
        let index = self.kept.iter().rposition(|spare| spare.1 == bytes)?;
        self.kept.remove(index).map(|spare| spare.0)
    }

    pub fn take_all(&mut self) -> Vec<u64> {
        self.kept.drain(..).map(|spare| spare.0).collect()
    }

    /// Keeps an allocation, and returns those that there is no room for.
    pub fn keep(&mut self, address: u64, bytes: usize) -> Vec<u64> {
        if bytes > self.max_bytes {
            return vec![address];
        }
        self.kept.push_back((address, bytes));
        let mut total = 0;
        let fitting = self.kept.iter().rev().take(MAX_COUNT).take_while(|spare| {
            total += spare.1;
            total <= self.max_bytes
        });
        let excess = self.kept.len() - fitting.count();
        self.kept.drain(..excess).map(|spare| spare.0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allocation_is_taken_once_and_by_its_own_size_alone() {
        let mut spares = Spares::new(1000 * SHARE);
        assert!(spares.keep(1, 100).is_empty() && spares.keep(2, 100).is_empty());
        assert_eq!(
            [99, 100, 100, 100].map(|bytes| spares.take(bytes)),
            [None, Some(2), Some(1), None]
        );
    }

    #[test]
    fn the_oldest_go_when_they_are_too_large_or_too_many() {
        let mut spares = Spares::new(1000 * SHARE);
        let unwanted =
            [(1, 400), (2, 400), (3, 1001), (4, 200), (5, 700)].map(|it| spares.keep(it.0, it.1));
        assert_eq!(unwanted, [vec![], vec![], vec![3], vec![], vec![1, 2]]);
        let unwanted: Vec<_> = (0..MAX_COUNT as u64).flat_map(|i| spares.keep(10 + i, 1)).collect();
        assert_eq!((unwanted, spares.take_all().len()), (vec![4, 5], MAX_COUNT));
    }
}
