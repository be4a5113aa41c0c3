//! How long a clean debug build takes, above that of tokio alone.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::harness::Bench;

const ROUNDS: usize = 9;
pub const OURS: &str =
    concat!("retry-tokio.path = '", env!("CARGO_MANIFEST_DIR"), "/../../retry-tokio'");

pub fn clean_builds(bench: &mut Bench) -> Result<()> {
    if !bench.begin("Clean build") {
        return Ok(());
    }
    let users = [user("")?, user("backon = \"1.7\"")?, user(OURS)?];
    // The core does not depend on tokio, so the two compile side by side. One job shows the work.
    let mut least = [[f64::MAX; 2]; 3];
    for _ in 0..ROUNDS {
        for (user, least) in users.iter().zip(&mut least) {
            for (jobs, least) in ["default", "1"].into_iter().zip(least) {
                cargo(user, &["clean"])?;
                *least = least.min(cargo(user, &["build", "--jobs", jobs])?);
            }
        }
    }
    let [alone, rest @ ..] = least;
    let [theirs, ours] = rest.map(|seconds| [seconds[0] - alone[0], seconds[1] - alone[1]]);
    println!("Above tokio alone ({:.2} s, and {:.2} s with one job).\n", alone[0], alone[1]);
    println!("| | Seconds | With one job |\n|---|---|---|");
    for (name, [all, one]) in [("backon", theirs), ("retry-core and retry-tokio", ours)] {
        println!("| {name} | {all:.2} | {one:.2} |");
    }
    bench.at_most("Clean build: seconds, 1.5 times backon's", ours[0], theirs[0] * 1.5);
    bench.at_most("The same with one job", ours[1], theirs[1] * 1.5);
    Ok(())
}

/// An empty crate that depends on tokio and on `dependency`.
pub fn user(dependency: &str) -> Result<TempDir> {
    let dir = tempfile::tempdir()?;
    let tokio = "tokio = { version = \"1\", features = [\"rt\", \"time\"] }";
    let manifest = format!(
        "[package]\nname = \"user\"\nedition = \"2024\"\n[lib]\npath = \"lib.rs\"\n[dependencies]\n{tokio}\n{dependency}"
    );
    std::fs::write(dir.path().join("Cargo.toml"), manifest)?;
    std::fs::write(dir.path().join("lib.rs"), "")?;
    Ok(dir)
}

/// Returns the seconds that the command took.
pub fn cargo(user: &TempDir, args: &[&str]) -> Result<f64> {
    let (mut cargo, start) = (Command::new("cargo"), Instant::now());
    cargo.args(args).args(["--quiet", "--target-dir", "target"]).current_dir(user);
    // Cargo would compile our crates incrementally, as it does for paths but not for git.
    ensure!(cargo.env("CARGO_INCREMENTAL", "0").status()?.success(), "cargo {args:?} failed");
    Ok(start.elapsed().as_secs_f64())
}
