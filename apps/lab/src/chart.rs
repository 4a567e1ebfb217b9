//! Line, scatter and grouped-bar charts, saved as SVG in one style.
//!
//! ```no_run
//! use swing_lab::chart::{Chart, save};
//!
//! let latency = Chart::lines("Latency under load")
//!     .axes("frames a second", "ms")
//!     .log_y()
//!     .series("lrs", [(24.0, 160.0), (48.0, 1500.0)]);
//! let rate = Chart::bars("Throughput", ["face", "translate"]).values("lrs", [24.0, 9.0]);
//! save("routing.svg".as_ref(), &[latency, rate])?;
//! # anyhow::Ok(())
//! ```

use std::ops::Range;
use std::path::Path;

use anyhow::Context;
use plotters::coord::Shift;
use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

/// Series' colours, in order. Neighbours stay apart for colour-blind readers.
pub const PALETTE: [RGBColor; 10] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(90, 90, 90),
    RGBColor(110, 60, 170),
    RGBColor(150, 150, 40),
    RGBColor(140, 80, 60),
];
/// The colour of text.
pub const INK: RGBColor = RGBColor(50, 50, 50);
/// The colour of grid lines.
pub const GRID: RGBColor = RGBColor(228, 228, 228);

const FONT: &str = "sans-serif";
const PANEL: (u32, u32) = (440, 290);
const LONE_PANEL_WIDTH: u32 = 720;
const LEGEND_ROW: i32 = 20;
/// A line with more points than this gets no dots, which would smear it and bloat the file.
const MOST_DOTS: usize = 24;
/// The share of a group's width that its bars fill.
const BAR_FILL: f64 = 0.8;

/// A part of an SVG picture.
pub type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

enum Marks {
    Lines,
    Dots,
    Bars(Vec<String>),
}

/// One panel of a figure.
pub struct Chart {
    title: String,
    marks: Marks,
    labels: (String, String),
    log_y: bool,
    series: Vec<(String, Vec<(f64, f64)>)>,
}

impl Chart {
    fn new(title: impl Into<String>, marks: Marks) -> Self {
        Self { title: title.into(), marks, labels: Default::default(), log_y: false, series: Vec::new() }
    }

    /// A chart that joins each series' points.
    pub fn lines(title: impl Into<String>) -> Self {
        Self::new(title, Marks::Lines)
    }

    /// A chart with a dot for each point.
    pub fn scatter(title: impl Into<String>) -> Self {
        Self::new(title, Marks::Dots)
    }

    /// A chart with a bar for each series in each of `groups`. Fill it with [`Chart::values`].
    pub fn bars(title: impl Into<String>, groups: impl IntoIterator<Item: ToString>) -> Self {
        let groups = groups.into_iter().map(|group| group.to_string());
        Self::new(title, Marks::Bars(groups.collect()))
    }

    /// Names the axes.
    pub fn axes(mut self, x: &str, y: &str) -> Self {
        self.labels = (x.into(), y.into());
        self
    }

    /// Makes the y axis logarithmic, leaving out values that are not positive.
    pub fn log_y(mut self) -> Self {
        self.log_y = true;
        self
    }

    /// Adds points. Series of one name share a colour and a legend entry across a figure.
    pub fn series(mut self, name: impl ToString, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.series.push((name.to_string(), points.into_iter().collect()));
        self
    }

    /// Adds a series of bars: a value for each group.
    pub fn values(self, name: impl ToString, values: impl IntoIterator<Item = f64>) -> Self {
        self.series(name, (0..).map(f64::from).zip(values))
    }

    /// The points that can be drawn, in the axes' own units.
    fn placed(&self, points: &[(f64, f64)]) -> Vec<(f64, f64)> {
        points
            .iter()
            .map(|&(x, y)| (x, if self.log_y { y.log10() } else { y }))
            .filter(|(x, y)| x.is_finite() && y.is_finite())
            .collect()
    }

    fn fit_axes(&self) -> (Axis, Axis) {
        let points = self.series.iter().flat_map(|(_, all)| self.placed(all));
        let (xs, ys): (Vec<_>, Vec<_>) = points.unzip();
        let x = match &self.marks {
            Marks::Bars(groups) => Axis::named(groups),
            _ => Axis::linear(extent(&xs)),
        };
        let ys = extent(&ys);
        let y = match self.log_y {
            true => Axis::decades(ys),
            false => Axis::linear(ys.start.min(0.0)..ys.end * 1.05),
        };
        (x, y)
    }

    fn draw(&self, area: &Area, names: &[&str]) -> anyhow::Result<()> {
        let (x, y) = self.fit_axes();
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, font(17))
            .margin(8)
            .margin_right(18)
            .x_label_area_size(if self.labels.0.is_empty() { 22 } else { 38 })
            .y_label_area_size(56)
            .build_cartesian_2d(x.clone(), y.clone())?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .bold_line_style(GRID)
            .axis_style(INK.mix(0.4))
            .label_style(font(14))
            .x_desc(&self.labels.0)
            .y_desc(&self.labels.1)
            .x_label_formatter(&|at| x.label(*at))
            .y_label_formatter(&|at| y.label(*at))
            .draw()?;
        for (place, (name, points)) in self.series.iter().enumerate() {
            let colour = colour(names.iter().position(|n| n == name).unwrap_or(place));
            let points = self.placed(points);
            let dots = |radius| {
                let dot = move |&at| Circle::new(at, radius, colour.filled());
                points.iter().map(dot)
            };
            match self.marks {
                Marks::Dots => chart.draw_series(dots(if points.len() > MOST_DOTS { 2 } else { 4 })),
                Marks::Lines => {
                    if points.len() <= MOST_DOTS {
                        chart.draw_series(dots(3))?;
                    }
                    chart.draw_series(LineSeries::new(points.clone(), colour.stroke_width(2)))
                }
                Marks::Bars(_) => {
                    let width = BAR_FILL / self.series.len() as f64;
                    let floor = if self.log_y { y.range.start } else { 0.0 };
                    chart.draw_series(points.iter().map(|&(group, top)| {
                        let left = group - BAR_FILL / 2.0 + width * place as f64;
                        Rectangle::new([(left, floor), (left + width * 0.9, top)], colour.filled())
                    }))
                }
            }?;
        }
        Ok(())
    }
}

/// Saves `charts` as one figure, two to a row, above a shared legend.
pub fn save(path: &Path, charts: &[Chart]) -> anyhow::Result<()> {
    let mut names = Vec::new();
    for (name, _) in charts.iter().flat_map(|chart| &chart.series) {
        if !names.contains(&name.as_str()) {
            names.push(name.as_str());
        }
    }
    let columns = charts.len().clamp(1, 2);
    let rows = charts.len().div_ceil(columns).max(1);
    let width = (PANEL.0 * columns as u32).max(LONE_PANEL_WIDTH);
    let height = PANEL.1 * rows as u32;
    let legend = legend_places(&names, width as i32);
    let legend_height = legend.last().map_or(0, |at| at.1 + LEGEND_ROW + 4);
    picture(path, (width, height + legend_height as u32), |area| {
        let (panels, below) = area.split_vertically(height);
        for (chart, panel) in charts.iter().zip(panels.split_evenly((rows, columns))) {
            chart.draw(&panel, &names)?;
        }
        for (index, (name, &(x, y))) in names.iter().zip(&legend).enumerate() {
            let swatch = [(x, y + 2), (x + 12, y + 14)];
            below.draw(&Rectangle::new(swatch, colour(index).filled()))?;
            below.draw_text(name, &font(15), (x + 17, y + 3))?;
        }
        Ok(())
    })
}

/// Saves whatever `draw` puts on a white picture of `size` pixels.
pub fn picture(path: &Path, size: (u32, u32), draw: impl FnOnce(&Area) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        area.fill(&WHITE)?;
        draw(&area)?;
        area.present()?;
    }
    let svg = svg.replace(" opacity=\"1\"", "").replace('\n', "") + "\n";
    std::fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))
}

/// The style of text that is `size` pixels high.
pub fn font(size: u32) -> TextStyle<'static> {
    (FONT, size).into_font().color(&INK)
}

fn colour(index: usize) -> RGBColor {
    PALETTE[index % PALETTE.len()]
}

/// Where each legend entry starts, in rows that wrap at `width`.
fn legend_places(names: &[&str], width: i32) -> Vec<(i32, i32)> {
    const INDENT: i32 = 64;
    let mut next = (INDENT, 0);
    let place = |name: &&str| {
        let length = 34 + 7 * name.chars().count() as i32;
        if next.0 + length > width {
            next = (INDENT, next.1 + LEGEND_ROW);
        }
        let at = next;
        next.0 += length;
        at
    };
    names.iter().map(place).collect()
}

/// The least range, never empty, that holds `values`.
fn extent(values: &[f64]) -> Range<f64> {
    let low = values.iter().copied().reduce(f64::min).unwrap_or(0.0);
    let high = values.iter().copied().fold(low, f64::max);
    low..if high > low { high } else { low + 1.0 }
}

/// An axis with labelled ticks.
#[derive(Clone)]
struct Axis {
    range: Range<f64>,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    fn linear(range: Range<f64>) -> Self {
        let ticks = RangedCoordf64::from(range.clone()).key_points(9);
        let ticks = ticks.into_iter().map(|at| (at, number(at))).collect();
        Self { range, ticks }
    }

    fn decades(exponents: Range<f64>) -> Self {
        let (low, high) = (exponents.start.floor(), exponents.end.ceil());
        let ticks =
            (low as i32..=high as i32).map(|exponent| (f64::from(exponent), number(10f64.powi(exponent)))).collect();
        let range = low..high;
        Self { range, ticks }
    }

    fn named(groups: &[String]) -> Self {
        Self {
            range: -0.5..groups.len() as f64 - 0.5,
            ticks: (0..).map(f64::from).zip(groups.iter().cloned()).collect(),
        }
    }

    fn label(&self, at: f64) -> String {
        let tick = self.ticks.iter().find(|tick| tick.0 == at);
        tick.map(|tick| tick.1.clone()).unwrap_or_default()
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, pixels: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range.clone()).map(value, pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        match hint.weight().allow_light_points() {
            true => Vec::new(),
            false => self.ticks.iter().map(|tick| tick.0).collect(),
        }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

/// A tick's value in few characters. Single precision hides the noise in 0.1 + 0.2.
fn number(value: f64) -> String {
    match value.abs() {
        size if size >= 1e6 => format!("{}M", (value / 1e6) as f32),
        size if size >= 1e4 => format!("{}k", (value / 1e3) as f32),
        _ => (value as f32).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_names_each_series_once_and_keeps_text_as_text() {
        let lines = Chart::lines("a < b").log_y().series("ours", [(0.0, 0.0), (1.0, 20.0), (2.0, 900.0)]);
        let bars = Chart::bars("bars", ["short", "tall"]).values("ours", [1.0, 2.0]);
        let file = tempfile::NamedTempFile::new().unwrap();
        save(file.path(), &[lines, bars, Chart::scatter("empty")]).unwrap();
        let svg = std::fs::read_to_string(file.path()).unwrap();
        assert_eq!(svg.matches(">ours<").count(), 1);
        for text in [">a &lt; b<", ">1000<", ">tall<"] {
            assert!(svg.contains(text), "{text} is missing");
        }
    }
}
