use core::time::Duration;

use super::budget::Budget;
use super::failure::Failure;
use super::policy::Policy;
use super::progress::{Attempt, Phase, Progress};
use super::report::{Report, StopReason};
use super::terms::Terms;
use super::time::Instant;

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
#[derive(Clone, Debug)]
pub struct Machine<'b> {
    terms: Fixed<'b>,
    progress: Progress,
    report: Option<Report>,
}

#[derive(Clone, Debug)]
struct Fixed<'b> {
    policy: Policy,
    seed: u64,
    budget: Option<&'b Budget>,
}

impl Terms for Fixed<'_> {
    type Policy = Policy;

    #[inline]
    fn policy(&self) -> &Policy {
        &self.policy
    }

    #[inline]
    fn seed(&self) -> u64 {
        self.seed
    }

    #[inline]
    fn budget(&self) -> Option<&Budget> {
        self.budget
    }
}

impl Policy {
    /// Starts a call whose first attempt begins at `now`.
    #[inline]
    pub fn start<'b>(&self, seed: u64, now: Instant) -> Machine<'b> {
        let terms = Fixed { policy: *self, seed, budget: None };
        let mut machine = Machine { terms, progress: Progress::new(), report: None };
        machine.progress.start(|| now);
        let _ = machine.begin(now);
        machine
    }
}

impl<'b> Machine<'b> {
    /// Puts the call under `budget`, which other calls may share.
    #[inline]
    #[must_use]
    pub fn budget(mut self, budget: &'b Budget) -> Self {
        self.terms.budget = Some(budget);
        self
    }

    /// The attempt under way, or during a wait the next one.
    pub fn attempt(&self, now: Instant) -> Attempt {
        self.progress.clone().attempt(&self.terms, || now)
    }

    /// An attempt succeeded.
    #[inline]
    pub fn on_success(&mut self, now: Instant) -> Step {
        if let Some(stop) = self.catch_up() {
            return stop;
        }
        self.progress.on_success(&self.terms);
        self.stop(StopReason::Succeeded, None, now)
    }

    /// An attempt failed.
    #[inline]
    pub fn on_failure(&mut self, failure: Failure, now: Instant) -> Step {
        self.on_setback(Some(failure), now)
    }

    /// An attempt worked, but the thing being polled is not ready. This spends no budget.
    #[inline]
    pub fn on_not_yet(&mut self, now: Instant) -> Step {
        self.on_setback(None, now)
    }

    /// A wait ended. The answer is another wait if the budget postpones the retry, and a stop if
    /// the wait ran past the deadline.
    #[inline]
    pub fn on_wait_end(&mut self, now: Instant) -> Step {
        match self.report {
            Some(report) => Step::Stop(report.reason),
            None if self.progress.phase != Phase::Waiting => Step::Attempt,
            None => match self.progress.on_wait_end(&self.terms, now) {
                Ok(None) => self.begin(now),
                Ok(Some(delay)) => Step::Wait(Duration::from_nanos(delay)),
                Err(reason) => self.stop(reason, None, now),
            },
        }
    }

    /// The facts about the call, once it has stopped.
    pub fn report(&self) -> Option<Report> {
        self.report
    }

    #[inline]
    fn on_setback(&mut self, failure: Option<Failure>, now: Instant) -> Step {
        if let Some(stop) = self.catch_up() {
            return stop;
        }
        match self.progress.on_setback(&self.terms, failure, None, now) {
            Ok(delay) => Step::Wait(Duration::from_nanos(delay)),
            Err(reason) => self.stop(reason, failure.and_then(|failure| failure.hint), now),
        }
    }

    /// Ends any wait that the caller skipped, and returns the stop if the call is over.
    #[inline]
    fn catch_up(&mut self) -> Option<Step> {
        while self.report.is_none() && self.progress.phase == Phase::Waiting {
            let _ = self.on_wait_end(self.progress.wait_end());
        }
        self.report.map(|report| Step::Stop(report.reason))
    }

    #[inline]
    fn begin(&mut self, now: Instant) -> Step {
        match self.progress.begin(&self.terms, || now) {
            Ok(()) => Step::Attempt,
            Err(reason) => self.stop(reason, None, now),
        }
    }

    #[inline]
    fn stop(&mut self, reason: StopReason, hint: Option<u64>, now: Instant) -> Step {
        self.report = Some(self.progress.report(&self.terms, reason, hint, now));
        Step::Stop(reason)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Machine<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Machine(attempt {}, {})", self.progress.attempts, self.report);
    }
}
