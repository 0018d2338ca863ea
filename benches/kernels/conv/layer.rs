//! A layer's name, such as `n32c64h56k64r3s1`, and its random data.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use rayon::prelude::*;
use warpsmith::conv::{Geometry, Shape};

use super::reference::{self, Real};
use crate::Case;

/// The layer that the case's third part names.
///
/// Letters: batch `n`, channels `c`, height `h` (or `p`), width `w`, filters `k`, filter side `r`,
/// stride `s`, dilation `d` and groups `g`. By default `w` is `h`, `k` is `g`, and all else is 1.
/// Each side is padded by `d * (r / 2)`.
pub fn shape(case: &Case) -> Result<Shape> {
    let name = case.word(2, "a layer such as n32c64h56k64r3s1")?;
    let letters = name.matches(char::is_alphabetic);
    let mut numbers = name.split(char::is_alphabetic);
    ensure!(numbers.next() == Some(""), "the layer `{name}` must start with a letter");
    let mut sizes = std::collections::HashMap::new();
    for (letter, number) in letters.zip(numbers) {
        ensure!("nchpwkrsdg".contains(letter), "`{letter}` means nothing in a layer");
        let size: usize = number.parse().with_context(|| format!("`{letter}` lacks a number"))?;
        let key = if letter == "p" { "h" } else { letter };
        ensure!(sizes.insert(key, size).is_none(), "the layer gives `{key}` twice");
    }
    let size = |letter, otherwise| sizes.get(letter).copied().unwrap_or(otherwise);
    let [n, c, h, r, s, d, g] = ["n", "c", "h", "r", "s", "d", "g"].map(|letter| size(letter, 1));
    let geometry = Geometry::new([n, c, h, size("w", h)], [size("k", g), r, r]);
    Ok(geometry
        .stride([s; 2])
        .dilation([d; 2])
        .padding([d.saturating_mul(r / 2); 2])
        .groups(g)
        .check()?)
}

/// The share of zeros that `zeros=PERCENT` asks for, or none.
pub fn zeros(case: &Case) -> Result<f64> {
    let percent =
        case.text("zeros").map_or(Ok(0.0), str::parse::<f64>).context("`zeros=` is no number")?;
    ensure!((0.0..=100.0).contains(&percent), "`zeros=` is a percentage");
    Ok(percent / 100.0)
}

/// [`reference::random`], on all cores.
pub fn random<T: Real>(seed: u64, len: usize, zeros: f64) -> Vec<T> {
    let mut values = bytemuck::zeroed_vec(len);
    values.par_chunks_mut(1 << 16).enumerate().for_each(|(i, chunk)| {
        let mut rng = Rng::with_seed(seed << 32 | i as u64);
        chunk.copy_from_slice(&reference::random(&mut rng, chunk.len(), zeros));
    });
    values
}
