use super::{Layer, Service};
use crate::call::Call;
use crate::decide::failure::Failure;
use crate::driver::{ClassifyOk, FromInterrupted, Hooks, Manual, Overridden, Terms, Veto};
use crate::request::Request;
use crate::retrier::Held;
use crate::timer::Timer;

/// Wraps services in [`RetryService`]. They all share the retrier's budget.
#[derive(Clone, Debug)]
pub struct RetryLayer<R, H = ()> {
    retrier: R,
    hooks: H,
}

impl<R: Held + Clone> RetryLayer<R> {
    /// Takes a retrier, or without `std` a reference to one.
    pub const fn new(retrier: R) -> Self {
        Self { retrier, hooks: () }
    }

    /// Counts a response as a failure if `classifier` returns one. The last comes back as `Ok`.
    pub fn classify_ok<T, F>(self, classifier: F) -> RetryLayer<R, ClassifyOk<F>>
    where
        F: FnMut(&T) -> Option<Failure> + Clone,
    {
        RetryLayer { retrier: self.retrier, hooks: ClassifyOk(classifier) }
    }
}

impl<S, R: Clone, H: Clone> Layer<S> for RetryLayer<R, H> {
    type Service = RetryService<S, R, H>;

    fn layer(&self, inner: S) -> Self::Service {
        RetryService { inner, layer: self.clone() }
    }
}

/// Sends a [`Request::retryable`] again when it fails, and a [`Request::once`] once.
///
/// Every attempt goes through the whole inner service, so the layers inside this one run again.
#[derive(Clone, Debug)]
pub struct RetryService<S, R, H = ()> {
    inner: S,
    layer: RetryLayer<R, H>,
}

impl<Q, S, R, H> Service<Request<Q>> for RetryService<S, R, H>
where
    S: Service<Q, Error: FromInterrupted>,
    R: Held<Timer: Timer, Error = S::Error>,
    H: Hooks<S::Response, S::Error> + Clone,
{
    type Response = S::Response;
    type Error = S::Error;

    async fn call(&mut self, mut request: Request<Q>) -> Result<S::Response, S::Error> {
        let settings = self.layer.retrier.retrier();
        let settings = Overridden { policy: request.policy(Terms::policy(settings)), settings };
        let call = Call::<_, Manual<S::Response, S::Error>>::manual(settings);
        let mut call = call.hook((self.layer.hooks.clone(), Veto(request.veto())));
        loop {
            let (sent, kept) = request.issue();
            match (call.attempt(self.inner.call(sent)).await, kept) {
                (Some(result), _) => return result,
                (None, Some(kept)) => request = kept,
                (None, None) => unreachable!("a vetoed call does not wait"),
            }
        }
    }
}
