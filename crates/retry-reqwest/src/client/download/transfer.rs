//! One entity's bytes, in order, over however many responses it takes. `retry-http` decides what
//! each response is worth, and this does the I/O.

use std::future::poll_fn;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, RANGE};
use http::{HeaderValue, Method, StatusCode};
use reqwest::Response;
use retry_core::{Attempt, Failure, Kind, StopReason};
use retry_http::integration::{Decision, Download, DownloadOptions, Head};
use tokio::time::{Instant, timeout};

use super::Progress;
use super::file::Destination;
use crate::client::reading::{Reading, status_failure};
use crate::client::sender::{Asked, Sender};
use crate::error::ApiError;

pub(super) struct Transfer<'a> {
    sender: Sender<'a>,
    download: Download,
    /// With a file it can start over. Without one, every byte is handed out at once.
    destination: Option<Destination>,
    /// Whether the user has chosen an `Accept-Encoding`.
    has_own_encoding: bool,
    /// The status and headers that the entity began with.
    pub head: http::Response<()>,
    response: Option<Response>,
    furthest: u64,
}

/// What one read of the open response gave.
pub(super) enum Read {
    /// Bytes that pass the furthest so far.
    New(Bytes),
    /// Bytes that had come before the download started over.
    Again,
    /// The server sent only a part of the rest, and that part is complete.
    PartEnd,
    /// The entity is whole.
    End,
}

impl<'a> Transfer<'a> {
    pub fn new(sender: Sender<'a>, destination: Option<Destination>) -> Result<Self, ApiError> {
        let (client, request) = (&sender.client, sender.request.as_ref().expect("not yet sent"));
        if request.method() == Method::HEAD {
            return Err(ApiError::refused("a HEAD request has no body to download"));
        }
        let has = |name| client.sends_header(request, name);
        let options = DownloadOptions {
            is_get: request.method() == Method::GET,
            has_own_range: has(&RANGE),
            client_decodes: client.transport.decodes || !client.middleware.is_empty(),
            shows_status: destination.is_none(),
        };
        Ok(Self {
            download: Download::new(options),
            has_own_encoding: has(&ACCEPT_ENCODING),
            sender,
            destination,
            head: http::Response::default(),
            response: None,
            furthest: 0,
        })
    }

    pub fn is_open(&self) -> bool {
        self.response.is_some()
    }

    pub fn progress(&self) -> Progress {
        Progress { bytes: self.furthest, total: self.download.length() }
    }

    /// Whether there can be a further request after `error`, and if not, why.
    pub fn can_retry(&self, failure: &Failure, error: &ApiError) -> Result<(), StopReason> {
        self.sender.can_retry(failure, error.is_refused_stream())?;
        let can_go_on = self.can_start_over() || self.download.can_resume();
        if can_go_on { Ok(()) } else { Err(StopReason::NotResumable) }
    }

    fn can_start_over(&self) -> bool {
        self.destination.is_some() || self.furthest == 0
    }

    /// Asks for the rest, or else for everything, within the attempt's time.
    pub async fn open(&mut self, attempt: Attempt) -> Result<(), ApiError> {
        let (began, limit) = (Instant::now(), attempt.time_left().unwrap_or(Duration::MAX));
        let left = || limit.saturating_sub(began.elapsed());
        loop {
            let mut headers = self.download.range_headers();
            if !self.has_own_encoding {
                // A body that reqwest decompresses cannot be resumed.
                headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            }
            let sending = timeout(left(), self.sender.send(attempt, headers));
            let (response, asked) = sending.await.map_err(|_| stalled())??;
            let status = response.status();
            let failure = status_failure(&self.sender.client, &response, asked);
            let head =
                Head { status, headers: response.headers(), url: response.url().as_str(), failure };
            let is_unchanged = status == StatusCode::NOT_MODIFIED && failure.is_none();
            let error = match self.download.on_reply(&head) {
                _ if is_unchanged && self.can_start_over() => ApiError::not_modified(),
                Decision::Append => return self.append(response),
                Decision::Replace if self.can_start_over() => return self.replace(response).await,
                Decision::StartOver if self.can_start_over() => continue,
                Decision::Invalid(why) => ApiError::invalid(why),
                _ if failure.is_some() && status != StatusCode::RANGE_NOT_SATISFIABLE => {
                    return Err(self.status_error(response, asked, left()).await);
                }
                Decision::Fail => return Err(self.status_error(response, asked, left()).await),
                _ => ApiError::invalid("the reply does not continue the bytes already received"),
            };
            let head = head_of(&response).map(|()| Bytes::new());
            return Err(error.with_response(
                head,
                &self.sender.client.request_id,
                asked.was_redirected,
            ));
        }
    }

    fn append(&mut self, response: Response) -> Result<(), ApiError> {
        self.response = Some(response);
        Ok(())
    }

    async fn replace(&mut self, response: Response) -> Result<(), ApiError> {
        if let Some(destination) = &mut self.destination {
            destination.clear().await.map_err(unwritable)?;
        }
        self.head = head_of(&response);
        self.append(response)
    }

    /// The error for an error status, with as much of its body as comes within `limit`.
    async fn status_error(
        &mut self,
        response: Response,
        asked: Asked,
        limit: Duration,
    ) -> ApiError {
        let client = &self.sender.client;
        let mut reading = match Reading::new(client, response, asked) {
            Ok(reading) => reading,
            Err(error) => return error,
        };
        match timeout(limit, poll_fn(|cx| reading.poll_body(client, cx))).await {
            Ok(Err(error)) => error,
            _ => reading.fail(client, stalled()),
        }
    }

    /// Reads one chunk, waiting at most `limit` for it. An error or the end closes the response.
    pub async fn read(&mut self, limit: Duration) -> Result<Read, ApiError> {
        let Some(mut response) = self.response.take() else { return Ok(Read::End) };
        let (cleanly, error) = match timeout(limit, next_bytes(&mut response)).await {
            Ok(Ok(Some(chunk))) => {
                self.download.on_bytes(chunk.len()).map_err(ApiError::invalid)?;
                if let Some(destination) = &mut self.destination {
                    destination.write(&chunk).await.map_err(unwritable)?;
                }
                self.response = Some(response);
                if self.download.position() <= self.furthest {
                    return Ok(Read::Again);
                }
                self.furthest = self.download.position();
                return Ok(Read::New(chunk));
            }
            Ok(Ok(None)) => (true, ApiError::cut("the response ended early")),
            Ok(Err(error)) => (false, ApiError::transport(error.into(), false)),
            Err(_) => (false, stalled()),
        };
        if self.download.on_reply_end(cleanly) {
            Ok(Read::End)
        } else if cleanly && self.download.can_resume() {
            Ok(Read::PartEnd)
        } else {
            Err(error)
        }
    }

    /// Puts the file in its place, and returns its length.
    pub async fn finish(self) -> Result<u64, ApiError> {
        if let Some(destination) = self.destination {
            destination.keep().await.map_err(unwritable)?;
        }
        Ok(self.download.position())
    }
}

/// The next chunk that is not empty. Empty frames are no sign of progress.
async fn next_bytes(response: &mut Response) -> reqwest::Result<Option<Bytes>> {
    loop {
        match response.chunk().await? {
            Some(chunk) if chunk.is_empty() => {}
            chunk => return Ok(chunk),
        }
    }
}

fn head_of(response: &Response) -> http::Response<()> {
    let mut head = http::Response::new(());
    *head.status_mut() = response.status();
    head.headers_mut().clone_from(response.headers());
    head
}

fn stalled() -> ApiError {
    ApiError::new(Failure::timeout(), None)
}

fn unwritable(error: std::io::Error) -> ApiError {
    ApiError::local(Failure::permanent(Kind::Client), error.into())
}
