//! Between dense and CSR: `OPERATION/TYPE/rows=R/cols=C/zeros=PERCENT`.

use anyhow::{Context, Result};
use warpsmith::conv::Csr;

use super::array::Array;
use super::layer::percent;
use super::reference::{HostCsr, Real};
use crate::{Bench, Case, Timing};

/// The case's matrix in both forms, and their bytes.
fn matrix<T: Real>(bench: &Bench, case: &Case) -> Result<(Array<T>, Csr<T>, usize)> {
    let size @ [rows, width] = [case.number("rows")?, case.number("cols")?];
    let len = rows.checked_mul(width).context("the matrix is too large")?;
    let dense = Array::random(bench, case, 1, len, percent(case, "zeros")?)?;
    let sparse = bench.gpu.to_csr(size, dense.view())?;
    let bytes = dense.bytes() + 8 * (rows + 1) + (4 + size_of::<T>()) * sparse.entries();
    Ok((dense, sparse, bytes))
}

pub fn to_csr<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, (dense, sparse, bytes)) = (&bench.gpu, matrix::<T>(bench, case)?);
    let (size, entries) = (sparse.size(), sparse.entries());
    let (timing, found) = if case.flag("waiting") {
        bench.time_waiting(case, || gpu.to_csr(size, dense.view()))?
    } else {
        let mut offsets = bench.poisoned(size[0] + 1)?;
        let (mut columns, mut values) = (bench.poisoned(entries)?, bench.poisoned(entries)?);
        let timing = bench.time(case, |_| {
            gpu.to_csr_into(size, dense.view(), &mut offsets, &mut columns, &mut values)
        })?;
        (timing, gpu.csr(size, &offsets, &columns, &values)?)
    };
    bench.check(|| {
        Ok(HostCsr::download(gpu, &found)? == HostCsr::from_dense(size, &dense.download(bench)?))
    })?;
    Ok(timing.moving(bytes))
}

pub fn to_dense<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, (dense, sparse, bytes)) = (&bench.gpu, matrix::<T>(bench, case)?);
    let (found, timing) = Array::made_by(
        (bench, case),
        dense.view().len(),
        |out| gpu.to_dense_into(&sparse, out),
        || gpu.to_dense(&sparse),
    )?;
    bench.check(|| Ok(found.download(bench)? == dense.download(bench)?))?;
    Ok(timing.moving(bytes))
}

/// Times the constructor that copies and checks arrays on the device.
pub fn adopt<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, (_, sparse, _)) = (&bench.gpu, matrix::<T>(bench, case)?);
    let (timing, found) = bench.time_waiting(case, || {
        gpu.csr(sparse.size(), sparse.offsets(), sparse.columns(), sparse.values())
    })?;
    bench.check(|| Ok(HostCsr::download(gpu, &found)? == HostCsr::download(gpu, &sparse)?))?;
    Ok(timing)
}

pub fn count<T: Real>(bench: &Bench, case: &Case) -> Result<Timing> {
    let (gpu, (_, sparse, _)) = (&bench.gpu, matrix::<T>(bench, case)?);
    let mut count = bench.poisoned(1)?;
    let timing = bench.time(case, |_| gpu.count_nonzero_csr_into(&sparse, &mut count))?;
    bench.check(|| Ok(gpu.download(&count)? == [sparse.entries() as u64]))?;
    Ok(timing.moving(size_of::<T>() * sparse.entries()))
}
