//! Goodput and load over time, as SVG.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use crate::client::{AWS, Client, Library, NO_RETRY, OURS};
use crate::record::Second;
use crate::scenario::{LONG_BLIP, OUTAGE, STALL, Scenario, WARM_UP};
use crate::world::simulate;

/// Colours that stay apart for colour-blind readers. Ours is drawn last, on top.
const LINES: [(Client, RGBColor); 5] = [
    (Client { library: Library::Backon, attempts: 4 }, RGBColor(213, 94, 0)),
    (Client { library: Library::Tower, attempts: 4 }, RGBColor(204, 121, 167)),
    (AWS, RGBColor(230, 159, 0)),
    (NO_RETRY, RGBColor(130, 130, 130)),
    (OURS, RGBColor(0, 114, 178)),
];

pub fn draw_all(dir: &Path, seed: u64) -> Result<()> {
    std::fs::create_dir_all(dir)?;
    draw(&dir.join("stall.svg"), &Scenario { runs: 240.0, ..STALL }, seed)?;
    draw(&dir.join("blip.svg"), &Scenario { runs: 40.0, ..LONG_BLIP }, seed)?;
    draw(&dir.join("outage.svg"), &OUTAGE, seed)
}

fn draw(path: &Path, scenario: &Scenario, seed: u64) -> Result<()> {
    let records = LINES.map(|(client, _)| simulate(scenario, client, 1000, seed));
    let root = SVGBackend::new(path, (860, 560)).into_drawing_area();
    root.fill(&WHITE)?;
    let root =
        root.titled(&format!("{}, 1,000 clients (simulated)", scenario.name), ("sans-serif", 22))?;
    let (legend, panels) = root.split_vertically(28);
    for (index, (client, colour)) in LINES.iter().rev().enumerate() {
        let x = 85 + index as i32 * 150;
        legend.draw(&PathElement::new([(x, 14), (x + 22, 14)], colour.stroke_width(3)))?;
        legend.draw(&Text::new(client.name(), (x + 28, 8), ("sans-serif", 16)))?;
    }
    let goodput: fn(&Second) -> u32 = |second| second.goodput;
    let load: fn(&Second) -> u32 = |second| second.load;
    let series =
        [("Calls that succeed, a second", goodput), ("Attempts at the server, a second", load)];
    for (panel, (label, value)) in panels.split_evenly((2, 1)).iter().zip(series) {
        let top = records.iter().flat_map(|record| &record.0).map(value).max().unwrap_or(1);
        let mut chart = ChartBuilder::on(panel)
            .margin(12)
            .x_label_area_size(40)
            .y_label_area_size(66)
            .build_cartesian_2d(-WARM_UP..scenario.runs, 0..top + top / 20)?;
        let mut mesh = chart.configure_mesh();
        mesh.light_line_style(TRANSPARENT)
            .bold_line_style(RGBColor(232, 232, 232))
            .y_labels(6)
            .label_style(("sans-serif", 14));
        mesh.x_label_formatter(&|x| format!("{x:.0}"))
            .x_desc("Seconds since the fault began")
            .y_desc(label)
            .draw()?;
        chart.draw_series([Rectangle::new(
            [(0.0, 0), (scenario.lasts, top + top / 20)],
            BLACK.mix(0.07).filled(),
        )])?;
        for (record, (client, colour)) in records.iter().zip(LINES) {
            let seconds = record.0.iter().take((WARM_UP + scenario.runs) as usize).enumerate();
            let points =
                seconds.map(|(index, second)| (index as f64 + 0.5 - WARM_UP, value(second)));
            chart.draw_series(LineSeries::new(
                points,
                colour.stroke_width(if client == OURS { 3 } else { 1 }),
            ))?;
        }
    }
    Ok(root.present()?)
}
