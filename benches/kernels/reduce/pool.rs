//! Random data, on the host and on the device, kept from one case to the next.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rayon::prelude::*;
use warpsmith::{Buffer, View};

use super::reference::{self, Number};
use crate::Bench;

/// Large inputs rotate over this much memory, so that they miss the L2 cache.
const BYTES: usize = 1 << 30;
const LARGE: usize = 1 << 18;
/// The elements that one core takes at a time.
pub const CHUNK: usize = 1 << 16;

struct Data<T> {
    values: Vec<T>,
    buffer: Buffer<T>,
    spread: i32,
}

/// Slices of one length, of which each call in a batch takes the next.
pub struct Pool<T> {
    data: Arc<Data<T>>,
    len: usize,
    offset: usize,
    slices: usize,
}

impl<T: Number> Pool<T> {
    /// At least `fewest` slices, each `offset` elements past an aligned address.
    pub fn new(
        bench: &Bench,
        len: usize,
        fewest: usize,
        offset: usize,
        spread: i32,
    ) -> Result<Self> {
        static LAST: Mutex<Option<Arc<dyn Any + Send + Sync>>> = Mutex::new(None);
        let pitch = len.next_multiple_of(64).max(64);
        let rotating = if bench.timed && len >= LARGE { BYTES / size_of::<T>() / pitch } else { 1 };
        let slices = rotating.max(fewest);
        let needed = slices * pitch + offset;

        let mut last = LAST.lock().unwrap();
        let kept = last.take().and_then(|data| data.downcast::<Data<T>>().ok());
        let data = match kept.filter(|data| data.spread == spread && data.values.len() >= needed) {
            Some(data) => data,
            None => {
                let whole = if rotating > 1 { BYTES / size_of::<T>() } else { 0 };
                let mut values = bytemuck::zeroed_vec(needed.max(whole) + 64);
                values.par_chunks_mut(CHUNK).enumerate().for_each(|(seed, chunk)| {
                    let mut rng = fastrand::Rng::with_seed(seed as u64);
                    chunk.fill_with(|| reference::random(&mut rng, spread));
                });
                Arc::new(Data { buffer: bench.gpu.upload(&values)?, values, spread })
            }
        };
        *last = Some(data.clone());
        Ok(Self { data, len, offset, slices })
    }

    pub fn values(&self, call: usize) -> &[T] {
        &self.data.values[self.range(call)]
    }

    pub fn view(&self, call: usize) -> View<'_, T> {
        self.data.buffer.slice(self.range(call)).expect("every slice lies in the pool")
    }

    fn range(&self, call: usize) -> Range<usize> {
        let start = call % self.slices * self.len.next_multiple_of(64) + self.offset;
        start..start + self.len
    }
}
