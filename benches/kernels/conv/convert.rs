//! Between dense and CSR: `OPERATION/TYPE/rows=R/cols=C/zeros=PERCENT`.

use anyhow::{Context, Result, ensure};

use super::layer::{random, zeros};
use super::reference::{HostCsr, Real};
use crate::{Bench, Case, Timing};

/// The case's matrix, in both forms.
fn matrix<T: Real>(case: &Case) -> Result<(Vec<T>, HostCsr<T>)> {
    let size @ [rows, width] = [case.number("rows")?, case.number("cols")?];
    let dense =
        random(1, rows.checked_mul(width).context("the matrix is too large")?, zeros(case)?);
    let sparse = HostCsr::from_dense(size, &dense);
    Ok((dense, sparse))
}

fn bytes_of_both<T>(dense: &[T], sparse: &HostCsr<T>) -> usize {
    size_of_val(dense) + 8 * sparse.offsets.len() + (4 + size_of::<T>()) * sparse.values.len()
}

pub fn to_csr<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, (dense, sparse)) = (&bench.gpu, matrix::<T>(case)?);
    let (input, size, entries) = (gpu.upload(&dense)?, sparse.size, sparse.values.len());
    let mut offsets = bench.poisoned(size[0] + 1)?;
    let (mut columns, mut values) = (bench.poisoned(entries)?, bench.poisoned(entries)?);
    let timing = bench
        .time(case, |_| gpu.to_csr_into(size, &input, &mut offsets, &mut columns, &mut values))?;
    let found = HostCsr::download(gpu, &gpu.csr(size, &offsets, &columns, &values)?)?;
    ensure!(found == sparse, "the matrix differs from the CPU's");
    Ok(timing.moving(bytes_of_both(&dense, &sparse)))
}

pub fn to_dense<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, (dense, sparse)) = (&bench.gpu, matrix::<T>(case)?);
    let (input, mut output) = (sparse.upload(gpu)?, bench.poisoned(dense.len())?);
    let timing = bench.time(case, |_| gpu.to_dense_into(&input, &mut output))?;
    ensure!(gpu.download(&output)? == dense, "the matrix differs from the CPU's");
    Ok(timing.moving(bytes_of_both(&dense, &sparse)))
}
