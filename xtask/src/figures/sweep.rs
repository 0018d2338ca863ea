//! A summary of the sweep over shapes that nobody tuned.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use glob::Pattern;
use serde::Deserialize;

use super::Micros;

/// Below this, a time is mostly that of launching and waiting.
const LARGE_US: f64 = 20.0;
/// How much two runs of one case differ.
const NOISE: f64 = 0.03;

/// Why some cases are behind.
#[derive(Deserialize)]
pub(super) struct Limit {
    /// Their names, with `*` for any text, and a space between them.
    patterns: String,
    what: String,
    why: String,
}

#[derive(Deserialize)]
pub(super) struct Swept {
    case: String,
    us: Micros,
    floor_us: Micros,
    peer_us: Option<Micros>,
}

impl Swept {
    fn is_large(&self) -> bool {
        self.us.0 >= LARGE_US
    }

    /// Our time over what the floor allows, and over what the peer does.
    fn gaps(&self) -> [f64; 2] {
        let peer = self.peer_us.map_or(f64::INFINITY, |us| us.0 * (1.0 + NOISE));
        [2.0 * self.floor_us.0, peer].map(|allowed| self.us.0 / allowed)
    }

    fn gap(&self) -> f64 {
        self.gaps().into_iter().fold(0.0, f64::max)
    }

    fn is_behind(&self) -> bool {
        self.is_large() && self.gap() > 1.0
    }
}

pub(super) fn summary(cases: &[Swept]) -> String {
    let mut operations: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for case in cases {
        operations.entry(case.case.split('/').next().unwrap_or_default()).or_default().push(case);
    }
    let mut text = format!(
        "A case is *large* if we take {LARGE_US} us or more. It is behind its floor if we take over \
         twice that, and\nbehind its peer if we take over {:.0}% longer.\n\n\
         | operation | cases | large | of those, with a peer | behind the floor | behind the peer |\n\
         |---|--:|--:|--:|--:|--:|\n",
        100.0 * NOISE
    );
    text += &counts("**all**", &cases.iter().collect::<Vec<_>>());
    let mut clear = Vec::new();
    for (name, cases) in operations {
        if cases.iter().any(|case| case.is_behind()) {
            text += &counts(&format!("`{name}`"), &cases);
        } else {
            clear.push(format!("`{name}` ({})", cases.len()));
        }
    }
    if !clear.is_empty() {
        text += "\nThese have no large case behind. The number of their cases is in brackets:\n";
        text += &format!("{}.\n", clear.join(", "));
    }
    text
}

fn counts(label: &str, cases: &[&Swept]) -> String {
    let large = || cases.iter().filter(|case| case.is_large());
    let with_peer = large().filter(|case| case.peer_us.is_some()).count();
    let [floor, peer] = [0, 1].map(|which| large().filter(|case| case.gaps()[which] > 1.0).count());
    format!(
        "| {label} | {} | {} | {with_peer} | {floor} | {peer} |\n",
        cases.len(),
        large().count()
    )
}

/// A table of the cases that are behind, each under the first of `limits` that names it.
pub(super) fn shortfalls(cases: &[Swept], limits: &[Limit]) -> Result<String> {
    let mut behind: Vec<_> = cases.iter().filter(|case| case.is_behind()).collect();
    behind.sort_by(|a, b| b.gap().total_cmp(&a.gap()));
    let mut text = "| what | cases | the worst | us | floor | PyTorch | what limits it |\n\
        |---|--:|---|--:|--:|--:|---|\n"
        .to_owned();
    for Limit { patterns, what, why } in limits {
        let patterns: Vec<_> = patterns.split(' ').map(Pattern::new).collect::<Result<_, _>>()?;
        let is_named = |case: &mut &Swept| patterns.iter().any(|it| it.matches(&case.case));
        let named: Vec<_> = behind.extract_if(.., is_named).collect();
        let Swept { case, us, floor_us, peer_us } =
            named.first().with_context(|| format!("no case of \"{what}\" is behind"))?;
        let peer_us = peer_us.map(|us| format!("{:.0}", us.0)).unwrap_or_default();
        let (count, us, floor_us) = (named.len(), us.0, floor_us.0);
        text += &format!(
            "| {what} | {count} | `{case}` | {us:.0} | {floor_us:.0} | {peer_us} | {why} |\n"
        );
    }
    let unnamed: Vec<_> = behind.iter().map(|case| &case.case).collect();
    ensure!(unnamed.is_empty(), "limits.csv does not say why these are behind: {unnamed:#?}");
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cases() -> Vec<Swept> {
        let file = "case,us,floor_us,peer_us\n\
            a/small,19,1,1\na/tie,102,51,100\nb/floor,90,30,\nb/peer,80,50,20\nb/fine,80,50,90";
        csv::Reader::from_reader(file.as_bytes()).deserialize().map(Result::unwrap).collect()
    }

    fn table(patterns: &[&str]) -> Result<String> {
        let limit = |it: &&str| Limit { patterns: (*it).into(), what: "X".into(), why: "Y".into() };
        shortfalls(&cases(), &patterns.iter().map(limit).collect::<Vec<_>>())
    }

    #[test]
    fn only_large_cases_past_a_limit_are_counted() {
        let text = summary(&cases());
        assert!(text.contains("| **all** | 5 | 4 | 3 | 1 | 1 |\n| `b` | 3 | 3 | 2 | 1 | 1 |\n\n"));
        assert!(text.ends_with("\n`a` (2).\n"));
    }

    #[test]
    fn a_limit_shows_its_worst_case() {
        assert!(table(&["c b/*"]).unwrap().ends_with("| X | 2 | `b/peer` | 80 | 50 | 20 | Y |\n"));
    }

    #[test]
    fn a_case_without_a_limit_is_refused_and_so_is_a_limit_without_a_case() {
        assert!(table(&["b/peer"]).unwrap_err().to_string().contains("b/floor"));
        assert!(table(&["b/*", "a/*"]).unwrap_err().to_string().contains("no case"));
    }
}
