//! The layer for `http::Request`.

mod mode;
mod replay;
mod tape;

use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use retry_core::integration::{Classifier, Config, Running};
use retry_core::{Call, Failure, Retrier, StopReason, Timer};
use retry_http::integration::{HttpConfig, HttpRetrier, RequestFacts};
use retry_http::{BodyLimits, Eligibility, Outcome, Rules, classify_error};
use tower_layer::Layer;
use tower_service::Service;

use mode::Read;
pub use mode::{Buffered, ResponseMode, Streamed, Truncated};
pub use replay::{Replay, ReplayBody};

use crate::breaker::BreakerLayer;
use crate::reissue::{Reissue, Resend};

type BoxError = Box<dyn Error + Send + Sync>;

/// Retries HTTP requests by a set of [`Rules`], with a budget for each origin.
///
/// A request's extensions can hold a [`Mark`](crate::Mark), a [`PaceKey`](crate::PaceKey), and a
/// `Policy` of its own. The last response comes back as it was, and the last error boxed. Put a layer that follows redirects
/// outside this one, so that "never sent" or "not processed" speaks of the whole request.
///
/// ```
/// use http_body_util::Full;
/// use hyper_util::client::legacy::Client;
/// use hyper_util::rt::TokioExecutor;
/// use retry_tokio::{Policy, retrier, secs};
/// use retry_tower::{HttpRetryLayer, Rules};
///
/// let retrier = retrier(Policy::new().attempt_timeout(secs(10)));
/// let client = tower::ServiceBuilder::new()
///     .layer(HttpRetryLayer::new(retrier, Rules::standard()))
///     .service(Client::builder(TokioExecutor::new()).build_http::<Full<bytes::Bytes>>());
/// ```
#[derive(Debug)]
pub struct HttpRetryLayer<T, M = Streamed> {
    shared: Arc<HttpRetrier<T, BoxError>>,
    mode: M,
}

impl<T: Timer> HttpRetryLayer<T> {
    /// The retrier supplies the policy, the timer, and the settings of each origin's budget.
    pub fn new(retrier: Retrier<T, BoxError>, rules: Rules) -> Self {
        Self { shared: Arc::new(HttpRetrier::new(retrier, rules)), mode: Streamed }
    }

    /// Reads each response's body inside its attempt, so that the timeout covers the body and a
    /// cut one is retried.
    pub fn buffered(self, limits: BodyLimits) -> HttpRetryLayer<T, Buffered> {
        HttpRetryLayer { shared: self.shared, mode: Buffered(limits) }
    }
}

impl<T: Timer + Clone, M> HttpRetryLayer<T, M> {
    /// Revises the rules' verdict on each [`Outcome`]. `None` is a success.
    ///
    /// It cannot make an unmarked mutation repeatable: `not_applied` holds only if the rules'
    /// verdict has it too. For an error, `None` only means that it is not retried.
    #[must_use]
    pub fn classify(
        mut self,
        classifier: impl Fn(&Outcome<'_>, Option<Failure>) -> Option<Failure> + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.shared).classifier = Some(Arc::new(classifier));
        self
    }
}

impl<T, M: Copy> Clone for HttpRetryLayer<T, M> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), mode: self.mode }
    }
}

impl<S, T, M: Copy> Layer<S> for HttpRetryLayer<T, M> {
    type Service = HttpRetryService<S, T, M>;

    fn layer(&self, inner: S) -> Self::Service {
        HttpRetryService { inner, layer: self.clone() }
    }
}

/// The service that [`HttpRetryLayer`] makes.
#[derive(Debug)]
pub struct HttpRetryService<S, T, M = Streamed> {
    inner: S,
    layer: HttpRetryLayer<T, M>,
}

impl<S: Clone, T, M: Copy> Clone for HttpRetryService<S, T, M> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

impl<B, S, T, M> Service<Request<B>> for HttpRetryService<S, T, M>
where
    B: ReplayBody,
    S: Service<Request<B>, Error: Into<BoxError>> + Clone,
    T: Timer + 'static,
    M: ResponseMode<S::Future>,
{
    type Response = Response<M::Body>;
    type Error = BoxError;
    type Future = HttpRetryFuture<B, S, T, M>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    #[inline]
    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let HttpRetryLayer { shared, mode } = self.layer.clone();
        let (method, origin) = (request.method().clone(), request.uri().into());
        let own = request.extensions();
        let (mark, key, policy) = (own.get().copied(), own.get().copied(), own.get().copied());
        let facts =
            RequestFacts::new(&shared.rules, &method, request.headers_mut(), origin, mark, key);
        let eligibility = facts.eligibility;
        let kept = match eligibility {
            Eligibility::Never => Err(StopReason::NotIdempotent),
            _ => copy(&request).ok_or(StopReason::NotReplayable),
        };
        let keep = |request, is_last| Kept { request: Some(request), is_last, eligibility, mode };
        let spare = kept.map(|kept| (self.inner.clone(), keep(kept, false)));
        let mut config = HttpConfig::new(shared, describe, facts, policy);
        let operation = if config.ticket().is_some() {
            Reissue::deferred(&mut self.inner, keep(request, true), spare)
        } else {
            Reissue::new(mode.read(self.inner.call(request)), spare)
        };
        HttpRetryFuture { call: Call::new(config, operation) }
    }
}

fn describe<'a, B>(
    rules: &Rules,
    outcome: &'a Result<Response<B>, BoxError>,
) -> (Option<Failure>, Outcome<'a>) {
    match outcome {
        Ok(response) => {
            let (status, headers) = (response.status(), response.headers());
            let mut head = Outcome::head(status, headers);
            head.body = response.extensions().get().map(|Read(body)| &body[..]);
            (rules.classify_status(status, headers), head)
        }
        Err(error) => (Some(classify(error)), Outcome::error(&**error)),
    }
}

/// Only an error straight from hyper proves that the request was never sent. A wrapped one may
/// come from another request, which a layer inside ours made.
#[cfg(feature = "hyper")]
fn classify(error: &BoxError) -> Failure {
    if error.is::<tower::timeout::error::Elapsed>() {
        Failure::timeout()
    } else if error.is::<hyper_util::client::legacy::Error>() || error.is::<hyper::Error>() {
        classify_error(&**error)
    } else {
        classify_error(&**error).maybe_applied()
    }
}

#[cfg(not(feature = "hyper"))]
fn classify(error: &BoxError) -> Failure {
    classify_error(&**error).maybe_applied()
}

impl<T: Timer> BreakerLayer<T, BoxError> {
    /// Classifies responses and errors as [`HttpRetryLayer`] does, so that a 5xx counts as a
    /// failure and a 4xx or an abort does not. The retrier's classifier, if any, has the last word on errors.
    pub fn http(self, rules: Rules) -> BreakerLayer<T, BoxError, ByRules> {
        BreakerLayer(self.0.classifier(ByRules(Arc::new(rules))))
    }
}

/// From [`BreakerLayer::http`].
#[derive(Clone, Debug)]
pub struct ByRules(Arc<Rules>);

impl<B> Classifier<Response<B>, BoxError> for ByRules {
    fn classify(
        &mut self,
        outcome: &Result<Response<B>, BoxError>,
        _: Option<Failure>,
    ) -> Option<Failure> {
        describe(&self.0, outcome).0
    }
}

#[inline]
fn copy<B: ReplayBody>(request: &Request<B>) -> Option<Request<B>> {
    let mut copy = Request::new(request.body().replay()?);
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.version_mut() = request.version();
    *copy.headers_mut() = request.headers().clone();
    *copy.extensions_mut() = request.extensions().clone();
    Some(copy)
}

struct Kept<B, M> {
    request: Option<Request<B>>,
    /// It is sent itself, and not a copy.
    is_last: bool,
    eligibility: Eligibility,
    mode: M,
}

impl<B, S, M> Resend<S> for Kept<B, M>
where
    B: ReplayBody,
    S: Service<Request<B>, Error: Into<BoxError>>,
    M: ResponseMode<S::Future>,
{
    type Request = Request<B>;
    type Future = M::Future;
    type Response = Response<M::Body>;
    type Error = BoxError;

    fn send(&mut self, service: &mut S) -> Result<M::Future, BoxError> {
        // Only a body that outgrew its limit in the instant before it was superseded fails here.
        let copy =
            if self.is_last { self.request.take() } else { self.request.as_ref().and_then(copy) };
        let copy = copy.ok_or("the request body can no longer be replayed")?;
        Ok(self.mode.read(service.call(copy)))
    }

    fn convert(error: S::Error) -> BoxError {
        error.into()
    }

    fn can_retry(&self, failure: &Failure) -> Result<(), StopReason> {
        self.eligibility.can_retry(failure)?;
        self.request
            .as_ref()
            .and_then(|kept| kept.body().replay())
            .map(drop)
            .ok_or(StopReason::NotReplayable)
    }

    fn on_timeout(attempt: Pin<&mut M::Future>) -> Option<Result<Self::Response, BoxError>> {
        M::on_timeout(attempt).map(Ok)
    }

    fn on_wait(&mut self) {
        if let Some(request) = &mut self.request {
            request.body_mut().supersede();
        }
    }
}

type Inner<B, S, T, M, Fut = <S as Service<Request<B>>>::Future> = Call<
    HttpConfig<Arc<HttpRetrier<T, BoxError>>, Response<<M as ResponseMode<Fut>>::Body>, BoxError>,
    Running<Reissue<S, Kept<B, M>, <M as ResponseMode<Fut>>::Future>, <T as Timer>::Sleep>,
>;

pin_project_lite::pin_project! {
    /// The future of [`HttpRetryService`]. Dropping it drops the attempt under way.
    pub struct HttpRetryFuture<B, S: Service<Request<B>>, T: Timer, M: ResponseMode<S::Future> = Streamed> {
        #[pin]
        call: Inner<B, S, T, M>,
    }
}

impl<B, S, T, M> Future for HttpRetryFuture<B, S, T, M>
where
    B: ReplayBody,
    S: Service<Request<B>, Error: Into<BoxError>> + Clone,
    T: Timer + 'static,
    M: ResponseMode<S::Future>,
{
    type Output = Result<Response<M::Body>, BoxError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().call.poll(cx)
    }
}

impl<B, S: Service<Request<B>>, T: Timer, M: ResponseMode<S::Future>> fmt::Debug
    for HttpRetryFuture<B, S, T, M>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.call.fmt(f)
    }
}
