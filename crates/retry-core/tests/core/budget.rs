use std::sync::Arc;

use pollster::block_on;

use super::*;

/// Runs a call whose attempts all end in `failure`.
fn fail(budget: &Budget, policy: Policy, failure: Failure) -> Report {
    let mut machine = policy.start(0, T0).budget(budget);
    while let Step::Wait(_) = machine.on_failure(failure, T0) {}
    machine.report().unwrap()
}

fn succeed(budget: &Budget) {
    let _ = EXACT.start(0, T0).budget(budget).on_success(T0);
}

/// A budget that has lost `tokens` to retries that failed.
fn missing(tokens: u32) -> Budget {
    let budget = Budget::new();
    (0..tokens).for_each(|_| _ = fail(&budget, EXACT.max_attempts(2), DOWN));
    assert_eq!(budget.tokens(), f64::from(10 - tokens));
    budget
}

/// A call that has failed once and is waiting.
fn waiting(budget: &Budget, policy: Policy, failure: Failure) -> Machine<'_> {
    let mut machine = policy.start(0, T0).budget(budget);
    assert_eq!(machine.on_failure(failure, T0), Step::Wait(secs(1)));
    machine
}

#[test]
fn a_lone_call_gets_its_whole_schedule() {
    for (attempts, failure) in
        [(3, DOWN), (300, DOWN), (3, Failure::timeout()), (300, Failure::timeout())]
    {
        for budget in [Budget::new(), Budget::new().capacity(4)] {
            let report = fail(&budget, EXACT.max_attempts(attempts), failure);
            assert_eq!((report.reason(), report.attempts()), (StopReason::Attempts, attempts));
        }
    }
}

#[test]
fn only_the_first_two_retries_cost_anything() {
    for (failure, left) in
        [(DOWN, 8.0), (Failure::timeout(), 6.0), (Failure::permanent(Kind::Auth), 10.0)]
    {
        let budget = Budget::new();
        fail(&budget, EXACT.max_attempts(20), failure);
        assert_eq!(budget.tokens(), left);
    }
}

#[test]
fn above_half_a_retry_pays_on_failure_and_below_it_prepays() {
    for (lost, under_way, after_success) in [(4, 6.0, 6.3), (5, 4.0, 5.3)] {
        let budget = missing(lost);
        let mut machine = waiting(&budget, EXACT, DOWN);
        assert_eq!((machine.on_wait_end(T0), budget.tokens()), (Step::Attempt, under_way));
        let _ = machine.on_success(T0);
        assert_eq!(budget.tokens(), after_success);
    }
}

#[test]
fn an_empty_budget_postpones_then_trips_then_refuses() {
    let budget = missing(10);
    let mut machine = waiting(&budget, EXACT, DOWN);
    assert_eq!((machine.on_wait_end(T0 + secs(1)), budget.tokens()), (Step::Wait(secs(2)), 0.02));
    // The outcome is gone, so the call must send.
    assert_eq!(machine.on_wait_end(T0 + secs(3)), Step::Attempt);
    assert_eq!(machine.on_failure(DOWN, T0 + secs(3)), Step::Stop(StopReason::Attempts));

    let refused = fail(&budget, EXACT, DOWN);
    assert_eq!((refused.reason(), refused.attempts()), (StopReason::Budget, 1));
    succeed(&budget);
    waiting(&budget, EXACT, DOWN);
}

#[test]
fn a_retry_is_not_postponed_past_its_schedule_or_deadline() {
    for policy in [EXACT.max_attempts(2), EXACT.deadline(secs(3))] {
        let budget = missing(10);
        assert_eq!(waiting(&budget, policy, DOWN).on_wait_end(T0 + secs(1)), Step::Attempt);
        assert_eq!(fail(&budget, EXACT, DOWN).reason(), StopReason::Budget);
    }
}

#[test]
fn a_timeout_is_refused_unless_its_cost_is_covered_and_is_never_postponed() {
    let budget = missing(8);
    let mut machines = [(); 2].map(|()| waiting(&budget, EXACT, Failure::timeout()));
    assert_eq!(machines.each_mut().map(|machine| machine.on_wait_end(T0)), [Step::Attempt; 2]);
    assert_eq!(budget.tokens(), 0.0);
    assert_eq!(fail(&missing(9), EXACT, Failure::timeout()).attempts(), 1);
}

#[test]
fn a_drained_client_still_probes() {
    let budget = missing(10);
    let attempts: u32 = (0..1000).map(|_| fail(&budget, EXACT, DOWN).attempts()).sum();
    assert!((1015..1050).contains(&attempts), "{attempts}");
}

#[test]
fn a_ratio_acts_as_written() {
    let budget = Budget::new().capacity(20).refill(0.6);
    (0..5).for_each(|_| _ = fail(&budget, EXACT, DOWN));
    (0..5).for_each(|_| succeed(&budget));
    assert_eq!((budget.tokens(), budget.fresh().tokens()), (13.0, 20.0));
}

#[test]
fn a_success_restores_the_last_thousandth_during_a_run_of_failures() {
    let budget = Budget::new().refill(0.999);
    fail(&budget, EXACT.max_attempts(2), DOWN);
    succeed(&budget);
    let mut machine = waiting(&budget, EXACT, DOWN);
    assert_eq!(budget.tokens(), 9.999);
    let _ = machine.on_success(T0 + secs(1));
    assert_eq!(budget.tokens(), 10.0);
}

#[test]
fn clones_share_a_budget_that_drains_and_refills() {
    let (retrier, _) = mock(EXACT);
    let outage = |retrier: &Retrier<MockTimer, _>| {
        block_on(retrier.run(down).detailed()).unwrap_err().reason()
    };
    let reasons: Vec<_> = (0..8).map(|_| outage(&retrier.clone())).collect();
    assert_eq!((reasons[0], reasons[7]), (StopReason::Attempts, StopReason::Budget));
    assert_eq!(outage(&retrier.clone().no_budget()), StopReason::Attempts);
    for _ in 0..20 {
        block_on(retrier.clone().run(|| async { Ok(()) }).detailed()).unwrap();
    }
    assert_eq!(outage(&retrier), StopReason::Attempts);
}

#[test]
fn retriers_can_share_a_static_or_counted_budget() {
    static BUDGET: Budget = Budget::new();
    let counted = Arc::new(Budget::default());
    let _ = block_on(mock(EXACT).0.budget(&BUDGET).run(down).detailed());
    let _ = block_on(mock(EXACT).0.budget(counted.clone()).run(down).detailed());
    assert_eq!((BUDGET.tokens(), counted.tokens()), (8.0, 8.0));
}

#[test]
fn threads_neither_lose_nor_mint_tokens() {
    let budget = Budget::new().capacity(100_000).refill(0.25);
    (0..5_000).for_each(|_| _ = fail(&budget, EXACT, DOWN));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..10_000 {
                    fail(&budget, EXACT, DOWN);
                    succeed(&budget);
                }
            });
        }
    });
    assert_eq!(budget.tokens(), 100_000.0 - 10_000.0 - 40_000.0 * 1.75);
}

/// What becomes of a call that first fails `at` this many milliseconds.
fn newcomer(budget: &Budget, policy: Policy, failure: Failure, at: u64) -> bool {
    let now = T0 + secs(100) + millis(at);
    matches!(policy.start(0, now).budget(budget).on_failure(failure, now), Step::Wait(_))
}

#[test]
fn in_an_outage_one_call_retries_at_a_time() {
    let admitted = |policy, failure, times: &[u64]| {
        let budget = Budget::new();
        String::from_iter(
            times.iter().map(|&at| if newcomer(&budget, policy, failure, at) { 'y' } else { 'n' }),
        )
    };
    // A second is still a blip. The last admitted wait then ends at 2,000 ms.
    assert_eq!(admitted(EXACT, DOWN, &[0, 1, 2, 990, 1000, 1010, 1990, 2010, 2020]), "yyyyynnyn");
    assert_eq!(admitted(EXACT, DOWN, &[0, 900, 1800, 2700]), "yyyn");
    // Long after, the old failures are forgotten.
    assert_eq!(admitted(EXACT, DOWN, &[0, 1, 2, 10_900, 10_901]), "yyyyn");
    assert_eq!(admitted(EXACT, DOWN, &[0, 1, 2, 11_100, 11_101]), "yyyyy");
    // A slow schedule calls more a blip, a quick one no less, and a hint is the server's invitation.
    assert_eq!(
        admitted(EXACT.backoff(Backoff::constant(secs(9))), DOWN, &[0, 1, 2, 8_900, 9_100]),
        "yyyyn"
    );
    assert_eq!(
        admitted(EXACT.backoff(Backoff::constant(millis(50))), DOWN, &[0, 1, 2, 980, 990, 1010]),
        "yyyyyn"
    );
    assert_eq!(admitted(EXACT, DOWN.with_hint(secs(5)), &[0, 1, 2, 1500, 1600]), "yyyyy");
}

#[test]
fn a_success_ends_an_outage() {
    let budget = Budget::new();
    assert_eq!(
        [0, 1, 999, 1100].map(|at| newcomer(&budget, EXACT, DOWN, at)),
        [true, true, true, false]
    );
    succeed(&budget);
    assert_eq!([1200, 1201, 1202, 1203].map(|at| newcomer(&budget, EXACT, DOWN, at)), [true; 4]);
}

#[test]
fn calls_made_one_after_another_are_refused_only_when_the_tokens_are_gone() {
    let (retrier, _) = mock(EXACT);
    let attempts = [(); 7].map(|()| block_on(retrier.run(down).detailed()).unwrap_err().attempts());
    assert_eq!(attempts, [3, 3, 3, 3, 3, 1, 1]);
}

#[test]
fn a_second_forced_retry_leaves_the_budget_tripped() {
    let budget = missing(10);
    let machines = [(); 2].map(|()| waiting(&budget, EXACT.max_attempts(2), DOWN));
    assert_eq!(machines.map(|mut machine| machine.on_wait_end(T0)), [Step::Attempt; 2]);
    assert_eq!(fail(&budget, EXACT, DOWN).reason(), StopReason::Budget);
}

#[test]
fn an_outage_begins_and_is_forgotten_just_past_its_limits() {
    // The budget's unit of time.
    let units = |count: u64| Duration::from_nanos(count << 20);
    let policy = EXACT.backoff(Backoff::constant(units(2000)));
    let last_is_admitted = |times: &[u64]| {
        let budget = Budget::new();
        let steps = times.iter().map(|&at| {
            policy.start(0, T0 + units(at)).budget(&budget).on_failure(DOWN, T0 + units(at))
        });
        matches!(Vec::from_iter(steps).pop(), Some(Step::Wait(_)))
    };
    assert_eq!([2000, 2001].map(|at| last_is_admitted(&[0, 1, 1000, at])), [true, false]);
    assert_eq!([11_540, 11_541].map(|at| last_is_admitted(&[0, 0, 0, at, at])), [false, true]);
}
