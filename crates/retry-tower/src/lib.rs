//! Retries as tower layers. They take any adapter's retrier, and their futures are named and unboxed.
//!
//! ```
//! use retry_tokio::{Policy, retrier, secs};
//! use retry_tower::{Request, RetryLayer};
//! use tower::{BoxError, ServiceBuilder, ServiceExt};
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
//!
//! let service = ServiceBuilder::new()
//!     .layer(RetryLayer::new(retrier(Policy::new().attempt_timeout(secs(10)))))
//!     .concurrency_limit(8)
//!     .service_fn(|key: &'static str| async move { Ok::<_, BoxError>(key.len()) });
//!
//! assert_eq!(service.oneshot(Request::retryable("a read")).await?, 6);
//! # Ok(()) }
//! ```
//!
//! For `http::Request`, turn on the `hyper` feature (or `http`, for another transport) and use
//! `HttpRetryLayer`.
//!
//! Layers inside these run again on each attempt. The first attempt uses the readiness that the
//! caller waited for, so backpressure passes through. A retry waits for readiness after its
//! backoff, on a clone of the inner service and under the attempt's timeout.

mod any;
mod breaker;
#[cfg(feature = "http")]
mod http;
mod reissue;

#[cfg(feature = "http")]
pub use self::http::{
    Buffered, ByRules, HttpRetryFuture, HttpRetryLayer, HttpRetryService, Replay, ReplayBody,
    ResponseMode, Streamed, Truncated,
};
pub use any::{RetryFuture, RetryLayer, RetryService};
pub use breaker::{BreakerFuture, BreakerLayer, BreakerService};
pub use retry_core::Request;
#[cfg(feature = "http")]
pub use retry_http::{BodyLimits, Mark, Outcome, PaceKey, Rules, TooLarge};
