//! The slow checks of the tests themselves: coverage, mutants and fuzzing.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::tools::require;

/// retry-wasm runs only in a browser, where this tool cannot measure it.
pub fn coverage(sh: &Shell) -> Result<()> {
    require("cargo-llvm-cov", "cargo install --locked cargo-llvm-cov")?;
    let (skip, json) =
        (crate::NOT_TESTED.map(|name| ["--exclude", name]).concat(), "target/coverage.json");
    // `--no-report` keeps the data of earlier runs, which would count lines that are gone.
    cmd!(sh, "cargo llvm-cov clean --workspace").run()?;
    // This builds no examples, so it skips the tests that run one.
    cmd!(sh, "cargo llvm-cov --workspace {skip...} --no-report -- --skip fetch_").run()?;
    cmd!(sh, "cargo llvm-cov report --json --summary-only --output-path {json}").run()?;
    let report: Value = serde_json::from_str(&sh.read_file(json)?)?;
    let files = report["data"][0]["files"].as_array().context("no files in the report")?;
    println!("\n| Crate | Lines covered | Target |\n|---|---|---|");
    let missed = crate::PUBLISHED.into_iter().filter(|&name| name != "retry-wasm").filter(|name| {
        let ours = |file: &&Value| {
            file["filename"].as_str().is_some_and(|path| path.contains(&format!("{name}/src")))
        };
        let lines = |key| {
            files
                .iter()
                .filter(ours)
                .filter_map(|file| file["summary"]["lines"][key].as_f64())
                .sum::<f64>()
        };
        let (covered, target) = (
            100.0 * lines("covered") / lines("count"),
            if matches!(*name, "retry-core" | "retry-http") { 98.0 } else { 90.0 },
        );
        println!("| {name} | {covered:.1}% | {target}% |");
        covered.is_nan() || covered < target
    });
    let missed = Vec::from_iter(missed);
    ensure!(missed.is_empty(), "below the target: {missed:?}");
    Ok(())
}

/// `args` go to cargo-mutants. `--iterate` tries only what the last run did not catch.
pub fn mutants(sh: &Shell, args: &[String]) -> Result<()> {
    require("cargo-mutants", "cargo install --locked cargo-mutants")?;
    require("cargo-nextest", "cargo install --locked cargo-nextest")?;
    let (mut caught, mut survivors) = (0, String::new());
    for name in ["retry-core", "retry-http"] {
        let out = format!("target/mutants/{name}");
        sh.create_dir(&out)?;
        let mutants = || cmd!(sh, "cargo mutants -p {name} --jobs 2 --output {out}");
        let read = |file| sh.read_file(format!("{out}/mutants.out/{file}.txt")).unwrap_or_default();
        // A mutant that makes a test hang has been caught too. Survivors are an exit status of 2.
        let mut run = |command: xshell::Cmd<'_>| {
            let status = std::process::Command::from(command).status()?;
            ensure!(matches!(status.code(), Some(0 | 2 | 3)), "cargo-mutants failed with {status}");
            caught += read("caught").lines().count();
            Ok(())
        };
        run(mutants().args(args).args(["--timeout", "15"]))?;
        if name == "retry-http" && !read("missed").is_empty() {
            // What only real sockets can show is tested in a slower crate.
            run(mutants().args(["--iterate", "--timeout", "60", "--test-package", "testbed"]))?;
        }
        caught += read("timeout").lines().count();
        survivors += &read("missed");
    }
    let viable = caught + survivors.lines().count();
    println!("\n{survivors}\n{caught} of {viable} viable mutants were caught");
    ensure!(caught * 100 >= viable * 95, "that is under 95%");
    Ok(())
}

pub fn fuzz(sh: &Shell, seconds: u32) -> Result<()> {
    require("cargo-fuzz", "cargo install --locked cargo-fuzz")?;
    let (corpus, limit) = ("crates/dev/fuzz/target/corpus", format!("-max_total_time={seconds}"));
    sh.create_dir(corpus)?;
    sh.copy_file("crates/retry-http/tests/formats/1.toml", corpus)?;
    // No sanitizer, since there is no `unsafe`. Overflow checks are on.
    let run = cmd!(
        sh,
        "cargo fuzz run --fuzz-dir crates/dev/fuzz --sanitizer none --debug-assertions parsers {corpus}"
    );
    Ok(run
        .args([
            "--",
            &limit,
            "-timeout=5",
            "-dict=crates/dev/fuzz/words.dict",
            "-verbosity=0",
            "-print_final_stats=1",
        ])
        .run()?)
}
