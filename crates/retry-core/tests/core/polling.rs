use std::error::Error;
use std::future::{pending, ready};
use std::io;
use std::sync::Arc;

use pollster::block_on;

use super::*;

#[test]
fn polling_goes_past_the_policys_attempts_and_spends_no_budget() {
    let (budget, (retrier, timer)) = (Arc::new(Budget::new()), mock::<io::Error>(EXACT));
    let retrier = retrier.budget(budget.clone()).on_retry(|retry| panic!("{retry}"));
    let call = retrier.run_with(|attempt| ready(Ok(attempt.number())));
    let call = call.observe(|event: &Event<_>| assert!(!matches!(event, Event::Failure { .. })));
    assert_eq!(block_on(call.until(|&polls| polls == 6, Limit::deadline(secs(60)))).unwrap(), 6);
    assert_eq!((timer.waits(), budget.tokens()), ([1, 2, 4, 8, 16].map(secs).to_vec(), 10.0));
}

#[test]
fn a_drained_budget_does_not_hold_polling_up() {
    let budget = Budget::new();
    for _ in 0..9 {
        let mut failing = EXACT.start(0, T0).budget(&budget);
        while let Step::Wait(_) = failing.on_failure(DOWN, T0) {}
    }
    let mut machine = EXACT.start(0, T0).budget(&budget);
    assert_eq!(
        (machine.on_not_yet(T0), machine.on_wait_end(T0)),
        (Step::Wait(secs(1)), Step::Attempt)
    );
}

#[test]
fn running_out_carries_the_last_value() {
    let (retrier, _) = mock::<io::Error>(EXACT.deadline(secs(10)));
    for (limit, last, message) in [
        (Limit::attempts(2), 2, "not done after 2 attempts in 1.0s: no attempts are left"),
        (
            Limit::attempts(99),
            4,
            "not done after 4 attempts in 7.0s: no time is left for another attempt",
        ),
        (
            Limit::deadline(secs(20)),
            5,
            "not done after 5 attempts in 15.0s: no time is left for another attempt",
        ),
    ] {
        let call = retrier.run_with(|attempt| ready(Ok(attempt.number())));
        let unfinished = block_on(call.until(|_| false, limit)).unwrap_err();
        assert_eq!((unfinished.value(), unfinished.to_string().as_str()), (Some(&last), message));
        assert!(unfinished.source().is_none() && unfinished.may_have_applied());
    }
    assert!(Limit::try_attempts(0).is_err() && Limit::try_deadline(Duration::ZERO).is_err());
}

#[test]
fn errors_are_retried_or_end_the_polling_as_usual() {
    let retrier = mock(EXACT).0.classify(classify_io);
    let call = retrier.run_with(|attempt| {
        ready(match attempt.number() {
            1 => Err(io::ErrorKind::ConnectionReset.into()),
            2 => Ok(false),
            _ => Err(io::ErrorKind::NotFound.into()),
        })
    });
    let unfinished = block_on(call.until(|&done| done, Limit::attempts(9))).unwrap_err();
    assert_eq!(
        (unfinished.reason(), unfinished.attempts(), unfinished.value()),
        (StopReason::Permanent, 3, None)
    );
    assert!(unfinished.source().is_some() && unfinished.into_last().unwrap().is_err());

    let hung =
        retrier.run(pending::<io::Result<bool>>).until(|&done| done, Limit::deadline(secs(5)));
    assert!(block_on(hung).unwrap_err().into_last().is_none());
}
