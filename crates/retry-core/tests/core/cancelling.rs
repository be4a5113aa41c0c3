//! Cancelling a call, and dropping it or one of its attempts.

use std::future::{pending, poll_fn, ready};
use std::pin::pin;
use std::rc::Rc;

use pollster::block_on;

use super::*;

#[test]
fn cancelling_takes_effect_at_once() {
    let (retrier, timer) = mock(EXACT.backoff(Backoff::constant(secs(60))));
    let refused = retrier.run(down).classify(|_| DOWN.not_applied());
    let in_wait = block_on(refused.cancel_on(timer.sleep(secs(1))).detailed());
    let hung = retrier.run(pending::<Result<(), &str>>);
    let in_attempt = block_on(hung.cancel_on(timer.sleep(secs(1))).detailed());
    let before = block_on(retrier.run(down).cancel_on(ready(())).detailed());
    for (result, expected) in
        [(in_wait, (1, 1, false)), (in_attempt, (1, 1, true)), (before, (0, 0, false))]
    {
        let failed = result.unwrap_err();
        assert_eq!((failed.reason(), failed.kind()), (StopReason::Cancelled, Some(Kind::Aborted)));
        assert_eq!(
            (failed.attempts(), failed.elapsed().as_secs(), failed.may_have_applied()),
            expected
        );
    }
}

#[test]
fn only_a_success_beats_a_simultaneous_cancellation() {
    for (outcome, expected) in [
        (Some(Ok(())), StopReason::Succeeded),
        (Some(Err(())), StopReason::Cancelled),
        (None, StopReason::Cancelled),
    ] {
        let timer = MockTimer::manual();
        let retrier =
            Retrier::new(EXACT.max_attempts(1).attempt_timeout(secs(1)), timer.clone(), 0);
        let call = retrier.run(|| async {
            timer.sleep(secs(1)).await;
            poll_fn(|_| outcome.map_or(Poll::Pending, Poll::Ready)).await
        });
        let no_failure = |event: &Event<()>| assert!(!matches!(event, Event::Failure { .. }));
        let mut call =
            pin!(call.observe(no_failure).cancel_on(timer.sleep(secs(1))).detailed().with_report());
        assert!(poll(call.as_mut()).is_pending());
        timer.advance(secs(1));
        assert_eq!(poll(call).map(|(_, report)| report.reason()), Poll::Ready(expected));
    }
}

#[test]
fn nothing_is_held_during_a_wait_or_after_a_drop() {
    let policy = EXACT.attempt_timeout(secs(5));
    for polls in 0..8 {
        let (timer, permit) = (MockTimer::manual(), Rc::new(()));
        let retrier = Retrier::new(policy, timer.clone(), 0);
        let call = retrier.run_with(|attempt| {
            let (permit, timer) = (permit.clone(), &timer);
            async move {
                timer.sleep(secs(if attempt.number() == 2 { 9 } else { 3 })).await;
                Err::<(), _>(permit)
            }
        });
        let mut call = Box::pin(call.detailed());
        for step in 0..polls {
            if poll(call.as_mut()).is_ready() {
                break;
            }
            assert_eq!(Rc::strong_count(&permit), if step % 2 == 0 { 2 } else { 1 }, "step {step}");
            timer.advance(timer.next_wake().unwrap());
        }
        drop(call);
        assert_eq!((Rc::strong_count(&permit), timer.next_wake()), (1, None));
        assert!(block_on(retrier.run(|| ready(Ok(()))).detailed()).is_ok());
    }
}

#[test]
fn an_attempt_dropped_by_the_callers_loop_counts_and_leaves_no_timeout_behind() {
    let (retrier, timer) = mock::<&str>(EXACT.attempt_timeout(secs(5)).deadline(secs(60)));
    let mut call = retrier.call().detailed().with_report();
    assert!(poll(pin!(call.attempt(pending()))).is_pending());
    timer.advance(secs(4));
    let slow = async {
        timer.sleep(secs(4)).await;
        Ok(())
    };
    let (result, report) = block_on(call.attempt(slow)).unwrap();
    assert_eq!((result, report.attempts()), (Ok(()), 2));

    let mut call =
        retrier.call().classify(|_| Failure::permanent(Kind::Network).not_applied()).detailed();
    assert!(poll(pin!(call.attempt(pending()))).is_pending());
    assert!(block_on(call.attempt(down())).unwrap().unwrap_err().may_have_applied());
}

#[test]
fn dropped_attempts_keep_to_the_schedule() {
    let (retrier, timer) = mock::<&str>(EXACT.max_attempts(4));
    let mut call = retrier.call().detailed();
    assert!(poll(pin!(call.attempt(pending::<Result<(), _>>()))).is_pending());
    assert_eq!(call.next_attempt().number(), 2);
    while block_on(call.attempt(down())).is_none() {}
    assert_eq!(timer.waits(), [secs(2), secs(4)]);

    let mut begun = 0;
    let failed = loop {
        let attempt = async {
            begun += 1;
            pending().await
        };
        if let Poll::Ready(ended) = poll(pin!(call.attempt(attempt))) {
            break ended.unwrap().unwrap_err();
        }
    };
    assert_eq!((begun, failed.attempts(), failed.reason()), (4, 4, StopReason::Attempts));
}
