//! Server-sent events (WHATWG HTML, section 9.2).

use std::borrow::Cow;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response};
use retry_core::{Failure, Kind, millis};
use retry_http::Eligibility;
use sse_core::{SseDecoder, SseEvent};

use super::Commit;
use super::feed::{self, Framing};
use crate::client::request::ApiRequest;
use crate::error::ApiError;

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

/// `retry: 0` must not make a busy loop.
const SHORTEST_WAIT: Duration = millis(100);

/// One server-sent event. All of it is the server's text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerEvent {
    /// Its `event:` field, or else `message`.
    pub name: Cow<'static, str>,
    /// Its `data:` lines, joined by newlines.
    pub data: String,
    /// The last `id:` field so far.
    pub id: Option<Arc<str>>,
}

/// Server-sent events, with the feature `sse`. Their time limits are those of any stream.
impl<'a, C: Future + 'a> ApiRequest<'a, C> {
    /// The response with its body as events.
    ///
    /// A GET returns at the head. It reconnects with `Last-Event-ID` whenever its stream breaks or
    /// ends, until the server answers 204, and each event renews its attempts. Any other method
    /// returns at the first event, is never replayed after that, and ends with an error if it breaks.
    pub async fn events(
        self,
    ) -> Result<Response<impl Stream<Item = Result<ServerEvent, ApiError>> + Unpin + 'a>, ApiError>
    {
        self.open_events(None::<fn(&ServerEvent) -> Commit>).await
    }

    /// [`events`](Self::events), but it retries until `test` accepts an event. The caller then gets
    /// every event of that connection. Each reconnection is tested in the same way.
    pub async fn events_when(
        self,
        test: impl FnMut(&ServerEvent) -> Commit + 'a,
    ) -> Result<Response<impl Stream<Item = Result<ServerEvent, ApiError>> + Unpin + 'a>, ApiError>
    {
        self.open_events(Some(test)).await
    }

    async fn open_events<F: FnMut(&ServerEvent) -> Commit + 'a>(
        self,
        test: Option<F>,
    ) -> Result<Response<impl Stream<Item = Result<ServerEvent, ApiError>> + Unpin + 'a>, ApiError>
    {
        let mut prepared = self.prepare()?;
        let sender = &mut prepared.sender;
        let request = sender.request.as_mut().expect("not yet sent");
        request
            .headers_mut()
            .entry(ACCEPT)
            .or_insert(HeaderValue::from_static("text/event-stream"));
        let id = request.headers_mut().remove(LAST_EVENT_ID).filter(|id| !id.is_empty());
        let first_id = id.map(|id| String::from_utf8_lossy(id.as_bytes()).into());
        let is_repeatable =
            matches!(sender.facts.eligibility, Eligibility::Always | Eligibility::WithKey);
        let limit =
            NonZeroUsize::new(sender.client.limits.get_event()).unwrap_or(NonZeroUsize::MIN);
        let mut decoder = SseDecoder::with_limit(limit);
        decoder.reconnect_with_id(first_id.clone());
        let resumes = request.method() == Method::GET && is_repeatable;
        feed::open(prepared, Events { decoder, test, first_id, resumes, wait: None }).await
    }
}

struct Events<F> {
    decoder: SseDecoder,
    test: Option<F>,
    /// The id that the connection began from.
    first_id: Option<Arc<str>>,
    resumes: bool,
    /// The last `retry:` field.
    wait: Option<Duration>,
}

impl<F: FnMut(&ServerEvent) -> Commit> Framing for Events<F> {
    type Item = ServerEvent;

    fn resumes(&self) -> bool {
        self.resumes
    }

    fn headers(&self) -> Result<HeaderMap, ApiError> {
        let id =
            self.first_id.as_ref().map(|id| HeaderValue::from_bytes(id.as_bytes())).transpose();
        let note = "the last event's id has a character that `Last-Event-ID` cannot carry";
        let id =
            id.map_err(|_| ApiError::noted(Failure::permanent(Kind::InvalidResponse), note))?;
        Ok(HeaderMap::from_iter(id.map(|id| (LAST_EVENT_ID, id))))
    }

    fn objection(&self, headers: &HeaderMap) -> Option<&'static str> {
        let given =
            headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
        let is_right =
            given.is_some_and(|given| given.trim().eq_ignore_ascii_case("text/event-stream"));
        (!is_right).then_some("the reply's type is not text/event-stream")
    }

    fn restart(&mut self, was_discarded: bool) {
        if self.resumes && !was_discarded {
            self.first_id = self.decoder.last_event_id().cloned();
        }
        self.decoder.reconnect_with_id(self.first_id.clone());
    }

    fn decode(&mut self, input: &mut Bytes) -> Result<Option<ServerEvent>, ApiError> {
        while let Some(decoded) = self.decoder.next(input) {
            match decoded {
                Ok(SseEvent::Retry(wait)) => {
                    self.wait = Some(millis(wait.into()).max(SHORTEST_WAIT))
                }
                Ok(SseEvent::Message(mut event)) => {
                    // Its buffer is as large as the largest event so far.
                    event.data.shrink_to_fit();
                    let (name, data, id) = (event.event, event.data, event.last_event_id);
                    return Ok(Some(ServerEvent { name, data, id }));
                }
                Err(_) => {
                    let note = "an event is over the limit that `BodyLimits::event` sets";
                    return Err(ApiError::noted(Failure::permanent(Kind::InvalidResponse), note));
                }
            }
        }
        Ok(None)
    }

    fn is_cut(&mut self) -> bool {
        !matches!(self.decode(&mut Bytes::from_static(b"\n\n")), Ok(None))
    }

    fn has_test(&self) -> bool {
        self.test.is_some()
    }

    fn test(&mut self, event: &ServerEvent) -> Commit {
        self.test.as_mut().map_or(Commit::Yes, |test| test(event))
    }

    fn tested<'s>(&'s self, event: &'s ServerEvent) -> &'s [u8] {
        event.data.as_bytes()
    }

    fn size(event: &ServerEvent) -> usize {
        event.name.len() + event.data.len() + event.id.as_ref().map_or(0, |id| id.len())
    }

    fn reconnect_wait(&self) -> Option<Duration> {
        self.wait.filter(|_| self.resumes)
    }
}
