//! Writes and transactions.

use std::cell::Cell;
use std::future::{pending, ready};

use pollster::block_on;

use super::*;

const TIMED: Policy = EXACT.attempt_timeout(secs(1));

#[test]
fn a_write_is_repeated_only_after_a_failure_that_was_not_applied() {
    let retrier = mock(TIMED).0.classify(|&failure: &Failure| failure);
    for (failures, attempts, ending) in [
        ([DOWN.not_applied(); 3], 3, "no attempts are left; it was not applied"),
        ([DOWN.not_applied(), DOWN, DOWN], 2, "not repeated after that; it may have been applied"),
    ] {
        let attempt =
            |attempt: Attempt| ready(Err::<(), _>(failures[attempt.number() as usize - 1]));
        let failed = block_on(retrier.run_with(attempt).write()).unwrap_err();
        assert_eq!((failed.attempts(), failed.may_have_applied()), (attempts, attempts == 2));
        assert!(failed.to_string().ends_with(ending), "{failed}");
    }
    assert_eq!(block_on(retry_on(MockTimer::auto(), 1, down).write()).unwrap_err().attempts(), 1);
}

#[test]
fn a_write_is_never_repeated_after_a_timeout_or_a_dropped_attempt() {
    let retrier = mock(TIMED).0.classify(|()| DOWN.not_applied()).retry_timeouts();
    let call = retrier.run(pending::<Result<(), ()>>).on_interrupt(|_| ()).retry_timeouts();
    let failed = block_on(call.write()).unwrap_err();
    assert_eq!((failed.reason(), failed.attempts()), (StopReason::NotIdempotent, 1));

    let retrier = Retrier::<_, ()>::new(EXACT, MockTimer::manual(), 1);
    let mut call = retrier.call::<()>().write();
    assert!(poll(std::pin::pin!(call.attempt(pending()))).is_pending());
    let failed = block_on(call.attempt(async { unreachable!() })).unwrap().unwrap_err();
    assert!(failed.reason() == StopReason::NotIdempotent && failed.may_have_applied());
}

#[test]
fn a_transaction_is_applied_only_by_its_commit() {
    let retrier = mock(TIMED).0.classify(|code: &&str| classify_sqlstate(code));
    // What the first part does and what the commit does: succeed, hang, or fail with a code.
    for (prepare, commit, attempts, commits, may_have_applied) in [
        ("08006", "", 3, 0, false),
        ("hang", "", 3, 0, false),
        ("23505", "", 1, 0, false),
        ("", "40001", 3, 3, false),
        ("", "23505", 1, 1, false),
        ("", "57P01", 1, 1, true),
        ("", "40003", 1, 1, true),
        ("", "hang", 1, 1, true),
    ] {
        let step = async |code| match code {
            "" => Ok(()),
            "hang" => pending().await,
            code => Err(code),
        };
        let (mut call, begun) = (retrier.call().detailed(), Cell::new(0));
        let failed = loop {
            let commit = async {
                begun.set(begun.get() + 1);
                step(commit).await
            };
            if let Some(done) =
                block_on(call.transaction(async { step(prepare).await.map(|()| commit) }))
            {
                break done.unwrap_err();
            }
        };
        let seen = (failed.attempts(), begun.get(), failed.may_have_applied());
        assert_eq!(seen, (attempts, commits, may_have_applied), "{prepare:?} {commit:?}");
    }
}

#[test]
fn conflicts_neither_drain_a_budget_nor_open_a_breaker() {
    let (budget, breaker) = (Budget::new(), Breaker::new().min_calls(2));
    for code in ["40001", "40P01"].repeat(50) {
        let mut machine = EXACT.start(0, T0).budget(&budget);
        while let Step::Wait(_) = machine.on_failure(classify_sqlstate(code), T0) {}
        assert_eq!(machine.report().unwrap().attempts(), 3);
        breaker.admit(T0).unwrap().record(Some(classify_sqlstate(code)), T0);
    }
    assert_eq!(budget.tokens(), 10.0);
}

#[test]
fn a_code_that_is_not_known_is_not_retried_and_may_have_applied() {
    for code in ["", "4", "é0", "HY000", "XX000", "08007"] {
        let failure = classify_sqlstate(code);
        assert!(!failure.is_retryable() && failure.may_have_applied(), "{code}");
    }
}
