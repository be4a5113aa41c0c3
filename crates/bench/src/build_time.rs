//! How long a clean debug build takes, once tokio is built.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::harness::Bench;

pub fn clean_builds(bench: &mut Bench) -> Result<()> {
    if !bench.begin("Clean build") {
        return Ok(());
    }
    let ours = format!(
        "retry-tokio = {{ path = {:?} }}",
        concat!(env!("CARGO_MANIFEST_DIR"), "/../retry-tokio")
    );
    let alone = seconds("", &[])?;
    let theirs = seconds("backon = \"1.7\"", &["backon", "fastrand"])? - alone;
    let ours = seconds(&ours, &["retry-tokio", "retry-core", "futures-core"])? - alone;
    println!(
        "| Above tokio alone | Seconds |\n|---|---|\n| backon | {theirs:.2} |\n| retry-core and retry-tokio | {ours:.2} |"
    );
    bench.at_most("Clean build: seconds, 1.5 times backon's", ours, theirs * 1.5);
    Ok(())
}

fn seconds(dependency: &str, packages: &[&str]) -> Result<f64> {
    let dir = tempfile::tempdir()?;
    let tokio = "tokio = { version = \"1\", features = [\"rt\", \"time\"] }";
    let manifest = format!(
        "[package]\nname = \"user\"\nedition = \"2024\"\n[lib]\npath = \"lib.rs\"\n[dependencies]\n{tokio}\n{dependency}"
    );
    std::fs::write(dir.path().join("Cargo.toml"), manifest)?;
    std::fs::write(dir.path().join("lib.rs"), "")?;
    let cargo = |args: &[&str]| {
        let (mut cargo, start) = (Command::new("cargo"), Instant::now());
        // Cargo would compile our crates incrementally, as it does for paths but not for git.
        cargo
            .args(args)
            .args(["--quiet", "--target-dir", "target"])
            .current_dir(&dir)
            .env("CARGO_INCREMENTAL", "0");
        ensure!(cargo.status()?.success(), "cargo {args:?} failed");
        Ok(start.elapsed().as_secs_f64())
    };
    cargo(&["build"])?;
    let clean = Vec::from_iter(
        ["clean", "-p", "user"]
            .into_iter()
            .chain(packages.iter().flat_map(|package| ["-p", package])),
    );
    (0..5)
        .try_fold(f64::MAX, |best, _| Ok(best.min(cargo(&clean).and_then(|_| cargo(&["build"]))?)))
}
