use crate::decide::failure::{Failure, Kind};
use crate::decide::report::StopReason;
use crate::observer::{Event, Observer, Retrying};

/// What an attempt's outcome means for the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The call is done.
    Success,
    /// The attempt worked, but the thing being polled is not ready.
    NotYet,
    /// The attempt failed.
    Failure(Failure),
    /// The same, and a `when` has settled whether to retry. A later classifier leaves that alone.
    Settled(Failure),
}

impl Verdict {
    /// Before any classifier speaks, `Ok` succeeds and every error is retried.
    #[inline]
    pub fn of<T, E>(outcome: &Result<T, E>) -> Self {
        match outcome {
            Ok(_) => Self::Success,
            Err(_) => Self::Failure(Failure::transient(Kind::Unknown)),
        }
    }

    /// The failure, if this is one.
    #[inline]
    pub fn failure(self) -> Option<Failure> {
        match self {
            Self::Failure(failure) | Self::Settled(failure) => Some(failure),
            _ => None,
        }
    }
}

impl From<Option<Failure>> for Verdict {
    #[inline]
    fn from(failure: Option<Failure>) -> Self {
        failure.map_or(Self::Success, Self::Failure)
    }
}

/// Which events some [`Hooks`] want. They may be given others too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// None.
    None,
    /// Those that begin a wait. A first attempt that succeeds pays nothing for them.
    Waits,
    /// Every one. This costs a success two clock reads.
    All,
}

/// A call's classifiers and observers. A pair runs its first member and then its second.
pub trait Hooks<T, E> {
    /// Revises the verdict of the hooks before this one.
    #[inline]
    fn classify(&mut self, _outcome: &Result<T, E>, verdict: Verdict) -> Verdict {
        verdict
    }

    /// Why the request must not be sent again after `failure`, if it must not.
    #[inline]
    fn veto(&self, _failure: &Failure) -> Option<StopReason> {
        None
    }

    /// Which events to pass to [`observe`](Self::observe).
    #[inline]
    fn interest(&self) -> Interest {
        Interest::None
    }

    /// Receives an event. Override [`interest`](Self::interest) too, or none may come.
    #[inline]
    fn observe(&mut self, _event: &Event<'_, E>) {}
}

impl<T, E> Hooks<T, E> for () {}

impl<T, E, A: Hooks<T, E>, B: Hooks<T, E>> Hooks<T, E> for (A, B) {
    #[inline]
    fn classify(&mut self, outcome: &Result<T, E>, verdict: Verdict) -> Verdict {
        let verdict = self.0.classify(outcome, verdict);
        self.1.classify(outcome, verdict)
    }

    #[inline]
    fn veto(&self, failure: &Failure) -> Option<StopReason> {
        self.0.veto(failure).or_else(|| self.1.veto(failure))
    }

    #[inline]
    fn interest(&self) -> Interest {
        self.0.interest().max(self.1.interest())
    }

    #[inline]
    fn observe(&mut self, event: &Event<'_, E>) {
        self.0.observe(event);
        self.1.observe(event);
    }
}

/// From [`Call::when`](crate::Call::when).
#[derive(Clone, Copy, Debug)]
pub struct When<F>(pub F);

impl<T, E, F: FnMut(&E) -> bool> Hooks<T, E> for When<F> {
    #[inline]
    fn classify(&mut self, outcome: &Result<T, E>, verdict: Verdict) -> Verdict {
        match (outcome, verdict) {
            (Err(error), Verdict::Failure(failure)) => {
                Verdict::Settled(failure.retryable(self.0(error)))
            }
            (Err(error), Verdict::Settled(failure)) => {
                Verdict::Settled(failure.retryable(failure.is_retryable() && self.0(error)))
            }
            _ => verdict,
        }
    }
}

/// From [`Call::classify`](crate::Call::classify).
#[derive(Clone, Copy, Debug)]
pub struct Classify<F>(pub F);

impl<T, E, F: FnMut(&E) -> Failure> Hooks<T, E> for Classify<F> {
    #[inline]
    fn classify(&mut self, outcome: &Result<T, E>, verdict: Verdict) -> Verdict {
        match (outcome, verdict) {
            (Err(error), Verdict::Settled(earlier)) => {
                Verdict::Settled(self.0(error).retryable(earlier.is_retryable()))
            }
            (Err(error), _) => Verdict::Failure(self.0(error)),
            (Ok(_), _) => verdict,
        }
    }
}

/// From [`Call::when_ok`](crate::Call::when_ok).
#[derive(Clone, Copy, Debug)]
pub struct WhenOk<F>(pub F);

impl<T, E, F: FnMut(&T) -> bool> Hooks<T, E> for WhenOk<F> {
    #[inline]
    fn classify(&mut self, outcome: &Result<T, E>, verdict: Verdict) -> Verdict {
        ClassifyOk(|value: &T| self.0(value).then_some(Failure::transient(Kind::Unknown)))
            .classify(outcome, verdict)
    }
}

/// From [`Call::classify_ok`](crate::Call::classify_ok).
#[derive(Clone, Copy, Debug)]
pub struct ClassifyOk<F>(pub F);

impl<T, E, F: FnMut(&T) -> Option<Failure>> Hooks<T, E> for ClassifyOk<F> {
    #[inline]
    fn classify(&mut self, outcome: &Result<T, E>, verdict: Verdict) -> Verdict {
        outcome.as_ref().ok().and_then(&mut self.0).map_or(verdict, Verdict::Failure)
    }
}

/// From [`Call::observe`](crate::Call::observe).
#[derive(Clone, Copy, Debug)]
pub struct Observe<O>(pub O);

impl<T, E, O: Observer<E>> Hooks<T, E> for Observe<O> {
    #[inline]
    fn interest(&self) -> Interest {
        Interest::All
    }

    fn observe(&mut self, event: &Event<'_, E>) {
        self.0.observe(event);
    }
}

/// From [`Call::on_retry`](crate::Call::on_retry).
#[derive(Clone, Copy, Debug)]
pub struct OnRetry<F>(pub F);

impl<T, E, F: FnMut(&Retrying<'_, E>)> Hooks<T, E> for OnRetry<F> {
    #[inline]
    fn interest(&self) -> Interest {
        Interest::Waits
    }

    #[inline]
    fn observe(&mut self, event: &Event<'_, E>) {
        if let Event::Retry(retrying) = event {
            self.0(retrying);
        }
    }
}

/// Forbids every retry, if it holds a reason.
#[derive(Clone, Copy, Debug)]
pub struct Veto(pub Option<StopReason>);

impl<T, E> Hooks<T, E> for Veto {
    #[inline]
    fn veto(&self, _: &Failure) -> Option<StopReason> {
        self.0
    }
}
