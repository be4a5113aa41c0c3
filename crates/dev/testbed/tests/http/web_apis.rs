//! The caller's classifier, the `web_api` rules, pacing, and a client's defaults.

use std::time::Instant;

use bytes::Bytes;
use futures_util::future::join_all;
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use retry_reqwest::*;
use retry_tower::HttpRetryLayer;
use testbed::{Protocol, Reply, Server, closed_port};
use tower::{Layer, ServiceExt};

use super::api::{api, builder, chain};
use super::front_ends::{Sent, Setup};
use super::{IMPATIENT, QUICK};

/// How many requests each front end sends to a server that gives `replies`.
async fn sent_by_each(setup: &Setup, method: &str, replies: &[Reply]) -> [usize; 3] {
    let count = async |which| {
        let server = Server::script(replies);
        setup.build(which).send(&server.url("/"), &Sent::new(method, None)).await;
        server.count()
    };
    [count(0).await, count(1).await, count(2).await]
}

#[tokio::test]
async fn a_classifier_steers_retries_by_the_head_and_by_errors() {
    let classifier: fn(&Outcome, _) -> _ = |outcome, verdict| match outcome.headers {
        Some(headers) if headers.contains_key("x-later") => Some(Failure::transient(Kind::Server)),
        Some(headers) if headers.contains_key("x-final") => Some(Failure::permanent(Kind::Client)),
        _ if outcome.error.is_some() => None,
        _ => verdict,
    };
    let setup = Setup { classifier: Some(classifier), ..Setup::new(IMPATIENT) };
    for (first, sent) in [
        (Reply::ok("").header("x-later", 1), 2),
        (Reply::status(503).header("x-final", 1), 1),
        (Reply::status(503), 2),
        (Reply::Reset, 1),
        (Reply::Stall, 1),
    ] {
        let replies = [first, Reply::ok("")];
        assert_eq!(sent_by_each(&setup, "GET", &replies).await, [sent; 3], "{:?}", replies[0]);
    }
    let setup = Setup { classifier: Some(|_, verdict| verdict), ..setup };
    assert_eq!(sent_by_each(&setup, "GET", &[Reply::Stall, Reply::ok("")]).await, [2; 3]);
}

#[tokio::test]
async fn a_classifier_cannot_make_a_mutation_repeatable() {
    for rules in [Rules::standard(), Rules::web_api(), Rules::standard().resend_unprocessed(true)] {
        let classifier: fn(&Outcome, _) -> _ =
            |_, _| Some(Failure::transient(Kind::Throttled).not_applied());
        let setup = Setup { classifier: Some(classifier), rules, ..Setup::new(IMPATIENT) };
        for reply in [Reply::ok(""), Reply::status(503), Reply::Reset, Reply::Stall] {
            assert_eq!(sent_by_each(&setup, "POST", &[reply]).await, [1; 3]);
        }
    }
}

#[tokio::test]
async fn a_classifier_sees_a_body_that_has_been_read() {
    let classifier = |outcome: &Outcome, verdict: Option<Failure>| match outcome.body {
        Some(b"retry later") => Some(Failure::transient(Kind::Throttled)),
        Some(b"no credit") => verdict.map(|failure| failure.retryable(false)),
        Some(b"0") => None,
        _ => verdict,
    };
    let replies = [Reply::ok("retry later"), Reply::status(404).body("0")];
    let api = builder(QUICK).rules(Rules::web_api()).classify(classifier).build().unwrap();
    let server = Server::script(replies.clone());
    assert_eq!((api.get(server.url("/")).json::<u8>().await.unwrap(), server.count()), (0, 2));

    let server = Server::script([Reply::status(429).body("no credit")]);
    let error = api.post(server.url("/")).bytes().await.unwrap_err();
    assert_eq!(
        (error.attempts(), error.is_retryable(), error.may_have_applied()),
        (1, false, false)
    );

    let server = Server::script(replies);
    let layer = HttpRetryLayer::new(retry_tokio::retrier(QUICK), Rules::standard());
    let layer = layer.buffered(BodyLimits::new()).classify(classifier);
    let client = layer.layer(Client::builder(TokioExecutor::new()).build_http::<Full<Bytes>>());
    let request = http::Request::get(server.url("/")).body(Full::default()).unwrap();
    assert_eq!(client.oneshot(request).await.unwrap().status(), 404);
}

#[tokio::test]
async fn web_api_rules_resend_a_post_only_if_it_was_turned_away() {
    let setup = Setup { rules: Rules::web_api(), ..Setup::new(IMPATIENT) };
    let limited = Reply::status(403).header("x-ratelimit-remaining", 0);
    for (first, gets, posts) in [
        (Reply::status(429), 2, 2),
        (Reply::status(529), 2, 2),
        (Reply::status(529).header("x-should-retry", false), 1, 1),
        (Reply::status(503).header("stripe-should-retry", false), 1, 1),
        (Reply::status(503), 2, 1),
        (Reply::status(522), 2, 1),
        (limited, 2, 1),
        (Reply::status(403).header("x-ratelimit-remaining", 9), 1, 1),
        (Reply::Reset, 2, 1),
        (Reply::Stall, 2, 1),
    ] {
        let replies = [first, Reply::ok("")];
        assert_eq!(sent_by_each(&setup, "GET", &replies).await, [gets; 3], "{:?}", replies[0]);
        assert_eq!(sent_by_each(&setup, "POST", &replies).await, [posts; 3], "{:?}", replies[0]);
    }
    let (_socket, closed) = closed_port();
    let report = setup.build(2).report(&format!("http://{closed}"), &Sent::new("POST", None)).await;
    assert_eq!(report.attempts(), 1);
}

#[tokio::test]
async fn a_429_after_a_redirect_says_nothing_of_the_post() {
    let replies = [Reply::status(303).header("location", "/"), Reply::status(429)];
    let server = Server::script(replies.clone());
    let api = builder(QUICK).rules(Rules::web_api()).build().unwrap();
    let error = api.post(server.url("/")).bytes().await.unwrap_err();
    assert_eq!((error.stop_reason(), error.may_have_applied()), (StopReason::NotIdempotent, true));
    assert_eq!(server.count(), 2);

    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let middleware = RetryMiddleware::new(QUICK).rules(Rules::web_api());
    let client = reqwest_middleware::ClientBuilder::new(http).with(middleware).build();
    let error = client.post(server.url("/")).send().await.unwrap_err();
    assert!(error.to_string().contains("single_hop") && server.count() == 2);
}

#[tokio::test]
async fn after_a_throttle_every_call_with_its_origin_or_key_waits() {
    for (which, by_key) in [0, 1, 2].into_iter().flat_map(|which| [(which, false), (which, true)]) {
        let server = Server::script([Reply::status(429).header("retry-after", 1), Reply::ok("")]);
        let rules = Rules::standard().pacing(!by_key);
        let client = Setup { rules, ..Setup::new(QUICK) }.build(which);
        let post = |key| Sent { pace_key: key, ..Sent::new("POST", None) };
        let (url, key, began) = (server.url("/"), by_key.then_some("a"), Instant::now());
        assert_eq!(client.send(&url, &post(key)).await.unwrap().0, 429);
        client.send(&url, &post(Some("b"))).await.unwrap();
        let report = client.report(&url, &post(key)).await;
        assert_eq!((report.reason(), report.attempts()), (StopReason::Succeeded, 1));
        let seen = server.seen();
        assert!(seen[1].at - began < secs(1) && seen[2].at - began >= secs(1), "{}", client.name);
    }
}

#[tokio::test]
async fn a_paced_client_keeps_within_the_quota_that_successes_announce() {
    let last = Reply::ok("").header("ratelimit", r#""api";r=0;t=1"#);
    let check = async |which| {
        let server = Server::script([last.clone()]);
        let client =
            Setup { rules: Rules::standard().pacing(true), ..Setup::new(QUICK) }.build(which);
        for _ in 0..2 {
            client.send(&server.url("/"), &Sent::default()).await.unwrap();
        }
        assert!(server.seen()[1].at - server.seen()[0].at >= secs(1), "{}", client.name);
    };
    join_all((0..3).map(check)).await;
}

#[tokio::test]
async fn a_base_url_and_default_headers_serve_their_own_origin() {
    let [server, other] = [(); 2].map(|()| Server::start(Protocol::Http1, |_| Reply::ok("")));
    for base in ["/v1", "/v1/"] {
        let api = builder(QUICK).base_url(server.url(base)).default_header("x-api-key", "secret");
        let api = api.build().unwrap();
        for path in ["users?a=1", "/users?a=1", "//users?a=1", &server.url("/v1/users?a=1")] {
            api.get(path).bytes().await.unwrap();
        }
        api.get("users:batch").header("x-api-key", "own").bytes().await.unwrap();
        api.get(other.url("/")).bytes().await.unwrap();
    }
    for seen in server.seen() {
        let keys = Vec::from_iter(seen.headers.get_all("x-api-key"));
        let (uri, key) = if seen.index % 5 == 4 {
            ("/v1/users:batch", "own")
        } else {
            ("/v1/users?a=1", "secret")
        };
        assert!(seen.uri == uri && keys == [key], "{seen:?}");
    }
    assert!(other.seen().iter().all(|seen| !seen.headers.contains_key("x-api-key")));
}

#[tokio::test]
async fn a_relative_url_or_a_bad_default_says_what_is_wrong() {
    let error = api(QUICK).get("/users?key=secret").bytes().await.unwrap_err();
    assert!(error.to_string().contains("`base_url`") && !chain(&error).contains("secret"));
    for (builder, name) in [
        (builder(QUICK).base_url("example.com/secret"), "`base_url`"),
        (builder(QUICK).base_url("https://example.com/?secret"), "`base_url`"),
        (builder(QUICK).default_header("x-api-key", "secret\n"), "`default_header`"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.to_string().contains(name) && !chain(&error).contains("secret"));
    }
}

#[tokio::test]
async fn an_error_that_a_rule_stopped_does_not_call_a_retry_useless() {
    let server = Server::script([Reply::status(429)]);
    let error = api(QUICK).get(server.url("/")).bytes().await.unwrap_err().to_string();
    assert!(error.ends_with("not classified as retryable; status 429"), "{error}");
}

#[tokio::test]
async fn neither_a_redirect_nor_dots_take_a_default_header_out_of_the_base_url() {
    let other = Server::script([Reply::ok("")]);
    let server = Server::script([Reply::status(302).header("location", other.url("/"))]);
    let api = builder(QUICK).base_url(server.url("/v1")).default_header("x-tenant", "a");
    let api = api.build().unwrap();
    api.get("a/../b").bytes().await.unwrap();
    assert!(!other.seen()[0].headers.contains_key("x-tenant"));
    for path in ["../admin", "a/%2e%2e/%2e%2e/v1-admin"] {
        let error = api.get(path).bytes().await.unwrap_err();
        assert!(error.to_string().contains("`base_url`") && server.count() == 1, "{error}");
    }
}

#[tokio::test]
async fn a_classifiers_own_failure_keeps_the_servers_hint() {
    let server = Server::script([Reply::ok("").header("retry-after", 100)]);
    let api = builder(QUICK).classify(|_, _| Some(Failure::transient(Kind::Throttled)));
    let error = api.build().unwrap().get(server.url("/")).bytes().await.unwrap_err();
    assert_eq!((error.stop_reason(), error.hint()), (StopReason::Hint, Some(secs(100))));
}

#[tokio::test]
async fn spent_credit_or_one_resources_quota_holds_no_other_call_up() {
    let search = Reply::ok("").header("x-ratelimit-resource", "search");
    let search = search.header("x-ratelimit-remaining", 0).header("x-ratelimit-reset", 900);
    for reply in [Reply::status(429).header("x-should-retry", false), search] {
        let server = Server::script([reply]);
        let api = builder(QUICK.deadline(secs(5))).rules(Rules::web_api().pacing(true));
        let api = api.build().unwrap();
        for _ in 0..10 {
            let _ = api.get(server.url("/")).bytes().await;
        }
        assert_eq!(server.count(), 10);
    }
}
