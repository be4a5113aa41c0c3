use super::{Layer, Request, Service};
use crate::call::Call;
use crate::call::future::{Running, SleepOf};
use crate::call::operation::Single;
use crate::call::result::FromInterrupted;
use crate::classifier::{Classifier, ClassifyOk};
use crate::failure::Failure;
use crate::report::StopReason;
use crate::retrier::config::{AsRetrier, RetrierConfig};
use crate::timer::Timer;

/// Wraps services in [`RetryService`]. They all share the retrier's budget.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct RetryLayer<R, K = ()> {
    retrier: R,
    classifier: K,
}

impl<R: AsRetrier + Clone> RetryLayer<R> {
    /// Takes a retrier, or without `std` a reference to one.
    pub const fn new(retrier: R) -> Self {
        Self { retrier, classifier: () }
    }

    /// Counts a response as a failure if `classifier` returns one. The last comes back as `Ok`.
    pub fn classify_ok<T, F>(self, classifier: F) -> RetryLayer<R, ClassifyOk<F>>
    where
        F: FnMut(&T) -> Option<Failure> + Clone,
    {
        RetryLayer { retrier: self.retrier, classifier: ClassifyOk(classifier) }
    }
}

/// The call that a [`RetryLayer`] makes of a front end's operation.
pub type LayerCall<R, Op, K> =
    Call<RetrierConfig<R>, Running<Op, SleepOf<RetrierConfig<R>>>, ((), K)>;

impl<R: AsRetrier + Clone, K: Clone> RetryLayer<R, K> {
    /// A call that owns what it needs of this layer, as tower's futures must. `operation` is told
    /// whether its first attempt may have to wait for a turn.
    #[cfg(feature = "std")]
    #[doc(hidden)]
    #[inline]
    pub fn call<Q, Op: crate::call::operation::Operation>(
        &self,
        request: Request<Q>,
        operation: impl FnOnce(Request<Q>, bool) -> Op,
    ) -> LayerCall<R, Op, K> {
        use crate::call::config::Config;
        let mut config = request.config(self.retrier.clone());
        let operation = operation(request, config.ticket().is_some());
        Call::new(config, operation).classifier(self.classifier.clone())
    }
}

impl<S, R: Clone, K: Clone> Layer<S> for RetryLayer<R, K> {
    type Service = RetryService<S, R, K>;

    fn layer(&self, inner: S) -> Self::Service {
        RetryService { inner, layer: self.clone() }
    }
}

/// Sends a [`Request::retryable`] again when it fails, and a [`Request::once`] once.
///
/// Every attempt goes through the whole inner service, so the layers inside this one run again.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct RetryService<S, R, K = ()> {
    inner: S,
    layer: RetryLayer<R, K>,
}

impl<Q, S, R, K> Service<Request<Q>> for RetryService<S, R, K>
where
    S: Service<Q, Error: FromInterrupted>,
    R: AsRetrier<Clock: Timer, Error = S::Error>,
    K: Classifier<S::Response, S::Error> + Clone,
{
    type Response = S::Response;
    type Error = S::Error;

    async fn call(&mut self, mut request: Request<Q>) -> Result<S::Response, S::Error> {
        let config = request.config(&self.layer.retrier);
        let mut call = Call::manual(config).classifier(self.layer.classifier.clone());
        loop {
            let (sent, kept) = request.split();
            let can_retry = if kept.is_some() { Ok(()) } else { Err(StopReason::NotIdempotent) };
            let attempt = Single::new(async { self.inner.call(sent).await }, move |_| can_retry);
            match (call.round(attempt).await, kept) {
                (Some(result), _) => return result,
                (None, Some(kept)) => request = kept,
                (None, None) => unreachable!("a request that is sent once has no wait"),
            }
        }
    }
}
