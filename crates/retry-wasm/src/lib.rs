//! Retries in browsers, web workers and node. Everything in [`retry_core`] is re-exported.
//!
//! ```no_run
//! # async fn fetch() -> Result<u32, ()> { Ok(7) }
//! # async fn page() -> Result<(), ()> {
//! let value = retry_wasm::retry(|| fetch()).await?;
//! # Ok(()) }
//! ```
//!
//! A browser slows the timers of a hidden tab, so a wait there can end late. A call that then finds
//! its deadline passed stops, and makes no further attempt.

mod abort;
mod callback;
mod timer;

pub use abort::{Aborted, aborted};
use retry_core::integration::{RetryCall, TryFuture};

retry_core::export_names!();

pub use timer::{WasmSleep, WasmTimer};

/// The engine seeds `Math.random` from the operating system, separately for each page and worker.
const SEED: Seed = Seed::Random(|| js_sys::Math::random().to_bits());

/// A [`retry_core::Retrier`] on this timer, for operations that fail with `E`.
pub type Retrier<E> = retry_core::Retrier<WasmTimer, E>;

/// Retries `operation` on the default [`Schedule`]. Passing it here declares that it is safe to
/// repeat. It has no timeout and no budget; a [`retrier`] has both.
#[inline]
pub fn retry<F, Fut>(operation: F) -> RetryCall<WasmTimer, F, Fut>
where
    F: FnMut() -> Fut,
    Fut: TryFuture,
{
    retry_on(WasmTimer, SEED, operation)
}

/// A retrier with the default [`Budget`]. Build it once and share it.
pub fn retrier<E>(policy: Policy) -> Retrier<E> {
    Retrier::new(policy, WasmTimer, SEED)
}

/// A [`Layer`] over a new [`retrier`], for the core's own [`Service`]. For tower, pass a retrier to
/// `retry_tower::RetryLayer::new`.
pub fn layer<E>(policy: Policy) -> RetryLayer<Retrier<E>> {
    RetryLayer::new(retrier(policy))
}
