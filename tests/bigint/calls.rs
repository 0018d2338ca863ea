//! The queued element-wise calls by name, for the tests and the benchmarks.

use warpsmith::bigint::{Field, Fp, Operand};
use warpsmith::{Gpu, Result, U256, ViewMut};

/// The calls `u256_<name>` that give one `U256`, and how many inputs each reads.
pub const INTEGER: &[(&str, usize)] = &[
    ("add", 2),
    ("sub", 2),
    ("mul", 2),
    ("square", 1),
    ("div", 2),
    ("rem", 2),
    ("pow", 2),
    ("shl", 2),
    ("shr", 2),
    ("and", 2),
    ("or", 2),
    ("xor", 2),
    ("signed_div", 2),
    ("signed_rem", 2),
    ("signed_shr", 2),
    ("add_mod", 3),
    ("mul_mod", 3),
    ("pow_mod", 3),
];

/// The same for `field_<name>`.
pub const FIELD: &[(&str, usize)] =
    &[("add", 2), ("sub", 2), ("neg", 1), ("mul", 2), ("square", 1), ("pow", 2), ("invert", 1)];

pub fn integer(
    gpu: &Gpu,
    name: &str,
    [a, b, c]: [Operand<U256>; 3],
    out: ViewMut<U256>,
) -> Result<()> {
    match name {
        "add" => gpu.u256_add_into(a, b, out),
        "sub" => gpu.u256_sub_into(a, b, out),
        "mul" => gpu.u256_mul_into(a, b, out),
        "square" => gpu.u256_square_into(a, out),
        "div" => gpu.u256_div_into(a, b, out),
        "rem" => gpu.u256_rem_into(a, b, out),
        "pow" => gpu.u256_pow_into(a, b, out),
        "shl" => gpu.u256_shl_into(a, b, out),
        "shr" => gpu.u256_shr_into(a, b, out),
        "and" => gpu.u256_and_into(a, b, out),
        "or" => gpu.u256_or_into(a, b, out),
        "xor" => gpu.u256_xor_into(a, b, out),
        "signed_div" => gpu.u256_signed_div_into(a, b, out),
        "signed_rem" => gpu.u256_signed_rem_into(a, b, out),
        "signed_shr" => gpu.u256_signed_shr_into(a, b, out),
        "add_mod" => gpu.u256_add_mod_into(a, b, c, out),
        "mul_mod" => gpu.u256_mul_mod_into(a, b, c, out),
        "pow_mod" => gpu.u256_pow_mod_into(a, b, c, out),
        _ => panic!("no operation `{name}`"),
    }
}

/// Elements come and go as their Montgomery forms. An exponent is a plain number.
pub fn field<F: Field>(
    (gpu, field): (&Gpu, F),
    name: &str,
    [a, exponent]: [Operand<U256>; 2],
    out: ViewMut<U256>,
) -> Result<()> {
    let (a, b, out) = (elements(a)?, elements(exponent)?, out.cast()?);
    match name {
        "add" => gpu.field_add_into(field, a, b, out),
        "sub" => gpu.field_sub_into(field, a, b, out),
        "neg" => gpu.field_neg_into(field, a, out),
        "mul" => gpu.field_mul_into(field, a, b, out),
        "square" => gpu.field_square_into(field, a, out),
        "pow" => gpu.field_pow_into(field, a, exponent, out),
        "invert" => gpu.field_invert_into(field, a, out),
        _ => panic!("no operation `{name}`"),
    }
}

pub fn elements<F: Field>(raw: Operand<U256>) -> Result<Operand<Fp<F>>> {
    Ok(match raw {
        Operand::Each(view) => Operand::Each(view.cast()?),
        Operand::Scalar(raw) => Operand::Scalar(Fp::from_raw(raw)),
        Operand::InPlace => Operand::InPlace,
    })
}
