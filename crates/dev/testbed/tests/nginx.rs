//! The API client and the middleware against a real nginx.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use futures_util::future::join_all;
use retry_reqwest::*;
use testbed::{Nginx, Reply, Server};
use tokio::time::sleep;

async fn proxying(upstream: SocketAddr) -> Nginx {
    let server = format!(
        "location / {{ proxy_pass http://{upstream}; }}
         location /bare {{ limit_req zone=paths; proxy_pass http://{upstream}; }}
         location /hinted {{
             limit_req zone=paths; add_header Retry-After 1 always; proxy_pass http://{upstream};
         }}"
    );
    Nginx::new("limit_req_zone $uri zone=paths:1m rate=1r/s; limit_req_status 429;", &server).await
}

fn builder() -> ApiClientBuilder {
    ApiClient::builder().http(|http| http.no_proxy())
}

#[tokio::test]
async fn a_502_is_retried_for_a_read_only() {
    let upstream = Server::script([Reply::Reset, Reply::ok("up"), Reply::Reset]);
    let (nginx, api) = (proxying(upstream.address).await, builder().build().unwrap());
    assert_eq!(api.get(nginx.url("/")).text().await.unwrap(), "up");
    let error = api.post(nginx.url("/")).text().await.unwrap_err();
    assert_eq!((error.status().unwrap().as_u16(), error.attempts(), upstream.count()), (502, 1, 3));

    let client = reqwest_middleware::ClientBuilder::new(
        reqwest::Client::builder().no_proxy().build().unwrap(),
    );
    let response =
        client.with(RetryMiddleware::default()).build().get(nginx.url("/")).send().await.unwrap();
    assert!(response.text().await.unwrap().contains("502 Bad Gateway") && upstream.count() == 6);
}

#[tokio::test]
async fn a_429_is_retried_only_with_a_hint() {
    let upstream = Server::script([Reply::ok("up")]);
    let (nginx, api) = (proxying(upstream.address).await, builder().build().unwrap());
    let twice = |path| join_all([(); 2].map(|()| api.get(nginx.url(path)).text()));
    let refused = Vec::from_iter(twice("/bare").await.into_iter().filter_map(Result::err));
    assert_eq!(
        Vec::from_iter(refused.iter().map(|e| (e.kind(), e.attempts()))),
        [(Kind::Throttled, 1)]
    );
    assert!(twice("/hinted").await.iter().all(Result::is_ok));
    assert!(upstream.seen()[2].at - upstream.seen()[1].at >= millis(900));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_under_load_loses_no_read_and_doubles_no_write() {
    let (upstream, retries) = (Server::script([Reply::ok("up")]), Arc::new(AtomicU32::new(0)));
    let (mut nginx, counter) = (proxying(upstream.address).await, retries.clone());
    let api = builder().on_retry(move |_| _ = counter.fetch_add(1, SeqCst)).build().unwrap();
    let calls = Vec::from_iter((0..800).map(|call| {
        let (api, url) = (api.clone(), nginx.url(&format!("/{call}")));
        tokio::spawn(async move {
            sleep(millis(call * 2)).await;
            if call % 4 == 0 { api.post(url).text().await } else { api.get(url).text().await }
        })
    }));
    upstream.until_seen(100).await;
    nginx.kill().await;
    sleep(millis(300)).await;
    nginx.start().await;

    let results = join_all(calls).await;
    let failed = Vec::from_iter((0..800).filter(|&call| results[call].as_ref().unwrap().is_err()));
    assert!(!failed.is_empty() && failed.iter().all(|call| call % 4 == 0), "{failed:?}");
    assert!(retries.load(SeqCst) > 0);
    let writes = Vec::from_iter(
        upstream.seen().into_iter().filter(|seen| seen.method == "POST").map(|seen| seen.uri),
    );
    assert_eq!(std::collections::HashSet::<_>::from_iter(&writes).len(), writes.len());
}
