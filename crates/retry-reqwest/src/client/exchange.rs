//! One attempt of the API client: send, read the whole body, decode.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use reqwest::Response;
use retry_core::integration::{Operation, Outcome};
use retry_core::{Attempt, Failure, StopReason};

use super::decode::Decode;
use super::reading::{Reading, status_failure};
use super::sender::{Asked, Sender};
use crate::error::ApiError;
use crate::platform::BoxFuture;

pub(super) struct Exchange<'a, T> {
    sender: Sender<'a>,
    decode: Decode<T>,
    sending: Option<BoxFuture<'a, Result<(Response, Asked), ApiError>>>,
    reading: Option<Reading>,
    /// Whether HTTP/2 refused the latest attempt's stream.
    refused: bool,
}

impl<'a, T> Exchange<'a, T> {
    pub fn new(sender: Sender<'a>, decode: Decode<T>) -> Self {
        Self { sender, decode, sending: None, reading: None, refused: false }
    }
}

impl<T> Outcome for Exchange<'_, T> {
    type Value = T;
    type Error = ApiError;
}

impl<T> Operation for Exchange<'_, T> {
    fn start(mut self: Pin<&mut Self>, attempt: Attempt) {
        self.refused = false;
        self.sending = Some(self.sender.send(attempt, http::HeaderMap::new()));
    }

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T, ApiError>> {
        let this = self.get_mut();
        let client = &this.sender.client;
        let reading = match &mut this.reading {
            Some(reading) => reading,
            None => {
                let Some(sending) = &mut this.sending else { return Poll::Pending };
                let sent = ready!(sending.as_mut().poll(cx));
                let (response, asked) =
                    sent.inspect_err(|error| this.refused = error.is_refused_stream())?;
                let failure = status_failure(client, &response, asked);
                this.reading.insert(Reading::new(client, response, asked, failure)?)
            }
        };
        ready!(reading.poll_body(client, cx))?;
        Poll::Ready((this.decode)(&mut reading.head).map_err(|error| reading.fail(client, error)))
    }

    fn end(mut self: Pin<&mut Self>) {
        self.sending = None;
        self.reading = None;
    }

    fn on_timeout(self: Pin<&mut Self>) -> Option<Result<T, ApiError>> {
        let Self { reading, sender, .. } = self.get_mut();
        Some(Err(reading.as_mut()?.fail(&sender.client, ApiError::new(Failure::timeout(), None))))
    }

    fn can_retry(&self, failure: &Failure) -> Result<(), StopReason> {
        self.sender.can_retry(failure, self.refused)
    }
}
