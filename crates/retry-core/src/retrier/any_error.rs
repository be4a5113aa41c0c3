//! One retrier for operations whose error types differ.

use super::config::RetrierConfig;
use super::{Borrowed, Retrier};
use crate::budget::Budget;
use crate::call::config::Config;
use crate::call::future::Running;
use crate::call::operation::{Manual, Repeat};
use crate::call::{Call, Repeating};
use crate::classifier::Classifier;
use crate::observer::Event;
use crate::policy::Policy;
use crate::policy::limits::PolicyRef;
use crate::timer::{Clock, Timer};

/// The error type of a retrier whose calls each have their own: `Retrier<AnyError>`.
///
/// Its policy, budget, pacer and observers serve them all. The observers see no errors, only their
/// kinds, and each call brings its own classifier.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct AnyError(core::convert::Infallible);

impl core::fmt::Display for AnyError {
    fn fmt(&self, _: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match self.0 {}
    }
}

impl<T: Timer> Retrier<T, AnyError> {
    /// [`run`](Self::run) for an operation with any error type.
    #[inline]
    pub fn run_any<F, Fut, V, E>(
        &self,
        operation: F,
    ) -> Call<ForError<'_, T, E>, Repeating<T, F, Fut>>
    where
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<V, E>>,
    {
        Call::from_parts(ForError::new(self), Running::new(Repeat::new(operation)))
    }

    /// [`call`](Self::call) for attempts with any error type.
    #[inline]
    pub fn call_any<V, E>(&self) -> Call<ForError<'_, T, E>, Manual<V, E>> {
        Call::manual(ForError::new(self))
    }
}

impl<T: Clock, E, Op, K, O, X, R> Call<ForError<'_, T, E>, Op, K, O, X, R> {
    /// Replaces the retrier's policy for this call. The budget is still shared.
    #[inline]
    pub fn policy(mut self, policy: Policy) -> Self {
        *self.driver.call.config.base.policy_mut() = Some(policy);
        self
    }
}

/// The configuration of a call that fails with `E`.
#[derive(Debug)]
pub struct ForError<'r, T: Clock, E> {
    base: Borrowed<'r, T, AnyError, Option<Policy>>,
    kept_error: Option<E>,
}

impl<'r, T: Clock, E> ForError<'r, T, E> {
    fn new(retrier: &'r Retrier<T, AnyError>) -> Self {
        Self { base: RetrierConfig::new(retrier, None), kept_error: None }
    }
}

impl<T: Clock, E> Config for ForError<'_, T, E> {
    type Clock = T;
    type Error = E;

    fn clock(&self) -> &T {
        self.base.clock()
    }

    fn policy(&self) -> PolicyRef<'_> {
        self.base.policy()
    }

    fn seed(&self) -> u64 {
        self.base.seed()
    }

    fn budget(&self) -> Option<&Budget> {
        self.base.budget()
    }

    fn has_budget(&self) -> bool {
        self.base.has_budget()
    }

    fn kept_error(&mut self) -> Option<&mut Option<E>> {
        Some(&mut self.kept_error)
    }

    #[cfg(feature = "std")]
    fn ticket(&mut self) -> Option<&mut crate::Ticket> {
        self.base.ticket()
    }

    fn is_observed(&self) -> bool {
        self.base.is_observed()
    }

    fn observe(&mut self, event: &Event<'_, E>) {
        self.base.observe(&event.without_error());
    }
}

impl<V, T: Clock, E> Classifier<V, E> for ForError<'_, T, E> {}
