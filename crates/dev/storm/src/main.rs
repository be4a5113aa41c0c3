//! Outages in invented time, against the real state machine and budget and against their peers.

mod client;
mod live;
mod plot;
mod record;
mod results;
mod scenario;
mod world;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;

use client::{AWS, Client, NO_RETRY, OURS};
use results::Results;

#[derive(Parser)]
#[command(bin_name = "cargo xtask storm")]
struct Options {
    /// Exit 1 if a target is missed
    #[arg(long)]
    check: bool,
    /// Run the blip and the stall on real sockets instead
    #[arg(long, conflicts_with = "check")]
    live: bool,
    /// Leave out the peers that no target refers to, and the plots
    #[arg(long)]
    quick: bool,
    /// The first of five seeds. The rules were tuned on seeds under 100
    #[arg(long, default_value_t = 1000)]
    seed: u32,
    /// Where the plots go
    #[arg(long, default_value = "target/storm")]
    plots: PathBuf,
}

fn main() -> Result<()> {
    let Options { check, live, quick, seed, plots } = Options::parse();
    let seed = u64::from(seed);
    if live {
        return live::run(seed);
    }
    let clients = if quick { vec![OURS, NO_RETRY, AWS] } else { Client::all() };
    let results = Results::simulate(clients, seed..seed + 5);
    results.print();
    let missed = results.check();
    if !quick {
        plot::draw_all(&plots, seed)?;
        println!("\nPlots are in {}", plots.display());
    }
    ensure!(!check || missed == 0, "{missed} targets were missed");
    Ok(())
}
