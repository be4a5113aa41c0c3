//! The steps of a call. Each asks [`CallState`] for a decision, with the policy, the budget and
//! the time filled in, and tells the observers. `future.rs` has the loop that takes them.

use core::time::Duration;

use super::config::Config;
use super::result::{ByFrom, Ended, ResultForm};
use crate::attempt::Attempt;
use crate::classifier::{Classifier, default_failure};
use crate::error::Interrupted;
use crate::failure::{Failure, Kind};
use crate::observer::{CallObserver, Event, OnRetry, Retrying, Wait};
use crate::report::{Report, StopReason};
use crate::state::{CallState, Phase};
use crate::time::{Instant, nanos};
use crate::timer::Clock;

/// A call without its operation: the configuration, classifiers, observers, form of result and state.
#[derive(Debug)]
pub struct Driver<C, K = (), O = (), R = ByFrom> {
    pub(crate) config: C,
    pub(crate) classifier: K,
    pub(crate) observer: O,
    pub(crate) form: R,
    pub(crate) flags: Flags,
    pub(crate) state: CallState,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flags {
    /// An option of the call needs its elapsed time.
    pub is_timed: bool,
    pub retries_timeouts: bool,
}

impl<C> Driver<C> {
    /// A call that has not begun.
    #[inline]
    pub(crate) fn new(config: C) -> Self {
        let (flags, state) = (Flags::default(), CallState::new());
        Self { config, classifier: (), observer: (), form: ByFrom, flags, state }
    }
}

impl<C: Config, F: FnMut(&Retrying<'_, C::Error>)> Driver<C, (), OnRetry<F>> {
    /// A call whose steps a front end takes by itself, and whose report has the elapsed time.
    pub fn timed(config: C, on_retry: F) -> Self {
        let flags = Flags { is_timed: true, ..Flags::default() };
        Self {
            config,
            classifier: (),
            observer: OnRetry(on_retry),
            form: ByFrom,
            flags,
            state: CallState::new(),
        }
    }
}

impl<C: Config<Error = E>, K, O: CallObserver<E>, R, E> Driver<C, K, O, R> {
    /// Begins the next attempt, unless it comes too late.
    #[inline]
    pub fn begin_attempt(&mut self) -> Result<Attempt, StopReason> {
        // Reading the clock costs more than all the rest of a call that succeeds at once.
        let needs_time = self.is_timed() || self.config.policy().limits.any();
        self.begin_attempt_at(needs_time.then(|| self.now()))
    }

    /// The same, for an attempt that began at `now`.
    #[inline]
    pub fn begin_attempt_at(&mut self, now: Option<Instant>) -> Result<Attempt, StopReason> {
        let limits = self.config.policy().limits;
        self.state.begin_attempt(limits, now)?;
        let attempt = self.state.attempt(limits, now);
        if self.is_timed() {
            self.emit(&Event::Attempt { number: attempt.number() });
        }
        Ok(attempt)
    }

    /// Returns the failure that `outcome` is, or `None` for a success. The call's own classifiers
    /// come after the configuration's, and a `when` overrules any `classify`.
    #[inline]
    pub fn classify<T>(&mut self, outcome: &Result<T, E>) -> Option<Failure>
    where
        C: Classifier<T, E>,
        K: Classifier<T, E>,
    {
        let failure = self.config.classify(outcome, default_failure(outcome));
        let failure = self.classifier.classify(outcome, failure)?;
        let Err(error) = outcome else { return Some(failure) };
        let allowed =
            self.classifier.allows_retry(error).or_else(|| self.config.allows_retry(error));
        Some(allowed.map_or(failure, |allowed| failure.retryable(allowed)))
    }

    /// Returns the failure that our own timeout is. The classifiers judge it as the caller's error.
    /// If that error cannot be made, they have not agreed to a retry.
    pub(crate) fn classify_timeout<T>(&mut self) -> Failure
    where
        C: Classifier<T, E>,
        K: Classifier<T, E>,
        R: ResultForm<T, E>,
    {
        let is_judged = self.config.judges_timeouts() || self.classifier.judges_timeouts();
        if !is_judged || self.flags.retries_timeouts || self.config.retries_timeouts() {
            return Failure::timeout();
        }
        let report = self.report(StopReason::AttemptTimeout, None);
        let report = Report { kind: Some(Kind::Timeout), may_have_applied: true, ..report };
        let failure = self
            .form
            .convert(Interrupted(report))
            .and_then(|error| self.classify::<T>(&Err(error)));
        Failure::timeout().retryable(failure.is_some_and(|failure| failure.is_retryable()))
    }

    /// The attempt worked.
    #[inline]
    pub fn on_success(&mut self) {
        self.state.on_success(self.config.existing_budget());
    }

    /// The attempt worked, but what it polls is not ready. Begins a wait, or stops the call.
    pub(crate) fn on_not_yet(&mut self) -> Result<(), StopReason> {
        let (config, now) = (&self.config, self.now());
        let delay = self.state.begin_wait(config.policy(), None, None, &|| config.seed(), now)?;
        self.emit(&Event::NotYet(Wait { attempt: self.state.attempts, delay }));
        Ok(())
    }

    /// The attempt failed. Begins a wait, or stops the call. `can_retry` is the operation's answer.
    pub fn on_failure(
        &mut self,
        failure: Failure,
        error: Option<&E>,
        can_retry: Result<(), StopReason>,
    ) -> Result<(), StopReason> {
        let attempt = self.state.attempts;
        if failure.kind() != Kind::Aborted {
            self.emit(&Event::Failure { attempt, failure, error });
        }
        let config = &self.config;
        self.state.on_failure(&failure, config.existing_budget())?;
        can_retry?;
        let (policy, budget, now) = (config.policy(), config.budget(), self.now());
        let delay = self.state.begin_wait(policy, failure.hint, budget, &|| config.seed(), now)?;
        self.emit(&Event::Retry(Retrying { wait: Wait { attempt, delay }, failure, error }));
        Ok(())
    }

    /// When the wait under way ends, if there is one.
    pub fn wait_end(&self) -> Option<Instant> {
        if let Phase::Waiting { until } = self.state.phase { Some(until) } else { None }
    }

    /// The wait ended. The next attempt is then due, unless the budget has begun another wait.
    pub fn on_wait_end(&mut self) -> Result<(), StopReason> {
        let (config, now) = (&self.config, self.now());
        if let Some(delay) =
            self.state.on_wait_end(config.policy(), config.existing_budget(), now)?
        {
            self.emit(&Event::Postponed(Wait { attempt: self.state.attempts, delay }));
        }
        Ok(())
    }

    /// Keeps `time` from counting towards the worst case.
    pub fn pause(&mut self, time: Duration) {
        self.state.pause(nanos(time));
    }

    /// Ends the call because the caller cancelled. `may_have_applied` is of an attempt cut short.
    pub fn cancel<T>(&mut self, may_have_applied: bool) -> Ended<T, E> {
        self.state.on_cancel(may_have_applied);
        self.stop(None, StopReason::Cancelled, None)
    }

    /// Ends the call. `failure` is the one that stopped it.
    #[inline]
    pub fn stop<T>(
        &mut self,
        outcome: Option<Result<T, E>>,
        reason: StopReason,
        failure: Option<Failure>,
    ) -> Ended<T, E> {
        let hint = failure.and_then(|failure| failure.hint);
        if !self.is_timed() && outcome.is_some() {
            // Nothing will read the elapsed time.
            return Ended {
                outcome,
                report: self.state.report(self.config.policy(), reason, hint, None),
            };
        }
        let report = self.report(reason, hint);
        self.emit(&Event::Stop { report, error: error_of(&outcome) });
        Ended { outcome, report }
    }

    fn report(&self, reason: StopReason, hint: Option<u64>) -> Report {
        self.state.report(self.config.policy(), reason, hint, Some(self.now()))
    }

    #[inline]
    fn is_timed(&self) -> bool {
        self.flags.is_timed || self.config.is_observed()
    }

    #[inline]
    pub(crate) fn now(&self) -> Instant {
        self.config.clock().time()
    }

    #[inline]
    fn emit(&mut self, event: &Event<'_, E>) {
        self.config.observe(event);
        self.observer.on_event(event);
    }
}

pub(super) fn error_of<T, E>(outcome: &Option<Result<T, E>>) -> Option<&E> {
    outcome.as_ref()?.as_ref().err()
}
