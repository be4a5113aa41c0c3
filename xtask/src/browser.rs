//! The wasm tests and the example page.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::tools::{cross, require, root};

const TARGET: &str = "wasm32-unknown-unknown";
const PAGE: &str = "target/page";

fn wasm<'s>(sh: &'s Shell, subcommand: &str) -> Result<Cmd<'s>> {
    Ok(cross(sh, subcommand, TARGET, "std,panic_abort")?.args([
        "-p",
        "browser",
        "--target-dir",
        "target",
    ]))
}

fn host<'s>(sh: &'s Shell, task: &str) -> Cmd<'s> {
    cmd!(sh, "cargo run --quiet -p browser-host -- {task} {PAGE}")
}

fn build_page(sh: &Shell) -> Result<()> {
    // The command-line tools must be the same version as the library.
    let id = cmd!(sh, "cargo pkgid wasm-bindgen").read()?;
    let version = id.rsplit('@').next().unwrap_or_default();
    let install = format!("cargo install --locked wasm-bindgen-cli --version {version}");
    let installed = cmd!(sh, "wasm-bindgen --version").read().unwrap_or_default();
    ensure!(installed.ends_with(version), "wasm-bindgen {version} is missing. Run: {install}");

    wasm(sh, "build")?.run()?;
    cmd!(sh, "wasm-bindgen --target web --no-typescript --out-dir {PAGE} target/{TARGET}/debug/browser.wasm").run()?;
    Ok(sh.copy_file("crates/dev/browser/index.html", PAGE)?)
}

pub fn serve_page(sh: &Shell) -> Result<()> {
    build_page(sh)?;
    println!("Open this address, and press Ctrl-C to stop:");
    ensure!(Command::from(host(sh, "serve")).status()?.success(), "the server failed");
    Ok(())
}

pub fn test(sh: &Shell) -> Result<()> {
    let driver = require("chromedriver", "sudo apt-get install chromium chromium-driver")?;
    require("node", "sudo apt-get install nodejs")?;
    build_page(sh)?;
    wasm(sh, "clippy")?.args(["--all-targets", "--", "-Dwarnings"]).run()?;

    let mut server =
        Command::from(host(sh, "serve")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let url = BufReader::new(server.stdout.take().context("no output")?).lines().next();
    let tested = wasm(sh, "test")?
        .arg("--tests")
        .env("TEST_SERVER", url.context("the server did not start")??)
        .env("CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUNNER", "wasm-bindgen-test-runner")
        .env("CHROMEDRIVER", driver)
        .env("WASM_BINDGEN_TEST_TIMEOUT", "180")
        .run();
    // Waiting closes the server's input, which stops it.
    server.wait()?;
    tested?;

    host(sh, "click").run()?;
    println!("Screenshots are in {}", root().join(PAGE).display());
    Ok(())
}
