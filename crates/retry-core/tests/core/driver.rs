use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn, ready};
use std::pin::pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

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

fn poll<F: Future + ?Sized>(future: std::pin::Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn three_attempts_are_three_calls_and_two_waits() {
    let (starts, failed) = timeline(EXACT, Duration::ZERO);
    assert_eq!((starts, failed.elapsed(), failed.error()), (vec![0, 1, 3], secs(3), Some(&"down")));
}

#[test]
fn no_wait_begins_that_would_pass_the_deadline() {
    let (starts, failed) = timeline(EXACT.unlimited_attempts().deadline(secs(5)), Duration::ZERO);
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
    let call = call.classify(|_| DOWN.with_hint(secs(30)));
    assert_eq!(block_on(call.detailed()).unwrap_err().reason(), StopReason::Deadline);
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
fn a_zero_wait_yields_each_time() {
    let policy = EXACT.unlimited_attempts().backoff(Backoff::constant(Duration::ZERO));
    let (retrier, attempts) = (mock(policy).0, Cell::new(0));
    let mut call =
        pin!(retrier.run(|| ready(Err::<(), _>(attempts.replace(attempts.get() + 1)))).detailed());
    for polls in 1..=5 {
        assert!(poll(call.as_mut()).is_pending());
        assert_eq!(attempts.get(), polls);
    }
}

#[test]
fn a_long_wait_that_is_over_at_once_yields_every_eighth_time() {
    struct NoWait;
    impl Timer for NoWait {
        type Sleep = std::future::Ready<()>;
        fn now(&self) -> Instant {
            T0
        }
        fn sleep_until(&self, _: Instant) -> Self::Sleep {
            ready(())
        }
    }
    for (wait, run) in [(millis(1), 8), (millis(1) - Duration::from_nanos(1), 1)] {
        let policy = EXACT.unlimited_attempts().backoff(Backoff::constant(wait));
        let (retrier, attempts) = (Retrier::new(policy, NoWait, 1), Cell::new(0));
        let fail = || ready(Err::<(), _>(attempts.replace(attempts.get() + 1)));
        let mut call = pin!(retrier.run(fail).detailed());
        for polls in 1..=3 {
            assert!(poll(call.as_mut()).is_pending());
            assert_eq!(attempts.get(), polls * run);
        }
    }
}

#[test]
fn time_off_counts_only_towards_a_deadline() {
    struct Moving;
    impl<T, E> retry_core::driver::Hooks<T, E> for Moving {
        fn times_own_stalls(&self) -> bool {
            true
        }
        fn time_off(&self) -> Duration {
            secs(60)
        }
    }
    // Each attempt takes 68 s, of which 8 s count. After two, the worst case of 18 s has no room.
    let policy = EXACT.attempt_timeout(secs(5));
    for (policy, expected) in [
        (policy, (vec![5, 5], 137, Some(&"down"))),
        (policy.deadline(secs(72)), (vec![5, 3], 72, None)),
    ] {
        let ((retrier, timer), mut left) = (mock(policy), Vec::new());
        let call = retrier.run_with(|attempt| {
            left.extend(attempt.time_left().map(|left| left.as_secs()));
            async {
                timer.sleep(secs(68)).await;
                down().await
            }
        });
        let failed = block_on(call.hook(Moving).hook(()).detailed()).unwrap_err();
        assert_eq!((left, timer.elapsed().as_secs(), failed.error()), expected);
        assert_eq!(failed.reason(), StopReason::Deadline);
    }
}

#[test]
fn a_failed_call_reads_the_clock_only_to_decide() {
    #[derive(Clone, Default)]
    struct Counting(Rc<Cell<u32>>);
    impl Timer for Counting {
        type Sleep = std::future::Ready<()>;
        fn now(&self) -> Instant {
            self.0.set(self.0.get() + 1);
            T0
        }
        fn sleep_until(&self, _: Instant) -> Self::Sleep {
            ready(())
        }
    }
    let timer = Counting::default();
    assert!(block_on(retry_on(timer.clone(), 1, down).when(|_| false)).is_err());
    assert_eq!(timer.0.take(), 1);

    // With no time limit, neither beginning an attempt nor describing it needs the time.
    let retrier = Retrier::new(EXACT, timer.clone(), 1);
    let call = retrier.run_with(|_| ready(Err::<(), _>(std::io::Error::other("down"))));
    assert!(block_on(call).is_err());
    assert_eq!(timer.0.take(), 3);
}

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
    let retrier = mock(EXACT.attempt_timeout(secs(2))).0.classify(|_| DOWN).observe(observer);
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
fn a_seed_repeats_exactly_while_calls_and_clones_differ() {
    let run = || {
        let (retrier, timer) = mock(Policy::new());
        let retrier = retrier.seed(42).no_budget();
        let _ = block_on(retrier.run(down).detailed());
        for retrier in [&retrier.clone(), &retrier.clone(), &retrier] {
            let _ = block_on(retrier.run(down).detailed());
        }
        timer.waits()
    };
    assert_eq!(run(), run());
    assert_eq!(run()[..2], waits(Policy::new(), 42, 2));
    assert_eq!(std::collections::BTreeSet::from_iter(run()).len(), 8);
}

#[test]
fn the_one_liner_takes_a_schedule_and_a_seed() {
    let schedule = Schedule::new().max_attempts(5);
    let timer = MockTimer::auto();
    assert_eq!(
        block_on(retry_on(timer.clone(), Seed::OS, down).schedule(schedule).seed(9)),
        Err("down")
    );
    let call = retry_blocking_on(timer.clone(), 9, || Err::<(), _>("down"));
    assert_eq!(call.schedule(schedule).wait(), Err("down"));
    assert_eq!(timer.waits(), waits(schedule.into(), 9, 9).repeat(2));
}

#[test]
fn a_call_can_bring_its_own_policy() {
    let (retrier, timer) = mock(Policy::new());
    let call = retrier.run(pending::<std::io::Result<()>>).policy(EXACT.attempt_timeout(secs(1)));
    assert!(block_on(call).is_err());
    assert_eq!(timer.elapsed(), secs(6));
}

/// Counts clock reads, and allows no sleep.
struct Counting<'a>(&'a Cell<u32>);

impl Timer for Counting<'_> {
    type Sleep = std::future::Pending<()>;

    fn now(&self) -> Instant {
        self.0.update(|reads| reads + 1);
        T0
    }

    fn sleep_until(&self, _: Instant) -> Self::Sleep {
        panic!("a timer was armed")
    }
}

#[test]
fn an_attempt_that_is_ready_at_once_arms_no_timer() {
    let timed = EXACT.attempt_timeout(secs(1));
    for (policy, expected) in [(EXACT, 0), (timed, 0), (timed.deadline(secs(9)), 1)] {
        let reads = Cell::new(0);
        let retrier = Retrier::new(policy, Counting(&reads), 0).on_retry(|_| ());
        block_on(retrier.run(|| ready(std::io::Result::Ok(()))).policy(policy).when(|_| true))
            .unwrap();
        assert_eq!(reads.get(), expected);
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
fn a_retrier_can_be_given_another_policy_or_seed_and_the_os_seeds_each_call_anew() {
    let (retrier, timer) = mock(EXACT);
    let mut retrier = retrier.policy(Policy::new().max_attempts(2)).no_budget();
    for _ in 0..2 {
        retrier = retrier.seed(u64::MAX);
        let _ = [(); 2].map(|()| block_on(retrier.run(down).detailed()));
    }
    let _ = [(); 2].map(|()| block_on(retry_on(timer.clone(), Seed::OS, down)));
    let waits = timer.waits();
    assert!(
        waits.len() == 8
            && waits[..2] == waits[2..4]
            && waits[0] != waits[1]
            && waits[4] != waits[6]
    );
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
fn two_mock_sleeps_with_one_end_are_both_kept() {
    let timer = MockTimer::manual();
    let (mut first, mut second) = (Box::pin(timer.sleep(secs(1))), Box::pin(timer.sleep(secs(1))));
    assert!(poll(first.as_mut()).is_pending() && poll(second.as_mut()).is_pending());
    drop(first);
    assert_eq!(timer.next_wake(), Some(secs(1)));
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
    assert_eq!(seen.take(), ["Attempt { number: 1 }", "cancelled after 1 attempt in 2.0s"]);

    let call = retrier.run(pending::<Result<(), _>>).cancel_on(timer.sleep(secs(3)));
    assert_eq!(block_on(call).unwrap_err().unwrap().elapsed(), secs(3));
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
