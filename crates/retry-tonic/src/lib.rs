//! gRPC's standard retries (gRFC A6) for tonic, as one layer around a channel.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! # let channel = tonic::transport::Channel::from_static("http://127.0.0.1:1").connect_lazy();
//! let channel = retry_tonic::RetryLayer::new().idempotent(["shop.Catalog"]).wrap(channel);
//! // let client = CatalogClient::new(channel);
//! # }
//! ```
//!
//! A method is retried if a [`ServiceConfig`] gives it a `retryPolicy`, if it is listed as
//! [idempotent](RetryLayer::idempotent), or if its request has a [`Mark`]. Any other is sent again
//! only if it provably never reached the server. `docs/grpc.md` has the rules.

mod attempt;
mod body;
mod call;
mod codes;
mod config;
mod ending;
mod layer;
mod plan;
mod status;
mod throttle;
mod timeout;

pub use body::ResponseBody;
pub use config::{InvalidConfig, ServiceConfig};
pub use ending::{attempts, may_have_applied, report};
pub use layer::{RetryChannel, RetryLayer};
pub use retry_core::integration::optional::*;
pub use retry_core::{
    Backoff, Breaker, Budget, Event, Jitter, Kind, Observer, Policy, Report, Retrying, StopReason,
    millis, secs,
};
pub use retry_http::Mark;
