//! The limits that a launch is held to.

use warpsmith::{Launch, Ptx, Result};
use warpsmith_kernels::collective::{block_votes, butterfly_max};

use crate::common::{assert_refused, gpu};

#[test]
fn a_launch_past_a_limit_is_refused() -> Result<()> {
    let (flags, mut votes) = (gpu().zeros(1)?, gpu().zeros(1)?);
    for (launch, argument) in [
        (Launch::new(1, 0), "block"),
        (Launch::new(1, [32, 33]), "block"),
        (Launch::new(1, [1, 1, 65]), "block"),
        (Launch::new(1_usize << 31, 1), "grid"),
        (Launch::new([1, 65_536], 1), "grid"),
        (Launch::new(-1, 1), "grid"),
        (Launch::new(1, 1).shared_bytes(1 << 20), "shared_bytes"),
    ] {
        // SAFETY: the kernel checks its indices.
        assert_refused(
            unsafe { gpu().launch(&Ptx::NONE, block_votes(), launch, (&flags, &mut votes)) },
            argument,
        );
    }
    Ok(())
}

#[test]
fn a_kernel_compiled_for_one_block_refuses_any_other() -> Result<()> {
    let (input, mut output) = (gpu().zeros(1)?, gpu().zeros(1)?);
    for block in [[128, 1], [128, 2]] {
        // SAFETY: the kernel checks its indices.
        let outcome = unsafe {
            gpu().launch(&Ptx::NONE, butterfly_max(), Launch::new(1, block), (&input, &mut output))
        };
        assert_refused(outcome, "block");
    }
    Ok(())
}
