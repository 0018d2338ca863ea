//! What the machine code of the shipped kernels must hold.

use std::ops::RangeInclusive;

use glob::Pattern;
use warpsmith_build::Module;

use super::assemble::{Assembled, Code};

const NONE: RangeInclusive<usize> = 0..=0;
const SOME: RangeInclusive<usize> = 1..=usize::MAX;

/// A pattern of kernels, a pattern of instructions, and how many of those each must have.
const COUNTS: &[(&str, &str, RangeInclusive<usize>)] = &[
    // Every access names its space, and no shuffle is under a branch that may diverge.
    ("*", "LD|ST|ATOM", NONE),
    ("*", "BRA.DIV|WARPSYNC.COLLECTIVE", NONE),
    ("butterfly_max", "SHFL", 5..=5),
    ("butterfly_max", "SHFL.BFLY", 5..=5),
    ("butterfly_max", "VIMNMX|IMNMX", 5..=5),
    ("block_votes", "BAR", 3..=3),
    ("block_votes", "BAR.RED.POPC", 1..=1),
    ("block_votes", "BAR.RED.OR", 1..=1),
    ("block_votes", "BAR.RED.AND", 1..=1),
    ("block_reverse", "BAR.SYNC", 1..=1),
    ("block_reverse", "STS", SOME),
    ("block_reverse", "LDS", SOME),
    // Taps are masked a lane's worth at a time, and stages fill in vectors.
    ("direct_tiled_*", "R2P", SOME),
    ("direct_tiled_*", "LDGSTS.E.BYPASS.128", SOME),
    // The pieces of a lowering move vectors, and divide without a subroutine or the float unit.
    ("im2col_*_true", "STG.E.128", SOME),
    ("csr_product_*_true", "LDG.E.128", SOME),
    ("swap_axes_u32_4", "LDG.E.128", SOME),
    ("im2col_csr_*", "STG.E.128", SOME),
    ("compress_*", "LDG.E.128", SOME),
    ("expand_*", "STG.E.128", SOME),
    ("im2col_*", "CALL|MUFU", NONE),
    ("col2im_*", "CALL|MUFU|ATOMG|RED|REDG", NONE),
    ("swap_axes_*", "CALL|MUFU", NONE),
    // Dense layers multiply on tensor cores, and divide without a subroutine or the float unit.
    ("dense_*", "HMMA|DMMA|HGMMA", SOME),
    ("dense_*", "CALL|MUFU", NONE),
    // Operands pass through shared memory, but for those of the kernels that end in `dots`.
    ("dense_*[!t]?", "LDSM|HGMMA", SOME),
    ("dense_sweep_*[!t]?", "LDGSTS.E.BYPASS.128|UBLKCP", SOME),
    ("dense_sweep_*_dots", "LDG.E.128", SOME),
    // Narrow layers copy their patches without registers, and divide likewise.
    ("banded_sweep_*", "HMMA", SOME),
    ("banded_sweep_*", "LDGSTS.E.BYPASS.128", SOME),
    ("banded_*", "CALL|MUFU", NONE),
    ("shifted_gradient_*", "HMMA", SOME),
    ("shifted_gradient_*", "CALL|MUFU", NONE),
    ("column_sweep_*", "LDGSTS.E.BYPASS.128", SOME),
    ("column_gradient_*", "LDGSTS.E.BYPASS.128", SOME),
    // So does the filter gradient that holds its windows.
    ("held_gradient_*", "HGMMA", SOME),
    ("held_gradient_*", "LDGSTS.E.BYPASS.128", SOME),
    ("held_gradient_*", "CALL|MUFU", NONE),
    // A sum is one carry chain, a product one instruction for each pair of limbs, and loads are wide.
    ("u256_add", "SEL", NONE),
    ("u256_sub", "SEL", NONE),
    ("u256_*", "LDG.E.128", SOME),
    ("field_*", "LDG.E.128", SOME),
    ("u256_widening_mul", "IMAD.WIDE|IMAD.HI", 64..=65),
    ("field_mul", "IMAD.WIDE|IMAD.HI", 128..=129),
    ("field_square", "IMAD.WIDE|IMAD.HI", 100..=101),
    ("field_iterate_bn254_fr_square", "IMAD.WIDE|IMAD.HI", 100..=101),
    ("field_iterate_secp256k1_fp_mul", "IMAD.WIDE|IMAD.HI", 72..=73),
    ("field_iterate_p256_fp_mul", "IMAD.WIDE|IMAD.HI", 64..=65),
    // Reductions call nothing. Columns load a band of single items and need a fence, and the others
    // load 16 bytes at a time.
    ("reduce_long_*", "LDG.E.128", SOME),
    ("reduce_short_*", "LDG.E.128", SOME),
    ("reduce_packed_*", "LDGSTS.E.BYPASS.128", SOME),
    ("reduce_columns_*", "LDG.CONSTANT", 16..=24),
    ("reduce_*", "CALL", NONE),
    ("reduce_long_*", "MEMBAR", NONE),
    ("reduce_columns_*", "MEMBAR", 1..=1),
    ("dot_*", "LDG.E.128", SOME),
    ("dot_*", "CALL|MEMBAR", NONE),
    ("exact_*", "LDG.E.128", SOME),
    ("exact_*", "CALL|MEMBAR", NONE),
    ("scale_*", "LDG.E.128", SOME),
    ("scale_*", "STG.E.128", SOME),
];

/// The kernels that may use local memory, spills included, and how many bytes of it.
const LOCAL_MEMORY: &[(&str, u32)] = &[
    // It spills two addresses to keep three blocks on a multiprocessor, and serves other GPUs than sm_90.
    ("dense_sweep_split_wide", 20),
    // It spills a few places outside its loops, to keep 24 warps. A depthwise layer takes 29.6 us, and 29.5 with no spill.
    ("banded_sweep_*", 16),
];

fn covers(pattern: &str, module: &Module) -> bool {
    Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(&module.symbol))
}

/// The rules that a kernel breaks.
pub fn broken(module: &Module, assembled: &Assembled, code: &Code) -> Vec<String> {
    let mut broken = Vec::new();
    let excuse = LOCAL_MEMORY.iter().find(|(kernels, _)| covers(kernels, module));
    let Assembled { local_bytes, spilled_bytes, .. } = *assembled;
    if local_bytes.max(spilled_bytes) > excuse.map_or(0, |&(_, bytes)| bytes) {
        broken
            .push(format!("uses {local_bytes} bytes of local memory, and spills {spilled_bytes}"));
    }
    for (_, instructions, allowed) in COUNTS.iter().filter(|(kernels, ..)| covers(kernels, module))
    {
        let count = code.count(instructions);
        if !allowed.contains(&count) {
            broken.push(format!("has {count} of {instructions}"));
        }
    }
    broken.into_iter().map(|fault| format!("{} {fault}", module.symbol)).collect()
}

/// A rule that covers no kernel could never fail.
pub fn unused(modules: &[Module]) -> impl Iterator<Item = String> {
    let patterns =
        COUNTS.iter().map(|rule| rule.0).chain(LOCAL_MEMORY.iter().map(|excuse| excuse.0));
    let unused = patterns.filter(|pattern| !modules.iter().any(|module| covers(pattern, module)));
    unused.map(|pattern| format!("no kernel matches the rule for {pattern}"))
}
