//! Drives the real driver through random outcomes, hints, timeouts, cancellations and drops, and
//! checks the seven promises of `docs/architecture.md` after every poll.
//!
//! `MODEL_CASES=1000000 cargo test --release -p retry-core --test core model` is the long run.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use super::*;

struct Dice(SplitMix64);

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        self.0.next_u64() % bound
    }

    fn duration(&mut self) -> Duration {
        match self.below(30) {
            0 => Duration::ZERO,
            1 => Duration::from_nanos(self.below(1 << 55)),
            _ => millis(self.below(8) * 500 + self.below(2) * self.below(500)),
        }
    }

    fn policy(&mut self) -> (Policy, Duration, u32) {
        let first = self.duration();
        let backoffs = [
            Backoff::exponential(first, 1.0 + self.below(20) as f64 / 10.0),
            Backoff::linear(first, self.duration()),
            Backoff::fibonacci(first),
        ];
        let jitters = [Jitter::None, Jitter::Full, Jitter::Equal, Jitter::Decorrelated];
        let (max_delay, attempts) = (self.duration() * 2, 1 + self.below(6) as u32);
        let mut policy = Policy::new()
            .backoff(backoffs[self.below(3) as usize])
            .jitter(jitters[self.below(4) as usize]);
        policy = policy.max_delay(max_delay).max_attempts(attempts);
        policy =
            policy.try_attempt_timeout(self.duration() * self.below(2) as u32).unwrap_or(policy);
        (
            policy.try_deadline(self.duration() * 3 * self.below(2) as u32).unwrap_or(policy),
            max_delay,
            attempts,
        )
    }

    /// How long an attempt takes, and how it fails if it does.
    fn act(&mut self) -> (Duration, Option<Failure>) {
        let failure = match self.below(12) {
            0 | 1 => None,
            2 => Some(Failure::permanent(Kind::Client)),
            3 => Some(DOWN.with_hint(Duration::MAX)),
            4..=6 => Some(DOWN.with_hint(self.duration())),
            _ => Some(DOWN),
        };
        (self.duration() * self.below(2) as u32, failure)
    }
}

/// An attempt's outcome. It holds a share of the permit, as a response holds its connection.
#[derive(Debug)]
enum Outcome {
    Of { attempt: usize, failure: Option<Failure>, _permit: Rc<()> },
    Interrupted(Interrupted),
}

impl From<Interrupted> for Outcome {
    fn from(interrupted: Interrupted) -> Self {
        Self::Interrupted(interrupted)
    }
}

struct Server {
    timer: MockTimer,
    acts: Vec<(Duration, Option<Failure>)>,
    permit: Rc<()>,
    /// When each attempt began, and whether it ran to its end.
    attempts: RefCell<Vec<(Duration, bool)>>,
}

impl Service<()> for &Server {
    type Response = Outcome;
    type Error = Outcome;

    async fn call(&mut self, (): ()) -> Result<Outcome, Outcome> {
        let (attempt, _permit) = (self.attempts.borrow().len(), self.permit.clone());
        self.attempts.borrow_mut().push((self.timer.elapsed(), false));
        let (takes, failure) = self.acts[attempt];
        self.timer.sleep(takes).await;
        self.attempts.borrow_mut()[attempt].1 = true;
        let outcome = Outcome::Of { attempt, failure, _permit };
        if failure.is_some() { Err(outcome) } else { Ok(outcome) }
    }
}

#[derive(Default)]
struct Heard {
    waits: Vec<Duration>,
    failures: usize,
    waiting: bool,
    report: Option<Report>,
}

fn drained(calls: u64) -> Budget {
    let budget = Budget::new();
    for _ in 0..calls {
        let mut machine = EXACT.start(0, T0).budget(&budget);
        while let Step::Wait(_) = machine.on_failure(DOWN, T0) {}
    }
    budget
}

fn check(seed: u64) -> Option<StopReason> {
    let mut dice = Dice(SplitMix64::new(seed));
    let ((policy, max_delay, max_attempts), timer, outage) =
        (dice.policy(), MockTimer::manual(), dice.below(8));
    let acts = Vec::from_iter((0..8).map(|_| dice.act()));
    let server =
        Server { timer: timer.clone(), acts, permit: Rc::new(()), attempts: RefCell::default() };
    let (heard, cancelled) = (Arc::new(Mutex::new(Heard::default())), Cell::new(false));
    let log = heard.clone();
    let retrier = Retrier::new(policy, timer.clone(), seed).budget(drained(outage));
    let retrier = retrier.classify(|outcome| match outcome {
        Outcome::Of { failure, .. } => failure.unwrap(),
        Outcome::Interrupted(_) => unreachable!(),
    });
    let retrier = retrier.observe(move |event: &Event<Outcome>| {
        let mut heard = log.lock().unwrap();
        heard.waiting = matches!(event, Event::Retry(_) | Event::Postponed(_));
        match event {
            Event::Retry(retry) => heard.waits.push(retry.delay()),
            Event::Postponed(wait) => heard.waits.push(wait.delay()),
            Event::Failure { .. } => heard.failures += 1,
            Event::Stop { report, .. } => heard.report = Some(*report),
            _ => {}
        }
    });

    // The two shells: a named future that can be cancelled, and the caller's loop inside a layer.
    let (shell, mut layered) = (dice.below(4), RetryLayer::new(&retrier).layer(&server));
    let signal = poll_fn(|_| if cancelled.get() { Poll::Ready(()) } else { Poll::Pending });
    let mut call: Pin<Box<dyn Future<Output = _>>> = match shell {
        0 => Box::pin(layered.call(Request::once(()))),
        1 => Box::pin(layered.call(Request::retryable(()))),
        _ => Box::pin(retrier.run(|| async { (&server).call(()).await }).cancel_on(signal)),
    };
    let (cancel_at, drop_at) = (if shell > 1 { dice.below(20) } else { u64::MAX }, dice.below(40));
    let mut polls = 0..;
    let result = loop {
        let poll = polls.next().unwrap();
        if poll == drop_at {
            drop(call);
            assert_eq!(
                (Rc::strong_count(&server.permit), timer.next_wake()),
                (1, None),
                "3: a drop leaked"
            );
            return None;
        }
        cancelled.set(poll >= cancel_at);
        let before = (server.attempts.borrow().len(), heard.lock().unwrap().failures);
        let polled = super::poll(call.as_mut());
        let heard = heard.lock().unwrap();
        assert!(
            shell != 0 || server.attempts.borrow().len() <= 1,
            "1: an unmarked request was repeated"
        );
        assert!(heard.waits.iter().all(|&wait| wait <= max_delay), "2: a wait passed max_delay");
        assert!(
            policy.worst_case().is_none_or(|worst| timer.elapsed() <= worst),
            "2: past the worst case"
        );
        assert!(
            !heard.waiting || Rc::strong_count(&server.permit) == 1,
            "3: something is held in a wait"
        );
        let after = (server.attempts.borrow().len(), heard.failures);
        assert!(
            !cancelled.get() || (polled.is_ready() && after == before),
            "5: a cancellation was slow or reported"
        );
        if let Poll::Ready(result) = polled {
            break result;
        }
        // Sometimes the task is polled for no reason.
        let next = timer.next_wake().unwrap_or_default();
        timer.advance(if dice.below(5) == 0 { next / 2 } else { next });
    };

    let (heard, attempts) = (heard.lock().unwrap(), server.attempts.borrow());
    let report = heard.report.unwrap();
    match result.unwrap_or_else(|outcome| outcome) {
        Outcome::Of { attempt, .. } => {
            assert_eq!(attempt + 1, attempts.len(), "4: not the last outcome")
        }
        Outcome::Interrupted(_) if cancelled.get() => {
            assert_eq!(report.reason(), StopReason::Cancelled, "5")
        }
        Outcome::Interrupted(why) => {
            assert!(!attempts.last().unwrap().1, "4: an outcome was lost: {why}")
        }
    }
    assert!(attempts.len() <= max_attempts as usize, "7: too many attempts");
    for (pair, (takes, failure)) in
        attempts.windows(2).zip(&server.acts).filter(|(pair, _)| pair[0].1)
    {
        assert!(
            policy.get_attempt_timeout().is_none_or(|timeout| *takes <= timeout),
            "7: a timeout was ignored"
        );
        assert!(
            Some(pair[1].0 - pair[0].0 - *takes) >= failure.unwrap().hint(),
            "7: a hint was ignored"
        );
    }
    if shell != 0 && !cancelled.get() {
        assert_eq!(
            (heard.waits.clone(), report),
            by_hand(policy, seed, outage, &server.acts),
            "6: the driver and the machine differ"
        );
    }
    Some(report.reason())
}

fn by_hand(
    policy: Policy,
    seed: u64,
    outage: u64,
    acts: &[(Duration, Option<Failure>)],
) -> (Vec<Duration>, Report) {
    let (budget, mut now, mut waits, mut step) = (drained(outage), T0, Vec::new(), Step::Attempt);
    let mut machine = policy.start(seed, now).budget(&budget);
    loop {
        step = match step {
            Step::Attempt => {
                let attempt = machine.attempt(now);
                let (takes, failure) =
                    match (acts[attempt.number() as usize - 1], attempt.time_left()) {
                        ((takes, _), Some(left)) if takes > left => {
                            (left, Some(Failure::timeout()))
                        }
                        (act, _) => act,
                    };
                now = now + takes;
                match failure {
                    Some(failure) => machine.on_failure(failure, now),
                    None => machine.on_success(now),
                }
            }
            Step::Wait(wait) => {
                waits.push(wait);
                now = now + wait;
                machine.on_wait_end(now)
            }
            Step::Stop(_) => return (waits, machine.report().unwrap()),
        }
    }
}

#[test]
fn the_seven_promises_hold() {
    let cases = std::env::var("MODEL_CASES").map_or(20_000, |cases| cases.parse().unwrap());
    let endings = (0..cases).map(|seed| {
        std::panic::catch_unwind(|| check(seed)).unwrap_or_else(|_| panic!("seed {seed} failed"))
    });
    // A drop, and every reason that a plain call can stop for.
    assert_eq!(std::collections::HashSet::<_>::from_iter(endings).len(), 9);
}
