//! The shared suite on plain threads, and what is particular to blocking.

use std::future::pending;
use std::{io, thread};

use futures_util::future::abortable;
use retry_blocking::{Backoff, Policy, StopReason, ThreadTimer, millis, retrier, secs};

#[test]
fn conforms() {
    conformance::run_blocking(ThreadTimer, retrier, |case| println!("ok: {case}"));
}

#[test]
fn a_late_success_is_returned() {
    let retrier = retrier(Policy::new().deadline(millis(5)));
    let call = retrier.run(|attempt| {
        assert!(attempt.time_left().unwrap() <= millis(5));
        thread::sleep(millis(20));
        io::Result::Ok("late")
    });
    assert_eq!(call.wait().unwrap(), "late");
}

#[test]
fn another_thread_cancels_a_wait() {
    let retrier = retrier(Policy::new().backoff(Backoff::constant(secs(60))));
    let (signal, handle) = abortable(pending::<()>());
    let call = retrier.run(|_| Err::<(), _>("down")).on_retry(|_| {
        let handle = handle.clone();
        thread::spawn(move || {
            thread::sleep(millis(20));
            handle.abort();
        });
    });
    let failed = call.cancel_on(signal).detailed().wait().unwrap_err();
    assert_eq!((failed.reason(), failed.attempts()), (StopReason::Cancelled, 1));
    assert!(failed.elapsed() < secs(20));
}

#[test]
fn a_closure_can_change_what_it_captures() {
    let mut calls = 0;
    let call = retry_blocking::retry(|| {
        calls += 1;
        if calls < 3 { Err("down") } else { Ok(calls) }
    });
    let quick = retry_blocking::Schedule::new().backoff(Backoff::constant(millis(1)));
    assert_eq!(call.schedule(quick).wait(), Ok(3));
}

#[test]
fn a_delay_provider_gets_long_waits_in_pieces() {
    struct Total(u128);
    impl embedded_hal::delay::DelayNs for Total {
        fn delay_ns(&mut self, nanos: u32) {
            self.0 += u128::from(nanos);
        }
    }
    let (mut total, mut announced) = (Total(0), 0);
    let call = retry_blocking::retry_with_delay(|| Err::<(), _>("down"), &mut total, 7);
    let call = call.schedule(retry_blocking::Schedule::new().max_attempts(9));
    assert_eq!(call.on_retry(|retry| announced += retry.delay().as_nanos()).wait(), Err("down"));
    assert!(announced > secs(90).as_nanos());
    assert_eq!(total.0, announced);
}
