//! One attempt of the API client: send, read the whole body, decode.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use reqwest::Response;
use retry_core::driver::{Operation, Outcome};
use retry_core::{Attempt, Failure, Kind, StopReason};
use retry_http::front_end::Collector;

use super::Inner;
use super::decode::Decode;
use super::sender::Sender;
use crate::error::{ApiError, BoxError};
use crate::platform::{BoxFuture, BoxStream};

pub(super) struct Exchange<'a, T> {
    sender: Sender<'a>,
    decode: Decode<T>,
    sending: Option<BoxFuture<'a, Result<Response, ApiError>>>,
    reading: Option<Reading>,
}

impl<'a, T> Exchange<'a, T> {
    pub fn new(sender: Sender<'a>, decode: Decode<T>) -> Self {
        Self { sender, decode, sending: None, reading: None }
    }
}

impl<T> Outcome for Exchange<'_, T> {
    type Value = T;
    type Error = ApiError;
}

impl<T> Operation for Exchange<'_, T> {
    fn begin_attempt(mut self: Pin<&mut Self>, attempt: impl FnOnce() -> Attempt) {
        self.sending = Some(self.sender.send(attempt, http::HeaderMap::new()));
    }

    fn poll_attempt(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T, ApiError>> {
        let this = self.get_mut();
        let reading = match &mut this.reading {
            Some(reading) => reading,
            None => {
                let Some(sending) = &mut this.sending else { return Poll::Pending };
                let response = ready!(sending.as_mut().poll(cx))?;
                this.reading.insert(Reading::new(&this.sender.client, response)?)
            }
        };
        let client = &this.sender.client;
        ready!(reading.poll_body(client, cx))?;
        Poll::Ready(
            (this.decode)(&mut reading.head).map_err(|error| reading.fail(client, invalid(error))),
        )
    }

    fn end_attempt(mut self: Pin<&mut Self>) {
        (self.sending, self.reading) = (None, None);
    }

    fn salvage(self: Pin<&mut Self>) -> Option<Result<T, ApiError>> {
        let Self { reading, sender, .. } = self.get_mut();
        Some(Err(reading.as_mut()?.fail(&sender.client, ApiError::new(Failure::timeout(), None))))
    }

    fn obstacle(&self) -> Option<StopReason> {
        self.sender.request.is_none().then_some(StopReason::NotReplayable)
    }
}

pub(super) fn invalid(cause: impl Into<BoxError>) -> ApiError {
    ApiError::new(Failure::permanent(Kind::InvalidResponse), Some(cause.into()))
}

/// A response whose head has arrived.
pub(super) struct Reading {
    head: http::Response<Bytes>,
    /// The failure that the status stands for.
    refusal: Option<Failure>,
    body: BoxStream<reqwest::Result<Bytes>>,
    /// `None` once the body is in `head`.
    collector: Option<Collector>,
}

impl Reading {
    pub fn new(client: &Inner, mut response: Response) -> Result<Self, ApiError> {
        let (status, length) = (response.status(), response.content_length());
        let mut head = http::Response::new(Bytes::new());
        (*head.status_mut(), *head.headers_mut()) =
            (status, std::mem::take(response.headers_mut()));
        // A redirect that was not followed is no answer either.
        let unusable = (!status.is_success()).then_some(Failure::permanent(Kind::InvalidResponse));
        let refusal = client.shared.rules.classify_status(status, head.headers()).or(unusable);
        let body = Box::pin(response.bytes_stream());
        let collector = Collector::new(client.limits, refusal.is_none(), length);
        let mut reading = Self { head, refusal, body, collector: None };
        match collector {
            Ok(collector) => Ok(Self { collector: Some(collector), ..reading }),
            Err(too_large) => Err(reading.fail(client, invalid(too_large))),
        }
    }

    /// Reads to the end. Only a whole body with a success status is `Ok`.
    pub fn poll_body(
        &mut self,
        client: &Inner,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), ApiError>> {
        let trouble = loop {
            match (ready!(self.body.as_mut().poll_next(cx)), &mut self.collector) {
                (Some(Ok(chunk)), Some(collector)) => match collector.push(chunk) {
                    Ok(()) => {}
                    Err(too_large) => break Some(invalid(too_large)),
                },
                (Some(Err(error)), _) => break Some(ApiError::transport(error.into(), false)),
                _ => break self.refusal.map(|refusal| ApiError::new(refusal, None)),
            }
        };
        self.keep_body();
        Poll::Ready(trouble.map_or(Ok(()), |trouble| Err(self.fail(client, trouble))))
    }

    /// Once an error status has arrived it decides alone, whatever becomes of its body.
    pub fn fail(&mut self, client: &Inner, trouble: ApiError) -> ApiError {
        self.keep_body();
        let error = self.refusal.map_or(trouble, |refusal| ApiError::new(refusal, None));
        error.with_response(std::mem::take(&mut self.head), &client.request_id)
    }

    fn keep_body(&mut self) {
        if let Some(collector) = self.collector.take() {
            *self.head.body_mut() = collector.finish();
        }
    }
}
