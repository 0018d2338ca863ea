//! A case's inputs and outputs. With `offset=N` each starts that many elements into its buffer.

use anyhow::Result;
use fastrand::Rng;
use rayon::prelude::*;
use warpsmith::{Buffer, View, ViewMut};

use super::reference::{self, Real};
use crate::{Bench, Case, Timing};

/// The values that a quick run draws. It is prime, so that rows differ.
const DRAWN: usize = 65_537;

pub struct Array<T: Real> {
    buffer: Buffer<T>,
    offset: usize,
}

impl<T: Real> Array<T> {
    /// Values in `-1..1`, of which a share are `zeros`.
    pub fn random(bench: &Bench, case: &Case, seed: u64, len: usize, zeros: f64) -> Result<Self> {
        let offset = offset(case)?;
        let drawn = if bench.quick { DRAWN.min(offset + len) } else { offset + len };
        let mut values = bytemuck::zeroed_vec(drawn);
        values.par_chunks_mut(1 << 12).enumerate().for_each(|(i, chunk)| {
            let mut rng = Rng::with_seed(seed << 32 | i as u64);
            chunk.copy_from_slice(&reference::random(&mut rng, chunk.len(), zeros));
        });
        Ok(Self { buffer: bench.input(offset + len, |i| values[i % drawn])?, offset })
    }

    pub fn upload(bench: &Bench, values: &[T]) -> Result<Self> {
        Ok(Self { buffer: bench.gpu.upload(values)?, offset: 0 })
    }

    pub fn poisoned(bench: &Bench, case: &Case, len: usize) -> Result<Self> {
        let offset = offset(case)?;
        Ok(Self { buffer: bench.poisoned(offset + len)?, offset })
    }

    /// Times the `queued` form of a call that makes `len` elements or, under `/waiting`, the other.
    pub fn made_by(
        (bench, case): (&Bench, &Case),
        len: usize,
        mut queued: impl FnMut(ViewMut<T>) -> warpsmith::Result<()>,
        waiting: impl FnMut() -> warpsmith::Result<Buffer<T>>,
    ) -> Result<(Self, Timing)> {
        let Self { mut buffer, offset } = Self::poisoned(bench, case, len)?;
        let timing =
            bench.time_either(case, &mut buffer, |all| queued(all.slice(offset..)?), waiting)?;
        Ok((Self { offset: buffer.len() - len, buffer }, timing))
    }

    pub fn view(&self) -> View<'_, T> {
        self.buffer.slice(self.offset..).expect("the buffer has the offset")
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.buffer.slice_mut(self.offset..).expect("the buffer has the offset")
    }

    pub fn bytes(&self) -> usize {
        self.view().len() * size_of::<T>()
    }

    pub fn download(&self, bench: &Bench) -> Result<Vec<T>> {
        Ok(bench.gpu.download(self.view())?)
    }
}

fn offset(case: &Case) -> Result<usize> {
    Ok(case.optional("offset")?.unwrap_or(0))
}
