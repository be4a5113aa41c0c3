use core::pin::Pin;
use core::task::Context;

/// A call's source of cancellation.
pub trait Cancel {
    /// Whether it can ever fire.
    const POSSIBLE: bool;

    /// Whether it has fired. If not, the task is woken when it does.
    fn poll_cancelled(self: Pin<&mut Self>, cx: &mut Context<'_>) -> bool;
}

/// A call that only dropping can cancel.
#[derive(Clone, Copy, Debug)]
pub struct NoCancel;

impl Cancel for NoCancel {
    const POSSIBLE: bool = false;

    #[inline]
    fn poll_cancelled(self: Pin<&mut Self>, _: &mut Context<'_>) -> bool {
        false
    }
}

pin_project_lite::pin_project! {
    /// From [`Call::cancel_on`](crate::Call::cancel_on).
    #[derive(Debug)]
    pub struct CancelOn<F> {
        #[pin]
        signal: Option<F>,
    }
}

impl<F> CancelOn<F> {
    pub(crate) fn new(signal: F) -> Self {
        Self { signal: Some(signal) }
    }
}

impl<F: Future> Cancel for CancelOn<F> {
    const POSSIBLE: bool = true;

    #[inline]
    fn poll_cancelled(self: Pin<&mut Self>, cx: &mut Context<'_>) -> bool {
        let mut signal = self.project().signal;
        if signal.as_mut().as_pin_mut().is_some_and(|signal| signal.poll(cx).is_ready()) {
            signal.set(None);
        }
        signal.is_none()
    }
}
