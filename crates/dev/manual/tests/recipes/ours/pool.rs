use futures_util::{StreamExt, stream};
use retry_tokio::{Policy, classify_io, retrier, secs};
use std::io;

/// Returns the jobs that failed for good.
pub async fn work<F: Future<Output = io::Result<()>>>(
    jobs: Vec<u32>,
    run: impl Fn(u32) -> F,
) -> Vec<(u32, io::Error)> {
    let policy = Policy::new().unlimited_attempts().attempt_timeout(secs(10)).deadline(secs(3600));
    let retrier = retrier(policy).classify(classify_io);
    let one = async |job| retrier.run(|| run(job)).await.err().map(|error| (job, error));
    stream::iter(jobs).map(one).buffer_unordered(8).filter_map(std::future::ready).collect().await
}
