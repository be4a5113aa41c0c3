//! The timer's contract, and what needs a second task or a real wake-up.

use core::cell::Cell;
use core::future::{pending, ready};
use core::pin::pin;
use core::time::Duration;

use futures_util::future::{Either, select};
use futures_util::{StreamExt, stream};
use retry_core::{
    Backoff, Instant, Jitter, Policy, Retrier, RetryLayer, StopReason, Timer, millis, secs,
};

use crate::constructors::check_layer;
use crate::{FAULT, Fault, QUICK};

pub async fn run<T: Timer>(
    timer: &T,
    retrier: &impl Fn(Policy) -> Retrier<T, Fault>,
    passed: fn(&str),
) {
    let sleep = |duration| timer.sleep_until(timer.now() + duration);
    let every = |wait| {
        let policy = Policy::new().jitter(Jitter::None).max_delay(Duration::MAX);
        retrier(policy.backoff(Backoff::constant(wait)).unlimited_attempts()).no_budget()
    };
    let attempts = Cell::new(0);
    let fail = || {
        attempts.update(|attempts| attempts + 1);
        ready(Err::<(), _>(FAULT))
    };

    for nanos in [1, 999, 30_517, 999_999, 1_000_001, 2_500_000] {
        let end = timer.now() + Duration::from_nanos(nanos);
        timer.sleep_until(end).await;
        assert!(timer.now() >= end, "a sleep of {nanos} ns ended early");
    }
    {
        let (endless, brief) = (pin!(timer.sleep_until(Instant::MAX)), pin!(sleep(millis(2))));
        assert!(matches!(select(endless, brief).await, Either::Right(_)));
    }
    passed("sleeps round up");

    // Past a browser's 32-bit limit, at an overflow of 32,768 Hz ticks, and at the very end.
    for wait in [millis(1 << 31), millis(1 << 32), Duration::from_micros(1 << 55), Duration::MAX] {
        attempts.set(0);
        let retrier = every(wait);
        let failed = retrier.run(fail).cancel_on(sleep(millis(15))).detailed().await.unwrap_err();
        assert_eq!((failed.reason(), attempts.get()), (StopReason::Cancelled, 1), "{wait:?}");
        assert!(failed.elapsed() < secs(10), "a cancellation was slow");
    }
    passed("a huge wait lasts until it is cancelled");

    let patient = retrier(Policy::new().attempt_timeout(Duration::MAX).deadline(Duration::MAX));
    let call = patient.run(pending::<Result<(), Fault>>).cancel_on(sleep(millis(15)));
    let failed = call.detailed().await.unwrap_err();
    assert_eq!((failed.reason(), failed.attempts()), (StopReason::Cancelled, 1));
    passed("a huge timeout lasts until it is cancelled");

    attempts.set(0);
    let eager = every(Duration::ZERO);
    let (call, outer) = (pin!(eager.run(fail).detailed()), pin!(sleep(millis(15))));
    assert!(matches!(select(call, outer).await, Either::Right(_)));
    assert!(attempts.get() >= 1);
    passed("a zero wait yields to an outer timeout");

    let quick = retrier(QUICK);
    check_layer(RetryLayer::new(&quick)).await;
    passed("a layer repeats only a marked request");

    // Three connections give two numbers each and then fail. No later one is made.
    let connect = |last: Option<u32>| {
        let next = last.map_or(0, |last| last + 1);
        ready(if next < 6 {
            Ok(stream::iter([Ok(next), Ok(next + 1), Err(FAULT)]))
        } else {
            Err(FAULT)
        })
    };
    let (mut numbers, mut expected) = (pin!(quick.reconnect(connect, Clone::clone)), 0..6);
    while let Some(item) = numbers.next().await {
        assert_eq!(item.ok(), expected.next());
    }
    assert!(expected.is_empty());
    passed("a stream resumes after each drop");
}
