use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;

/// What the server does with one request, after it has read all of it.
#[derive(Clone, Debug)]
pub enum Reply {
    Respond {
        status: u16,
        headers: HeaderMap,
        body: Bytes,
        ending: Ending,
    },
    /// Says nothing, for ever.
    Stall,
    /// Resets the TCP connection.
    Reset,
    /// Closes an HTTP/1.1 connection, or resets an HTTP/2 stream.
    Close,
    /// Answers with bytes that are not HTTP. Not for TLS.
    Garbage,
    /// HTTP/2's REFUSED_STREAM.
    Refuse,
    /// Resets an HTTP/2 stream with NO_ERROR, which does not say that it went unprocessed.
    ResetStream,
    /// An HTTP/2 GOAWAY with this error code, and a last stream id below every request's. Not for TLS.
    GoAway(u32),
    /// An HTTP/2 GOAWAY that covers the request, with this code, and then a closed connection. Not for TLS.
    GoAwayAfter(u32),
}

/// How a response's body ends.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Complete,
    /// Sends the body, and then nothing.
    Stall,
    /// Sends the body, and then breaks off.
    Cut,
    /// Sends the body, and then resets the HTTP/2 stream for this reason.
    Reset(h2::Reason),
    /// Repeats the body this many times, with a pause before each.
    Repeat(usize, Duration),
    /// Sends the body, pauses, and sends it once more.
    Twice(Duration),
}

impl Reply {
    pub fn status(status: u16) -> Self {
        let (headers, body) = Default::default();
        Self::Respond { status, headers, body, ending: Ending::Complete }
    }

    pub fn ok(body: impl Into<Bytes>) -> Self {
        Self::status(200).body(body)
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        if let Self::Respond { headers, .. } = &mut self {
            headers.append(name, HeaderValue::try_from(value.to_string()).expect("a header value"));
        }
        self
    }

    pub fn body(mut self, bytes: impl Into<Bytes>) -> Self {
        if let Self::Respond { body, .. } = &mut self {
            *body = bytes.into();
        }
        self
    }

    pub fn ending(mut self, how: Ending) -> Self {
        if let Self::Respond { ending, .. } = &mut self {
            *ending = how;
        }
        self
    }
}

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Body = UnsyncBoxBody<Bytes, BoxError>;

pub(crate) fn response(
    status: u16,
    headers: HeaderMap,
    body: Bytes,
    ending: Ending,
) -> Response<Body> {
    let first = stream::iter([Ok(body.clone())]);
    let chunks = match ending {
        Ending::Complete => None,
        Ending::Stall => Some(first.chain(stream::pending()).boxed()),
        Ending::Cut | Ending::Reset(_) => {
            let error = move |()| match ending {
                Ending::Reset(reason) => Err(h2::Error::from(reason).into()),
                _ => Err("cut".into()),
            };
            // The pause lets what came before reach the client.
            let cut = stream::once(tokio::time::sleep(Duration::from_millis(20)));
            Some(first.chain(cut.map(error)).boxed())
        }
        Ending::Twice(pause) => {
            let (pause, again) = (stream::once(tokio::time::sleep(pause)), body.clone());
            Some(first.chain(pause.map(move |()| Ok(again.clone()))).boxed())
        }
        Ending::Repeat(times, pause) => {
            let chunks = stream::repeat(body.clone()).take(times).then(move |chunk| async move {
                if !pause.is_zero() {
                    tokio::time::sleep(pause).await;
                }
                Ok(chunk)
            });
            Some(chunks.boxed())
        }
    };
    let mut response = Response::new(match chunks {
        Some(chunks) => StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync(),
        None => Full::new(body).map_err(|never| match never {}).boxed_unsync(),
    });
    (*response.status_mut(), *response.headers_mut()) =
        (status.try_into().expect("a status"), headers);
    response
}
