//! A ResNet's parameters, by timm's names, as filters and biases.

use anyhow::{Context, Result, bail, ensure};
use safetensors::{Dtype, SafeTensors};

/// What batch norm adds to a variance.
const EPSILON: f64 = 1e-5;

/// The tensors of a safetensors file.
pub struct Weights<'a>(SafeTensors<'a>);

/// A convolution, with the batch norm that follows it folded in.
pub(crate) struct Layer {
    /// `[K, C, R]`. Windows are square.
    pub size: [usize; 3],
    pub filter: Vec<f32>,
    pub bias: Vec<f32>,
}

impl<'a> Weights<'a> {
    /// Reads the file's header.
    pub fn new(file: &'a [u8]) -> Result<Self> {
        let tensors = SafeTensors::deserialize(file);
        Ok(Self(tensors.context("it is cut short, or is no safetensors file")?))
    }

    /// Whether any tensor belongs to `module`, a layer or a block.
    pub(crate) fn has(&self, module: &str) -> bool {
        self.0.names().iter().any(|name| name.starts_with(&format!("{module}.")))
    }

    /// The first tensor that belongs to none of `layers`.
    pub(crate) fn outside(&self, layers: &[String]) -> Option<&str> {
        let is_inside = |name: &str| {
            name.rsplit_once('.').is_some_and(|(layer, _)| layers.iter().any(|used| used == layer))
        };
        self.0.names().into_iter().filter(|name| !is_inside(name)).min()
    }

    /// The layer `name`, and the batch norm `norm`. Without one it is a linear layer, with a bias.
    pub(crate) fn layer(&self, name: &str, norm: Option<&str>) -> Result<Layer> {
        let (sides, mut filter) = self.tensor(name, "weight")?;
        let size @ [filters, ..] = match sides[..] {
            [k, c] if !filter.is_empty() => [k, c, 1],
            [k, c, r, s] if r == s && !filter.is_empty() => [k, c, r],
            _ => bail!("`{name}.weight` has the shape {sides:?}, which is no square filter"),
        };
        let vector = |layer, part| {
            let (_, values) = self.tensor(layer, part)?;
            ensure!(values.len() == filters, "`{layer}.{part}` must have {filters} values");
            Ok(values)
        };
        let mut bias = vector(norm.unwrap_or(name), "bias")?;
        if let Some(norm) = norm {
            let (gain, mean, variance) = (
                vector(norm, "weight")?,
                vector(norm, "running_mean")?,
                vector(norm, "running_var")?,
            );
            for (k, row) in filter.chunks_mut(size[1] * size[2] * size[2]).enumerate() {
                let scale = f64::from(gain[k]) / (f64::from(variance[k]) + EPSILON).sqrt();
                row.iter_mut().for_each(|weight| *weight = (f64::from(*weight) * scale) as f32);
                bias[k] -= (f64::from(mean[k]) * scale) as f32;
            }
        }
        Ok(Layer { size, filter, bias })
    }

    fn tensor(&self, layer: &str, part: &str) -> Result<(Vec<usize>, Vec<f32>)> {
        let name = format!("{layer}.{part}");
        let tensor = self.0.tensor(&name).with_context(|| format!("the weights lack `{name}`"))?;
        ensure!(tensor.dtype() == Dtype::F32, "`{name}` is {:?}, and must be F32", tensor.dtype());
        Ok((tensor.shape().to_vec(), bytemuck::pod_collect_to_vec(tensor.data())))
    }
}

impl Layer {
    /// Zeroes that `share` of the weights, the smallest first.
    pub fn prune(&mut self, share: f64) {
        let count = (share * self.filter.len() as f64) as usize;
        let mut sizes: Vec<_> = self.filter.iter().map(|weight| weight.abs()).collect();
        if count > 0 {
            let (_, &mut limit, _) = sizes.select_nth_unstable_by(count - 1, f32::total_cmp);
            self.filter
                .iter_mut()
                .filter(|weight| weight.abs() <= limit)
                .for_each(|weight| *weight = 0.0);
        }
    }
}
