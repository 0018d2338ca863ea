//! A layer's name, such as `n32c64h56k64r3s1`.

use anyhow::{Context, Result, ensure};
use warpsmith::conv::{Geometry, Shape};

use crate::Case;

/// The layer that the case's third part names.
///
/// Letters: batch `n`, channels `c`, height `h` (or `p`), width `w`, filters `k`, the window's height `r`
/// and width `t`, stride `s`, dilation `d` and groups `g`. By default `w` is `h`, `k` is `g`, `t` is `r`,
/// and all else is 1. Each side is padded by `d` times half the window.
pub fn shape(case: &Case) -> Result<Shape> {
    let name = case.word(2, "a layer such as n32c64h56k64r3s1")?;
    let letters = name.matches(char::is_alphabetic);
    let mut numbers = name.split(char::is_alphabetic);
    ensure!(numbers.next() == Some(""), "the layer `{name}` must start with a letter");
    let mut sizes = std::collections::HashMap::new();
    for (letter, number) in letters.zip(numbers) {
        ensure!("nchpwkrtsdg".contains(letter), "`{letter}` means nothing in a layer");
        let size: usize = number.parse().with_context(|| format!("`{letter}` lacks a number"))?;
        let key = if letter == "p" { "h" } else { letter };
        ensure!(sizes.insert(key, size).is_none(), "the layer gives `{key}` twice");
    }
    let size = |letter, otherwise| sizes.get(letter).copied().unwrap_or(otherwise);
    let [n, c, h, r, s, d, g] = ["n", "c", "h", "r", "s", "d", "g"].map(|letter| size(letter, 1));
    let t = size("t", r);
    let geometry = Geometry::new([n, c, h, size("w", h)], [size("k", g), r, t]);
    Ok(geometry
        .stride([s; 2])
        .dilation([d; 2])
        .padding([r, t].map(|side| d.saturating_mul(side / 2)))
        .groups(g)
        .check()?)
}

/// The share that `key=PERCENT` asks for, or none.
pub fn percent(case: &Case, key: &str) -> Result<f64> {
    let percent = case.text(key).map_or(Some(0.0), |text| text.parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
    Ok(percent.with_context(|| format!("`{key}=` is a percentage"))? / 100.0)
}
