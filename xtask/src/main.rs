//! The project's tasks. `cargo xtask --help` lists them.

mod browser;
mod embedded;
mod features;
mod minimum;
mod mistakes;
mod package;
mod proof;
mod tools;

use anyhow::{Context, Result};
use clap::Parser;
use xshell::{Cmd, Shell, cmd};

const PUBLISHED: [&str; 11] = [
    "retry-core",
    "retry-tokio",
    "retry-smol",
    "retry-async-std",
    "retry-embassy",
    "retry-wasm",
    "retry-blocking",
    "retry-http",
    "retry-tower",
    "retry-reqwest",
    "retry-tonic",
];
/// Programs with no tests of their own, which would only slow the test build.
const NOT_TESTED: [&str; 4] = ["bench", "browser-host", "pace", "storm"];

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
    /// Run the transaction recipe against a real PostgreSQL on loopback
    TestPostgres,
    /// Compare retry-tonic with grpcio's own client, against a grpcio server on loopback
    TestGrpc,
    /// Run the conformance suite, the API client and the example page in headless Chromium
    TestWasm,
    /// Serve the example page on loopback
    Page,
    /// Run the conformance suite as firmware under QEMU
    TestEmbedded,
    /// Check each feature alone, the minimum Rust version, and the dependency trees
    TestFeatures,
    /// Build with the lowest version of each dependency that the manifests allow
    TestMinimumVersions,
    /// Run the transport tests with native-tls and hickory turned on in reqwest
    TestBackends,
    /// Check the text of the compiler errors that the manual promises
    TestMistakes,
    /// Package the published crates, and run a consumer from the packages and from git
    Package,
    /// Measure line coverage, and exit 1 below the targets
    Coverage,
    /// Run cargo-mutants on retry-core and retry-http, and exit 1 under 95%
    Mutants {
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Fuzz the parsers of hints, ranges, envelopes and policy files
    Fuzz {
        #[arg(default_value_t = 120)]
        seconds: u32,
    },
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
    /// Run paced workers against nginx's rate limit, beside botocore's adaptive mode
    #[command(disable_help_flag = true)]
    Pace {
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Measure our overhead beside the peers'
    Bench {
        /// Exit 1 if a target is missed
        #[arg(long)]
        check: bool,
        /// Build with LTO, in place of a plain `--release`
        #[arg(long)]
        lto: bool,
        /// Run only the tables whose title contains this
        filter: Option<String>,
    },
}

fn main() -> Result<()> {
    let (task, sh) = (Task::parse(), &Shell::new()?);
    sh.change_dir(tools::root());
    match task {
        Task::Test => {
            let skip = NOT_TESTED.map(|name| ["--exclude", name]).concat();
            Ok(cmd!(sh, "cargo test --workspace {skip...}").run()?)
        }
        Task::TestFeatures => features::test(sh),
        Task::TestMinimumVersions => minimum::test(sh),
        Task::TestBackends => {
            Ok(cmd!(sh, "cargo test -p testbed --test http --features backends connecting::")
                .run()?)
        }
        Task::TestMistakes => mistakes::test(sh),
        Task::Package => package::test(sh),
        Task::Coverage => proof::coverage(sh),
        Task::Mutants { args } => proof::mutants(sh, &args),
        Task::Fuzz { seconds } => proof::fuzz(sh, seconds),
        Task::Lint => lint(sh),
        Task::Demo => Ok(cmd!(sh, "cargo run --quiet -p demo").quiet().run()?),
        Task::TestLoom => {
            let test = cmd!(sh, "cargo test -p retry-core --test loom --target-dir target/loom");
            Ok(test.env("RUSTFLAGS", "--cfg loom").run()?)
        }
        Task::TestNginx => {
            tools::require("nginx", "sudo apt-get install nginx-light")?;
            Ok(test_named(sh, "nginx").run()?)
        }
        Task::TestPostgres => {
            // Debian keeps the server's programs off the path.
            let versions = sh.read_dir("/usr/lib/postgresql").unwrap_or_default();
            let mut path = Vec::from_iter(std::env::split_paths(&sh.var("PATH")?));
            path.extend(versions.iter().rev().map(|version| version.join("bin")));
            let path = std::env::join_paths(path)?;
            which::which_in("initdb", Some(&path), ".")
                .context("`initdb` is missing. Run: sudo apt-get install postgresql")?;
            Ok(test_named(sh, "postgres").env("PATH", path).run()?)
        }
        Task::TestGrpc => {
            let found = cmd!(sh, "python3 -c 'import grpc'").quiet().run();
            found.context("grpcio is missing. Run: pip install grpcio")?;
            Ok(test_named(sh, "grpcio").run()?)
        }
        Task::TestWasm => browser::test(sh),
        Task::Page => browser::serve_page(sh),
        Task::TestEmbedded => embedded::test(sh),
        Task::Size { check } => embedded::size(sh, check),
        Task::Storm { args } => Ok(cmd!(sh, "cargo run -p storm --release -- {args...}").run()?),
        Task::Pace { args } => {
            tools::require("nginx", "sudo apt-get install nginx-light")?;
            Ok(cmd!(sh, "cargo run -p pace --release -- {args...}").run()?)
        }
        Task::Bench { check, lto, filter } => {
            tools::require("valgrind", "sudo apt-get install valgrind")?;
            let profile = if lto { "lto" } else { "release" };
            let check = check.then_some("--check");
            Ok(cmd!(sh, "cargo run -p bench --profile {profile} -- {check...} {filter...}")
                .run()?)
        }
    }
}

/// One test that `cargo xtask test` leaves out. It selects the same crates, to reuse that build.
fn test_named<'s>(sh: &'s Shell, name: &str) -> Cmd<'s> {
    let skip = NOT_TESTED.map(|name| ["--exclude", name]).concat();
    cmd!(sh, "cargo test --workspace {skip...} --test {name} -- --nocapture")
}

fn lint(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    for workspace in ["firmware", "fuzz"] {
        cmd!(sh, "cargo fmt --check --manifest-path crates/dev/{workspace}/Cargo.toml").run()?;
    }
    cmd!(sh, "cargo clippy --workspace --all-targets --all-features -- -Dwarnings").run()?;
    cmd!(sh, "cargo check --workspace").run()?;
    let doc = cmd!(sh, "cargo doc --workspace --no-deps --all-features --lib");
    Ok(doc.env("RUSTDOCFLAGS", "-Dwarnings").run()?)
}
