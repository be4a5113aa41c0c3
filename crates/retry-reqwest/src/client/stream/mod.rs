//! Streamed replies: raw bytes, and server-sent events.

#[cfg(feature = "sse")]
mod events;
mod feed;

use bytes::{Bytes, BytesMut};
use futures_util::Stream;
use http::Response;
use retry_core::Failure;

use super::request::ApiRequest;
use crate::error::ApiError;
#[cfg(feature = "sse")]
pub use events::ServerEvent;
use feed::Framing;

/// A test's verdict on the beginning of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commit {
    /// The reply is good. The caller gets it from its beginning, and it is never replayed.
    Yes,
    /// Nothing shows that yet, as after a keep-alive.
    NotYet,
    /// The attempt has failed, as with a leading error event. It counts as possibly applied.
    Fail(Failure),
}

/// Streams. The attempt timeout bounds the wait for the head, and the
/// [`idle_timeout`](Self::idle_timeout) each silence after it. A deadline, if the policy has one,
/// bounds the wait for the first item.
impl<'a, C: Future + 'a> ApiRequest<'a, C> {
    /// The response with its body as a stream, once the first bytes have come. Until then it retries
    /// as any call does. After that, a break ends the stream with an error.
    pub async fn stream(
        self,
    ) -> Result<Response<impl Stream<Item = Result<Bytes, ApiError>> + Unpin + 'a>, ApiError> {
        let raw = Raw { test: None::<fn(&[u8]) -> Commit>, so_far: BytesMut::new() };
        feed::open(self.prepare()?, raw).await
    }

    /// [`stream`](Self::stream), but it retries until `test` accepts the beginning of a body. `test`
    /// sees all the bytes so far, each time that more come.
    pub async fn stream_when(
        self,
        test: impl FnMut(&[u8]) -> Commit + 'a,
    ) -> Result<Response<impl Stream<Item = Result<Bytes, ApiError>> + Unpin + 'a>, ApiError> {
        feed::open(self.prepare()?, Raw { test: Some(test), so_far: BytesMut::new() }).await
    }
}

/// A body's chunks as they come.
struct Raw<F> {
    test: Option<F>,
    so_far: BytesMut,
}

impl<F: FnMut(&[u8]) -> Commit> Framing for Raw<F> {
    type Item = Bytes;

    fn restart(&mut self, _: bool) {
        self.so_far.clear();
    }

    fn decode(&mut self, input: &mut Bytes) -> Result<Option<Bytes>, ApiError> {
        Ok((!input.is_empty()).then(|| std::mem::take(input)))
    }

    fn has_test(&self) -> bool {
        self.test.is_some()
    }

    fn test(&mut self, chunk: &Bytes) -> Commit {
        let Some(test) = &mut self.test else { return Commit::Yes };
        self.so_far.extend_from_slice(chunk);
        test(&self.so_far)
    }

    fn tested<'s>(&'s self, _: &'s Bytes) -> &'s [u8] {
        &self.so_far
    }

    fn size(chunk: &Bytes) -> usize {
        chunk.len()
    }
}
