//! One entity's bytes, in order, over however many responses it takes. `retry-http` decides what
//! each response is worth, and this does the I/O.

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, RANGE};
use http::{HeaderValue, Method, StatusCode};
use reqwest::Response;
use retry_core::{Attempt, Failure, Instant, Kind, StopReason};
use retry_http::integration::{Decision, Download, DownloadOptions, Head};

use super::Progress;
use super::file::Destination;
use crate::client::reading::{check_head, head_of, read_error, status_failure, with_head};
use crate::client::sender::Sender;
use crate::client::series::{stalled, until};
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
    /// Whether this process has taken any reply.
    has_begun: bool,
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
        let download = match destination.as_ref().and_then(Destination::earlier) {
            Some((note, bytes)) => Download::restore(options, note, bytes),
            None => Download::new(options),
        };
        Ok(Self {
            furthest: download.position(),
            download,
            has_own_encoding: has(&ACCEPT_ENCODING),
            sender,
            destination,
            head: http::Response::default(),
            response: None,
            has_begun: false,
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

    /// Asks for the rest, or else for everything, and has a reply by `end`.
    pub async fn open(&mut self, attempt: Attempt, end: Instant) -> Result<(), ApiError> {
        loop {
            let mut headers = self.download.range_headers();
            if !self.has_own_encoding {
                // A body that reqwest decompresses cannot be resumed.
                headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            }
            let sending = until(end, self.sender.send(attempt, headers));
            let (response, asked) = sending.await.ok_or_else(stalled)??;
            let (status, client) = (response.status(), &self.sender.client);
            let failure = status_failure(client, &response, asked);
            if failure.is_none() {
                check_head(client, &response, asked)?;
            }
            let head =
                Head { status, headers: response.headers(), url: response.url().as_str(), failure };
            let is_unchanged = status == StatusCode::NOT_MODIFIED && failure.is_none();
            let error = match (self.download.on_reply(&head), failure) {
                _ if is_unchanged && self.can_start_over() => ApiError::not_modified(),
                (Decision::Append, _) => return self.append(response).await,
                (Decision::Replace, _) if self.can_start_over() => {
                    return self.replace(response).await;
                }
                (Decision::StartOver, _) if self.can_start_over() => continue,
                (Decision::Invalid(why), _) => ApiError::invalid(why),
                (decision, Some(failure))
                    if decision == Decision::Fail
                        || status != StatusCode::RANGE_NOT_SATISFIABLE =>
                {
                    return Err(read_error(client, response, asked, failure, end).await);
                }
                _ => ApiError::invalid("the reply does not continue the bytes already received"),
            };
            return Err(with_head(client, error, &head_of(&response), asked));
        }
    }

    async fn append(&mut self, response: Response) -> Result<(), ApiError> {
        if let Some(destination) = self.destination.as_mut().filter(|_| !self.has_begun) {
            destination.cut(self.download.position()).await.map_err(unwritable)?;
        }
        self.has_begun = true;
        self.response = Some(response);
        Ok(())
    }

    async fn replace(&mut self, response: Response) -> Result<(), ApiError> {
        if let Some(destination) = &mut self.destination {
            destination.start_over(self.download.save()).await.map_err(unwritable)?;
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            self.furthest = 0;
        }
        self.head = head_of(&response);
        self.response = Some(response);
        Ok(())
    }

    /// Reads one chunk, waiting until `end` for it. An error or the end closes the response.
    pub async fn read(&mut self, end: Instant) -> Result<Read, ApiError> {
        let Some(mut response) = self.response.take() else { return Ok(Read::End) };
        let (cleanly, error) = match until(end, next_bytes(&mut response)).await {
            Some(Ok(Some(chunk))) => {
                if let Err(why) = self.download.on_bytes(chunk.len()) {
                    self.distrust().await?;
                    return Err(ApiError::invalid(why));
                }
                if let Some(destination) = &mut self.destination {
                    let is_last = self.download.length() == Some(self.download.position());
                    destination.write(&chunk, is_last).await.map_err(unwritable)?;
                }
                self.response = Some(response);
                if self.download.position() <= self.furthest {
                    return Ok(Read::Again);
                }
                self.furthest = self.download.position();
                return Ok(Read::New(chunk));
            }
            Some(Ok(None)) => (true, ApiError::cut("the response ended early")),
            Some(Err(error)) => (false, ApiError::transport(error.into(), false)),
            None => (false, stalled()),
        };
        if self.download.on_reply_end(cleanly) {
            Ok(Read::End)
        } else if cleanly && self.download.can_resume() {
            Ok(Read::PartEnd)
        } else {
            self.distrust().await?;
            Err(error)
        }
    }

    /// Keeps a later process from resuming bytes that this one would not.
    async fn distrust(&mut self) -> Result<(), ApiError> {
        match &mut self.destination {
            Some(destination) if !self.download.can_resume() => {
                destination.start_over(None).await.map_err(unwritable)
            }
            _ => Ok(()),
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

fn unwritable(error: std::io::Error) -> ApiError {
    ApiError::local(Failure::permanent(Kind::Client), error.into())
}
