//! Retries on async-std. Everything in [`retry_core`] is re-exported.
//!
//! async-std is discontinued (RUSTSEC-2025-0052), so choose smol or tokio for new code. This crate
//! does not depend on it, and no other crate here depends on this one.
//!
//! ```
//! # async fn fetch() -> std::io::Result<u32> { Ok(7) }
//! let value = async_std::task::block_on(retry_async_std::retry(|| fetch()))?;
//! # std::io::Result::Ok(())
//! ```

use retry_core::integration::{RetryCall, TryFuture};

retry_core::export_names!();

/// The timer of async-io, which is the reactor under async-std.
#[derive(Clone, Copy, Debug, Default)]
pub struct AsyncStdTimer;

impl Timer for AsyncStdTimer {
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
pub type Retrier<E> = retry_core::Retrier<AsyncStdTimer, E>;

/// Retries `operation` on the default [`Schedule`]. Passing it here declares that it is safe to
/// repeat. It has no timeout and no budget; a [`retrier`] has both.
#[inline]
pub fn retry<F, Fut>(operation: F) -> RetryCall<AsyncStdTimer, F, Fut>
where
    F: FnMut() -> Fut,
    Fut: TryFuture,
{
    retry_on(AsyncStdTimer, Seed::OS, operation)
}

/// A retrier with the default [`Budget`]. Build it once and share it.
pub fn retrier<E>(policy: Policy) -> Retrier<E> {
    Retrier::new(policy, AsyncStdTimer, Seed::OS)
}

/// A [`Layer`] over a new [`retrier`], for the core's own [`Service`]. For tower, pass a retrier to
/// `retry_tower::RetryLayer::new`.
pub fn layer<E>(policy: Policy) -> RetryLayer<Retrier<E>> {
    RetryLayer::new(retrier(policy))
}
