//! A small `Service` and `Layer` for code without an allocator. For tower, see `retry-tower`.

pub(crate) mod breaker;
pub(crate) mod guarded;
mod request;
pub(crate) mod retry;

pub use breaker::{BreakerLayer, BreakerService};
pub use request::Request;
pub use retry::{RetryLayer, RetryService};

/// An asynchronous function from a request to a response. Its future may borrow the service.
pub trait Service<R> {
    /// What a request that succeeds gives.
    type Response;
    /// What a request that fails gives.
    type Error;

    /// Handles one request. Implement it as an `async fn`.
    fn call(&mut self, request: R) -> impl Future<Output = Result<Self::Response, Self::Error>>;
}

/// Wraps a service in another.
pub trait Layer<S> {
    /// The wrapping service.
    type Service;

    /// Wraps `inner`.
    fn layer(&self, inner: S) -> Self::Service;
}
