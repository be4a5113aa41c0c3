//! The state machine over arbitrary policies, outcomes and times.

use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn duration() -> impl Strategy<Value = Duration> {
    prop_oneof![
        8 => (0..20_000u64).prop_map(millis),
        2 => (any::<u64>(), 0..64u32).prop_map(|(nanos, shift)| Duration::from_nanos(nanos >> shift)),
        1 => Just(Duration::ZERO),
        1 => Just(Duration::MAX),
    ]
}

#[derive(Debug)]
struct Settings {
    policy: Policy,
    attempts: Option<u32>,
    max_delay: Duration,
}

prop_compose! {
    fn settings()(
        attempts in option::of(prop_oneof![8 => 1..12u32, 1 => Just(u32::MAX)]),
        backoff in prop_oneof![
            (duration(), prop_oneof![1.0..4.0, Just(1e9)]).prop_map(|(d, f)| Backoff::exponential(d, f)),
            (duration(), duration()).prop_map(|(first, step)| Backoff::linear(first, step)),
            duration().prop_map(Backoff::constant),
            duration().prop_map(Backoff::fibonacci),
        ],
        jitter in prop::sample::select(&[Jitter::None, Jitter::Full, Jitter::Equal, Jitter::Decorrelated][..]),
        max_delay in duration(),
        timeout in option::of(duration()),
        deadline in option::of(duration()),
    ) -> Settings {
        let mut policy = Policy::new().backoff(backoff).jitter(jitter).max_delay(max_delay);
        policy = attempts.map_or(policy.unlimited_attempts(), |n| policy.max_attempts(n));
        policy = policy.try_attempt_timeout(timeout.unwrap_or_default()).unwrap_or(policy);
        policy = policy.try_deadline(deadline.unwrap_or_default()).unwrap_or(policy);
        Settings { policy, attempts, max_delay }
    }
}

prop_compose! {
    fn failure()(
        kind in prop::sample::select(&[Kind::Network, Kind::Timeout, Kind::Server, Kind::Unknown][..]),
        retryable in prop::bool::weighted(0.95),
        hint in option::weighted(0.2, duration()),
    ) -> Failure {
        let failure = Failure::transient(kind).retryable(retryable);
        hint.map_or(failure, |hint| failure.with_hint(hint))
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_call_keeps_to_its_policy(
        Settings { policy, attempts, max_delay } in settings(),
        script in prop::collection::vec((failure(), duration()), 1..30),
        seed: u64,
        start in prop_oneof![Just(0), any::<u64>()],
        earlier_calls in 0..8,
    ) {
        let budget = Budget::new();
        for _ in 0..earlier_calls {
            let mut earlier = EXACT.start(0, T0).budget(&budget);
            while let Step::Wait(_) = earlier.on_failure(DOWN, T0) {}
        }
        let (start, mut made) = (Instant::from_nanos(start), 0);
        let (mut machine, mut now) = (policy.start(seed, start).budget(&budget).drops_outcomes(), start);
        for (failure, takes) in script {
            made += 1;
            prop_assert_eq!(machine.attempt(now).number(), made);
            prop_assert!(attempts.is_none_or(|most| made <= most));
            now = now + takes.min(machine.attempt(now).time_left().unwrap_or(takes));
            let mut step = machine.on_failure(failure, now);
            if let Step::Wait(wait) = step {
                prop_assert!(failure.is_retryable() && Some(wait) >= failure.hint());
            }
            while let Step::Wait(wait) = step {
                prop_assert!(wait <= max_delay);
                now = now + wait;
                step = machine.on_wait_end(now);
                // Once an outcome is dropped, another attempt follows.
                prop_assert!(!matches!(step, Step::Stop(_)));
            }
            prop_assert!(policy.worst_case().is_none_or(|worst| now - start <= worst));
            prop_assert!((0.0..=10.0).contains(&budget.tokens()));
            if let Some(report) = machine.report() {
                prop_assert_eq!((report.attempts(), report.kind()), (made, Some(failure.kind())));
                prop_assert_eq!((report.elapsed(), report.hint()), (now - start, failure.hint()));
                break;
            }
        }
    }

    #[test]
    fn a_seed_fixes_every_wait(Settings { policy, .. } in settings(), seed: u64) {
        let (retrier, timer) = mock(policy);
        let expected = waits(policy, seed, 12);
        let mut announced = Vec::new();
        let retrier = retrier.seed(seed).no_budget();
        let call = retrier.run_with(|attempt| async move {
            if attempt.number() > 12 { Ok(()) } else { down().await }
        });
        let _ = pollster::block_on(call.on_retry(|retry| announced.push(retry.delay())).detailed());
        prop_assert_eq!(&announced, &expected);
        prop_assert_eq!(timer.waits().len(), expected.len());
    }
}
