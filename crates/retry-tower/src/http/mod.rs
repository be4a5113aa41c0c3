//! The layer for `http::Request`.

mod mode;
mod replay;
mod tape;

use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response, StatusCode};
use retry_core::integration::{Classifier, Running};
use retry_core::{Call, Failure, Retrier, StopReason, Timer};
use retry_http::integration::{HttpConfig, HttpRetrier, RequestFacts, unproven};
use retry_http::{BodyLimits, Eligibility, Rules, classify_error};
use tower_layer::Layer;
use tower_service::Service;

pub use mode::{Buffered, ResponseMode, Streamed, Truncated};
pub use replay::{Replay, ReplayBody};

use crate::breaker::BreakerLayer;
use crate::reissue::{Reissue, Resend};

type BoxError = Box<dyn Error + Send + Sync>;

/// Retries HTTP requests by a set of [`Rules`], with a budget for each origin.
///
/// A request's extensions can hold a [`Mark`](crate::Mark), and a `Policy` of its own. The last
/// response comes back as it was, and the last error boxed. Put a layer that follows redirects
/// outside this one, so that "never sent" speaks of the whole request.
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
        let (mark, policy) =
            (request.extensions().get().copied(), request.extensions().get().copied());
        let facts = RequestFacts::new(&shared.rules, &method, request.headers_mut(), origin, mark);
        let kept = match facts.eligibility {
            Eligibility::Never => Err(StopReason::NotIdempotent),
            eligibility => copy(&request)
                .map(|request| Kept { request, eligibility, mode })
                .ok_or(StopReason::NotReplayable),
        };
        let first = mode.read(self.inner.call(request));
        let operation = Reissue::new(first, kept.map(|kept| (self.inner.clone(), kept)));
        HttpRetryFuture {
            call: Call::new(HttpConfig::new(shared, describe, facts, policy), operation),
        }
    }
}

fn describe<B>(
    rules: &Rules,
    outcome: &Result<Response<B>, BoxError>,
) -> Option<(Failure, Option<StatusCode>)> {
    match outcome {
        Ok(response) => {
            let status = response.status();
            Some((rules.classify_status(status, response.headers())?, Some(status)))
        }
        Err(error) => Some((classify(error), None)),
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
        unproven(classify_error(&**error))
    }
}

#[cfg(not(feature = "hyper"))]
fn classify(error: &BoxError) -> Failure {
    unproven(classify_error(&**error))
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
        describe(&self.0, outcome).map(|(failure, _)| failure)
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
    request: Request<B>,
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
        let copy = copy(&self.request).ok_or("the request body can no longer be replayed")?;
        Ok(self.mode.read(service.call(copy)))
    }

    fn convert(error: S::Error) -> BoxError {
        error.into()
    }

    fn can_retry(&self, failure: &Failure) -> Result<(), StopReason> {
        self.eligibility.can_retry(failure)?;
        self.request.body().replay().map(drop).ok_or(StopReason::NotReplayable)
    }

    fn on_timeout(attempt: Pin<&mut M::Future>) -> Option<Result<Self::Response, BoxError>> {
        M::on_timeout(attempt).map(Ok)
    }

    fn on_wait(&mut self) {
        self.request.body_mut().supersede();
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
