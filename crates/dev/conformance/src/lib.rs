//! One suite that every adapter runs, on its real executor and timer. It needs no `std` and no
//! allocator, so firmware and browsers run the very same cases. A failed case panics.

#![no_std]

mod constructors;
mod decisions;
mod timing;

use retry_core::{
    Blocking, BlockingTimer, Event, Failure, Interrupted, Kind, Policy, Retrier, Timer,
};

pub use constructors::{Down, QUICK, check_constructors, fails_once};
use decisions::{Act, CASES, Trace};

/// The suite's error type, which carries its own classification.
#[derive(Debug)]
pub struct Fault(Failure);

const FAULT: Fault = Fault(Failure::transient(Kind::Network));

impl From<Interrupted> for Fault {
    fn from(_: Interrupted) -> Self {
        Self(Failure::timeout())
    }
}

/// Runs every case on an async adapter. `passed` is told each case's name.
pub async fn run<T: Timer>(
    timer: T,
    retrier: impl Fn(Policy) -> Retrier<T, Fault>,
    passed: fn(&str),
) {
    for case in CASES {
        // This crate is built with and without `std`, so these show that closures need no types in either.
        let retrier = retrier(case.policy)
            .seed(case.seed)
            .when(|_| true)
            .when(|fault| fault.0.is_retryable());
        let retrier = retrier.on_event(|event| assert!(!matches!(event, Event::Circuit(_))));
        let trace = Trace::new(|| timer.now());
        let call = retrier.run_with(|attempt| async move {
            match case.act(attempt) {
                Act::Succeed => Ok(()),
                Act::Fail(failure) => Err(Fault(failure)),
                Act::Hang => core::future::pending().await,
            }
        });
        let call = call.classify(|fault| fault.0).observe(trace.observer());
        let (_, report) = call.with_report().await;
        trace.check(case, report);
        passed(case.name);
    }
    timing::run(&timer, &retrier, passed).await;
}

/// Runs the cases that make sense where an attempt cannot be interrupted.
pub fn run_blocking<T: BlockingTimer>(
    timer: T,
    retrier: impl Fn(Policy) -> Retrier<Blocking<T>, Fault>,
    passed: fn(&str),
) {
    for case in CASES {
        let retrier = retrier(case.policy).seed(case.seed);
        let trace = Trace::new(|| timer.now());
        let call = retrier.run(|attempt| match case.act(attempt) {
            Act::Succeed => Ok(()),
            Act::Fail(failure) => Err(Fault(failure)),
            Act::Hang => {
                let end = timer.now() + attempt.time_left().expect("a hang needs a time limit");
                while timer.now() < end {
                    timer.block_until(end);
                }
                Err(Fault(Failure::timeout()))
            }
        });
        let call = call.classify(|fault| fault.0).observe(trace.observer());
        let (_, report) = call.detailed().with_report().wait();
        trace.check(case, report);
        passed(case.name);
    }
}
