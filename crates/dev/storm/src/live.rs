//! A real pool of workers, through a real server's restart on loopback.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};
use hyper::Response;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use retry_reqwest::{ApiClient, Policy, millis, secs};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

const WORKERS: usize = 8;
const ITEMS: usize = 10_000;
const DOWN: Duration = secs(5);

#[tokio::main]
pub async fn run() -> Result<()> {
    println!("{WORKERS} workers fetch {ITEMS} items. After 1 s the server is down for {DOWN:?}.\n");
    println!("| Policy | Budget | Items lost | Retries | Seconds |\n|---|---|---|---|---|");
    let unlimited = Policy::new().unlimited_attempts().deadline(secs(60));
    for (name, policy) in [("default", Policy::new()), ("unlimited, 60 s deadline", unlimited)] {
        let without = pool(name, policy, false).await?;
        let with = pool(name, policy, true).await?;
        let allowed = if policy.get_deadline().is_some() { 0 } else { without + WORKERS };
        ensure!(with <= allowed, "the budget lost {with} items, and may lose {allowed}");
    }
    Ok(())
}

/// Runs the batch, and returns how many items were lost.
async fn pool(name: &str, policy: Policy, has_budget: bool) -> Result<usize> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let server = tokio::spawn(restart(listener, address));
    let retries = Arc::new(AtomicU32::new(0));
    let counter = retries.clone();
    let builder = ApiClient::builder().policy(policy).http(|http| http.no_proxy());
    let builder = builder.on_retry(move |_| _ = counter.fetch_add(1, Relaxed));
    let api = if has_budget { builder } else { builder.no_budget() }.build()?;

    let start = Instant::now();
    let fetches =
        stream::iter(0..ITEMS).map(|item| api.get(format!("http://{address}/{item}")).text());
    let results: Vec<_> = fetches.buffer_unordered(WORKERS).collect().await;
    server.abort();
    let lost = results.iter().filter(|result| result.is_err()).count();
    let (budget, seconds) = (if has_budget { "yes" } else { "no" }, start.elapsed().as_secs_f64());
    println!("| {name} | {budget} | {lost} | {} | {seconds:.1} |", retries.load(Relaxed));
    Ok(lost)
}

async fn restart(listener: TcpListener, address: SocketAddr) -> Result<()> {
    let _ = timeout(secs(1), serve(listener)).await;
    sleep(DOWN).await;
    serve(TcpListener::bind(address).await?).await
}

/// Dropping this closes the listener and every connection.
async fn serve(listener: TcpListener) -> Result<()> {
    let mut connections = JoinSet::new();
    loop {
        let stream = TokioIo::new(listener.accept().await?.0);
        let service = service_fn(|_| async {
            sleep(millis(1)).await;
            Ok::<_, Infallible>(Response::new(String::from("done")))
        });
        connections.spawn(http1::Builder::new().serve_connection(stream, service));
    }
}
