//! Reading a response into memory.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::StatusCode;
use reqwest::Response;
use retry_core::{Failure, Kind};
use retry_http::integration::{Collector, is_partial};

use super::Inner;
use super::sender::Asked;
use crate::error::ApiError;
use crate::platform::BoxStream;

/// The failure that a response's status stands for. A redirect that was not followed is one.
pub(super) fn status_failure(client: &Inner, response: &Response, asked: Asked) -> Option<Failure> {
    let status = response.status();
    let is_answer =
        status.is_success() || (status == StatusCode::NOT_MODIFIED && asked.conditional);
    let unusable = (!is_answer).then_some(Failure::permanent(Kind::InvalidResponse));
    client.shared.rules.classify_status(status, response.headers()).or(unusable)
}

/// A response whose head has arrived.
pub(super) struct Reading {
    pub head: http::Response<Bytes>,
    status_failure: Option<Failure>,
    was_redirected: bool,
    body: BoxStream<reqwest::Result<Bytes>>,
    /// `None` once the body is in `head`.
    collector: Option<Collector>,
}

impl Reading {
    pub fn new(client: &Inner, mut response: Response, asked: Asked) -> Result<Self, ApiError> {
        let (status, status_failure) =
            (response.status(), status_failure(client, &response, asked));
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
            was_redirected: asked.was_redirected,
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

    /// Reads to the end. Only a whole body with a success status is `Ok`.
    pub fn poll_body(
        &mut self,
        client: &Inner,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), ApiError>> {
        let Some(collector) = &mut self.collector else { return Poll::Pending };
        let read =
            ready!(collector.poll_collect(|| self.body.as_mut().poll_next(cx).map_err(Into::into)));
        let read = read.map_err(|error| match error.downcast::<reqwest::Error>() {
            Ok(error) => ApiError::transport((*error).into(), false),
            Err(error) => ApiError::new(retry_http::classify_error(&*error), Some(error)),
        });
        self.keep_body();
        let read = self.status_failure.map_or(read, |failure| Err(ApiError::new(failure, None)));
        Poll::Ready(read.map_err(|error| self.fail(client, error)))
    }

    /// Attaches the response to `error`. Once an error status has arrived it decides alone,
    /// whatever becomes of its body.
    pub fn fail(&mut self, client: &Inner, error: ApiError) -> ApiError {
        self.keep_body();
        let error = self.status_failure.map_or(error, |failure| ApiError::new(failure, None));
        error.with_response(std::mem::take(&mut self.head), &client.request_id, self.was_redirected)
    }

    fn keep_body(&mut self) {
        if let Some(collector) = self.collector.take() {
            *self.head.body_mut() = collector.finish();
        }
    }
}
