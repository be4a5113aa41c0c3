//! The layer for any request type.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use retry_core::driver::{ClassifyOk, FromInterrupted, Hooks, Overridden, Running, Terms};
use retry_core::{Call, Failure, Request, Retrier, StopReason, Timer};
use tower_layer::Layer;
use tower_service::Service;

use crate::reissue::{Reissue, Resend, Salvage};

/// Wraps services in [`RetryService`]. They all share the retrier's budget.
#[derive(Debug)]
pub struct RetryLayer<T, E, H = ()> {
    retrier: Arc<Retrier<T, E>>,
    hooks: H,
}

impl<T: Timer, E> RetryLayer<T, E> {
    /// The retrier supplies the policy, the timer, the budget, and the classifier of errors.
    pub fn new(retrier: Retrier<T, E>) -> Self {
        Self { retrier: Arc::new(retrier), hooks: () }
    }

    /// Counts a response as a failure if `classifier` returns one. The last comes back as `Ok`.
    pub fn classify_ok<R, F>(self, classifier: F) -> RetryLayer<T, E, ClassifyOk<F>>
    where
        F: FnMut(&R) -> Option<Failure> + Clone,
    {
        RetryLayer { retrier: self.retrier, hooks: ClassifyOk(classifier) }
    }
}

impl<T, E, H: Clone> Clone for RetryLayer<T, E, H> {
    fn clone(&self) -> Self {
        Self { retrier: self.retrier.clone(), hooks: self.hooks.clone() }
    }
}

impl<S, T, E, H: Clone> Layer<S> for RetryLayer<T, E, H> {
    type Service = RetryService<S, T, E, H>;

    fn layer(&self, inner: S) -> Self::Service {
        RetryService { inner, layer: self.clone() }
    }
}

/// Sends a [`Request::retryable`] again when it fails, and a [`Request::once`] once.
///
/// The error type stays the inner service's, so it needs `From<Interrupted>`, as `BoxError` has.
#[derive(Debug)]
pub struct RetryService<S, T, E, H = ()> {
    inner: S,
    layer: RetryLayer<T, E, H>,
}

impl<S: Clone, T, E, H: Clone> Clone for RetryService<S, T, E, H> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

impl<R, S, T, H> Service<Request<R>> for RetryService<S, T, S::Error, H>
where
    S: Service<R, Error: FromInterrupted> + Clone,
    T: Timer,
    H: Hooks<S::Response, S::Error> + Clone,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = RetryFuture<R, S, T, H>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<R>) -> Self::Future {
        let RetryLayer { retrier, hooks } = self.layer.clone();
        let policy = request.policy(Terms::policy(&retrier));
        let (first, kept) = match request.copy() {
            Some(copy) => (copy, Some(request)),
            None => (request.into_inner(), None),
        };
        let first = Plain { future: self.inner.call(first) };
        let spare = kept.map(|kept| (self.inner.clone(), Kept(kept)));
        let operation = Reissue::new(first, spare, StopReason::NotIdempotent);
        RetryFuture {
            call: Call::new(Overridden { settings: retrier, policy }, operation).hook(hooks),
        }
    }
}

type Inner<R, S, T, H> = Call<
    Overridden<Arc<Retrier<T, <S as Service<R>>::Error>>>,
    Running<Reissue<S, Kept<R>, Plain<<S as Service<R>>::Future>>, <T as Timer>::Sleep>,
    ((), H),
>;

pin_project! {
    /// The future of [`RetryService`]. Dropping it drops the attempt under way.
    pub struct RetryFuture<R, S: Service<R>, T: Timer, H = ()> {
        #[pin]
        call: Inner<R, S, T, H>,
    }
}

impl<R, S, T, H> Future for RetryFuture<R, S, T, H>
where
    S: Service<R, Error: FromInterrupted> + Clone,
    T: Timer,
    H: Hooks<S::Response, S::Error>,
{
    type Output = Result<S::Response, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().call.poll(cx)
    }
}

impl<R, S: Service<R>, T: Timer, H> fmt::Debug for RetryFuture<R, S, T, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.call.fmt(f)
    }
}

struct Kept<R>(Request<R>);

impl<R, S: Service<R>> Resend<S> for Kept<R> {
    type Request = R;
    type Future = Plain<S::Future>;
    type Response = S::Response;
    type Error = S::Error;

    fn send(&mut self, service: &mut S) -> Result<Self::Future, S::Error> {
        let copy = self.0.copy().expect("only a retryable request is kept");
        Ok(Plain { future: service.call(copy) })
    }

    fn convert(error: S::Error) -> S::Error {
        error
    }
}

pin_project! {
    struct Plain<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Plain<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.project().future.poll(cx)
    }
}

impl<F: Future> Salvage for Plain<F> {}
