//! Outages in invented time, against the real state machine and budget and against their peers.

mod grid;
mod live;
mod plot;
mod server;
mod strategy;
mod sweep;
mod world;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask storm")]
struct Options {
    /// Exit 1 if a target is missed
    #[arg(long)]
    check: bool,
    /// Run a real pool through a server's restart instead
    #[arg(long, conflicts_with = "check")]
    live: bool,
    /// Use the grid that the rules are tuned on, not the one that is reported
    #[arg(long)]
    tuning: bool,
    /// Run a seventh of the cells, and leave out the moved constants, the peers and the picture
    #[arg(long, conflicts_with = "check")]
    quick: bool,
    /// Where the picture goes
    #[arg(long, default_value = "target/sweep.svg")]
    plot: PathBuf,
}

fn main() -> Result<()> {
    let Options { check, live, tuning, quick, plot } = Options::parse();
    if live {
        return live::run();
    }
    let cells = if tuning { grid::TUNING } else { grid::REPORT }.cells();
    let rows = sweep::run(&Vec::from_iter(cells.into_iter().step_by(if quick { 7 } else { 1 })));
    println!("| Target | Measured | |\n|---|---|---|");
    let mut targets = sweep::Targets::default();
    targets.pools(&rows);
    targets.stalls(&rows);
    targets.losses(&rows);
    targets.load(&rows);
    if !quick {
        targets.sensitivity(&rows);
        sweep::print_peers(&rows);
        plot::draw(&plot, &rows)?;
    }
    sweep::print_losses(&rows);
    sweep::print_blip();
    ensure!(!check || targets.missed == 0, "{} targets were missed", targets.missed);
    Ok(())
}
