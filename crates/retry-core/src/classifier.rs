//! The classifiers that a call's options add.

use crate::failure::{Failure, Kind};

/// Says what an attempt's outcome means. A pair asks its first member and then its second.
pub trait Classifier<T, E> {
    /// Revises `failure`, the verdict so far. `None` is a success.
    #[inline]
    fn classify(&mut self, _outcome: &Result<T, E>, failure: Option<Failure>) -> Option<Failure> {
        failure
    }

    /// Whether every `when` agrees to retry `error`, or `None` if there is no `when`.
    #[inline]
    fn allows_retry(&mut self, _error: &E) -> Option<bool> {
        None
    }

    /// Whether it must see our own timeout, as an error, before that is retried.
    #[inline]
    fn judges_timeouts(&self) -> bool {
        false
    }
}

impl<T, E> Classifier<T, E> for () {}

impl<T, E, A: Classifier<T, E>, B: Classifier<T, E>> Classifier<T, E> for (A, B) {
    #[inline]
    fn classify(&mut self, outcome: &Result<T, E>, failure: Option<Failure>) -> Option<Failure> {
        let failure = self.0.classify(outcome, failure);
        self.1.classify(outcome, failure)
    }

    #[inline]
    fn allows_retry(&mut self, error: &E) -> Option<bool> {
        match self.0.allows_retry(error) {
            Some(false) => Some(false),
            first => self.1.allows_retry(error).or(first),
        }
    }

    #[inline]
    fn judges_timeouts(&self) -> bool {
        self.0.judges_timeouts() || self.1.judges_timeouts()
    }
}

/// The verdict before any classifier speaks: `Ok` succeeds, and every error is retried.
#[inline]
pub(crate) fn default_failure<T, E>(outcome: &Result<T, E>) -> Option<Failure> {
    outcome.is_err().then_some(Failure::transient(Kind::Unknown))
}

/// Whether a classifier must see a timeout. `classify_io` is known to retry every one, so it
/// does so even in a call that cannot make an error of it.
#[inline]
pub(crate) fn judges_timeouts<F>(_classifier: &F) -> bool {
    #[cfg(feature = "std")]
    return core::any::type_name::<F>() != core::any::type_name_of_val(&crate::classify_io);
    #[cfg(not(feature = "std"))]
    true
}

/// From [`Call::when`](crate::Call::when).
#[derive(Clone, Copy, Debug)]
pub struct When<F>(pub(crate) F);

impl<T, E, F: FnMut(&E) -> bool> Classifier<T, E> for When<F> {
    fn allows_retry(&mut self, error: &E) -> Option<bool> {
        Some(self.0(error))
    }

    fn judges_timeouts(&self) -> bool {
        true
    }
}

/// From [`Call::classify`](crate::Call::classify).
#[derive(Clone, Copy, Debug)]
pub struct Classify<F>(pub F);

impl<T, E, F: FnMut(&E) -> Failure> Classifier<T, E> for Classify<F> {
    fn classify(&mut self, outcome: &Result<T, E>, failure: Option<Failure>) -> Option<Failure> {
        outcome.as_ref().err().map(&mut self.0).or(failure)
    }

    fn judges_timeouts(&self) -> bool {
        judges_timeouts(&self.0)
    }
}

/// From [`Call::when_ok`](crate::Call::when_ok).
#[derive(Clone, Copy, Debug)]
pub struct WhenOk<F>(pub(crate) F);

impl<T, E, F: FnMut(&T) -> bool> Classifier<T, E> for WhenOk<F> {
    fn classify(&mut self, outcome: &Result<T, E>, failure: Option<Failure>) -> Option<Failure> {
        let retry = outcome.as_ref().is_ok_and(&mut self.0);
        retry.then_some(Failure::transient(Kind::Unknown)).or(failure)
    }
}

/// From [`Call::classify_ok`](crate::Call::classify_ok).
#[derive(Clone, Copy, Debug)]
pub struct ClassifyOk<F>(pub(crate) F);

impl<T, E, F: FnMut(&T) -> Option<Failure>> Classifier<T, E> for ClassifyOk<F> {
    fn classify(&mut self, outcome: &Result<T, E>, failure: Option<Failure>) -> Option<Failure> {
        outcome.as_ref().ok().and_then(&mut self.0).or(failure)
    }
}
