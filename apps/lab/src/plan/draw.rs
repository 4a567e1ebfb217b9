//! A plan as a picture: the tree on the left, and beside each node what it does when.

use std::path::Path;

use anyhow::{Result, ensure};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use swing_actors::printable;
use swing_actors::tasking::{NamedTree, Simulator, Ticks};

use crate::chart::{GRID, INK, PALETTE, font, picture};

/// More rows than this are no longer a picture.
const MAX_ROWS: usize = 1000;
const ROW: i32 = 16;
const TOP: i32 = 56;
const MARGIN: i32 = 16;
const TREE_WIDTH: i32 = 260;
const NAME_CHARS: usize = 14;
const NAME_WIDTH: i32 = 100;
const TIMELINE_WIDTH: i32 = 640;
const SENDING: RGBColor = PALETTE[5];
const COMPUTING: RGBColor = PALETTE[1];

pub(super) fn timeline(path: &Path, named: &NamedTree, tasked: &[bool]) -> Result<()> {
    let tree = &named.tree;
    let rows = tree.nodes().len();
    ensure!(rows <= MAX_ROWS, "cannot draw {rows} nodes; the limit is {MAX_ROWS}, so leave out --draw");
    let steps = Simulator::new(tree).timeline(tasked);
    let latency = steps[tree.root()].last().map_or(0, |step| step.computed);
    let span = named.time(latency.max(1));

    let depths = tree.depths();
    let height = depths.iter().copied().max().unwrap_or(0).max(1) as i32;
    let indent = (f64::from(TREE_WIDTH) / f64::from(height)).min(14.0);
    let mut places = vec![(0, 0); rows];
    for (row, &node) in (0..).zip(tree.post_order().iter().rev()) {
        places[node] = (MARGIN + (depths[node] as f64 * indent) as i32, TOP + row * ROW + ROW / 2);
    }
    let left = MARGIN + (f64::from(height) * indent) as i32 + NAME_WIDTH;
    let x_of = |time: f64| left + (time / span * f64::from(TIMELINE_WIDTH)).round() as i32;
    let bottom = TOP + rows as i32 * ROW;

    picture(path, ((left + TIMELINE_WIDTH + 2 * MARGIN) as u32, (bottom + MARGIN) as u32), |area| {
        area.draw_text(&format!("Latency {}", named.time(latency)), &font(18), (MARGIN, 10))?;
        let key = [(SENDING, "sending n units"), (COMPUTING, "computing over n units (tasked nodes and the root)")];
        for (x, (colour, meaning)) in (left + 40..).step_by(140).zip(key) {
            area.draw(&Rectangle::new([(x, 10), (x + 12, 22)], colour.filled()))?;
            area.draw_text(meaning, &font(15), (x + 17, 11))?;
        }
        for time in RangedCoordf64::from(0.0..span).key_points(10) {
            area.draw(&PathElement::new([(x_of(time), TOP - 4), (x_of(time), bottom)], GRID))?;
            area.draw_text(&(time as f32).to_string(), &font(14), (x_of(time) - 4, TOP - 18))?;
        }
        for &node in tree.post_order() {
            let (x, y) = places[node];
            if let Some((up_x, up_y)) = tree.nodes()[node].parent.map(|parent| places[parent]) {
                area.draw(&PathElement::new([(up_x, up_y), (up_x, y), (x, y)], INK.mix(0.4)))?;
            }
            let dot = if tasked[node] { (5, COMPUTING) } else { (3, INK) };
            area.draw(&Circle::new((x, y), dot.0, dot.1.filled()))?;
            let name: String = printable(&named.names[node]).chars().take(NAME_CHARS).collect();
            area.draw_text(&name, &font(14), (x + 8, y - 5))?;
            let bar = |from: Ticks, to: Ticks, colour: RGBColor, units: u64| {
                let (from, to) = (x_of(named.time(from)), x_of(named.time(to)));
                if to > from {
                    area.draw(&Rectangle::new([(from, y - 6), ((to - 1).max(from + 1), y + 6)], colour.filled()))?;
                }
                if units > 1 && to - from > 16 {
                    area.draw_text(&units.to_string(), &font(13).color(&BLACK), (from + 3, y - 4))?;
                }
                anyhow::Ok(())
            };
            for step in &steps[node] {
                bar(step.start, step.computed, COMPUTING, step.taken)?;
                bar(step.computed, step.sent.at, SENDING, step.sent.units)?;
            }
        }
        Ok(())
    })
}
