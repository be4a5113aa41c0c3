//! Logs a flaky call through `tracing`, and prints its `metrics`.
//!
//! `cargo run -p retry-tokio --example telemetry`

use std::io::{self, ErrorKind};

use metrics_util::debugging::DebuggingRecorder;
use retry_tokio::{Metrics, Policy, Tracing, classify_io, retrier};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().with_max_level(tracing_subscriber::filter::LevelFilter::DEBUG).init();
    let recorder = DebuggingRecorder::new();
    let snapshots = recorder.snapshotter();
    recorder.install()?;

    let retrier = retrier(Policy::new()).classify(classify_io);
    let retrier = retrier.observe(Tracing::new("inventory")).observe(Metrics::new("inventory"));
    let call = retrier.run_with(async |attempt| match attempt.number() {
        1 => Err(io::Error::from(ErrorKind::ConnectionReset)),
        _ => Ok(()),
    });
    call.await?;

    for (metric, _, _, value) in snapshots.snapshot().into_vec() {
        println!("{} {value:?}", metric.key());
    }
    Ok(())
}
