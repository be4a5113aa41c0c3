use super::*;

fn after_hint(policy: Policy, seed: u64, hint: Duration) -> (Step, Option<Report>) {
    let mut machine = policy.start(seed, T0);
    let step = machine.on_failure(Failure::transient(Kind::Throttled).with_hint(hint), T0);
    (step, machine.report())
}

/// The shortest and longest wait over many seeds.
fn spread(policy: Policy, hint: Duration) -> (Duration, Duration) {
    let waits = (0..1000).map(|seed| match after_hint(policy, seed, hint).0 {
        Step::Wait(wait) => wait,
        step => panic!("{step:?}"),
    });
    (waits.clone().min().unwrap(), waits.max().unwrap())
}

#[test]
fn calls_spread_out_after_a_hint_by_at_most_their_own_wait() {
    let (low, high) = spread(Policy::new(), secs(7));
    assert!((secs(7)..millis(7_020)).contains(&low) && (millis(7_900)..secs(8)).contains(&high));
    assert_eq!(spread(EXACT, secs(7)), (secs(7), secs(7)));
}

#[test]
fn a_short_hint_does_not_shorten_the_backoff() {
    assert_eq!(spread(EXACT, Duration::ZERO), (secs(1), secs(1)));
    assert!(spread(Policy::new(), Duration::ZERO).0 >= millis(500));
}

#[test]
fn the_spread_shrinks_to_fit() {
    assert_eq!(spread(Policy::new(), secs(60)), (secs(60), secs(60)));
    let (_, high) = spread(Policy::new(), millis(59_900));
    assert!((millis(59_990)..=secs(60)).contains(&high));
    let (_, high) = spread(Policy::new().deadline(secs(10)), millis(9_800));
    assert!((millis(9_890)..=millis(9_900)).contains(&high));
}

#[test]
fn a_hint_that_does_not_fit_stops_at_once_and_names_the_setting() {
    let timed = Policy::new().attempt_timeout(secs(10));
    for (policy, hint, settings) in [
        (Policy::new(), 3600, "a longer `max_delay`"),
        (Policy::new().deadline(secs(5)), 5, "a longer `deadline`"),
        (Policy::new().deadline(secs(5)), 61, "a longer `max_delay` and `deadline`"),
        (timed, 35, "a `deadline` to be set"),
        (timed, 61, "a longer `max_delay`, and a `deadline` to be set"),
    ] {
        let (step, report) = after_hint(policy, 0, secs(hint));
        assert_eq!(
            (step, report.unwrap().hint()),
            (Step::Stop(StopReason::Hint), Some(secs(hint)))
        );
        let ending = format!("a wait of {hint}s, which needs {settings}");
        assert!(report.unwrap().to_string().ends_with(&ending), "{}", report.unwrap());
    }
}

#[test]
fn hinted_retries_count_as_attempts() {
    let (retrier, timer) = mock(EXACT);
    let hinted = Failure::transient(Kind::Throttled).with_hint(secs(7));
    let failed = pollster::block_on(retrier.run(down).classify(|_| hinted).detailed()).unwrap_err();
    assert_eq!((failed.reason(), failed.hint()), (StopReason::Attempts, hinted.hint()));
    assert_eq!(timer.waits(), [secs(7), secs(7)]);
}
