use super::hooks::{Hooks, Interest, Verdict};
use crate::decide::budget::Budget;
use crate::decide::failure::Failure;
use crate::decide::policy::Policy;
use crate::decide::report::StopReason;
use crate::decide::schedule::Schedule;
use crate::decide::terms::Terms;
use crate::observer::Event;
use crate::seed::Seed;
use crate::timer::Clock;

/// [`Terms`] and a timer: what a call runs under. A reference to a retrier is one.
pub trait Settings: Terms {
    /// The timer.
    type Clock: Clock;

    /// The timer.
    fn clock(&self) -> &Self::Clock;
}

/// The settings of `retry(op)`: a schedule, with no time limits and no budget.
#[derive(Debug)]
pub struct OneOff<T> {
    pub(crate) schedule: Schedule,
    pub(crate) seed: Seed,
    pub(crate) timer: T,
}

impl<T> Terms for OneOff<T> {
    type Policy = Schedule;

    #[inline]
    fn policy(&self) -> &Schedule {
        &self.schedule
    }

    #[inline]
    fn seed(&self) -> u64 {
        self.seed.draw()
    }
}

impl<T: Clock> Settings for OneOff<T> {
    type Clock = T;

    #[inline]
    fn clock(&self) -> &T {
        &self.timer
    }
}

impl<V, E, T> Hooks<V, E> for OneOff<T> {}

/// Other settings, with their policy replaced if `policy` is `Some`.
#[derive(Debug)]
pub struct Overridden<S> {
    /// The timer, seed, budget and hooks.
    pub settings: S,
    /// The policy for this call.
    pub policy: Option<Policy>,
}

impl<S: Terms<Policy = Policy>> Terms for Overridden<S> {
    type Policy = Policy;

    #[inline]
    fn policy(&self) -> &Policy {
        self.policy.as_ref().unwrap_or_else(|| self.settings.policy())
    }

    #[inline]
    fn seed(&self) -> u64 {
        self.settings.seed()
    }

    #[inline]
    fn budget(&self) -> Option<&Budget> {
        self.settings.budget()
    }

    #[inline]
    fn budget_to_refill(&self) -> Option<&Budget> {
        self.settings.budget_to_refill()
    }
}

impl<S: Settings<Policy = Policy>> Settings for Overridden<S> {
    type Clock = S::Clock;

    #[inline]
    fn clock(&self) -> &S::Clock {
        self.settings.clock()
    }
}

impl<T, E, S: Hooks<T, E>> Hooks<T, E> for Overridden<S> {
    #[inline]
    fn classify(&mut self, outcome: &Result<T, E>, verdict: Verdict) -> Verdict {
        self.settings.classify(outcome, verdict)
    }

    #[inline]
    fn veto(&self, failure: &Failure) -> Option<StopReason> {
        self.settings.veto(failure)
    }

    #[inline]
    fn interest(&self) -> Interest {
        self.settings.interest()
    }

    #[inline]
    fn observe(&mut self, event: &Event<'_, E>) {
        self.settings.observe(event);
    }
}
