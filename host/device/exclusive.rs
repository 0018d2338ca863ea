//! Working memory that passes data from one launch of a call to the next.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard, ReentrantMutexGuard};

use super::Stream;

/// A mutex that also keeps the stream's graphs from being launched, since a replay may use the same memory.
pub(crate) struct Exclusive<T> {
    stream: Arc<Stream>,
    value: Mutex<T>,
}

/// Hold this until the last operation that uses the memory is queued. The stream's order does the rest.
pub(crate) struct Held<'a, T> {
    value: MutexGuard<'a, T>,
    _turn: ReentrantMutexGuard<'a, ()>,
}

impl<T> Exclusive<T> {
    pub fn new(stream: &Arc<Stream>, value: T) -> Self {
        Self { stream: stream.clone(), value: Mutex::new(value) }
    }

    pub fn lock(&self) -> Held<'_, T> {
        let _turn = self.stream.turn.lock();
        Held { value: self.value.lock(), _turn }
    }
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Held<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: fmt::Debug> fmt::Debug for Exclusive<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.value.fmt(formatter)
    }
}
