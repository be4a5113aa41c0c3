//! The blip and the stall on real sockets, beside the simulation of the same.
//!
//! The server is hyper on loopback with a fixed number of workers and a FIFO queue. Like the
//! simulated one, it still does the work of a request whose client has gone. HTTP/2 keeps the
//! number of sockets small.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use reqwest_middleware::ClientBuilder;
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use retry_core::{Policy, SplitMix64};
use retry_reqwest::RetryMiddleware;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::client::{Client, Library, OURS, exponential};
use crate::record::Record;
use crate::results::show;
use crate::scenario::{BLIP, Fault, STALL, Scenario, WARM_UP};
use crate::world::{ATTEMPT_TIMEOUT, MEAN_SERVICE, simulate};

pub fn run(seed: u64) -> Result<()> {
    println!(
        "| Scenario, one client | Middleware | Live | Simulated | Attempts a call, live | Simulated |"
    );
    println!("|---|---|---|---|---|---|");
    // The stall's two runs overlap, to fit in three minutes. Each has its own server and runtime.
    for scenario in [BLIP, Scenario { runs: 90.0, ..STALL }] {
        let clients = [OURS, Client { library: Library::ReqwestRetry, attempts: 4 }];
        let runs = clients.map(|client| std::thread::spawn(move || live(scenario, client, seed)));
        for (client, run) in clients.into_iter().zip(runs) {
            let records = [run.join().expect("no panic")?, simulate(&scenario, client, 1, seed)];
            let [live, simulated] =
                records.each_ref().map(|record| show(scenario.measure, record.measure(&scenario)));
            let [live_load, simulated_load] = records.map(|Record(seconds)| {
                let (load, calls) =
                    seconds.iter().fold((0, 0), |sum, s| (sum.0 + s.load, sum.1 + s.calls));
                f64::from(load) / f64::from(calls)
            });
            let (name, unit) = (scenario.name, scenario.measure.unit());
            println!(
                "| {name}: {unit} | {} | {live} | {simulated} | {live_load:.2} | {simulated_load:.2} |",
                client.name()
            );
        }
    }
    Ok(())
}

struct Shared {
    scenario: Scenario,
    start: Instant,
    workers: Semaphore,
    rng: Mutex<SplitMix64>,
    record: Mutex<Record>,
}

impl Shared {
    fn seconds(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }

    fn fault_is(&self, fault: Fault) -> bool {
        self.scenario.fault == fault
            && (WARM_UP..WARM_UP + self.scenario.lasts).contains(&self.seconds())
    }

    async fn work(self: Arc<Self>) -> StatusCode {
        self.record.lock().expect("no panic").at(self.seconds()).load += 1;
        if self.fault_is(Fault::Down) {
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        let _worker = self.workers.acquire().await;
        if self.fault_is(Fault::Stall) {
            sleep_until(self.start + Duration::from_secs_f64(WARM_UP + self.scenario.lasts)).await;
        }
        // Tokio's timer adds a millisecond on average, which would cost a quarter of the spare capacity.
        let service = exponential(&mut self.rng.lock().expect("no panic"), MEAN_SERVICE - 0.001);
        sleep(service).await;
        StatusCode::OK
    }
}

#[tokio::main(flavor = "current_thread")]
async fn live(scenario: Scenario, client: Client, seed: u64) -> Result<Record> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    let (workers, rng) = (Semaphore::new(scenario.workers), SplitMix64::new(!seed).into());
    let shared = Arc::new(Shared {
        scenario,
        start: Instant::now(),
        workers,
        rng,
        record: Mutex::default(),
    });
    tokio::spawn(serve(listener, shared.clone()));

    let http = reqwest::Client::builder()
        .no_proxy()
        .http2_prior_knowledge()
        .retry(reqwest::retry::never());
    let stack = ClientBuilder::new(http.timeout(ATTEMPT_TIMEOUT).build()?);
    let theirs = ExponentialBackoff::builder().build_with_max_retries(client.attempts - 1);
    let http = match client.library {
        Library::Ours => stack.with(RetryMiddleware::new(Policy::new())).build(),
        _ => stack.with(RetryTransientMiddleware::new_with_policy(theirs)).build(),
    };

    let (mut arrivals, mut due, mut calls) =
        (SplitMix64::new(seed), Duration::ZERO, JoinSet::new());
    while due.as_secs_f64() < WARM_UP + scenario.runs {
        sleep_until(shared.start + due).await;
        let (request, shared) = (http.get(&url), shared.clone());
        calls.spawn(async move {
            let began = shared.seconds();
            let succeeded =
                request.send().await.is_ok_and(|response| response.status().is_success());
            let (now, mut record) = (shared.seconds(), shared.record.lock().expect("no panic"));
            record.at(began).calls += 1;
            record.at(began).succeeded += u32::from(succeeded);
            // In the stall, only a timeout causes a retry.
            record.at(began).at_once +=
                u32::from(succeeded && now - began < ATTEMPT_TIMEOUT.as_secs_f64());
        });
        due += exponential(&mut arrivals, 1.0 / scenario.rate);
    }
    calls.join_all().await;
    Ok(shared.record.lock().expect("no panic").clone())
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    while let Ok((stream, _)) = listener.accept().await {
        let _ = stream.set_nodelay(true);
        let shared = shared.clone();
        let service = service_fn(move |_| {
            let work = tokio::spawn(shared.clone().work());
            async {
                let mut response = Response::new(Empty::<Bytes>::new());
                *response.status_mut() = work.await.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
                Ok::<_, Infallible>(response)
            }
        });
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.max_concurrent_streams(None).max_pending_accept_reset_streams(100_000);
        tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
    }
}
