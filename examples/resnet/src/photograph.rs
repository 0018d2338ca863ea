//! A JPEG or PNG file, as the network's input.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result};
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::options::DecoderOptions;

/// The width and height that the network is given.
pub const SIDE: usize = 224;

/// The middle of the photograph, scaled and normalised as for ImageNet, as three planes.
pub fn pixels(path: &Path) -> Result<Vec<f32>> {
    let read = || upright(&fs::read(path)?).context("it is cut short, or is no JPEG or PNG file");
    let whole = read().with_context(|| format!("cannot use the photograph {}", path.display()))?;
    // Cropping comes first, or a long strip would be scaled to gigabytes.
    let (width, height) = (whole.width(), whole.height());
    let side = width.min(height);
    let square = whole.crop_imm((width - side) / 2, (height - side) / 2, side, side);
    let square = square.resize_exact(256, 256, FilterType::CatmullRom);
    let middle = square.crop_imm(16, 16, SIDE as u32, SIDE as u32).into_rgb32f();
    let (means, deviations) = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
    let plane = |c: usize| middle.pixels().map(move |pixel| (pixel[c] - means[c]) / deviations[c]);
    Ok((0..3).flat_map(plane).collect())
}

/// Decodes a file, and turns it as its camera says.
fn upright(file: &[u8]) -> Result<DynamicImage> {
    let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?;
    if image::guess_format(file)? == ImageFormat::Jpeg {
        // Only a strict decoder notices that a JPEG is cut short.
        let any_size = DecoderOptions::default().set_max_width(1 << 16).set_max_height(1 << 16);
        JpegDecoder::new_with_options(Cursor::new(file), any_size.set_strict_mode(true))
            .decode()?;
    }
    let (turn, mut photograph) = (decoder.orientation()?, DynamicImage::from_decoder(decoder)?);
    photograph.apply_orientation(turn);
    Ok(photograph)
}
