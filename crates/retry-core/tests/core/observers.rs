//! Which events an observer hears, and in what order.

use std::cell::RefCell;
use std::future::{pending, ready};
use std::sync::{Arc, Mutex};

use pollster::block_on;

use super::*;

#[test]
fn an_observer_sees_the_whole_story() {
    let story = Arc::new(Mutex::new(Vec::new()));
    let (log, retries) = (story.clone(), story.clone());
    let observer = move |event: &Event<&'static str>| {
        log.lock().unwrap().push(match event {
            Event::Attempt { number, .. } => format!("attempt {number}"),
            Event::Failure { attempt, failure, error, .. } => {
                format!("{attempt}: {} {error:?}", failure.kind())
            }
            Event::Retry(retry) => format!("{} {:?}", retry.failure().kind(), retry.error()),
            Event::Stop { report, error, .. } => format!("{report} {error:?}"),
            other => panic!("{other:?}"),
        });
    };
    let retrier = mock(EXACT.attempt_timeout(secs(2)))
        .0
        .classify(|_| DOWN)
        .retry_timeouts()
        .observe(observer);
    let retrier =
        retrier.on_retry(move |retry| retries.lock().unwrap().push(retry.to_string())).clone();
    let call = retrier.run_with(|attempt| async move {
        if attempt.number() == 2 { pending().await } else { down().await }
    });
    let _ = block_on(call.detailed());
    let expected = [
        "attempt 1",
        "1: network Some(\"down\")",
        "network Some(\"down\")",
        "attempt 1 failed, retrying in 1.0s: down",
        "attempt 2",
        "2: timeout None",
        "timeout None",
        "attempt 2 failed, retrying in 2.0s: timeout",
        "attempt 3",
        "3: network Some(\"down\")",
        "failed (network) after 3 attempts in 5.0s: no attempts are left Some(\"down\")",
    ];
    assert_eq!(*story.lock().unwrap(), expected);
}

#[test]
fn a_wait_names_the_attempt_before_it() {
    let (retrier, _) = mock::<std::io::Error>(EXACT);
    let seen = RefCell::new(Vec::new());
    let observer = |event: &Event<_>| {
        if let Event::NotYet(wait) = event {
            seen.borrow_mut().push((wait.attempt(), wait.delay()));
        }
    };
    let _ = block_on(
        retrier.run(|| ready(Ok(()))).observe(observer).until(|()| false, Limit::attempts(3)),
    );
    assert_eq!(seen.take(), [(1, secs(1)), (2, secs(2))]);
}

#[test]
fn a_calls_own_observer_hears_from_the_start_but_not_of_an_abort_as_a_failure() {
    let ((retrier, timer), seen) = (mock(EXACT), RefCell::new(Vec::new()));
    let observer = |event: &Event<Option<Interrupted>>| {
        seen.borrow_mut().push(match event {
            Event::Stop { report, .. } => report.to_string(),
            other => format!("{other:?}"),
        });
    };
    let call = retrier.run(|| async {
        timer.sleep(secs(2)).await;
        Err::<(), _>(None)
    });
    let _ = block_on(call.observe(observer).classify(|_| Failure::permanent(Kind::Aborted)));
    assert_eq!(
        seen.take(),
        ["Attempt { number: 1, span: .. }", "cancelled after 1 attempt in 2.0s"]
    );

    let call = retrier.run(pending::<Result<(), _>>).cancel_on(timer.sleep(secs(3)));
    assert_eq!(block_on(call).unwrap_err().unwrap().elapsed(), secs(3));
}
