//! What a call runs under.

use crate::budget::Budget;
use crate::classifier::Classifier;
use crate::observer::Event;
use crate::policy::limits::PolicyRef;
use crate::policy::schedule::Schedule;
use crate::seed::Seed;
use crate::timer::Clock;

/// A call's policy, timer, seed, budget and standing observers. A call borrows these where it can,
/// which keeps its future small.
pub trait Config {
    /// The timer.
    type Clock: Clock;
    /// The error type of the call's operation.
    type Error;

    /// The timer.
    fn clock(&self) -> &Self::Clock;

    /// The policy in effect.
    fn policy(&self) -> PolicyRef<'_>;

    /// The seed of the call's jitter. It is asked for once, before the first wait.
    fn seed(&self) -> u64;

    /// The budget that governs retries.
    #[inline]
    fn budget(&self) -> Option<&Budget> {
        None
    }

    /// The same, except that a budget which is made at the first failure is not made now.
    #[inline]
    fn existing_budget(&self) -> Option<&Budget> {
        self.budget()
    }

    /// Whether there is a budget, made or not. It needs to know how long each attempt takes.
    #[inline]
    fn has_budget(&self) -> bool {
        false
    }

    /// Where the call keeps its last error while a budget holds it back.
    #[inline]
    fn kept_error(&mut self) -> Option<&mut Option<Self::Error>> {
        None
    }

    /// The call's place with its pacer, if it has one.
    #[cfg(feature = "std")]
    #[inline]
    fn ticket(&mut self) -> Option<&mut crate::Ticket> {
        None
    }

    /// Whether [`observe`](Self::observe) wants every event. If not, it may get only those of
    /// failures, and a first attempt that succeeds need not read the clock.
    #[inline]
    fn is_observed(&self) -> bool {
        false
    }

    /// Passes on an event.
    #[inline]
    fn observe(&mut self, _event: &Event<'_, Self::Error>) {}

    /// Whether our own timeouts are retried without asking a classifier.
    #[inline]
    fn retries_timeouts(&self) -> bool {
        false
    }
}

/// The configuration of `retry(op)`: a schedule, with no time limits and no budget.
#[derive(Debug)]
pub struct OneOff<T, E> {
    pub(super) schedule: Schedule,
    pub(super) seed: Seed,
    timer: T,
    error: core::marker::PhantomData<fn(E)>,
}

impl<T, E> OneOff<T, E> {
    #[inline]
    pub(super) fn new(timer: T, seed: Seed) -> Self {
        Self { schedule: Schedule::new(), seed, timer, error: core::marker::PhantomData }
    }
}

impl<T: Clock, E> Config for OneOff<T, E> {
    type Clock = T;
    type Error = E;

    fn clock(&self) -> &T {
        &self.timer
    }

    fn policy(&self) -> PolicyRef<'_> {
        (&self.schedule).into()
    }

    fn seed(&self) -> u64 {
        self.seed.draw()
    }
}

impl<V, T, E> Classifier<V, E> for OneOff<T, E> {}
