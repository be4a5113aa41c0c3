//! Pools of workers under one default budget, in invented time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::*;

/// What an attempt that begins after `elapsed` comes to, and how long that takes.
type Server<'s> = &'s dyn Fn(Duration, &mut Luck) -> (Option<Failure>, Duration);

/// An attempt's item and number, and dice that fall the same for it with a budget and without.
struct Luck {
    item: u64,
    attempt: u32,
    dice: SplitMix64,
}

impl Luck {
    fn next_u64(&mut self) -> u64 {
        self.dice.next_u64()
    }
}

#[derive(Debug, Default)]
struct Tally {
    /// Calls that ended on a failure worth retrying.
    lost: usize,
    attempts: usize,
    took: Duration,
}

fn pool(workers: usize, items: usize, policy: Policy, has_budget: bool, server: Server) -> Tally {
    let (budget, mut tally) = (Budget::new(), Tally::default());
    let mut seeds = 0..items as u64;
    let mut start = |now| {
        let item = seeds.next()?;
        let machine = policy.start(item, now);
        let machine = if has_budget { machine.budget(&budget) } else { machine };
        Some((item, machine, Step::Attempt, None))
    };
    // Each worker's item and call, its last step, and the outcome of its attempt if one is under way.
    let mut calls = Vec::from_iter((0..workers).map_while(|_| start(T0)));
    let mut due = BinaryHeap::from_iter((0..workers).map(|worker| Reverse((T0, worker))));
    while let Some(Reverse((now, worker))) = due.pop() {
        let (item, machine, step, outcome) = &mut calls[worker];
        let ended: Option<Option<Failure>> = outcome.take();
        *step = match (*step, ended) {
            (_, Some(None)) => machine.on_success(now),
            (_, Some(Some(failure))) => machine.on_failure(failure, now),
            (Step::Wait(_), None) => machine.on_wait_end(now),
            (step, None) => step,
        };
        tally.took = now - T0;
        let pause = match *step {
            Step::Wait(wait) => wait,
            Step::Attempt => {
                let attempt = machine.attempt(now).number();
                let dice = SplitMix64::new(!*item << 20 | u64::from(attempt));
                let (failure, takes) = server(now - T0, &mut Luck { item: *item, attempt, dice });
                *outcome = Some(failure);
                tally.attempts += 1;
                takes
            }
            Step::Stop(reason) => {
                tally.lost +=
                    usize::from(![StopReason::Succeeded, StopReason::Permanent].contains(&reason));
                let Some(next) = start(now) else { continue };
                calls[worker] = next;
                Duration::ZERO
            }
        };
        due.push(Reverse((now + pause, worker)));
    }
    tally
}

/// The tallies with a budget and without.
fn compare(workers: usize, items: usize, policy: Policy, server: Server) -> [Tally; 2] {
    [true, false].map(|has_budget| pool(workers, items, policy, has_budget, server))
}

#[test]
fn a_pool_loses_no_more_than_with_no_budget_and_sends_less() {
    for (failure, takes) in [(DOWN, millis(1)), (DOWN, secs(2)), (Failure::timeout(), secs(2))] {
        for down in [5, 60] {
            let outage = secs(1)..secs(1 + down);
            let [ours, plain] = compare(8, 10_000, Policy::new(), &|at, _| {
                if outage.contains(&at) { (Some(failure), takes) } else { (None, millis(5)) }
            });
            assert!(
                ours.lost <= plain.lost + 8 && ours.attempts <= plain.attempts,
                "{ours:?} {plain:?}"
            );
        }
    }
}

#[test]
fn jobs_with_a_long_deadline_all_finish_soon_after_the_outage() {
    let policy = Policy::new().unlimited_attempts().deadline(secs(3600));
    let [ours, plain] =
        compare(100, 100, policy, &|at, _| ((at < secs(30)).then_some(DOWN), millis(20)));
    assert!(ours.lost == 0 && ours.attempts < plain.attempts / 2, "{ours:?} {plain:?}");
    assert!(ours.took <= plain.took, "{ours:?} {plain:?}");
}

#[test]
fn a_hundred_transfers_survive_one_stall() {
    let policy = Policy::new().max_attempts(20).attempt_timeout(secs(1));
    let [ours, _] = compare(100, 100, policy, &|at, _| {
        if at < secs(3) { (Some(Failure::timeout()), secs(1)) } else { (None, millis(20)) }
    });
    assert_eq!(ours.lost, 0);
}

#[test]
fn transactions_that_mostly_conflict_all_commit() {
    let policy = Policy::new().max_attempts(30).backoff(Backoff::exponential(millis(5), 2.0));
    let conflict = Failure::transient(Kind::Unknown);
    let [ours, _] = compare(32, 640, policy, &|_, rng| {
        ((rng.next_u64() % 10 < 6).then_some(conflict), millis(3))
    });
    assert_eq!(ours.lost, 0);
}

#[test]
fn checks_that_all_find_nothing_keep_their_retries() {
    let [ours, plain] = compare(16, 50_000, Policy::new(), &|_, rng| {
        let is_reset = rng.next_u64() % 100 == 0;
        (Some(if is_reset { DOWN } else { Failure::permanent(Kind::NotFound) }), millis(5))
    });
    assert_eq!((ours.lost, ours.attempts), (plain.lost, plain.attempts));
}

#[test]
fn a_server_that_always_uses_most_of_the_timeout_still_gets_retries() {
    let [ours, plain] = compare(64, 20_000, Policy::new().attempt_timeout(secs(10)), &|_, rng| {
        if rng.next_u64() % 4 == 0 { (Some(DOWN), millis(5)) } else { (None, secs(7)) }
    });
    assert!(ours.lost <= plain.lost + 64, "{ours:?} {plain:?}");
}

#[test]
fn calls_that_are_given_hints_keep_the_time_that_the_hints_add() {
    let busy = Failure::transient(Kind::Server).with_hint(secs(5));
    let [ours, _] =
        compare(100, 100, Policy::new(), &|at, _| ((at < secs(8)).then_some(busy), millis(5)));
    assert_eq!(ours.lost, 0);
}

#[test]
fn a_batch_survives_refusals_followed_by_slow_errors() {
    let [ours, _] = compare(100, 100, Policy::new(), &|at, _| {
        let takes = if at < millis(400) { millis(1) } else { secs(6) };
        if at < secs(5) { (Some(DOWN), takes) } else { (None, millis(5)) }
    });
    assert_eq!(ours.lost, 0);
}

#[test]
fn a_sequential_caller_keeps_its_retries_when_attempts_hang_now_and_then() {
    let [ours, plain] = compare(1, 2000, Policy::new().attempt_timeout(secs(2)), &|_, rng| {
        if rng.next_u64() % 5 == 0 {
            (Some(Failure::timeout()), secs(2))
        } else {
            (None, millis(5))
        }
    });
    assert!(ours.lost <= plain.lost + 1, "{ours:?} {plain:?}");
}

#[test]
fn a_pool_keeps_its_retries_when_attempts_hang_now_and_then() {
    for timeout in [secs(1), secs(10)] {
        let [ours, plain] =
            compare(50, 1000, Policy::new().attempt_timeout(timeout), &|_, luck| {
                let hangs = luck.next_u64() % 5 == 0;
                if hangs { (Some(Failure::timeout()), timeout) } else { (None, millis(100)) }
            });
        assert!(ours.lost <= plain.lost + 1, "{ours:?} {plain:?}");
    }
}

#[test]
fn a_crowd_in_which_every_call_fails_twice_loses_nothing() {
    let [ours, _] = compare(50, 1000, Policy::new(), &|_, luck| {
        if luck.attempt < 3 { (Some(DOWN), millis(5)) } else { (None, millis(100)) }
    });
    assert_eq!(ours.lost, 0);
}

#[test]
fn a_pool_whose_first_attempts_all_fail_is_not_starved_of_retries() {
    let policy = Policy::new().attempt_timeout(secs(2));
    for (failure, takes, poisoned) in [(Failure::timeout(), secs(2), 0), (DOWN, millis(20), 20)] {
        let [ours, plain] = compare(4, 1000, policy, &|_, luck| {
            let fails = luck.attempt == 1 || luck.item % 100 * 37 % 100 < poisoned;
            if fails { (Some(failure), takes) } else { (None, millis(50)) }
        });
        assert!(ours.lost <= plain.lost + 4, "{ours:?} {plain:?}");
    }
}

#[test]
fn a_backlog_of_brief_calls_gets_its_last_chance_once_the_server_is_back() {
    let [ours, _] = compare(200, 200, Policy::new().attempt_timeout(secs(2)), &|at, _| {
        if at < secs(4) { (Some(Failure::timeout()), secs(2)) } else { (None, millis(50)) }
    });
    assert_eq!(ours.lost, 0);
}
