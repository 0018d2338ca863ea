//! Pins which of the builder's flags keeps rustc from duplicating which collective.

use std::path::Path;

use anyhow::Result;
use warpsmith_build::compile_with;
use warpsmith_build::toolchain::{CONVERGENCE_FLAGS, cargo_with};

use super::assemble::assemble;
use super::{AUDITED, PROBES, find, probes};
use crate::ptx::TARGET_DIR;

/// Barriers in the PTX with none of the flags, the first, and the first two. One is right. A 2 that
/// turns into a 1 means that a flag may no longer be needed.
const WITH_FEWER_FLAGS: [(&str, [usize; 3]); 3] =
    [("barrier_inlined", [2, 1, 1]), ("barrier_called", [2, 2, 1]), ("barrier_in_asm", [2, 2, 2])];

/// With all flags, each probe has its one collective: in the PTX, and in the machine code.
const WITH_ALL_FLAGS: [(&str, &str, &str); 8] = [
    ("barrier_inlined", "bar.sync", "BAR"),
    ("barrier_called", "call.uni", "BAR"),
    ("barrier_in_asm", "bar.sync", "BAR"),
    ("barrier_counting", "bar.red", "BAR"),
    ("warp_barrier", "bar.warp.sync", ""),
    ("shuffle", "shfl.sync", "SHFL"),
    ("ballot", "vote.sync", "VOTE|VOTEU"),
    ("redux", "redux.sync", "REDUX"),
];

pub fn check() -> Result<Vec<String>> {
    let mut broken = Vec::new();
    let mut expect = |symbol: &str, place: &str, found: usize, expected: usize| {
        if found != expected {
            broken.push(format!("{symbol} has {found} collectives {place}, not {expected}"));
        }
    };
    for flags in 0..CONVERGENCE_FLAGS.len() {
        let cargo = cargo_with("rustc", Path::new(TARGET_DIR), &CONVERGENCE_FLAGS[..flags])?;
        let modules = compile_with(Path::new(PROBES), cargo)?.modules;
        for ((symbol, expected), (_, instruction, _)) in
            WITH_FEWER_FLAGS.into_iter().zip(WITH_ALL_FLAGS)
        {
            let found = find(&modules, symbol)?.ptx.matches(instruction).count();
            expect(symbol, &format!("under {flags} flags"), found, expected[flags]);
        }
    }
    let modules = probes()?;
    for (symbol, in_ptx, in_code) in WITH_ALL_FLAGS {
        let module = find(&modules, symbol)?;
        expect(symbol, "in its PTX", module.ptx.matches(in_ptx).count(), 1);
        // A warp barrier between converged lanes needs no instruction.
        if !in_code.is_empty() {
            expect(
                symbol,
                "in its machine code",
                assemble(module, AUDITED)?.code()?.count(in_code),
                1,
            );
        }
    }
    Ok(broken)
}
