use core::time::Duration;

use crate::attempt::Attempt;
use crate::budget::Budget;
use crate::budget::hold::Retry;
use crate::failure::{Failure, Hint};
use crate::policy::Policy;
use crate::report::{Report, StopReason};
use crate::state::{CallState, Phase};
use crate::time::Instant;

/// What the caller of a [`Machine`] does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub enum Step {
    /// Make an attempt, and tell the machine how it ended.
    Attempt,
    /// Wait this long, then call [`Machine::on_wait_end`].
    Wait(Duration),
    /// The call is over.
    Stop(StopReason),
}

/// One call's decisions, driven by hand. It reads no clock and does no I/O.
///
/// With the same seed, outcomes and times, it decides exactly as every adapter does.
///
/// ```
/// use retry_core::{Failure, Instant, Jitter, Policy, Step, StopReason, secs};
///
/// let t0 = Instant::ZERO;
/// let mut machine = Policy::new().jitter(Jitter::None).deadline(secs(12)).start(7, t0);
///
/// assert_eq!(machine.on_failure(Failure::timeout(), t0 + secs(5)), Step::Wait(secs(1)));
/// assert_eq!(machine.on_wait_end(t0 + secs(6)), Step::Attempt);
/// assert_eq!(machine.on_failure(Failure::timeout(), t0 + secs(11)), Step::Stop(StopReason::Deadline));
/// assert_eq!(machine.report().unwrap().attempts(), 2);
/// ```
///
/// A test with no budget can leave out `on_wait_end`: an outcome during a wait ends that wait on
/// time. Once stopped, the machine answers every input with the same [`Step::Stop`].
#[derive(Debug)]
pub struct Machine<'b> {
    policy: Policy,
    seed: u64,
    budget: Option<&'b Budget>,
    keeps_outcomes: bool,
    state: CallState,
    report: Option<Report>,
}

impl Policy {
    /// Starts a call whose first attempt begins at `now`.
    pub fn start<'b>(&self, seed: u64, now: Instant) -> Machine<'b> {
        let mut machine = Machine {
            policy: *self,
            seed,
            budget: None,
            keeps_outcomes: true,
            state: CallState::new(),
            report: None,
        };
        let _ = machine.begin_attempt(now);
        machine
    }
}

impl<'b> Machine<'b> {
    /// Puts the call under `budget`, which other calls may share.
    #[must_use]
    pub fn budget(mut self, budget: &'b Budget) -> Self {
        self.budget = Some(budget);
        self
    }

    /// Says that a failed outcome is dropped before each wait, as a response that holds a connection
    /// is. The budget then never stops the call during a wait, and allows it one last attempt.
    #[must_use]
    pub fn drops_outcomes(mut self) -> Self {
        self.keeps_outcomes = false;
        self
    }

    /// The attempt under way, or during a wait the next one.
    pub fn attempt(&self, now: Instant) -> Attempt {
        self.state.attempt(&self.policy.limits, Some(now))
    }

    /// An attempt succeeded.
    pub fn on_success(&mut self, now: Instant) -> Step {
        if let Some(stop) = self.skip_wait() {
            return stop;
        }
        self.state.on_success(&self.policy.limits, self.budget, || now);
        self.stop(StopReason::Succeeded, None, now)
    }

    /// An attempt failed.
    pub fn on_failure(&mut self, failure: Failure, now: Instant) -> Step {
        if let Some(stop) = self.skip_wait() {
            return stop;
        }
        match self.state.on_failure(&failure, &self.policy.limits, self.budget, now) {
            Ok(()) => self.begin_wait(failure.hint_for_wait(), now),
            Err(reason) => self.stop(reason, failure.hint, now),
        }
    }

    /// An attempt worked, but the thing being polled is not ready. This spends no budget.
    pub fn on_not_yet(&mut self, now: Instant) -> Step {
        if let Some(stop) = self.skip_wait() {
            return stop;
        }
        self.state.on_success(&self.policy.limits, self.budget, || now);
        self.begin_wait(None, now)
    }

    /// A wait ended. The answer is another wait if the budget holds the retry back, and a stop if
    /// the call's time has run out.
    pub fn on_wait_end(&mut self, now: Instant) -> Step {
        match (self.report, self.state.phase) {
            (Some(report), _) => Step::Stop(report.reason),
            (None, Phase::Waiting { .. }) => {
                match self.state.on_wait_end((&self.policy).into(), self.budget, now) {
                    Ok(None) => self.begin_attempt(now),
                    Ok(Some(delay)) => Step::Wait(Duration::from_nanos(delay)),
                    Err(reason) => self.stop(reason, None, now),
                }
            }
            (None, _) => Step::Attempt,
        }
    }

    /// The facts about the call, once it has stopped.
    pub fn report(&self) -> Option<Report> {
        self.report
    }

    /// Ends any wait that the caller left out, and returns the stop if the call is over.
    fn skip_wait(&mut self) -> Option<Step> {
        while let (None, Phase::Waiting { until }) = (self.report, self.state.phase) {
            let _ = self.on_wait_end(until);
        }
        self.report.map(|report| Step::Stop(report.reason))
    }

    fn begin_attempt(&mut self, now: Instant) -> Step {
        match self.state.begin_attempt(&self.policy.limits, Some(now)) {
            Ok(()) => Step::Attempt,
            Err(reason) => self.stop(reason, None, now),
        }
    }

    fn begin_wait(&mut self, hint: Option<Hint>, now: Instant) -> Step {
        if !self.keeps_outcomes {
            self.state.owe_attempt();
        }
        match self.state.begin_wait((&self.policy).into(), hint, self.budget, &|| self.seed, now) {
            Ok(delay) => Step::Wait(Duration::from_nanos(delay)),
            Err(reason) => self.stop(reason, hint.map(|hint| hint.wait), now),
        }
    }

    fn stop(&mut self, reason: StopReason, hint: Option<u64>, now: Instant) -> Step {
        self.report = Some(self.state.report((&self.policy).into(), reason, hint, Some(now)));
        Step::Stop(reason)
    }
}

/// A retry that has no outcome gives its token back.
impl Drop for Machine<'_> {
    fn drop(&mut self) {
        self.state.release(|| self.budget);
    }
}

/// The token of a retry under way stays with the original.
impl Clone for Machine<'_> {
    fn clone(&self) -> Self {
        let mut state = self.state.clone();
        if state.hold.has_token() {
            state.hold.retry = Retry::Permitted { has_token: false };
        }
        Self { state, ..*self }
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Machine<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Machine(attempt {}, {})", self.state.attempts, self.report);
    }
}
