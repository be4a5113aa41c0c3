//! Runs the cells, scores them, and checks the targets.

use std::time::Duration;

use itertools::Itertools;
use rayon::prelude::*;
use retry_core::Budget;
use retry_core::integration::Tuning;

use crate::grid::{Cell, Fault, Patience, Traffic};
use crate::strategy::{Peer, Strategy};
use crate::world::{Outcome, simulate};

/// A cell within this many points of the better choice counts as close.
pub const CLOSE: f64 = 10.0;

pub struct Row {
    pub cell: Cell,
    never: Outcome,
    no_budget: Outcome,
    ours: Outcome,
}

impl Row {
    /// The calls lost beyond the better of never retrying and having no budget, in percent.
    fn excess(&self, outcome: &Outcome) -> f64 {
        let best = self.never.lost.min(self.no_budget.lost);
        100.0 * (f64::from(outcome.lost) - f64::from(best)) / f64::from(self.never.calls)
    }

    pub fn score(&self) -> f64 {
        self.excess(&self.ours)
    }
}

fn ours(template: &Budget) -> Strategy<'_> {
    Strategy::Ours { template, keeps_errors: true }
}

pub fn run(cells: &[Cell]) -> Vec<Row> {
    let row = |cell: &Cell| Row {
        cell: *cell,
        never: simulate(cell, Strategy::Never),
        no_budget: simulate(cell, Strategy::NoBudget),
        ours: simulate(cell, ours(&Budget::new())),
    };
    cells.par_iter().with_max_len(1).map(row).collect()
}

/// The percentage of `rows` in which `outcome` is close to the better choice.
fn share_close(rows: &[&Row], outcome: impl Fn(&Row) -> Outcome + Sync) -> f64 {
    let close = rows.par_iter().with_max_len(1).filter(|row| row.excess(&outcome(row)) <= CLOSE);
    100.0 * close.count() as f64 / rows.len() as f64
}

/// Every seventh cell, which meets every level of every dimension.
fn sample(rows: &[Row]) -> Vec<&Row> {
    rows.iter().step_by(7).collect()
}

#[derive(Default)]
pub struct Targets {
    pub missed: u32,
}

impl Targets {
    fn report(&mut self, target: &str, measured: String, is_met: bool) {
        println!("| {target} | {measured} | {} |", if is_met { "met" } else { "MISSED" });
        self.missed += u32::from(!is_met);
    }

    /// Reports the worst of `values`, which must not exceed `limit`.
    fn at_most<'r>(
        &mut self,
        target: &str,
        limit: f64,
        values: impl Iterator<Item = (f64, &'r Row)>,
    ) {
        let values = values.sorted_by(|a, b| b.0.total_cmp(&a.0)).collect_vec();
        let over = values.iter().take_while(|value| value.0 > limit).count();
        let (worst, row) = values[0];
        let measured =
            format!("{over} of {} cells over; worst {worst:.2} ({})", values.len(), row.cell);
        self.report(&format!("{target}: at most {limit}"), measured, over == 0);
    }

    pub fn pools(&mut self, rows: &[Row]) {
        let pools = rows.iter().filter_map(|row| match row.cell.traffic {
            Traffic::Pool { workers } => Some((workers as f64, row)),
            Traffic::Poisson { .. } => None,
        });
        let extra = pools.clone().map(|(workers, row)| {
            ((f64::from(row.ours.lost) - f64::from(row.no_budget.lost)) / workers, row)
        });
        self.at_most("1. Items that a pool's worker loses beyond no budget", 1.0, extra);
        let patient = pools.filter(|(_, row)| row.cell.patience == Patience::Unlimited);
        let lost = patient.map(|(_, row)| (row.ours.lost.into(), row));
        self.at_most("1. Items lost with a deadline longer than the outage", 0.0, lost);
    }

    pub fn stalls(&mut self, rows: &[Row]) {
        let stalls = rows.iter().filter(|row| row.cell.fault == Fault::Stalled);
        let stalls = stalls.filter_map(|row| Some((row.never.recovery?, row)));
        let stuck = stalls.clone().map(|(_, row)| (f64::from(row.ours.recovery.is_none()), row));
        self.at_most("2. Stalls that never retrying recovers from, and we do not", 0.0, stuck);
        let ratios = stalls.filter(|(_, row)| row.cell.clients() <= 20).map(|(never, row)| {
            let seconds = |time: Duration| time.as_secs_f64().max(1.0);
            (row.ours.recovery.map_or(f64::INFINITY, seconds) / seconds(never), row)
        });
        self.at_most("2. Time to recover with up to 20 clients, as a ratio", 1.25, ratios);
    }

    pub fn losses(&mut self, rows: &[Row]) {
        let share = share_close(&rows.iter().collect_vec(), |row| row.ours);
        let target = "3. Cells within 10 points of the better choice: at least 90%";
        self.report(target, format!("{share:.1}% of {}", rows.len()), share >= 90.0);
    }

    /// Load is summed over the longest total outages under Poisson traffic.
    pub fn load(&mut self, rows: &[Row]) {
        let longest = rows.iter().map(|row| row.cell.lasts).max();
        let outages = rows.iter().filter(|Row { cell, .. }| {
            Some(cell.lasts) == longest
                && matches!(cell.fault, Fault::Refused | Fault::Silent | Fault::Stalled)
                && matches!(cell.traffic, Traffic::Poisson { .. })
        });
        let (few, many): (Vec<_>, Vec<_>) = outages.partition(|row| row.cell.clients() <= 20);
        for (name, rows, keeps_errors, limit) in [
            ("up to 20 clients", &few, true, 1.1),
            ("the most clients", &many, true, 1.5),
            ("up to 20 clients that keep no response", &few, false, 2.0),
            ("the most clients, keeping no response", &many, false, 2.0),
        ] {
            let strategy = Strategy::Ours { template: &Budget::new(), keeps_errors };
            let outcome =
                |row: &&Row| if keeps_errors { row.ours } else { simulate(&row.cell, strategy) };
            let outcomes: Vec<_> = rows.par_iter().with_max_len(1).map(outcome).collect();
            let sum = |part: fn(&Outcome) -> u32| f64::from(outcomes.iter().map(part).sum::<u32>());
            let load = sum(|outcome| outcome.attempts) / sum(|outcome| outcome.calls);
            let each = outcomes.iter().map(|one| f64::from(one.attempts) / f64::from(one.calls));
            let measured = format!("{load:.2}; worst cell {:.2}", each.fold(0.0, f64::max));
            let target = format!("4. Attempts a call in long outages, {name}: at most {limit}");
            self.report(&target, measured, load <= limit);
        }
    }

    pub fn sensitivity(&mut self, rows: &[Row]) {
        let rows = sample(rows);
        let base = share_close(&rows, |row| row.ours);
        let moves = [0.75, 1.25].into_iter().flat_map(moved).map(|(name, budget)| {
            (share_close(&rows, |row| simulate(&row.cell, ours(&budget))) - base, name)
        });
        let (change, name) = moves.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs())).expect("moves");
        let target = "5. Change in line 3 when a constant moves by a quarter: under 5 points";
        self.report(target, format!("worst {change:+.1} ({name})"), change.abs() < 5.0);
    }
}

/// The default budget with each of its constants in turn multiplied by `factor`.
fn moved(factor: f64) -> Vec<(String, Budget)> {
    let scale = |value: u32| (f64::from(value) * factor).round() as u32;
    let mut budgets = vec![
        ("capacity", Budget::new().capacity(scale(Budget::new().get_capacity()))),
        ("refill", Budget::new().refill(Budget::new().get_refill() * factor)),
    ];
    macro_rules! tune {
        ($($name:ident),*) => {
            let Tuning { $($name),* } = Tuning::DEFAULT;
            $(
                let tuning = Tuning { $name: scale($name), ..Tuning::DEFAULT };
                budgets.push((stringify!($name), Budget::new().tuned(tuning)));
            )*
        };
    }
    tune!(
        silence_cost,
        weight,
        silence_weight,
        down_at,
        slow_after,
        slow_earns,
        lull_gaps,
        lull_share,
        flaky_after,
        retry_after,
        first_gap,
        longest_lull,
        look_after,
        last_chance
    );
    budgets.into_iter().map(|(name, budget)| (format!("`{name}` × {factor}"), budget)).collect()
}

pub fn print_peers(rows: &[Row]) {
    let rows = sample(rows);
    println!("\n| % of {} cells within 10 points | Our schedule | Its defaults |", rows.len());
    println!("|---|---|---|");
    println!("| Ours | {:.0} | |", share_close(&rows, |row| row.ours));
    let dropping = Strategy::Ours { template: &Budget::new(), keeps_errors: false };
    let share = |strategy| share_close(&rows, |row| simulate(&row.cell, strategy));
    println!("| Ours, keeping no response | {:.0} | |", share(dropping));
    println!("| Never retrying | {:.0} | |", share_close(&rows, |row| row.never));
    for peer in [Peer::Backon, Peer::ReqwestRetry, Peer::Tower, Peer::Aws, Peer::Grpc] {
        let [limited, defaults] = [Strategy::Limited(peer), Strategy::Defaults(peer)].map(share);
        println!("| {peer:?} | {limited:.0} | {defaults:.0} |");
    }
}

/// A short outage of a busy server with a large fleet, which is our weakest kind of cell.
pub fn print_blip() {
    let cells = (0..5).map(Cell::blip).collect_vec();
    let rows = run(&cells);
    let mean = |part: fn(&Row) -> Outcome| rows.iter().map(|row| part(row).lost).sum::<u32>() / 5;
    let (ours, never, plain) = (mean(|r| r.ours), mean(|r| r.never), mean(|r| r.no_budget));
    println!(
        "\nCalls lost when {}: ours {ours}, never retrying {never}, no budget {plain}",
        cells[0]
    );
}

/// Groups the cells that are not close by fault and number of clients.
pub fn print_losses(rows: &[Row]) {
    println!(
        "\n| Where we lose | Cells | Median points | Worst cell | Points |\n|---|---|---|---|---|"
    );
    let lost = rows.iter().filter(|row| row.score() > CLOSE);
    let lost = lost.sorted_by(|a, b| b.score().total_cmp(&a.score()));
    let groups = lost.into_group_map_by(|row| {
        let clients = if row.cell.clients() > 20 { "many" } else { "few" };
        format!("{}, {clients} clients", row.cell.fault)
    });
    for (name, rows) in groups.iter().sorted_by_key(|group| group.0) {
        let (worst, median) = (rows[0], rows[rows.len() / 2].score());
        println!(
            "| {name} | {} | {median:.0} | {} | {:.0} |",
            rows.len(),
            worst.cell,
            worst.score()
        );
    }
}
