//! What every test binary shares.

#![allow(dead_code, reason = "no binary uses all of it")]

use std::cell::Cell;
use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;

use proptest::test_runner::{Config, RngSeed};
use warpsmith::{Buffer, Emulation, Error, Gpu, Pod, Result};

thread_local! {
    static STAND_IN: Cell<Option<&'static Gpu>> = const { Cell::new(None) };
}

/// The device under test. Its name is printed once, past the harness's capture of output.
pub fn gpu() -> &'static Gpu {
    static GPU: LazyLock<Gpu> = LazyLock::new(|| {
        let gpu = Gpu::from_env().unwrap();
        let line = format!("running on: {}\n", gpu.properties().name);
        std::io::stderr().write_all(line.as_bytes()).unwrap();
        gpu
    });
    STAND_IN.get().unwrap_or_else(|| &GPU)
}

/// The device under test if it runs every kernel, as an H100 does, or else an emulator that does.
pub fn hopper() -> &'static Gpu {
    static HOPPER: LazyLock<Gpu> = LazyLock::new(|| {
        let (device, max_shared_bytes) = (gpu().properties(), 227 << 10);
        match device.compute_capability == (9, 0) && device.max_shared_bytes >= max_shared_bytes {
            true => gpu().clone(),
            false => Gpu::emulated_with(Emulation { max_shared_bytes, ..Emulation::default() }),
        }
    });
    &HOPPER
}

/// Runs `checks` with `device` as this thread's [`gpu`].
pub fn on<R>(device: &'static Gpu, checks: impl FnOnce() -> R) -> R {
    let before = STAND_IN.replace(Some(device));
    let outcome = checks();
    STAND_IN.set(before);
    outcome
}

/// An output full of 0xFF bytes, which are a NaN in every float type.
pub fn poisoned<T: Pod>(len: usize) -> Buffer<T> {
    let mut buffer = gpu().zeros(len).unwrap();
    buffer.view_mut().fill_bytes(0xFF).unwrap();
    buffer
}

/// Queues some milliseconds of work on a GPU, so that what follows is still queued when the host goes on.
pub fn hold_up(gpu: &Gpu) -> Result<()> {
    let mut ballast = gpu.zeros::<u8>(if gpu.properties().emulated { 1 } else { 64 << 20 })?;
    (0..200).try_for_each(|byte| ballast.view_mut().fill_bytes(byte))
}

/// Settings for a property test that draws the same `cases` on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A size from where checks go wrong: small, or next to a power of two, or the negative of either.
pub fn hostile(rng: &mut fastrand::Rng) -> usize {
    let power = match rng.u8(..4) {
        0 => 1,
        1 => rng.u32(..64),
        _ => [15, 16, 29, 30, 31, 32, 63][rng.usize(..7)],
    };
    let size = (1_usize << power).wrapping_add_signed(rng.isize(-2..=2));
    if rng.u8(..6) == 0 { size.wrapping_neg() } else { size }
}

/// Asserts that a call was refused on account of `argument`.
#[track_caller]
pub fn assert_refused<T>(outcome: Result<T>, argument: &str) {
    match outcome {
        Err(Error::InvalidArgument { name, .. }) if name == argument => {}
        Err(other) => panic!("expected `{argument}` to be refused, but got: {other}"),
        Ok(_) => panic!("expected `{argument}` to be refused, but the call succeeded"),
    }
}

/// A file of outside test vectors, for tests marked `#[ignore = "needs WARPSMITH_VECTORS"]`.
pub fn vectors(file: &str) -> String {
    let folder = std::env::var_os("WARPSMITH_VECTORS").expect("WARPSMITH_VECTORS names no folder");
    let path = PathBuf::from(folder).join(file);
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
