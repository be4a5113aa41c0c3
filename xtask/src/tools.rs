//! Finding the programs and targets that a task needs, and saying how to get a missing one.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use wait_timeout::ChildExt;
use xshell::{Cmd, Shell, cmd};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

pub fn require(program: &str, install: &str) -> Result<PathBuf> {
    which::which(program).ok().with_context(|| format!("`{program}` is missing. Run: {install}"))
}

/// A `cargo` command for `target`. It uses the installed target if there is one, and otherwise
/// builds the standard library's `crates` from source.
pub fn cross<'s>(sh: &'s Shell, subcommand: &str, target: &str, crates: &str) -> Result<Cmd<'s>> {
    let rustlib = Path::new(&cmd!(sh, "rustc --print sysroot").read()?).join("lib/rustlib");
    let cargo = cmd!(sh, "cargo {subcommand} --target {target}");
    if rustlib.join(target).exists() {
        Ok(cargo)
    } else if rustlib.join("src/rust/library").exists() {
        Ok(cargo.arg(format!("-Zbuild-std={crates}")).env("RUSTC_BOOTSTRAP", "1"))
    } else {
        bail!("the {target} target is missing. Run: rustup target add {target}")
    }
}

/// Runs `command`, and kills it if it takes longer than `limit`.
pub fn run_within(command: Cmd<'_>, limit: Duration) -> Result<()> {
    let name = command.to_string();
    let mut child = Command::from(command).spawn()?;
    let Some(status) = child.wait_timeout(limit)? else {
        child.kill()?;
        bail!("`{name}` did not finish in {limit:?}");
    };
    ensure!(status.success(), "`{name}` failed with {status}");
    Ok(())
}
