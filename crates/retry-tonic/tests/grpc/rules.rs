//! What is retried, when, and what the caller gets.

use std::time::Duration;

use tonic_types::{ErrorDetails, StatusExt};

use super::*;

async fn sent(layer: RetryLayer, path: &str, mark: Option<Mark>, step: Step) -> usize {
    let (script, mut request) = (Script::new([step]), Request::new(Bytes::new()));
    mark.map(|mark| request.extensions_mut().insert(mark));
    send(&script.client(layer), path, request).await.unwrap_err();
    script.seen().len()
}

#[tokio::test]
async fn only_a_method_that_is_configured_listed_or_marked_is_retried() {
    let listed = || quick().idempotent(["shop.Cart", "/shop.Orders/Get"]);
    for (layer, path, mark, attempts) in [
        (quick(), GET, None, 1),
        (quick(), GET, Some(Mark::Retryable), 3),
        (listed(), "/shop.Cart/Add", None, 3),
        (listed(), "/prefix/shop.Orders/Get", None, 3),
        (listed(), "/shop.Orders/GetAndPay", None, 1),
        (listed(), "/shop.CartAdmin/Add", None, 1),
        (listed(), "/shop.Cart/Add", Some(Mark::Once), 1),
        (quick().idempotent([""]), GET, None, 1),
        (configured("", ""), GET, None, 5),
        (configured(r#", "maxAttempts": 2"#, ""), GET, None, 2),
        (configured(r#", "maxAttempts": 100"#, ""), GET, None, 5),
        (configured("", ""), GET, Some(Mark::Once), 1),
        (configured("", ""), "/shop.Cart/Add", None, 1),
    ] {
        assert_eq!(sent(layer, path, mark, down()).await, attempts, "{path} {mark:?}");
    }
}

#[tokio::test]
async fn only_a_listed_code_is_retried_and_only_before_the_responses_headers() {
    let pushback = |code, wait| with_metadata(code, "grpc-retry-pushback-ms", wait);
    for (step, attempts) in [
        (Step::Fail(Status::aborted("")), 5),
        (Step::Fail(Status::internal("")), 1),
        (Step::FailLate(Status::unavailable("")), 1),
        (pushback(Code::Unavailable, "0"), 5),
        (pushback(Code::Unavailable, "-1"), 1),
        (pushback(Code::Unavailable, "soon"), 1),
        (pushback(Code::Internal, "1"), 1),
    ] {
        assert_eq!(sent(configured("", ""), GET, None, step).await, attempts);
    }
    let own = quick().idempotent([GET]).codes([Code::Internal]);
    assert_eq!(sent(own, GET, None, Step::Fail(Status::internal(""))).await, 3);
}

#[tokio::test]
async fn attempts_are_counted_in_a_header_both_ways() {
    let script =
        Script::new([down(), down(), Step::Echo, down(), Step::FailLate(Status::internal(""))]);
    let client = script.client(configured("", ""));
    let response = get(&client).await.unwrap();
    assert_eq!((&response.get_ref()[..], attempts(response.metadata())), (&b"hello"[..], 3));
    assert_eq!(script.header("grpc-previous-rpc-attempts"), ["", "1", "2"]);
    let status = get(&client).await.unwrap_err();
    assert_eq!((attempts(status.metadata()), may_have_applied(&status)), (2, true));
}

#[tokio::test]
async fn the_last_status_comes_back_as_it_was() {
    let mut last = Status::with_details(Code::Unavailable, "100% down", "details".into());
    last.metadata_mut().insert("x-request-id", "r3".parse().unwrap());
    let script = Script::new([down(), down(), Step::Fail(last)]);
    let status = get(&script.client(quick().idempotent([GET]))).await.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::Unavailable, "100% down"));
    assert!(
        status.details() == b"details" && status.metadata().get("x-request-id").unwrap() == "r3"
    );
    assert_eq!((attempts(status.metadata()), may_have_applied(&status)), (3, true));
    assert_eq!(report(&status).unwrap().reason(), StopReason::Attempts);
}

#[tokio::test]
async fn pushback_sets_the_wait_and_retry_info_is_a_hint() {
    let info = ErrorDetails::with_retry_info(Some(millis(700)));
    let script = Script::new([
        with_metadata(Code::Unavailable, "grpc-retry-pushback-ms", "20"),
        Step::Fail(Status::with_error_details(Code::ResourceExhausted, "", info)),
        Step::Echo,
    ]);
    let waits = Arc::new(Mutex::new(Vec::new()));
    let (log, policy) = (waits.clone(), QUICK.backoff(Backoff::constant(millis(200))));
    let layer = RetryLayer::new().policy(policy.jitter(Jitter::None)).idempotent([GET]);
    let layer = layer.on_retry(move |retry| log.lock().unwrap().push(retry.delay()));
    get(&script.client(layer)).await.unwrap();
    assert_eq!(*waits.lock().unwrap(), [millis(20), millis(700)]);
    assert!(script.seen()[2].at - script.seen()[1].at >= millis(700));
}

#[tokio::test]
async fn retry_throttling_counts_failures_and_successes() {
    let steps = [vec![down(); 4], vec![Step::Echo; 4], vec![down()]].concat();
    let throttling = r#", "retryThrottling": {"maxTokens": 6, "tokenRatio": 0.75}"#;
    let script = Script::new(steps);
    let client = script.client(configured("", throttling));
    let mut made = Vec::new();
    for _ in 0..7 {
        let metadata = match get(&client).await {
            Ok(response) => response.metadata().clone(),
            Err(status) => {
                assert_eq!(report(&status).unwrap().reason(), StopReason::RetryThrottling);
                status.metadata().clone()
            }
        };
        made.push(attempts(&metadata));
    }
    // The tokens go 6, 3, 2, then up to 5, and down to 3.
    assert_eq!(made, [3, 1, 1, 1, 1, 1, 2]);
}

#[tokio::test]
async fn one_deadline_spans_the_attempts_the_waits_and_the_body() {
    let slow =
        RetryLayer::new().policy(QUICK.backoff(Backoff::constant(secs(30)))).idempotent([GET]);
    let far = with_metadata(Code::Unavailable, "grpc-retry-pushback-ms", "30000");
    for (layer, steps) in [
        (configured("", ""), vec![down(), down(), Step::Stall]),
        (configured("", ""), vec![down(), Step::StallLate]),
        (configured("", ""), vec![far]),
        (slow, vec![down()]),
    ] {
        let (script, mut request, began) =
            (Script::new(steps), Request::new(Bytes::new()), Instant::now());
        request.set_timeout(millis(700));
        let status = send(&script.client(layer), GET, request).await.unwrap_err();
        assert!(status.code() == Code::DeadlineExceeded && began.elapsed() < secs(10), "{status}");
        let left = script.header("grpc-timeout");
        let left = left.iter().map(|left| left.strip_suffix('u').unwrap().parse().unwrap());
        let left = Vec::from_iter(left.map(Duration::from_micros));
        assert!(left[0] <= millis(700) && left.is_sorted_by(|a, b| a > b), "{left:?}");
    }
}

#[tokio::test]
async fn the_shortest_timeout_applies_and_zero_in_a_config_is_none() {
    for (configured, asked, most) in [("2s", 60, "2"), ("60s", 2, "2"), ("0s", 9, "9")] {
        let json =
            format!(r#"{{"methodConfig": [{{"name": [{{}}], "timeout": "{configured}"}}]}}"#);
        let (script, mut request) = (Script::new([Step::Echo]), Request::new(Bytes::new()));
        request.set_timeout(secs(asked));
        send(&script.client(quick().config(json.parse().unwrap())), GET, request).await.unwrap();
        let left: f64 =
            script.header("grpc-timeout")[0].strip_suffix('u').unwrap().parse().unwrap();
        assert_eq!((left / 1e6).ceil().to_string(), most);
    }
}

#[tokio::test]
async fn an_attempt_that_times_out_is_repeated_only_if_that_is_safe() {
    let layer = || RetryLayer::new().policy(QUICK.attempt_timeout(millis(400)));
    let script = Script::new([Step::Stall, Step::Echo]);
    get(&script.client(layer().idempotent([GET]))).await.unwrap();
    let script = Script::new([Step::Stall, Step::Echo]);
    let status = get(&script.client(layer())).await.unwrap_err();
    assert_eq!((status.code(), may_have_applied(&status)), (Code::DeadlineExceeded, true));
    assert_eq!(script.seen().len(), 1);
}

#[tokio::test]
async fn observers_and_the_breaker_go_by_the_code() {
    for (code, kind, sent) in
        [(Code::Internal, Kind::Server, 2), (Code::NotFound, Kind::NotFound, 4)]
    {
        let (script, kinds) =
            (Script::new([Step::Fail(Status::new(code, ""))]), Arc::new(Mutex::new(vec![])));
        let log = kinds.clone();
        let layer =
            quick().breaker(Breaker::new().min_calls(2)).observe(move |event: &Event<Status>| {
                if let Event::Failure { failure, error: Some(status), .. } = event {
                    log.lock().unwrap().push((status.code(), failure.kind()));
                }
            });
        let client = script.client(layer);
        for call in 0..4 {
            let status = get(&client).await.unwrap_err();
            let is_rejected = report(&status).unwrap().reason() == StopReason::CircuitOpen;
            assert_eq!((is_rejected, may_have_applied(&status)), (call >= sent, call < sent));
        }
        assert_eq!(*kinds.lock().unwrap(), vec![(code, kind); sent]);
    }
}

#[tokio::test]
async fn running_out_is_blamed_on_the_deadline_and_with_no_time_nothing_is_sent() {
    for (layer, timeout) in [(quick(), 300), (configured("", ""), 300), (quick(), 0)] {
        let (script, mut request) = (Script::new([Step::Stall]), Request::new(Bytes::new()));
        request.set_timeout(millis(timeout));
        let status = send(&script.client(layer), GET, request).await.unwrap_err();
        assert_eq!(
            (status.code(), may_have_applied(&status)),
            (Code::DeadlineExceeded, timeout > 0)
        );
        assert_eq!(report(&status).unwrap().reason(), StopReason::Deadline);
    }
}
