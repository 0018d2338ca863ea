//! Classifies a photograph, and times the network.

#[path = "../../tour/photograph.rs"]
mod photograph;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use image::imageops::FilterType;
use photograph::{SIDE, middle, planes};
use resnet::{Network, Weights};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use warpsmith::Gpu;
use warpsmith::conv::Options;

/// Classifies a photograph with timm's ResNet-18, -34, -50 or deeper
#[derive(Parser)]
struct Arguments {
    /// The model's safetensors file
    weights: PathBuf,
    /// A JPEG or PNG file
    photograph: PathBuf,
    /// Classifies this many copies at once
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    batch: u16,
    /// Runs again without this share of each block's weights, and compares the layers' times
    #[arg(long, value_name = "SHARE")]
    prune: Option<f64>,
    /// Lets convolutions round their factors to TF32
    #[arg(long)]
    tf32: bool,
    /// Writes the images and the logits to a safetensors file, for compare.py
    #[arg(long, value_name = "FILE")]
    dump: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Arguments { weights, photograph, batch, prune, tf32, dump } = Arguments::parse();
    ensure!(
        prune.is_none_or(|share| (0.0..=1.0).contains(&share)),
        "--prune takes a share from 0 to 1"
    );
    let unusable = || format!("cannot use the weights in {}", weights.display());
    let file = fs::read(&weights).with_context(unusable)?;
    let (weights, batch) = (Weights::new(&file).with_context(unusable)?, usize::from(batch));
    let square = middle(&photograph)?.resize_exact(256, 256, FilterType::CatmullRom);
    let images = planes(square.crop_imm(16, 16, SIDE as u32, SIDE as u32)).repeat(batch);
    let (gpu, options) =
        (Gpu::from_env()?, if tf32 { Options::new().tf32() } else { Options::new() });
    println!("{}, batch {batch}", gpu.properties().name);

    let plan =
        |share| Network::new(&gpu, &weights, &images, SIDE, options, share).with_context(unusable);
    let mut network = plan(0.0)?;
    let logits = classify(&gpu, &mut network, batch)?;
    if let Some(path) = dump {
        let view = |sides, values| {
            TensorView::new(Dtype::F32, sides, bytemuck::cast_slice::<f32, u8>(values))
        };
        let images = view(vec![batch, 3, SIDE, SIDE], &images)?;
        let logits = view(vec![batch, logits.len() / batch], &logits)?;
        safetensors::serialize_to_file([("images", images), ("logits", logits)], None, &path)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if let Some(share) = prune {
        println!(
            "\nPruned by {share}. Pruning without retraining costs accuracy: expect other answers."
        );
        let mut pruned = plan(share)?;
        classify(&gpu, &mut pruned, batch)?;
        if !gpu.properties().emulated {
            compare_layers(&gpu, &mut network, &mut pruned)?;
        }
    }
    Ok(())
}

/// Prints the five likeliest classes and, on a GPU, the network's time. Returns the logits.
fn classify(gpu: &Gpu, network: &mut Network, batch: usize) -> Result<Vec<f32>> {
    let logits = network.logits()?;
    let mut classes: Vec<_> = logits[..logits.len() / batch].iter().enumerate().collect();
    classes.sort_by(|a, b| b.1.total_cmp(a.1));
    let weight = |logit: &f32| (logit - classes[0].1).exp();
    let total: f32 = classes.iter().map(|class| weight(class.1)).sum();
    for &(class, logit) in classes.iter().take(5) {
        println!("ImageNet class {class:3}: {:5.1}%", 100.0 * weight(logit) / total);
    }
    if !gpu.properties().emulated {
        println!("{:.3} ms", microseconds(gpu, || network.run())? / 1e3);
    }
    Ok(logits)
}

fn compare_layers(gpu: &Gpu, whole: &mut Network, pruned: &mut Network) -> Result<()> {
    println!("\n{:24}{:>10}{:>10}{:>10}  method", "layer", "whole us", "pruned us", "saved us");
    let steps: Vec<_> = pruned.steps().map(|(name, method)| (name.to_owned(), method)).collect();
    for (i, (name, method)) in steps.into_iter().enumerate() {
        let (before, after) =
            (microseconds(gpu, || whole.step(i))?, microseconds(gpu, || pruned.step(i))?);
        let method = method.map_or(String::new(), |method| format!("{method:?}"));
        println!("{name:24}{before:10.1}{after:10.1}{:10.1}  {method}", before - after);
    }
    Ok(())
}

/// The median time of `work`, replayed as a CUDA graph.
fn microseconds(gpu: &Gpu, mut work: impl FnMut() -> warpsmith::Result<()>) -> Result<f64> {
    const CALLS: usize = 8;
    // SAFETY: there is one thread, `work` only queues, and what it borrows outlives the graph.
    let graph = unsafe { gpu.capture(|| (0..CALLS).try_for_each(|_| work())) }?;
    let mut times = (0..5).map(|_| gpu.time(|| graph.launch())).collect::<Result<Vec<_>, _>>()?;
    times.sort();
    Ok(times[2].as_secs_f64() * 1e6 / CALLS as f64)
}
