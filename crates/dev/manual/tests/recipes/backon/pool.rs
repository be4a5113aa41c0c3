use backon::{ExponentialBuilder, Retryable};
use futures_util::{StreamExt, stream};
use std::io::{self, ErrorKind::*};
use std::time::Duration;

pub async fn work<F: Future<Output = io::Result<()>>>(
    jobs: Vec<u32>,
    run: impl Fn(u32) -> F,
) -> Vec<(u32, io::Error)> {
    let delays = ExponentialBuilder::new().with_jitter().without_max_times();
    let delays = delays.with_total_delay(Some(Duration::from_secs(3600)));
    let passes = |e: &io::Error| matches!(e.kind(), ConnectionRefused | ConnectionReset | TimedOut);
    let timed = async |job| tokio::time::timeout(Duration::from_secs(10), run(job)).await?;
    let one = async |job| (|| timed(job)).retry(delays).when(passes).await.err().map(|e| (job, e));
    stream::iter(jobs).map(one).buffer_unordered(8).filter_map(std::future::ready).collect().await
}
