//! How both layers start an attempt: readiness, then a call, on one instance of the service.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use retry_core::StopReason;
use retry_core::driver::{Operation, Outcome};
use tower_service::Service;

/// What a layer keeps in order to send a request again.
pub trait Resend<S: Service<Self::Request>> {
    type Request;
    type Future: Salvage<Output = Result<Self::Response, Self::Error>>;
    type Response;
    type Error;

    /// Calls a service that is ready with a copy of the request.
    fn send(&mut self, service: &mut S) -> Result<Self::Future, Self::Error>;

    fn convert(error: S::Error) -> Self::Error;

    fn can_resend(&self) -> bool {
        true
    }

    fn supersede(&mut self) {}
}

/// An attempt's future, which may have something to show when it times out.
pub trait Salvage: Future {
    fn salvage(self: Pin<&mut Self>) -> Option<Self::Output> {
        None
    }
}

pin_project_lite::pin_project! {
    pub struct Reissue<S, R, Fut> {
        #[pin]
        future: Option<Fut>,
        // The means to retry, and why there are none if so. In a `Result`, a large request would be
        // copied in pieces, which is slow.
        spare: Option<(S, R)>,
        lack: StopReason,
    }
}

impl<S, R, Fut> Reissue<S, R, Fut> {
    /// `first` is the attempt that the layer's `call` has already made.
    #[inline]
    pub fn new(first: Fut, spare: Option<(S, R)>, lack: StopReason) -> Self {
        Self { future: Some(first), spare, lack }
    }
}

impl<S: Service<R::Request>, R: Resend<S>> Outcome for Reissue<S, R, R::Future> {
    type Value = R::Response;
    type Error = R::Error;
}

impl<S: Service<R::Request> + Clone, R: Resend<S>> Operation for Reissue<S, R, R::Future> {
    #[inline(always)]
    fn poll_attempt(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<R::Response, R::Error>> {
        let mut this = self.project();
        if this.future.is_none()
            && let Some((service, request)) = this.spare
        {
            if let Err(error) = ready!(service.poll_ready(cx)) {
                // A service whose readiness failed must not be used again.
                (*this.spare, *this.lack) = (None, StopReason::Permanent);
                return Poll::Ready(Err(R::convert(error)));
            }
            this.future.set(Some(request.send(service)?));
        }
        match this.future.as_pin_mut() {
            Some(future) => future.poll(cx),
            None => Poll::Pending,
        }
    }

    #[inline]
    fn end_attempt(self: Pin<&mut Self>) {
        self.project().future.set(None);
    }

    fn salvage(self: Pin<&mut Self>) -> Option<Result<R::Response, R::Error>> {
        self.project().future.as_pin_mut()?.salvage()
    }

    fn obstacle(&self) -> Option<StopReason> {
        match &self.spare {
            Some((_, request)) => (!request.can_resend()).then_some(StopReason::NotReplayable),
            None => Some(self.lack),
        }
    }

    fn supersede(self: Pin<&mut Self>) {
        if let Some((service, request)) = self.project().spare {
            request.supersede();
            // An attempt that timed out while waiting for readiness has a place in some queue, or
            // half a permit. A fresh clone has neither.
            *service = service.clone();
        }
    }
}
