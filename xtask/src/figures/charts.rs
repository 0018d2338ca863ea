//! The charts, as SVG.

use std::collections::BTreeMap;

use anyhow::Result;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::{Row, Time};

/// The layer whose time is plotted against its share of zeros.
const SWEPT: &str = "conv/f32/n32c128h28k128r3s1";

const AHEAD: RGBColor = RGBColor(0x1f, 0x77, 0xb4);
const BEHIND: RGBColor = RGBColor(0xd9, 0x5f, 0x02);
const FONT: (&str, u32) = ("sans-serif", 15);

/// The overview's lines. A case is on the first that has a part of its name.
const GROUPS: [(&str, &[&str]); 11] = [
    ("exact sums", &["exact_"]),
    ("im2col, reorg, CSR", &["im2col", "col2im", "reorg", "csr", "to_dense"]),
    ("rows, columns, segments, lists", &["row_", "col_", "segment_", "_many"]),
    ("256-bit integers", &["u256_"]),
    ("prime fields", &["field_"]),
    ("convolution gradients", &["conv_backward"]),
    ("sparse convolution", &["zeros="]),
    ("dense convolution, 16 bits", &["conv/f16", "conv/bf16"]),
    ("dense convolution, f32 and f64", &["conv/"]),
    ("collectives", &["butterfly_", "block_"]),
    ("reductions of whole arrays", &[""]),
];

/// A line for each group of cases, with a dot for each case that has a peer.
pub(super) fn overview(rows: &[Row]) -> Result<String> {
    let mut lines: Vec<(&str, Vec<&str>, Vec<f64>)> = Vec::new();
    for (row, (peer, speed)) in
        rows.iter().filter_map(|row| Some((row, row.peer.zip(row.speed())?)))
    {
        let has = |word: &&str| row.ours.case.contains(word);
        let group = GROUPS.iter().find(|(_, words)| words.iter().any(has)).map_or("", |it| it.0);
        let place = lines.iter().position(|line| line.0 == group).unwrap_or_else(|| {
            lines.push((group, Vec::new(), Vec::new()));
            lines.len() - 1
        });
        let (_, peers, speeds) = &mut lines[place];
        peers.extend(peer.peer.split(' ').next().filter(|name| !peers.contains(name)));
        speeds.push(speed);
    }
    let label = |(group, peers, speeds): (_, Vec<_>, _)| {
        (format!("{group}  vs {}", peers.join(", ")), speeds)
    };
    speeds(lines.into_iter().map(label).collect(), 30, |chart, (x, y), colour| {
        chart.draw_series([Circle::new((x, y), 5, colour.mix(0.6).filled())])?;
        Ok(())
    })
}

/// A bar for each case that has a peer.
pub(super) fn speed(rows: &[Row]) -> Result<String> {
    let bar =
        |row: &Row| Some((format!("{}  vs {}", row.ours.case, row.peer?.peer), vec![row.speed()?]));
    speeds(rows.iter().filter_map(bar).collect(), 15, |chart, (x, y), colour| {
        chart.draw_series([Rectangle::new([(0.0, y - 0.35), (x, y + 0.35)], colour.filled())])?;
        Ok(())
    })
}

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// Labelled lines, `pitch` pixels apart, on which `mark` draws each speed on a logarithmic scale.
fn speeds(
    mut lines: Vec<(String, Vec<f64>)>,
    pitch: u32,
    mark: impl Fn(&mut Chart, (f64, f64), RGBColor) -> Result<()>,
) -> Result<String> {
    lines.reverse();
    let powers = || lines.iter().flat_map(|(_, speeds)| speeds).map(|speed| speed.log2());
    let (least, most) =
        (powers().fold(-1.0, f64::min).floor(), powers().fold(1.0, f64::max).ceil());
    let heights = -0.5..lines.len() as f64 - 0.5;
    let mut svg = String::new();
    let size = (940, pitch * lines.len() as u32 + 60);
    let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .margin(10)
        .margin_right(25)
        .x_label_area_size(40)
        .y_label_area_size(440)
        .build_cartesian_2d(least..most, heights.clone())?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .x_labels((most - least) as usize + 1)
        .y_labels(lines.len())
        .label_style(FONT)
        .x_desc("warpsmith's speed over the peer's, on an H100")
        .x_label_formatter(&|power: &f64| format!("{}x", power.exp2()))
        .y_label_formatter(&|row| lines[row.round() as usize].0.clone())
        .draw()?;
    chart.draw_series(LineSeries::new([(0.0, heights.start), (0.0, heights.end)], BLACK))?;
    for ((_, speeds), row) in lines.iter().zip(0..) {
        for &speed in speeds {
            mark(&mut chart, (speed.log2(), row.into()), if speed < 1.0 { BEHIND } else { AHEAD })?;
        }
    }
    drop((chart, area));
    Ok(svg)
}

/// Our time for [`SWEPT`] at each share of zeros, and a level line for each dense peer.
pub(super) fn sparsity(ours: &[Time], peers: &[Time]) -> Result<String> {
    let mut lines: BTreeMap<String, Vec<(f64, f64)>> = BTreeMap::new();
    for Time { case, us, .. } in ours {
        let Some(rest) = case.strip_prefix(SWEPT).and_then(|rest| rest.strip_prefix("/zeros="))
        else {
            continue;
        };
        let (zeros, variant) = rest.split_once('/').unwrap_or((rest, ""));
        lines.entry(format!("warpsmith f32 {variant}")).or_default().push((zeros.parse()?, us.0));
    }
    for Time { peer, us, .. } in
        peers.iter().filter(|time| time.case.replace("/f16/", "/f32/") == SWEPT)
    {
        lines.insert(peer.clone(), vec![(0.0, us.0), (100.0, us.0)]);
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
