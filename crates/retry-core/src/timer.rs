use core::future::Pending;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use crate::time::Instant;

/// A runtime's clock and sleep. Each adapter crate supplies one.
///
/// The contract:
///
/// - `now` never goes backwards.
/// - A sleep is not ready until `now() >= end`, so a coarse timer rounds up.
/// - No `end` panics or fires early, [`Instant::MAX`] included.
/// - Dropping a sleep releases whatever it registered.
///
/// A sleep that is already due may be ready at once: a call then yields once by itself.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a timer",
    note = "start from an adapter, which fills the timer in: `retry_tokio::retry(..)` or `retry_tokio::retrier(..)`",
    note = "in a test, use `MockTimer`"
)]
pub trait Timer {
    /// What [`sleep_until`](Self::sleep_until) returns. Its output is ignored.
    type Sleep: Future;

    /// The current time.
    fn now(&self) -> Instant;

    /// A future that is ready from `end` on.
    fn sleep_until(&self, end: Instant) -> Self::Sleep;
}

/// A clock that waits by blocking its caller. Wrap it in [`Blocking`] to use it.
pub trait BlockingTimer {
    /// The current time. It never goes backwards.
    fn now(&self) -> Instant;

    /// Blocks until `end` or until the [`waker`](Self::waker) is woken, whichever is first.
    fn block_until(&self, end: Instant);

    /// Lets a cancellation cut a wait short. By default it is seen when the wait ends.
    fn waker(&self) -> Waker {
        Waker::noop().clone()
    }
}

/// Takes a timer's place in a [`Retrier`](crate::Retrier) whose operations are plain functions.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Blocking<T>(pub T);

/// A [`Timer`] or a [`Blocking`] timer. Implement one of those instead.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a timer",
    note = "start from an adapter, which fills the timer in: `retry_tokio::retry(..)` or `retry_tokio::retrier(..)`",
    note = "in a test, use `MockTimer`"
)]
pub trait Clock {
    /// What is kept between polls.
    type Sleep;

    /// The current time.
    fn time(&self) -> Instant;

    /// Ready from `end` on. The caller empties `sleep` before it asks for another `end`.
    fn poll_until(
        &self,
        end: Instant,
        sleep: Pin<&mut Option<Self::Sleep>>,
        cx: &mut Context<'_>,
    ) -> Poll<()>;
}

#[diagnostic::do_not_recommend]
impl<T: Timer> Clock for T {
    type Sleep = T::Sleep;

    #[inline]
    fn time(&self) -> Instant {
        self.now()
    }

    fn poll_until(
        &self,
        end: Instant,
        mut sleep: Pin<&mut Option<T::Sleep>>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        if sleep.is_none() {
            sleep.set(Some(self.sleep_until(end)));
        }
        sleep.as_pin_mut().map_or(Poll::Pending, |sleep| sleep.poll(cx).map(drop))
    }
}

impl<T: BlockingTimer> Clock for Blocking<T> {
    type Sleep = Pending<()>;

    #[inline]
    fn time(&self) -> Instant {
        self.0.now()
    }

    fn poll_until(
        &self,
        end: Instant,
        _: Pin<&mut Option<Pending<()>>>,
        _: &mut Context<'_>,
    ) -> Poll<()> {
        self.0.block_until(end);
        if self.0.now() >= end { Poll::Ready(()) } else { Poll::Pending }
    }
}
