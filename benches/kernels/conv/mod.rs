//! Convolution and its pieces: `OPERATION/TYPE/...`. docs/lowering.md has the grammar.

mod array;
mod backward;
mod convert;
mod layer;
mod lowering;
mod plan;
#[path = "../../../tests/conv/reference.rs"]
mod reference;

use anyhow::{Result, bail};
use reference::Real;
use warpsmith::{bf16, f16};

use crate::{Bench, Case, Timing};

pub const DEFAULTS: &[&str] = &[
    "im2col/f32/n32c64h56r3s1",
    "im2col/f32/n32c128h28r3s1",
    "im2col/f32/n32c256h14r3s1",
    "im2col/f32/n32c512h7r3s1",
    "im2col/f32/n32c3h224r7s2",
    "im2col_csr/f32/n32c64h56r3s1/zeros=90",
    "csr_product/f32/n32c64h56k64r3s1/zeros=90",
    "csr_product/f32/n32c128h28k128r3s1/zeros=90",
    "csr_product/f32/n32c256h14k256r3s1/zeros=90",
    "csr_product/f32/n32c512h7k512r3s1/zeros=90",
    "reorg/f32/n32k64p56",
    "reorg/f32/n32k64p112",
    "col2im/f32/n32c64h56r3s1",
    "to_csr/f32/rows=8192/cols=8192/zeros=90",
    "to_dense/f32/rows=8192/cols=8192/zeros=90",
    "conv/f32/n32c64h56k64r3s1/zeros=90",
    "conv/f32/n32c128h28k128r3s1/zeros=90",
    "conv/f32/n32c256h14k256r3s1/zeros=90",
    "conv/f32/n32c512h7k512r3s1/zeros=90",
    "conv/f32/n32c1024h14k256r1s1/zeros=90",
    "conv/f32/n1c256h14k256r3s1/zeros=90",
    "conv/f32/n32c64h56k64r3s1/zeros=98",
    "conv/f32/n32c128h28k128r3s1/zeros=98",
    "conv/f32/n32c256h14k256r3s1/zeros=98",
    "conv/f32/n32c512h7k512r3s1/zeros=98",
    "conv/f64/n32c128h28k128r3s1/zeros=90",
    "conv/f32/n32c128h28k128r3s1/zeros=90/fused",
    "conv/f32/n32c128h56k128r3s2/zeros=90",
    "conv/f16/n32c128h28k128r3s1/zeros=90/method=direct",
    "conv/bf16/n32c128h28k128r3s1/zeros=90/method=direct",
    "conv_plan/f32/n32c512h7k512r3s1/zeros=90",
    "conv/f32/n32c64h56k64r3s1",
    "conv/f32/n32c128h28k128r3s1",
    "conv/f32/n32c256h14k256r3s1",
    "conv/f32/n32c512h7k512r3s1",
    "conv/f32/n32c256h56k64r1s1",
    "conv/f32/n32c3h224k64r7s2",
    "conv/f32/n1c256h14k256r3s1",
    "conv/f64/n32c128h28k128r3s1",
    "conv/f64/n32c512h7k512r3s1",
    "conv/f16/n32c128h28k128r3s1",
    "conv/f16/n32c256h14k256r3s1",
    "conv_backward_data/f32/n32c64h56k64r3s1",
    "conv_backward_data/f32/n32c256h14k256r3s1",
    "conv_backward_filter/f32/n32c64h56k64r3s1",
    "conv_backward_filter/f32/n32c256h14k256r3s1",
    "conv/f32/n32c256h14k256r3s1/tf32",
    "conv/bf16/n32c256h14k256r3s1",
    "conv/f32/n32c64h56k256r1s1/fused",
    "conv/f32/n32c128h56k128r3s1g128",
    "conv_backward_data/f32/n32c128h56k128r3s2",
    "conv_backward_data/f32/n32c128h56k128r3s2/zeros=90",
    "conv_backward_data/f32/n32c256h14k256r3s1/zeros=90",
    "conv_backward_values/f32/n32c256h14k256r3s1/zeros=90",
    "conv_backward_bias/f32/n32c64h56k64r3s1",
    // The plot of time against sparsity.
    "conv/f32/n32c128h28k128r3s1/zeros=0",
    "conv/f32/n32c128h28k128r3s1/zeros=50",
    "conv/f32/n32c128h28k128r3s1/zeros=70",
    "conv/f32/n32c128h28k128r3s1/zeros=80",
    "conv/f32/n32c128h28k128r3s1/zeros=85",
    "conv/f32/n32c128h28k128r3s1/zeros=95",
    "conv/f32/n32c128h28k128r3s1/zeros=99",
    "conv/f32/n32c128h28k128r3s1/zeros=0/method=direct",
    "conv/f32/n32c128h28k128r3s1/zeros=50/method=direct",
    "conv/f32/n32c128h28k128r3s1/zeros=70/method=direct",
    "conv/f32/n32c128h28k128r3s1/zeros=80/method=direct",
    "conv/f32/n32c128h28k128r3s1/zeros=85/method=direct",
    "conv/f32/n32c128h28k128r3s1/zeros=90/method=direct",
    "conv/f32/n32c128h28k128r3s1/zeros=99/method=direct",
];

type Run = fn(&Bench, &Case) -> Result<Timing>;

pub fn run(bench: &Bench, case: &Case) -> Result<Option<Timing>> {
    if operation::<f32>(case).is_none() {
        return Ok(None);
    }
    let run = match case.word(1, "an element type")? {
        "f32" => operation::<f32>(case),
        "f64" => operation::<f64>(case),
        "f16" => operation::<f16>(case),
        "bf16" => operation::<bf16>(case),
        other => bail!("`{other}` is none of f32, f64, f16 and bf16"),
    };
    run.map(|run| run(bench, case)).transpose()
}

fn operation<T: Real>(case: &Case) -> Option<Run> {
    Some(match case.operation() {
        "conv" => plan::forward::<T>,
        "conv_backward_data" => backward::data::<T>,
        "conv_backward_filter" | "conv_backward_values" => backward::filter::<T>,
        "conv_backward_bias" => backward::bias::<T>,
        "conv_plan" => plan::prepare::<T>,
        "conv_update" => plan::update::<T>,
        "im2col" => lowering::im2col::<T>,
        "im2col_csr" => lowering::im2col_csr::<T>,
        "csr_product" => lowering::csr_product::<T>,
        "col2im" => lowering::col2im::<T>,
        "to_csr" => convert::to_csr::<T>,
        "to_dense" => convert::to_dense::<T>,
        "csr" => convert::adopt::<T>,
        "count_nonzero_csr" => convert::count::<T>,
        "reorg" | "reorg_back" => lowering::reorg::<T>,
        _ => return None,
    })
}
