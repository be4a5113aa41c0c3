//! The whole sweep as one SVG, with a square for each cell.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use plotters::prelude::*;

use crate::grid::Traffic;
use crate::sweep::{CLOSE, Row};

const LEFT: i32 = 110;
const TOP: i32 = 92;
const WIDTH: i32 = 8;
const HEIGHT: i32 = 16;

/// The lowest score of each band. The colours stay apart for colour-blind readers.
const BANDS: [(f64, &str, RGBColor); 4] = [
    (f64::MIN, "over 10 points better", RGBColor(0, 114, 178)),
    (-CLOSE, "within 10 points", RGBColor(222, 230, 236)),
    (CLOSE, "10 to 50 points worse", RGBColor(240, 180, 60)),
    (50.0, "over 50 points worse", RGBColor(170, 50, 0)),
];

pub fn draw(path: &Path, rows: &[Row]) -> Result<()> {
    let lines = rows.chunk_by(|a, b| a.cell.lasts == b.cell.lasts).collect_vec();
    let size = (LEFT + lines[0].len() as i32 * WIDTH + 40, TOP + lines.len() as i32 * HEIGHT + 40);
    let root = SVGBackend::new(path, (size.0 as u32, size.1 as u32)).into_drawing_area();
    root.fill(&WHITE)?;
    let text = |text: String, at, size| root.draw(&Text::new(text, at, ("sans-serif", size)));
    let title = "Calls lost, beside the better of never retrying and retrying with no budget";
    text(title.into(), (LEFT, 8), 20)?;
    let per_policy = lines[0].len() / 3;
    let x = |column: usize| LEFT + column as i32 * WIDTH + (column / per_policy) as i32 * 12;
    let group = |row: &Row| match row.cell.traffic {
        Traffic::Poisson { clients: 1, .. } => "1 client".into(),
        Traffic::Poisson { clients, .. } => format!("{clients} clients"),
        Traffic::Pool { .. } => "pools".to_string(),
    };
    for (column, row) in lines[0].iter().enumerate() {
        if column % per_policy == 0 {
            text(format!("{:?} policy", row.cell.patience), (x(column), TOP - 44), 16)?;
        }
        if column == 0 || group(row) != group(&lines[0][column - 1]) {
            text(group(row), (x(column), TOP - 18), 13)?;
        }
    }
    for (line, y) in lines.iter().zip((TOP..).step_by(HEIGHT as usize)) {
        text(format!("{} {:?}", line[0].cell.fault, line[0].cell.lasts), (8, y + 2), 14)?;
        for (column, row) in line.iter().enumerate() {
            let band = BANDS.iter().rfind(|band| row.score() > band.0).expect("the first band");
            let corners = [(x(column), y), (x(column) + WIDTH - 1, y + HEIGHT - 1)];
            root.draw(&Rectangle::new(corners, band.2.filled()))?;
        }
    }
    for ((_, label, colour), x) in BANDS.into_iter().zip((LEFT..).step_by(210)) {
        let y = size.1 - 26;
        root.draw(&Rectangle::new([(x, y), (x + 14, y + 14)], colour.filled()))?;
        text(label.into(), (x + 20, y + 1), 15)?;
    }
    Ok(root.present()?)
}
