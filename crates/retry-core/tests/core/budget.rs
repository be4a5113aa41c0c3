//! The budget's rules, one at a time. `outages.rs` has whole crowds.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use pollster::block_on;

use super::*;

const TIMED: Policy = EXACT.attempt_timeout(secs(4));

/// A call that has failed at `now`, and is waiting.
fn waiting(budget: &Budget, policy: Policy, failure: Failure, now: Instant) -> Machine<'_> {
    let mut machine = policy.start(0, now).budget(budget);
    assert!(matches!(machine.on_failure(failure, now), Step::Wait(_)));
    machine
}

/// A budget that has lost `tokens` to retries that failed.
fn missing(tokens: u32) -> Budget {
    let budget = Budget::new();
    for _ in 0..tokens {
        let _ = waiting(&budget, EXACT.max_attempts(2), DOWN, T0).on_failure(DOWN, T0);
    }
    assert_eq!(budget.tokens(), f64::from(10 - tokens));
    budget
}

/// Another call's first attempt fails, so that there is no lull, and it takes any retry that is due.
fn noise(budget: &Budget, now: Instant) {
    let _ = waiting(budget, EXACT, DOWN, now).on_wait_end(now);
}

/// Runs a call whose attempts all fail at once, amid other failures if `is_crowded`. Returns its
/// report and its waits.
fn fail(mut machine: Machine, budget: &Budget, is_crowded: bool) -> (Report, Vec<Duration>) {
    let (mut now, mut waits, mut step) = (T0, Vec::new(), Step::Attempt);
    loop {
        step = match step {
            Step::Attempt => machine.on_failure(DOWN, now),
            Step::Wait(wait) => {
                waits.push(wait);
                now = now + wait;
                if is_crowded {
                    noise(budget, now);
                }
                machine.on_wait_end(now)
            }
            Step::Stop(_) => return (machine.report().unwrap(), waits),
        }
    }
}

#[test]
fn a_lone_call_gets_its_whole_schedule() {
    let (budget, policy) = (Budget::new().capacity(4), EXACT.max_delay(secs(1)).max_attempts(300));
    let (report, waits) = fail(policy.start(0, T0).budget(&budget), &budget, false);
    assert_eq!((report.reason(), report.attempts()), (StopReason::Attempts, 300));
    assert_eq!(waits, [secs(1); 299]);
}

#[test]
fn every_retry_takes_a_token_and_an_answer_gives_them_all_back() {
    let budget = missing(3);
    let mut machine = waiting(&budget, EXACT.max_attempts(9), DOWN, T0);
    for left in [6.0, 5.0, 4.0] {
        assert_eq!((machine.on_wait_end(T0), budget.tokens()), (Step::Attempt, left));
        let _ = machine.on_failure(DOWN, T0);
    }
    let _ = machine.on_success(T0);
    assert_eq!(budget.tokens(), 7.3);
}

#[test]
fn a_held_call_keeps_all_its_time_and_wakes_a_few_times_for_each_retry() {
    for (attempts, time) in [(3, 3), (9, 183)] {
        let (budget, policy) = (missing(10), Policy::new().max_attempts(attempts));
        let (report, waits) = fail(policy.start(1, T0).budget(&budget), &budget, true);
        assert_eq!((report.reason(), report.attempts()), (StopReason::Budget, 1));
        assert_eq!(report.elapsed(), secs(time));
        assert!(waits.len() < 7 * attempts as usize && waits.iter().all(|&wait| wait <= secs(60)));
    }
}

#[test]
fn a_hold_lasts_as_long_as_the_skipped_attempts_would_have() {
    let budget = missing(10);
    let mut machine = EXACT.start(0, T0).budget(&budget);
    let (mut now, mut step) = (T0 + secs(5), machine.on_failure(DOWN, T0 + secs(5)));
    while let Step::Wait(wait) = step {
        now = now + wait;
        noise(&budget, now);
        step = machine.on_wait_end(now);
    }
    assert_eq!((step, now), (Step::Stop(StopReason::Budget), T0 + secs(3 * 5 + 3)));
}

#[test]
fn a_call_that_dropped_its_outcome_gets_one_last_attempt() {
    let budget = missing(10);
    let machine = EXACT.start(0, T0).budget(&budget).drops_outcomes();
    let (report, _) = fail(machine, &budget, true);
    assert_eq!((report.reason(), report.attempts()), (StopReason::Budget, 2));
    assert_eq!(report.elapsed(), secs(3));
    assert_eq!(
        report.to_string(),
        "failed (network) after 2 attempts in 3.0s: its time ran out while the retry budget held it back"
    );
}

#[test]
fn with_only_a_deadline_the_last_wait_is_cut_to_leave_one_more_attempt() {
    let (budget, policy) = (Budget::new(), EXACT.unlimited_attempts().deadline(secs(24)));
    let (report, waits) = fail(policy.start(0, T0).budget(&budget), &budget, false);
    assert_eq!((report.reason(), waits), (StopReason::Deadline, [1, 2, 4, 8, 6].map(secs).into()));
}

#[test]
fn a_lull_allows_one_probe() {
    let budget = missing(10);
    let mut machines = [(); 3].map(|()| waiting(&budget, EXACT, DOWN, T0));
    let sent =
        machines.each_mut().map(|machine| machine.on_wait_end(T0 + secs(1)) == Step::Attempt);
    assert_eq!(sent, [true, false, false]);
    let _ = machines[0].on_success(T0 + secs(1));
    assert_eq!(machines[1].on_wait_end(T0 + millis(1100)), Step::Attempt);
}

#[test]
fn after_a_crowds_timeouts_tokens_wait_for_an_answer() {
    let budget = Budget::new();
    let [_, _, mut machine] = [(); 3].map(|()| {
        let mut machine = EXACT.start(0, T0).budget(&budget);
        let _ = machine.on_failure(Failure::timeout(), T0 + millis(500));
        machine
    });
    assert!(matches!(machine.on_wait_end(T0 + millis(600)), Step::Wait(_)));
    assert_eq!(budget.tokens(), 8.0);
    let _ = EXACT.start(0, T0).budget(&budget).on_success(T0 + secs(1));
    assert_eq!(machine.on_wait_end(T0 + millis(1100)), Step::Attempt);
}

#[test]
fn any_healthy_answer_earns_and_a_throttle_changes_nothing() {
    let answers = [Kind::NotFound, Kind::Client, Kind::Auth, Kind::Unknown].map(Failure::permanent);
    let cases = answers.map(|answer| (answer, 0.3)).into_iter().chain([
        (Failure::transient(Kind::Client), 0.3),
        (Failure::transient(Kind::Throttled), 0.0),
        (Failure::permanent(Kind::Server), 0.0),
    ]);
    for (failure, tokens) in cases {
        let budget = missing(10);
        let mut machine = EXACT.start(0, T0).budget(&budget);
        let step = machine.on_failure(failure, T0);
        assert_eq!(budget.tokens(), tokens, "{failure:?}");
        if let Step::Wait(_) = step {
            assert_eq!(machine.on_wait_end(T0), Step::Attempt, "{failure:?}");
        }
    }
}

#[test]
fn a_slow_answer_earns_less_unless_the_server_is_always_slow() {
    let budget = missing(10);
    let tokens = [3, 1, 3].map(|took| {
        let _ = TIMED.start(0, T0).budget(&budget).on_success(T0 + secs(took));
        budget.tokens()
    });
    assert_eq!(tokens, [0.3, 0.6, 0.637]);
}

#[test]
fn a_nightly_job_gets_every_attempt_however_many_nights_failed() {
    let (retrier, timer) = mock(EXACT.max_attempts(30));
    for night in 0..100 {
        let failed = block_on(retrier.run(down).detailed()).unwrap_err();
        assert_eq!(failed.attempts(), 30, "night {night}");
        timer.advance(secs(24 * 3600));
    }
}

#[test]
fn a_call_that_waits_on_a_long_hint_holds_nobody_back() {
    let budget = missing(2);
    drop(waiting(&budget, EXACT.max_delay(secs(3600)), DOWN.with_hint(secs(3000)), T0));
    let mut machine = waiting(&budget, EXACT, DOWN, T0 + secs(2));
    assert_eq!(machine.on_wait_end(T0 + secs(3)), Step::Attempt);
}

#[test]
fn a_retry_that_is_dropped_or_cancelled_or_panics_leaves_no_trace() {
    let budget = missing(6);
    let mut machine = waiting(&budget, EXACT, DOWN, T0);
    assert_eq!((machine.on_wait_end(T0), budget.tokens()), (Step::Attempt, 3.0));
    drop((machine.clone(), machine));
    assert_eq!(budget.tokens(), 4.0);

    let budget = Arc::new(budget);
    let retrier = mock(EXACT).0.budget(budget.clone());
    let second = |panics: bool| {
        let budget = &budget;
        move |attempt: Attempt| async move {
            if attempt.number() == 1 {
                return down().await;
            }
            assert_eq!(budget.tokens(), 3.0);
            assert!(!panics, "on purpose");
            std::future::pending().await
        }
    };
    let has_token = std::future::poll_fn(|cx| {
        cx.waker().wake_by_ref();
        if budget.tokens() == 3.0 { Poll::Ready(()) } else { Poll::Pending }
    });
    let cancelled = block_on(retrier.run_with(second(false)).cancel_on(has_token).detailed());
    assert_eq!((cancelled.unwrap_err().reason(), budget.tokens()), (StopReason::Cancelled, 4.0));

    let mut call = Box::pin(retrier.run_with(second(false)).detailed());
    while budget.tokens() == 4.0 {
        assert!(call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }
    drop(call);
    assert_eq!(budget.tokens(), 4.0);

    let call = AssertUnwindSafe(|| block_on(retrier.run_with(second(true)).detailed()));
    assert_eq!(catch_unwind(call).unwrap_err().downcast_ref(), Some(&"on purpose"));
    assert_eq!(budget.tokens(), 4.0);
}

#[test]
fn only_an_error_is_kept_and_only_under_a_strained_budget() {
    for (tokens, is_error, is_kept) in [(0, true, false), (10, true, true), (10, false, false)] {
        let (outcome, budget, timer) =
            (Rc::new(()), Arc::new(missing(tokens)), MockTimer::manual());
        let retrier = Retrier::new(EXACT, timer.clone(), 0).budget(budget.clone());
        let attempt =
            || async { if is_error { Err(outcome.clone()) } else { Ok(outcome.clone()) } };
        let mut call = pin!(retrier.run(attempt).when_ok(|_| true).detailed());
        let mut poll = || call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert!(poll().is_pending());
        assert_eq!(Rc::strong_count(&outcome), 1 + usize::from(is_kept));
        if is_kept {
            let failed = loop {
                timer.advance(millis(10));
                noise(&budget, Timer::now(&timer));
                if let Poll::Ready(result) = poll() {
                    break result.unwrap_err();
                }
            };
            assert_eq!((failed.reason(), failed.attempts()), (StopReason::Budget, 1));
            assert!(Rc::ptr_eq(failed.error().unwrap(), &outcome));
        }
    }
}

#[test]
fn retriers_and_their_clones_can_share_a_budget() {
    static BUDGET: Budget = Budget::new().capacity(20).refill(0.6);
    let counted = Arc::new(Budget::default());
    let retrier = mock(EXACT).0;
    for retrier in [retrier.clone().budget(&BUDGET), retrier.clone().budget(counted.clone())] {
        let _ = block_on(retrier.run(down).detailed());
        block_on(retrier.run(|| async { Ok(()) }).detailed()).unwrap();
    }
    let _ = block_on(retrier.clone().run(down).detailed());
    assert_eq!(
        [&BUDGET, &counted, retrier.get_budget().unwrap()].map(Budget::tokens),
        [18.6, 8.3, 8.0]
    );
    assert_eq!(BUDGET.fresh().tokens(), 20.0);
}

#[test]
fn threads_neither_lose_nor_mint_tokens() {
    let budget = Budget::new().capacity(100_000).refill(0.25);
    let retry_and_fail =
        || _ = waiting(&budget, EXACT.max_attempts(2), DOWN, T0).on_failure(DOWN, T0);
    (0..100).for_each(|_| retry_and_fail());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..10_000 {
                    retry_and_fail();
                    let _ = EXACT.start(0, T0).budget(&budget).on_success(T0);
                }
            });
        }
    });
    assert_eq!(budget.tokens(), 100_000.0 - 100.0 - 40_000.0 * 0.75);
}

#[test]
fn once_a_second_retry_has_worked_a_crowd_gets_its_own_until_one_fails() {
    let budget = missing(8);
    let mut pioneer = waiting(&budget, EXACT, DOWN, T0);
    let _ = pioneer.on_failure(DOWN, T0);
    let _ = pioneer.on_success(T0);
    let mut crowd = [(); 30].map(|()| waiting(&budget, EXACT, DOWN, T0));
    for machine in &mut crowd {
        assert_eq!(machine.on_wait_end(T0), Step::Attempt);
        let _ = machine.on_failure(DOWN, T0);
    }
    assert_eq!((crowd[0].on_wait_end(T0), budget.tokens() < 1.0), (Step::Attempt, true));
    let _ = crowd[0].on_failure(DOWN, T0);
    assert_eq!(crowd[1].on_wait_end(T0), Step::Stop(StopReason::Budget));
}

#[test]
fn a_timeout_that_a_later_request_overtook_is_an_ordinary_failure() {
    for (answered_was_sent, tokens) in [(T0, 5.3), (T0 + secs(1), 6.3)] {
        let budget = missing(4);
        let mut hung = TIMED.start(0, T0 + millis(500)).budget(&budget);
        let _ = TIMED.start(0, answered_was_sent).budget(&budget).on_success(T0 + millis(1100));
        noise(&budget, T0 + secs(2));
        let _ = hung.on_failure(Failure::timeout(), T0 + millis(4500));
        assert_eq!(budget.tokens(), tokens);
    }
}

#[test]
fn one_retry_goes_after_many_failures_with_none() {
    let budget = missing(10);
    let mut held = [(); 100].map(|()| waiting(&budget, EXACT, DOWN, T0));
    let sent =
        held.iter_mut().filter_map(|call| (call.on_wait_end(T0) == Step::Attempt).then_some(()));
    assert_eq!(sent.count(), 1);
}
