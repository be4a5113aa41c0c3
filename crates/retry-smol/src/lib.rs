//! Retries on smol. Everything in [`retry_core`] is re-exported.
//!
//! ```
//! # async fn fetch() -> std::io::Result<u32> { Ok(7) }
//! let value = smol::block_on(retry_smol::retry(|| fetch()))?;
//! # std::io::Result::Ok(())
//! ```

use retry_core::integration::{RetryCall, TryFuture};

retry_core::export_names!();

/// The timer of async-io, which is the reactor under smol.
#[derive(Clone, Copy, Debug, Default)]
pub struct SmolTimer;

impl Timer for SmolTimer {
    type Sleep = async_io::Timer;

    #[inline]
    fn now(&self) -> Instant {
        std::time::Instant::now().into()
    }

    #[inline]
    fn sleep_until(&self, end: Instant) -> Self::Sleep {
        async_io::Timer::at(end.to_std())
    }
}

/// A [`retry_core::Retrier`] on this timer, for operations that fail with `E`.
pub type Retrier<E> = retry_core::Retrier<SmolTimer, E>;

/// Retries `operation` on the default [`Schedule`]. Passing it here declares that it is safe to
/// repeat. It has no timeout and no budget; a [`retrier`] has both.
#[inline]
pub fn retry<F, Fut>(operation: F) -> RetryCall<SmolTimer, F, Fut>
where
    F: FnMut() -> Fut,
    Fut: TryFuture,
{
    retry_on(SmolTimer, Seed::OS, operation)
}

/// A retrier with the default [`Budget`]. Build it once and share it.
pub fn retrier<E>(policy: Policy) -> Retrier<E> {
    Retrier::new(policy, SmolTimer, Seed::OS)
}

/// A [`Layer`] over a new [`retrier`], for the core's own [`Service`]. For tower, pass a retrier to
/// `retry_tower::RetryLayer::new`.
pub fn layer<E>(policy: Policy) -> RetryLayer<Retrier<E>> {
    RetryLayer::new(retrier(policy))
}
