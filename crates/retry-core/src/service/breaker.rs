use core::ops::Deref;

use super::{Layer, Service};
use crate::decide::breaker::Breaker;
use crate::decide::failure::Failure;
use crate::driver::{ClassifyOk, FromInterrupted, Guarded, Hooks};
use crate::retrier::Held;

/// Wraps services in [`BreakerService`]. They all share the breaker. Put it outside the retry layer.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct BreakerLayer<B, R, H = ()> {
    breaker: B,
    retrier: R,
    hooks: H,
}

impl<B: Deref<Target = Breaker> + Clone, R: Held + Clone> BreakerLayer<B, R> {
    /// Takes a reference or an `Arc` to the breaker. The retrier lends its clock, its classifier
    /// and its observers, so pass the one that the retry layer has.
    pub const fn new(breaker: B, retrier: R) -> Self {
        Self { breaker, retrier, hooks: () }
    }

    /// Counts a response as a failure if `classifier` returns one.
    pub fn classify_ok<T, F>(self, classifier: F) -> BreakerLayer<B, R, ClassifyOk<F>>
    where
        F: FnMut(&T) -> Option<Failure> + Clone,
    {
        BreakerLayer { breaker: self.breaker, retrier: self.retrier, hooks: ClassifyOk(classifier) }
    }
}

impl<S, B: Clone, R: Clone, H: Clone> Layer<S> for BreakerLayer<B, R, H> {
    type Service = BreakerService<S, B, R, H>;

    fn layer(&self, inner: S) -> Self::Service {
        BreakerService { inner, layer: self.clone() }
    }
}

/// Rejects calls while its breaker is open, with an [`Interrupted`](crate::Interrupted) whose hint
/// says when to try again.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct BreakerService<S, B, R, H = ()> {
    inner: S,
    layer: BreakerLayer<B, R, H>,
}

impl<Q, S, B, R, H> Service<Q> for BreakerService<S, B, R, H>
where
    S: Service<Q, Error: FromInterrupted>,
    B: Deref<Target = Breaker>,
    R: Held<Error = S::Error>,
    H: Hooks<S::Response, S::Error> + Clone,
{
    type Response = S::Response;
    type Error = S::Error;

    async fn call(&mut self, request: Q) -> Result<S::Response, S::Error> {
        let (BreakerLayer { breaker, retrier, hooks }, inner) = (&self.layer, &mut self.inner);
        Guarded::new((&**breaker, retrier.retrier()), hooks.clone(), move || inner.call(request))
            .await
    }
}
