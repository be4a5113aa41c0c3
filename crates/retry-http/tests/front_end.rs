//! What the front ends share, in invented time and with no transport.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use http::{HeaderMap, Method, StatusCode};
use retry_core::integration::Single;
use retry_core::{
    Call, Event, Failure, Instant, Kind, MockTimer, Policy, Report, Retrier, Step, StopReason,
};
use retry_http::integration::{HttpConfig, HttpRetrier, Origin, RequestFacts};
use retry_http::{Mark, Rules};

const DOWN: Failure = Failure::transient(Kind::Network);

type Shared = HttpRetrier<MockTimer, Failure>;

fn shared(rules: Rules) -> (Shared, MockTimer) {
    let timer = MockTimer::auto();
    (HttpRetrier::new(Retrier::new(Policy::new().max_attempts(4), timer.clone(), 7), rules), timer)
}

/// Makes a call whose attempts all end in `outcome`. Also says whether the request got a key.
fn run(
    shared: &Shared,
    method: Method,
    host: &str,
    mark: Option<Mark>,
    outcome: Result<(), Failure>,
) -> (Report, bool) {
    let mut headers = HeaderMap::new();
    let facts = RequestFacts::new(
        &shared.rules,
        &method,
        &mut headers,
        Origin::new(true, host),
        mark,
        None,
    );
    let config =
        HttpConfig::new(shared, |_, outcome| (outcome.err(), Default::default()), facts, None);
    let mut call = Call::manual(config).detailed().with_report();
    loop {
        let attempt = Single::new(ready(outcome), |failure| facts.eligibility.can_retry(failure));
        if let Some((_, report)) = pollster::block_on(call.round(attempt)) {
            return (report, headers.contains_key("idempotency-key"));
        }
    }
}

#[test]
fn only_an_eligible_request_gets_the_retriers_schedule() {
    for (method, mark, failure, attempts) in [
        (Method::GET, None, DOWN, 4),
        (Method::POST, None, DOWN, 1),
        (Method::POST, None, DOWN.not_applied(), 4),
        (Method::POST, Some(Mark::IdempotencyKey), DOWN, 4),
        (Method::POST, Some(Mark::Once), DOWN.not_applied(), 1),
    ] {
        let (shared, timer) = shared(Rules::standard().resend_unprocessed(true));
        let (report, has_key) = run(&shared, method, "a", mark, Err(failure));
        assert_eq!((report.attempts(), has_key), (attempts, mark == Some(Mark::IdempotencyKey)));
        let first = Policy::new().start(7, Instant::ZERO).on_failure(DOWN, Instant::ZERO);
        assert!(timer.waits().first().is_none_or(|&wait| Step::Wait(wait) == first));
    }
}

#[test]
fn each_origins_budget_drains_and_refills_by_itself() {
    let (shared, _) = shared(Rules::standard());
    let get = |host, outcome| run(&shared, Method::GET, host, None, outcome).0.reason();
    let reasons = [(); 7].map(|()| get("a", Err(DOWN)));
    assert_eq!((reasons[0], reasons[6]), (StopReason::Attempts, StopReason::Budget));
    assert_eq!(get("b", Err(DOWN)), StopReason::Attempts);
    assert_eq!([(); 20].map(|()| get("a", Ok(()))), [StopReason::Succeeded; 20]);
    assert_eq!(get("a", Err(DOWN)), StopReason::Attempts);
}

#[test]
fn the_retriers_observers_hear_every_event() {
    let ((mut shared, _), events) = (shared(Rules::standard()), Arc::new(AtomicU32::new(0)));
    assert!(format!("{shared:?}").contains("Rules"));
    let count = events.clone();
    shared.retrier =
        shared.retrier.observe(move |_: &Event<Failure>| _ = count.fetch_add(1, SeqCst));
    run(&shared, Method::GET, "a", None, Ok(()));
    assert_eq!(events.load(SeqCst), 2);
}

#[test]
fn a_status_has_its_kind() {
    let kind = |status| {
        Rules::standard()
            .classify_status(StatusCode::from_u16(status).unwrap(), &HeaderMap::new())
            .unwrap()
            .kind()
    };
    let expected =
        [Kind::Client, Kind::Auth, Kind::Auth, Kind::NotFound, Kind::Throttled, Kind::Server];
    assert_eq!([400, 401, 403, 404, 429, 500].map(kind), expected);
    assert_eq!(Origin::from(&http::Uri::from_static("https://a")), Origin::new(true, "a"));
}
