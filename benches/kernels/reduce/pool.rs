//! Random data, on the host and on the device, kept from one case to the next.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rayon::prelude::*;
use warpsmith::{Buffer, View};

use super::reference::{self, Number};
use crate::{Bench, Case, Timing};

/// Large inputs rotate over this much memory, so that they miss the L2 cache.
const BYTES: usize = 1 << 30;
const LARGE: usize = 1 << 18;

struct Data<T> {
    /// Empty in a quick run, which checks nothing.
    values: Vec<T>,
    buffer: Buffer<T>,
    spread: i32,
}

impl<T: Number> Data<T> {
    fn new(bench: &Bench, len: usize, spread: i32) -> Result<Self> {
        let element = |i| reference::random(&mut crate::rng(0, i), spread);
        if bench.quick {
            return Ok(Self { buffer: bench.input(len, element)?, values: Vec::new(), spread });
        }
        let values: Vec<T> = (0..len).into_par_iter().map(element).collect();
        Ok(Self { buffer: bench.gpu.upload(&values)?, values, spread })
    }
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
        let data = match kept.filter(|data| data.spread == spread && data.buffer.len() >= needed) {
            Some(data) => data,
            None => {
                let whole = if rotating > 1 { BYTES / size_of::<T>() } else { 0 };
                Arc::new(Data::new(bench, needed.max(whole) + 64, spread)?)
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

/// Times a queued `call`, and says which place in the batch ran last.
pub fn time(
    bench: &Bench,
    case: &Case,
    mut call: impl FnMut(usize) -> warpsmith::Result<()>,
) -> Result<(Timing, usize)> {
    let mut last = 0;
    let timing = bench.time(case, |place| {
        last = place;
        call(place)
    })?;
    Ok((timing, last))
}

/// Times a waiting `call`, which gets its place too, and returns what it made at place 0.
pub fn time_waiting<R>(
    bench: &Bench,
    case: &Case,
    call: impl Fn(usize) -> warpsmith::Result<R>,
) -> Result<(Timing, R)> {
    let mut calls = 0;
    bench.time_waiting(case, || {
        calls += 1;
        call(calls - 1)
    })
}
