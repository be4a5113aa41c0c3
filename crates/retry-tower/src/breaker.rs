use std::sync::Arc;
use std::task::{Context, Poll};

use retry_core::driver::{ClassifyOk, FromInterrupted, Guarded, Hooks};
use retry_core::{Breaker, Failure, Retrier, Timer};
use tower_layer::Layer;
use tower_service::Service;

/// Wraps services in [`BreakerService`]. They all share the breaker. Put it outside the retry layer.
///
/// ```
/// use retry_tokio::{Breaker, Policy, retrier};
/// use retry_tower::{BreakerLayer, HttpRetryLayer, Rules};
///
/// let (retrier, rules) = (retrier(Policy::new()), Rules::standard());
/// let stack = tower::ServiceBuilder::new()
///     .layer(BreakerLayer::new(Breaker::new(), retrier.clone()).http(rules.clone()))
///     .layer(HttpRetryLayer::new(retrier, rules));
/// ```
#[derive(Debug)]
pub struct BreakerLayer<T, E, H = ()> {
    guard: Shared<T, E>,
    hooks: H,
}

type Shared<T, E> = Arc<(Arc<Breaker>, Retrier<T, E>)>;

impl<T: Timer, E> BreakerLayer<T, E> {
    /// The retrier lends its clock, its classifier and its observers, so pass a clone of the one
    /// that the retry layer has.
    pub fn new(breaker: impl Into<Arc<Breaker>>, retrier: Retrier<T, E>) -> Self {
        Self { guard: Arc::new((breaker.into(), retrier)), hooks: () }
    }

    /// Counts a response as a failure if `classifier` returns one.
    pub fn classify_ok<R, F>(self, classifier: F) -> BreakerLayer<T, E, ClassifyOk<F>>
    where
        F: FnMut(&R) -> Option<Failure> + Clone,
    {
        self.hook(ClassifyOk(classifier))
    }

    pub(crate) fn hook<H>(self, hooks: H) -> BreakerLayer<T, E, H> {
        BreakerLayer { guard: self.guard, hooks }
    }
}

impl<T, E, H: Clone> Clone for BreakerLayer<T, E, H> {
    fn clone(&self) -> Self {
        Self { guard: self.guard.clone(), hooks: self.hooks.clone() }
    }
}

impl<S, T, E, H: Clone> Layer<S> for BreakerLayer<T, E, H> {
    type Service = BreakerService<S, T, E, H>;

    fn layer(&self, inner: S) -> Self::Service {
        BreakerService { inner, layer: self.clone() }
    }
}

/// Rejects calls while its breaker is open, with an `Interrupted` whose hint says when to try again.
#[derive(Debug)]
pub struct BreakerService<S, T, E, H = ()> {
    inner: S,
    layer: BreakerLayer<T, E, H>,
}

impl<S: Clone, T, E, H: Clone> Clone for BreakerService<S, T, E, H> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

/// The future of [`BreakerService`]. Dropping it counts nothing, and frees a probe's slot.
pub type BreakerFuture<F, T, E, H = ()> = Guarded<Shared<T, E>, H, F>;

impl<R, S, T, H> Service<R> for BreakerService<S, T, S::Error, H>
where
    S: Service<R, Error: FromInterrupted>,
    T: Timer,
    H: Hooks<S::Response, S::Error> + Clone,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BreakerFuture<S::Future, T, S::Error, H>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: R) -> Self::Future {
        let BreakerLayer { guard, hooks } = self.layer.clone();
        Guarded::new(guard, hooks, || self.inner.call(request))
    }
}
