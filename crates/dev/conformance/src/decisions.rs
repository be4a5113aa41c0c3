//! Scripted calls. Each must decide exactly as the hand-driven machine does with the same seed, so
//! all adapters decide alike.

use core::cell::RefCell;
use core::time::Duration;

use retry_core::{
    Attempt, Backoff, Event, Failure, Instant, Jitter, Kind, Policy, Report, Step, StopReason,
    millis, secs,
};

#[derive(Clone, Copy)]
pub enum Act {
    Succeed,
    Fail(Failure),
    Hang,
}

pub struct Case {
    pub name: &'static str,
    pub policy: Policy,
    pub seed: u64,
    /// One for each attempt. The last repeats.
    acts: &'static [Act],
    stop: (StopReason, u32),
}

impl Case {
    pub fn act(&self, attempt: Attempt) -> Act {
        self.acts[(attempt.number() as usize).min(self.acts.len()) - 1]
    }
}

const DOWN: Act = Act::Fail(Failure::transient(Kind::Network));
const QUICK: Policy = Policy::new().backoff(Backoff::exponential(millis(4), 2.0));
const fn hinted(hint: Duration) -> Act {
    Act::Fail(Failure::transient(Kind::Throttled).with_hint(hint))
}

macro_rules! cases {
    ($($name:literal: $policy:expr, $acts:expr => $reason:ident after $attempts:literal;)*) => {
        &[$(Case {
            name: $name,
            policy: $policy,
            seed: $name.len() as u64,
            acts: &$acts,
            stop: (StopReason::$reason, $attempts),
        }),*]
    };
}

pub const CASES: &[Case] = cases! {
    "first attempt succeeds": QUICK, [Act::Succeed] => Succeeded after 1;
    "fail, fail, succeed": QUICK, [DOWN, DOWN, Act::Succeed] => Succeeded after 3;
    "attempts run out": QUICK, [DOWN] => Attempts after 3;
    "permanent failure": QUICK, [DOWN, Act::Fail(Failure::permanent(Kind::Auth))]
        => Permanent after 2;
    "abort from the operation": QUICK, [Act::Fail(Failure::transient(Kind::Aborted))]
        => Cancelled after 1;
    "full jitter at the cap": QUICK.max_attempts(8).max_delay(millis(9)).jitter(Jitter::Full),
        [DOWN] => Attempts after 8;
    "decorrelated jitter": QUICK.max_attempts(6).max_delay(millis(30)).jitter(Jitter::Decorrelated),
        [DOWN] => Attempts after 6;
    "fibonacci backoff": QUICK.max_attempts(6).backoff(Backoff::fibonacci(millis(2))),
        [DOWN] => Attempts after 6;
    "waits below one tick": QUICK.backoff(Backoff::constant(Duration::from_nanos(999))),
        [DOWN] => Attempts after 3;
    "a hint is honoured": QUICK, [hinted(millis(25)), Act::Succeed] => Succeeded after 2;
    "a huge hint stops at once": QUICK, [hinted(Duration::MAX)] => Hint after 1;
    "a hung attempt times out": QUICK.attempt_timeout(millis(15)).deadline(secs(60)),
        [Act::Hang, Act::Hang, Act::Succeed] => Succeeded after 3;
    "the deadline ends a hung attempt": QUICK.deadline(millis(20)), [Act::Hang] => Deadline after 1;
    "no wait past the deadline": QUICK.backoff(Backoff::constant(secs(50))).deadline(secs(20)),
        [DOWN] => Deadline after 1;
};

/// The waits that a call announced. It checks against the real clock that none was cut short.
pub struct Trace<F> {
    now: F,
    waits: RefCell<heapless::Vec<Duration, 8>>,
    /// When the last attempt began, plus the wait announced since.
    due: RefCell<Instant>,
}

impl<F: Fn() -> Instant> Trace<F> {
    pub fn new(now: F) -> Self {
        Self { due: now().into(), now, waits: RefCell::default() }
    }

    pub fn observer(&self) -> impl Fn(&Event<'_, crate::Fault>) {
        |event| match event {
            Event::Attempt { .. } => {
                let now = (self.now)();
                assert!(now >= self.due.replace(now), "an attempt began early");
            }
            Event::Retry(retry) => {
                self.due.replace_with(|due| *due + retry.delay());
                self.waits.borrow_mut().push(retry.delay()).expect("too many waits");
            }
            _ => {}
        }
    }

    pub fn check(&self, case: &Case, report: Report) {
        assert_eq!((report.reason(), report.attempts()), case.stop, "{}", case.name);
        let (mut now, mut waits) = (Instant::ZERO, heapless::Vec::<_, 8>::new());
        let (mut machine, mut step) = (case.policy.start(case.seed, now), Step::Attempt);
        let expected = loop {
            step = match step {
                Step::Attempt => match case.act(machine.attempt(now)) {
                    Act::Succeed => machine.on_success(now),
                    Act::Fail(failure) => machine.on_failure(failure, now),
                    Act::Hang => {
                        now = now + machine.attempt(now).time_left().expect("a time limit");
                        machine.on_failure(Failure::timeout(), now)
                    }
                },
                Step::Wait(wait) => {
                    waits.push(wait).expect("too many waits");
                    now = now + wait;
                    machine.on_wait_end(now)
                }
                Step::Stop(_) => break machine.report().expect("a report"),
            }
        };
        assert_eq!(*self.waits.borrow(), waits, "{}", case.name);
        let facts = |report: Report| (report.reason(), report.kind(), report.hint());
        assert_eq!(facts(report), facts(expected), "{}", case.name);
        assert!(report.elapsed() >= expected.elapsed(), "{}: ended early", case.name);
        assert!(report.elapsed() < expected.elapsed() + secs(10), "{}: ended late", case.name);
    }
}
