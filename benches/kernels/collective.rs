//! `butterfly_max/n=N`, `block_votes/n=N/block=B` and `block_reverse/n=N/block=B`.

#[path = "../../tests/collective/reference.rs"]
mod reference;

use anyhow::{Result, ensure};
use fastrand::Rng;

use crate::{Bench, Case, Timing};

pub const DEFAULTS: &[&str] =
    &["butterfly_max/n=2^24", "block_votes/n=2^24/block=256", "block_reverse/n=2^24/block=256"];

pub fn run(bench: &Bench, case: &Case) -> Result<Option<Timing>> {
    let gpu = &bench.gpu;
    let block = || anyhow::Ok(u32::try_from(case.number("block")?)?);
    let mut rng = Rng::with_seed(1);
    let (timing, right) = match case.operation() {
        operation @ ("butterfly_max" | "block_reverse") => {
            let block = (operation == "block_reverse").then(block).transpose()?;
            let values: Vec<_> = (0..case.number("n")?).map(|_| rng.i32(..)).collect();
            let (input, mut output) = (gpu.upload(&values)?, bench.poisoned(values.len())?);
            let timing = bench.time(case, |_| match block {
                Some(block) => gpu.block_reverse_into(&input, block, &mut output),
                None => gpu.butterfly_max_into(&input, &mut output),
            })?;
            let expected = match block {
                Some(block) => reference::block_reverse(&values, block),
                None => reference::butterfly_max(&values),
            };
            (timing.moving(8 * values.len()), gpu.download(&output)? == expected)
        }
        "block_votes" => {
            let (flags, block): (Vec<_>, _) =
                ((0..case.number("n")?).map(|_| rng.u8(..2)).collect(), block()?);
            let input = gpu.upload(&flags)?;
            let mut votes = gpu.block_votes(&input, block)?;
            votes.view_mut().fill_bytes(0xFF)?;
            let timing = bench.time(case, |_| gpu.block_votes_into(&input, block, &mut votes))?;
            (
                timing.moving(flags.len()),
                gpu.download(&votes)? == reference::block_votes(&flags, block),
            )
        }
        _ => return Ok(None),
    };
    ensure!(right, "the output differs from the CPU's");
    Ok(Some(timing))
}
