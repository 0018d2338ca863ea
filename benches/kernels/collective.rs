//! `butterfly_max/n=N`, `block_votes/n=N/block=B` and `block_reverse/n=N/block=B`, each with
//! `/offset=K` and `/waiting`.

#[path = "../../tests/collective/reference.rs"]
mod reference;

use anyhow::Result;

use crate::{Bench, Case, Timing, rng};

pub const DEFAULTS: &[&str] =
    &["butterfly_max/n=2^24", "block_votes/n=2^24/block=256", "block_reverse/n=2^24/block=256"];

pub fn run(bench: &Bench, case: &Case) -> Result<Option<Timing>> {
    let run = match case.operation() {
        "butterfly_max" | "block_reverse" => exchange,
        "block_votes" => votes,
        _ => return Ok(None),
    };
    run(bench, case, case.number("n")?, case.optional("offset")?.unwrap_or(0)).map(Some)
}

fn block(case: &Case) -> Result<u32> {
    Ok(u32::try_from(case.number("block")?)?)
}

fn exchange(bench: &Bench, case: &Case, n: usize, offset: usize) -> Result<Timing> {
    let gpu = &bench.gpu;
    let block = (case.operation() == "block_reverse").then(|| block(case)).transpose()?;
    let values = bench.input(offset + n, |i| rng(1, i).i32(..))?;
    let (input, mut output) = (values.slice(offset..)?, bench.poisoned(n)?);
    let timing = bench.time_either(
        case,
        &mut output,
        |output| match block {
            Some(block) => gpu.block_reverse_into(input, block, output),
            None => gpu.butterfly_max_into(input, output),
        },
        || block.map_or_else(|| gpu.butterfly_max(input), |block| gpu.block_reverse(input, block)),
    )?;
    bench.check(|| {
        let values = gpu.download(input)?;
        let expected = match block {
            Some(block) => reference::block_reverse(&values, block),
            None => reference::butterfly_max(&values),
        };
        Ok(gpu.download(&output)? == expected)
    })?;
    Ok(timing.moving(8 * n))
}

fn votes(bench: &Bench, case: &Case, n: usize, offset: usize) -> Result<Timing> {
    let (gpu, block) = (&bench.gpu, block(case)?);
    let values = bench.input(offset + n, |i| rng(1, i).u8(..2))?;
    let flags = values.slice(offset..)?;
    let mut votes = bench.poisoned(n.div_ceil(block.max(1) as usize))?;
    let timing = bench.time_either(
        case,
        &mut votes,
        |votes| gpu.block_votes_into(flags, block, votes),
        || gpu.block_votes(flags, block),
    )?;
    bench.check(|| {
        Ok(gpu.download(&votes)? == reference::block_votes(&gpu.download(flags)?, block))
    })?;
    Ok(timing.moving(n + 12 * votes.len()))
}
