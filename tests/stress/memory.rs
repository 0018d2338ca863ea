//! Memory does not grow with use, and the lack of it is an error that leaves all as it was.

use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;
use warpsmith::{Error, Gpu, Result};

use crate::heap::{EMULATED, HOST, confined, rationed};
use crate::jobs::{JOBS, Site};
use crate::turn;

/// Asserts that no `gauge` rises by more than its slack in so many `rounds` of all jobs.
fn assert_steady(
    gpu: &Gpu,
    rounds: usize,
    gauges: &[(&str, &dyn Fn() -> usize, usize)],
) -> Result<()> {
    let site = Site::new(gpu, 64)?;
    let run = |rounds, seed| {
        let rng = &mut Rng::with_seed(seed);
        (0..rounds).try_for_each(|_| site.run_all(rng))?;
        site.gpu.synchronize().map(|()| gauges.iter().map(|gauge| gauge.1()).collect::<Vec<_>>())
    };
    // The first rounds load every kernel, and fill the pools.
    let (before, after) = (run(rounds.clamp(15, 60), 1)?, run(rounds, 2)?);
    for (&(name, _, slack), (before, after)) in gauges.iter().zip(before.into_iter().zip(after)) {
        println!("{name}: {before} bytes, then {after}");
        assert!(after <= before + slack, "{name} grew from {before} bytes to {after}");
    }
    Ok(())
}

/// The heap may hold this much more, for the test harness.
const HEAP_SLACK: usize = 4096;

#[test]
fn memory_does_not_grow_on_the_emulator() -> Result<()> {
    let _turn = turn();
    let (heap, device) = (|| HOST.load(SeqCst), || EMULATED.load(SeqCst));
    assert_steady(
        &Gpu::emulated(),
        15,
        &[("the heap", &heap, HEAP_SLACK), ("the device", &device, 0)],
    )
}

/// Lets `work` fail at each of its allocations in turn, until it has enough.
fn starve<R>(mut work: impl FnMut() -> Result<R>) -> R {
    let mut attempt = |allocations| match rationed(allocations, &mut work) {
        Ok(made) => Some(made),
        Err(Error::OutOfMemory { .. }) => None,
        Err(other) => panic!("after {allocations} allocations: {other}"),
    };
    (0..).find_map(&mut attempt).unwrap()
}

#[test]
fn any_allocation_can_fail_and_nothing_leaks() {
    let (_turn, gpu) = (turn(), Gpu::emulated());
    let before = EMULATED.load(SeqCst);
    assert!(rationed(0, || gpu.zeros::<u8>(1)).is_err());
    let site = starve(|| Site::new(&gpu, 64));
    for (job, seed) in JOBS.iter().flat_map(|job| [(job, 1), (job, 2)]) {
        starve(|| job(&site, &mut Rng::with_seed(seed)));
    }
    drop(site);
    assert_eq!(EMULATED.load(SeqCst), before);
}

#[test]
fn compressing_needs_room_for_its_result_alone() -> Result<()> {
    let (_turn, gpu) = (turn(), Gpu::emulated());
    // The trial has room for 1000 entries, which take 8 bytes each.
    for entries in [10, 600, 1000, 1001] {
        let dense = gpu.upload(&[vec![1.0_f32; entries], vec![0.0; 8000 - entries]].concat())?;
        let compress = |spare| confined(16 + 8 * entries + spare, || gpu.to_csr([1, 8000], &dense));
        for spare in [0, 7999, 8000] {
            assert_eq!(gpu.download(compress(spare)?.values())?, vec![1.0; entries]);
        }
        let cramped = confined(8 * entries, || gpu.to_csr([1, 8000], &dense));
        assert!(matches!(cramped, Err(Error::OutOfMemory { .. })));
    }
    Ok(())
}

#[cfg(all(feature = "cuda", target_os = "linux"))]
#[test]
#[ignore = "needs a GPU"]
fn alone_memory_does_not_grow_in_a_hundred_thousand_calls() -> anyhow::Result<()> {
    let (_turn, gpu, _context) = (turn(), Gpu::new(0)?, warpsmith::cust::quick_init()?);
    let card = || warpsmith::cust::memory::mem_get_info().map(|(free, all)| all - free).unwrap();
    let resident = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let kilobytes = status.split_whitespace().skip_while(|&word| word != "VmRSS:").nth(1);
        kilobytes.unwrap().parse::<usize>().unwrap() << 10
    };
    // The driver takes memory 2 MB at a time, on both sides.
    let gauges: [(_, &dyn Fn() -> usize, _); _] = [
        ("the heap", &|| HOST.load(SeqCst), HEAP_SLACK),
        ("the process", &resident, 4 << 20),
        ("the card", &card, 2 << 20),
    ];
    Ok(assert_steady(&gpu, 100_000_usize.div_ceil(5 * JOBS.len()), &gauges)?)
}

#[test]
#[ignore = "needs a GPU"]
fn alone_a_full_card_gives_errors_or_right_answers_and_recovers() -> Result<()> {
    let (_turn, gpu, rng) = (turn(), Gpu::new(0)?, &mut Rng::with_seed(1));
    let (site, mut hoard) = (Site::new(&gpu, 1 << 16)?, Vec::new());
    let [spare, for_code] = [gpu.zeros::<u8>(32 << 20)?, gpu.zeros(8 << 20)?];
    let (left, mut product) = (gpu.upload(&[3.0, 4.0])?, gpu.zeros(1)?);
    let others = [gpu.new_stream()?, Gpu::new(0)?];
    let their_spares = [others[0].zeros::<u8>(256 << 20)?, others[1].zeros(256 << 20)?];
    for bytes in (8..40).rev().map(|power| 1 << power) {
        hoard.extend(std::iter::from_fn(|| gpu.zeros::<u8>(bytes).ok()));
    }
    let refusals: Vec<_> = JOBS.iter().filter_map(|job| job(&site, rng).err()).collect();
    assert!(!refusals.is_empty());
    for error in refusals {
        let is_lack = matches!(error, Error::OutOfMemory { .. })
            || error.to_string().contains("out of memory");
        assert!(is_lack, "{error}");
    }
    // A stream keeps what it freed, but gives that up for a kernel's code.
    drop(for_code);
    gpu.dot_into::<f64>(&left, &left, &mut product)?;
    assert_eq!(gpu.download(&product)?, [25.0]);
    // It does so too for a buffer of another size.
    drop(spare);
    assert!(gpu.zeros::<u8>(20 << 20).is_ok());
    // So do the device's other streams. Neither's memory is enough without the other's.
    drop(their_spares);
    let halves = [gpu.zeros::<u8>(200 << 20)?, gpu.zeros(200 << 20)?];
    drop((hoard, halves));
    site.run_all(rng)
}
