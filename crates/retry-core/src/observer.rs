use core::fmt;
use core::time::Duration;

use crate::breaker::Circuit;
use crate::failure::Failure;
use crate::report::Report;
use crate::span::SpanSlot;

/// Sees everything that happens in a call. Logs, metrics and `on_retry` are all observers.
///
/// A function or closure that takes `&Event<E>` is one. It runs inside the call, so keep it quick.
pub trait Observer<E> {
    /// Called for each event, in order.
    fn observe(&self, event: &Event<'_, E>);
}

impl<E, F: Fn(&Event<'_, E>)> Observer<E> for F {
    fn observe(&self, event: &Event<'_, E>) {
        self(event);
    }
}

/// An observer that belongs to one call, and so may be `FnMut`. A pair tells both of its members.
pub trait CallObserver<E> {
    /// Called for each event, in order.
    #[inline]
    fn on_event(&mut self, _event: &Event<'_, E>) {}
}

impl<E> CallObserver<E> for () {}

impl<E, A: CallObserver<E>, B: CallObserver<E>> CallObserver<E> for (A, B) {
    #[inline]
    fn on_event(&mut self, event: &Event<'_, E>) {
        self.0.on_event(event);
        self.1.on_event(event);
    }
}

/// From [`Call::observe`](crate::Call::observe).
#[derive(Debug)]
pub struct Observe<O>(pub(crate) O);

impl<E, O: Observer<E>> CallObserver<E> for Observe<O> {
    fn on_event(&mut self, event: &Event<'_, E>) {
        self.0.observe(event);
    }
}

/// From [`Call::on_retry`](crate::Call::on_retry).
#[derive(Debug)]
pub struct OnRetry<F>(pub(crate) F);

impl<E, F: FnMut(&Retrying<'_, E>)> CallObserver<E> for OnRetry<F> {
    #[inline]
    fn on_event(&mut self, event: &Event<'_, E>) {
        if let Event::Retry(retrying) = event {
            self.0(retrying);
        }
    }
}

/// One thing that happened in a call. An error is `None` if the attempt timed out, or if the
/// failure was an `Ok` value.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Event<'a, E> {
    /// An attempt begins.
    #[non_exhaustive]
    Attempt {
        /// Its number, from 1.
        number: u32,
        #[doc(hidden)]
        span: &'a SpanSlot,
    },
    /// An attempt failed. A cancellation is not a failure.
    #[non_exhaustive]
    Failure {
        /// The attempt's number.
        attempt: u32,
        /// How it was classified.
        failure: Failure,
        /// What the operation returned.
        error: Option<&'a E>,
    },
    /// A wait begins after a failure, and a retry follows it.
    Retry(Retrying<'a, E>),
    /// A wait begins because the thing being polled is not ready.
    NotYet(Wait),
    /// A wait ended and the budget held the retry back, so another wait begins.
    Postponed(Wait),
    /// A circuit breaker changed to this state.
    Circuit(Circuit),
    /// The call ended, well or not. The report says why.
    #[non_exhaustive]
    Stop {
        /// Why, and after how much.
        report: Report,
        /// The error that the call ends with.
        error: Option<&'a E>,
    },
}

impl<'a, E> Event<'a, E> {
    /// The same event for an observer of another error type.
    pub(crate) fn without_error<F>(&self) -> Event<'a, F> {
        match *self {
            Self::Attempt { number, span } => Event::Attempt { number, span },
            Self::Failure { attempt, failure, .. } => {
                Event::Failure { attempt, failure, error: None }
            }
            Self::Retry(Retrying { wait, failure, .. }) => {
                Event::Retry(Retrying { wait, failure, error: None })
            }
            Self::NotYet(wait) => Event::NotYet(wait),
            Self::Postponed(wait) => Event::Postponed(wait),
            Self::Circuit(circuit) => Event::Circuit(circuit),
            Self::Stop { report, .. } => Event::Stop { report, error: None },
        }
    }
}

/// A wait that is beginning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Wait {
    pub(crate) attempt: u32,
    pub(crate) delay: u64,
}

impl Wait {
    /// The number of the attempt before the wait.
    pub const fn attempt(&self) -> u32 {
        self.attempt
    }

    /// How long the wait is.
    pub const fn delay(&self) -> Duration {
        Duration::from_nanos(self.delay)
    }
}

/// A failure that will be retried. `Display` makes a log line of it.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Retrying<'a, E> {
    pub(crate) wait: Wait,
    pub(crate) failure: Failure,
    pub(crate) error: Option<&'a E>,
}

impl<'a, E> Retrying<'a, E> {
    /// The number of the attempt that failed.
    pub const fn attempt(&self) -> u32 {
        self.wait.attempt
    }

    /// The wait before the next attempt.
    pub const fn delay(&self) -> Duration {
        self.wait.delay()
    }

    /// How the failure was classified.
    pub const fn failure(&self) -> Failure {
        self.failure
    }

    /// The error, unless the attempt timed out or the failure was an `Ok` value.
    pub const fn error(&self) -> Option<&'a E> {
        self.error
    }
}

impl<E: fmt::Display> fmt::Display for Retrying<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "attempt {} failed, retrying in {:.1?}: ", self.attempt(), self.delay())?;
        match self.error {
            Some(error) => error.fmt(f),
            None => self.failure.kind().fmt(f),
        }
    }
}
