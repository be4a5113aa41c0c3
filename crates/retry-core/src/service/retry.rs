use super::{Layer, Service};
use crate::call::Call;
use crate::decide::failure::Failure;
use crate::driver::{ClassifyOk, FromInterrupted, Hooks, Manual, Overridden, Terms, Veto};
use crate::request::Request;
use crate::retrier::Held;
use crate::timer::Timer;

/// Wraps services in [`RetryService`]. They all share the retrier's budget.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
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
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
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

    #[inline]
    fn call(&mut self, request: Request<Q>) -> impl Future<Output = Result<S::Response, S::Error>> {
        let (veto, mut request) = (request.veto(), Some(request));
        // Not an `async fn`, which would move the request a second time.
        async move {
            let settings = self.layer.retrier.retrier();
            let policy =
                request.as_ref().and_then(|request| request.policy(Terms::policy(settings)));
            let call =
                Call::<_, Manual<S::Response, S::Error>>::manual(Overridden { settings, policy });
            let mut call = call.hook((self.layer.hooks.clone(), Veto(veto)));
            loop {
                let copy = request.as_ref().and_then(Request::copy);
                let Some(sent) = copy.or_else(|| request.take().map(Request::into_inner)) else {
                    unreachable!("a vetoed call does not wait");
                };
                if let Some(result) = call.attempt(self.inner.call(sent)).await {
                    return result;
                }
            }
        }
    }
}
