//! Every interleaving of the budget's and the breaker's atomics: `cargo xtask test-loom`.

#![cfg(loom)]

use std::sync::Arc;

use retry_core::*;

const T0: Instant = Instant::ZERO;
const DOWN: Failure = Failure::transient(Kind::Network);

/// A call whose one retry has taken a token.
fn retrying(budget: &Budget) -> Machine<'_> {
    let mut machine = Policy::new().max_attempts(2).start(0, T0).budget(budget);
    let _ = machine.on_failure(DOWN, T0);
    assert_eq!(machine.on_wait_end(T0), Step::Attempt);
    machine
}

/// A budget that has lost `tokens`.
fn missing(tokens: u32) -> &'static Budget {
    let budget = Box::leak(Box::new(Budget::new().capacity(4).refill(0.5)));
    (0..tokens).for_each(|_| _ = retrying(budget).on_failure(DOWN, T0));
    budget
}

fn race<T: Send + Sync + 'static, R: 'static>(shared: &Arc<T>, run: fn(&T, bool) -> R) -> [R; 2] {
    let threads = [false, true].map(|second| {
        let shared = shared.clone();
        loom::thread::spawn(move || run(&shared, second))
    });
    threads.map(|thread| thread.join().unwrap())
}

#[test]
fn no_token_is_lost_or_minted() {
    loom::model(|| {
        let budget = missing(1);
        let (mut succeeds, dropped) = (retrying(budget), retrying(budget));
        let thread = loom::thread::spawn(move || drop(dropped));
        let _ = succeeds.on_success(T0);
        thread.join().unwrap();
        assert_eq!(budget.tokens(), 3.5);
    });
}

#[test]
fn the_last_token_goes_to_one_call() {
    loom::model(|| {
        let budget = missing(3);
        let waiting = [(); 2].map(|()| {
            let mut machine = Policy::new().start(0, T0).budget(budget);
            let _ = machine.on_failure(DOWN, T0);
            machine
        });
        let threads = waiting
            .map(|mut machine| loom::thread::spawn(move || (machine.on_wait_end(T0), machine)));
        let [first, second] = threads.map(|thread| thread.join().unwrap());
        assert!((first.0 == Step::Attempt) != (second.0 == Step::Attempt));
    });
}

fn opened(probes: u32) -> Arc<Breaker> {
    let breaker = Breaker::new().min_calls(1).probes(probes);
    breaker.admit(T0).unwrap().record(Some(DOWN), T0);
    Arc::new(breaker)
}

#[test]
fn one_slot_admits_one_probe() {
    loom::model(|| {
        let admitted = race(&opened(1), |breaker, _| {
            breaker.admit(T0 + secs(5)).map(std::mem::forget).is_ok()
        });
        assert!(admitted[0] != admitted[1]);
    });
}

#[test]
fn no_probe_slot_leaks() {
    loom::model(|| {
        let breaker = opened(2);
        race(&breaker, |breaker, records| {
            let permit = breaker.admit(T0 + secs(5)).unwrap();
            records.then(|| permit.record(None, T0))
        });
        let last = breaker.admit(T0 + secs(5)).unwrap();
        assert!(breaker.admit(T0 + secs(5)).is_err());
        assert_eq!(last.record(None, T0), Some(Circuit::Closed));
    });
}

#[test]
fn racing_failures_are_both_counted_and_open_it_once() {
    loom::model(|| {
        let breaker = Arc::new(Breaker::new().min_calls(2));
        assert_eq!(breaker.circuit(), Circuit::Closed);
        let changes =
            race(&breaker, |breaker, _| breaker.admit(T0).unwrap().record(Some(DOWN), T0));
        assert_eq!(Vec::from_iter(changes.into_iter().flatten()), [Circuit::Open]);
    });
}
