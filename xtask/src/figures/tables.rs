//! The tables of the default cases.

use anyhow::{Context, Result};

use super::Row;

/// The README's cases, and what it calls them.
const HEADLINES: [(&str, &str); 8] = [
    ("sum/f32/n=2^28", "sum of 2^28 `f32`, at the memory's limit"),
    ("exact_sum/f32/n=2^24", "exact sum of 2^24 `f32`"),
    ("segment_sum/f32/n=2^26/len=32", "sums of 2^21 segments of 32"),
    ("u256_div_rem/n=2^24/divisor_bits=224", "2^24 divisions of `U256` by 224 bits"),
    ("field_mul/secp256k1_fp/chain", "2^24 chained secp256k1 field products"),
    ("conv/f32/n32c256h14k256r3s1/zeros=90", "3x3 layer of 256 channels, batch 32, 90% zeros"),
    ("conv/f32/n32c256h14k256r3s1", "the same layer, dense"),
    ("conv/f16/n32c256h14k256r3s1", "the same layer, dense `f16`"),
];

const HEAD: &str = "| case | us | peer | its us | our speed over it |\n|---|--:|---|--:|--:|\n";

pub(super) fn headlines(rows: &[Row]) -> Result<String> {
    let line = |&(case, label): &(&str, &str)| {
        let row = rows.iter().find(|row| row.ours.case == case && row.peer.is_some());
        row.map(|row| line(label, row, 0)).with_context(|| format!("{case} lacks a time or a peer"))
    };
    Ok(HEAD.to_owned() + &HEADLINES.iter().map(line).collect::<Result<String>>()?)
}

pub(super) fn cases(rows: &[Row]) -> String {
    let line = |row: &Row| line(&format!("`{}`", row.ours.case), row, 2);
    HEAD.to_owned() + &rows.iter().map(line).collect::<String>()
}

fn line(label: &str, row: &Row, decimals: usize) -> String {
    let beside = match row.peer.zip(row.speed()) {
        Some((other, speed)) => {
            format!("{} | {:.decimals$} | {speed:.2} |", other.peer, other.us.0)
        }
        None => "| | |".to_owned(),
    };
    format!("| {label} | {:.decimals$} | {beside}\n", row.ours.us.0)
}
