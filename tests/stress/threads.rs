//! Host threads that share streams and plans.

use std::time::{Duration, Instant};
use std::{env, thread};

use fastrand::Rng;
use warpsmith::{Gpu, Result};

use crate::common::gpu;
use crate::jobs::{JOBS, Job, Site};
use crate::turn;

const THREADS: u64 = 8;

/// Each thread runs `jobs` in rounds, in its own order and on any of the `sites`, while `goes_on`.
fn crowd(sites: &[Site], jobs: &[Job], goes_on: impl Fn(usize) -> bool + Sync) -> Result<()> {
    let work = |seed| {
        let (rng, mut jobs) = (&mut Rng::with_seed(seed), jobs.to_vec());
        let mut round = |_| {
            rng.shuffle(&mut jobs);
            jobs.iter()
                .try_for_each(|job| job(&sites[rng.usize(..sites.len())], rng))
                .map(|()| jobs.len())
        };
        (0..).take_while(|&done| goes_on(done)).map(&mut round).sum::<Result<usize>>()
    };
    let checked = thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|seed| scope.spawn(move || work(seed))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum::<Result<usize>>()
    })?;
    println!("{checked} jobs were right");
    Ok(())
}

#[test]
fn eight_threads_on_two_streams_get_right_answers() -> Result<()> {
    let _turn = turn();
    crowd(&[Site::new(gpu(), 5000)?, Site::new(gpu(), 300)?], &JOBS, |rounds| rounds < 1)
}

#[test]
fn a_graph_keeps_off_a_plans_workspace_while_other_threads_use_it() -> Result<()> {
    let _turn = turn();
    crowd(&[Site::new(gpu(), 64)?], &[Site::forward, Site::replay], |rounds| rounds < 12)
}

#[test]
#[ignore = "needs a GPU"]
fn eight_threads_on_three_streams_get_right_answers_for_a_minute() -> Result<()> {
    let (_turn, gpu) = (turn(), Gpu::new(0)?);
    let seconds = env::var("WARPSMITH_STRESS_SECONDS").map_or(60, |text| text.parse().unwrap());
    // The last stream is of another `Gpu`, which loads its own kernels into the same context.
    let sites =
        [Site::new(&gpu, 1 << 18)?, Site::new(&gpu, 500)?, Site::new(&Gpu::new(0)?, 40_000)?];
    // The clock starts when the first kernels are compiled.
    crowd(&sites, &JOBS, |rounds| rounds < 1)?;
    let end = Instant::now() + Duration::from_secs(seconds);
    crowd(&sites, &JOBS, |_| Instant::now() < end)
}
