//! The HTTP front ends, over stubs and over loopback.

use std::future::ready;
use std::hint::black_box;
use std::time::{Duration, Instant};

use http::{Extensions, Method};
use reqwest::{Request, Response};
use reqwest_middleware::{ClientBuilder, Middleware, Next, Result};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use retry_core::Policy;
use retry_reqwest::{ApiClient, RetryMiddleware, Rules};
use testbed::{Ending, Protocol, Reply, Server};
use tokio::runtime::Runtime;
use tower::{Layer, Service, service_fn};

use crate::harness::{Bench, Case, drive};
use crate::work::{Error, TIMEOUT, tower_case, tower_policy};

const URL: &str = "https://api.example.com/v1/users/7?fields=name";

struct Stub;

#[async_trait::async_trait]
impl Middleware for Stub {
    async fn handle(&self, request: Request, _: &mut Extensions, _: Next<'_>) -> Result<Response> {
        black_box(request);
        Ok(http::Response::new("").into())
    }
}

/// The least that any retrying middleware does.
struct CloneAndForward;

#[async_trait::async_trait]
impl Middleware for CloneAndForward {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        let _spare = black_box(request.try_clone());
        next.run(request, extensions).await
    }
}

/// Too little for a retrying middleware, which would lose the timeout and any extensions.
struct CopyPartsAndForward;

#[async_trait::async_trait]
impl Middleware for CopyPartsAndForward {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        let _spare = black_box((request.url().clone(), request.headers().clone()));
        next.run(request, extensions).await
    }
}

pub fn stubs(bench: &mut Bench) {
    let client = reqwest::Client::new();
    for (method, title) in [
        (Method::GET, "Middleware over a stub, GET"),
        (Method::POST, "Middleware over a stub, unmarked POST"),
    ] {
        let request = client
            .request(method.clone(), URL)
            .bearer_auth("token")
            .header("accept", "application/json");
        let request = if method == Method::POST { request.body("{}") } else { request }
            .build()
            .expect("a request");
        let case = |name, stack: ClientBuilder| {
            let (stack, request) = (stack.with(Stub).build(), &request);
            Case::plain(name, move || drive(stack.execute(request.try_clone().expect("no stream"))))
        };
        let stack = || ClientBuilder::new(client.clone());
        let theirs = RetryTransientMiddleware::new_with_policy(
            ExponentialBackoff::builder().build_with_max_retries(2),
        );
        let cases = vec![
            case("the stub alone", stack()),
            case(
                "below the floor: copy the URL and headers alone",
                stack().with(CopyPartsAndForward),
            ),
            case("floor: clone and forward", stack().with(CloneAndForward)),
            case("reqwest-retry", stack().with(theirs)),
            case("ours", stack().with(RetryMiddleware::new(Policy::new()))),
        ];
        let Some(costs) = bench.table(title, cases) else { continue };
        bench.at_most(
            &format!("{title}: ns, half of reqwest-retry's"),
            costs["ours"].nanos,
            costs["reqwest-retry"].nanos / 2.0,
        );
    }

    let stub = service_fn(|request| {
        ready((black_box(request), Ok::<_, Error>(http::Response::new(()))).1)
    });
    let get = http::Request::get(URL).header("authorization", "token").body(()).expect("a request");
    let ours =
        retry_tower::HttpRetryLayer::new(retry_tokio::retrier(Policy::new()), Rules::standard());
    let theirs = |budget| tower::retry::Retry::new(tower_policy(budget, tokio::time::sleep), stub);
    let cases = vec![
        tower_case("the stub alone", stub, || get.clone()),
        Case::future("floor: clone and forward", || {
            let request = get.clone();
            (black_box(request.clone()), { stub }.call(request)).1
        }),
        tower_case("tower", theirs(false), || get.clone()),
        tower_case("tower with `TpsBudget`", theirs(true), || get.clone()),
        tower_case("ours", ours.layer(stub), || get.clone()),
    ];
    bench.table("Tower's HTTP layer over a stub, GET", cases);
}

/// Client and server share one thread, which keeps the scheduler's noise out.
pub fn loopback(bench: &mut Bench, runtime: &Runtime) {
    if bench.counting {
        return;
    }
    crate::heap::keep_freed_pages();
    let bare = reqwest::Client::builder().no_proxy().build().expect("a client");
    let api = ApiClient::builder().http(|http| http.no_proxy()).build().expect("a client");
    for (bytes, title) in
        [(100, "API client on loopback, 100 B"), (10_000_000, "API client on loopback, 10 MB")]
    {
        let reply = Reply::ok(vec![b'x'; bytes]);
        let server = Server::start(Protocol::Http1, move |_| reply.clone());
        let url = server.url("/");
        let cases = vec![
            Case::plain("bare reqwest", || {
                runtime.block_on(async { bare.get(&url).send().await?.bytes().await })
            }),
            Case::plain("floor: a timeout, and a spare copy of the request", || {
                let exchange = async {
                    let request = bare.get(&url).build()?;
                    let _spare = black_box(request.try_clone());
                    bare.execute(request).await?.bytes().await
                };
                anyhow::Ok(runtime.block_on(tokio::time::timeout(TIMEOUT, exchange))??)
            }),
            Case::plain("ours", || runtime.block_on(api.get(&url).bytes())),
        ];
        let Some(costs) = bench.timed_table(title, cases) else { continue };
        let lost = costs["ours"].nanos / (costs["ours"].nanos + costs["bare reqwest"].nanos);
        bench.at_most(&format!("{title}: % of throughput lost"), lost * 100.0, 3.0);
    }

    if !bench.begin("Downloads to a file") {
        return;
    }
    println!(
        "| Size, runtime | reqwest and a plain file, MB/s | Ours, MB/s | Our peak heap, KiB |\n|---|---|---|---|"
    );
    let dir = tempfile::tempdir().expect("a directory");
    let threads = Runtime::new().expect("a runtime");
    for (megabytes, threaded) in [(100, false), (1000, false), (1000, true)] {
        let (runtime, flavour) =
            if threaded { (&threads, "multi-thread") } else { (runtime, "one thread") };
        let _serves_too = runtime.enter();
        let reply =
            Reply::ok(vec![b'x'; 1_000_000]).ending(Ending::Repeat(megabytes, Duration::ZERO));
        let (server, path) = (Server::script([reply]), dir.path().join("file"));
        let speed = |download: &dyn Fn() -> anyhow::Result<()>| {
            let runs = (0..3).map(|_| {
                let (_, start) = (std::fs::remove_file(&path), Instant::now());
                download().expect("a download");
                megabytes as f64 / start.elapsed().as_secs_f64()
            });
            runs.fold(0.0, f64::max)
        };
        let theirs = speed(&|| {
            runtime.block_on(async {
                let (mut response, mut file) = (
                    bare.get(server.url("/")).send().await?,
                    tokio::fs::File::create(&path).await?,
                );
                while let Some(chunk) = response.chunk().await? {
                    tokio::io::AsyncWriteExt::write_all(&mut file, &chunk).await?;
                }
                Ok(file.sync_all().await?)
            })
        });
        let download = || {
            Ok(runtime.block_on(api.get(server.url("/")).download_to(&path, |_| ())).map(drop)?)
        };
        let ours = speed(&download);
        // Only this thread's heap is counted.
        let heap = (!threaded).then(|| crate::heap::measure(|| download().expect("a download")));
        let heap = heap.map(|heap| (heap.peak_bytes >> 10).to_string()).unwrap_or_default();
        println!("| {megabytes} MB, {flavour} | {theirs:.0} | {ours:.0} | {heap} |");
    }
}
