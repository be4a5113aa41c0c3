//! Our own timeout, and the classifier that judges it.

use std::cell::Cell;
use std::future::pending;
use std::io;
use std::pin::pin;

use pollster::block_on;

use super::*;

const TIMED: Policy = EXACT.attempt_timeout(secs(1));

#[derive(Debug, PartialEq)]
enum DbError {
    Conflict,
    TooSlow,
}

impl From<Interrupted> for DbError {
    fn from(_: Interrupted) -> Self {
        Self::TooSlow
    }
}

fn hang<E>() -> impl Future<Output = Result<(), E>> {
    pending()
}

#[test]
fn a_slow_commit_is_not_repeated_by_a_retrier_for_conflicts() {
    let ((retrier, timer), payments) = (mock(TIMED), Cell::new(0));
    let retrier = retrier.when(|error| *error == DbError::Conflict);
    let pay = || async {
        payments.update(|payments| payments + 1);
        timer.sleep(millis(1300)).await;
        Ok(())
    };
    let (result, report) = block_on(retrier.run(pay).with_report());
    assert_eq!(
        (result, payments.get(), report.may_have_applied()),
        (Err(DbError::TooSlow), 1, true)
    );
    assert!(
        report
            .to_string()
            .ends_with("does not allow a retry after a timeout; see `retry_timeouts`")
    );
}

#[test]
fn a_timeout_is_judged_as_the_callers_own_error() {
    let retrier = mock::<DbError>(TIMED).0.no_budget();
    let slow = |error: &DbError| *error == DbError::TooSlow;
    let run = || retrier.run(hang);
    let harmless = |_: &DbError| DOWN.not_applied();
    let reports = [
        (block_on(run().with_report()).1, 3),
        (block_on(run().when(slow).with_report()).1, 3),
        (block_on(run().when(slow).on_interrupt(|_| DbError::Conflict).with_report()).1, 1),
        (block_on(run().classify(|_| Failure::permanent(Kind::Client)).with_report()).1, 1),
        (block_on(run().classify(harmless).with_report()).1, 3),
        (block_on(run().when_ok(|()| false).with_report()).1, 3),
        (block_on(run().when(|_| false).retry_timeouts().with_report()).1, 3),
    ];
    for (case, (report, attempts)) in reports.into_iter().enumerate() {
        // Whatever the classifier says, it was a timeout that may have been applied.
        let facts = (report.attempts(), report.kind(), report.may_have_applied());
        assert_eq!(facts, (attempts, Some(Kind::Timeout), true), "case {case}");
    }
}

#[test]
fn a_timeout_that_no_classifier_can_see_is_not_retried_unless_the_user_says_so() {
    let (plain, _) = mock::<&str>(TIMED);
    let judged = plain.clone().no_budget().when(|_| true);
    let attempts = |result: Result<(), Failed<&str>>| result.unwrap_err().attempts();
    assert_eq!(attempts(block_on(plain.run(hang).detailed())), 3);
    assert_eq!(attempts(block_on(judged.run(hang).detailed())), 1);
    assert_eq!(attempts(block_on(judged.run(hang).detailed().retry_timeouts())), 3);
    assert_eq!(attempts(block_on(judged.run(hang).on_interrupt(|_| "slow").detailed())), 3);
    assert_eq!(attempts(block_on(judged.clone().retry_timeouts().run(hang).detailed())), 3);
    let polled = judged.run(hang).on_interrupt(|_| "slow").until(|()| true, Limit::attempts(2));
    assert_eq!(block_on(polled).unwrap_err().attempts(), 2);
}

#[test]
fn classify_io_retries_a_timeout_in_every_form() {
    let plain = mock::<io::Error>(TIMED).0.no_budget();
    let judged = plain.clone().classify(classify_io);
    let attempts = [
        block_on(judged.run(hang).with_report()).1.attempts(),
        block_on(judged.run(hang).detailed()).unwrap_err().attempts(),
        block_on(plain.run(hang).classify(classify_io).detailed()).unwrap_err().attempts(),
        block_on(plain.run(hang).when(|error| classify_io(error).is_retryable()).with_report())
            .1
            .attempts(),
        block_on(judged.run(hang).until(|()| true, Limit::attempts(3))).unwrap_err().attempts(),
    ];
    assert_eq!(attempts, [3; 5]);
}

#[test]
fn time_spent_computing_counts_whether_or_not_anyone_observes() {
    for observed in [false, true] {
        let timer = MockTimer::manual();
        let retrier = Retrier::new(TIMED.max_attempts(1), timer.clone(), 0);
        let retrier = if observed { retrier.on_event(|_| ()) } else { retrier };
        let mut call = pin!(retrier.run(|| async {
            timer.advance(millis(800));
            timer.sleep(millis(800)).await;
            Ok(())
        }));
        assert!(poll(call.as_mut()).is_pending());
        timer.advance(timer.next_wake().unwrap());
        assert_eq!((poll(call), timer.elapsed()), (Poll::Ready(Err(DbError::TooSlow)), secs(1)));
    }
}

#[test]
fn a_calls_own_classifier_overrules_its_retriers_leave_to_retry_timeouts() {
    let retrier = mock::<DbError>(TIMED).0.when(|_| false).retry_timeouts();
    assert_eq!(block_on(retrier.run(hang).with_report()).1.attempts(), 3);
    assert_eq!(block_on(retrier.run(hang).when(|_| false).with_report()).1.attempts(), 1);
}

#[test]
fn a_commit_that_the_callers_own_loop_drops_is_not_repeated() {
    use futures_util::FutureExt;
    let retrier = mock::<DbError>(EXACT).0.when(|error| *error == DbError::Conflict);
    let mut call = retrier.call().with_report();
    assert!(call.attempt(hang()).now_or_never().is_none());
    let (_, report) = block_on(call.attempt(async { panic!("it was repeated") })).unwrap();
    assert!(report.may_have_applied());
    assert!(report.to_string().starts_with("dropped by its caller after 1 attempt "), "{report}");
}
