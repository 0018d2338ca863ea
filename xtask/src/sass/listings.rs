//! The listings in docs/machine-code.md.

use std::fs;

use anyhow::{Context, Result};
use warpsmith_build::Module;

use super::assemble::{Code, assemble, is};
use super::{AUDITED, find, probes};

const PAGE: &str = "docs/machine-code.md";
/// Followed by a probe's name. The fenced block below it is that probe's listing.
const MARK: &str = "<!-- listing: ";
const COLUMN: usize = 50;
const MAX_ROWS: usize = 14;

/// What a probe does between its loads and its stores.
fn body(modules: &[Module], symbol: &str) -> Result<Code> {
    let code = assemble(find(modules, symbol)?, AUDITED)?.code()?.0;
    let first_load = code.iter().position(|it| is(it, "LDG")).context("a probe loads")?;
    let end = code.iter().rposition(|it| is(it, "STG")).context("a probe stores")?;
    // These work out the addresses.
    let is_frame = |it: &&String| is(it, "LDG|STG|LDC|ULDC|S2R|LEA|IMAD.WIDE");
    Ok(Code(code[first_load..end].iter().filter(|it| !is_frame(it)).cloned().collect()))
}

/// The probe `name` beside its naive twin.
fn listing(modules: &[Module], name: &str) -> Result<String> {
    let column = |title: &str, Code(code): Code| {
        let heading = format!(
            "{title}: {} instruction{}",
            code.len(),
            if code.len() == 1 { "" } else { "s" }
        );
        let rest = (code.len() > MAX_ROWS).then(|| "...".to_owned());
        [heading, String::new()]
            .into_iter()
            .chain(code.into_iter().take(MAX_ROWS))
            .chain(rest)
            .collect::<Vec<_>>()
    };
    let left = column("gpu-std", body(modules, name)?);
    let right = column("naive", body(modules, &format!("{name}_naive"))?);
    let row = |i| {
        let [left, right] = [&left, &right].map(|column| column.get(i).map_or("", String::as_str));
        format!("{left:COLUMN$}{right}").trim_end().to_owned() + "\n"
    };
    Ok((0..left.len().max(right.len())).map(row).collect())
}

/// The page as it is, and as it should be.
fn page(modules: &[Module]) -> Result<(String, String)> {
    let old = fs::read_to_string(PAGE).context(PAGE)?;
    let mut sections = old.split(MARK);
    let mut new = sections.next().unwrap_or_default().to_owned();
    for section in sections {
        let (name, rest) =
            section.split_once(" -->\n```text\n").context("a listing is a `text` block")?;
        let (_, rest) = rest.split_once("```").context("a listing ends")?;
        new += &format!("{MARK}{name} -->\n```text\n{}```{rest}", listing(modules, name)?);
    }
    Ok((old, new))
}

pub fn rewrite() -> Result<()> {
    let (_, new) = page(&probes()?)?;
    print!("{new}");
    Ok(fs::write(PAGE, new)?)
}

pub fn check() -> Result<Vec<String>> {
    let (modules, mut broken) = (probes()?, Vec::new());
    let add = body(&modules, "add")?;
    if add.0.len() != 8 || add.count("IADD3|IMAD.X") != 8 {
        broken.push(format!(
            "a 256-bit addition is not eight additions and nothing else: {:#?}",
            add.0
        ));
    }
    let (old, new) = page(&modules)?;
    if old != new {
        broken.push(format!("{PAGE} is out of date: run `cargo xtask listings`"));
    }
    Ok(broken)
}
