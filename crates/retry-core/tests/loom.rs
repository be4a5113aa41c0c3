//! Every interleaving of the budget's and the breaker's atomics: `cargo xtask test-loom`.

#![cfg(loom)]

use std::sync::Arc;

use retry_core::*;

const T0: Instant = Instant::ZERO;
const DOWN: Failure = Failure::transient(Kind::Network);

/// A call whose one retry fails or succeeds.
fn retry_once(budget: &Budget, succeeds: bool) {
    let mut machine = Policy::new().max_attempts(2).start(0, T0).budget(budget);
    assert!(matches!(machine.on_failure(DOWN, T0), Step::Wait(_)));
    let _ = if succeeds { machine.on_success(T0) } else { machine.on_failure(DOWN, T0) };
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
    for lost in [2, 8] {
        loom::model(move || {
            let budget = Arc::new(Budget::new().refill(0.5));
            (0..lost).for_each(|_| retry_once(&budget, false));
            race(&budget, retry_once);
            assert_eq!(budget.tokens(), f64::from(10 - lost) - 1.0 + 0.5);
        });
    }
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
