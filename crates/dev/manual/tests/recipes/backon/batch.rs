use backon::{BackoffBuilder, ExponentialBuilder};
use std::io::{self, ErrorKind::*};

pub async fn store<F: Future<Output = io::Result<Vec<u32>>>>(
    rows: &mut Vec<u32>,
    put: impl Fn(Vec<u32>) -> F,
) -> io::Result<()> {
    let mut delays = ExponentialBuilder::new().build();
    loop {
        match put(rows.clone()).await {
            Ok(left) => *rows = left,
            Err(error) if matches!(error.kind(), ConnectionRefused | ConnectionReset) => {}
            Err(error) => return Err(error),
        }
        if rows.is_empty() {
            return Ok(());
        }
        tokio::time::sleep(delays.next().ok_or(io::Error::other("rows are left"))?).await;
    }
}
