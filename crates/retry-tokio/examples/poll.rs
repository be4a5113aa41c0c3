//! Waits for a job to finish, first with too little patience and then with enough.
//!
//! `cargo run -p retry-tokio --example poll`

use std::io;

use retry_tokio::{Backoff, Limit, Policy, millis, retrier, secs};
use tokio::time::Instant;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let started = Instant::now();
    let percent_done = || async { io::Result::Ok((started.elapsed().as_millis() / 10).min(100)) };
    let retrier = retrier(Policy::new().backoff(Backoff::constant(millis(200))));

    match retrier.run(percent_done).until(|&percent| percent == 100, Limit::attempts(2)).await {
        Ok(_) => println!("done already"),
        Err(unfinished) => println!("{unfinished}; last seen at {:?}%", unfinished.value()),
    }
    let percent = retrier
        .run(percent_done)
        .until(|&percent| percent == 100, Limit::deadline(secs(30)))
        .await?;
    println!("{percent}% after {:.1?}", started.elapsed());
    Ok(())
}
