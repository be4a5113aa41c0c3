//! What the front ends share, in invented time and with no transport.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use http::{HeaderMap, Method, StatusCode};
use retry_core::driver::Hooks;
use retry_core::{
    Call, Event, Failure, Instant, Kind, MockTimer, Policy, Report, Retrier, Step, StopReason,
};
use retry_http::front_end::{HttpRetrier, HttpSettings, Origin, RequestFacts};
use retry_http::{Mark, Rules};

const DOWN: Failure = Failure::transient(Kind::Network);

type Shared = HttpRetrier<MockTimer, Failure>;

fn shared(rules: Rules) -> (Shared, MockTimer) {
    let timer = MockTimer::auto();
    (HttpRetrier::new(Retrier::new(Policy::new().max_attempts(4), timer.clone(), 7), rules), timer)
}

fn settings<'a>(
    shared: &'a Shared,
    method: Method,
    host: &str,
    mark: Option<Mark>,
) -> HttpSettings<&'a Shared, (), Failure> {
    let origin = Origin::new(true, host);
    let facts = RequestFacts::new(&shared.rules, &method, &HeaderMap::new(), origin, mark, None);
    HttpSettings::new(shared, |_, outcome| outcome.err().map(|failure| (failure, None)), facts)
}

fn run(settings: HttpSettings<&Shared, (), Failure>, outcome: Result<(), Failure>) -> Report {
    let mut call = Call::manual(settings).detailed().with_report();
    std::iter::repeat_with(|| pollster::block_on(call.attempt(ready(outcome))))
        .flatten()
        .next()
        .unwrap()
        .1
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
        let (settings, mut headers) = (settings(&shared, method, "a", mark), HeaderMap::new());
        settings.add_key(&mut headers);
        assert_eq!(headers.contains_key("idempotency-key"), mark == Some(Mark::IdempotencyKey));
        assert_eq!(run(settings, Err(failure)).attempts(), attempts);
        let first = Policy::new().start(7, Instant::ZERO).on_failure(DOWN, Instant::ZERO);
        assert!(timer.waits().first().is_none_or(|&wait| Step::Wait(wait) == first));
    }
}

#[test]
fn each_origins_budget_drains_and_refills_by_itself() {
    let (shared, _) = shared(Rules::standard());
    let get = |host, outcome| run(settings(&shared, Method::GET, host, None), outcome).reason();
    assert_eq!(
        [(); 6].map(|()| get("a", Err(DOWN)))[4..],
        [StopReason::Attempts, StopReason::Budget]
    );
    assert_eq!(get("b", Err(DOWN)), StopReason::Attempts);
    assert_eq!([(); 20].map(|()| get("a", Ok(()))), [StopReason::Succeeded; 20]);
    assert_eq!(get("a", Err(DOWN)), StopReason::Attempts);
}

#[test]
fn the_retriers_observers_hear_every_event() {
    let ((mut shared, _), events) = (shared(Rules::standard()), Arc::new(AtomicU32::new(0)));
    assert!(
        settings(&shared, Method::GET, "a", None).interest() == retry_core::driver::Interest::Waits
            && format!("{shared:?}").contains("Rules")
    );
    let count = events.clone();
    shared.retrier =
        shared.retrier.observe(move |_: &Event<Failure>| _ = count.fetch_add(1, SeqCst));
    run(settings(&shared, Method::GET, "a", None), Ok(()));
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
