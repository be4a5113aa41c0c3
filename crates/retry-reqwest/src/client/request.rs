use std::fmt;
use std::future::{Pending, pending};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryFutureExt;
use http::{HeaderName, HeaderValue};
use reqwest::{Body, RequestBuilder};
use retry_core::{Attempt, Call, Policy, Retrying};
use retry_http::{Mark, PaceKey};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Inner;
use super::decode::{self, Decode};
use super::exchange::Exchange;
use super::sender::Sender;
use super::target::Target;
use crate::error::{ApiError, BoxError};
use crate::platform::{MaybeSend, OnRetry, Rebuild};
use crate::transport::request_facts;

/// A request being built. [`json`](Self::json), [`text`](Self::text), [`bytes`](Self::bytes) and
/// [`response`](Self::response) send it, and differ only in how they decode a success.
#[must_use = "a request does nothing until you call `json`, `text`, `bytes` or `response`"]
pub struct ApiRequest<'a, C = Pending<()>> {
    client: Arc<Inner>,
    builder: Result<RequestBuilder, ApiError>,
    options: Options<'a>,
    cancel: C,
}

#[derive(Default)]
struct Options<'a> {
    mark: Option<Mark>,
    policy: Option<Policy>,
    pace_key: Option<PaceKey>,
    idle_timeout: Option<Duration>,
    rebuild: Option<Rebuild<'a>>,
    on_retry: Option<OnRetry<'a>>,
}

impl<'a> ApiRequest<'a> {
    pub(super) fn new(client: Arc<Inner>, builder: Result<RequestBuilder, ApiError>) -> Self {
        Self { client, builder, options: Options::default(), cancel: pending() }
    }

    /// Ends the call as soon as `signal` is ready: during the request, the body or a wait. The
    /// error's kind is then `Aborted`.
    pub fn cancel_on<C: Future>(self, signal: C) -> ApiRequest<'a, C> {
        let Self { client, builder, options, .. } = self;
        ApiRequest { client, builder, options, cancel: signal }
    }
}

impl<'a, C: Future> ApiRequest<'a, C> {
    /// Adds a header.
    pub fn header<K, V>(self, name: K, value: V) -> Self
    where
        HeaderName: TryFrom<K, Error: Into<http::Error>>,
        HeaderValue: TryFrom<V, Error: Into<http::Error>>,
    {
        self.http(|builder| builder.header(name, value))
    }

    /// Adds a bearer token.
    pub fn bearer_auth(self, token: impl fmt::Display) -> Self {
        self.http(|builder| builder.bearer_auth(token))
    }

    /// Adds to the query string.
    pub fn query(self, query: &(impl Serialize + ?Sized)) -> Self {
        self.http(|builder| builder.query(query))
    }

    /// Sets the body. A stream or a file can be sent only once; see [`rebuild`](Self::rebuild).
    pub fn body(self, body: impl Into<Body>) -> Self {
        self.http(|builder| builder.body(body))
    }

    /// Sets a JSON body.
    pub fn json_body(self, json: &(impl Serialize + ?Sized)) -> Self {
        self.http(|builder| builder.json(json))
    }

    /// Reaches the rest of reqwest's builder. A `timeout` there replaces the client's attempt timeout.
    pub fn http(self, configure: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Self {
        Self { builder: self.builder.map(configure), ..self }
    }

    /// Says whether this request is safe to repeat, whatever its method.
    pub fn mark(mut self, mark: Mark) -> Self {
        self.options.mark = Some(mark);
        self
    }

    /// Paces this request together with those to the same origin that have the same `key`, such as a
    /// model or a tenant. It needs no [`Rules::pacing`](crate::Rules::pacing).
    pub fn pace_key(mut self, key: impl Hash) -> Self {
        self.options.pace_key = Some(PaceKey::new(key));
        self
    }

    /// Replaces the client's [`idle_timeout`](super::ApiClientBuilder::idle_timeout) for this stream.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.options.idle_timeout = Some(timeout);
        self
    }

    /// Replaces the client's policy for this request. The time limits that it leaves unset stay the
    /// client's.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.options.policy = Some(policy);
        self
    }

    /// Sets a callback for each failure of this request that will be retried, before the wait.
    pub fn on_retry(
        mut self,
        callback: impl FnMut(&Retrying<'_, ApiError>) + MaybeSend + 'a,
    ) -> Self {
        self.options.on_retry = Some(Box::new(callback));
        self
    }

    /// Finishes the request afresh for each attempt, after the wait and under the timeout. Use it
    /// to open a file, build a multipart form, or sign with a fresh token.
    ///
    /// ```no_run
    /// # async fn example(api: retry_reqwest::ApiClient) -> Result<(), retry_reqwest::ApiError> {
    /// api.put("https://api.example.com/reports/7")
    ///     .mark(retry_reqwest::Mark::Retryable)
    ///     .rebuild(|request, _attempt| async {
    ///         Ok(request.body(tokio::fs::File::open("report.csv").await?))
    ///     })
    ///     .bytes()
    ///     .await?;
    /// # Ok(()) }
    /// ```
    ///
    /// An error from `finish` ends the call with kind `Client`. An [`ApiError`], as from a token
    /// request, keeps its own kind.
    pub fn rebuild<F, Fut>(mut self, mut finish: F) -> Self
    where
        F: FnMut(RequestBuilder, Attempt) -> Fut + MaybeSend + 'a,
        Fut: Future<Output = Result<RequestBuilder, BoxError>> + MaybeSend + 'a,
    {
        let rebuild: Rebuild<'a> =
            Box::new(move |builder, attempt| Box::pin(finish(builder, attempt)));
        self.options.rebuild = Some(rebuild);
        self
    }

    /// Sends the request and decodes the body as JSON. An empty body reads as `null`.
    pub async fn json<T: DeserializeOwned>(self) -> Result<T, ApiError> {
        self.send(decode::json).await
    }

    /// [`json`](Self::json), with the status and headers too, as pagination needs.
    pub async fn json_response<T: DeserializeOwned>(self) -> Result<http::Response<T>, ApiError> {
        self.send(|response| {
            decode::json(response).map(|value| std::mem::take(response).map(|_| value))
        })
        .await
    }

    /// Sends the request and decodes the body by its charset, which is UTF-8 unless stated.
    pub async fn text(self) -> Result<String, ApiError> {
        self.send(decode::text).await
    }

    /// Sends the request and returns the body.
    pub async fn bytes(self) -> Result<Bytes, ApiError> {
        self.send(|response| decode::body(response).map(std::mem::take)).await
    }

    /// Sends the request and returns the status, headers and body of a success, or of a 304 that
    /// answers a conditional request.
    pub async fn response(self) -> Result<http::Response<Bytes>, ApiError> {
        self.send(|response| Ok(std::mem::take(response))).await
    }

    async fn send<T>(self, decode: Decode<T>) -> Result<T, ApiError> {
        let Prepared { target, sender, mut on_retry, cancel, .. } = self.prepare()?;
        let call = Call::new(target.config(), Exchange::new(sender, decode));
        let call = call.on_retry(move |retry| notify(&mut on_retry, retry));
        let call = call.cancel_on(cancel).on_interrupt(ApiError::from).detailed();
        target.complete(true, call.map_err(ApiError::stopped)).await
    }

    pub(super) fn prepare(self) -> Result<Prepared<'a, C>, ApiError> {
        let Self { client, builder, options, cancel } = self;
        let Options { mark, policy, pace_key, idle_timeout, rebuild, on_retry } = options;
        let mut request = builder?.build().map_err(ApiError::unsent)?;
        let facts = request_facts(&client.shared.rules, &mut request, mark, pace_key);
        let idle_timeout = idle_timeout.unwrap_or(client.idle_timeout);
        let target = Target::new(client.clone(), &request, facts, policy);
        let sender = Sender::new(client, request, facts, mark, rebuild);
        Ok(Prepared { target, sender, idle_timeout, on_retry, cancel })
    }
}

pub(super) fn notify(on_retry: &mut Option<OnRetry<'_>>, retry: &Retrying<'_, ApiError>) {
    if let Some(callback) = on_retry {
        callback(retry);
    }
}

pub(super) struct Prepared<'a, C> {
    pub target: Target,
    pub sender: Sender<'a>,
    pub idle_timeout: Duration,
    pub on_retry: Option<OnRetry<'a>>,
    pub cancel: C,
}

impl<C> fmt::Debug for ApiRequest<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiRequest").finish_non_exhaustive()
    }
}
