//! A JPEG or PNG file, as the input of a model that was trained on ImageNet. examples/resnet uses it too.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::options::DecoderOptions;

/// The width and height that such models are trained on.
pub const SIDE: usize = 224;

/// The largest square in the middle of a photograph. Scale this: a long strip would grow to gigabytes.
pub fn middle(path: &Path) -> Result<DynamicImage> {
    let read = || upright(&fs::read(path)?).context("it is cut short, or is no JPEG or PNG file");
    let whole = read().with_context(|| format!("cannot use the photograph {}", path.display()))?;
    let (width, height) = (whole.width(), whole.height());
    let side = width.min(height);
    Ok(whole.crop_imm((width - side) / 2, (height - side) / 2, side, side))
}

/// Red, green and blue, each normalised by ImageNet's mean and deviation.
pub fn planes(picture: DynamicImage) -> Vec<f32> {
    let picture = picture.into_rgb32f();
    let (means, deviations) = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
    let plane = |c: usize| picture.pixels().map(move |pixel| (pixel[c] - means[c]) / deviations[c]);
    (0..3).flat_map(plane).collect()
}

/// Decodes a file, and turns it as its camera says.
fn upright(file: &[u8]) -> Result<DynamicImage> {
    let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?;
    if image::guess_format(file)? == ImageFormat::Jpeg {
        // `image` decodes leniently, and would paint the missing part of a cut file grey.
        let any_size = DecoderOptions::default().set_max_width(1 << 16).set_max_height(1 << 16);
        JpegDecoder::new_with_options(Cursor::new(file), any_size.set_strict_mode(true))
            .decode()?;
    }
    let (turn, mut photograph) = (decoder.orientation()?, DynamicImage::from_decoder(decoder)?);
    photograph.apply_orientation(turn);
    Ok(photograph)
}
