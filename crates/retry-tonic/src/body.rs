use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use retry_core::{Instant, Timer};
use retry_tokio::{TokioSleep, TokioTimer};
use tonic::{Code, Status};

use crate::attempt::PREVIOUS_ATTEMPTS;
use crate::ending::is_due;
use crate::layer::Shared;
use crate::plan::Plan;
use crate::status::{self, BoxError};

pin_project_lite::pin_project! {
    /// The body of a call that is committed. It is never retried, but its deadline still holds.
    pub struct ResponseBody<B> {
        #[pin]
        inner: Option<B>,
        #[pin]
        sleep: Option<TokioSleep>,
        deadline: Option<Instant>,
        previous_attempts: u32,
        // Set if `retryThrottling` has to hear how the call ends.
        throttled: Option<Box<(Arc<Shared>, Plan)>>,
    }
}

impl<B> ResponseBody<B> {
    pub(crate) fn new(
        inner: B,
        deadline: Option<Instant>,
        previous_attempts: u32,
        throttled: Option<Box<(Arc<Shared>, Plan)>>,
    ) -> Self {
        Self { inner: Some(inner), sleep: None, deadline, previous_attempts, throttled }
    }
}

impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { inner: None, sleep: None, deadline: None, previous_attempts: 0, throttled: None }
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let mut this = self.project();
        let Some(inner) = this.inner.as_mut().as_pin_mut() else { return Poll::Ready(None) };
        let out_of_time = || Status::deadline_exceeded("the deadline passed during the response");
        // The clock is read first, since a stream that is always ready would never reach the timer.
        let is_late = this.deadline.is_some_and(|deadline| TokioTimer.now() >= deadline);
        let polled = if is_late { Poll::Pending } else { inner.poll_frame(cx) };
        let mut status = match polled {
            Poll::Ready(None) => return Poll::Ready(None),
            Poll::Ready(Some(Ok(frame))) => {
                let mut trailers = match frame.into_trailers() {
                    Ok(trailers) => trailers,
                    Err(data) => return Poll::Ready(Some(Ok(data))),
                };
                let failed = status::from_trailers(&mut trailers);
                if let Some((shared, plan)) = this.throttled.take().map(|boxed| *boxed) {
                    shared.on_status(&plan, failed.as_ref());
                }
                if failed.is_some() && *this.previous_attempts > 0 {
                    trailers.insert(PREVIOUS_ATTEMPTS, (*this.previous_attempts).into());
                }
                this.inner.set(None);
                return Poll::Ready(Some(Ok(Frame::trailers(trailers))));
            }
            Poll::Ready(Some(Err(error))) => status::from_body_error(error.into()),
            Poll::Pending => {
                let Some(deadline) = *this.deadline else { return Poll::Pending };
                if this.sleep.is_none() {
                    this.sleep.set(Some(TokioTimer.sleep_until(deadline)));
                }
                if let Some(sleep) = this.sleep.as_pin_mut().filter(|_| !is_late) {
                    ready!(sleep.poll(cx));
                }
                out_of_time()
            }
        };
        if status.code() == Code::Cancelled && is_due(*this.deadline) {
            status = out_of_time();
        }
        if *this.previous_attempts > 0 {
            status.metadata_mut().insert(PREVIOUS_ATTEMPTS, (*this.previous_attempts).into());
        }
        this.inner.set(None);
        Poll::Ready(Some(Err(status)))
    }

    fn is_end_stream(&self) -> bool {
        self.inner.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
