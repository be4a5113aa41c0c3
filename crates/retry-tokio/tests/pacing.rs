//! Pools of workers against rate limits, in invented time.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures_util::future::join_all;
use retry_tokio::*;
use tokio::time::{Instant, sleep};

#[derive(Debug)]
struct Throttled(Option<Duration>);

fn paced(policy: Policy, pacer: &Pacer) -> Retrier<Throttled> {
    retrier(policy).seed(1).pacer(pacer.clone()).classify(|Throttled(hint)| {
        let failure = Failure::transient(Kind::Throttled);
        hint.map_or(failure, |hint| failure.with_hint(hint))
    })
}

/// A token bucket.
#[derive(Clone, Copy, Debug)]
struct Limit {
    rate: f64,
    burst: f64,
    hint: Option<Duration>,
    reply: Duration,
    /// The rate is halved in the second third of the run.
    changes: bool,
}

/// After the first second: the share of the allowed requests that were made, and of all requests
/// that were throttled. Then the number of calls that failed.
async fn run(workers: usize, limit: Limit, lasts: Duration) -> (f64, f64, usize) {
    let (retrier, start) = (paced(Policy::new(), &Pacer::new()), Instant::now());
    let (bucket, counts) = (Cell::new((limit.burst, start)), RefCell::new([0.0; 2]));
    let request = || async {
        let ((tokens, then), at) = (bucket.get(), start.elapsed());
        let is_halved = limit.changes && (lasts / 3..lasts * 2 / 3).contains(&at);
        let rate = if is_halved { limit.rate / 2.0 } else { limit.rate };
        let tokens = (tokens + then.elapsed().as_secs_f64() * rate).min(limit.burst);
        let is_allowed = tokens >= 1.0;
        bucket.set((tokens - f64::from(is_allowed), Instant::now()));
        counts.borrow_mut()[usize::from(is_allowed)] += f64::from((secs(1)..lasts).contains(&at));
        sleep(limit.reply).await;
        if is_allowed { Ok(()) } else { Err(Throttled(limit.hint)) }
    };
    let worker = async |_| {
        let mut failed = 0;
        while start.elapsed() < lasts {
            failed += usize::from(retrier.run(request).detailed().await.is_err());
        }
        failed
    };
    let failed = join_all((0..workers).map(worker)).await.iter().sum();
    let [throttled, made] = *counts.borrow();
    let seconds = (lasts - secs(1)).as_secs_f64() * if limit.changes { 5.0 / 6.0 } else { 1.0 };
    (made / (limit.rate * seconds), throttled / (made + throttled), failed)
}

#[tokio::test(start_paused = true)]
async fn a_pool_uses_most_of_any_limit_and_loses_nothing() {
    for (rate, burst) in [(7.0, 1.0), (7.0, 20.0), (40.0, 4.0), (40.0, 40.0), (300.0, 25.0)] {
        for reply in [millis(3), millis(150)] {
            for (hint, changes) in [(None, false), (None, true), (Some(secs(1)), false)] {
                let limit = Limit { rate, burst, hint, reply, changes };
                let (used, throttled, failed) = run(120, limit, secs(60)).await;
                // A slow limit gives few answers to learn from.
                let (least, most) = if rate < 10.0 { (0.6, 0.07) } else { (0.9, 0.05) };
                assert!(used >= least && throttled <= most, "{limit:?}: {used}, {throttled}");
                assert_eq!(failed, 0, "{limit:?}");
            }
        }
    }
}

/// A pacer that has just been throttled.
fn throttled(hint: Duration) -> Pacer {
    let (pacer, now) = (Pacer::new(), TokioTimer.now());
    let mut ticket = pacer.join();
    assert_eq!(ticket.ask(now), None);
    ticket.on_throttle(Some(hint), now);
    pacer
}

#[tokio::test(start_paused = true)]
async fn calls_wait_out_a_hint_together_and_go_in_order_with_no_attempt_spent() {
    let (retrier, start) = (paced(Policy::new(), &throttled(secs(5))), Instant::now());
    let calls = (0..50).map(|_| retrier.run(|| async { Ok(start.elapsed()) }).detailed());
    let sent = join_all(calls.map(Call::with_report)).await;
    assert!(sent.iter().all(|(_, report)| report.attempts() == 1));
    let times = Vec::from_iter(sent.into_iter().map(|(time, _)| time.unwrap()));
    assert!(times[0] >= secs(5) && times.is_sorted_by(|a, b| a < b), "{times:?}");
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_cancelled_or_dropped_give_up_their_turns() {
    let (retrier, start) = (paced(Policy::new(), &throttled(secs(5))), Instant::now());
    let call = || retrier.run(|| async { Ok(start.elapsed()) });
    let cancelled = join_all((0..500).map(|_| call().cancel_on(sleep(secs(1))).detailed()));
    let dropped = join_all((0..500).map(|_| tokio::time::timeout(secs(2), call().detailed())));
    let (cancelled, _, last) = tokio::join!(biased; cancelled, dropped, call().detailed());
    for failed in cancelled.into_iter().map(Result::unwrap_err) {
        assert_eq!((failed.reason(), failed.may_have_applied()), (StopReason::Cancelled, false));
    }
    assert!(last.unwrap() < millis(5010));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_never_polled_again_blocks_nobody() {
    let pacer = throttled(secs(1));
    let mut stuck = pacer.join();
    assert!(stuck.ask(TokioTimer.now()).is_some());
    let retrier = paced(Policy::new().deadline(secs(10)), &pacer);
    retrier.run(|| async { Ok(()) }).detailed().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_turn_stays_within_the_calls_bound() {
    let policy = Policy::new().deadline(secs(8));
    let retrier = paced(policy, &throttled(secs(30)));
    let failed = retrier.run(|| async { Ok(()) }).detailed().await.unwrap_err();
    assert_eq!((failed.reason(), failed.hint()), (StopReason::Hint, Some(secs(30))));

    let retrier = paced(policy, &Pacer::new());
    let call = |_| retrier.run(|| async { Err::<(), _>(Throttled(None)) }).detailed();
    let failed =
        Vec::from_iter(join_all((0..20).map(call)).await.into_iter().flat_map(Result::err));
    assert!(failed.iter().all(|failed| failed.elapsed() <= secs(8)));
    // One that has dropped an error makes another attempt, and one that sent nothing says so.
    assert!(failed[0].attempts() > 1 && failed[0].error().is_some());
    let last = &failed[19];
    assert_eq!((last.reason(), last.attempts()), (StopReason::Pacing, 0));
    assert_eq!((last.kind(), last.may_have_applied()), (Some(Kind::Throttled), false));
}

#[tokio::test(start_paused = true)]
async fn calls_beyond_a_quota_wait_for_its_reset() {
    let (pacer, start) = (Pacer::new(), Instant::now());
    pacer.on_quota(2, secs(20), TokioTimer.now());
    // A late answer cannot raise it.
    pacer.on_quota(9, secs(20), TokioTimer.now());
    let retrier = paced(Policy::new(), &pacer);
    let call = |_| retrier.run(|| async { Ok(start.elapsed().as_secs()) }).detailed();
    let times = Vec::from_iter(join_all((0..4).map(call)).await.into_iter().flatten());
    assert_eq!(times, [0, 0, 20, 20]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_limit_whose_hints_are_too_short_costs_no_call_its_attempts() {
    for (every, calls) in [(5, 10), (3, 8), (2, 10), (3, 5), (4, 20), (8, 5)] {
        let policy = Policy::new().deadline(secs(2 * every * calls + 10));
        let (retrier, next) = (paced(policy, &Pacer::new()), Cell::new(Instant::now()));
        let request = || async {
            let is_allowed = Instant::now() >= next.get();
            next.set(if is_allowed { Instant::now() + secs(every) } else { next.get() });
            sleep(millis(5)).await;
            if is_allowed { Ok(()) } else { Err(Throttled(Some(secs(1)))) }
        };
        let results = join_all((0..calls).map(|_| retrier.run(request).detailed())).await;
        assert!(results.iter().all(Result::is_ok), "every {every} s: {results:?}");
    }
}
