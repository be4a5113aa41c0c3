//! The project's tasks. `cargo xtask --help` lists them.

mod browser;
mod embedded;
mod tools;

use anyhow::Result;
use clap::Parser;
use xshell::{Shell, cmd};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test that needs only Rust, on every host runtime
    Test,
    /// Run rustfmt, clippy, cargo check and rustdoc, with warnings denied
    Lint,
    /// Call flaky servers on loopback from each runtime, and print the timelines
    Demo,
    /// Check every interleaving of the budget and the breaker
    TestLoom,
    /// Run the HTTP clients against a real nginx on loopback
    TestNginx,
    /// Run the conformance suite, the API client and the example page in headless Chromium
    TestWasm,
    /// Serve the example page on loopback
    Page,
    /// Run the conformance suite as firmware under QEMU
    TestEmbedded,
    /// Print flash and future sizes on Cortex-M, beside backon's
    Size {
        /// Exit 1 if a target is missed
        #[arg(long)]
        check: bool,
    },
    /// Simulate outages beside the peers, or with --live confirm them on real sockets
    #[command(disable_help_flag = true)]
    Storm {
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Measure our overhead beside the peers'
    Bench {
        /// Exit 1 if a target is missed
        #[arg(long)]
        check: bool,
        /// Build as a plain `--release`, without LTO
        #[arg(long)]
        no_lto: bool,
        /// Run only the tables whose title contains this
        filter: Option<String>,
    },
}

fn main() -> Result<()> {
    let (task, sh) = (Task::parse(), &Shell::new()?);
    sh.change_dir(tools::root());
    match task {
        Task::Test => Ok(cmd!(
            sh,
            "cargo test --workspace --exclude bench --exclude browser-host --exclude storm"
        )
        .run()?),
        Task::Lint => lint(sh),
        Task::Demo => Ok(cmd!(sh, "cargo run --quiet -p demo").quiet().run()?),
        Task::TestLoom => {
            let test = cmd!(sh, "cargo test -p retry-core --test loom --target-dir target/loom");
            Ok(test.env("RUSTFLAGS", "--cfg loom").run()?)
        }
        Task::TestNginx => {
            tools::require("nginx", "sudo apt-get install nginx-light")?;
            Ok(cmd!(sh, "cargo test -p testbed --test nginx").run()?)
        }
        Task::TestWasm => browser::test(sh),
        Task::Page => browser::serve_page(sh),
        Task::TestEmbedded => embedded::test(sh),
        Task::Size { check } => embedded::size(sh, check),
        Task::Storm { args } => Ok(cmd!(sh, "cargo run -p storm --release -- {args...}").run()?),
        Task::Bench { check, no_lto, filter } => {
            tools::require("valgrind", "sudo apt-get install valgrind")?;
            let profile = if no_lto { "release" } else { "lto" };
            let check = check.then_some("--check");
            Ok(cmd!(sh, "cargo run -p bench --profile {profile} -- {check...} {filter...}")
                .run()?)
        }
    }
}

fn lint(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo fmt --check --manifest-path crates/firmware/Cargo.toml").run()?;
    cmd!(sh, "cargo clippy --workspace --all-targets --all-features -- -Dwarnings").run()?;
    cmd!(sh, "cargo check --workspace").run()?;
    let doc = cmd!(sh, "cargo doc --workspace --no-deps --all-features --lib");
    Ok(doc.env("RUSTDOCFLAGS", "-Dwarnings").run()?)
}
