//! Where an attempt ends: at the response's head, or after its body.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::Response;
use http::response::Parts;
use http_body::Body;
use http_body_util::Full;
use pin_project_lite::pin_project;
use retry_http::BodyLimits;
use retry_http::integration::Collector;

use super::BoxError;

/// [`Streamed`] or [`Buffered`], for an inner service whose future is `F`.
pub trait ResponseMode<F>: Copy {
    /// The body of the responses that the layer returns.
    type Body;
    #[doc(hidden)]
    type Future: Future<Output = Result<Response<Self::Body>, BoxError>>;
    #[doc(hidden)]
    fn read(self, future: F) -> Self::Future;
    /// The response of an attempt that has timed out, if enough of one had arrived.
    #[doc(hidden)]
    fn on_timeout(_attempt: Pin<&mut Self::Future>) -> Option<Response<Self::Body>> {
        None
    }
}

/// An attempt ends when the response's head arrives. The body is the caller's to read.
#[derive(Clone, Copy, Debug)]
pub struct Streamed;

/// An attempt includes reading the body. A success's trailers are kept as a `HeaderMap` extension.
#[derive(Clone, Copy, Debug)]
pub struct Buffered(pub(super) BodyLimits);

/// An extension on a buffered error response whose body was too long, broke off or stalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Truncated;

impl<B, E: Into<BoxError>, F: Future<Output = Result<Response<B>, E>>> ResponseMode<F>
    for Streamed
{
    type Body = B;
    type Future = Head<F>;

    #[inline]
    fn read(self, future: F) -> Head<F> {
        Head { future }
    }
}

pin_project! {
    #[derive(Debug)]
    pub struct Head<F> {
        #[pin]
        future: F,
    }
}

impl<T, E: Into<BoxError>, F: Future<Output = Result<T, E>>> Future for Head<F> {
    type Output = Result<T, BoxError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().future.poll(cx).map_err(Into::into)
    }
}

impl<B, E, F> ResponseMode<F> for Buffered
where
    B: Body<Error: Into<BoxError>>,
    E: Into<BoxError>,
    F: Future<Output = Result<Response<B>, E>>,
{
    type Body = Full<Bytes>;
    type Future = Whole<F, B>;

    fn read(self, future: F) -> Whole<F, B> {
        Whole { head: Head { future }, body: None, so_far: None, limits: self.0 }
    }

    fn on_timeout(attempt: Pin<&mut Whole<F, B>>) -> Option<Response<Full<Bytes>>> {
        attempt.truncated_error()
    }
}

pin_project! {
    #[derive(Debug)]
    pub struct Whole<F, B> {
        #[pin]
        head: Head<F>,
        #[pin]
        body: Option<B>,
        so_far: Option<(Parts, Collector)>,
        limits: BodyLimits,
    }
}

/// An error that came after the head. Whatever it says, the request was processed, so one that
/// reads as "never sent" is wrapped.
fn late(error: BoxError) -> BoxError {
    if retry_http::classify_error(&*error).may_have_applied() {
        return error;
    }
    std::io::Error::new(std::io::ErrorKind::ConnectionAborted, error).into()
}

fn is_error(parts: &Parts) -> bool {
    parts.status.as_u16() >= 400
}

/// An extension that shows a buffered body to the classifier, since `Full` does not.
#[derive(Clone)]
pub(super) struct Read(pub Bytes);

fn assemble((mut parts, collector): (Parts, Collector)) -> Response<Full<Bytes>> {
    let body = collector.finish();
    parts.extensions.insert(Read(body.clone()));
    Response::from_parts(parts, Full::new(body))
}

impl<B, F> Future for Whole<F, B>
where
    B: Body<Error: Into<BoxError>>,
    Head<F>: Future<Output = Result<Response<B>, BoxError>>,
{
    type Output = Result<Response<Full<Bytes>>, BoxError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.as_mut().project();
        if this.body.is_none() {
            let (parts, body) = ready!(this.head.poll(cx))?.into_parts();
            let collector =
                Collector::new(*this.limits, !is_error(&parts), body.size_hint().exact())?;
            *this.so_far = Some((parts, collector));
            this.body.set(Some(body));
        }
        let (Some(mut body), Some((parts, collector))) = (this.body.as_pin_mut(), &mut this.so_far)
        else {
            return Poll::Pending;
        };
        Poll::Ready(match ready!(collector.poll_collect(|| poll_chunk(body.as_mut(), parts, cx))) {
            Ok(()) => Ok(this.so_far.take().map(assemble).unwrap_or_default()),
            Err(error) => self.truncated_error().ok_or_else(|| late(error)),
        })
    }
}

/// The body's next data. Its trailers become an extension, and read as no data.
fn poll_chunk<B: Body<Error: Into<BoxError>>>(
    body: Pin<&mut B>,
    parts: &mut Parts,
    cx: &mut Context<'_>,
) -> Poll<Option<Result<Bytes, BoxError>>> {
    body.poll_frame(cx).map_err(Into::into).map_ok(|frame| match frame.into_data() {
        Ok(mut data) => data.copy_to_bytes(data.remaining()),
        Err(frame) => {
            if let Ok(trailers) = frame.into_trailers() {
                parts.extensions.insert(trailers);
            }
            Bytes::new()
        }
    })
}

impl<F, B> Whole<F, B> {
    /// The response so far, if its status is an error. That decides alone, whatever becomes of the body.
    fn truncated_error(self: Pin<&mut Self>) -> Option<Response<Full<Bytes>>> {
        let mut response = assemble(self.project().so_far.take_if(|(parts, _)| is_error(parts))?);
        response.headers_mut().remove(http::header::CONTENT_LENGTH);
        response.extensions_mut().insert(Truncated);
        Some(response)
    }
}
