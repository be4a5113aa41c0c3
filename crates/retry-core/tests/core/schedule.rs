use std::collections::BTreeSet;

use super::*;

fn exact(backoff: Backoff) -> Policy {
    EXACT.unlimited_attempts().backoff(backoff)
}

#[test]
fn splitmix64_matches_its_reference_vectors() {
    let mut rng = SplitMix64::new(1234567);
    let expected = [
        6457827717110365317,
        3203168211198807973,
        9817491932198370423,
        4593380528125082431,
        16408922859458223821,
    ];
    assert_eq!([(); 5].map(|()| rng.next_u64()), expected);
    let mut rng = SplitMix64::new(0);
    let expected = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F];
    assert_eq!([(); 3].map(|()| rng.next_u64()), expected);
}

#[test]
fn the_default_waits_twice_within_its_stated_ranges() {
    let all: Vec<_> = (0..2000).map(|seed| waits(Policy::default(), seed, 9)).collect();
    assert!(all.iter().all(|waits| waits.len() == 2));
    for (retry, range) in [millis(500)..secs(1), secs(1)..secs(2)].into_iter().enumerate() {
        let seen: BTreeSet<_> = all.iter().map(|waits| waits[retry]).collect();
        let (&low, &high) = (seen.first().unwrap(), seen.last().unwrap());
        assert!(range.contains(&low) && range.contains(&high));
        assert!(low < range.start + millis(10) && high > range.end - millis(10));
    }
    assert_eq!(Policy::from(Schedule::default()), Policy::new());
}

#[test]
fn each_backoff_grows_as_named() {
    let ms = |backoff| waits(exact(backoff), 0, 5).iter().map(|w| w.as_secs_f64() * 1e3).collect();
    let cases: [(Vec<_>, _); 5] = [
        (ms(Backoff::exponential(secs(1), 1.5)), [1000.0, 1500.0, 2250.0, 3375.0, 5062.5]),
        (ms(Backoff::exponential(secs(1), 1.0)), [1000.0; 5]),
        (ms(Backoff::constant(millis(250))), [250.0; 5]),
        (ms(Backoff::linear(secs(1), millis(500))), [1000.0, 1500.0, 2000.0, 2500.0, 3000.0]),
        (ms(Backoff::fibonacci(secs(1))), [1000.0, 1000.0, 2000.0, 3000.0, 5000.0]),
    ];
    for (actual, expected) in cases {
        assert_eq!(actual, expected);
    }
    assert_eq!(waits(exact(Backoff::exponential(secs(1), 1.1)), 0, 2)[1], millis(1100));
    let tiny = waits(exact(Backoff::exponential(Duration::from_nanos(1), 1.5)), 0, 4);
    assert_eq!(tiny, [1, 2, 3, 5].map(Duration::from_nanos));
}

#[test]
fn ten_thousand_attempts_stay_at_the_cap() {
    let waits = waits(EXACT.max_attempts(10_000).max_delay(secs(30)), 0, usize::MAX);
    assert_eq!(waits[..5], [1, 2, 4, 8, 16].map(secs));
    assert_eq!(waits[5..], [secs(30); 9_994]);
}

#[test]
fn growth_saturates_without_a_cap() {
    let first = Duration::from_nanos(1);
    for backoff in [Backoff::exponential(first, 2.0), Backoff::fibonacci(first)] {
        let waits = waits(exact(backoff).max_delay(Duration::MAX), 0, 200);
        assert!(waits.is_sorted());
        assert_eq!(waits[93..], [Duration::from_nanos(u64::MAX); 107]);
        assert!(waits[62] < waits[93]);
    }
}

#[test]
fn jitter_keeps_its_whole_range_at_the_cap() {
    for (jitter, floor) in [(Jitter::Full, 0), (Jitter::Equal, 15), (Jitter::Decorrelated, 1)] {
        let policy = Policy::new().unlimited_attempts().max_delay(secs(30)).jitter(jitter);
        let seen: BTreeSet<_> = (0..1000).map(|seed| waits(policy, seed, 20)[19]).collect();
        assert_eq!(seen.len(), 1000, "{jitter:?} piles up");
        assert!((secs(floor)..secs(floor + 1)).contains(seen.first().unwrap()), "{jitter:?}");
        assert!((secs(29)..=secs(30)).contains(seen.last().unwrap()), "{jitter:?}");
    }
}

#[test]
fn jitter_ranges_have_their_stated_ends() {
    let seen = |jitter| -> Vec<_> {
        let policy = exact(Backoff::constant(Duration::from_nanos(4))).jitter(jitter);
        BTreeSet::from_iter((0..500).map(|seed| waits(policy, seed, 1)[0].as_nanos()))
            .into_iter()
            .collect()
    };
    assert_eq!(seen(Jitter::Full), [0, 1, 2, 3, 4]);
    assert_eq!(seen(Jitter::Equal), [2, 3]);
    assert_eq!(seen(Jitter::Decorrelated), Vec::from_iter(4..=12));
}

#[test]
fn decorrelated_jitter_grows_from_the_previous_wait() {
    let policy = Policy::new().unlimited_attempts().jitter(Jitter::Decorrelated);
    let waits = waits(policy, 3, 500);
    assert!(waits.windows(2).all(|pair| (secs(1)..=pair[0] * 3).contains(&pair[1])));
}

#[test]
fn full_jitter_at_the_largest_ceiling_is_the_generator_itself() {
    // SplitMix64 is a bijection, so every value, both ends included, has exactly one seed.
    let policy = exact(Backoff::constant(Duration::MAX)).max_delay(Duration::MAX);
    for seed in 0..100 {
        let wait = waits(policy.jitter(Jitter::Full), seed, 1)[0];
        assert_eq!(wait, Duration::from_nanos(SplitMix64::new(seed).next_u64()));
    }
}

#[test]
fn worst_case_adds_up() {
    const TIMED: Policy = Policy::new().attempt_timeout(secs(10));
    const WORST: Option<Duration> = TIMED.worst_case();
    assert_eq!(
        (WORST, TIMED.get_attempt_timeout(), TIMED.get_deadline()),
        (Some(secs(33)), Some(secs(10)), None)
    );
    assert_eq!(Policy::new().worst_case(), None);
    assert_eq!(TIMED.unlimited_attempts().worst_case(), None);
    let worst = |policy: Policy| policy.worst_case().unwrap().as_secs();
    assert_eq!(worst(TIMED.deadline(secs(90))), 90);
    assert_eq!(worst(TIMED.max_attempts(1)), 10);
    assert_eq!(worst(TIMED.max_attempts(10)), 100 + 63 + 3 * 60);
    assert_eq!(worst(TIMED.jitter(Jitter::Decorrelated)), 30 + 3 + 9);
    assert_eq!(worst(TIMED.max_attempts(5).backoff(Backoff::fibonacci(secs(1)))), 50 + 7);
    let long = TIMED.max_attempts(20_001);
    assert_eq!(worst(long.backoff(Backoff::constant(secs(1)))), 200_010 + 20_000);
    let creeping = Backoff::linear(Duration::ZERO, millis(1));
    assert_eq!(worst(long.backoff(creeping)), 200_010 + 49_995 + 10_000 * 60);
    assert_eq!(worst(TIMED.attempt_timeout(Duration::MAX)), u64::MAX / 1_000_000_000);
    assert_eq!(worst(TIMED.deadline(Duration::MAX)), u64::MAX / 1_000_000_000);
}

#[test]
fn an_invalid_setting_is_named_with_its_value_and_range() {
    let policy = Policy::new();
    let errors = [
        (policy.try_max_attempts(0).err(), "max_attempts is 0, but must be at least 1"),
        (
            policy.try_attempt_timeout(Duration::ZERO).err(),
            "attempt_timeout is 0, but must be longer than zero",
        ),
        (policy.try_deadline(Duration::ZERO).err(), "deadline is 0, but must be longer than zero"),
        (
            Backoff::try_exponential(secs(1), 0.5).err(),
            "factor is 0.5, but must be from 1 to 1000000000",
        ),
        (
            Backoff::try_exponential(secs(1), f64::NAN).err(),
            "factor is NaN, but must be from 1 to 1000000000",
        ),
        (Budget::new().try_capacity(3).err(), "capacity is 3, but must be from 4 to 100000"),
        (Budget::new().try_refill(0.0).err(), "refill is 0, but must be from 0.001 to 1000"),
        (
            Breaker::new().try_failure_rate(1.5).err(),
            "failure_rate is 1.5, but must be from 0.001 to 1",
        ),
        (Breaker::new().try_min_calls(0).err(), "min_calls is 0, but must be from 1 to 30000"),
        (Breaker::new().try_probes(0).err(), "probes is 0, but must be from 1 to 1000"),
        (
            Breaker::new().try_window(Duration::ZERO).err(),
            "window is 0, but must be longer than zero",
        ),
        (
            Breaker::new().try_cool_down(Duration::ZERO).err(),
            "cool_down is 0, but must be longer than zero",
        ),
    ];
    for (error, message) in errors {
        assert_eq!(error.unwrap().to_string(), message);
        assert_eq!(Some(error.unwrap().name()), message.split(' ').next());
    }
    assert_eq!(policy.try_max_attempts(5), Ok(policy.max_attempts(5)));
}

#[test]
#[should_panic = "attempt_timeout is 0, but must be longer than zero"]
fn the_infallible_form_panics_with_the_same_words() {
    let _ = Request::once(()).attempt_timeout(Duration::ZERO);
}

#[test]
fn a_stopped_machine_stays_stopped() {
    let mut machine = EXACT.start(0, T0);
    assert_eq!((machine.on_wait_end(T0), machine.report()), (Step::Attempt, None));
    assert_eq!(machine.attempt(T0).number(), 1);
    let stop = Step::Stop(StopReason::Permanent);
    assert_eq!(machine.on_failure(Failure::permanent(Kind::Client), T0), stop);
    assert_eq!(
        [machine.on_success(T0), machine.on_wait_end(T0), machine.on_failure(DOWN, T0)],
        [stop; 3]
    );
}

#[test]
fn the_machine_describes_each_attempt() {
    let mut machine = EXACT.attempt_timeout(secs(4)).deadline(secs(7)).start(0, T0);
    let facts = |attempt: Attempt| (attempt.number(), attempt.time_left(), attempt.previous_kind());
    assert_eq!(facts(machine.attempt(T0 + secs(1))), (1, Some(secs(3)), None));
    assert_eq!(machine.on_failure(DOWN, T0 + secs(3)), Step::Wait(secs(1)));
    assert_eq!(facts(machine.attempt(T0 + secs(4))), (2, Some(secs(3)), Some(Kind::Network)));
    assert_eq!(machine.on_wait_end(T0 + secs(4)), Step::Attempt);
    assert_eq!(machine.attempt(T0 + secs(9)).time_left(), Some(Duration::from_nanos(1)));
}

#[test]
fn a_wait_that_ends_past_the_deadline_stops_the_call() {
    let mut machine = EXACT.deadline(secs(5)).start(0, T0);
    assert_eq!(machine.on_failure(DOWN, T0), Step::Wait(secs(1)));
    assert_eq!(machine.on_wait_end(T0 + secs(5)), Step::Stop(StopReason::Deadline));
}
