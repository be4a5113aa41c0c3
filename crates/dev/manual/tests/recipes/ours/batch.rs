use retry_tokio::{Retrier, classify_io};
use std::io;

/// `put` is a bulk API, which returns the rows that it did not store.
pub async fn store<F: Future<Output = io::Result<Vec<u32>>>>(
    retrier: &Retrier<io::Error>,
    rows: &mut Vec<u32>,
    put: impl Fn(Vec<u32>) -> F,
) -> io::Result<()> {
    retrier.batch(rows, put).classify(classify_io).await
}
