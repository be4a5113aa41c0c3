//! The shared suite on a microcontroller, and what is particular to one.

#![no_std]
#![no_main]

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use retry_embassy::{
    Backoff, Budget, EmbassyTimer, Event, Failure, Kind, Policy, Schedule, StopReason, millis,
    retrier,
};
use semihosting::println;

firmware::report_panics!();

const QUICK: Schedule = Schedule::new().backoff(Backoff::constant(millis(2)));
static POLICY: Policy = Policy::from_schedule(QUICK);
static BUDGET: Budget = Budget::new();
static RETRIES: AtomicU32 = AtomicU32::new(0);
static EVENTS: AtomicU32 = AtomicU32::new(0);

fn count(counter: &AtomicU32) {
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}

#[embassy_executor::main]
async fn main(_spawner: embassy_executor::Spawner) {
    firmware::start_clock();
    let seed = firmware::device_seed();
    conformance::run(EmbassyTimer, |policy| retrier(policy, seed), |case| println!("ok: {case}"))
        .await;

    let shared = retrier(POLICY, seed)
        .budget(&BUDGET)
        .classify(|_| Failure::permanent(Kind::Network))
        .when(|_| true)
        .on_retry(|_| count(&RETRIES))
        .on_event(|_: &Event<'_, ()>| count(&EVENTS));
    let outage = || shared.run(|| async { Err::<(), ()>(()) }).detailed();
    assert_eq!(outage().await.unwrap_err().kind(), Some(Kind::Network));
    assert_eq!((RETRIES.load(Relaxed), EVENTS.load(Relaxed), BUDGET.tokens()), (2, 9, 8.0));
    let slower = POLICY.backoff(Backoff::constant(millis(10)));
    let mut was_held = false;
    for _ in 0..20 {
        let call = shared.run(|| async { Err::<(), ()>(()) }).policy(slower);
        was_held |= call.detailed().await.unwrap_err().reason() == StopReason::Budget;
    }
    assert!(was_held);
    println!("ok: a static budget drains");

    let (start, mut attempts) = (embassy_time::Instant::now(), 0);
    let operation = || {
        attempts += 1;
        if attempts < 3 { Err(()) } else { Ok(attempts) }
    };
    let call = retry_blocking::retry_with_delay(operation, embassy_time::Delay, seed);
    assert_eq!(call.schedule(QUICK).wait(), Ok(3));
    assert!(start.elapsed().as_micros() >= 2_000);
    println!("ok: DelayNs retries without an executor");
    semihosting::process::exit(0);
}
