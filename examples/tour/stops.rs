//! One stop for each family. The CPU's answers come from the test suite's plain references.

#[path = "../../tests/bigint/reference.rs"]
mod bigint;
#[path = "../../tests/collective/reference.rs"]
mod collective;
#[path = "../../tests/conv/reference.rs"]
mod conv;

use anyhow::Result;
use approx::relative_eq;
use fastrand::Rng;
use warpsmith::bigint::{Bn254Fr, Field};
use warpsmith::conv::{Geometry, Shape};
use warpsmith::{Pod, U256};

use crate::model::Layer;
use crate::photograph::SIDE;
use crate::table::{Row, Table};

/// A row for a call that reads `input` and writes `output_len` elements.
fn row<T>(call: &'static str, input: &[T], what: &str, output_len: usize) -> Row {
    Row {
        call,
        input: format!("{} {what}", input.len()),
        input_bytes: size_of_val(input),
        output_len,
    }
}

fn noise<T: Pod>(len: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    Rng::with_seed(7).fill(bytemuck::cast_slice_mut(&mut values));
    values
}

pub fn collectives(table: &mut Table, len: usize) -> Result<()> {
    let (gpu, values) = (table.gpu, noise::<i32>(len));
    let flags: Vec<_> = values.iter().map(|value| u8::from(value % 300 == 0)).collect();
    let (input, votes) = (gpu.upload(&values)?, gpu.upload(&flags)?);
    table.run(
        row("butterfly_max", &values, "i32", len),
        |peaks| gpu.butterfly_max_into(&input, peaks),
        |peaks| peaks == collective::butterfly_max(&values),
    )?;
    table.run(
        row("block_reverse", &values, "i32, in blocks of 256", len),
        |reversed| gpu.block_reverse_into(&input, 256, reversed),
        |reversed| reversed == collective::block_reverse(&values, 256),
    )?;
    table.run(
        row("block_votes", &flags, "flags, in blocks of 256", len / 256),
        |tallies| gpu.block_votes_into(&votes, 256, tallies),
        |tallies| tallies == collective::block_votes(&flags, 256),
    )?;
    Ok(())
}

/// Returns the norm of `weights`.
pub fn reductions(table: &mut Table, len: usize, weights: &[f32]) -> Result<f32> {
    let squares = |values: &[f32]| values.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>();
    let (gpu, mut values) = (table.gpu, conv::random(&mut Rng::with_seed(7), 4 * len, 0.0));
    let mut input = gpu.upload(&values)?;
    table.run(
        row("sum_squares", &values, "f32", 1),
        |sum| gpu.sum_squares_into(&input, sum),
        |sum| relative_eq!(sum[0], squares(&values) as f32),
    )?;

    // Every value meets its negative, so what is left is one that rounding would have lost.
    let (front, back) = values.split_at_mut(2 * len);
    back.iter_mut().zip(&*front).for_each(|(back, front)| *back = -front);
    (front[0], back[0]) = (1e-30, 0.0);
    gpu.upload_to(&values, &mut input)?;
    table.run(
        row("exact_sum", &values, "f32 that all but cancel", 1),
        |sum| gpu.exact_sum_into(&input, sum),
        |sum| sum == [1e-30],
    )?;

    let input = gpu.upload(weights)?;
    let norm = table.run(
        row("norm", weights, "weights of the model", 1),
        |norm| gpu.norm_into(&input, norm),
        |norm| relative_eq!(norm[0], squares(weights).sqrt() as f32),
    )?;
    Ok(gpu.download(&norm)?[0])
}

pub fn big_integers(table: &mut Table, len: usize) -> Result<()> {
    let (gpu, numbers) = (table.gpu, noise::<U256>(len / 2));
    let (left, right) = numbers.split_at(len / 4);
    let (a, b) = (gpu.upload(left)?, gpu.upload(right)?);
    table.run(
        row("u256_add", &numbers, "U256, in pairs", left.len()),
        |sums| gpu.u256_add_into(&a, &b, sums),
        |sums| sums.iter().copied().eq(left.iter().zip(right).map(|(&a, &b)| bigint::add(a, b))),
    )?;

    let (mut x, mut y) = (gpu.zeros(left.len())?, gpu.zeros(left.len())?);
    gpu.to_montgomery_into(Bn254Fr, &a, &mut x)?;
    gpu.to_montgomery_into(Bn254Fr, &b, &mut y)?;
    let modulus = bigint::big(Bn254Fr.modulus().get());
    let product = |(&a, &b)| bigint::wrap(&(bigint::big(a) * bigint::big(b) % &modulus));
    table.run(
        row("field_mul", &numbers, "of BN254's Fr, in pairs", left.len()),
        |products| gpu.field_mul_into(Bn254Fr, &x, &y, products),
        |products| {
            products.iter().map(|&it| Bn254Fr.to_u256(it)).eq(left.iter().zip(right).map(product))
        },
    )?;
    Ok(())
}

/// Runs `layer` on `photo` with a stride of two, and returns its shape and its output.
pub fn convolution(table: &mut Table, layer: &Layer, photo: &[f32]) -> Result<(Shape, Vec<f32>)> {
    let (gpu, [filters, r, s]) = (table.gpu, layer.size);
    let shape = Geometry::new([1, 3, SIDE, SIDE], layer.size)
        .stride([2, 2])
        .padding([r / 2, s / 2])
        .check()?;
    let filter = conv::HostCsr::from_dense(shape.filter_size(), &layer.values);
    let expected = conv::conv2d(&shape, photo, &filter);
    let is_output = |values: &[f32]| conv::compare(values, &expected).is_ok();
    let (pixels, filter) = (gpu.upload(photo)?, filter.upload(gpu)?);

    let highlights: Vec<_> =
        photo.iter().map(|&value| if value > 1.0 { value } else { 0.0 }).collect();
    let stored = conv::HostCsr::from_dense(shape.input_size(), &highlights);
    let sparse = stored.upload(gpu)?;
    table.run(
        row("im2col_csr", &stored.values, "bright pixels", shape.matrix_len()),
        |matrix| gpu.im2col_csr_into(&shape, &sparse, matrix),
        |matrix| matrix == conv::im2col(&shape, &highlights),
    )?;
    let lowered = conv::im2col(&shape, photo);
    let matrix = table.run(
        row("im2col", photo, &format!("pixels, under {r}x{s}"), shape.matrix_len()),
        |matrix| gpu.im2col_into(&shape, &pixels, matrix),
        |matrix| matrix == lowered,
    )?;
    // For one image, the product already has the output's layout.
    let product = table.run(
        row("filter_product", &lowered, &format!("entries, {filters} filters"), shape.output_len()),
        |product| gpu.filter_product_into(&shape, &filter, &matrix, product),
        is_output,
    )?;
    table.run(
        row("reorg", &gpu.download(&product)?, "outputs", shape.output_len()),
        |features| gpu.reorg_into(&shape, &product, features),
        is_output,
    )?;

    // A plan does those three steps in one kernel, and never writes the matrix.
    let plan = gpu.conv2d(&shape, &filter)?;
    let features = table.run(
        row("conv2d", photo, &format!("pixels, {filters} filters"), shape.output_len()),
        |features| plan.forward(&pixels, features),
        is_output,
    )?;
    Ok((shape, gpu.download(&features)?))
}
