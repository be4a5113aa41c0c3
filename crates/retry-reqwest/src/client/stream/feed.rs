//! A streamed reply's items, over however many connections it takes.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::{HeaderMap, Response, StatusCode};
use retry_core::{Attempt, Failure, Instant, Kind, Policy, StopReason, Timer as _, secs};
use retry_http::integration::is_partial;

use super::Commit;
use crate::client::reading::{check_head, head_of, read_error, status_failure};
use crate::client::request::Prepared;
use crate::client::sender::Sender;
use crate::client::series::{Series, Source, end_of, stalled, until};
use crate::error::ApiError;
use crate::platform::{BoxStream, Timer};

/// A connection that stays open this long is healthy even with no item, and renews the attempts.
const HEALTHY_AFTER: Duration = secs(10);

/// Splits a body into items.
pub(super) trait Framing {
    type Item;

    /// Whether a new request can continue after the last item.
    fn resumes(&self) -> bool {
        false
    }

    /// The headers to add to the next request.
    fn headers(&self) -> Result<HeaderMap, ApiError> {
        Ok(HeaderMap::new())
    }

    /// Why a response with these headers cannot be read, if it cannot.
    fn objection(&self, _headers: &HeaderMap) -> Option<&'static str> {
        None
    }

    /// Gets ready for a new body. `was_discarded` is whether the last one's items were.
    fn restart(&mut self, was_discarded: bool);

    /// Takes the next item from the front of `input`, or else takes all of it.
    fn decode(&mut self, input: &mut Bytes) -> Result<Option<Self::Item>, ApiError>;

    /// Whether the body, which has ended, did so in the middle of an item.
    fn is_cut(&mut self) -> bool {
        false
    }

    fn has_test(&self) -> bool;

    fn test(&mut self, item: &Self::Item) -> Commit;

    /// What the test of `item` saw, for an error's body.
    fn tested<'s>(&'s self, item: &'s Self::Item) -> &'s [u8];

    fn size(item: &Self::Item) -> usize;

    /// How long the server has asked us to wait before we reconnect.
    fn reconnect_wait(&self) -> Option<Duration> {
        None
    }
}

/// Makes the first call, and returns its response.
pub(super) async fn open<'a, C: Future + 'a, F: Framing + 'a>(
    prepared: Prepared<'a, C>,
    framing: F,
) -> Result<Response<impl Stream<Item = Result<F::Item, ApiError>> + Unpin + 'a>, ApiError> {
    let Prepared { target, sender, idle_timeout, on_retry, cancel } = prepared;
    let policy = *target.policy();
    let deadline = policy.get_deadline().map(|deadline| Timer.now() + deadline);
    let mut feed = Feed {
        sender,
        framing,
        policy,
        idle_timeout,
        deadline,
        connection: None,
        items: VecDeque::new(),
        has_begun: false,
        uncounted: Duration::ZERO,
    };
    let mut series = Series::new(target, on_retry, cancel);
    let head = series.call(&mut feed, None).await?;
    feed.has_begun = true;
    let items = stream::try_unfold((series, feed), async |(mut series, mut feed)| {
        Ok(feed.next(&mut series).await?.map(|item| (item, (series, feed))))
    });
    Ok(head.map(|()| Box::pin(items)))
}

struct Feed<'a, F: Framing> {
    sender: Sender<'a>,
    framing: F,
    policy: Policy,
    idle_timeout: Duration,
    /// When the first item is due.
    deadline: Option<Instant>,
    /// `None` between connections, and at the end.
    connection: Option<Connection>,
    /// Items that the caller has not had yet. They are held until the connection is committed.
    items: VecDeque<F::Item>,
    /// The caller has the response.
    has_begun: bool,
    uncounted: Duration,
}

struct Connection {
    head: Response<()>,
    was_redirected: bool,
    body: BoxStream<reqwest::Result<Bytes>>,
    input: Bytes,
    is_committed: bool,
    /// How much memory the held items take.
    held: usize,
    /// Set while it waits for a chunk.
    idle_end: Option<Instant>,
}

impl<F: Framing> Feed<'_, F> {
    async fn next<C: Future>(
        &mut self,
        series: &mut Series<'_, C>,
    ) -> Result<Option<F::Item>, ApiError> {
        while let Some(connection) = &self.connection {
            if connection.is_committed && !self.items.is_empty() {
                return Ok(self.items.pop_front());
            }
            let began = Timer.now();
            let Err(error) = series.read(self.read()).await else { continue };
            self.uncounted = Timer.now() - began;
            let mut error = self.close(error);
            if let Some(wait) = self.framing.reconnect_wait() {
                series.target.set_policy(with_room_for(wait, self.policy));
                if error.hint().is_none() {
                    let failure = error.failure().with_exact_hint(wait);
                    error = error.with_failure(failure);
                }
            }
            series.call(self, Some((error, began))).await?;
        }
        Ok(None)
    }

    /// Reads until there is an item for the caller, or the stream is over.
    async fn read(&mut self) -> Result<(), ApiError> {
        let Self { connection: Some(connection), framing, items, sender, .. } = self else {
            return Ok(());
        };
        loop {
            while let Some(item) = framing.decode(&mut connection.input)? {
                let verdict =
                    if connection.is_committed { Commit::Yes } else { framing.test(&item) };
                if let Commit::Fail(failure) = verdict {
                    let seen = framing.tested(&item);
                    let seen = &seen[..seen.len().min(sender.client.limits.get_error())];
                    let response = connection.head.clone().map(|()| Bytes::copy_from_slice(seen));
                    items.push_back(item);
                    let failure = failure.maybe_applied();
                    let error = ApiError::noted(failure, "the stream began with an error");
                    let (id, was_redirected) =
                        (&sender.client.request_id, connection.was_redirected);
                    return Err(error.revised(failure, None).with_response(
                        response,
                        id,
                        was_redirected,
                    ));
                }
                let size = F::size(&item) + size_of::<F::Item>();
                items.push_back(item);
                connection.is_committed = verdict == Commit::Yes;
                if connection.is_committed {
                    return Ok(());
                }
                connection.held += size;
                if connection.held > sender.client.limits.get_success() {
                    let note =
                        "the stream passed `BodyLimits::success` before the test accepted it";
                    return Err(ApiError::noted(Failure::permanent(Kind::InvalidResponse), note));
                }
            }
            let end = *connection.idle_end.get_or_insert_with(|| Timer.now() + self.idle_timeout);
            let Some(chunk) = until(end, connection.body.next()).await else {
                return Err(ApiError::noted(Failure::timeout(), "the limit is `idle_timeout`"));
            };
            connection.idle_end = None;
            let Some(chunk) = chunk else { break };
            connection.input = chunk.map_err(|error| ApiError::transport(error.into(), false))?;
        }
        if framing.resumes() {
            return Err(ApiError::cut("the server closed the stream"));
        } else if framing.is_cut() {
            return Err(ApiError::cut("the stream ended in the middle of an event"));
        } else if framing.has_test() && !connection.is_committed {
            return Err(ApiError::cut("the stream ended before the test accepted it"));
        }
        self.connection = None;
        Ok(())
    }

    /// Drops the connection, which has failed with `error`, and any items that it never committed.
    fn close(&mut self, error: ApiError) -> ApiError {
        self.framing.restart(!self.items.is_empty());
        self.items.clear();
        match self.connection.take().filter(|_| error.status().is_none()) {
            Some(Connection { head, was_redirected, .. }) => {
                let id = &self.sender.client.request_id;
                error.with_response(head.map(|()| Bytes::new()), id, was_redirected)
            }
            None => error,
        }
    }

    /// Sends the request, and returns the head of a reply that can be read.
    async fn connect(&mut self, attempt: Attempt) -> Result<Response<()>, ApiError> {
        let (end, headers) = (end_of(attempt), self.framing.headers()?);
        let sending = until(end, self.sender.send(attempt, headers));
        let (response, asked) = sending.await.ok_or_else(stalled)??;
        let (status, client) = (response.status(), &self.sender.client);
        if let Some(failure) = status_failure(client, &response, asked) {
            return Err(read_error(client, response, asked, failure, end).await);
        }
        let head = head_of(&response);
        let objection = match status {
            StatusCode::NO_CONTENT => return Ok(head),
            StatusCode::NOT_MODIFIED => {
                let failure = ApiError::not_modified().failure();
                return Err(read_error(client, response, asked, failure, end).await);
            }
            _ if !asked.range && is_partial(status, head.headers()) => {
                Some("the server sent a part when asked for the whole")
            }
            _ => self.framing.objection(head.headers()),
        };
        if let Some(note) = objection {
            let failure = Failure::permanent(Kind::InvalidResponse);
            return Err(read_error(client, response, asked, failure, end).await.with_note(note));
        }
        check_head(client, &response, asked)?;
        self.connection = Some(Connection {
            head: head.clone(),
            was_redirected: asked.route.was_redirected,
            body: Box::pin(response.bytes_stream()),
            input: Bytes::new(),
            is_committed: false,
            held: 0,
            idle_end: None,
        });
        Ok(head)
    }

    /// Waits for a first item. Where the stream can be resumed, a healthy connection is enough.
    async fn confirm(&mut self) -> Result<(), ApiError> {
        let (since, resumes) = (Timer.now(), self.framing.resumes());
        if resumes && !self.has_begun && !self.framing.has_test() {
            return Ok(());
        }
        let end = if resumes { Some(since + HEALTHY_AFTER) } else { self.deadline };
        let read = until(end.unwrap_or(Instant::MAX), self.read()).await;
        self.uncounted = Timer.now() - since;
        let late =
            || ApiError::noted(Failure::timeout(), "no first item came within the `deadline`");
        let read = read.unwrap_or_else(|| if resumes { Ok(()) } else { Err(late()) });
        read.map_err(|error| self.close(error))
    }
}

impl<F: Framing> Source for Feed<'_, F> {
    type Item = Response<()>;

    async fn reopen(&mut self, attempt: Attempt) -> Result<Response<()>, ApiError> {
        let opened = match self.connect(attempt).await {
            Ok(head) => self.confirm().await.map(|()| head),
            failed => failed,
        };
        opened.map_err(|error| match (self.framing.reconnect_wait(), error.hint()) {
            (Some(wait), None) => {
                let failure = error.failure().with_hint(wait);
                error.with_failure(failure)
            }
            _ => error,
        })
    }

    fn take_uncounted(&mut self) -> Duration {
        std::mem::take(&mut self.uncounted)
    }

    fn is_under_deadline(&self) -> bool {
        self.deadline.is_some() && !self.framing.resumes()
    }

    fn can_retry(&self, failure: &Failure, error: &ApiError) -> Result<(), StopReason> {
        if self.has_begun && !self.framing.resumes() {
            return Err(StopReason::NotResumable);
        }
        self.sender.can_retry(failure, error.is_refused_stream())
    }
}

/// `policy`, with its worst case lengthened by a `wait` before each retry. A deadline stays as it is.
fn with_room_for(wait: Duration, policy: Policy) -> Policy {
    let (None, Some(worst_case)) = (policy.get_deadline(), policy.worst_case()) else {
        return policy;
    };
    let retries = policy.get_max_attempts().map_or(0, |attempts| attempts - 1);
    let longer =
        worst_case.saturating_add(wait.min(policy.get_max_delay()).saturating_mul(retries));
    policy.try_deadline(longer).unwrap_or(policy)
}
