//! The core's [`retry_core::BreakerLayer`], behind tower's traits.

use std::sync::Arc;
use std::task::{Context, Poll};

use retry_core::integration::{Classifier, ClassifyOk, FromInterrupted, Guarded};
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
pub struct BreakerLayer<T, E, K = ()>(
    pub(crate) retry_core::BreakerLayer<Arc<Breaker>, Arc<Retrier<T, E>>, K>,
);

impl<T: Timer, E> BreakerLayer<T, E> {
    /// The retrier lends its clock, its classifier and its observers, so pass a clone of the one
    /// that the retry layer has.
    pub fn new(breaker: impl Into<Arc<Breaker>>, retrier: Retrier<T, E>) -> Self {
        Self(retry_core::BreakerLayer::new(breaker.into(), Arc::new(retrier)))
    }

    /// Counts a response as a failure if `classifier` returns one.
    pub fn classify_ok<R, F>(self, classifier: F) -> BreakerLayer<T, E, ClassifyOk<F>>
    where
        F: FnMut(&R) -> Option<Failure> + Clone,
    {
        BreakerLayer(self.0.classify_ok(classifier))
    }
}

impl<T, E, K: Clone> Clone for BreakerLayer<T, E, K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S, T, E, K: Clone> Layer<S> for BreakerLayer<T, E, K> {
    type Service = BreakerService<S, T, E, K>;

    fn layer(&self, inner: S) -> Self::Service {
        BreakerService { inner, layer: self.clone() }
    }
}

/// Rejects calls while its breaker is open, with an `Interrupted` whose hint says when to try again.
#[derive(Debug)]
pub struct BreakerService<S, T, E, K = ()> {
    inner: S,
    layer: BreakerLayer<T, E, K>,
}

impl<S: Clone, T, E, K: Clone> Clone for BreakerService<S, T, E, K> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

/// The future of [`BreakerService`]. Dropping it counts nothing, and frees a probe's slot.
pub type BreakerFuture<F, T, E, K = ()> = Guarded<Arc<Breaker>, Arc<Retrier<T, E>>, K, F>;

impl<R, S, T, K> Service<R> for BreakerService<S, T, S::Error, K>
where
    S: Service<R, Error: FromInterrupted>,
    T: Timer,
    K: Classifier<S::Response, S::Error> + Clone,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BreakerFuture<S::Future, T, S::Error, K>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: R) -> Self::Future {
        self.layer.0.guard(|| self.inner.call(request))
    }
}
