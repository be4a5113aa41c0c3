//! Drives real calls of every form through random outcomes, hints, timeouts, cancellations and
//! drops, and checks the promises of `docs/architecture.md` after every poll. Each case runs with an
//! observer and without, and must go the same way.
//!
//! `MODEL_CASES=1000000 cargo test --release -p retry-core --test core model` is the long run.

mod dice;
mod forms;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use super::*;
use dice::Dice;
use forms::{FORMS, Form, Outcome, Server};

#[derive(Default)]
struct Heard {
    waits: Vec<Duration>,
    failures: usize,
    waiting: bool,
    report: Option<Report>,
}

impl Heard {
    fn note(&mut self, event: &Event<'_, Outcome>) {
        self.waiting = matches!(event, Event::Retry(_) | Event::Postponed(_));
        match event {
            Event::Retry(retry) => self.waits.push(retry.delay()),
            Event::Postponed(wait) => self.waits.push(wait.delay()),
            Event::Failure { .. } => self.failures += 1,
            Event::Stop { report, .. } => self.report = Some(*report),
            _ => {}
        }
    }
}

/// What a call did, as far as anyone but an observer can tell.
#[derive(Debug, PartialEq)]
struct Trace {
    attempts: Vec<(Duration, bool)>,
    end: Duration,
    /// The attempt whose outcome came back, or why there was none. `None` if the call was dropped.
    result: Option<Result<usize, StopReason>>,
    tokens: f64,
}

/// A budget whose last failures came seconds apart, so that it holds calls for a long time.
fn drained(calls: u64) -> Budget {
    let budget = Budget::new();
    for call in (0..calls).rev() {
        // The budget's clock wraps at 2⁵² ns, so this is just before `T0`.
        let now = T0 + (Duration::from_nanos(1 << 52) - secs(3 * call));
        let mut machine = EXACT.start(0, now).budget(&budget);
        while let Step::Wait(_) = machine.on_failure(DOWN, now) {}
    }
    budget
}

/// Returns the call's trace, and its report if it was observed to its end.
fn check(seed: u64, is_observed: bool) -> (Trace, Option<Report>) {
    let mut dice = Dice(SplitMix64::new(seed));
    let (policy, timer, outage) = (dice.policy(), MockTimer::manual(), dice.below(8));
    let acts = Vec::from_iter((0..8).map(|_| dice.act()));
    let server =
        Server { timer: timer.clone(), acts, permit: Rc::new(()), attempts: RefCell::default() };
    let (heard, cancelled) = (Arc::new(Mutex::new(Heard::default())), Cell::new(false));
    let retrier = Retrier::new(policy, timer.clone(), seed).budget(drained(outage));
    let retrier = retrier.classify(|outcome| match outcome {
        Outcome::Of { failure, .. } => failure.unwrap(),
        Outcome::Interrupted(_) => Failure::timeout(),
    });
    let log = heard.clone();
    let retrier = if is_observed {
        retrier.on_event(move |event| log.lock().unwrap().note(event))
    } else {
        retrier
    };
    let trace = |result| Trace {
        attempts: server.attempts.borrow().clone(),
        end: timer.elapsed(),
        result,
        tokens: retrier.get_budget().unwrap().tokens(),
    };

    let form = FORMS[dice.below(FORMS.len() as u64) as usize];
    let mut call = form.call(&retrier, &server, &cancelled);
    let (cancel_at, drop_at) = (dice.below(20), dice.below(40));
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
            return (trace(None), None);
        }
        cancelled.set(form.can_be_cancelled() && poll >= cancel_at);
        let before = (server.attempts.borrow().len(), heard.lock().unwrap().failures);
        let polled = super::poll(call.as_mut());
        let heard = heard.lock().unwrap();
        let after = (server.attempts.borrow().len(), heard.failures);
        assert!(form != Form::LayerOnce || after.0 <= 1, "1: an unmarked request was repeated");
        assert!(
            heard.waits.iter().all(|&wait| wait <= policy.get_max_delay()),
            "2: a wait passed max_delay"
        );
        assert!(
            policy.worst_case().is_none_or(|worst| timer.elapsed() <= worst),
            "2: past the worst case"
        );
        let kept = usize::from(retrier.get_budget().unwrap().tokens() < 10.0);
        assert!(
            !heard.waiting || Rc::strong_count(&server.permit) <= 1 + kept,
            "3: something is held in a wait"
        );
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
    let result = match result.unwrap_or_else(|outcome| outcome) {
        Outcome::Of { attempt, .. } => Ok(attempt),
        Outcome::Interrupted(report) => Err(report.reason()),
    };
    match result {
        Ok(attempt) => assert_eq!(attempt + 1, attempts.len(), "4: not the last outcome"),
        Err(reason) if cancelled.get() => assert_eq!(reason, StopReason::Cancelled, "5"),
        Err(reason) => assert!(!attempts.last().unwrap().1, "4: an outcome was lost: {reason}"),
    }
    assert!(Some(attempts.len() as u32) <= policy.get_max_attempts(), "7: too many attempts");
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
    if let Some(report) = heard.report
        && !matches!(form, Form::LayerOnce | Form::Impatient)
        && !cancelled.get()
    {
        let by_hand = by_hand(policy, seed, outage, &server.acts);
        assert_eq!((heard.waits.clone(), report), by_hand, "6: the loop and the machine differ");
    }
    (trace(Some(result)), heard.report)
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
fn the_promises_hold() {
    let cases = std::env::var("MODEL_CASES").map_or(20_000, |cases| cases.parse().unwrap());
    let both = |seed| {
        let (observed, report) = check(seed, true);
        assert_eq!(observed, check(seed, false).0, "6: an observer changed the call");
        report.map(|report| report.reason())
    };
    let endings = (0..cases).map(|seed| {
        std::panic::catch_unwind(|| both(seed)).unwrap_or_else(|_| panic!("seed {seed} failed"))
    });
    // A drop, and every reason that a plain call can stop for.
    assert_eq!(std::collections::HashSet::<_>::from_iter(endings).len(), 9);
}
