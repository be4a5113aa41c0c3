use super::*;

fn round_trips<const HZ: u64>() {
    let mut rng = SplitMix64::new(HZ);
    let edges = [0, 1, 999, 1_000_000, 1_000_001, u64::MAX - 1, u64::MAX];
    for nanos in edges.into_iter().chain((0..2000).map(|shift| rng.next_u64() >> (shift % 64))) {
        let instant = Instant::from_nanos(nanos);
        let ticks = instant.to_ticks::<HZ>();
        assert!(Instant::from_ticks::<HZ>(ticks) >= instant, "{nanos} ns at {HZ} Hz is early");
        let exact = (u128::from(nanos) * u128::from(HZ)).div_ceil(1_000_000_000);
        assert!((exact..=exact + 1).contains(&ticks.into()), "{nanos} ns at {HZ} Hz");
        assert!(ticks == 0 || Instant::from_ticks::<HZ>(ticks - 1) < instant);
    }
    assert_eq!(Instant::from_ticks::<HZ>(u64::MAX), Instant::MAX);
}

#[test]
fn ticks_round_up_and_never_wrap() {
    round_trips::<1>();
    round_trips::<1_000>();
    round_trips::<32_768>();
    round_trips::<48_000_000>();
    round_trips::<1_000_000_000>();
}

#[test]
fn instants_saturate() {
    assert_eq!(T0 + secs(1) + Duration::MAX, Instant::MAX);
    assert_eq!(T0 - (T0 + secs(1)), Duration::ZERO);
    assert_eq!((T0 + millis(1500)).as_nanos(), 1_500_000_000);
}

#[test]
fn std_instants_convert_both_ways() {
    let now = std::time::Instant::now();
    let (earlier, later) = (now - secs(30), now + secs(30));
    assert_eq!(Instant::from(later) - Instant::from(earlier), secs(60));
    for instant in [earlier, now, later] {
        assert_eq!(Instant::from(instant).to_std(), instant);
    }
    let centuries = |count: u64| now + secs(count * 3_155_760_000);
    assert_eq!(Instant::from(centuries(4)).to_std(), centuries(4));
    assert_eq!(Instant::from(centuries(6)), Instant::MAX);
    assert!(Instant::MAX.to_std() > later && T0.to_std() < later);
}

#[test]
fn two_mock_sleeps_with_one_end_are_both_kept() {
    let timer = MockTimer::manual();
    let (mut first, mut second) = (Box::pin(timer.sleep(secs(1))), Box::pin(timer.sleep(secs(1))));
    assert!(poll(first.as_mut()).is_pending() && poll(second.as_mut()).is_pending());
    drop(first);
    assert_eq!(timer.next_wake(), Some(secs(1)));
}
