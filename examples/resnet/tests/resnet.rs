//! A tiny ResNet with both kinds of block, against nested loops that keep batch norm apart.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use image::{Rgb, RgbImage};
use resnet::{Network, Weights};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use warpsmith::Gpu;
use warpsmith::conv::Options;

/// Square planes of one image.
type Planes = Vec<Vec<Vec<f32>>>;

/// Makes up each layer's parameters as it applies them.
struct Model {
    rng: fastrand::Rng,
    tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

impl Model {
    fn tensor(&mut self, name: String, sides: &[usize], least: f32) -> Vec<f32> {
        let values: Vec<_> = (0..sides.iter().product()).map(|_| least + self.rng.f32()).collect();
        self.tensors.insert(name, (sides.to_vec(), values.clone()));
        values
    }

    fn convolve(
        &mut self,
        [name, norm]: [&str; 2],
        input: &Planes,
        [k, r, stride]: [usize; 3],
    ) -> Planes {
        let filter = self.tensor(format!("{name}.weight"), &[k, input.len(), r, r], -0.5);
        let [gain, bias, mean, variance] =
            [("weight", 0.5), ("bias", 0.0), ("running_mean", -0.5), ("running_var", 0.5)]
                .map(|(part, least)| self.tensor(format!("{norm}.{part}"), &[k], least));
        planes(k, input[0].len().div_ceil(stride), |k, y, x| {
            let pixels = input.iter().flat_map(|plane| window(plane, r, stride * y, stride * x));
            let products = pixels
                .zip(&filter[k * input.len() * r * r..])
                .map(|(pixel, weight)| pixel.unwrap_or(0.0) * weight);
            (products.sum::<f32>() - mean[k]) / (variance[k] + 1e-5).sqrt() * gain[k] + bias[k]
        })
    }

    fn block(
        &mut self,
        name: &str,
        input: &Planes,
        layers: &[[usize; 3]],
        shortcut: &Planes,
    ) -> Planes {
        let mut output = input.clone();
        for (i, &layer) in (1..).zip(layers) {
            output = self.convolve(
                [&format!("{name}.conv{i}"), &format!("{name}.bn{i}")],
                &output,
                layer,
            );
            let added = |k: usize, y: usize, x: usize| {
                if i == layers.len() { shortcut[k][y][x] } else { 0.0 }
            };
            output = planes(layer[0], output[0].len(), |k, y, x| {
                (output[k][y][x] + added(k, y, x)).max(0.0)
            });
        }
        output
    }

    fn logits(&mut self, image: &Planes) -> Vec<f32> {
        let stem = self.convolve(["conv1", "bn1"], image, [4, 7, 2]);
        let pooled =
            planes(4, 5, |k, y, x| window(&stem[k], 3, 2 * y, 2 * x).flatten().fold(0.0, f32::max));
        let first = self.block("layer1.0", &pooled, &[[4, 3, 1], [4, 3, 1]], &pooled);
        let shortcut =
            self.convolve(["layer2.0.downsample.0", "layer2.0.downsample.1"], &first, [8, 1, 2]);
        let second = self.block("layer2.0", &first, &[[2, 1, 1], [2, 3, 2], [8, 1, 1]], &shortcut);
        let means: Vec<_> =
            second.iter().map(|plane| plane.concat().iter().sum::<f32>() / 9.0).collect();
        let (weights, bias) = (
            self.tensor("fc.weight".into(), &[5, 8], -0.5),
            self.tensor("fc.bias".into(), &[5], 0.0),
        );
        (0..5)
            .map(|k| (0..8).map(|c| weights[8 * k + c] * means[c]).sum::<f32>() + bias[k])
            .collect()
    }

    fn file(&self) -> Vec<u8> {
        let views = self.tensors.iter().map(|(name, (sides, values))| {
            (
                name,
                TensorView::new(Dtype::F32, sides.clone(), bytemuck::cast_slice(values)).unwrap(),
            )
        });
        safetensors::serialize(views, None).unwrap()
    }
}

fn planes(count: usize, side: usize, value: impl Fn(usize, usize, usize) -> f32) -> Planes {
    (0..count)
        .map(|k| (0..side).map(|y| (0..side).map(|x| value(k, y, x)).collect()).collect())
        .collect()
}

/// The `r` by `r` pixels around one, with `None` past the edges.
fn window(plane: &[Vec<f32>], r: usize, y: usize, x: usize) -> impl Iterator<Item = Option<f32>> {
    let near = move |centre: usize, tap: usize| (centre + tap).checked_sub(r / 2);
    (0..r * r).map(move |tap| plane.get(near(y, tap / r)?)?.get(near(x, tap % r)?).copied())
}

fn example() -> (Model, Vec<f32>, Vec<f32>) {
    let mut model = Model { rng: fastrand::Rng::with_seed(1), tensors: BTreeMap::new() };
    let image = planes(3, 18, |c, y, x| ((31 * c + 7 * y + x * x) as f32).sin());
    let logits = model.logits(&image);
    (model, image.concat().concat(), logits)
}

fn run(model: &Model, images: &[f32], prune: f64) -> anyhow::Result<Vec<f32>> {
    let (gpu, file) = (Gpu::from_env()?, model.file());
    Ok(Network::new(&gpu, &Weights::new(&file)?, images, 18, Options::new(), prune)?.logits()?)
}

#[test]
fn logits_match_nested_loops() {
    let (model, image, logits) = example();
    let found = run(&model, &image.repeat(2), 0.0).unwrap();
    assert_eq!(found.len(), 10);
    for (found, expected) in found.iter().zip(logits.repeat(2)) {
        assert!((found - expected).abs() < 1e-4, "{found} is not {expected}");
    }
}

#[test]
fn pruning_everything_leaves_logits_that_ignore_the_image() {
    let (model, image, _) = example();
    let found = run(&model, &[vec![0.0; image.len()], image].concat(), 1.0).unwrap();
    assert_eq!(found[..5], found[5..]);
}

#[test]
fn any_missing_tensor_is_named() {
    let (mut model, image, _) = example();
    for (name, tensor) in model.tensors.clone() {
        model.tensors.remove(&name);
        let message = run(&model, &image, 0.0).unwrap_err().to_string();
        // Without its third filter a bottleneck passes for a basic block, until the shapes disagree.
        let wanted = if name == "layer2.0.conv3.weight" { "layer2.0" } else { &name };
        assert!(message.contains(wanted), "{name}: {message}");
        model.tensors.insert(name, tensor);
    }
}

#[test]
fn another_architecture_is_refused() {
    let (mut model, image, _) = example();
    model.tensor("layer1.0.se.fc1.weight".into(), &[2, 4, 1, 1], 0.0);
    assert!(run(&model, &image, 0.0).unwrap_err().to_string().contains("layer1.0.se.fc1.weight"));
}

#[test]
fn a_missing_cut_or_wrong_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let [weights, photograph] = ["net.safetensors", "cat.jpg"].map(|name| folder.path().join(name));
    let refused = |name: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_resnet"));
        let output = command.args([&weights, &photograph]).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(name), "{message}");
    };
    let mut model = example().0;
    RgbImage::from_fn(300, 200, |x, y| Rgb([9, (x * y) as u8, 0])).save(&photograph).unwrap();
    let (file, jpeg) = (model.file(), fs::read(&photograph).unwrap());

    refused("net.safetensors");
    model.tensors.remove("conv1.weight");
    for wrong in [&file[..file.len() / 2], &jpeg, &model.file()] {
        fs::write(&weights, wrong).unwrap();
        refused("net.safetensors");
    }
    fs::write(&weights, &file).unwrap();
    for wrong in [&jpeg[..jpeg.len() / 2], &jpeg[..jpeg.len() - 100], &[], &file] {
        fs::write(&photograph, wrong).unwrap();
        refused("cat.jpg");
    }
    fs::remove_file(&photograph).unwrap();
    refused("cat.jpg");
}
