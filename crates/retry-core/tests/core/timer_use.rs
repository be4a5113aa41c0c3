//! What the driver asks of its timer, and when it yields to other tasks.

use std::cell::Cell;
use std::future::{Ready, ready};
use std::pin::pin;
use std::rc::Rc;

use pollster::block_on;

use super::*;

/// Counts clock reads and sleeps. Its time stands still, and each sleep is over at once.
#[derive(Clone, Default)]
struct Counting {
    reads: Rc<Cell<u32>>,
    sleeps: Rc<Cell<u32>>,
}

impl Timer for Counting {
    type Sleep = Ready<()>;

    fn now(&self) -> Instant {
        self.reads.update(|reads| reads + 1);
        T0
    }

    fn sleep_until(&self, _: Instant) -> Self::Sleep {
        self.sleeps.update(|sleeps| sleeps + 1);
        ready(())
    }
}

#[test]
fn an_attempt_that_is_ready_at_once_arms_no_timer() {
    let timed = EXACT.attempt_timeout(secs(1));
    for (policy, expected) in [(EXACT, 0), (timed, 1), (timed.deadline(secs(9)), 1)] {
        let timer = Counting::default();
        let retrier = Retrier::new(policy, timer.clone(), 0).on_retry(|_| ());
        block_on(retrier.run(|| ready(std::io::Result::Ok(()))).policy(policy).when(|_| true))
            .unwrap();
        assert_eq!((timer.reads.get(), timer.sleeps.get()), (expected, 0));
    }
}

#[test]
fn a_zero_wait_yields_each_time() {
    let policy = EXACT.unlimited_attempts().backoff(Backoff::constant(Duration::ZERO));
    let (retrier, attempts) = (mock(policy).0, Cell::new(0));
    let mut call =
        pin!(retrier.run(|| ready(Err::<(), _>(attempts.replace(attempts.get() + 1)))).detailed());
    for polls in 1..=5 {
        assert!(poll(call.as_mut()).is_pending());
        assert_eq!(attempts.get(), polls);
    }
}

#[test]
fn a_long_wait_that_is_over_at_once_yields_too() {
    let (retrier, attempts) =
        (Retrier::new(EXACT.unlimited_attempts(), Counting::default(), 1), Cell::new(0));
    let fail = || ready(Err::<(), _>(attempts.replace(attempts.get() + 1)));
    let mut call = pin!(retrier.run(fail).detailed());
    for polls in 1..=3 {
        assert!(poll(call.as_mut()).is_pending());
        assert_eq!(attempts.get(), polls);
    }
}
