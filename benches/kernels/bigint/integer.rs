//! `u256_<operation>/n=N[/divisor_bits=B][/scalar][/waiting]`.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use warpsmith::bigint::Operand;
use warpsmith::{Buffer, Pod, U256, ViewMut};

use super::reference::{self, big, wrap};
use super::{Input, calls, check};
use crate::{Bench, Case, Timing};

/// The calls that do not give one `U256` for each element, and how many inputs each reads.
const OTHERS: &[(&str, usize)] = &[
    ("div_rem", 2),
    ("widening_mul", 2),
    ("overflowing_add", 2),
    ("overflowing_sub", 2),
    ("compare", 2),
    ("leading_zeros", 1),
    ("sum", 1),
    ("dot", 2),
];

pub fn run(bench: &Bench, case: &Case, name: &str) -> Result<Option<Timing>> {
    let Some(&(_, arity)) = calls::INTEGER.iter().chain(OTHERS).find(|call| call.0 == name) else {
        return Ok(None);
    };
    let (n, mut inputs) = (case.number("n")?, [1, 2, 3].map(|seed| Input::new(seed, U256::MAX)));
    let last = &mut inputs[arity - 1];
    if let Some(bits) = case.optional("divisor_bits")? {
        ensure!(matches!(bits, 1..=256), "`divisor_bits` is from 1 to 256");
        (last.least, last.most) =
            (U256::ONE << (bits as u32 - 1), U256::MAX >> (256 - bits as u32));
    }
    if name.ends_with("shl") || name.ends_with("shr") {
        last.most = U256::from_u64(255);
    }
    last.scalar = arity > 1 && name != "dot" && case.flag("scalar");
    let buffers: Vec<_> =
        inputs[..arity].iter().map(|input| input.upload(bench, n)).collect::<Result<_>>()?;
    let operands = [0, 1, 2].map(|k| inputs[k % arity].operand(&buffers[k % arity]));
    let (gpu, [a, b, _], job) = (&bench.gpu, operands, Job { bench, case, n, inputs });
    let plain = |name| move |x| reference::integer(name, x);

    let (timing, written) = match name {
        "div_rem" => job.two(|q, r| gpu.u256_div_rem_into(a, b, q, r), plain("div"), plain("rem")),
        "widening_mul" => job.two(
            |low, high| gpu.u256_widening_mul_into(a, b, low, high),
            plain("mul"),
            |[a, b, _]| wrap(&((big(a) * big(b)) >> 256)),
        ),
        "overflowing_add" => job.two(
            |sums, flags| gpu.u256_overflowing_add_into(a, b, sums, flags),
            plain("add"),
            |[a, b, _]| (big(a) + big(b)).bit(256).into(),
        ),
        "overflowing_sub" => job.two(
            |differences, flags| gpu.u256_overflowing_sub_into(a, b, differences, flags),
            plain("sub"),
            |[a, b, _]| (big(a) < big(b)).into(),
        ),
        "compare" => {
            job.one(|out| gpu.u256_compare_into(a, b, out), |[a, b, _]| big(a).cmp(&big(b)) as i8)
        }
        "leading_zeros" => {
            job.one(|out| gpu.u256_leading_zeros_into(a, out), |x| 256 - big(x[0]).bits() as u32)
        }
        "sum" | "dot" => {
            let (a, b, mut output) = (&buffers[0], &buffers[arity - 1], bench.poisoned(1)?);
            let timing = bench.time(case, |_| match arity {
                1 => gpu.u256_sum_into(a, &mut output),
                _ => gpu.u256_dot_into(a, b, &mut output),
            })?;
            let term = |i| inputs[..arity].iter().map(|input| big(input.at(i))).product();
            let sum = || wrap(&(0..n).into_par_iter().map::<_, num_bigint::BigUint>(term).sum());
            bench.check(|| Ok(gpu.download(&output)? == [sum()])).map(|()| (timing, 0))
        }
        "add" => job.add(a, b),
        _ => job.one(|out| calls::integer(gpu, name, operands, out), plain(name)),
    }?;
    Ok(Some(timing.moving(written + buffers.iter().map(|input| 32 * input.len()).sum::<usize>())))
}

/// Times an element-wise call and checks it. Each method also gives the bytes that the call writes.
struct Job<'a> {
    bench: &'a Bench,
    case: &'a Case<'a>,
    n: usize,
    inputs: [Input; 3],
}

impl Job<'_> {
    fn one<T: Pod + PartialEq + Sync>(
        &self,
        call: impl Fn(ViewMut<T>) -> warpsmith::Result<()>,
        expected: impl Fn([U256; 3]) -> T + Sync,
    ) -> Result<(Timing, usize)> {
        let mut output = self.bench.poisoned(self.n)?;
        let timing = self.bench.time(self.case, |_| call(output.view_mut()))?;
        Ok((timing, self.check(&output, expected)?))
    }

    fn two<T: Pod + PartialEq + Sync>(
        &self,
        call: impl Fn(ViewMut<U256>, ViewMut<T>) -> warpsmith::Result<()>,
        first: impl Fn([U256; 3]) -> U256 + Sync,
        second: impl Fn([U256; 3]) -> T + Sync,
    ) -> Result<(Timing, usize)> {
        let (mut a, mut b) = (self.bench.poisoned(self.n)?, self.bench.poisoned(self.n)?);
        let timing = self.bench.time(self.case, |_| call(a.view_mut(), b.view_mut()))?;
        Ok((timing, self.check(&a, first)? + self.check(&b, second)?))
    }

    /// Addition stands for all calls in the form that allocates.
    fn add(&self, a: Operand<U256>, b: Operand<U256>) -> Result<(Timing, usize)> {
        let (gpu, mut output) = (&self.bench.gpu, self.bench.poisoned(self.n)?);
        let timing = self.bench.time_either(
            self.case,
            &mut output,
            |output| gpu.u256_add_into(a, b, output),
            || gpu.u256_add(a, b),
        )?;
        Ok((timing, self.check(&output, |[a, b, _]| reference::add(a, b))?))
    }

    fn check<T: Pod + PartialEq + Sync>(
        &self,
        output: &Buffer<T>,
        expected: impl Fn([U256; 3]) -> T + Sync,
    ) -> Result<usize> {
        let inputs = self.inputs;
        check(self.bench, output, |i| expected(inputs.map(|input| input.at(i))))?;
        Ok(self.n * size_of::<T>())
    }
}
