//! `field_<operation>/<field>/n=N[/in_place]` and `field_<operation>/<field>/chain`, with `/runtime`.

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;
use warpsmith::bigint::*;

use super::reference::{Residues, big, wrap};
use super::{Input, calls, check};
use crate::{Bench, Case, Timing};

/// The calls beside those of `calls::FIELD`. `to` and `from` are the conversions of Montgomery form.
const OTHERS: &[(&str, usize)] =
    &[("sum", 1), ("dot", 2), ("sum_of_products", 2), ("elements", 1), ("to", 1), ("from", 1)];

pub fn run(bench: &Bench, case: &Case, name: &str) -> Result<Option<Timing>> {
    let mut known = calls::FIELD.iter().chain(OTHERS);
    let Some(&(_, arity)) = known.find(|call| call.0 == name) else {
        return Ok(None);
    };
    macro_rules! fields {
        ($($word:literal $field:ident)*) => {
            match case.word(1, "a field")? {
                $($word if !case.flag("runtime") => in_field(bench, case, $field, (name, arity)),)*
                $($word => in_field(bench, case, RuntimeField::new($field.modulus().get())?, (name, arity)),)*
                other => bail!("`{other}` is not one of the fields{}", concat!($(" ", $word),*)),
            }
        };
    }
    let timing = fields! {
        "bn254_fq" Bn254Fq "bn254_fr" Bn254Fr "bls12_381_fr" Bls12381Fr "secp256k1_fp" Secp256k1Fp
        "secp256k1_fr" Secp256k1Fr "p256_fp" P256Fp "p256_fr" P256Fr
    };
    timing.map(Some)
}

fn in_field<F: Field>(
    bench: &Bench,
    case: &Case,
    field: F,
    (name, arity): (&str, usize),
) -> Result<Timing> {
    let (gpu, residues) = (&bench.gpu, Residues::new(field.modulus().get()));
    let [a, mut b] = [1, 2].map(|seed| Input::new(seed, field.modulus().get() - U256::ONE));
    if case.flag("chain") {
        return chain(bench, case, field, name, [a, b]);
    }
    match name {
        "sum" | "dot" => return total(bench, case, field, arity, [a, b]),
        "sum_of_products" => return sum_of_products(bench, case, field),
        "elements" | "to" | "from" => return convert(bench, case, field, name, a),
        "pow" => {
            let bits = case.optional("exponent_bits")?.unwrap_or(256);
            ensure!(matches!(bits, 1..=256), "`exponent_bits` is from 1 to 256");
            b.most = U256::MAX >> (256 - bits as u32);
        }
        _ => {}
    }
    b.scalar = arity > 1 && case.flag("scalar");
    let (n, in_place) = (case.number("n")?, case.flag("in_place"));
    let (x, y, mut output) =
        (a.upload(bench, n)?, b.upload(bench, (arity - 1) * n)?, bench.poisoned(n)?);
    let operands = [if in_place { Operand::InPlace } else { (&x).into() }, b.operand(&y)];
    if in_place {
        gpu.copy_into(&x, &mut output)?;
    }
    let timing =
        bench.time(case, |_| calls::field((gpu, field), name, operands, output.view_mut()))?;
    if in_place {
        gpu.copy_into(&x, &mut output)?;
        calls::field((gpu, field), name, operands, output.view_mut())?;
    }
    check(bench, &output, |i| residues.apply(name, a.at(i), b.at(i)))?;
    Ok(timing.moving(32 * (2 * n + y.len())))
}

/// Into or out of Montgomery form, or only the check of `field_elements`.
fn convert<F: Field>(bench: &Bench, case: &Case, field: F, name: &str, a: Input) -> Result<Timing> {
    let (gpu, residues, n) = (&bench.gpu, Residues::new(field.modulus().get()), case.number("n")?);
    let (x, mut output) = (a.upload(bench, n)?, bench.poisoned::<U256>(n)?);
    if name == "elements" {
        ensure!(case.flag("waiting"), "it always waits: add `/waiting`");
        let (timing, elements) = bench.time_waiting(case, || gpu.field_elements(field, &x))?;
        return bench.check(|| Ok(elements.len() == n)).map(|()| timing.moving(32 * n));
    }
    let timing = bench.time(case, |_| match name {
        "to" => gpu.to_montgomery_into(field, &x, output.view_mut().cast()?),
        _ => gpu.from_montgomery_into(field, x.view().cast::<Fp<F>>()?, &mut output),
    })?;
    check(bench, &output, |i| match name {
        "to" => residues.raw(&big(a.at(i))),
        _ => wrap(&residues.value(a.at(i))),
    })?;
    Ok(timing.moving(64 * n))
}

fn sum_of_products<F: Field>(bench: &Bench, case: &Case, field: F) -> Result<Timing> {
    let (gpu, residues, n) = (&bench.gpu, Residues::new(field.modulus().get()), case.number("n")?);
    let input = |seed| Input::new(seed as u64, field.modulus().get() - U256::ONE);
    let inputs: Vec<_> = (0..2 * case.number("terms")?).map(input).collect();
    let buffers: Vec<_> = inputs.iter().map(|it| it.upload(bench, n)).collect::<Result<_>>()?;
    let terms: Vec<Term<F>> = buffers
        .chunks(2)
        .map(|pair| Ok((calls::elements((&pair[0]).into())?, calls::elements((&pair[1]).into())?)))
        .collect::<Result<_>>()?;
    let mut output = bench.poisoned::<U256>(n)?;
    let timing = bench
        .time(case, |_| gpu.field_sum_of_products_into(field, &terms, output.view_mut().cast()?))?;
    check(bench, &output, |i| {
        residues.dot(inputs.chunks(2).map(|pair| (pair[0].at(i), pair[1].at(i))))
    })?;
    Ok(timing.moving(32 * n * (inputs.len() + 1)))
}

/// A sum of one input, or a dot product of two.
fn total<F: Field>(
    bench: &Bench,
    case: &Case,
    field: F,
    arity: usize,
    [a, b]: [Input; 2],
) -> Result<Timing> {
    let (gpu, residues, n) = (&bench.gpu, Residues::new(field.modulus().get()), case.number("n")?);
    let (x, y, mut output) =
        (a.upload(bench, n)?, b.upload(bench, (arity - 1) * n)?, bench.poisoned::<U256>(1)?);
    let (x, y) = (gpu.field_elements(field, &x)?, gpu.field_elements(field, &y)?);
    let timing = if case.flag("waiting") {
        let (timing, total) = bench.time_waiting(case, || match arity {
            1 => gpu.field_sum(field, x),
            _ => gpu.field_dot(field, x, y),
        })?;
        gpu.upload_to(&[total.raw()], &mut output).map(|()| timing)?
    } else {
        bench.time(case, |_| match arity {
            1 => gpu.field_sum_into(field, x, output.view_mut().cast()?),
            _ => gpu.field_dot_into(field, x, y, output.view_mut().cast()?),
        })?
    };
    let one = residues.raw(&1_u8.into());
    let pair = |i| (a.at(i), if arity == 1 { one } else { b.at(i) });
    let parts =
        (0..n).into_par_iter().chunks(1 << 12).map(|part| residues.dot(part.into_iter().map(pair)));
    let expected = || parts.reduce(|| U256::ZERO, |a, b| residues.apply("add", a, b));
    bench.check(|| Ok(gpu.download(&output)? == [expected()]))?;
    Ok(timing.moving(32 * n * arity))
}

/// Dependent operations in registers on a full chip, scaled to 2^24 of them.
fn chain<F: Field>(
    bench: &Bench,
    case: &Case,
    field: F,
    name: &str,
    [a, b]: [Input; 2],
) -> Result<Timing> {
    let (step, count) = match name {
        "mul" => (Step::Mul, 512),
        "square" => (Step::Square, 512),
        "invert" => (Step::InvertAdd, 8),
        _ => bail!("only mul, square and invert have a chain"),
    };
    let (gpu, residues) = (&bench.gpu, Residues::new(field.modulus().get()));
    let n = if bench.timed { gpu.properties().multiprocessors as usize * 16_384 } else { 40 };
    let (x, y, mut output) = (a.upload(bench, n)?, b.upload(bench, n)?, bench.poisoned::<U256>(n)?);
    let (x, y) = (gpu.field_elements(field, &x)?, gpu.field_elements(field, &y)?);
    let mut timing = bench.time(case, |_| {
        gpu.field_iterate_into(field, step, count, x, y, output.view_mut().cast()?)
    })?;
    check(bench, &output, |i| {
        let (a, b, p) = (a.at(i), b.at(i), &residues.p);
        match step {
            Step::Mul => residues.apply("mul", a, residues.apply("pow", b, count.into())),
            Step::Square => residues.raw(&residues.value(a).modpow(&(big(U256::ONE) << count), p)),
            Step::InvertAdd => {
                (0..count).fold(a, |a, _| residues.apply("add", residues.apply(name, a, b), b))
            }
        }
    })?;
    timing.us *= f64::from(1 << 24) / (n as f64 * f64::from(count));
    Ok(timing)
}
