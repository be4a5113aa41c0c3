//! One call's state, and every decision about it. It reads no clock and does no I/O.
//!
//! A call goes from `Ready` to `Attempting`. A failure either stops it or makes it `Waiting`, and
//! the end of the wait makes it `Ready` again. A method that can stop the call returns the reason
//! as its error. Spans of time are in nanoseconds.

use crate::attempt::Attempt;
use crate::budget::Budget;
use crate::budget::hold::{Hold, Remaining, Retry, Verdict};
use crate::failure::{Failure, Hint, Kind};
use crate::policy::delays::Delays;
use crate::policy::limits::{Limits, PolicyRef};
use crate::report::{Report, StopReason, TimeLimit};
use crate::time::{Instant, NEVER};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The next attempt may begin.
    Ready,
    /// `began` is `None` if nothing needed the time.
    Attempting {
        began: Option<Instant>,
    },
    Waiting {
        until: Instant,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct CallState {
    pub phase: Phase,
    /// How many attempts have begun.
    pub attempts: u32,
    /// When the first attempt began, or began to wait for its turn. `None` if nothing has needed the time.
    started: Option<Instant>,
    /// Time since then that does not count towards the worst case.
    paused: u64,
    /// `None` until the first wait, so that a call which succeeds draws no seed.
    delays: Option<Delays>,
    /// The kind of the last attempt's failure.
    last_kind: Option<Kind>,
    may_have_applied: bool,
    pub hold: Hold,
}

impl CallState {
    #[inline]
    pub const fn new() -> Self {
        Self {
            phase: Phase::Ready,
            attempts: 0,
            started: None,
            paused: 0,
            delays: None,
            last_kind: None,
            may_have_applied: false,
            hold: Hold::new(),
        }
    }

    /// Begins the next attempt, unless it comes too late. `now` may be `None` only if there are no
    /// time limits.
    #[inline]
    pub fn begin_attempt(
        &mut self,
        limits: &Limits,
        now: Option<Instant>,
    ) -> Result<(), StopReason> {
        if self.attempts == 0 {
            self.started = self.started.or(now);
        } else if now.is_some_and(|now| self.time_left(limits, now) == 0) {
            return Err(StopReason::Deadline);
        }
        self.attempts = self.attempts.saturating_add(1);
        self.phase = Phase::Attempting { began: now };
        Ok(())
    }

    /// The next attempt asks a pacer for its turn. Returns the longest single wait, and how much
    /// longer it can wait at all and still have an eighth of the worst case, or its whole timeout.
    #[cfg(feature = "std")]
    pub fn await_turn(&mut self, policy: PolicyRef<'_>, now: Instant) -> (u64, u64) {
        let limits = policy.limits;
        self.started.get_or_insert(now);
        let room = limits.attempt_timeout.min(limits.worst_case / 8);
        (policy.schedule.max_delay.max(1_000_000), self.time_left(limits, now).saturating_sub(room))
    }

    /// The call stops before its first attempt, because that got no turn.
    #[cfg(feature = "std")]
    pub fn on_no_turn(&mut self) {
        self.last_kind = Some(Kind::Throttled);
    }

    /// Notes when the attempt under way began, if nothing needed the time then.
    #[inline]
    pub fn time_attempt(&mut self, now: impl FnOnce() -> Instant) {
        if let Phase::Attempting { began: began @ None } = &mut self.phase {
            *began = Some(now());
            self.started = self.started.or(*began);
        }
    }

    /// Describes the attempt under way, or else the next one.
    #[inline]
    pub fn attempt(&self, limits: &Limits, now: Option<Instant>) -> Attempt {
        if !matches!(self.phase, Phase::Attempting { .. }) {
            return self.next_attempt(limits, now);
        }
        let time_left = self.timeout(limits).zip(now).map_or(NEVER, |(end, now)| end.since(now));
        Attempt { number: self.attempts, time_left: time_left.max(1), previous: self.last_kind }
    }

    /// Describes the next attempt, if it were to begin `now`.
    pub fn next_attempt(&self, limits: &Limits, now: Option<Instant>) -> Attempt {
        let time_left = now.map_or(NEVER, |now| self.time_for_attempt(limits, now));
        let number = self.attempts.saturating_add(1);
        Attempt { number, time_left: time_left.max(1), previous: self.last_kind }
    }

    /// When the attempt under way times out, if it can.
    #[inline]
    pub fn timeout(&self, limits: &Limits) -> Option<Instant> {
        match self.phase {
            Phase::Attempting { began: Some(began) } if limits.any() => {
                Some(began.plus(self.time_for_attempt(limits, began)))
            }
            _ => None,
        }
    }

    /// The attempt worked: the call is done, or what it polls is not ready yet.
    #[inline]
    pub fn on_success(
        &mut self,
        limits: &Limits,
        budget: Option<&Budget>,
        now: impl FnOnce() -> Instant,
    ) {
        if let Some(budget) = budget.filter(|budget| !budget.is_at_rest()) {
            let now = now();
            self.hold.on_answer(budget, limits, self.attempt_time(now), now);
        }
        self.hold.retry = Retry::Free;
        self.last_kind = None;
        self.may_have_applied = true;
    }

    /// The attempt got part of the work done, so it becomes the first of a fresh schedule. A deadline
    /// goes on running.
    pub fn on_progress(&mut self, limits: &Limits, budget: Option<&Budget>, now: Instant) {
        let began = self.started;
        self.on_success(limits, budget, || now);
        *self = Self {
            phase: self.phase,
            attempts: 1,
            may_have_applied: true,
            started: began,
            ..Self::new()
        };
        if limits.deadline == NEVER {
            self.paused = began.map_or(0, |began| now.since(began));
        }
    }

    /// The attempt failed. It stops the call unless the failure is worth retrying.
    #[inline]
    pub fn on_failure(
        &mut self,
        failure: &Failure,
        limits: &Limits,
        budget: Option<&Budget>,
        now: Instant,
    ) -> Result<(), StopReason> {
        if let Some(budget) = budget {
            self.hold.on_failure(budget, limits, failure, self.attempt_time(now), now);
        }
        self.last_kind = Some(failure.kind());
        self.may_have_applied |= failure.may_have_applied();
        match failure.kind() {
            _ if failure.is_retryable() => Ok(()),
            Kind::Aborted => Err(StopReason::Cancelled),
            _ => Err(StopReason::Permanent),
        }
    }

    /// Begins the wait before the next attempt, and returns its length. Call it before dropping the
    /// last outcome, because a call that stops returns that outcome.
    #[inline]
    pub fn begin_wait(
        &mut self,
        policy @ PolicyRef { schedule, limits }: PolicyRef<'_>,
        hint: Option<Hint>,
        budget: Option<&Budget>,
        seed: &dyn Fn() -> u64,
        now: Instant,
    ) -> Result<u64, StopReason> {
        let remaining = self.remaining(policy, now);
        if !schedule.has_retry(self.attempts) {
            let is_overdue = remaining.time == 0 && limits.deadline != NEVER;
            return Err(if is_overdue { StopReason::Deadline } else { StopReason::Attempts });
        }
        let delays = self.delays.get_or_insert_with(|| Delays::new(seed()));
        let mut delay = delays.draw(schedule);
        if let Some(budget) = budget {
            let hint = hint.map(|hint| hint.wait);
            let held = self.hold.begin_wait(budget, delay, hint, limits, remaining);
            delay = held.ok_or(StopReason::Budget)?;
        }
        if let Some(hint) = hint {
            if hint.wait > schedule.max_delay || !fits(hint.wait, remaining.time) {
                return Err(StopReason::Hint);
            }
            delay = delays.after_hint(schedule, delay, hint, remaining.time);
        }
        if !fits(delay, remaining.time) {
            return Err(StopReason::Deadline);
        }
        self.phase = Phase::Waiting { until: now.plus(delay) };
        Ok(delay)
    }

    /// Whether the budget may end the call during the wait that has just begun. If so, the caller
    /// keeps the last outcome, or else calls [`owe_attempt`](Self::owe_attempt).
    #[inline]
    pub fn keeps_outcome(&self) -> bool {
        self.hold.retry == Retry::Wanted { keeps_outcome: true }
    }

    /// The last outcome is gone, so another attempt must follow, however long it is held back.
    pub fn owe_attempt(&mut self) {
        if let Retry::Wanted { keeps_outcome } = &mut self.hold.retry {
            *keeps_outcome = false;
        }
    }

    /// The wait ended. `Some` is a further wait, because the budget holds the retry back.
    #[inline]
    pub fn on_wait_end(
        &mut self,
        policy: PolicyRef<'_>,
        budget: Option<&Budget>,
        now: Instant,
    ) -> Result<Option<u64>, StopReason> {
        let remaining = self.remaining(policy, now);
        if remaining.time == 0 {
            let is_held = self.keeps_outcome() && self.hold.was_held;
            return Err(if is_held { StopReason::Budget } else { StopReason::Deadline });
        }
        self.phase = Phase::Ready;
        let (Some(budget), Some(delays)) = (budget, &mut self.delays) else { return Ok(None) };
        match self.hold.ask(budget, policy, remaining, now) {
            Verdict::Send => Ok(None),
            Verdict::Stop => Err(StopReason::Budget),
            Verdict::Pause { longest, limit } => {
                let delay = delays.spread(longest).min(limit);
                self.hold.count_wait(delay);
                self.phase = Phase::Waiting { until: now.plus(delay) };
                Ok(Some(delay))
            }
        }
    }

    /// The caller's own loop dropped the attempt under way. That counts as an attempt, but it is no
    /// failure, so no wait follows.
    pub fn on_dropped_attempt(
        &mut self,
        policy: PolicyRef<'_>,
        seed: &dyn Fn() -> u64,
    ) -> Result<(), StopReason> {
        self.phase = Phase::Ready;
        self.on_cancel(true);
        if !policy.schedule.has_retry(self.attempts) {
            return Err(StopReason::Attempts);
        }
        // Each wait grows from the one before, so the skipped one is still drawn.
        self.delays.get_or_insert_with(|| Delays::new(seed())).draw(policy.schedule);
        Ok(())
    }

    /// Gives back the token of a retry that has no outcome.
    #[inline]
    pub fn release<'b>(&mut self, budget: impl FnOnce() -> Option<&'b Budget>) {
        if self.hold.has_token()
            && let Some(budget) = budget()
        {
            self.hold.release(budget);
        }
    }

    /// The caller cancelled. `may_have_applied` is true if that cut an attempt short.
    #[inline]
    pub fn on_cancel(&mut self, may_have_applied: bool) {
        self.last_kind = Some(Kind::Aborted);
        self.may_have_applied |= may_have_applied;
    }

    /// Keeps `time` from counting towards the attempt under way, as the time after a stream's head.
    pub fn extend_attempt(&mut self, time: u64) {
        if let Phase::Attempting { began: Some(began) } = &mut self.phase {
            *began = began.plus(time);
        }
    }

    /// Keeps `time` from counting towards the worst case, as a stream's time connected must not.
    pub fn pause(&mut self, time: u64) {
        self.paused = self.paused.saturating_add(time);
    }

    /// The facts about a call that stops now. `hint` is that of the failure that stopped it.
    #[inline]
    pub fn report(
        &self,
        PolicyRef { schedule, limits }: PolicyRef<'_>,
        reason: StopReason,
        hint: Option<u64>,
        now: Option<Instant>,
    ) -> Report {
        let limit = now.and_then(|now| match (reason, hint) {
            (StopReason::Hint, Some(hint)) => {
                (!fits(hint, self.time_left(limits, now))).then(|| whole_call_limit(limits))
            }
            _ => self.expired_limit(limits, now),
        });
        Report {
            reason,
            attempts: self.attempts,
            elapsed: now.zip(self.started).map_or(0, |(now, started)| now.since(started)),
            kind: self.last_kind,
            may_have_applied: self.may_have_applied,
            is_write: false,
            hint,
            hint_over_max_delay: hint.is_some_and(|hint| hint > schedule.max_delay),
            limit,
        }
    }

    /// The limit that the attempt under way has timed out at, if it has.
    fn expired_limit(&self, limits: &Limits, now: Instant) -> Option<TimeLimit> {
        let Phase::Attempting { began: Some(began) } = self.phase else { return None };
        let timeout =
            self.timeout(limits).filter(|&timeout| timeout <= now && self.after_timeout())?;
        let had_whole_timeout = timeout.since(began) == limits.attempt_timeout;
        Some(if had_whole_timeout {
            TimeLimit::AttemptTimeout(limits.attempt_timeout)
        } else {
            whole_call_limit(limits)
        })
    }

    #[inline]
    fn time_for_attempt(&self, limits: &Limits, began: Instant) -> u64 {
        self.time_left(limits, began).min(limits.attempt_timeout)
    }

    /// The time until the worst case, or [`NEVER`].
    #[inline]
    fn time_left(&self, limits: &Limits, now: Instant) -> u64 {
        match self.started {
            Some(started) if limits.worst_case != NEVER => {
                limits.worst_case.saturating_sub(now.since(started.plus(self.paused)))
            }
            _ => limits.worst_case,
        }
    }

    #[inline]
    fn remaining(&self, policy: PolicyRef<'_>, now: Instant) -> Remaining {
        let attempts = policy.schedule.get_max_attempts().unwrap_or(u32::MAX);
        let retries = attempts.saturating_sub(self.attempts);
        Remaining { retries, time: self.time_left(policy.limits, now) }
    }

    fn attempt_time(&self, now: Instant) -> u64 {
        if let Phase::Attempting { began: Some(began) } = self.phase { now.since(began) } else { 0 }
    }

    fn after_timeout(&self) -> bool {
        self.last_kind == Some(Kind::Timeout)
    }
}

fn whole_call_limit(limits: &Limits) -> TimeLimit {
    match limits.deadline {
        NEVER => TimeLimit::WorstCase(limits.worst_case),
        deadline => TimeLimit::Deadline(deadline),
    }
}

/// Whether an attempt could still begin after `delay`.
#[inline]
fn fits(delay: u64, time_left: u64) -> bool {
    delay < time_left || time_left == NEVER
}
