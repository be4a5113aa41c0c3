//! The core's behaviour through its public interface, in invented time.

mod batches;
mod breaker;
mod budget;
mod cancelling;
mod config;
mod driver;
mod hints;
mod model;
mod names;
mod observers;
mod outages;
mod polling;
mod properties;
mod reconnect;
mod results;
mod schedule;
mod sdks;
mod seeds;
mod service;
mod telemetry;
mod time;
mod timeouts;
mod timer_use;
mod writes;

use std::task::{Context, Poll, Waker};
use std::time::Duration;

use retry_core::*;

const T0: Instant = Instant::ZERO;
const DOWN: Failure = Failure::transient(Kind::Network);
/// Waits of exactly 1 s and 2 s.
const EXACT: Policy = Policy::new().jitter(Jitter::None);

/// The waits of a call whose attempts all fail at once, up to `most` of them.
fn waits(policy: Policy, seed: u64, most: usize) -> Vec<Duration> {
    let (mut machine, mut now) = (policy.start(seed, T0), T0);
    let next = || match machine.on_failure(DOWN, now) {
        Step::Wait(wait) => {
            now = now + wait;
            Some(wait)
        }
        _ => None,
    };
    std::iter::from_fn(next).take(most).collect()
}

fn mock<E>(policy: Policy) -> (Retrier<MockTimer, E>, MockTimer) {
    let timer = MockTimer::auto();
    (Retrier::new(policy, timer.clone(), 1), timer)
}

async fn down() -> Result<(), &'static str> {
    Err("down")
}

fn poll<F: Future + ?Sized>(future: std::pin::Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}
