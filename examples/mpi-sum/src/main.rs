//! Each rank sums its shard of one array, and MPI's all-reduce adds the states as plain integers.
//!
//! ```sh
//! cargo build --features cuda && mpirun -n 3 target/debug/mpi-sum
//! ```

use anyhow::{Context, Result};
use mpi::collective::SystemOperation;
use mpi::traits::{Communicator, CommunicatorCollectives};
use warpsmith::Gpu;
use warpsmith::reduce::ExactSum;

/// Values of very different sizes that cancel, and 0.1 among them. A rounded sum would be noise.
fn array() -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut values = vec![0.1];
    for _ in 0..50_000 {
        let value = rng.f64() * 2_f64.powi(rng.i32(-200..200));
        values.extend([value, -value]);
    }
    rng.shuffle(&mut values);
    values
}

fn main() -> Result<()> {
    let universe = mpi::initialize().context("MPI has already been started")?;
    let world = universe.world();
    let (rank, ranks, values) = (world.rank() as usize, world.size() as usize, array());
    let shard = &values[rank * values.len() / ranks..(rank + 1) * values.len() / ranks];

    let gpu = Gpu::from_env()?;
    let mut state = gpu.zeros::<ExactSum>(1)?;
    gpu.exact_add_into(&gpu.upload(shard)?, &mut state)?;
    let mine = gpu.download(&state)?[0];

    let mut words = [0; ExactSum::WORDS];
    world.all_reduce_into(&mine.words()[..], &mut words[..], SystemOperation::sum());
    let sum = ExactSum::from_words(words).to_f64();
    println!("rank {rank} of {ranks}: shard {:e}, sum {sum} ({:#x})", mine.to_f64(), sum.to_bits());
    Ok(())
}
