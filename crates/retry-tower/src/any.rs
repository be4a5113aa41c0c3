//! The layer for any request type: the core's [`retry_core::RetryLayer`], behind tower's traits.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use retry_core::integration::{Classifier, ClassifyOk, FromInterrupted, LayerCall};
use retry_core::{Failure, Request, Retrier, StopReason, Timer};
use tower_layer::Layer;
use tower_service::Service;

use crate::reissue::{Reissue, Resend};

/// Wraps services in [`RetryService`]. They all share the retrier's budget.
#[derive(Debug)]
pub struct RetryLayer<T, E, K = ()>(retry_core::RetryLayer<Arc<Retrier<T, E>>, K>);

impl<T: Timer, E> RetryLayer<T, E> {
    /// The retrier supplies the policy, the timer, the budget, and the classifier of errors.
    pub fn new(retrier: Retrier<T, E>) -> Self {
        Self(retry_core::RetryLayer::new(Arc::new(retrier)))
    }

    /// Counts a response as a failure if `classifier` returns one. The last comes back as `Ok`.
    pub fn classify_ok<R, F>(self, classifier: F) -> RetryLayer<T, E, ClassifyOk<F>>
    where
        F: FnMut(&R) -> Option<Failure> + Clone,
    {
        RetryLayer(self.0.classify_ok(classifier))
    }
}

impl<T, E, K: Clone> Clone for RetryLayer<T, E, K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S, T, E, K: Clone> Layer<S> for RetryLayer<T, E, K> {
    type Service = RetryService<S, T, E, K>;

    fn layer(&self, inner: S) -> Self::Service {
        RetryService { inner, layer: self.clone() }
    }
}

/// Sends a [`Request::retryable`] again when it fails, and a [`Request::once`] once.
///
/// The error type stays the inner service's, so it needs `From<Interrupted>`, as `BoxError` has.
#[derive(Debug)]
pub struct RetryService<S, T, E, K = ()> {
    inner: S,
    layer: RetryLayer<T, E, K>,
}

impl<S: Clone, T, E, K: Clone> Clone for RetryService<S, T, E, K> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

impl<R, S, T, K> Service<Request<R>> for RetryService<S, T, S::Error, K>
where
    S: Service<R, Error: FromInterrupted> + Clone,
    T: Timer,
    K: Classifier<S::Response, S::Error> + Clone,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = RetryFuture<R, S, T, K>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<R>) -> Self::Future {
        let call = self.layer.0.call(request, |request, is_paced| {
            let (first, kept) = request.split();
            let spare = kept.map(|kept| (self.inner.clone(), Kept(Some(kept))));
            let spare = spare.ok_or(StopReason::NotIdempotent);
            if is_paced {
                return Reissue::deferred(&mut self.inner, Kept(Some(Request::once(first))), spare);
            }
            Reissue::new(self.inner.call(first), spare)
        });
        RetryFuture { call }
    }
}

pin_project_lite::pin_project! {
    /// The future of [`RetryService`]. Dropping it drops the attempt under way.
    pub struct RetryFuture<R, S: Service<R>, T: Timer, K = ()> {
        #[pin]
        call: LayerCall<Arc<Retrier<T, S::Error>>, Reissue<S, Kept<R>, S::Future>, K>,
    }
}

impl<R, S, T, K> Future for RetryFuture<R, S, T, K>
where
    S: Service<R, Error: FromInterrupted> + Clone,
    T: Timer,
    K: Classifier<S::Response, S::Error>,
{
    type Output = Result<S::Response, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().call.poll(cx)
    }
}

impl<R, S: Service<R>, T: Timer, K> fmt::Debug for RetryFuture<R, S, T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.call.fmt(f)
    }
}

/// A request to send. It is `None` once the only copy has gone.
struct Kept<R>(Option<Request<R>>);

impl<R, S: Service<R>> Resend<S> for Kept<R> {
    type Request = R;
    type Future = S::Future;
    type Response = S::Response;
    type Error = S::Error;

    fn send(&mut self, service: &mut S) -> Result<S::Future, S::Error> {
        let (copy, kept) = self.0.take().expect("a request that is sent again is kept").split();
        self.0 = kept;
        Ok(service.call(copy))
    }

    fn convert(error: S::Error) -> S::Error {
        error
    }
}
