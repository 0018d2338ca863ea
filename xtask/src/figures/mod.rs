//! Makes the tables and charts of the README and the docs from the benchmarks' CSV.

mod charts;
mod sweep;
mod tables;

use std::fs;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// A time in microseconds, which is positive and finite.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Micros(f64);

impl TryFrom<f64> for Micros {
    type Error = String;

    fn try_from(us: f64) -> Result<Self, String> {
        if us > 0.0 && us.is_finite() { Ok(Self(us)) } else { Err(format!("{us} is not a time")) }
    }
}

#[derive(Deserialize)]
struct Time {
    case: String,
    /// Empty in our own results.
    #[serde(default)]
    peer: String,
    us: Micros,
}

/// Our time for a case, and that of the peer to beat.
struct Row<'a> {
    ours: &'a Time,
    peer: Option<&'a Time>,
}

impl Row<'_> {
    /// The peer's time over ours.
    fn speed(&self) -> Option<f64> {
        self.peer.map(|peer| peer.us.0 / self.ours.us.0)
    }
}

fn read<T: DeserializeOwned>(path: &str) -> Result<Vec<T>> {
    let file = csv::ReaderBuilder::new().trim(csv::Trim::All).from_path(path);
    let rows: Vec<T> =
        file.and_then(|file| file.into_deserialize().collect()).context(path.to_owned())?;
    ensure!(!rows.is_empty(), "{path} has no rows");
    Ok(rows)
}

/// Rewrites the pages and the charts or, with `check`, fails unless they are current.
pub fn write(check: bool) -> Result<()> {
    let ours: Vec<Time> = read("docs/figures/h100.csv")?;
    let peers: Vec<Time> = read("docs/figures/peers.csv")?;
    // A case that went missing could be a loss.
    for Time { case, peer, .. } in &peers {
        ensure!(!peer.is_empty(), "peers.csv names no peer for {case}");
        ensure!(
            ours.iter().any(|time| time.case == *case),
            "h100.csv lacks {case}, which peers.csv has"
        );
    }
    // A case's first peer is the one to beat.
    let peer_of = |ours: &Time| peers.iter().find(|peer| peer.case == ours.case);
    let rows: Vec<_> = ours.iter().map(|ours| Row { ours, peer: peer_of(ours) }).collect();
    let swept = read("docs/figures/sweep.csv")?;
    let shortfalls = sweep::shortfalls(&swept, &read("docs/figures/limits.csv")?)?;

    let page = |path, sections: &[(&str, String)]| {
        let fill = |text: String, (name, body): &(&str, String)| with_section(&text, name, body);
        let text = sections.iter().try_fold(fs::read_to_string(path)?, fill);
        anyhow::Ok((path, text.context(path)?))
    };
    for (path, text) in [
        page("README.md", &[("headlines", tables::headlines(&rows)?)])?,
        page(
            "docs/benchmarks.md",
            &[("sweep", sweep::summary(&swept)), ("cases", tables::cases(&rows))],
        )?,
        page("docs/speed-limits.md", &[("shortfalls", shortfalls)])?,
        ("docs/figures/overview.svg", charts::overview(&rows)?),
        ("docs/figures/speed.svg", charts::speed(&rows)?),
        ("docs/figures/sparsity.svg", charts::sparsity(&ours, &peers)?),
    ] {
        match check {
            true => ensure!(
                fs::read_to_string(path)? == text,
                "{path} is old: run `cargo xtask figures`"
            ),
            false => fs::write(path, text)?,
        }
    }
    Ok(())
}

/// `page`, with `body` between the marks of the section `name`.
fn with_section(page: &str, name: &str, body: &str) -> Result<String> {
    let (start, end) = (format!("<!-- cargo xtask figures: {name} -->"), "<!-- end -->");
    let (before, rest) = page.split_once(&start).with_context(|| format!("{start} is missing"))?;
    let (_, after) = rest.split_once(end).with_context(|| format!("{start} has no {end}"))?;
    Ok(format!("{before}{start}\n\n{body}\n{end}{after}"))
}
