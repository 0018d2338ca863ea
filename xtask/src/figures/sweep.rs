//! A summary of the sweep over shapes that nobody tuned.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Micros;

/// Below this, a time is mostly that of launching and waiting.
const LARGE_US: f64 = 20.0;
/// How much two runs of one case differ.
const NOISE: f64 = 0.03;
const LISTED: usize = 25;
/// So that one operation cannot fill the list.
const LISTED_OF_EACH: usize = 3;

#[derive(Deserialize)]
pub(super) struct Swept {
    case: String,
    us: Micros,
    floor_us: Micros,
    peer: String,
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
    let (mut clear, mut worst) = (Vec::new(), Vec::new());
    for (name, mut cases) in operations {
        if cases.iter().any(|case| case.is_behind()) {
            text += &counts(&format!("`{name}`"), &cases);
            cases.retain(|case| case.is_behind());
            worst.extend(worst_of(cases, LISTED_OF_EACH));
        } else {
            clear.push(format!("`{name}` ({})", cases.len()));
        }
    }
    if !clear.is_empty() {
        text += "\nThese have no large case behind. The number of their cases is in brackets:\n";
        text += &format!("{}.\n", clear.join(", "));
    }
    if !worst.is_empty() {
        text += &format!(
            "\nThe large cases that are furthest behind, up to {LISTED_OF_EACH} of an operation:\n\n\
             | case | us | floor | peer | its us |\n|---|--:|--:|---|--:|\n"
        );
    }
    for Swept { case, us, floor_us, peer, peer_us } in worst_of(worst, LISTED) {
        let peer_us = peer_us.map(|us| format!("{:.1}", us.0)).unwrap_or_default();
        text += &format!("| `{case}` | {:.1} | {:.1} | {peer} | {peer_us} |\n", us.0, floor_us.0);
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

fn worst_of(mut cases: Vec<&Swept>, count: usize) -> Vec<&Swept> {
    cases.sort_by(|a, b| b.gap().total_cmp(&a.gap()));
    cases.truncate(count);
    cases
}

#[test]
fn only_large_cases_past_a_limit_are_counted_and_listed() {
    let file = "case,us,floor_us,peer,peer_us\n\
        a/small,19,1,X,1\na/tie,102,51,X,100\nb/floor,90,30,,\nb/peer,80,50,X,20\nb/fine,80,50,X,90";
    let cases: Result<Vec<_>, _> =
        csv::Reader::from_reader(file.as_bytes()).deserialize().collect();
    let text = summary(&cases.unwrap());
    assert!(text.contains("| **all** | 5 | 4 | 3 | 1 | 1 |\n| `b` | 3 | 3 | 2 | 1 | 1 |\n\n"));
    assert!(text.contains("\n`a` (2).\n"));
    let list = "--:|\n| `b/peer` | 80.0 | 50.0 | X | 20.0 |\n| `b/floor` | 90.0 | 30.0 |  |  |\n";
    assert!(text.ends_with(list), "{text}");
}
