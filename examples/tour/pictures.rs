//! The picture that goes into the layer, and the feature maps that come out.

use std::path::Path;

use anyhow::{Context, Result};
use image::imageops::FilterType;
use image::{GrayImage, ImageFormat, Luma, Rgb, RgbImage};

use crate::photograph::{SIDE, middle, planes};

/// The middle of a photograph, as three planes.
pub fn load(path: &Path) -> Result<Vec<f32>> {
    Ok(planes(middle(path)?.resize_exact(SIDE as u32, SIDE as u32, FilterType::Triangle)))
}

/// Coloured rings on a chessboard, which have edges in every direction.
pub fn pattern() -> Vec<f32> {
    let picture = RgbImage::from_fn(SIDE as u32, SIDE as u32, |x, y| {
        match (x.abs_diff(112).pow(2) + y.abs_diff(112).pow(2)).isqrt() / 14 {
            0 | 2 | 4 => Rgb([250, 200, 40]),
            1 | 3 | 5 => Rgb([30, 60, 160]),
            _ => Rgb([if (x / 28 + y / 28) % 2 == 0 { 60 } else { 190 }; 3]),
        }
    });
    planes(picture.into())
}

/// Writes the maps side by side. In each, grey is zero, and black and white are three deviations.
pub fn save_maps(features: &[f32], [height, width]: [usize; 2], path: &Path) -> Result<()> {
    const GAP: usize = 2;
    let maps = features.chunks(height * width);
    let columns = (maps.len() as f64).sqrt().ceil() as usize;
    let (pitch_x, pitch_y) = (width + GAP, height + GAP);
    let mut sheet =
        GrayImage::new((columns * pitch_x) as u32, (maps.len().div_ceil(columns) * pitch_y) as u32);
    for (k, map) in maps.enumerate() {
        let deviation =
            (map.iter().map(|value| value * value).sum::<f32>() / map.len() as f32).sqrt();
        for (i, value) in map.iter().enumerate() {
            let (x, y) = (k % columns * pitch_x + i % width, k / columns * pitch_y + i / width);
            let shade = 128.0 + 128.0 * value / (3.0 * deviation).max(f32::MIN_POSITIVE);
            sheet.put_pixel(x as u32, y as u32, Luma([shade as u8]));
        }
    }
    sheet
        .save_with_format(path, ImageFormat::Png)
        .with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Cursor;

    use super::*;

    fn encoded(format: ImageFormat) -> Vec<u8> {
        let mut bytes = Cursor::new(Vec::new());
        let stripes = RgbImage::from_fn(300, 200, |x, y| Rgb([255, (x * y) as u8, 0]));
        stripes.write_to(&mut bytes, format).unwrap();
        bytes.into_inner()
    }

    #[test]
    fn a_picture_is_known_by_its_content_and_comes_in_planes() {
        let file = tempfile::NamedTempFile::with_suffix(".jpg").unwrap();
        fs::write(&file, encoded(ImageFormat::Png)).unwrap();
        let planes = load(file.path()).unwrap();
        assert_eq!(planes[..SIDE * SIDE], [(1.0 - 0.485) / 0.229; SIDE * SIDE]);
        assert_eq!(planes[2 * SIDE * SIDE..], [-0.406 / 0.225; SIDE * SIDE]);
    }

    #[test]
    fn a_missing_cut_or_wrong_file_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("photo.jpg");
        let refused = || assert!(load(&path).unwrap_err().to_string().contains("photo.jpg"));
        refused();
        for format in [ImageFormat::Jpeg, ImageFormat::Png] {
            let whole = encoded(format);
            for len in [0, 20, whole.len() / 2, whole.len() - 100] {
                fs::write(&path, &whole[..len]).unwrap();
                refused();
            }
            // Phones append a video, or a depth map.
            fs::write(&path, [&whole[..], b"and more"].concat()).unwrap();
            load(&path).unwrap();
        }
    }
}
