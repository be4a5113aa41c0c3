//! A call's attempts and waits under its time limits.

use std::cell::RefCell;
use std::future::{pending, ready};
use std::pin::pin;
use std::sync::Arc;

use pollster::block_on;

use super::*;

/// Runs a call whose attempts each take `duration` and fail. Returns when each began, in seconds.
fn timeline(policy: Policy, duration: Duration) -> (Vec<u64>, Failed<&'static str>) {
    let ((retrier, timer), mut starts) = (mock(policy), Vec::new());
    let call = retrier.run(|| {
        starts.push(timer.elapsed().as_secs());
        async {
            timer.sleep(duration).await;
            down().await
        }
    });
    let failed = block_on(call.detailed()).unwrap_err();
    assert_eq!(failed.elapsed(), timer.elapsed());
    (starts, failed)
}

#[test]
fn three_attempts_are_three_calls_and_two_waits() {
    let (starts, failed) = timeline(EXACT, Duration::ZERO);
    assert_eq!((starts, failed.elapsed(), failed.error()), (vec![0, 1, 3], secs(3), Some(&"down")));
}

#[test]
fn no_wait_begins_that_would_pass_the_deadline() {
    let (starts, failed) = timeline(EXACT.max_attempts(9).deadline(secs(5)), Duration::ZERO);
    assert_eq!((starts, failed.elapsed()), (vec![0, 1, 3], secs(3)));
    assert_eq!((failed.reason(), failed.error()), (StopReason::Deadline, Some(&"down")));
}

#[test]
fn the_deadline_counts_attempts_too() {
    let policy = EXACT.unlimited_attempts().backoff(Backoff::constant(secs(1)));
    let (starts, failed) = timeline(policy.deadline(secs(10)), secs(4));
    assert_eq!((starts, failed.elapsed()), (vec![0, 5], secs(9)));
    let (starts, failed) = timeline(policy.max_attempts(2).deadline(secs(7)), secs(4));
    assert_eq!(
        (starts, failed.elapsed(), failed.reason()),
        (vec![0, 5], secs(7), StopReason::Deadline)
    );
}

#[test]
fn a_hung_attempt_is_dropped_at_its_timeout() {
    let (starts, failed) = timeline(EXACT.attempt_timeout(secs(2)), Duration::MAX);
    assert_eq!(
        (starts, failed.elapsed(), failed.reason()),
        (vec![0, 3, 7], secs(9), StopReason::Attempts)
    );
    assert_eq!(
        (failed.kind(), failed.error(), failed.may_have_applied()),
        (Some(Kind::Timeout), None, true)
    );
}

#[test]
fn hints_cannot_stretch_a_call_past_its_worst_case() {
    let (retrier, timer) = mock(EXACT.attempt_timeout(secs(10)));
    let call = retrier.run_with(|attempt| async move {
        if attempt.number() == 1 { down().await } else { pending().await }
    });
    let call = call.classify(|_| DOWN.with_hint(secs(30))).retry_timeouts();
    let failed = block_on(call.detailed()).unwrap_err();
    assert_eq!(failed.reason(), StopReason::Deadline);
    assert!(failed.to_string().contains("(the policy's worst case is 33s)"), "{failed}");
    assert_eq!(timer.waits(), [secs(30), secs(3)]);
}

#[test]
fn the_deadline_counts_from_the_first_poll() {
    let timer = MockTimer::manual();
    let retrier = Retrier::new(EXACT.deadline(secs(5)), timer.clone(), 0);
    let mut call = pin!(retrier.run(|| {
        timer.advance(secs(2));
        pending::<std::io::Result<()>>()
    }));
    timer.advance(secs(100));
    assert!(poll(call.as_mut()).is_pending());
    assert_eq!(timer.next_wake(), Some(secs(3)));
}

#[test]
fn a_late_timer_does_not_start_an_attempt_past_the_deadline() {
    let timer = MockTimer::manual();
    let retrier = Retrier::new(EXACT.deadline(secs(5)), timer.clone(), 0);
    let mut call = pin!(retrier.run(down).detailed());
    assert!(poll(call.as_mut()).is_pending());
    timer.advance(secs(6));
    let Poll::Ready(Err(failed)) = poll(call) else { panic!("still running") };
    assert_eq!((failed.reason(), failed.attempts()), (StopReason::Deadline, 1));
}

#[test]
fn the_operation_learns_its_attempt_in_either_shell() {
    let (retrier, _) = mock(EXACT.attempt_timeout(secs(4)).deadline(secs(6)));
    let retrier = retrier.classify(|_| Failure::transient(Kind::Auth));
    let seen = RefCell::new(Vec::new());
    let note = |attempt: Attempt| {
        seen.borrow_mut().push((attempt.number(), attempt.time_left(), attempt.previous_kind()));
        down()
    };
    let _ = block_on(retrier.run_with(note).detailed());
    let mut call = retrier.call().detailed();
    // The same value makes a second call once the first has ended.
    for _ in 0..2 {
        while block_on(call.attempt(note(call.next_attempt()))).is_none() {}
    }
    let auth = Some(Kind::Auth);
    let expected = [(1, Some(secs(4)), None), (2, Some(secs(4)), auth), (3, Some(secs(3)), auth)];
    assert_eq!(seen.take(), expected.repeat(3));
}

#[test]
fn time_spent_in_the_callers_loop_counts_against_the_deadline() {
    let (retrier, timer) = mock(EXACT.deadline(secs(5)));
    let mut call = retrier.call().detailed();
    assert!(block_on(call.attempt(down())).is_none());
    timer.advance(secs(4));
    let failed = block_on(call.attempt(ready(Ok(())))).unwrap().unwrap_err();
    assert_eq!((failed.reason(), failed.attempts()), (StopReason::Deadline, 1));
}

#[test]
fn a_call_can_bring_its_own_policy() {
    let (retrier, timer) = mock(Policy::new());
    let call = retrier.run(pending::<std::io::Result<()>>).policy(EXACT.attempt_timeout(secs(1)));
    assert!(block_on(call).is_err());
    assert_eq!(timer.elapsed(), secs(6));
}

#[test]
fn a_late_timer_past_the_deadline_costs_the_budget_nothing() {
    let (timer, budget) = (MockTimer::manual(), Arc::new(Budget::new().capacity(4)));
    let _ = block_on(mock(EXACT).0.budget(budget.clone()).run(down).detailed());
    let retrier = Retrier::new(EXACT.deadline(secs(5)), timer.clone(), 0).budget(budget.clone());
    let mut call = pin!(retrier.run(down).detailed());
    assert!(poll(call.as_mut()).is_pending());
    timer.advance(secs(6));
    assert!(poll(call).is_ready());
    assert_eq!(budget.tokens(), 2.0);

    // A call under its own policy still refills it.
    block_on(retrier.run(|| ready(Ok(()))).policy(EXACT).detailed()).unwrap();
    assert_eq!(budget.tokens(), 2.3);
}
