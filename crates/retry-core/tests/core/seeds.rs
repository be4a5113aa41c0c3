//! Where a call's jitter comes from.

use pollster::block_on;

use super::*;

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
