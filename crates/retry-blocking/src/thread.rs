use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};

use retry_core::integration::BlockingCall;
use retry_core::{Blocking, BlockingTimer, Instant, Policy, Seed, retry_blocking_on};

/// Waits by parking the thread, so that a cancellation can wake it at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadTimer;

impl BlockingTimer for ThreadTimer {
    #[inline]
    fn now(&self) -> Instant {
        std::time::Instant::now().into()
    }

    fn block_until(&self, end: Instant) {
        let wait = end - self.now();
        if wait.is_zero() { thread::yield_now() } else { thread::park_timeout(wait) }
    }

    fn waker(&self) -> Waker {
        thread_local!(static WAKER: Waker = Arc::new(Unpark(thread::current())).into());
        WAKER.with(Waker::clone)
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A [`retry_core::Retrier`] on this timer, for operations that fail with `E`.
pub type Retrier<E> = retry_core::Retrier<Blocking<ThreadTimer>, E>;

/// Retries `operation` on the default [`Schedule`](crate::Schedule); finish with
/// [`wait`](crate::Call::wait). Passing it here declares that it is safe to repeat.
#[inline]
pub fn retry<F, T, E>(operation: F) -> BlockingCall<ThreadTimer, F, T, E>
where
    F: FnMut() -> Result<T, E>,
{
    retry_blocking_on(ThreadTimer, Seed::OS, operation)
}

/// A retrier with the default [`Budget`](crate::Budget). Build it once and share it.
pub fn retrier<E>(policy: Policy) -> Retrier<E> {
    Retrier::new(policy, Blocking(ThreadTimer), Seed::OS)
}
