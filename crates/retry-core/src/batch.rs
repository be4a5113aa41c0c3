//! A call that sends many items, and sends again only those that were left undone.

use core::pin::Pin;
use core::task::{Context, Poll, ready};
use std::vec::Vec;

use crate::attempt::Attempt;
use crate::call::Call;
use crate::call::future::Running;
use crate::call::operation::{Operation, Outcome, Shortfall, poll_some};
use crate::retrier::{Borrowed, Retrier};
use crate::timer::Timer;

impl<T: Timer, E> Retrier<T, E> {
    /// Retries a bulk operation. `send` gets the items that are left, and returns those to send again.
    ///
    /// `items` is empty after a success. However else the call ends, even if it is dropped, they are
    /// the items that are not known to be done. If only such leftovers stop it, the error is an
    /// [`Interrupted`](crate::Interrupted).
    ///
    /// An attempt that leaves fewer items than ever renews the attempts and the backoff, but not a deadline.
    /// After an error or a timeout, all that attempt's items are sent again, unless the call is a
    /// [`write`](Call::write).
    pub fn batch<'i, I: Clone, F, Fut>(
        &self,
        items: &'i mut Vec<I>,
        send: F,
    ) -> Call<Borrowed<'_, T, E>, Running<Batch<'i, I, F, Fut>, T::Sleep>>
    where
        F: FnMut(Vec<I>) -> Fut,
        Fut: Future<Output = Result<Vec<I>, E>>,
    {
        Call::new(
            self.config(),
            Batch { fewest: items.len(), items, send, future: None, shortfall: None },
        )
        .timed()
    }
}

pin_project_lite::pin_project! {
    /// From [`Retrier::batch`].
    #[derive(Debug)]
    pub struct Batch<'i, I, F, Fut> {
        items: &'i mut Vec<I>,
        // The fewest items that have been left. Only beating that is progress, so a batch always ends.
        fewest: usize,
        send: F,
        #[pin]
        future: Option<Fut>,
        shortfall: Option<Shortfall>,
    }
}

impl<I, F, Fut: Future<Output = Result<Vec<I>, E>>, E> Outcome for Batch<'_, I, F, Fut> {
    type Value = ();
    type Error = E;
}

impl<I: Clone, F, Fut, E> Operation for Batch<'_, I, F, Fut>
where
    F: FnMut(Vec<I>) -> Fut,
    Fut: Future<Output = Result<Vec<I>, E>>,
{
    fn start(self: Pin<&mut Self>, _: Attempt) {
        let mut this = self.project();
        *this.shortfall = None;
        if !this.items.is_empty() {
            this.future.set(Some((this.send)(this.items.clone())));
        }
    }

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        let this = self.project();
        if !this.items.is_empty() {
            let left = ready!(poll_some(this.future, cx))?;
            let shortfall =
                if left.len() < *this.fewest { Shortfall::Part } else { Shortfall::All };
            *this.shortfall = (!left.is_empty()).then_some(shortfall);
            *this.fewest = left.len().min(*this.fewest);
            **this.items = left;
        }
        Poll::Ready(Ok(()))
    }

    fn end(self: Pin<&mut Self>) {
        self.project().future.set(None);
    }

    fn shortfall(&self) -> Option<Shortfall> {
        self.shortfall
    }
}
