use std::fmt;
use std::future::{Pending, pending};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryFutureExt;
use http::{HeaderName, HeaderValue};
use reqwest::{Body, RequestBuilder};
use retry_core::{Attempt, Call, Policy, Retrying};
use retry_http::Mark;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Inner;
use super::decode::{self, Decode};
use super::exchange::Exchange;
use super::sender::Sender;
use super::target::Target;
use crate::error::{ApiError, BoxError};
use crate::platform::{MaybeSend, OnRetry, Rebuild};

/// A request being built. [`json`](Self::json), [`text`](Self::text), [`bytes`](Self::bytes) and
/// [`response`](Self::response) send it, and differ only in how they decode a success.
#[must_use = "a request does nothing until you call `json`, `text`, `bytes` or `response`"]
pub struct ApiRequest<'a, C = Pending<()>> {
    client: Arc<Inner>,
    builder: RequestBuilder,
    mark: Option<Mark>,
    policy: Option<Policy>,
    rebuild: Option<Rebuild<'a>>,
    on_retry: Option<OnRetry<'a>>,
    cancel: C,
}

impl<'a> ApiRequest<'a> {
    pub(super) fn new(client: Arc<Inner>, builder: RequestBuilder) -> Self {
        Self {
            client,
            builder,
            mark: None,
            policy: None,
            rebuild: None,
            on_retry: None,
            cancel: pending(),
        }
    }

    /// Ends the call as soon as `signal` is ready: during the request, the body or a wait. The
    /// error's kind is then `Aborted`.
    pub fn cancel_on<C: Future>(self, signal: C) -> ApiRequest<'a, C> {
        let Self { client, builder, mark, policy, rebuild, on_retry, .. } = self;
        ApiRequest { client, builder, mark, policy, rebuild, on_retry, cancel: signal }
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
        Self { builder: configure(self.builder), ..self }
    }

    /// Says whether this request is safe to repeat, whatever its method.
    pub fn mark(self, mark: Mark) -> Self {
        Self { mark: Some(mark), ..self }
    }

    /// Replaces the client's policy for this request. The time limits that it leaves unset stay the
    /// client's.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// Sets a callback for each failure of this request that will be retried, before the wait.
    pub fn on_retry(self, callback: impl FnMut(&Retrying<'_, ApiError>) + MaybeSend + 'a) -> Self {
        Self { on_retry: Some(Box::new(callback)), ..self }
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
    pub fn rebuild<F, Fut>(self, mut finish: F) -> Self
    where
        F: FnMut(RequestBuilder, Attempt) -> Fut + MaybeSend + 'a,
        Fut: Future<Output = Result<RequestBuilder, BoxError>> + MaybeSend + 'a,
    {
        let rebuild: Rebuild<'a> =
            Box::new(move |builder, attempt| Box::pin(finish(builder, attempt)));
        Self { rebuild: Some(rebuild), ..self }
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
        let Prepared { target, sender, mut on_retry, cancel } = self.prepare()?;
        let call = Call::new(target.config(), Exchange::new(sender, decode));
        let call = call.on_retry(move |retry| notify(&mut on_retry, retry));
        let call = call.cancel_on(cancel).detailed().map_err(ApiError::stopped);
        target.complete(true, call).await
    }

    pub(super) fn prepare(self) -> Result<Prepared<'a, C>, ApiError> {
        let Self { client, builder, mark, policy, rebuild, on_retry, cancel } = self;
        let mut request = builder.build().map_err(ApiError::unsent)?;
        let target = Target::new(client.clone(), &mut request, mark, policy);
        let sender = Sender::new(client, request, target.facts.eligibility, mark, rebuild);
        Ok(Prepared { target, sender, on_retry, cancel })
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
    pub on_retry: Option<OnRetry<'a>>,
    pub cancel: C,
}

impl<C> fmt::Debug for ApiRequest<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiRequest").finish_non_exhaustive()
    }
}
