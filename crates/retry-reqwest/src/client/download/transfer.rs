//! One entity's bytes, in order, over however many responses it takes.

use std::future::poll_fn;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, RANGE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::Response;
use retry_core::{Attempt, Failure, Kind, StopReason};
use retry_http::Entity;
use tokio::time::{Instant, timeout};

use super::Progress;
use super::file::Destination;
use super::receiving::Receiving;
use crate::client::exchange::{Reading, invalid};
use crate::client::sender::Sender;
use crate::error::ApiError;

pub(super) struct Transfer<'a> {
    sender: Sender<'a>,
    stall: Duration,
    /// With a file it can start over. Without one, every byte is handed out at once.
    destination: Option<Destination>,
    /// Whether `Range` can apply: only to a GET that has no range of its own.
    ranged: bool,
    entity: Option<Entity>,
    /// The path that the entity came from, after any redirects.
    path: String,
    /// The status and headers that the entity began with.
    pub head: http::Response<()>,
    response: Option<Response>,
    position: u64,
    furthest: u64,
    /// Where the open response says that it ends.
    end: Option<u64>,
    total: Option<u64>,
}

impl<'a> Transfer<'a> {
    pub fn new(sender: Sender<'a>, stall: Duration, destination: Option<Destination>) -> Self {
        let plain_get = |request: &reqwest::Request| {
            request.method() == Method::GET && !request.headers().contains_key(RANGE)
        };
        let ranged = sender.request.as_ref().is_some_and(plain_get);
        Self {
            sender,
            stall,
            destination,
            ranged,
            entity: None,
            path: String::new(),
            head: http::Response::default(),
            response: None,
            position: 0,
            furthest: 0,
            end: None,
            total: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.response.is_some()
    }

    pub fn progress(&self) -> Progress {
        Progress { bytes: self.furthest, total: self.total }
    }

    /// Why there can be no further request.
    pub fn obstacle(&self) -> Option<StopReason> {
        if self.sender.is_one_shot() {
            return Some(StopReason::NotReplayable);
        }
        (!self.can_start_over() && self.entity.is_none()).then_some(StopReason::NotResumable)
    }

    fn can_start_over(&self) -> bool {
        self.destination.is_some() || self.furthest == 0
    }

    /// Asks for the rest, or else for everything, and reads on.
    pub async fn reopen(
        &mut self,
        attempt: Attempt,
        receiving: &Receiving,
    ) -> Result<Option<Bytes>, ApiError> {
        // One timeout covers everything up to the first byte, as in any other attempt.
        let (began, limit) = (Instant::now(), attempt.time_left().unwrap_or(Duration::MAX));
        *receiving.time() = Duration::ZERO;
        let left = || limit.saturating_sub(began.elapsed());
        let mut entity = self.entity.clone().filter(|_| self.position > 0);
        self.response = Some(loop {
            let mut headers = entity
                .as_ref()
                .map_or_else(HeaderMap::new, |entity| entity.request_from(self.position));
            // A range counts compressed bytes, and reqwest may hand over decompressed ones.
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            let response = timeout(left(), self.sender.send(|| attempt, headers))
                .await
                .map_err(|_| stalled())??;
            let status = response.status();
            let partial = status == StatusCode::PARTIAL_CONTENT;
            let refused = !status.is_success()
                || self
                    .sender
                    .client
                    .shared
                    .rules
                    .classify_status(status, response.headers())
                    .is_some();
            // A redirect may now lead to another file, whose validator happens to match.
            let usable = partial && response.url().path() == self.path;
            let resumed =
                entity.take().filter(|_| partial || status == StatusCode::RANGE_NOT_SATISFIABLE);
            match resumed.map(|entity| {
                entity.continued_by(self.position, response.headers()).filter(|_| usable)
            }) {
                Some(Some(range)) => {
                    (self.end, self.total) = (Some(range.end), range.total);
                    break response;
                }
                Some(None) if self.can_start_over() => {}
                None if refused => return Err(self.refusal(response, left()).await),
                None if partial && self.ranged => {
                    return Err(invalid("the server sent a part when asked for the whole"));
                }
                None if self.can_start_over() => {
                    self.start_over(&response).await?;
                    break response;
                }
                _ => {
                    return Err(invalid(
                        "the server's reply does not continue the bytes already received",
                    ));
                }
            }
        });
        self.read_within(left(), Some(receiving)).await
    }

    async fn start_over(&mut self, response: &Response) -> Result<(), ApiError> {
        if let Some(destination) = &mut self.destination {
            destination.clear().await.map_err(unwritable)?;
        }
        *self.head.status_mut() = response.status();
        self.head.headers_mut().clone_from(response.headers());
        self.path = response.url().path().to_owned();
        self.entity = Entity::of(response.headers()).filter(|_| self.ranged);
        (self.position, self.total, self.end) = (0, response.content_length(), None);
        Ok(())
    }

    async fn refusal(&mut self, response: Response, limit: Duration) -> ApiError {
        let client = &self.sender.client;
        match Reading::new(client, response) {
            Ok(mut reading) => {
                match timeout(limit, poll_fn(|cx| reading.poll_body(client, cx))).await {
                    Ok(Err(error)) => error,
                    _ => reading.fail(client, stalled()),
                }
            }
            Err(error) => error,
        }
    }

    /// Reads until it passes the furthest byte so far, or the entity ends. An error closes the response.
    pub async fn read(&mut self) -> Result<Option<Bytes>, ApiError> {
        self.read_within(self.stall, None).await
    }

    /// `limit` bounds the wait for the first chunk.
    async fn read_within(
        &mut self,
        mut limit: Duration,
        receiving: Option<&Receiving>,
    ) -> Result<Option<Bytes>, ApiError> {
        let Some(mut response) = self.response.take() else { return Ok(None) };
        loop {
            let began = Instant::now();
            let chunk =
                match timeout(std::mem::replace(&mut limit, self.stall), response.chunk()).await {
                    Ok(Ok(Some(chunk))) => chunk,
                    // With every byte in hand, it does not matter how the response ends.
                    _ if self.total == Some(self.position) => return Ok(None),
                    Ok(Ok(None)) if self.total.is_none() => return Ok(None),
                    Ok(Ok(None)) => {
                        return Err(ApiError::new(
                            Failure::transient(Kind::Network),
                            Some("the response ended early".into()),
                        ));
                    }
                    Ok(Err(error)) => return Err(ApiError::transport(error.into(), false)),
                    Err(_) => return Err(stalled()),
                };
            self.position += chunk.len() as u64;
            if self.end.is_some_and(|end| self.position > end) {
                return Err(invalid("the server sent more than the range that it announced"));
            }
            if let Some(destination) = &mut self.destination {
                destination.write(&chunk).await.map_err(unwritable)?;
            }
            if self.position > self.furthest {
                (self.furthest, self.response) = (self.position, Some(response));
                return Ok(Some(chunk));
            }
            receiving.iter().for_each(|receiving| *receiving.time() += began.elapsed());
        }
    }

    /// Puts the file in its place, and returns its length.
    pub async fn finish(self) -> Result<u64, ApiError> {
        if let Some(destination) = self.destination {
            destination.keep().await.map_err(unwritable)?;
        }
        Ok(self.position)
    }
}

fn stalled() -> ApiError {
    ApiError::new(Failure::timeout(), None)
}

fn unwritable(error: std::io::Error) -> ApiError {
    ApiError::local(Failure::permanent(Kind::Client), error.into())
}
