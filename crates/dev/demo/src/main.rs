//! Calls a flaky TCP server from each runtime with one policy and one seed, and prints the timelines.

mod flaky;
mod http;
mod timeline;

use std::io::{self, Read};
use std::sync::mpsc::{Sender, channel};

use flaky::FlakyServer;
use retry_core::{Backoff, Policy, classify_io, millis};
use timeline::Timeline;

const POLICY: Policy = Policy::new()
    .backoff(Backoff::exponential(millis(200), 2.0))
    .attempt_timeout(millis(300))
    .deadline(millis(10_000));
const SEED: u64 = 7;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tokio = tokio::runtime::Runtime::new()?;

    let (server, timeline) = (FlakyServer::new()?, Timeline::start("tokio"));
    let retrier = retry_tokio::retrier(POLICY).seed(SEED).classify(classify_io).observe(timeline);
    let call = retrier.run(|| async {
        use tokio::io::AsyncReadExt;
        tokio::net::TcpStream::connect(server.address).await?.read_exact(&mut [0]).await
    });
    tokio.block_on(call.on_retry(|_| server.listen()))?;

    let (server, timeline) = (FlakyServer::new()?, Timeline::start("smol"));
    let retrier = retry_smol::retrier(POLICY).seed(SEED).classify(classify_io).observe(timeline);
    let call = retrier.run(|| async {
        use smol::io::AsyncReadExt;
        smol::net::TcpStream::connect(server.address).await?.read_exact(&mut [0]).await
    });
    smol::block_on(call.on_retry(|_| server.listen()))?;

    let (server, timeline) = (FlakyServer::new()?, Timeline::start("async-std"));
    let retrier =
        retry_async_std::retrier(POLICY).seed(SEED).classify(classify_io).observe(timeline);
    let call = retrier.run(|| async {
        use async_std::io::ReadExt;
        async_std::net::TcpStream::connect(server.address).await?.read_exact(&mut [0]).await
    });
    async_std::task::block_on(call.on_retry(|_| server.listen()))?;

    let (server, timeline) = (FlakyServer::new()?, Timeline::start("blocking"));
    let retrier =
        retry_blocking::retrier(POLICY).seed(SEED).classify(classify_io).observe(timeline);
    let call = retrier.run(|attempt| {
        let mut stream = std::net::TcpStream::connect(server.address)?;
        stream.set_read_timeout(attempt.time_left())?;
        stream.read_exact(&mut [0])
    });
    call.on_retry(|_| server.listen()).wait()?;

    // Embassy's executor never returns, so it gets a thread of its own.
    let (done, finished) = channel();
    std::thread::spawn(|| {
        let executor = Box::leak(Box::new(embassy_executor::Executor::new()));
        executor.run(|spawner| spawner.spawn(on_embassy(done).expect("a free task slot")))
    });
    finished.recv()??;

    println!("\nOne seed, so every runtime chose the same two waits.");
    tokio.block_on(http::scene())
}

#[embassy_executor::task]
async fn on_embassy(done: Sender<io::Result<()>>) {
    let retrier = retry_embassy::retrier(POLICY, SEED).classify(classify_io);
    let call = retrier.run_with(|attempt| async move {
        match attempt.number() {
            1 => Err(io::ErrorKind::ConnectionRefused.into()),
            2 => std::future::pending().await,
            _ => Ok(()),
        }
    });
    let _ = done.send(call.observe(Timeline::start("embassy")).await);
}
