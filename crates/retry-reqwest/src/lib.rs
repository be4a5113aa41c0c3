//! Safe HTTP retries for reqwest. An unmarked POST, PUT, PATCH or DELETE is never processed twice.
//!
//! [`ApiClient`] reads the whole response inside each attempt, and has one error type. By default a
//! call ends within 33 seconds. It runs on tokio and in the browser.
//!
//! ```no_run
//! # #[derive(serde::Deserialize)] struct User { name: String }
//! # async fn example() -> Result<(), retry_reqwest::ApiError> {
//! let api = retry_reqwest::ApiClient::new()?;
//! let user: User = api.get("https://api.example.com/users/7").json().await?;
//! # Ok(()) }
//! ```
//!
//! [`RetryMiddleware`] goes into a `reqwest-middleware` stack, and hands back reqwest's own responses.
//!
//! ```
//! use retry_reqwest::{Policy, RetryMiddleware};
//!
//! let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
//!     .with(RetryMiddleware::new(Policy::new()))
//!     .build();
//! ```

mod client;
mod error;
#[cfg(not(target_family = "wasm"))]
mod middleware;
mod options;
mod platform;
mod redact;
mod transport;

#[cfg(not(target_family = "wasm"))]
pub use client::Progress;
#[cfg(feature = "sse")]
pub use client::ServerEvent;
pub use client::{ApiClient, ApiClientBuilder, ApiRequest, Commit};
pub use error::ApiError;
#[cfg(not(target_family = "wasm"))]
pub use middleware::RetryMiddleware;
pub use reqwest;
#[cfg(feature = "metrics")]
pub use retry_core::Metrics;
#[cfg(feature = "tracing")]
pub use retry_core::Tracing;
pub use retry_core::{
    Attempt, Backoff, Breaker, Budget, Event, Failure, Interrupted, Jitter, Kind, Observer, Policy,
    Retrying, StopReason, millis, secs,
};
#[cfg(feature = "serde")]
pub use retry_http::Config;
pub use retry_http::{BodyLimits, Mark, Outcome, PaceKey, Rules, TooLarge};
#[cfg(target_family = "wasm")]
pub use retry_wasm::aborted;
