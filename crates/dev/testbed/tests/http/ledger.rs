//! Thousands of calls against a server that fails at random and keeps a ledger.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use reqwest_middleware::{Middleware, Next};
use retry_core::SplitMix64;
use retry_reqwest::{ApiClient, BodyLimits, Mark, Rules};
use retry_tower::HttpRetryLayer;
use testbed::{Ending, Protocol, Reply, Server, closed_port};
use tower::{Layer, ServiceExt};

use super::api::{api, builder};
use super::front_ends::{Sent, Setup};
use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn no_unmarked_mutation_is_applied_twice() {
    let ledger = Arc::new(Mutex::new(HashMap::<usize, u32>::new()));
    let servers = [Protocol::Http1, Protocol::Http2].map(|protocol| {
        let ledger = ledger.clone();
        Server::start(protocol, move |seen| {
            let reply = match SplitMix64::new(seen.index as u64).next_u64() % 100 {
                ..10 if protocol == Protocol::Http2 => return Reply::Refuse,
                10..20 => Reply::status(503),
                20..25 => Reply::status(429).header("retry-after", 0),
                25..30 => Reply::Close,
                30..32 => Reply::Reset,
                32 => Reply::Stall,
                _ => Reply::ok("done"),
            };
            *ledger.lock().unwrap().entry(seen.uri.path()[1..].parse().unwrap()).or_default() += 1;
            reply
        })
    });
    let mut targets = Vec::new();
    for (server, resend) in servers.iter().flat_map(|server| [(server, false), (server, true)]) {
        let rules = Rules::standard().resend_unprocessed(resend);
        let setup = Setup { rules, budget: false, ..Setup::new(IMPATIENT) }.speaking_to(server);
        targets.extend((0..3).map(|which| (server, setup.build(which))));
    }
    let unmarked = ["POST", "PUT", "PATCH", "DELETE"].map(|method| Sent::new(method, None));
    let requests =
        [&unmarked[..], &[Sent::new("GET", None), Sent::new("POST", Some(Mark::Retryable))]]
            .concat();
    let kind_of = |call: usize| call / targets.len() % requests.len();
    stream::iter(0..10_000)
        .for_each_concurrent(48, async |call| {
            let (server, front) = &targets[call % targets.len()];
            front.send(&server.url(&format!("/{call}")), &requests[kind_of(call)]).await;
        })
        .await;

    let ledger = ledger.lock().unwrap();
    let repeated = ledger.iter().filter(|(_, times)| **times > 1);
    let (mutations, reads): (Vec<_>, Vec<_>) =
        repeated.partition(|(call, _)| kind_of(**call) < unmarked.len());
    assert_eq!(mutations, []);
    assert!(
        ledger.len() > 9_000 && reads.len() > 400,
        "{} applied, {} repeated",
        ledger.len(),
        reads.len()
    );
}

/// Calls a second client beside each request, as an audit log might, and waits for both.
struct Nested {
    other: ApiClient,
    url: String,
}

#[async_trait::async_trait]
impl Middleware for Nested {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        tokio::join!(next.run(request, extensions), self.other.get(&self.url).bytes()).0
    }
}

/// Gives up on a slow request, and sends it to a fallback that is down.
struct Impatient(reqwest::Url);

#[async_trait::async_trait]
impl Middleware for Impatient {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let fallback = reqwest::Request::new(request.method().clone(), self.0.clone());
        match tokio::time::timeout(
            millis(100),
            next.clone().run(request, &mut http::Extensions::new()),
        )
        .await
        {
            Ok(result) => result,
            Err(_) => next.run(fallback, extensions).await,
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_redirect_nested_call_or_late_error_makes_a_write_look_unsent() {
    let (ledger, (_socket, closed)) =
        (Arc::new(Mutex::new(HashMap::<usize, u32>::new())), closed_port());
    let applied = ledger.clone();
    let server = Server::start(Protocol::Http2, move |seen| {
        let reply = match SplitMix64::new(seen.index as u64).next_u64() % 100 {
            ..20 => return Reply::Refuse,
            20..40 => Reply::status(303).header("location", format!("http://{closed}/")),
            40..50 => Reply::status(307).header("location", format!("http://{closed}/")),
            50..65 => Reply::ok("half").ending(Ending::Reset(h2::Reason::REFUSED_STREAM)),
            65..70 => Reply::Stall,
            _ => Reply::ok("done"),
        };
        *applied.lock().unwrap().entry(seen.uri.path()[1..].parse().unwrap()).or_default() += 1;
        reply
    });
    let slow = Server::script([Reply::ok("a").ending(Ending::Repeat(5, millis(1)))]);
    let rules = Rules::standard().resend_unprocessed(true);
    let client = || {
        builder(IMPATIENT)
            .no_budget()
            .rules(rules.clone())
            .http(|http| http.http2_prior_knowledge())
    };
    let clients = [
        client(),
        client().with(Nested { other: api(QUICK), url: slow.url("/") }),
        client().with(Impatient(format!("http://{closed}/").parse().unwrap())),
    ];
    let clients = clients.map(|client| client.build().unwrap());
    let hyper = Client::builder(TokioExecutor::new()).http2_only(true).build_http::<String>();
    let layer = HttpRetryLayer::new(retry_tokio::retrier(IMPATIENT).no_budget(), rules);
    let buffered = layer.buffered(BodyLimits::new()).layer(hyper);

    let calls = stream::iter(0..2_400).map(async |call| {
        let url = server.url(&format!("/{call}"));
        let Some(api) = clients.get(call % 4) else {
            let _ = buffered
                .clone()
                .oneshot(http::Request::post(url).body(String::new()).unwrap())
                .await;
            return None;
        };
        // A secret makes the client follow the redirect by itself.
        let request = api.post(url).header(if call % 8 < 4 { "x-api-key" } else { "x-plain" }, "1");
        request.bytes().await.is_err_and(|error| !error.may_have_applied()).then_some(call)
    });
    let unsent =
        Vec::from_iter(calls.buffer_unordered(48).collect::<Vec<_>>().await.into_iter().flatten());

    let ledger = ledger.lock().unwrap();
    assert_eq!(Vec::from_iter(ledger.iter().filter(|(_, times)| **times > 1)), []);
    assert!(unsent.iter().all(|call| !ledger.contains_key(call)));
    // With no resending, a fifth of the calls would be missing.
    assert!(ledger.len() > 2_200 && !unsent.is_empty(), "{} applied", ledger.len());
}
