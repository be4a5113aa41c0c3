//! The two things beside its operation that can wake a call: a timer and a cancellation.

use core::pin::Pin;
use core::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::operation::poll_some;
use crate::time::Instant;
use crate::timer::Clock;

pin_project! {
    /// The one timer slot that serves a call's timeouts and its waits. It is armed only when polled.
    #[derive(Debug)]
    pub struct Sleep<S> {
        #[pin]
        sleep: Option<S>,
        // The wait was over at its first poll, and the call has yielded.
        yielded: bool,
    }
}

impl<S> Sleep<S> {
    #[inline]
    pub fn new() -> Self {
        Self { sleep: None, yielded: false }
    }

    /// Ready from `end` on. Call [`clear`](Self::clear) before asking for another `end`.
    #[inline]
    pub fn poll_until(
        self: Pin<&mut Self>,
        clock: &impl Clock<Sleep = S>,
        end: Instant,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        clock.poll_until(end, self.project().sleep, cx)
    }

    /// The same for a wait, which is pending at least once. Otherwise attempts that fail at once
    /// could starve every other task.
    pub fn poll_wait(
        self: Pin<&mut Self>,
        clock: &impl Clock<Sleep = S>,
        end: Instant,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let mut this = self.project();
        if core::mem::take(this.yielded) {
            return Poll::Ready(());
        }
        let is_first_poll = this.sleep.is_none();
        ready!(clock.poll_until(end, this.sleep.as_mut(), cx));
        this.sleep.set(None);
        if is_first_poll {
            *this.yielded = true;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    #[inline]
    pub fn clear(self: Pin<&mut Self>) {
        self.project().sleep.set(None);
    }
}

pin_project! {
    /// From [`Call::cancel_on`](crate::Call::cancel_on). It stays ready once its signal has fired.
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

impl<F: Future> Future for CancelOn<F> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut signal = self.project().signal;
        if signal.is_some() {
            ready!(poll_some(signal.as_mut(), cx));
            signal.set(None);
        }
        Poll::Ready(())
    }
}
