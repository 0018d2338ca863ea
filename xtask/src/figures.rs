//! Makes the table and the charts of docs/benchmarks.md from the benchmark's CSV.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use plotters::prelude::*;
use serde::Deserialize;

const PAGE: &str = "docs/benchmarks.md";
/// All that follows this line of the page is generated.
const MARK: &str = "<!-- cargo xtask figures writes the rest -->\n";
/// The layer whose time is plotted against its share of zeros.
const SWEPT: &str = "conv/f32/n32c128h28k128r3s1";

const AHEAD: RGBColor = RGBColor(0x1f, 0x77, 0xb4);
const BEHIND: RGBColor = RGBColor(0xd9, 0x5f, 0x02);
const FONT: (&str, u32) = ("sans-serif", 15);

#[derive(Deserialize)]
struct Time {
    case: String,
    /// Empty in our own results.
    #[serde(default)]
    peer: String,
    us: f64,
}

fn read(name: &str) -> Result<Vec<Time>> {
    let path = format!("docs/figures/{name}.csv");
    csv::Reader::from_path(&path).and_then(|file| file.into_deserialize().collect()).context(path)
}

/// Rewrites the page and the charts or, with `check`, fails unless they are current.
pub fn write(check: bool) -> Result<()> {
    let (ours, peers) = (read("h100")?, read("peers")?);
    // A case's first peer is the one to beat.
    let rows: Vec<_> =
        ours.iter().map(|time| (time, peers.iter().find(|peer| peer.case == time.case))).collect();
    let page = fs::read_to_string(PAGE)?;
    let (prose, _) = page.split_once(MARK).context("the page has lost its mark")?;
    for (path, text) in [
        (PAGE, format!("{prose}{MARK}\n{}", table(&rows))),
        ("docs/figures/speed.svg", speed_chart(&rows)?),
        ("docs/figures/sparsity.svg", sparsity_chart(&ours, &peers)?),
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

fn table(rows: &[(&Time, Option<&Time>)]) -> String {
    let line = |(Time { case, us, .. }, peer): &(&Time, Option<&Time>)| match peer {
        Some(other) => {
            format!("| `{case}` | {us} | {} | {} | {:.2} |\n", other.peer, other.us, other.us / us)
        }
        None => format!("| `{case}` | {us} | | | |\n"),
    };
    let head = "| case | us | peer | its us | our speed over it |\n|---|--:|---|--:|--:|\n";
    head.to_owned() + &rows.iter().map(line).collect::<String>()
}

/// A bar for each case that has a peer, on a logarithmic scale.
fn speed_chart(rows: &[(&Time, Option<&Time>)]) -> Result<String> {
    let bar = |&(ours, peer): &(&Time, Option<&Time>)| {
        peer.map(|peer| (format!("{}  vs {}", ours.case, peer.peer), (peer.us / ours.us).log2()))
    };
    let bars: Vec<_> = rows.iter().rev().filter_map(bar).collect();
    let mut svg = String::new();
    let area =
        SVGBackend::with_string(&mut svg, (940, 15 * bars.len() as u32 + 60)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .margin(10)
        .margin_right(25)
        .x_label_area_size(40)
        .y_label_area_size(440)
        .build_cartesian_2d(-2.0..5.0, -0.5..bars.len() as f64 - 0.5)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .x_labels(8)
        .y_labels(bars.len())
        .label_style(FONT)
        .x_desc("warpsmith's speed over the peer's, on an H100")
        .x_label_formatter(&|power: &f64| format!("{}x", power.exp2()))
        .y_label_formatter(&|row| bars[row.round() as usize].0.clone())
        .draw()?;
    chart.draw_series(bars.iter().zip(0..).map(|(&(_, power), row)| {
        let colour = if power < 0.0 { BEHIND } else { AHEAD };
        Rectangle::new(
            [(0.0, f64::from(row) - 0.35), (power, f64::from(row) + 0.35)],
            colour.filled(),
        )
    }))?;
    drop((chart, area));
    Ok(svg)
}

/// Our time for [`SWEPT`] at each share of zeros, and a level line for each dense peer.
fn sparsity_chart(ours: &[Time], peers: &[Time]) -> Result<String> {
    let mut lines: BTreeMap<String, Vec<(f64, f64)>> = BTreeMap::new();
    for Time { case, us, .. } in ours {
        let Some(rest) = case.strip_prefix(SWEPT).and_then(|rest| rest.strip_prefix("/zeros="))
        else {
            continue;
        };
        let (zeros, variant) = rest.split_once('/').unwrap_or((rest, ""));
        lines.entry(format!("warpsmith f32 {variant}")).or_default().push((zeros.parse()?, *us));
    }
    for Time { peer, us, .. } in
        peers.iter().filter(|time| time.case.replace("/f16/", "/f32/") == SWEPT)
    {
        lines.insert(peer.clone(), vec![(0.0, *us), (100.0, *us)]);
    }
    lines.retain(|_, points| points.len() > 1);
    let slowest = lines.values().flatten().map(|&(_, us)| us).fold(0.0, f64::max);

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (720, 440)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption(format!("{SWEPT} on an H100"), FONT)
        .margin(15)
        .set_left_and_bottom_label_area_size(50)
        .build_cartesian_2d(0.0..100.0, 0.0..1.1 * slowest)?;
    let whole = |value: &f64| format!("{value:.0}");
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0).label_style(FONT).x_label_formatter(&whole).y_label_formatter(&whole);
    mesh.x_desc("zeros in the filter, %").y_desc("microseconds").draw()?;
    let colours = [
        BEHIND,
        RGBColor(0x75, 0x70, 0xb3),
        RGBColor(0x66, 0x66, 0x66),
        AHEAD,
        RGBColor(0x1b, 0x9e, 0x77),
    ];
    for ((name, mut points), &colour) in lines.into_iter().zip(colours.iter().cycle()) {
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let key = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(2));
        chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?.label(name).legend(key);
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperRight)
        .label_font(FONT)
        .background_style(WHITE)
        .draw()?;
    drop((chart, area));
    Ok(svg)
}
