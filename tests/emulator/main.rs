//! Each of the emulator's checks, against a kernel with a planted bug.
//!
//! The line that the report must point at ends in `// bug`.

mod meetings;
mod memory;
mod schedule;
mod warpgroups;

use warpsmith::{Emulation, Error, Fault, FaultKind, Gpu, Kernel, Launch, Ptx, Result};
use warpsmith_std::GlobalMut;

/// Every kernel here gets 64 words, which start out as zeros.
type Planted = Kernel<(GlobalMut<u32>,)>;

fn run(kernel: Planted, launch: Launch, seed: u64) -> Result<Vec<u32>> {
    let gpu = Gpu::emulated_with(Emulation { seed, ..Emulation::default() });
    let mut words = gpu.zeros(64)?;
    // SAFETY: the emulator stops a kernel before a bad access, and races in it are only wrong.
    unsafe { gpu.launch(&Ptx::NONE, kernel, launch, (&mut words,)) }?;
    gpu.download(&words)
}

/// Asserts that `kernel` is reported as `kind` under `seed`, at a line that is marked `// bug`.
#[track_caller]
fn fault(kernel: Planted, launch: Launch, seed: u64, kind: FaultKind) -> Box<Fault> {
    let Err(Error::KernelFault(fault)) = run(kernel, launch, seed) else {
        panic!("seed {seed} found nothing")
    };
    assert_eq!((fault.kind, fault.kernel), (kind, kernel.name()), "{fault}");
    let sources =
        [("memory.rs", include_str!("memory.rs")), ("meetings.rs", include_str!("meetings.rs"))];
    let (_, source) =
        sources.iter().find(|(name, _)| fault.file.ends_with(name)).expect(&fault.file);
    assert!(source.lines().nth(fault.line as usize - 1).unwrap().ends_with("// bug"), "{fault}");
    fault
}

/// [`fault`] in one block of 64 threads, under several seeds: no schedule may hide the bug.
#[track_caller]
fn always(kernel: Planted, kind: FaultKind) -> Box<Fault> {
    for seed in 1..8 {
        fault(kernel, Launch::new(1, 64), seed, kind);
    }
    fault(kernel, Launch::new(1, 64), 0, kind)
}
