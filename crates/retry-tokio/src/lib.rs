//! Retries on tokio. Everything in [`retry_core`] is re-exported.
//!
//! ```
//! use retry_tokio::{Policy, classify_io, retrier, retry, secs};
//! # async fn fetch() -> std::io::Result<u32> { Ok(7) }
//! # #[tokio::main] async fn main() -> std::io::Result<()> {
//!
//! // Three attempts, with jittered waits between them.
//! let value = retry(|| fetch()).await?;
//!
//! // With a timeout, a classifier, and a budget that all its calls share.
//! let retrier = retrier(Policy::new().attempt_timeout(secs(10))).classify(classify_io);
//! let value = retrier.run(|| fetch()).await?;
//! # Ok(()) }
//! ```

use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use tokio::task::coop::{has_budget_remaining, unconstrained};

use retry_core::integration::{RetryCall, TryFuture};

retry_core::export_names!();

/// Tokio's timer. It follows `tokio::time::pause`, and rounds waits up to a millisecond.
#[derive(Clone, Copy, Debug, Default)]
pub struct TokioTimer;

impl Timer for TokioTimer {
    type Sleep = TokioSleep;

    #[inline]
    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std().into()
    }

    #[inline]
    fn sleep_until(&self, end: Instant) -> Self::Sleep {
        TokioSleep { sleep: tokio::time::sleep_until(end.to_std().into()) }
    }
}

pin_project_lite::pin_project! {
    /// Tokio's sleep, except that it ends on time even if an attempt has used up the task's
    /// cooperative budget.
    #[derive(Debug)]
    pub struct TokioSleep {
        #[pin]
        sleep: tokio::time::Sleep,
    }
}

impl Future for TokioSleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let sleep = self.project().sleep;
        // `unconstrained` alone would do, at a cost of 4 ns to every attempt.
        if has_budget_remaining() { sleep.poll(cx) } else { pin!(unconstrained(sleep)).poll(cx) }
    }
}

/// A [`retry_core::Retrier`] on this timer, for operations that fail with `E`.
pub type Retrier<E> = retry_core::Retrier<TokioTimer, E>;

/// Retries `operation` on the default [`Schedule`]. Passing it here declares that it is safe to
/// repeat. It has no timeout and no budget; a [`retrier`] has both.
#[inline]
pub fn retry<F, Fut>(operation: F) -> RetryCall<TokioTimer, F, Fut>
where
    F: FnMut() -> Fut,
    Fut: TryFuture,
{
    retry_on(TokioTimer, Seed::OS, operation)
}

/// A retrier with the default [`Budget`]. Build it once and share it.
pub fn retrier<E>(policy: Policy) -> Retrier<E> {
    Retrier::new(policy, TokioTimer, Seed::OS)
}

/// A [`Layer`] over a new [`retrier`], for the core's own [`Service`]. For tower, pass a retrier to
/// `retry_tower::RetryLayer::new`.
pub fn layer<E>(policy: Policy) -> RetryLayer<Retrier<E>> {
    RetryLayer::new(retrier(policy))
}
