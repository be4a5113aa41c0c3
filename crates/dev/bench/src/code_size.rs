//! How much code each place that retries adds to a plain `--release` program.

use anyhow::Result;
use object::{Object, ObjectSection};

use crate::build_time::{OURS, cargo, user};
use crate::harness::Bench;

const PLACES: u64 = 20;
/// What release 0.1.0 adds, by this method.
const FIRST_RELEASE: f64 = 7918.0;

const PRELUDE: &str = "use std::hint::black_box; use std::io;
    async fn work<const N: u64>() -> io::Result<u64> { tokio::task::yield_now().await; black_box(Ok(N)) }";

pub fn per_place(bench: &mut Bench) -> Result<()> {
    if !bench.begin("Code for each place that retries") {
        return Ok(());
    }
    let dir = user(&format!("backon = \"1.7\"\n{OURS}"))?;
    let text = |setup: &str, call: &str, places: u64| -> Result<u64> {
        let calls = (0..places)
            .map(|n| format!("black_box({}.await.ok());\n", call.replace('N', &n.to_string())));
        let runtime =
            "tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap()";
        let calls = String::from_iter(calls);
        let main = format!(
            "#![allow(unused)] {PRELUDE} fn main() {{ {setup}; {runtime}.block_on(async {{ {calls} }}) }}"
        );
        std::fs::write(dir.path().join("src/main.rs"), main)?;
        cargo(&dir, &["build", "--release"])?;
        let binary = std::fs::read(dir.path().join("target/release/user"))?;
        Ok(object::File::parse(&*binary)?.section_by_name(".text").map_or(0, |text| text.size()))
    };
    let each = |setup, call| {
        anyhow::Ok((text(setup, call, 1 + PLACES)? - text(setup, call, 1)?) as f64 / PLACES as f64)
    };
    std::fs::create_dir(dir.path().join("src"))?;
    let bare = each("", "work::<N>()")?;
    let backon =
        each("use backon::*", "work::<N>.retry(ExponentialBuilder::new().with_jitter())")? - bare;
    let ours = each(
        "let retrier = retry_tokio::retrier(black_box(retry_tokio::Policy::new()))",
        "retrier.run(work::<N>)",
    )? - bare;
    println!(
        "| | Bytes |\n|---|---|\n| backon | {backon:.0} |\n| ours, `retrier.run` | {ours:.0} |"
    );
    bench.at_most("Code for each place: bytes, half of release 0.1.0's", ours, FIRST_RELEASE / 2.0);
    Ok(())
}
