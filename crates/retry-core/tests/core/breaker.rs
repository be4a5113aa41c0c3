use std::io;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use pollster::block_on;

use super::*;

fn call(breaker: &Breaker, failure: Option<Failure>, at: u64) -> Option<Circuit> {
    breaker.admit(T0 + secs(at)).unwrap().record(failure, T0 + secs(at))
}

/// Opened at 0 s, so that it admits probes from 5 s on.
fn opened() -> Breaker {
    let breaker = Breaker::default().min_calls(1).probes(2);
    assert_eq!(call(&breaker, Some(DOWN), 0), Some(Circuit::Open));
    breaker
}

#[test]
fn it_opens_at_the_failure_rate_once_it_has_enough_calls() {
    let breaker = Breaker::new();
    assert!((0..19).all(|_| call(&breaker, Some(DOWN), 0).is_none()));
    assert_eq!(call(&breaker, None, 9), Some(Circuit::Open));
    assert_eq!(breaker.admit(T0 + secs(10)).unwrap_err(), secs(4));

    let breaker = breaker.failure_rate(0.25);
    assert!((0..30).all(|_| call(&breaker, None, 0).is_none()));
    assert!((0..9).all(|_| call(&breaker, Some(DOWN), 0).is_none()));
    assert_eq!(
        (call(&breaker, Some(DOWN), 0), breaker.circuit()),
        (Some(Circuit::Open), Circuit::Open)
    );
}

#[test]
fn each_window_starts_afresh() {
    let breaker = Breaker::new().min_calls(2).window(secs(5));
    let calls = [(Some(DOWN), 0), (None, 5), (Some(DOWN), 100)];
    assert_eq!(calls.map(|(failure, at)| call(&breaker, failure, at)), [None; 3]);
    // A clock read that is a little stale counts in the current window.
    assert_eq!(call(&breaker, Some(DOWN), 99), Some(Circuit::Open));
}

#[test]
fn a_busy_window_keeps_its_ratio() {
    let breaker = Breaker::new();
    assert!((0..200_000).all(|n| call(&breaker, (n % 5 > 2).then_some(DOWN), 0).is_none()));
    let more = (0..).position(|_| call(&breaker, Some(DOWN), 0).is_some());
    assert!((6_000..14_000).contains(&more.unwrap()), "{more:?}");
}

#[test]
fn aborts_and_refusals_are_not_failures() {
    let breaker = Breaker::new().min_calls(1);
    for kind in [Kind::Aborted, Kind::NotFound, Kind::Client, Kind::Auth, Kind::Throttled] {
        assert_eq!(call(&breaker, Some(Failure::permanent(kind)), 0), None);
    }
    // The abort did not count as a success either: four failures make half.
    let outcomes = [Kind::Timeout, Kind::Server, Kind::InvalidResponse, Kind::Unknown];
    assert_eq!(
        outcomes.map(|kind| call(&breaker, Some(Failure::permanent(kind)), 0).is_some()),
        [false, false, false, true]
    );
}

#[test]
fn probes_are_bounded_and_decide() {
    let (breaker, now) = (opened(), T0 + secs(5));
    let (first, second) = (breaker.admit(now).unwrap(), breaker.admit(now).unwrap());
    assert_eq!((breaker.admit(now).unwrap_err(), breaker.circuit()), (secs(5), Circuit::HalfOpen));
    assert_eq!(first.record(None, now), None);
    assert!(breaker.admit(now).is_err());
    assert_eq!(
        (second.record(None, now), breaker.circuit()),
        (Some(Circuit::Closed), Circuit::Closed)
    );

    let breaker = opened().cool_down(secs(7));
    assert_eq!([0, 7].map(|at| call(&breaker, Some(DOWN), at)), [Some(Circuit::Open); 2]);
    assert_eq!(breaker.admit(T0 + secs(8)).unwrap_err(), secs(6));
}

#[test]
fn a_dropped_or_aborted_probe_frees_its_slot_and_a_stale_one_changes_nothing() {
    let breaker = Breaker::new().min_calls(1).probes(3);
    let from_before = breaker.admit(T0).unwrap();
    call(&breaker, Some(DOWN), 0);
    for _ in 0..5 {
        drop(breaker.admit(T0 + secs(5)).unwrap());
        call(&breaker, Some(Failure::permanent(Kind::Aborted)), 5);
    }
    let [failing, dropped, late] = [(); 3].map(|()| breaker.admit(T0 + secs(5)).unwrap());
    failing.record(Some(DOWN), T0 + secs(5));
    let _probes = [(); 3].map(|()| breaker.admit(T0 + secs(10)).unwrap());
    drop(dropped);
    assert_eq!(
        [late, from_before].map(|permit| permit.record(Some(DOWN), T0 + secs(10))),
        [None; 2]
    );
    assert!(breaker.admit(T0 + secs(10)).is_err());
}

#[test]
fn threads_neither_exceed_nor_leak_probe_slots() {
    let (breaker, running, now) = (opened(), AtomicU32::new(0), T0 + secs(5));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _permit in (0..50_000).filter_map(|_| breaker.admit(now).ok()) {
                    assert!(running.fetch_add(1, SeqCst) < 2);
                    running.fetch_sub(1, SeqCst);
                }
            });
        }
    });
    assert_eq!(
        [(); 3].map(|()| breaker.admit(now)).each_ref().map(Result::is_ok),
        [true, true, false]
    );
}

struct Echo;

impl Service<u16> for Echo {
    type Response = u16;
    type Error = io::Error;

    async fn call(&mut self, status: u16) -> io::Result<u16> {
        Ok(status)
    }
}

#[test]
fn the_layer_rejects_says_when_to_return_and_tells_observers() {
    let ((retrier, timer), seen) = (mock(EXACT), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let retrier = retrier.observe(move |event: &Event<io::Error>| match event {
        Event::Circuit(circuit) => log.lock().unwrap().push(circuit.as_str()),
        Event::Stop { report, .. } => log.lock().unwrap().push(report.reason().as_str()),
        _ => {}
    });
    let (breaker, busy) =
        (Breaker::new().min_calls(1).probes(1), |&status: &u16| (status == 503).then_some(DOWN));
    let retrying = RetryLayer::new(&retrier).classify_ok(busy).layer(Echo);
    let mut service = BreakerLayer::new(&breaker, &retrier).classify_ok(busy).layer(retrying);

    assert_eq!(block_on(service.call(Request::retryable(503))).unwrap(), 503);
    let error = block_on(service.call(Request::retryable(200))).unwrap_err();
    assert!(!classify_io(&error).is_retryable());
    let rejection = error.downcast::<Interrupted>().unwrap();
    assert_eq!(
        (rejection.hint(), rejection.attempts(), rejection.may_have_applied()),
        (Some(secs(5)), 0, false)
    );
    timer.advance(secs(5));
    assert_eq!(block_on(service.call(Request::retryable(200))).unwrap(), 200);
    assert_eq!(
        *seen.lock().unwrap(),
        ["attempts", "open", "circuit_open", "half_open", "succeeded", "closed"]
    );
}

#[test]
fn a_slow_failure_from_before_an_outage_does_not_reopen_it() {
    let breaker = Breaker::new().min_calls(1).probes(1);
    let slow = breaker.admit(T0).unwrap();
    assert_eq!(
        [call(&breaker, Some(DOWN), 0), call(&breaker, None, 5)],
        [Some(Circuit::Open), Some(Circuit::Closed)]
    );
    assert_eq!(slow.record(Some(Failure::timeout()), T0 + secs(6)), None);
    assert_eq!(call(&breaker, Some(DOWN), 6), Some(Circuit::Open));
}

#[test]
fn each_closed_period_ignores_the_one_before() {
    let breaker = Breaker::new().min_calls(1).probes(1);
    for at in [0, 10, 20, 30] {
        let slow = breaker.admit(T0 + secs(at)).unwrap();
        call(&breaker, Some(DOWN), at);
        call(&breaker, None, at + 5);
        assert_eq!(slow.record(Some(DOWN), T0 + secs(at + 6)), None);
    }
}

#[test]
fn windows_stay_apart_where_their_numbers_wrap() {
    let breaker = Breaker::new().min_calls(2).window(secs(1));
    assert_eq!(
        [(None, (1 << 20) - 1), (Some(DOWN), 1 << 20), (Some(DOWN), 1 << 20)]
            .map(|(failure, at)| call(&breaker, failure, at)),
        [None, None, Some(Circuit::Open)]
    );
}

#[test]
fn a_hung_probe_gives_up_its_slot_after_a_cool_down() {
    let breaker = Breaker::new().min_calls(1);
    breaker.admit(T0).unwrap().record(Some(DOWN), T0);
    let _hung = breaker.admit(T0 + secs(5)).unwrap();
    let rejected = (1..=8640)
        .map(|call| T0 + secs(10 * call))
        .filter(|&now| breaker.admit(now).map(|permit| permit.record(None, now)).is_err());
    assert_eq!((rejected.count(), breaker.circuit()), (0, Circuit::Closed));
}

#[test]
fn a_probe_that_outlasts_its_slot_still_counts() {
    let breaker = Breaker::new().min_calls(1).probes(1);
    breaker.admit(T0).unwrap().record(Some(DOWN), T0);
    let slow = breaker.admit(T0 + secs(5)).unwrap();
    assert!(breaker.admit(T0 + secs(9)).is_err());
    let _next = breaker.admit(T0 + secs(11)).unwrap();
    assert_eq!(slow.record(None, T0 + secs(13)), Some(Circuit::Closed));
}

#[test]
fn it_opens_for_a_slow_sequential_caller() {
    let breaker = Breaker::new();
    let opened_at = (1..100).find(|&call| {
        let now = T0 + secs(33 * call);
        breaker.admit(now).unwrap().record(Some(Failure::timeout()), now).is_some()
    });
    assert_eq!(opened_at, Some(20));
}
