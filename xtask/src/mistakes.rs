//! Compiles the mistakes that `docs/errors.md` lists, and checks that rustc says what the page does.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::tools::root;

const PRELUDE: &str = "use retry_tokio::*; use std::io; struct Foreign;
    async fn foreign() -> Result<u8, Foreign> { Ok(1) } async fn read() -> io::Result<u8> { Ok(1) }";

/// What the page quotes, with `…` for the types, and a mistake that must produce it.
const MISTAKES: [(&str, &str); 13] = [
    (
        "this call can time out or be cancelled, but … cannot express that",
        "retrier(Policy::new()).run(foreign).await",
    ),
    (
        "the operation gives …, which is not a future of a `Result`",
        "retry(|| std::fs::read(\"a\")).await",
    ),
    ("the operation gives …, which is not a future of a `Result`", "retry(|| async { 7 }).await"),
    ("… is not a future", "io.run(|| std::fs::read(\"a\")).await"),
    (
        "to be a future that resolves to `Result<_, Error>`, but it resolves to …",
        "io.run(foreign).await",
    ),
    ("`retry(op)` cannot be interrupted", "retry(read).cancel_on(async {}).await"),
    ("no method named `policy`", "retry(read).policy(Policy::new()).await"),
    (
        "this call's result is wrapped already",
        "io.run(read).until(|_| true, Limit::attempts(1)).detailed().await",
    ),
    (
        "this call's result is wrapped already",
        "io.run(read).until(|_| true, Limit::attempts(1)).on_interrupt(Into::into).await",
    ),
    ("… is not a timer", "retry_on((), 1, read).await"),
    ("… is not a timer", "retry_core::Retrier::<_, io::Error>::new(Policy::new(), (), 1)"),
    (
        "captured variable cannot escape `FnMut` closure body",
        "io.run(|| async { count += 1; read().await }).await",
    ),
    (
        "async closure does not implement `FnMut`",
        "io.run(async || { count += 1; read().await }).await",
    ),
];

pub fn test(sh: &Shell) -> Result<()> {
    let page = sh.read_file("docs/errors.md")?;
    let table = page.split_once("## Compiler errors").context("the page has no table")?.1;
    let quotes = Vec::from_iter(table.split('"').skip(1).step_by(2));
    for quote in &quotes {
        ensure!(MISTAKES.iter().any(|mistake| mistake.0 == *quote), "no mistake checks {quote:?}");
    }
    let (dir, root) = (tempfile::tempdir()?, root());
    let _dir = sh.push_dir(dir.path());
    let dependencies = ["retry-core", "retry-tokio"]
        .map(|name| format!("{name}.path = {:?}\n", root.join("crates").join(name)));
    sh.write_file(
        "Cargo.toml",
        format!(
            "package = {{ name = \"user\", edition = \"2024\" }}\n[dependencies]\n{}",
            dependencies.concat()
        ),
    )?;
    sh.copy_file(root.join("Cargo.lock"), ".")?;
    for (quote, mistake) in MISTAKES {
        ensure!(quotes.contains(&quote), "the page does not quote {quote:?}");
        let function =
            format!("async fn user(io: Retrier<io::Error>, mut count: u8) {{ {mistake}; }}");
        sh.write_file("src/lib.rs", format!("{PRELUDE}\n{function}"))?;
        let check =
            cmd!(sh, "cargo check --quiet --message-format short --target-dir {root}/target");
        let output = check.quiet().ignore_status().read_stderr()?;
        // It is the first error that people read.
        let first = output.lines().find(|line| line.contains(": error")).unwrap_or_default();
        ensure!(
            quote.split('…').all(|part| first.contains(part)),
            "`{mistake}` should say {quote:?}, but:\n{output}"
        );
    }
    println!("{} mistakes get the errors that the manual promises", MISTAKES.len());
    Ok(())
}
