//! A retrier as the configuration of a call.

use core::borrow::Borrow;
use core::fmt;

use super::Retrier;
use crate::budget::Budget;
use crate::call::config::Config;
use crate::classifier::Classifier;
use crate::failure::Failure;
use crate::observer::Event;
use crate::policy::Policy;
use crate::policy::limits::PolicyRef;
use crate::timer::Clock;

/// A [`Retrier`], or a reference or an `Arc` to one.
pub trait AsRetrier {
    /// The retrier's timer.
    type Clock: Clock;
    /// The error type of its operations.
    type Error;

    /// The retrier.
    fn as_retrier(&self) -> &Retrier<Self::Clock, Self::Error>;
}

impl<T: Clock, E> AsRetrier for Retrier<T, E> {
    type Clock = T;
    type Error = E;

    fn as_retrier(&self) -> &Self {
        self
    }
}

impl<R: AsRetrier> AsRetrier for &R {
    type Clock = R::Clock;
    type Error = R::Error;

    fn as_retrier(&self) -> &Retrier<R::Clock, R::Error> {
        R::as_retrier(self)
    }
}

#[cfg(feature = "std")]
impl<R: AsRetrier> AsRetrier for std::sync::Arc<R> {
    type Clock = R::Clock;
    type Error = R::Error;

    fn as_retrier(&self) -> &Retrier<R::Clock, R::Error> {
        R::as_retrier(self)
    }
}

/// A retrier, with its policy replaced if `policy` holds one.
pub struct RetrierConfig<R: AsRetrier, P = Option<Policy>> {
    /// The retrier.
    pub retrier: R,
    policy: P,
    kept_error: Option<R::Error>,
    /// Boxed, so that a call with no pacer stays small.
    #[cfg(feature = "std")]
    ticket: Option<std::boxed::Box<crate::Ticket>>,
}

/// Kept out of line, so that a call with no pacer stays short.
#[cfg(feature = "std")]
#[cold]
fn boxed_ticket(pacer: &crate::Pacer) -> std::boxed::Box<crate::Ticket> {
    pacer.join().into()
}

impl<R: AsRetrier, P> fmt::Debug for RetrierConfig<R, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RetrierConfig").field(self.retrier.as_retrier()).finish()
    }
}

/// A `None` that takes no room in a call's future.
#[derive(Debug)]
pub struct SamePolicy;

impl Borrow<Option<Policy>> for SamePolicy {
    #[inline]
    fn borrow(&self) -> &Option<Policy> {
        &None
    }
}

impl<R: AsRetrier, P: Borrow<Option<Policy>>> RetrierConfig<R, P> {
    /// `policy` is the call's own.
    #[inline]
    pub fn new(retrier: R, policy: P) -> Self {
        Self {
            #[cfg(feature = "std")]
            ticket: retrier.as_retrier().pacer.as_ref().map(boxed_ticket),
            retrier,
            policy,
            kept_error: None,
        }
    }

    /// Replaces the retrier's pacer.
    #[cfg(feature = "std")]
    pub fn set_pacer(&mut self, pacer: &crate::Pacer) {
        self.ticket = Some(boxed_ticket(pacer));
    }

    pub(super) fn policy_mut(&mut self) -> &mut P {
        &mut self.policy
    }

    /// The policy in effect.
    pub fn get_policy(&self) -> &Policy {
        self.policy.borrow().as_ref().unwrap_or(&self.retrier.as_retrier().policy)
    }
}

impl<R: AsRetrier, P: Borrow<Option<Policy>>> Config for RetrierConfig<R, P> {
    type Clock = R::Clock;
    type Error = R::Error;

    fn clock(&self) -> &R::Clock {
        &self.retrier.as_retrier().timer
    }

    fn policy(&self) -> PolicyRef<'_> {
        self.get_policy().into()
    }

    fn seed(&self) -> u64 {
        self.retrier.as_retrier().next_seed()
    }

    fn budget(&self) -> Option<&Budget> {
        self.retrier.as_retrier().get_budget()
    }

    fn has_budget(&self) -> bool {
        self.budget().is_some()
    }

    fn kept_error(&mut self) -> Option<&mut Option<R::Error>> {
        Some(&mut self.kept_error)
    }

    #[cfg(feature = "std")]
    fn ticket(&mut self) -> Option<&mut crate::Ticket> {
        self.ticket.as_deref_mut()
    }

    fn is_observed(&self) -> bool {
        !self.retrier.as_retrier().hooks.observers.is_empty()
    }

    fn observe(&mut self, event: &Event<'_, R::Error>) {
        let hooks = &self.retrier.as_retrier().hooks;
        for observer in hooks.observers.iter() {
            observer(event);
        }
        if let Event::Retry(retrying) = event {
            for callback in hooks.on_retry.iter() {
                callback(retrying);
            }
        }
    }

    fn retries_timeouts(&self) -> bool {
        self.retrier.as_retrier().hooks.retries_timeouts
    }
}

impl<T, R: AsRetrier, P> Classifier<T, R::Error> for RetrierConfig<R, P> {
    #[inline]
    fn classify(
        &mut self,
        outcome: &Result<T, R::Error>,
        failure: Option<Failure>,
    ) -> Option<Failure> {
        match (outcome, &self.retrier.as_retrier().hooks.classifier) {
            (Err(error), Some(classifier)) => Some(classifier(error)),
            _ => failure,
        }
    }

    fn allows_retry(&mut self, error: &R::Error) -> Option<bool> {
        let whens = &self.retrier.as_retrier().hooks.whens;
        (!whens.is_empty()).then(|| whens.iter().all(|when| when(error)))
    }

    fn judges_timeouts(&self) -> bool {
        let hooks = &self.retrier.as_retrier().hooks;
        hooks.classifier_judges_timeouts || !hooks.whens.is_empty()
    }
}
