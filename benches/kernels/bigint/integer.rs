//! `u256_<operation>/n=N[/divisor_bits=B]`.

use anyhow::{Result, ensure};
use warpsmith::U256;
use warpsmith::bigint::Operand;

use super::{Input, calls, check, reference};
use crate::{Bench, Case, Timing};

pub fn run(bench: &Bench, case: &Case, operation: &str) -> Result<Option<Timing>> {
    let (gpu, both) = (&bench.gpu, operation == "div_rem");
    let name = if both { "div" } else { operation };
    let Some(&(_, arity)) = calls::INTEGER.iter().find(|call| call.0 == name) else {
        return Ok(None);
    };
    let (n, mut inputs) = (case.number("n")?, [1, 2, 3].map(|seed| Input::new(seed, U256::MAX)));
    if let Some(bits) = case.optional("divisor_bits")? {
        ensure!(matches!(bits, 1..=256), "`divisor_bits` is from 1 to 256");
        let divisor = &mut inputs[arity - 1];
        (divisor.least, divisor.most) =
            (U256::ONE << (bits as u32 - 1), U256::MAX >> (256 - bits as u32));
    }
    if name.ends_with("shl") || name.ends_with("shr") {
        inputs[1].most = U256::from_u64(255);
    }
    let buffers: Vec<_> =
        inputs[..arity].iter().map(|input| input.upload(gpu, n)).collect::<Result<_>>()?;
    let operands = [0, 1, 2].map(|k| Operand::from(&buffers[k % arity]));
    let (mut output, mut remainders) =
        (bench.poisoned(n)?, bench.poisoned(if both { n } else { 0 })?);
    let timing = bench.time(case, |_| match both {
        true => gpu.u256_div_rem_into(operands[0], operands[1], &mut output, &mut remainders),
        false => calls::integer(gpu, name, operands, output.view_mut()),
    })?;
    check(gpu, &output, |i| reference::integer(name, inputs.map(|input| input.at(i))))?;
    check(gpu, &remainders, |i| reference::integer("rem", inputs.map(|input| input.at(i))))?;
    Ok(Some(timing.moving(32 * (n * (arity + 1) + remainders.len()))))
}
