//! How both layers start an attempt: readiness, then a call, on one instance of the service.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use retry_core::integration::{Operation, Outcome};
use retry_core::{Failure, StopReason};
use tower_service::Service;

/// What a layer keeps in order to send a request again.
pub trait Resend<S: Service<Self::Request>> {
    type Request;
    type Future: Future<Output = Result<Self::Response, Self::Error>>;
    type Response;
    type Error;

    /// Calls a service that is ready with a copy of the request.
    fn send(&mut self, service: &mut S) -> Result<Self::Future, Self::Error>;

    fn convert(error: S::Error) -> Self::Error;

    /// As in [`Operation::can_retry`].
    fn can_retry(&self, _failure: &Failure) -> Result<(), StopReason> {
        Ok(())
    }

    /// As in [`Operation::on_timeout`].
    fn on_timeout(_attempt: Pin<&mut Self::Future>) -> Option<Result<Self::Response, Self::Error>> {
        None
    }

    /// As in [`Operation::on_wait`].
    fn on_wait(&mut self) {}
}

pin_project_lite::pin_project! {
    pub struct Reissue<S, R, Fut> {
        #[pin]
        future: Option<Fut>,
        // The first attempt's service and request, while it waits for its turn.
        deferred: Option<Box<(S, R)>>,
        // The service and the request for a retry, or why there can be none.
        spare: Result<(S, R), StopReason>,
    }
}

impl<S, R, Fut> Reissue<S, R, Fut> {
    /// `first` is the attempt that the layer's `call` has already made.
    #[inline]
    pub fn new(first: Fut, spare: Result<(S, R), StopReason>) -> Self {
        Self { future: Some(first), deferred: None, spare }
    }

    /// For a call that is paced. The first attempt gives up the readiness of `service`, since it may
    /// have long to wait, and asks again when its turn comes.
    pub fn deferred(service: &mut S, first: R, spare: Result<(S, R), StopReason>) -> Self
    where
        S: Clone,
    {
        *service = service.clone();
        Self { future: None, deferred: Some(Box::new((service.clone(), first))), spare }
    }
}

impl<S: Service<R::Request>, R: Resend<S>> Outcome for Reissue<S, R, R::Future> {
    type Value = R::Response;
    type Error = R::Error;
}

impl<S: Service<R::Request> + Clone, R: Resend<S>> Operation for Reissue<S, R, R::Future> {
    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<R::Response, R::Error>> {
        let mut this = self.project();
        if this.future.is_none()
            && let Some((service, request)) =
                this.deferred.as_deref_mut().or(this.spare.as_mut().ok())
        {
            if let Err(error) = ready!(service.poll_ready(cx)) {
                // A service whose readiness failed must not be used again.
                *this.spare = Err(StopReason::Permanent);
                return Poll::Ready(Err(R::convert(error)));
            }
            this.future.set(Some(request.send(service)?));
        }
        match this.future.as_pin_mut() {
            Some(future) => future.poll(cx),
            None => Poll::Pending,
        }
    }

    fn on_timeout(self: Pin<&mut Self>) -> Option<Result<R::Response, R::Error>> {
        R::on_timeout(self.project().future.as_pin_mut()?)
    }

    #[inline]
    fn end(self: Pin<&mut Self>) {
        let mut this = self.project();
        this.future.set(None);
        *this.deferred = None;
    }

    fn can_retry(&self, failure: &Failure) -> Result<(), StopReason> {
        let (_, request) = self.spare.as_ref().map_err(|&reason| reason)?;
        request.can_retry(failure)
    }

    fn on_wait(self: Pin<&mut Self>) {
        if let Ok((service, request)) = self.project().spare {
            request.on_wait();
            // An attempt that timed out while waiting for readiness has a place in some queue, or
            // half a permit. A fresh clone has neither.
            *service = service.clone();
        }
    }
}
