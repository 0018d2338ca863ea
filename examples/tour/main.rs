//! Runs every family of kernels, checks each result against the CPU, and draws a layer's feature maps.
//!
//! ```sh
//! cargo run --release --example tour
//! cargo run --release --example tour -- --weights model.safetensors --image photo.jpg
//! ```

mod model;
mod photograph;
mod pictures;
mod stops;
mod table;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use model::Model;
use table::Table;
use warpsmith::Gpu;

/// A tour of warpsmith, on a GPU if there is one and on the emulator otherwise
#[derive(Parser)]
struct Options {
    /// An image model, such as timm's resnet18.a1_in1k. Without it, a bank of edge filters stands in
    #[arg(long, value_name = "SAFETENSORS")]
    weights: Option<PathBuf>,
    /// A JPEG or PNG photograph. Without it, a drawn pattern stands in
    #[arg(long, value_name = "PHOTO")]
    image: Option<PathBuf>,
    /// The share of the first convolution's weights to set to zero
    #[arg(long, default_value_t = 0.8, value_parser = share)]
    prune: f64,
    /// Where to write the feature maps, as a PNG
    #[arg(long, default_value = "feature-maps.png", value_name = "FILE")]
    output: PathBuf,
}

fn share(text: &str) -> Result<f64> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).context("it must be from 0 to 1")
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut model = options.weights.as_deref().map_or_else(|| Ok(Model::edges()), Model::load)?;
    let photo = options.image.as_deref().map_or_else(|| Ok(pictures::pattern()), pictures::load)?;
    let gpu = Gpu::from_env()?;
    let len = if gpu.properties().emulated { 1 << 16 } else { 1 << 24 };

    let mut table = Table::start(&gpu);
    stops::collectives(&mut table, len)?;
    let norm = stops::reductions(&mut table, len, &model.weights)?;
    stops::big_integers(&mut table, len)?;
    model.first.prune(options.prune);
    let (shape, features) = stops::convolution(&mut table, &model.first, &photo)?;
    table.finish()?;

    pictures::save_maps(&features, shape.output(), &options.output)?;
    let (layer, kept) =
        (&model.first, model.first.values.iter().filter(|&&weight| weight != 0.0).count());
    println!("\nThe model's {} weights have the norm {norm}.", model.weights.len());
    println!("Pruning left {kept} of the {} weights of {}.", layer.values.len(), layer.name);
    println!("Its {} feature maps are in {}.", shape.filters, options.output.display());
    Ok(())
}
