//! Reading a response into memory.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::StatusCode;
use reqwest::{Response, Url};
use retry_core::{Failure, Instant, Kind};
use retry_http::Outcome;
use retry_http::integration::{Collector, is_partial};

use super::Inner;
use super::sender::Asked;
use super::series::{stalled, until};
use crate::error::ApiError;
use crate::platform::BoxStream;

/// The failure that a response's status stands for. A redirect that was not followed is one.
pub(super) fn status_failure(client: &Inner, response: &Response, asked: Asked) -> Option<Failure> {
    let status = response.status();
    let is_answer =
        status.is_success() || (status == StatusCode::NOT_MODIFIED && asked.conditional);
    let unusable = (!is_answer).then_some(Failure::permanent(Kind::InvalidResponse));
    let failure = client.shared.rules.classify_status(status, response.headers()).or(unusable)?;
    Some(if asked.route.is_single { failure } else { failure.maybe_applied() })
}

/// Asks the caller's classifier about a good head whose body is to be streamed.
pub(super) fn check_head(
    client: &Inner,
    response: &Response,
    asked: Asked,
) -> Result<(), ApiError> {
    let mut outcome = Outcome::head(response.status(), response.headers());
    outcome.url = Some(response.url().as_str());
    let Some(failure) = client.shared.revise(&outcome, None) else { return Ok(()) };
    let error = ApiError::new(failure, None).revised(failure, None);
    Err(with_head(client, error, &head_of(response), asked))
}

pub(super) fn head_of(response: &Response) -> http::Response<()> {
    let mut head = http::Response::new(());
    *head.status_mut() = response.status();
    head.headers_mut().clone_from(response.headers());
    head
}

pub(super) fn with_head(
    client: &Inner,
    error: ApiError,
    head: &http::Response<()>,
    asked: Asked,
) -> ApiError {
    let response = head.clone().map(|()| Bytes::new());
    error.with_response(response, &client.request_id, asked.route.was_redirected)
}

/// The error for a response that `failure` rules out, with as much of its body as comes by `end`.
pub(super) async fn read_error(
    client: &Inner,
    response: Response,
    asked: Asked,
    failure: Failure,
    end: Instant,
) -> ApiError {
    let mut reading = match Reading::new(client, response, asked, Some(failure)) {
        Ok(reading) => reading,
        Err(error) => return error,
    };
    let _ = until(end, poll_fn(|cx| reading.poll_collect(cx))).await;
    reading.fail(client, stalled())
}

/// A response whose head has arrived.
pub(super) struct Reading {
    pub head: http::Response<Bytes>,
    status_failure: Option<Failure>,
    was_redirected: bool,
    /// Kept only for the caller's classifier.
    url: Option<Url>,
    body: BoxStream<reqwest::Result<Bytes>>,
    /// `None` once the body is in `head`.
    collector: Option<Collector>,
}

impl Reading {
    pub fn new(
        client: &Inner,
        mut response: Response,
        asked: Asked,
        status_failure: Option<Failure>,
    ) -> Result<Self, ApiError> {
        let status = response.status();
        let url = client.shared.classifier.as_ref().map(|_| response.url().clone());
        // A browser reports the header, which may describe a body that is not sent or is compressed.
        let has_body = !asked.head_only && status != StatusCode::NOT_MODIFIED;
        let length =
            response.content_length().filter(|_| has_body && !cfg!(target_family = "wasm"));
        let mut head = http::Response::new(Bytes::new());
        *head.status_mut() = status;
        *head.headers_mut() = std::mem::take(response.headers_mut());
        let body = Box::pin(response.bytes_stream());
        let mut reading = Self {
            head,
            status_failure,
            was_redirected: asked.route.was_redirected,
            url,
            body,
            collector: None,
        };
        let wants_whole = !asked.range && has_body && status.is_success();
        if wants_whole && is_partial(status, reading.head.headers()) {
            let error = ApiError::invalid("the server sent a part when asked for the whole");
            return Err(reading.fail(client, error));
        }
        match Collector::new(client.limits, status_failure.is_none(), length) {
            Ok(collector) => Ok(Self { collector: Some(collector), ..reading }),
            Err(too_large) => Err(reading.fail(client, ApiError::invalid(too_large))),
        }
    }

    /// Reads to the end. Only a whole body that counts as a success is `Ok`.
    pub fn poll_body(
        &mut self,
        client: &Inner,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), ApiError>> {
        if let Err(error) = ready!(self.poll_collect(cx)) {
            return Poll::Ready(Err(self.fail(client, error)));
        }
        self.keep_body();
        let verdict = self.status_failure.take();
        let Some(failure) = client.shared.revise(&self.outcome(), verdict) else {
            return Poll::Ready(Ok(()));
        };
        let error = ApiError::new(failure, None).revised(failure, verdict);
        Poll::Ready(Err(self.attach(client, error)))
    }

    fn poll_collect(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ApiError>> {
        let Some(collector) = &mut self.collector else { return Poll::Pending };
        let read = collector.poll_collect(|| self.body.as_mut().poll_next(cx).map_err(Into::into));
        read.map_err(|error| match error.downcast::<reqwest::Error>() {
            Ok(error) => ApiError::transport((*error).into(), false),
            Err(error) => ApiError::new(retry_http::classify_error(&*error), Some(error)),
        })
    }

    /// Attaches the response to `error`. Once an error status has arrived it decides alone,
    /// whatever becomes of its body.
    pub fn fail(&mut self, client: &Inner, error: ApiError) -> ApiError {
        self.keep_body();
        let error = self.status_failure.map_or(error, |failure| ApiError::new(failure, None));
        let (verdict, mut outcome) = (error.failure(), self.outcome());
        outcome.error = self.status_failure.is_none().then_some(&error as _);
        let failure = client.shared.revise(&outcome, Some(verdict));
        let note =
            "the classifier accepts it, but its body broke off or passed `BodyLimits::error`";
        let error = if failure.is_none() { error.with_note(note) } else { error };
        self.attach(
            client,
            error.revised(failure.unwrap_or(verdict.retryable(false)), Some(verdict)),
        )
    }

    fn outcome(&self) -> Outcome<'_> {
        let mut outcome = Outcome::head(self.head.status(), self.head.headers());
        outcome.body = Some(self.head.body());
        outcome.url = self.url.as_ref().map(Url::as_str);
        outcome
    }

    fn attach(&mut self, client: &Inner, error: ApiError) -> ApiError {
        error.with_response(std::mem::take(&mut self.head), &client.request_id, self.was_redirected)
    }

    fn keep_body(&mut self) {
        if let Some(collector) = self.collector.take() {
            *self.head.body_mut() = collector.finish();
        }
    }
}
