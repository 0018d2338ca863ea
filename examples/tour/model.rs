//! An image model's weights, from a safetensors file or made up.

use std::f32::consts::PI;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::pod_collect_to_vec;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use warpsmith::{bf16, f16};

pub struct Model {
    /// All that it learnt.
    pub weights: Vec<f32>,
    /// The convolution that reads the picture.
    pub first: Layer,
}

/// Filters over three colours.
pub struct Layer {
    pub name: String,
    /// The number of filters, and their height and width.
    pub size: [usize; 3],
    pub values: Vec<f32>,
}

impl Model {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || Self::parse(&fs::read(path)?);
        read().with_context(|| format!("cannot use the weights in {}", path.display()))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let file = SafeTensors::deserialize(bytes)
            .context("it is cut short, or is no safetensors file")?;
        let mut tensors = file.tensors();
        // Batch normalisation's running statistics are stored with the weights, but are not learnt.
        tensors
            .retain(|(name, _)| !name.ends_with("running_mean") && !name.ends_with("running_var"));
        tensors.sort_by(|a, b| a.0.cmp(&b.0));

        let (mut weights, mut first) = (Vec::new(), None);
        for (name, tensor) in tensors {
            let values = floats(&tensor).with_context(|| format!("in {name}"))?;
            weights.extend(&values);
            if let (None, &[filters, 3, r, s], false) = (&first, tensor.shape(), values.is_empty())
            {
                first = Some(Layer { name, size: [filters, r, s], values });
            }
        }
        Ok(Self { weights, first: first.context("it has no convolution over three colours")? })
    }

    /// Sixteen Gabor filters: edges and lines in eight directions.
    pub fn edges() -> Self {
        let weight = |i: usize| {
            let (filter, [y, x]) = (i / (3 * 49), [i / 7 % 7, i % 7].map(|at| at as f32 - 3.0));
            let (sin, cos) = (filter as f32 * PI / 8.0).sin_cos();
            let phase = if filter < 8 { 0.0 } else { PI / 2.0 };
            (1.2 * (x * cos + y * sin) + phase).sin() * (-(x * x + y * y) / 8.0).exp()
        };
        let values: Vec<_> = (0..16 * 3 * 49).map(weight).collect();
        let first =
            Layer { name: "the edge filters".into(), size: [16, 7, 7], values: values.clone() };
        Self { weights: values, first }
    }
}

/// A tensor's weights. One of 64-bit integers or of booleans holds counters or masks, and has none.
fn floats(tensor: &TensorView) -> Result<Vec<f32>> {
    let data = tensor.data();
    let values: Vec<f32> = match tensor.dtype() {
        Dtype::F32 => pod_collect_to_vec(data),
        Dtype::F16 => pod_collect_to_vec(data).into_iter().map(f16::to_f32).collect(),
        Dtype::BF16 => pod_collect_to_vec(data).into_iter().map(bf16::to_f32).collect(),
        Dtype::F64 => pod_collect_to_vec(data).into_iter().map(|value: f64| value as f32).collect(),
        Dtype::I64 | Dtype::I32 | Dtype::BOOL => Vec::new(),
        other => bail!("weights are {other}, and must be F16, BF16, F32 or F64"),
    };
    ensure!(values.iter().all(|value| value.is_finite()), "a weight is infinite or NaN");
    Ok(values)
}

impl Layer {
    /// Sets the smallest `share` of the weights to zero.
    pub fn prune(&mut self, share: f64) {
        let mut order: Vec<_> = (0..self.values.len()).collect();
        order.sort_by(|&a, &b| self.values[a].abs().total_cmp(&self.values[b].abs()));
        for &i in &order[..(share * order.len() as f64).round() as usize] {
            self.values[i] = 0.0;
        }
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::cast_slice;

    use super::*;

    fn file(tensors: &[(&str, Dtype, &[usize], &[u8])]) -> Vec<u8> {
        let view = |&(name, dtype, shape, data): &(&str, _, &[usize], _)| {
            (name.to_owned(), TensorView::new(dtype, shape.to_vec(), data).unwrap())
        };
        safetensors::serialize(tensors.iter().map(view), None).unwrap()
    }

    #[test]
    fn weights_of_any_float_type_count_and_statistics_do_not() {
        let model = Model::parse(&file(&[
            ("bn.num_batches_tracked", Dtype::I64, &[], cast_slice(&[9_i64])),
            ("bn.running_var", Dtype::F32, &[1], cast_slice(&[100_f32])),
            ("bn.weight", Dtype::F64, &[1], cast_slice(&[4_f64])),
            ("stem", Dtype::BF16, &[1, 3, 1, 1], cast_slice(&[1.0, -3.0, 2.0].map(bf16::from_f32))),
        ]));
        let Model { weights, mut first } = model.unwrap();
        assert_eq!(weights, [4.0, 1.0, -3.0, 2.0]);
        first.prune(0.6);
        assert_eq!(
            (first.name.as_str(), first.size, first.values),
            ("stem", [1, 1, 1], vec![0.0, -3.0, 0.0])
        );
    }

    #[test]
    fn a_missing_cut_or_wrong_file_is_named_with_the_cause() {
        let whole = file(&[("stem", Dtype::F32, &[1, 3, 1, 1], cast_slice(&[1_f32; 3]))]);
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.safetensors");
        for (bytes, cause) in [
            (None, "os error 2"),
            (Some(whole[..whole.len() - 1].to_vec()), "cut short"),
            (Some(b"version 1 of something else".to_vec()), "no safetensors file"),
            (Some(file(&[("words", Dtype::F32, &[1], &[0; 4])])), "no convolution"),
            (Some(file(&[("stem", Dtype::I8, &[1, 3, 1, 1], &[0; 3])])), "in stem: weights are I8"),
            (Some(file(&[("stem", Dtype::F32, &[1], &[0xFF; 4])])), "NaN"),
        ] {
            bytes.inspect(|bytes| fs::write(&path, bytes).unwrap());
            let message = format!("{:#}", Model::load(&path).err().unwrap());
            assert!(message.contains("model.safetensors") && message.contains(cause), "{message}");
        }
    }
}
