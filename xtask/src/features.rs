//! Each feature alone, the minimum Rust version, and what each crate drags in.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

/// The runtimes that each crate may depend on, with its default features.
const RUNTIMES: [(&str, &[&str]); 9] = [
    ("retry-core", &[]),
    ("retry-blocking", &[]),
    ("retry-http", &[]),
    ("retry-tower", &[]),
    ("retry-tokio", &["tokio"]),
    ("retry-smol", &["async-io"]),
    ("retry-async-std", &["async-io"]),
    ("retry-embassy", &["embassy-time"]),
    ("retry-wasm", &["wasm-bindgen"]),
];

pub fn test(sh: &Shell) -> Result<()> {
    for (name, allowed) in RUNTIMES {
        let tree = cmd!(sh, "cargo tree -p {name} --edges normal --prefix none").read()?;
        let crates = Vec::from_iter(tree.lines().filter_map(|line| line.split(' ').next()));
        let runtimes = ["tokio", "async-io", "async-std", "smol", "embassy-time", "wasm-bindgen"];
        let found = Vec::from_iter(runtimes.into_iter().filter(|runtime| crates.contains(runtime)));
        ensure!(found == allowed, "{name} depends on {found:?}, but should on {allowed:?}");
        let macros = tree.contains("(proc-macro)") && matches!(name, "retry-core" | "retry-tokio");
        ensure!(!macros, "{name} depends on a proc macro");
    }

    let metadata: Value =
        serde_json::from_str(&cmd!(sh, "cargo metadata --no-deps --format-version 1").read()?)?;
    let packages = metadata["packages"].as_array().context("no packages")?;
    let mut minimum = "";
    for package in packages.iter().filter(|package| package["publish"].is_null()) {
        let (name, features) =
            (package["name"].as_str().context("no name")?, package["features"].as_object());
        minimum = package["rust_version"].as_str().context("no rust-version")?;
        for feature in [""]
            .into_iter()
            .chain(features.into_iter().flat_map(|map| map.keys().map(String::as_str)))
        {
            cmd!(sh, "cargo clippy --quiet -p {name} --no-default-features --features {feature} -- -Dwarnings").run()?;
        }
    }

    // `MINIMUM_RUSTC` names a compiler that rustup does not manage.
    let rustc = sh
        .var("MINIMUM_RUSTC")
        .or_else(|_| cmd!(sh, "rustup which rustc --toolchain {minimum}").read());
    let rustc = rustc.with_context(|| {
        format!("Rust {minimum} is missing. Run: rustup toolchain install {minimum}")
    })?;
    ensure!(
        cmd!(sh, "{rustc} --version").read()?.contains(minimum),
        "{rustc} is not Rust {minimum}"
    );
    let crates = crate::PUBLISHED.map(|name| ["-p", name]).concat();
    Ok(cmd!(sh, "cargo check {crates...} --all-features --target-dir target/minimum")
        .env("RUSTC", rustc)
        .run()?)
}
