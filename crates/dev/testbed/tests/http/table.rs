//! One table of cases through all three front ends.

use futures_util::future::join_all;
use retry_core::Kind::{self, *};
use retry_core::StopReason::{self, *};
use retry_reqwest::{Mark, Rules};
use testbed::Protocol::*;
use testbed::{Protocol, Reply, closed_port};

use super::front_ends::{Sent, Setup};
use super::*;

const ALL: &[Protocol] = &[Http1, Http2, Tls];

/// Requests that the server saw, why the call stopped, the last kind, and "may have applied".
type Expected = (usize, StopReason, Option<Kind>, bool);
type Row<'a> = (&'a [Protocol], &'a Rules, Sent, Vec<Reply>, Expected);
type Retried = fn(u16) -> bool;

#[test]
fn the_table() {
    let (standard, opt_in) = (Rules::standard(), Rules::opt_in());
    let unprocessed = Rules::standard().resend_unprocessed(true);
    let (get, post) = (Sent::new("GET", None), Sent::new("POST", None));
    let marked = Sent::new("POST", Some(Mark::Retryable));
    let own_policy = Sent { policy: Some(QUICK.max_attempts(5)), ..get.clone() };
    let mut keyed = post.clone();
    keyed.headers.insert("idempotency-key", "k".parse().unwrap());
    let (ok, busy) = (Reply::ok("fine"), Reply::status(503));
    let hinted = |hint| Reply::status(429).header("retry-after", hint);
    let (with_key, conflict) = (Sent::new("POST", Some(Mark::IdempotencyKey)), Reply::status(409));
    let cured = (2, Succeeded, None, true);
    let once = |kind| (1, NotIdempotent, Some(kind), true);

    #[rustfmt::skip]
    let table: Vec<Row<'_>> = vec![
        (ALL, &standard, get.clone(), vec![busy.clone(), ok.clone()], cured),
        (ALL, &standard, get.clone(), vec![busy.clone()], (3, Attempts, Some(Server), true)),
        (ALL, &standard, get.clone(), vec![Reply::Reset, ok.clone()], cured),
        (ALL, &standard, get.clone(), vec![Reply::Close, ok.clone()], cured),
        (ALL, &standard, get.clone(), vec![Reply::Stall, ok.clone()], cured),
        (ALL, &standard, get.clone(), vec![Reply::Stall], (3, Attempts, Some(Timeout), true)),
        (ALL, &standard, post.clone(), vec![Reply::Reset], once(Network)),
        (ALL, &standard, post.clone(), vec![Reply::Stall], once(Timeout)),
        (ALL, &standard, marked.clone(), vec![Reply::Reset, ok.clone()], cured),
        (&[Http1, Http2], &standard, get.clone(), vec![Reply::Garbage], (1, Permanent, Some(InvalidResponse), true)),
        (&[Http1], &standard, Sent::new("HEAD", None), vec![busy.clone(), ok.clone()], cured),
        (&[Http1], &standard, Sent::new("OPTIONS", None), vec![busy.clone(), ok.clone()], cured),
        (&[Http1], &standard, Sent::new("QUERY", None), vec![busy.clone(), ok.clone()], cured),
        (&[Http1], &standard, post.clone(), vec![busy.clone()], once(Server)),
        (&[Http1], &standard, Sent::new("PUT", None), vec![busy.clone()], once(Server)),
        (&[Http1], &standard, Sent::new("PATCH", None), vec![busy.clone()], once(Server)),
        (&[Http1], &standard, Sent::new("DELETE", None), vec![busy.clone()], once(Server)),
        (&[Http1], &standard, Sent::new("GET", Some(Mark::Once)), vec![busy.clone()], once(Server)),
        (&[Http1], &standard, keyed, vec![busy.clone()], once(Server)),
        (&[Http1], &standard, with_key.clone(), vec![conflict.clone()], (1, Permanent, Some(Client), true)),
        (&[Http1], &standard, with_key.clone(), vec![Reply::Stall, conflict.clone(), ok.clone()], (3, Succeeded, None, true)),
        (&[Http1], &standard, with_key, vec![busy.clone(), conflict.clone()], (3, Attempts, Some(Throttled), true)),
        (&[Http1], &standard, marked.clone(), vec![busy.clone(), conflict], (2, Permanent, Some(Client), true)),
        (&[Http1], &standard, own_policy, vec![busy.clone()], (5, Attempts, Some(Server), true)),
        (&[Http1], &standard, get.clone(), vec![hinted("0"), ok.clone()], cured),
        (&[Http1], &standard, get.clone(), vec![hinted("soon")], (1, Permanent, Some(Throttled), true)),
        (&[Http1], &standard, get.clone(), vec![hinted("3600")], (1, Hint, Some(Throttled), true)),
        (&[Http1], &standard, post.clone(), vec![hinted("0")], once(Throttled)),
        (&[Http1], &opt_in, get.clone(), vec![busy.clone()], once(Server)),
        (&[Http1], &opt_in, marked.clone(), vec![Reply::Reset, ok.clone()], cured),
        (&[Http1], &opt_in, marked.clone(), vec![hinted("0")], (1, Permanent, Some(Throttled), true)),
        (&[Http2, Tls], &standard, get.clone(), vec![Reply::Refuse], (3, Attempts, Some(Network), false)),
        (&[Http2, Tls], &unprocessed, post.clone(), vec![Reply::Refuse, ok.clone()], cured),
        (&[Http2], &unprocessed, Sent::new("POST", Some(Mark::Once)), vec![Reply::Refuse], (1, NotIdempotent, Some(Network), false)),
        (&[Http2], &standard, get.clone(), vec![Reply::GoAway(0), ok.clone()], cured),
        (&[Http2], &unprocessed, post.clone(), vec![Reply::GoAway(0), ok.clone()], cured),
        (&[Http2], &unprocessed, post.clone(), vec![Reply::GoAwayAfter(0)], once(Network)),
        (&[Http2], &unprocessed, post.clone(), vec![Reply::ResetStream], once(Network)),
        (&[Http2], &unprocessed, post.clone(), vec![Reply::GoAwayAfter(2)], once(Network)),
        (&[Http2], &unprocessed, post.clone(), vec![Reply::GoAway(2), ok.clone()], cured),
        (&[Http2], &standard, Sent::new("POST", Some(Mark::Once)), vec![Reply::GoAway(0)], (1, NotIdempotent, Some(Network), false)),
        (ALL, &unprocessed, post.clone(), vec![Reply::Reset], once(Network)),
        (ALL, &unprocessed, post.clone(), vec![Reply::Close], once(Network)),
        (&[Http1], &unprocessed, post.clone(), vec![busy.clone()], once(Server)),
    ];
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for (row, (protocols, rules, sent, replies, expected)) in table.iter().enumerate() {
        let policy = if matches!(replies[0], Reply::Stall) { IMPATIENT } else { QUICK };
        let runs = protocols.iter().flat_map(|&protocol| {
            (0..3).map(move |which| async move {
                let server = testbed::Server::script_on(protocol, replies.clone());
                let front = Setup { rules: (*rules).clone(), ..Setup::new(policy) }
                    .speaking_to(&server)
                    .build(which);
                let report = front.report(&server.url("/"), sent).await;
                let actual =
                    (server.count(), report.reason(), report.kind(), report.may_have_applied());
                assert_eq!(
                    actual, *expected,
                    "row {row}, {} on {protocol:?}: {replies:?}",
                    front.name
                );
                assert_eq!(server.seen()[0].version == http::Version::HTTP_2, protocol != Http1);
            })
        });
        runtime.block_on(join_all(runs));
    }
}

#[tokio::test]
async fn the_api_client_resends_a_refused_stream_as_reqwest_does() {
    for refusal in [Reply::Refuse, Reply::GoAway(0), Reply::GoAway(2)] {
        for (which, expected) in [(0, NotIdempotent), (1, NotIdempotent), (2, Succeeded)] {
            let server = testbed::Server::script_on(Http2, [refusal.clone(), Reply::ok("")]);
            let front = Setup::new(QUICK).speaking_to(&server).build(which);
            let report = front.report(&server.url("/"), &Sent::new("POST", None)).await;
            assert_eq!((report.reason(), report.may_have_applied()), (expected, which == 2));
        }
    }
}

#[tokio::test]
async fn a_requests_policy_keeps_the_limits_that_it_leaves_unset() {
    join_all((0..3).map(async |which| {
        let server = testbed::Server::script([Reply::Stall]);
        let sent = Sent { policy: Some(Policy::new().max_attempts(1)), ..Sent::default() };
        let report = Setup::new(IMPATIENT).build(which).report(&server.url("/"), &sent).await;
        assert!(report.to_string().contains("(`attempt_timeout` is 400ms)"), "{report}");
    }))
    .await;
}

#[tokio::test]
async fn every_status_from_400_to_599() {
    let server =
        testbed::Server::start(Http1, |seen| Reply::status(seen.uri.path()[1..].parse().unwrap()));
    let sets: [(_, Retried); 2] = [
        (Rules::standard(), |status| matches!(status, 408 | 500 | 502 | 503 | 504)),
        (Rules::opt_in(), |status| status >= 500),
    ];
    for ((rules, retried), which) in sets.iter().flat_map(|set| [0, 1, 2].map(|which| (set, which)))
    {
        let front = Setup { rules: rules.clone(), budget: false, ..Setup::new(QUICK) }.build(which);
        for status in 400..600 {
            let before = server.count();
            let report = front
                .report(
                    &server.url(&format!("/{status}")),
                    &Sent::new("GET", Some(Mark::Retryable)),
                )
                .await;
            let kind = match status {
                401 | 403 => Auth,
                404 => NotFound,
                429 => Throttled,
                ..500 => Client,
                _ => Server,
            };
            let expected = (if retried(status) { 3 } else { 1 }, Some(kind));
            assert_eq!(
                (server.count() - before, report.kind()),
                expected,
                "{status}, {}",
                front.name
            );
        }
    }
}

#[tokio::test]
async fn a_connection_that_was_never_made_applied_nothing() {
    let (_socket, address) = closed_port();
    let untrusted = testbed::Server::script_on(Tls, [Reply::ok("")]);
    let unprocessed = Rules::standard().resend_unprocessed(true);
    for which in 0..3 {
        for (url, method, rules, expected) in [
            (format!("http://{address}"), "GET", Rules::standard(), (3, Attempts)),
            (format!("http://{address}"), "POST", Rules::standard(), (1, NotIdempotent)),
            (format!("http://{address}"), "POST", unprocessed.clone(), (3, Attempts)),
            (untrusted.url("/"), "GET", unprocessed.clone(), (1, Permanent)),
        ] {
            let front = Setup { rules, ..Setup::new(QUICK) }.build(which);
            let report = front.report(&url, &Sent::new(method, None)).await;
            assert_eq!((report.attempts(), report.reason()), expected, "{url}, {}", front.name);
            assert_eq!((report.kind(), report.may_have_applied()), (Some(Network), false));
        }
    }
}

#[tokio::test]
async fn the_last_response_comes_back_and_every_attempt_has_the_same_bytes() {
    for which in 0..3 {
        let server = testbed::Server::start(Http1, |seen| {
            Reply::status(503).header("x-n", seen.index).body(format!("busy {}", seen.index))
        });
        let sent =
            Sent { body: vec![7; 100_000].into(), ..Sent::new("PUT", Some(Mark::Retryable)) };
        let (status, headers, body) =
            Setup::new(QUICK).build(which).send(&server.url("/"), &sent).await.unwrap();
        assert_eq!(
            (status, headers["x-n"].as_bytes(), &body[..]),
            (503, &b"2"[..], &b"busy 2"[..])
        );
        assert!(server.seen().iter().all(|seen| seen.body == sent.body));
    }
}

#[tokio::test]
async fn a_hint_delays_the_retry_unless_hints_are_off() {
    join_all((0..3).map(|which| async move {
        let server =
            testbed::Server::script([Reply::status(429).header("retry-after", 1), Reply::ok("")]);
        Setup::new(QUICK).build(which).send(&server.url("/"), &Sent::default()).await;
        assert!(server.seen()[1].at - server.seen()[0].at >= secs(1));

        let server = testbed::Server::script([
            Reply::status(503).header("retry-after", 3600),
            Reply::ok(""),
        ]);
        let front =
            Setup { rules: Rules::standard().hints(false), ..Setup::new(QUICK) }.build(which);
        assert_eq!(front.report(&server.url("/"), &Sent::default()).await.reason(), Succeeded);
    }))
    .await;
}

#[tokio::test]
async fn a_call_has_one_key_and_the_next_call_another() {
    let server = testbed::Server::script([Reply::status(503)]);
    let mut own = Sent::new("POST", Some(Mark::IdempotencyKey));
    own.headers.insert("idempotency-key", "mine".parse().unwrap());
    for which in 0..3 {
        // Every front end here has the same seed, which must not decide the key.
        let front = Setup::new(QUICK).build(which);
        front.send(&server.url("/"), &Sent::new("POST", Some(Mark::IdempotencyKey))).await;
        front.send(&server.url("/"), &own).await;
        let front = Setup { rules: Rules::standard().idempotency_keys(true), ..Setup::new(QUICK) }
            .build(which);
        front.send(&server.url("/"), &Sent::new("DELETE", None)).await;
    }
    let seen = server.seen();
    assert!(
        seen.len() == 27
            && seen.iter().all(|seen| seen.headers.get_all("idempotency-key").iter().count() == 1)
    );
    let mut keys =
        Vec::from_iter(seen.iter().map(|seen| seen.headers["idempotency-key"].to_str().unwrap()));
    assert!(keys.chunks(3).all(|call| call == [call[0]; 3]));
    keys.retain(|key| *key != "mine");
    assert!(keys.iter().all(|key| key.len() == 36));
    assert_eq!((keys.len(), std::collections::BTreeSet::from_iter(&keys).len()), (18, 6));
}

#[tokio::test]
async fn a_dead_origin_drains_only_its_own_budget_and_successes_refill_it() {
    let handler = |seen: &testbed::Seen| Reply::status(if seen.uri == "/up" { 200 } else { 503 });
    let (dead, other) =
        (testbed::Server::start(Http1, handler), testbed::Server::start(Http1, handler));
    for which in 0..3 {
        let (front, get) = (Setup::new(QUICK).build(which), Sent::default());
        let mut reasons = Vec::new();
        for _ in 0..40 {
            reasons.push(front.report(&dead.url("/"), &get).await.reason());
        }
        assert!(reasons.contains(&Budget), "{reasons:?}");
        assert_eq!(front.report(&other.url("/"), &get).await.attempts(), 3);
        for _ in 0..20 {
            front.send(&dead.url("/up"), &get).await;
        }
        assert_eq!(front.report(&dead.url("/"), &get).await.attempts(), 3);
    }
}
