use std::error::Error;
use std::future::{pending, ready};
use std::io::{self, ErrorKind};

use pollster::block_on;

use super::*;

#[derive(Debug, PartialEq)]
enum Plain {
    Busy,
    TooSlow(u32),
}

impl From<Interrupted> for Plain {
    fn from(interrupted: Interrupted) -> Self {
        Self::TooSlow(interrupted.attempts())
    }
}

fn hang<E: From<Interrupted>>() -> Result<(), E> {
    block_on(mock(EXACT.attempt_timeout(secs(10))).0.run(pending::<Result<(), E>>))?;
    Ok(())
}

#[test]
fn a_timeout_arrives_as_the_callers_own_error() {
    let message =
        "timed out after 3 attempts in 33.0s (`attempt_timeout` is 10s): no attempts are left";
    assert_eq!(hang(), Err(Plain::TooSlow(3)));
    let error = hang::<io::Error>().unwrap_err();
    assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::TimedOut, message));
    assert!(hang::<anyhow::Error>().unwrap_err().is::<Interrupted>());
    assert_eq!(hang::<Box<dyn Error>>().unwrap_err().to_string(), message);
    let (retrier, _) = mock(EXACT.deadline(secs(1)));
    let call = retrier.run(pending::<Result<(), StopReason>>).on_interrupt(|why| why.reason());
    assert_eq!(block_on(call), Err(StopReason::Deadline));
}

#[test]
fn the_last_error_keeps_its_cause_chain() {
    let (retrier, _) = mock(EXACT);
    let fail =
        || ready(Err::<(), _>(anyhow::Error::new(io::Error::other("root")).context("outer")));
    assert_eq!(format!("{:#}", block_on(retrier.run(fail)).unwrap_err()), "outer: root");
    let failed =
        block_on(mock(EXACT).0.run(|| ready(Err::<(), _>(io::Error::other("root")))).detailed());
    let expected = "failed after 3 attempts in 3.0s: no attempts are left: root";
    assert_eq!(format!("{:#}", anyhow::Error::from(failed.unwrap_err())), expected);
}

#[test]
fn a_success_can_report_its_attempts() {
    let (retrier, _) = mock(EXACT);
    let call = retrier.run_with(|n| ready(if n.number() < 2 { Err(Plain::Busy) } else { Ok(5) }));
    let (result, report) = block_on(call.with_report());
    assert_eq!((result, report.kind()), (Ok(5), None));
    assert_eq!(report.to_string(), "succeeded after 2 attempts in 1.0s");
}

#[test]
fn any_attempt_that_may_have_applied_is_remembered() {
    for (applied_at, expected) in [(0, false), (1, true), (3, true)] {
        let (retrier, _) = mock(EXACT);
        let call = retrier.run_with(|attempt| ready(Err::<(), _>(attempt.number())));
        let call = call.classify(|&n| if n == applied_at { DOWN } else { DOWN.not_applied() });
        let failed = block_on(call.detailed()).unwrap_err();
        assert_eq!((failed.may_have_applied(), failed.into_error()), (expected, Some(3)));
    }
}

#[test]
fn when_decides_the_retry_and_keeps_the_kind() {
    let busy = || ready(Err::<(), _>(Plain::Busy));
    let retrier = mock(EXACT).0.classify(|_| DOWN).when(|error| *error != Plain::Busy);
    let (_, report) = block_on(retrier.run(busy).with_report());
    let expected =
        "failed (network) after 1 attempt in 0.0ns: this failure is not classified as retryable";
    assert_eq!(report.to_string(), expected);
    let (_, report) = block_on(retrier.run(busy).when(|_| true).with_report());
    assert_eq!((report.attempts(), report.kind()), (3, Some(Kind::Network)));
    for (first, second) in [(false, true), (true, false), (true, true)] {
        let call = retrier
            .run(busy)
            .when(|_| first)
            .classify(|_| Failure::permanent(Kind::Server))
            .when(|_| second);
        let (_, report) = block_on(call.with_report());
        assert_eq!(
            (report.attempts(), report.kind()),
            (if first && second { 3 } else { 1 }, Some(Kind::Server))
        );
    }
    let aborted = retrier.run(busy).classify(|_| Failure::permanent(Kind::Aborted)).when(|_| true);
    assert_eq!(block_on(aborted.with_report()).1.to_string(), "cancelled after 1 attempt in 0.0ns");
}

#[test]
fn a_retriers_whens_must_all_agree_and_overrule_a_calls_classify() {
    let busy = || ready(Err::<(), _>(Plain::Busy));
    for (first, second, attempts) in [(false, true, 1), (true, false, 1), (true, true, 3)] {
        let retrier = mock(EXACT).0.when(move |_| first).when(move |_| second);
        assert_eq!(block_on(retrier.run(busy).with_report()).1.attempts(), attempts);
        assert_eq!(
            block_on(retrier.run(busy).classify(|_| DOWN).with_report()).1.attempts(),
            attempts
        );
    }
}

#[test]
fn an_ok_value_can_be_retried_and_the_last_comes_back() {
    let (retrier, _) = mock(EXACT);
    let count = |attempt: Attempt| ready(Ok::<_, Plain>(attempt.number()));
    assert_eq!(block_on(retrier.run_with(count).when_ok(|&n| n < 2)), Ok(2));
    let (last, report) =
        block_on(retrier.run_with(count).classify_ok(|_| Some(DOWN)).with_report());
    assert_eq!((last, report.reason()), (Ok(3), StopReason::Attempts));
}

#[test]
fn io_errors_are_classified() {
    let buried = io::Error::other(io::Error::other(io::Error::from(ErrorKind::ConnectionReset)));
    let (retrier, _) = mock(EXACT);
    let cancelled =
        block_on(retrier.run(pending::<io::Result<()>>).cancel_on(ready(()))).unwrap_err();
    assert_eq!(cancelled.kind(), ErrorKind::Other);
    for (error, expected) in [
        (ErrorKind::ConnectionRefused.into(), DOWN.not_applied()),
        (ErrorKind::BrokenPipe.into(), DOWN),
        (buried, DOWN),
        (ErrorKind::WouldBlock.into(), Failure::timeout()),
        (ErrorKind::Interrupted.into(), Failure::transient(Kind::Unknown)),
        (ErrorKind::NotFound.into(), Failure::permanent(Kind::NotFound)),
        (ErrorKind::PermissionDenied.into(), Failure::permanent(Kind::Auth)),
        (ErrorKind::InvalidData.into(), Failure::permanent(Kind::InvalidResponse)),
        (ErrorKind::InvalidInput.into(), Failure::permanent(Kind::Client)),
        (ErrorKind::StorageFull.into(), Failure::permanent(Kind::Unknown)),
        (cancelled, Failure::permanent(Kind::Aborted)),
        // An inner call has done its retrying, so an outer one must not multiply it.
        (hang::<io::Error>().unwrap_err(), Failure::permanent(Kind::Timeout)),
    ] {
        assert_eq!(classify_io(&error), expected, "{error:?}");
    }
}
