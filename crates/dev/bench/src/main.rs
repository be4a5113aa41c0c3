//! Our overhead beside the peers'. `docs/performance.md` has the method and the current figures.

mod build_time;
mod calls;
mod code_size;
mod crowds;
mod executors;
mod features;
mod harness;
mod heap;
mod http;
mod work;

use anyhow::{Result, ensure};
use clap::Parser;

#[derive(Parser)]
struct Options {
    #[arg(long)]
    check: bool,
    #[arg(long, hide = true)]
    counting: bool,
    #[arg(default_value = "")]
    filter: String,
}

fn main() -> Result<()> {
    let Options { check, counting, filter } = Options::parse();
    let mut bench = harness::Bench::new(filter, counting);
    {
        // With no I/O driver, arming a timer costs no system call, as on a runtime that is busy.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let _context = runtime.enter();
        calls::first_attempt(&mut bench);
        calls::guarded::<false>(&mut bench);
        calls::guarded::<true>(&mut bench);
        calls::two_retries::<false>(&mut bench);
        calls::two_retries::<true>(&mut bench);
        crowds::budgets(&mut bench);
        http::stubs(&mut bench);
        features::per_call(&mut bench);
        features::parsers(&mut bench);
        crowds::crowds(&mut bench);
    }
    executors::executors(&mut bench);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    http::loopback(&mut bench, &runtime);
    code_size::per_place(&mut bench)?;
    build_time::clean_builds(&mut bench)?;
    let missed = bench.finish();
    ensure!(!check || missed == 0, "{missed} targets were missed");
    Ok(())
}
