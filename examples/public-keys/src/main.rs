//! `cargo run --release -- [COUNT]`: derives that many public points, and checks every one.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use public_keys::{Deriver, k256_agrees, test_scalars};
use rayon::prelude::*;
use warpsmith::Gpu;

const MAX_COUNT: usize = 1 << 26;

fn main() -> Result<()> {
    let gpu = Gpu::from_env()?;
    let count = match std::env::args().nth(1) {
        Some(text) => text.parse().with_context(|| format!("`{text}` is no count of scalars"))?,
        None if gpu.properties().emulated => 1 << 12,
        None => 1 << 18,
    };
    ensure!((1..=MAX_COUNT).contains(&count), "the count is from 1 to {MAX_COUNT}");
    let (deriver, scalars) = (Deriver::new(&gpu)?, test_scalars(count));
    // The first launch also compiles the kernel, so it is not the one to time.
    deriver.derive(&gpu.upload(&scalars[..1])?)?;

    let input = gpu.upload(&scalars)?;
    let start = Instant::now();
    let points = deriver.derive(&input)?;
    println!("{count} points on {} in {:.2?}", gpu.properties().name, start.elapsed());

    let points = gpu.download(&points)?;
    println!("{:#x}\n  gives x = {:#x}", scalars[0], points[0].x.to_u256());
    let wrong =
        scalars.par_iter().zip(points).filter(|&(&k, point)| !k256_agrees(k, point)).count();
    ensure!(wrong == 0, "k256 disagrees on {wrong} points");
    println!("k256 agrees on all of them");
    Ok(())
}
