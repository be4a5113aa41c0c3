//! The state of one call and every decision about it. [`Machine`](crate::Machine) and the driver
//! are both shells over this, so they cannot disagree.

use core::time::Duration;

use super::budget::{Ask, GOVERNED_RETRIES, Stake};
use super::failure::{Failure, Kind};
use super::jitter::{Jitter, SplitMix64};
use super::report::{Expired, Report, StopReason};
use super::terms::{Plan, Terms, limits};
use super::time::{Instant, NEVER, limit};

/// What an operation may want to know about the attempt that it is making.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Attempt {
    number: u32,
    time_left: u64,
    previous: Option<Kind>,
}

impl Attempt {
    /// The attempt's number, from 1.
    pub const fn number(&self) -> u32 {
        self.number
    }

    /// The time until the attempt timeout or the deadline, whichever is nearer. It is never zero.
    pub const fn time_left(&self) -> Option<Duration> {
        limit(self.time_left)
    }

    /// How the attempt before this one failed: the cue to refresh a token or to reconnect.
    pub const fn previous_kind(&self) -> Option<Kind> {
        self.previous
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// No attempt has begun.
    Fresh,
    /// A retry may begin.
    Ready,
    Attempting,
    Waiting,
    /// The wait is over, and the driver is yielding before it says so.
    Waited,
}

/// The lowest bit, so that it can be added to a count as it is.
const POSTPONED: u8 = 1;
const APPLIED: u8 = 2;
/// An attempt had less than the attempt timeout.
const SHORTENED: u8 = 4;

/// Forty bytes. The future's size target leaves no room for more.
#[derive(Clone, Debug)]
pub(crate) struct Progress {
    /// [`Instant::MAX`] until something needs the time.
    start: Instant,
    /// When the wait ends, or when a retry times out.
    until: Instant,
    rng: SplitMix64,
    /// What the schedule grows its next ceiling from.
    previous_delay: u64,
    pub attempts: u32,
    pub phase: Phase,
    previous_kind: Option<Kind>,
    stake: Stake,
    flags: u8,
}

impl Progress {
    // Shaped so that firmware links no `memset` or `memcpy` for it: always inlined, and with no
    // long run of zeros. The first wait overwrites `rng` and `previous_delay`.
    #[inline(always)]
    pub const fn new() -> Self {
        Self {
            start: Instant::MAX,
            until: Instant::MAX,
            rng: SplitMix64::new(1),
            previous_delay: 1,
            attempts: 0,
            phase: Phase::Fresh,
            previous_kind: None,
            stake: Stake::None,
            flags: 0,
        }
    }

    /// Fixes the call's start, unless it is fixed already.
    #[inline]
    pub fn start(&mut self, now: impl FnOnce() -> Instant) -> Instant {
        if self.start == Instant::MAX {
            self.start = now();
        }
        self.start
    }

    #[inline]
    pub fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Waiting | Phase::Waited)
    }

    /// Whether a wait that is over at once must yield to other tasks. Under a ceiling of a millisecond
    /// it always must. Above that it takes luck, a slow hook or a fake timer, so every eighth will do.
    #[inline]
    pub fn may_be_spinning(&self) -> bool {
        self.previous_delay < 1_000_000 || self.attempts.is_multiple_of(8)
    }

    #[inline]
    pub fn wait_end(&self) -> Instant {
        self.until
    }

    /// Begins the next attempt, unless a retry comes too late.
    #[inline(always)]
    pub fn begin(
        &mut self,
        terms: &impl Terms,
        now: impl FnOnce() -> Instant,
    ) -> Result<(), StopReason> {
        if self.phase == Phase::Fresh {
            (self.attempts, self.phase) = (1, Phase::Attempting);
            return Ok(());
        }
        if limits(terms).any() {
            let now = now();
            match self.time_for_attempt(terms, now) {
                0 => return Err(StopReason::Deadline),
                time if time < limits(terms).attempt_timeout => {
                    self.until = now.plus(time);
                    self.flags |= SHORTENED;
                }
                time => self.until = now.plus(time),
            }
        }
        self.attempts = self.attempts.saturating_add(1);
        self.phase = Phase::Attempting;
        Ok(())
    }

    /// When the attempt under way times out. A first attempt may need to start the clock.
    #[inline]
    pub fn timeout(
        &mut self,
        terms: &impl Terms,
        now: impl FnOnce() -> Instant,
    ) -> Option<Instant> {
        match limits(terms).first_attempt() {
            NEVER => None,
            _ if self.attempts > 1 => Some(self.until),
            time => Some(self.start(now).plus(time)),
        }
    }

    /// Describes the attempt under way, or else the next one.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn attempt(&mut self, terms: &impl Terms, now: impl FnOnce() -> Instant) -> Attempt {
        let under_way = self.phase == Phase::Attempting;
        let number = self.attempts.saturating_add(u32::from(!under_way));
        let time_left = match limits(terms).first_attempt() {
            NEVER => NEVER,
            _ => {
                let now = now();
                match under_way {
                    true => self.timeout(terms, || now).map_or(NEVER, |end| end.since(now)),
                    false => self.time_for_attempt(terms, now),
                }
            }
        };
        Attempt { number, time_left: time_left.max(1), previous: self.previous_kind }
    }

    /// Credits the budget. The call ends here, so nothing else needs noting.
    #[inline(always)]
    pub fn on_success(&self, terms: &impl Terms) {
        if let Some(budget) = terms.budget_to_refill() {
            budget.on_success(self.stake, self.after_timeout());
        }
    }

    /// Decides after an attempt that did not end the call: a failure, or with `None` a "not yet".
    /// `veto` is the operation's reason, if any, why it cannot run again. Returns the wait.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn on_setback(
        &mut self,
        terms: &impl Terms,
        failure: Option<Failure>,
        veto: Option<StopReason>,
        now: Instant,
    ) -> Result<u64, StopReason> {
        self.start(|| now);
        match failure {
            Some(failure) => self.record(terms, failure)?,
            None => {
                self.on_success(terms);
                (self.previous_kind, self.stake) = (None, Stake::None);
                self.flags |= APPLIED;
            }
        }
        if let Some(reason) = veto {
            return Err(reason);
        }
        let (slot, time_left) = (self.slot(), self.time_left(terms, now));
        if !terms.policy().schedule().has_retry(slot) {
            let overdue = time_left == 0 && limits(terms).deadline != NEVER;
            return Err(if overdue { StopReason::Deadline } else { StopReason::Attempts });
        }
        if slot == 1 {
            self.rng = SplitMix64::new(terms.seed());
        }
        let mut delay = self.draw(terms, slot);
        let hint = failure.and_then(|failure| failure.hint);
        if let Some(hint) = hint {
            delay = self.honour(terms, hint, delay, time_left)?;
        }
        if !fits(delay, time_left) {
            return Err(StopReason::Deadline);
        }
        let wait_end = now.plus(delay);
        let ask = || Ask {
            timed_out: self.after_timeout(),
            newcomer: slot == 1 && hint.is_none(),
            first_delay: terms.policy().schedule().backoff.first,
            now,
            wait_end,
        };
        if slot <= GOVERNED_RETRIES
            && failure.is_some()
            && let Some(budget) = terms.budget()
        {
            if budget.refuses(&ask()) {
                return Err(StopReason::Budget);
            }
            self.stake = Stake::Unsettled;
        }
        (self.phase, self.until) = (Phase::Waiting, wait_end);
        Ok(delay)
    }

    /// Decides when a wait ends. `Some` is a further wait: the budget has postponed the retry.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn on_wait_end(
        &mut self,
        terms: &impl Terms,
        now: Instant,
    ) -> Result<Option<u64>, StopReason> {
        let time_left = self.time_left(terms, now);
        if time_left == 0 {
            return Err(StopReason::Deadline);
        }
        self.phase = Phase::Ready;
        let governed = self.stake == Stake::Unsettled;
        let Some(budget) = governed.then(|| terms.budget()).flatten() else { return Ok(None) };
        let (schedule, next) = (terms.policy().schedule(), self.slot() + 1);
        let can_postpone = || {
            next <= GOVERNED_RETRIES
                && schedule.has_retry(next)
                && fits(schedule.ceiling(self.previous_delay, next), time_left)
        };
        if let Some(stake) = budget.admit(self.after_timeout(), can_postpone()) {
            self.stake = stake;
            return Ok(None);
        }
        Ok(Some(self.postpone(terms, next, now)))
    }

    #[cfg_attr(not(target_os = "none"), inline(never), cold)]
    fn postpone(&mut self, terms: &impl Terms, slot: u32, now: Instant) -> u64 {
        self.flags |= POSTPONED;
        let delay = self.draw(terms, slot);
        (self.phase, self.until) = (Phase::Waiting, now.plus(delay));
        delay
    }

    /// Makes a connection that has dropped count as the attempt under way. A healthy one begins a
    /// new call, and a brief one keeps its time off the clock.
    pub fn on_disconnect(&mut self, connected_at: Instant, now: Instant, healthy_after: u64) {
        match now.since(connected_at) {
            lasted if lasted < healthy_after => self.start = self.start.plus(lasted),
            _ => *self = Self { start: now, attempts: 1, phase: Phase::Attempting, ..Self::new() },
        }
    }

    /// Ends an attempt whose future was dropped, so that the next one is counted and timed afresh.
    #[inline]
    pub fn on_abandoned_attempt(&mut self) {
        if self.phase == Phase::Attempting {
            (self.phase, self.stake) = (Phase::Ready, Stake::None);
            self.flags |= APPLIED;
        }
    }

    /// Notes a cancellation. An attempt that it cuts short may have been applied.
    #[inline]
    pub fn on_cancel(&mut self, may_have_applied: bool) {
        self.previous_kind = Some(Kind::Aborted);
        if may_have_applied {
            self.flags |= APPLIED;
        }
    }

    #[inline]
    pub fn report(
        &self,
        terms: &impl Terms,
        reason: StopReason,
        hint: Option<u64>,
        now: Instant,
    ) -> Report {
        let succeeded = reason == StopReason::Succeeded;
        Report {
            reason,
            attempts: self.attempts,
            elapsed: now.since(self.start),
            kind: self.previous_kind.filter(|_| !succeeded),
            may_have_applied: succeeded || self.flags & APPLIED != 0,
            hint,
            hint_over_max_delay: hint
                .is_some_and(|hint| hint > terms.policy().schedule().max_delay),
            hint_over_bound: hint.is_some_and(|hint| !fits(hint, self.time_left(terms, now))),
            expired: self.expired(terms, now).filter(|_| !succeeded),
        }
    }

    /// The limit that the attempt under way has run into, if any.
    fn expired(&self, terms: &impl Terms, now: Instant) -> Option<Expired> {
        let limits = limits(terms);
        let end =
            if self.attempts > 1 { self.until } else { self.start.plus(limits.first_attempt()) };
        if self.phase != Phase::Attempting || !self.after_timeout() || !limits.any() || now < end {
            None
        } else if end >= self.start.plus(limits.deadline) {
            Some(Expired::Deadline(limits.deadline))
        } else if self.attempts > 1
            && end >= self.start.plus(limits.bound)
            && self.flags & SHORTENED != 0
        {
            Some(Expired::WorstCase(limits.bound))
        } else {
            Some(Expired::AttemptTimeout(limits.attempt_timeout))
        }
    }

    #[inline]
    fn record(&mut self, terms: &impl Terms, failure: Failure) -> Result<(), StopReason> {
        if self.stake == Stake::Owed
            && failure.is_retryable()
            && let Some(budget) = terms.budget()
        {
            budget.collect(self.after_timeout());
        }
        (self.previous_kind, self.stake) = (Some(failure.kind()), Stake::None);
        if failure.may_have_applied() {
            self.flags |= APPLIED;
        }
        match failure.kind() {
            _ if failure.is_retryable() => Ok(()),
            Kind::Aborted => Err(StopReason::Cancelled),
            _ => Err(StopReason::Permanent),
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn draw(&mut self, terms: &impl Terms, slot: u32) -> u64 {
        let schedule = terms.policy().schedule();
        let ceiling = schedule.ceiling(self.previous_delay, slot);
        let (shortest, longest) = schedule.range(ceiling);
        let delay = shortest + self.rng.up_to(longest - shortest);
        self.previous_delay = if schedule.jitter == Jitter::Decorrelated { delay } else { ceiling };
        delay
    }

    /// Stretches the schedule's own wait to a little after the hint. The spread shrinks to fit
    /// under `max_delay`, and to leave the attempt half of the time that remains.
    #[cfg_attr(not(target_os = "none"), inline(never), cold)]
    fn honour(
        &mut self,
        terms: &impl Terms,
        hint: u64,
        own: u64,
        time_left: u64,
    ) -> Result<u64, StopReason> {
        let schedule = terms.policy().schedule();
        if hint > schedule.max_delay || !fits(hint, time_left) {
            return Err(StopReason::Hint);
        }
        let spread = match schedule.jitter {
            Jitter::None => 0,
            _ => self.rng.up_to(own.min(schedule.max_delay - hint).min((time_left - hint) / 2)),
        };
        Ok(own.max(hint + spread))
    }

    /// The number of the schedule's next retry. A postponed call has used one up.
    #[inline]
    fn slot(&self) -> u32 {
        self.attempts.saturating_add(u32::from(self.flags & POSTPONED))
    }

    #[inline]
    fn after_timeout(&self) -> bool {
        self.previous_kind == Some(Kind::Timeout)
    }

    #[inline]
    fn time_left(&self, terms: &impl Terms, now: Instant) -> u64 {
        match limits(terms).bound {
            NEVER => NEVER,
            bound => bound.saturating_sub(now.since(self.start)),
        }
    }

    #[inline]
    fn time_for_attempt(&self, terms: &impl Terms, now: Instant) -> u64 {
        self.time_left(terms, now).min(limits(terms).attempt_timeout)
    }
}

/// Whether an attempt could still begin after `delay`.
#[inline]
fn fits(delay: u64, time_left: u64) -> bool {
    delay < time_left || time_left == NEVER
}
