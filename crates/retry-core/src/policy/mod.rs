//! What a call is allowed: attempts, waits and time limits.

pub(crate) mod backoff;
#[cfg(feature = "serde")]
pub mod config;
pub(crate) mod delays;
mod explain;
pub(crate) mod jitter;
pub(crate) mod limits;
pub(crate) mod schedule;
pub(crate) mod setting;

use core::time::Duration;

use crate::time::{NEVER, limit, min, nanos};
use backoff::Backoff;
use jitter::Jitter;
use limits::Limits;
use schedule::Schedule;
use setting::{InvalidSetting, invalid, valid};

/// A [`Schedule`] plus time limits. It is plain data, and can be built in a `const`.
///
/// ```
/// use retry_core::{Policy, secs};
///
/// const POLICY: Policy = Policy::new().attempt_timeout(secs(10));
/// assert_eq!(POLICY.worst_case(), Some(secs(33)));
/// ```
///
/// In a `const`, an invalid setting is a compile error. For run-time values, use the `try_` methods.
///
/// ```compile_fail,E0080
/// const POLICY: retry_core::Policy = retry_core::Policy::new().max_attempts(0);
/// ```
#[derive(Clone, Copy, Debug, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Policy {
    pub(crate) schedule: Schedule,
    pub(crate) limits: Limits,
    /// Whether the user chose each limit, or chose to have none. If not, it can be inherited.
    pub(crate) attempt_timeout_is_set: bool,
    pub(crate) deadline_is_set: bool,
}

impl Policy {
    /// [`Schedule::new`] with no time limits, because no timeout suits every operation.
    #[inline]
    pub const fn new() -> Self {
        Self::from_schedule(Schedule::new())
    }

    /// `schedule` with no time limits.
    #[inline]
    pub const fn from_schedule(schedule: Schedule) -> Self {
        Self {
            schedule,
            limits: Limits::new(NEVER, NEVER, &schedule),
            attempt_timeout_is_set: false,
            deadline_is_set: false,
        }
    }

    /// The most attempts that a call makes, the first included.
    ///
    /// # Panics
    /// If `attempts` is 0.
    #[track_caller]
    pub const fn max_attempts(self, attempts: u32) -> Self {
        self.with(self.schedule.max_attempts(attempts))
    }

    /// [`max_attempts`](Self::max_attempts) for a value known only at run time.
    pub const fn try_max_attempts(self, attempts: u32) -> Result<Self, InvalidSetting> {
        match self.schedule.try_max_attempts(attempts) {
            Ok(schedule) => Ok(self.with(schedule)),
            Err(error) => Err(error),
        }
    }

    /// Never stops for the number of attempts. Only a [`deadline`](Self::deadline) then bounds a call.
    pub const fn unlimited_attempts(self) -> Self {
        self.with(self.schedule.unlimited_attempts())
    }

    /// How the delay grows.
    pub const fn backoff(self, backoff: Backoff) -> Self {
        self.with(self.schedule.backoff(backoff))
    }

    /// The longest single wait. A server's hint that is longer stops the call.
    ///
    /// The default is 60 s, or the backoff's first delay if that is longer.
    pub const fn max_delay(self, delay: Duration) -> Self {
        self.with(self.schedule.max_delay(delay))
    }

    /// How each wait is randomised.
    pub const fn jitter(self, jitter: Jitter) -> Self {
        self.with(self.schedule.jitter(jitter))
    }

    /// Drops an attempt that takes longer. A classifier decides whether it is retried, and with none
    /// it is.
    ///
    /// # Panics
    /// If `timeout` is zero.
    #[track_caller]
    pub const fn attempt_timeout(self, timeout: Duration) -> Self {
        valid!(self.try_attempt_timeout(timeout))
    }

    /// [`attempt_timeout`](Self::attempt_timeout) for a value known only at run time.
    pub const fn try_attempt_timeout(mut self, timeout: Duration) -> Result<Self, InvalidSetting> {
        if timeout.is_zero() {
            return Err(invalid!("attempt_timeout", 0, "longer than zero"));
        }
        self.limits.attempt_timeout = min(nanos(timeout), NEVER - 1);
        self.attempt_timeout_is_set = true;
        Ok(self.with(self.schedule))
    }

    /// Lets an attempt take any time, even where an HTTP client would supply a timeout.
    pub const fn no_attempt_timeout(mut self) -> Self {
        self.limits.attempt_timeout = NEVER;
        self.attempt_timeout_is_set = true;
        self.with(self.schedule)
    }

    /// Limits the whole call, attempts and waits together, counted from its first poll.
    ///
    /// A call does not begin a wait that would end at or after the deadline. It stops at once and
    /// returns the outcome that it holds.
    ///
    /// # Panics
    /// If `deadline` is zero.
    #[track_caller]
    pub const fn deadline(self, deadline: Duration) -> Self {
        valid!(self.try_deadline(deadline))
    }

    /// [`deadline`](Self::deadline) for a value known only at run time.
    pub const fn try_deadline(mut self, deadline: Duration) -> Result<Self, InvalidSetting> {
        if deadline.is_zero() {
            return Err(invalid!("deadline", 0, "longer than zero"));
        }
        self.limits.deadline = min(nanos(deadline), NEVER - 1);
        self.deadline_is_set = true;
        Ok(self.with(self.schedule))
    }

    /// Removes the deadline, even where an HTTP client would supply one.
    pub const fn no_deadline(mut self) -> Self {
        self.limits.deadline = NEVER;
        self.deadline_is_set = true;
        self.with(self.schedule)
    }

    /// Takes from `defaults` each time limit that this policy has neither set nor removed.
    pub const fn or_limits(mut self, defaults: &Self) -> Self {
        if !self.attempt_timeout_is_set {
            self.limits.attempt_timeout = defaults.limits.attempt_timeout;
            self.attempt_timeout_is_set = defaults.attempt_timeout_is_set;
        }
        if !self.deadline_is_set {
            self.limits.deadline = defaults.limits.deadline;
            self.deadline_is_set = defaults.deadline_is_set;
        }
        self.with(self.schedule)
    }

    /// The attempts and waits, without the time limits.
    pub const fn get_schedule(&self) -> Schedule {
        self.schedule
    }

    /// The most attempts, or `None` if they are unlimited.
    pub const fn get_max_attempts(&self) -> Option<u32> {
        self.schedule.get_max_attempts()
    }

    /// The backoff.
    pub const fn get_backoff(&self) -> Backoff {
        self.schedule.get_backoff()
    }

    /// The longest single wait.
    pub const fn get_max_delay(&self) -> Duration {
        self.schedule.get_max_delay()
    }

    /// The jitter.
    pub const fn get_jitter(&self) -> Jitter {
        self.schedule.get_jitter()
    }

    /// The attempt timeout, if there is one.
    pub const fn get_attempt_timeout(&self) -> Option<Duration> {
        limit(self.limits.attempt_timeout)
    }

    /// The deadline, if there is one.
    pub const fn get_deadline(&self) -> Option<Duration> {
        limit(self.limits.deadline)
    }

    /// The longest that a call can take, whatever the server does or hints.
    ///
    /// It is the deadline if there is one, else attempts × attempt timeout + the longest waits,
    /// else `None`. Waits that are still growing after 10,000 retries count as `max_delay`.
    pub const fn worst_case(&self) -> Option<Duration> {
        limit(self.limits.worst_case)
    }

    /// Sets the schedule, and works out the worst case again.
    const fn with(self, schedule: Schedule) -> Self {
        let limits = Limits::new(self.limits.attempt_timeout, self.limits.deadline, &schedule);
        Self { schedule, limits, ..self }
    }
}

/// Policies are equal if they act alike, whether a value was set or is the default.
impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        (self.schedule, self.limits) == (other.schedule, other.limits)
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::new()
    }
}

impl From<Schedule> for Policy {
    fn from(schedule: Schedule) -> Self {
        Self::from_schedule(schedule)
    }
}
