use core::ops::Deref;

use super::guarded::Guarded;
use super::{Layer, Service};
use crate::breaker::Breaker;
use crate::call::result::FromInterrupted;
use crate::classifier::{Classifier, ClassifyOk};
use crate::failure::Failure;
use crate::retrier::config::AsRetrier;

/// Wraps services in [`BreakerService`]. They all share the breaker. Put it outside the retry layer.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct BreakerLayer<B, R, K = ()> {
    breaker: B,
    retrier: R,
    classifier: K,
}

impl<B: Deref<Target = Breaker> + Clone, R: AsRetrier + Clone> BreakerLayer<B, R> {
    /// Takes a reference or an `Arc` to the breaker. The retrier lends its clock, its classifier
    /// and its observers, so pass the one that the retry layer has.
    pub const fn new(breaker: B, retrier: R) -> Self {
        Self { breaker, retrier, classifier: () }
    }

    /// Counts a response as a failure if `classifier` returns one.
    pub fn classify_ok<T, F>(self, classifier: F) -> BreakerLayer<B, R, ClassifyOk<F>>
    where
        F: FnMut(&T) -> Option<Failure> + Clone,
    {
        self.classifier(ClassifyOk(classifier))
    }

    /// Sets a classifier that comes before the retrier's.
    #[doc(hidden)]
    pub fn classifier<K>(self, classifier: K) -> BreakerLayer<B, R, K> {
        BreakerLayer { breaker: self.breaker, retrier: self.retrier, classifier }
    }
}

impl<B: Deref<Target = Breaker> + Clone, R: AsRetrier + Clone, K: Clone> BreakerLayer<B, R, K> {
    /// Calls `start` if the breaker admits the call. The future owns what it needs of this layer,
    /// as tower's futures must.
    #[doc(hidden)]
    pub fn guard<Fut>(&self, start: impl FnOnce() -> Fut) -> Guarded<B, R, K, Fut>
    where
        R::Error: FromInterrupted,
    {
        Guarded::new(
            self.breaker.clone(),
            self.retrier.clone(),
            self.classifier.clone(),
            Into::into,
            start,
        )
    }
}

impl<S, B: Clone, R: Clone, K: Clone> Layer<S> for BreakerLayer<B, R, K> {
    type Service = BreakerService<S, B, R, K>;

    fn layer(&self, inner: S) -> Self::Service {
        BreakerService { inner, layer: self.clone() }
    }
}

/// Rejects calls while its breaker is open, with an [`Interrupted`](crate::Interrupted) whose hint
/// says when to try again.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct BreakerService<S, B, R, K = ()> {
    inner: S,
    layer: BreakerLayer<B, R, K>,
}

impl<Q, S, B, R, K> Service<Q> for BreakerService<S, B, R, K>
where
    S: Service<Q, Error: FromInterrupted>,
    B: Deref<Target = Breaker>,
    R: AsRetrier<Error = S::Error>,
    K: Classifier<S::Response, S::Error> + Clone,
{
    type Response = S::Response;
    type Error = S::Error;

    async fn call(&mut self, request: Q) -> Result<S::Response, S::Error> {
        let (BreakerLayer { breaker, retrier, classifier }, inner) = (&self.layer, &mut self.inner);
        Guarded::new(&**breaker, retrier, classifier.clone(), Into::into, move || {
            inner.call(request)
        })
        .await
    }
}
