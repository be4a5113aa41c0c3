//! The table of every scenario, fleet size and client, and the targets read from it.

use std::ops::Range;

use rayon::prelude::*;

use crate::client::{AWS, Client, NO_RETRY, OURS};
use crate::scenario::{self, Measure, Scenario};
use crate::world::simulate;

const FLEETS: [usize; 3] = [1, 10, 1000];

pub struct Results {
    clients: Vec<Client>,
    /// For each scenario and fleet size, each client's mean over the seeds.
    rows: Vec<(Scenario, usize, Vec<f64>)>,
}

impl Results {
    pub fn simulate(clients: Vec<Client>, seeds: Range<u64>) -> Self {
        let rows = Vec::from_iter(
            scenario::ALL.into_iter().flat_map(|scenario| FLEETS.map(|fleet| (scenario, fleet))),
        );
        let rows = rows.into_par_iter().map(|(scenario, fleet)| {
            let mean = |&client| {
                let runs = seeds
                    .clone()
                    .map(|seed| simulate(&scenario, client, fleet, seed).measure(&scenario));
                runs.sum::<f64>() / seeds.clone().count() as f64
            };
            (scenario, fleet, clients.par_iter().map(mean).collect())
        });
        Self { rows: rows.collect(), clients }
    }

    fn get(&self, scenario: &Scenario, fleet: usize, client: Client) -> f64 {
        let row = self.rows.iter().find(|row| (row.0.name, row.1) == (scenario.name, fleet));
        let column = self.clients.iter().position(|&other| other == client);
        row.expect("a simulated scenario").2[column.expect("a simulated client")]
    }

    pub fn print(&self) {
        let names = Vec::from_iter(self.clients.iter().map(|client| client.name()));
        println!(
            "| Scenario | Clients | {} |\n|{}",
            names.join(" | "),
            "---|".repeat(names.len() + 2)
        );
        for (scenario, fleet, values) in &self.rows {
            let title = format!("{}: {}", scenario.name, scenario.measure.unit());
            let cells = Vec::from_iter(values.iter().map(|&value| show(scenario.measure, value)));
            println!(
                "| {} | {fleet} | {} |",
                if *fleet == 1 { &title } else { "" },
                cells.join(" | ")
            );
        }
    }

    /// Prints each target, and returns how many were missed.
    pub fn check(&self) -> usize {
        use scenario::*;
        let everywhere =
            [(BLIP, 99.9), (FAIL_ONCE, 99.9), (LOSE_ONCE, 99.9), (ERRORS, 97.0), (LOSSES, 90.0)];
        let everywhere = everywhere
            .into_iter()
            .flat_map(|(scenario, limit)| FLEETS.map(|fleet| (scenario, fleet, limit)));
        let targets = everywhere.chain([
            (OUTAGE, 1, 1.2),
            (OUTAGE, 1000, 1.5),
            (LAYERS, 1000, self.get(&LAYERS, 1000, AWS) / 2.0),
            (STALL, 1, self.get(&STALL, 1, NO_RETRY) * 1.25),
            (STALL, 10, self.get(&STALL, 10, NO_RETRY) * 1.25),
            (STALL, 1000, self.get(&STALL, 1000, AWS) / 3.0),
            (LONG_BLIP, 1000, 85.0),
        ]);
        println!("\n| Target | Clients | Limit | Ours | |\n|---|---|---|---|---|");
        let missed = targets.filter(|(scenario, fleet, limit)| {
            let (ours, measure) = (self.get(scenario, *fleet, OURS), scenario.measure);
            let (met, side) = match measure {
                Measure::Success(_) => (ours >= *limit, "≥"),
                _ => (ours <= *limit && ours.is_finite(), "≤"),
            };
            let verdict = if met { "met" } else { "MISSED" };
            println!(
                "| {}: {} | {fleet} | {side} {limit:.2} | {ours:.2} | {verdict} |",
                scenario.name,
                measure.unit()
            );
            !met
        });
        missed.count()
    }
}

pub fn show(measure: Measure, value: f64) -> String {
    match measure {
        Measure::Success(_) => format!("{value:.1}"),
        Measure::Load => format!("{value:.2}"),
        Measure::Recovery if value.is_infinite() => "never".into(),
        Measure::Recovery => format!("{value:.0}"),
    }
}
