//! The steps of a call. Each asks [`CallState`] for a decision, with the policy, the budget and
//! the time filled in, and tells the observers. `future.rs` has the loop that takes them.

use core::ops::ControlFlow::{self, Break, Continue};
use core::time::Duration;

use super::config::Config;
use super::operation::Shortfall;
use super::result::{ByFrom, Ended, ResultForm};
use crate::attempt::Attempt;
use crate::classifier::{Classifier, default_failure};
use crate::error::Interrupted;
use crate::failure::{Failure, Kind};
use crate::observer::{CallObserver, Event, OnRetry, Retrying, Wait};
use crate::report::{Report, StopReason};
use crate::span::{AttemptSpan, SpanSlot};
use crate::state::{CallState, Phase};
use crate::time::{Instant, nanos};
use crate::timer::Clock;

/// A call without its operation.
#[derive(Debug)]
pub struct Driver<C: Config, K = (), O = (), R = ByFrom> {
    pub(crate) call: CallGuard<C>,
    /// `K`: the call's own classifiers.
    pub(crate) classifier: K,
    /// `O`: the call's own observers.
    pub(crate) observer: O,
    /// `R`: turns the way that the call ended into the result that its caller asked for. By default,
    /// a timeout or a cancellation becomes the caller's error by `From`.
    pub(crate) form: R,
    pub(crate) flags: Flags,
}

/// A call's configuration and state. Dropping it gives back any token that the call holds.
#[derive(Debug)]
pub(crate) struct CallGuard<C: Config> {
    pub config: C,
    pub state: CallState,
    pub span: AttemptSpan,
}

impl<C: Config> CallGuard<C> {
    #[inline]
    pub fn new(config: C, state: CallState) -> Self {
        Self { config, state, span: AttemptSpan::default() }
    }

    #[inline]
    pub fn release(&mut self) {
        self.state.release(|| self.config.existing_budget());
    }
}

impl<C: Config> Drop for CallGuard<C> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flags {
    /// An option of the call needs every event and the elapsed time, even of a first success.
    pub wants_details: bool,
    pub retries_timeouts: bool,
    /// It is repeated only after a failure that was not applied.
    pub is_write: bool,
}

impl<C: Config> Driver<C> {
    /// A call that has not begun.
    #[inline]
    pub(crate) fn new(config: C) -> Self {
        let call = CallGuard::new(config, CallState::new());
        Self { call, classifier: (), observer: (), form: ByFrom, flags: Flags::default() }
    }
}

impl<C: Config, F: FnMut(&Retrying<'_, C::Error>)> Driver<C, (), OnRetry<F>> {
    /// A call whose steps another crate takes by itself, and whose report has the elapsed time.
    pub fn timed(config: C, on_retry: F) -> Self {
        let Driver { call, flags, .. } = Driver::new(config);
        let flags = Flags { wants_details: true, ..flags };
        Self { call, classifier: (), observer: OnRetry(on_retry), form: ByFrom, flags }
    }
}

impl<C: Config<Error = E>, K, O: CallObserver<E>, R, E> Driver<C, K, O, R> {
    /// Begins the next attempt, unless it comes too late.
    #[inline]
    pub fn begin_attempt(&mut self) -> Result<Attempt, StopReason> {
        // Reading the clock costs more than all the rest of a call that succeeds at once.
        let needs_time = self.wants_details() || self.call.config.policy().limits.any();
        self.begin_attempt_at(needs_time.then(|| self.now()))
    }

    /// The same, for an attempt that began at `now`.
    #[inline]
    pub fn begin_attempt_at(&mut self, now: Option<Instant>) -> Result<Attempt, StopReason> {
        let limits = self.call.config.policy().limits;
        self.call.state.begin_attempt(limits, now)?;
        let attempt = self.call.state.attempt(limits, now);
        if self.wants_details() {
            let span = SpanSlot::default();
            self.emit(&Event::Attempt { number: attempt.number(), span: &span });
            self.call.span = span.into();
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
        let failure = self.call.config.classify(outcome, default_failure(outcome));
        let failure = self.classifier.classify(outcome, failure)?;
        let Err(error) = outcome else { return Some(failure) };
        let allowed =
            self.classifier.allows_retry(error).or_else(|| self.call.config.allows_retry(error));
        Some(allowed.map_or(failure, |allowed| failure.retryable(allowed)))
    }

    /// Returns the failure that our own timeout is. With no classifier to ask, it is retried.
    /// Otherwise they judge it as the caller's error, and if that cannot be made it is not retried.
    pub(crate) fn classify_timeout<T>(&mut self) -> Failure
    where
        C: Classifier<T, E>,
        K: Classifier<T, E>,
        R: ResultForm<T, E>,
    {
        let config = &self.call.config;
        let has_classifier = self.classifier.judges_timeouts()
            || (config.judges_timeouts() && !config.retries_timeouts());
        // A write stops after any timeout that may have been applied.
        if !has_classifier || self.flags.retries_timeouts || self.flags.is_write {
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

    /// Returns the failure that an attempt which left work undone is. Progress renews the call.
    #[cold]
    pub(crate) fn on_shortfall(&mut self, shortfall: Shortfall) -> Failure {
        if shortfall == Shortfall::All {
            return Failure::transient(Kind::Server).not_applied();
        }
        let CallGuard { config, state, .. } = &mut self.call;
        state.on_progress(config.policy().limits, config.existing_budget(), config.clock().time());
        Failure::transient(Kind::Throttled).not_applied()
    }

    /// Runs `work`, which is the attempt under way, in that attempt's span.
    pub async fn in_span<F: Future>(&mut self, work: F) -> F::Output {
        let (span, mut work) = (core::mem::take(&mut self.call.span), core::pin::pin!(work));
        core::future::poll_fn(|cx| span.run(|| work.as_mut().poll(cx))).await
    }

    /// The attempt worked.
    #[inline]
    pub fn on_success(&mut self) {
        let CallGuard { config, state, .. } = &mut self.call;
        state
            .on_success(config.policy().limits, config.existing_budget(), || config.clock().time());
    }

    /// The attempt worked, but what it polls is not ready. Begins a wait, or stops the call.
    pub(crate) fn on_not_yet(&mut self) -> Result<(), StopReason> {
        let (config, now) = (&self.call.config, self.now());
        let delay = self.call.state.begin_wait(
            config.policy(),
            None,
            config.existing_budget(),
            &|| config.seed(),
            now,
        )?;
        self.emit(&Event::NotYet(Wait { attempt: self.call.state.attempts, delay }));
        Ok(())
    }

    /// The attempt failed. Begins a wait, or stops the call. `can_retry` is the operation's answer.
    pub fn on_failure(
        &mut self,
        failure: Failure,
        error: Option<&E>,
        can_retry: Result<(), StopReason>,
    ) -> Result<(), StopReason> {
        let attempt = self.call.state.attempts;
        if failure.kind() != Kind::Aborted {
            self.emit(&Event::Failure { attempt, failure, error });
        }
        let CallGuard { config, state, .. } = &mut self.call;
        let now = config.clock().time();
        #[cfg(feature = "std")]
        if let Some(ticket) = config.ticket().filter(|_| failure.is_rate_limit()) {
            ticket.on_throttle(failure.hint(), now);
        }
        let policy = config.policy();
        let budget =
            if failure.is_retryable() { config.budget() } else { config.existing_budget() };
        state.on_failure(&failure, policy.limits, budget, now)?;
        can_retry?;
        if self.flags.is_write {
            failure.can_repeat_write()?;
        }
        let delay =
            state.begin_wait(policy, failure.hint_for_wait(), budget, &|| config.seed(), now)?;
        self.emit(&Event::Retry(Retrying { wait: Wait { attempt, delay }, failure, error }));
        Ok(())
    }

    /// Drops the outcome that a wait supersedes, unless it is an error that the call may yet return.
    pub(crate) fn keep_or_drop<T>(&mut self, outcome: Option<Result<T, E>>) {
        let CallGuard { config, state, .. } = &mut self.call;
        match (outcome, config.kept_error().filter(|_| state.keeps_outcome())) {
            (Some(Err(error)), Some(kept)) => *kept = Some(error),
            // A timeout has no outcome to lose.
            (None, _) => {}
            _ => state.owe_attempt(),
        }
    }

    /// When the wait under way ends, if there is one.
    pub fn wait_end(&self) -> Option<Instant> {
        if let Phase::Waiting { until } = self.call.state.phase { Some(until) } else { None }
    }

    /// The wait ended. The next attempt is then due, unless the budget has begun another wait.
    pub fn on_wait_end<T>(&mut self) -> ControlFlow<Ended<T, E>> {
        let CallGuard { config, state, .. } = &mut self.call;
        let (attempt, now) = (state.attempts, config.clock().time());
        match state.on_wait_end(config.policy(), config.existing_budget(), now) {
            Ok(Some(delay)) => self.emit(&Event::Postponed(Wait { attempt, delay })),
            Ok(None) => drop(self.take_kept_error()),
            Err(reason) => {
                let outcome = self.take_kept_error().map(Err);
                return Break(self.stop(outcome, reason, None));
            }
        }
        Continue(())
    }

    fn take_kept_error(&mut self) -> Option<E> {
        self.call.config.kept_error()?.take()
    }

    /// Keeps `time` from counting towards the attempt under way.
    pub fn extend_attempt(&mut self, time: Duration) {
        self.call.state.extend_attempt(nanos(time));
    }

    /// Keeps `time` from counting towards the worst case.
    pub fn pause(&mut self, time: Duration) {
        self.call.state.pause(nanos(time));
    }

    /// Ends the call because the caller cancelled. `may_have_applied` is true if that cut an attempt short.
    pub fn cancel<T>(&mut self, may_have_applied: bool) -> Ended<T, E> {
        self.call.state.on_cancel(may_have_applied);
        self.take_kept_error();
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
        self.call.release();
        #[cfg(feature = "std")]
        if let Some(ticket) = self.call.config.ticket() {
            ticket.reset();
        }
        let hint = failure.and_then(|failure| failure.hint);
        if !self.wants_details() && outcome.is_some() {
            // Nothing will read the elapsed time.
            return Ended { outcome, report: self.report_at(reason, hint, None) };
        }
        let report = self.report(reason, hint);
        self.emit(&Event::Stop { report, error: error_of(&outcome) });
        Ended { outcome, report }
    }

    fn report(&self, reason: StopReason, hint: Option<u64>) -> Report {
        self.report_at(reason, hint, Some(self.now()))
    }

    #[inline]
    fn report_at(&self, reason: StopReason, hint: Option<u64>, now: Option<Instant>) -> Report {
        let report = self.call.state.report(self.call.config.policy(), reason, hint, now);
        Report { is_write: self.flags.is_write, ..report }
    }

    #[inline]
    fn wants_details(&self) -> bool {
        self.flags.wants_details || self.call.config.is_observed()
    }

    #[inline]
    pub(crate) fn now(&self) -> Instant {
        self.call.config.clock().time()
    }

    #[inline]
    fn emit(&mut self, event: &Event<'_, E>) {
        self.call.config.observe(event);
        self.observer.on_event(event);
    }
}

pub(super) fn error_of<T, E>(outcome: &Option<Result<T, E>>) -> Option<&E> {
    outcome.as_ref()?.as_ref().err()
}
